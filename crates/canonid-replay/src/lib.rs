//! Never pay twice: cache, record, replay, stub and compare calls by the ID of their request.
//!
//! ```
//! use canonid_replay::{Mode, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! let run = Store::open(folder.path().join("calls.db"))?.start_run(None, Mode::Cache)?;
//! let paid = || Ok::<_, std::io::Error>("Paris".to_owned());
//! assert_eq!(run.cached("ask v1", "Capital of France?").get_or_compute(paid)?, "Paris");
//! assert_eq!(run.cached("ask v1", "Capital of France?").get_or_compute(paid)?, "Paris");
//! let summary = run.finish(0)?;
//! assert_eq!((summary.calls, summary.hits), (1, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Store`] is one SQLite file. A [`Run`] applies a [`Mode`] to it and logs every request.

mod api;
mod cached;
mod call;
pub mod compare;
mod error;
pub mod http;
mod nearest;
pub mod proxy;
mod run;
mod samples;
pub mod secrets;
mod store;
pub mod stub;
mod words;

pub use cached::{Cached, CachedError};
pub use call::{Answer, Kind, Mode, Outcome, Repeats, Request};
pub use error::{Error, Result};
pub use nearest::Miss;
pub use run::{Claim, Run, Step};
pub use store::{Call, DEFAULT_PATH, Entry, Imported, Keep, Pruned, RunInfo, Store, Summary};
