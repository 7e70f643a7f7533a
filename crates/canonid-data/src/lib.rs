//! Data set jobs on content IDs: no duplicate imports, splits that never move, and leaks and
//! changes found. No schema is guessed, so no value is rounded, dropped or retyped.
//!
//! ```
//! use canonid_data::{Key, Seen, Splitter};
//! use serde_json::json;
//!
//! let mut seen = Seen::new(Key { paths: vec!["question".parse()?], ..Key::default() });
//! assert!(seen.insert(&json!({"question": "2 + 2", "answer": 4}))?);
//! assert!(!seen.insert(&json!({"question": "2 + 2", "answer": 5}))?);
//!
//! let splitter = Splitter::new("train=80,dev=10,test=10".parse()?, "v1");
//! assert_eq!(splitter.assign("q1")?, "train");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`jobs`] has the same work on files, and [`row_ids`] and [`row_splits`] on Arrow batches.

mod arrow;
mod chunk;
mod error;
mod id_set;
mod identify;
mod input;
pub mod jobs;
mod key;
mod output;
mod pipeline;
mod place;
mod scan;
mod seen;
mod splitter;
mod words;

#[doc(hidden)]
pub use arrow::layouts::map_children;
pub use arrow::{row_ids, row_splits};
pub use canonid_text::{NearRule, Similarity};
pub use error::{Error, Result, RowError};
pub use input::{Compression, Encoding, Format, MAX_ROW_BYTES, ReadOptions, Source};
pub use key::{Key, Normalize};
pub use output::{Destination, INTERRUPTED, discard_unfinished_outputs};
pub use place::{FileName, Location};
pub use scan::{Options, Progress, Totals};
pub use seen::Seen;
pub use splitter::{DEFAULT_SALT, Ratios, Splitter};
