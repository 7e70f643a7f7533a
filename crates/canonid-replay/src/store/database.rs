//! Opening the SQLite file, and this process's state for it.

use std::{
    collections::HashMap,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, config::DbConfig};

use super::{journal::Journal, locks::Locks};
use crate::{Error, Result};

/// "cnid", in the file's header.
const APPLICATION_ID: i64 = 0x636e_6964;
/// Each takes a store from the version before it to its own, so a new store and an old one end alike.
const VERSIONS: [&str; 2] = [include_str!("version_1.sql"), include_str!("version_2.sql")];
/// How long to wait for another process's write, such as an import.
const BUSY_LIMIT: Duration = Duration::from_secs(120);

/// The device and inode of a store.
pub(super) type FileId = (u64, u64);

pub(super) struct Database {
    pub file: FileId,
    pub path: PathBuf,
    /// How many `Store` values name it.
    pub users: usize,
    session: Option<Session>,
}

/// What a forked child must not inherit.
pub(crate) struct Session {
    pub sql: Connection,
    pub locks: Locks,
    pub journals: HashMap<i64, Journal>,
}

impl Database {
    pub fn new(file: FileId, path: PathBuf) -> Self {
        Self { file, path, users: 0, session: None }
    }

    pub fn session(&mut self) -> Result<&mut Session> {
        match &mut self.session {
            Some(session) => Ok(session),
            empty => Ok(empty.insert(Session::open(&self.path)?)),
        }
    }

    /// Closes a connection that came through a `fork`. Left open, it would make SQLite believe that
    /// this process holds the parent's locks; closed as usual, it could remove the parent's WAL.
    pub fn disown(&mut self) {
        if let Some(session) = self.session.take() {
            let _ = session.sql.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true);
        }
    }
}

/// Creates the file for its owner only, unless it exists, and returns its identity and real path.
pub(super) fn create(path: &Path) -> io::Result<(FileId, PathBuf)> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    // Opening an existing store, even briefly, would drop SQLite's locks on it.
    match File::options().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    Ok(((metadata.dev(), metadata.ino()), path.canonicalize()?))
}

impl Session {
    fn open(path: &Path) -> Result<Self> {
        let mut sql =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        // SQLite's own handler soon sleeps for milliseconds, and a commit takes microseconds.
        let mut since = Instant::now();
        sql.busy_handler(Some(move |tries: i32| {
            if tries == 0 {
                since = Instant::now();
            }
            thread::sleep(Duration::from_micros(20 * u64::from(tries.unsigned_abs().min(100))));
            since.elapsed() < BUSY_LIMIT
        }))?;
        // Without this, SQLite plans a lookup afresh for each key that is bound to it.
        sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        let is_current = version(&sql, path)? == VERSIONS.len();
        let mut locks_path = path.as_os_str().to_owned();
        locks_path.push("-locks");
        let mut locks = Locks::open(locks_path.as_ref()).map_err(|error| Error::Open(path.into(), error))?;
        // In WAL mode, NORMAL loses no commit when a process dies, and never corrupts the file.
        sql.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA mmap_size = 2000000000; PRAGMA trusted_schema = OFF")?;
        if !is_current {
            locks.during_setup(|| upgrade(&sql, path))?;
        }
        Ok(Self { sql, locks, journals: HashMap::new() })
    }

    /// Writes the file anew, so that it shrinks and keeps no trace of what was removed.
    pub(super) fn wipe_free_space(&self) -> Result<()> {
        Ok(self.sql.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

/// The store's format version, or 0 for an empty file. Fails for a file that this version cannot use.
fn version(sql: &Connection, path: &Path) -> Result<usize> {
    const HEADER: &str = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                          FROM pragma_application_id, pragma_user_version";
    match sql.query_row(HEADER, [], |row| <(i64, i64, i64)>::try_from(row)) {
        Ok((0, 0, 0)) => Ok(0),
        Ok((APPLICATION_ID, version, _)) if version > VERSIONS.len() as i64 => {
            Err(Error::NewerSchema { path: path.into(), version })
        }
        Ok((APPLICATION_ID, version @ 1.., _)) => Ok(version as usize),
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => Err(error.into()),
        _ => Err(Error::NotAStore(path.into())),
    }
}

/// Brings a store to the newest version in one transaction, so that a crash leaves it as it was.
fn upgrade(sql: &Connection, path: &Path) -> Result<()> {
    let (steps, newest) = (VERSIONS[version(sql, path)?..].concat(), VERSIONS.len());
    let header = format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {newest};");
    sql.execute_batch("PRAGMA journal_mode = WAL")?;
    write(sql, || Ok(sql.execute_batch(&(steps + &header))?))
}

/// Runs `job` in a write transaction. rusqlite's own type would parse BEGIN and COMMIT each time.
pub(super) fn write<T>(sql: &Connection, job: impl FnOnce() -> Result<T>) -> Result<T> {
    struct Open<'a>(&'a Connection);
    impl Drop for Open<'_> {
        fn drop(&mut self) {
            if !self.0.is_autocommit() {
                let _ = self.0.execute_batch("ROLLBACK");
            }
        }
    }
    sql.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    let _open = Open(sql);
    let result = job()?;
    sql.prepare_cached("COMMIT")?.execute([])?;
    Ok(result)
}
