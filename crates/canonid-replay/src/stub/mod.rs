//! Made-up answers, derived from a request's key alone.

mod schema;

pub use schema::value_for_schema;
