//! What can go wrong with a store, a run or a proxy.

use std::{io, path::PathBuf};

use canonid::{Id, Quoted};

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is complete, and names the remedy where there is one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("there is no store at {0:?}; record some calls first, or name another store")]
    NoStore(PathBuf),
    #[error("{0:?} is not a canonid store, and was left as it is; name another file")]
    NotAStore(PathBuf),
    #[error("the store {path:?} has the newer schema {version}, and was left as it is; upgrade canonid")]
    NewerSchema { path: PathBuf, version: i64 },
    #[error("the stored call {0:.12} is damaged, and was left as it is; record it again, or restore the store")]
    Damaged(Id),
    #[error("cannot open the store {0:?}: {1}")]
    Open(PathBuf, io::Error),
    #[error("cannot lock the store: {0}")]
    Lock(io::Error),
    #[error("cannot use the store: {0}")]
    Database(rusqlite::Error),
    #[error("the store has no run named {}; `canonid calls runs` lists them", Quoted::short(.0))]
    NoRun(String),
    #[error("the run {} is in progress; wait for it, or use another name", Quoted::short(.0))]
    RunInProgress(String),
    #[error("the run could not log every request, so it is left unfinished: {0}")]
    IncompleteLog(String),
    /// A setting or an input that cannot be used.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error)
    }
}
