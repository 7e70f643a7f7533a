//! Regular files: reading one from several threads, and noticing that it changed.

use std::{
    fs::{File, Metadata},
    io::{self, Read, Seek, SeekFrom},
    os::{
        fd::AsFd,
        unix::fs::{FileExt, MetadataExt},
    },
    path::Path,
    sync::Arc,
};

/// A file and a position of its own, which other readers of the file do not move.
#[derive(Clone)]
pub(crate) struct FileAt {
    file: Arc<File>,
    offset: u64,
}

impl FileAt {
    pub fn start_of(file: Arc<File>) -> Self {
        Self { file, offset: 0 }
    }

    pub fn at(&self, offset: u64) -> Self {
        Self { file: Arc::clone(&self.file), offset }
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }
}

impl Read for FileAt {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(out, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

impl Seek for FileAt {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.size()?.checked_add_signed(by),
            SeekFrom::Current(by) => self.offset.checked_add_signed(by),
        };
        self.offset = offset.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.offset)
    }
}

/// Copies a stream into a temporary file that has no name.
pub(super) fn spool(mut stream: impl Read) -> io::Result<Arc<File>> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut stream, &mut copy)?;
    Ok(copy.into())
}

/// Which regular file this is, and what any write to it changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub identity: (u64, u64),
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    pub fn of(metadata: io::Result<Metadata>) -> Option<Self> {
        let file = metadata.ok().filter(Metadata::is_file)?;
        Some(Self { identity: (file.dev(), file.ino()), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
    }

    pub fn of_stream(stream: impl AsFd) -> Option<Self> {
        Self::of(stream.as_fd().try_clone_to_owned().and_then(|descriptor| File::from(descriptor).metadata()))
    }

    pub fn of_input(path: &Path) -> Option<Self> {
        if path == "-" { Self::of_stream(io::stdin()) } else { Self::of(path.metadata()) }
    }
}
