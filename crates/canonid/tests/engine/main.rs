//! The engine on every back end that this processor has, against a plain twin that shares no code with it.

mod batches;
mod check;
mod generate;
mod guard_page;
mod numbers;
mod objects;
mod paths;
mod refusals;
mod serde_rules;
mod strings;
mod twin;
mod vectors;
