//! What a job is given to read.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;

/// Where a job's rows come from.
#[derive(Clone, Debug)]
pub enum Source {
    /// A file, a folder of files, a pattern such as `train-*.parquet`, or `-` for standard input.
    Path(PathBuf),
    /// A table in memory. A job that would write its rows gives their numbers instead.
    Table {
        /// What messages and places call it.
        name: String,
        /// The schema of every batch.
        schema: SchemaRef,
        /// The rows.
        batches: Arc<[RecordBatch]>,
    },
    /// One after another.
    Many(Vec<Source>),
}

impl Default for Source {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

macro_rules! from_paths {
    ($($path:ty),*) => {$(
        impl From<$path> for Source {
            fn from(path: $path) -> Self {
                Self::Path(path.into())
            }
        }
    )*};
}

from_paths!(PathBuf, &Path, String, &str, std::ffi::OsString);

/// One file or table of a source.
pub(crate) struct Entry {
    pub path: PathBuf,
    pub origin: Origin,
}

/// How an input came to be one.
#[derive(Clone)]
pub(crate) enum Origin {
    Named,
    /// It lies in a folder or matches a pattern. `partitions` are the `NAME`s of the `NAME=VALUE` folders
    /// between the named folder and the file.
    Found {
        partitions: Vec<String>,
    },
    Memory(SchemaRef, Arc<[RecordBatch]>),
}
