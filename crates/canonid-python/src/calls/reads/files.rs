//! The digest of a file, and telling quickly that a file has not changed.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{SystemTime, UNIX_EPOCH},
};

use canonid::Id;
use hashbrown::HashMap;
use pyo3::prelude::*;
use sha2::{Digest, Sha256};

const NANOSECONDS: i128 = 1_000_000_000;
/// This much of a file decides whether it is text.
const HEAD_BYTES: usize = 8 << 10;
const KEPT_DIGESTS: usize = 1 << 20;

/// What changes whenever a file's content or a folder's listing does.
#[derive(Clone, Copy, PartialEq, Eq, Hash, IntoPyObject)]
pub struct Stamp(u64, u64, u64, i128, i128);

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let time = |seconds: i64, rest: i64| i128::from(seconds) * NANOSECONDS + i128::from(rest);
        let (written, touched) = (time(file.mtime(), file.mtime_nsec()), time(file.ctime(), file.ctime_nsec()));
        Some(Self(file.dev(), file.ino(), file.size(), written, touched))
    }

    /// Whether the next change is sure to give another stamp. The file system's clock moves in ticks,
    /// of up to two seconds where it shows no fraction.
    pub fn is_settled(self) -> bool {
        let tick = if self.4 % NANOSECONDS == 0 { 2 * NANOSECONDS } else { NANOSECONDS / 20 };
        SystemTime::now().duration_since(UNIX_EPOCH).is_ok_and(|now| now.as_nanos() as i128 > self.4 + tick)
    }
}

#[pyfunction]
pub fn stamp(path: PathBuf) -> Option<Stamp> {
    Stamp::of(&path)
}

/// The SHA-256 of a regular file, with each line end of a text taken for LF. `None` if there is no
/// such file to read.
#[pyfunction]
pub fn file_digest(py: Python<'_>, path: PathBuf) -> Option<String> {
    /// The lock is only ever held with the GIL, so no fork finds it taken.
    static KNOWN: Mutex<Option<HashMap<Stamp, Id>>> = Mutex::new(None);
    let known = || KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let stamp = Stamp::of(&path).filter(|_| path.is_file())?;
    if let Some(digest) = known().get_or_insert_default().get(&stamp) {
        return Some(digest.to_string());
    }
    let is_settled = stamp.is_settled();
    let digest = py.detach(|| hash(File::open(&path)?)).ok()?;
    if let Some(known) = known().as_mut().filter(|known| is_settled && known.len() < KEPT_DIGESTS) {
        known.insert(stamp, digest);
    }
    Some(digest.to_string())
}

fn hash(file: File) -> io::Result<Id> {
    let (mut reader, mut hasher) = (BufReader::with_capacity(256 << 10, file), Sha256::new());
    let head = reader.fill_buf()?;
    let head = &head[..head.len().min(HEAD_BYTES)];
    let is_text = !head.contains(&0) && str::from_utf8(head).err().is_none_or(|cut| cut.error_len().is_none());
    let mut follows_return = false;
    while let mut block @ [_, ..] = reader.fill_buf()? {
        let length = block.len();
        while let Some(first) = block.first() {
            block = &block[usize::from(follows_return && *first == b'\n')..];
            let end = if is_text { memchr::memchr(b'\r', block) } else { None };
            hasher.update(&block[..end.unwrap_or(block.len())]);
            follows_return = end.inspect(|_| hasher.update(b"\n")).is_some();
            block = end.map_or(&[], |end| &block[end + 1..]);
        }
        reader.consume(length);
    }
    Ok(Id::from_bytes(hasher.finalize().into()))
}
