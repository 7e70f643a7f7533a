//! The store: one SQLite file that threads and processes share.

mod browse;
mod database;
mod journal;
mod locks;
mod process;
mod rows;
mod runs;
mod transfer;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use browse::{Entry, Keep, Pruned};
pub(crate) use database::Session;
use database::{Database, FileId};
pub(crate) use locks::Slot;
pub(crate) use process::{generation, lock};
pub use rows::Call;
pub(crate) use rows::{NewCall, lookup};
pub use runs::{RunInfo, Summary};
pub use transfer::Imported;

use crate::{Error, Result};

/// Where the store is, unless the user says otherwise.
pub const DEFAULT_PATH: &str = ".canonid/calls.db";

/// An open store. Clones are cheap, and stay valid in a forked child.
#[derive(Clone, Debug)]
pub struct Store(Arc<Handle>);

#[derive(Debug)]
struct Handle {
    file: FileId,
    path: PathBuf,
}

impl Store {
    /// Opens a store, creating it and its folder for their owner only if need be.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let store = {
            let databases = &mut process::registry().databases;
            let (file, path) = database::create(path.as_ref()).map_err(|why| Error::Open(path.as_ref().into(), why))?;
            let index = databases.iter().position(|database| database.file == file).unwrap_or_else(|| {
                databases.push(Database::new(file, path.clone()));
                databases.len() - 1
            });
            databases[index].users += 1;
            Self(Arc::new(Handle { file, path }))
        };
        store.with(|_| Ok(()))?;
        Ok(store)
    }

    /// Opens a store that must exist already.
    pub fn open_existing(path: impl AsRef<Path>) -> Result<Self> {
        match path.as_ref().try_exists() {
            Ok(false) => Err(Error::NoStore(path.as_ref().into())),
            _ => Self::open(path),
        }
    }

    /// The file's absolute path.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Runs `job`, which must not use any store itself.
    pub(crate) fn with<T>(&self, job: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let mut registry = process::registry();
        let database = registry.databases.iter_mut().find(|database| database.file == self.0.file);
        job(database.expect("a database stays registered while it has users").session()?)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        process::registry().databases.retain_mut(|database| {
            database.users -= usize::from(database.file == self.file);
            database.users > 0
        });
    }
}
