//! Who is making which call, and which runs are alive: locks on single bytes of an empty file.
//! The system drops them the moment their owner dies, and a forked child does not inherit them.

use std::{collections::HashSet, fs::File, io, os::unix::fs::OpenOptionsExt, path::Path};

use canonid::Id;
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    libc,
};

use crate::{Error, Result};

/// The offset of a lock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Slot(i64);

impl Slot {
    const SETUP: Self = Self(0);

    pub fn of_run(id: i64) -> Self {
        Self(id)
    }

    /// Two calls that share a slot merely take turns.
    pub fn of_call(key: &Id, sample: u32) -> Self {
        let start = key.as_bytes().first_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
        Self((1 << 62) + (start >> 3) as i64 + i64::from(sample))
    }

    // The constants' type differs between systems.
    #[allow(clippy::unnecessary_cast)]
    fn region(self, is_locked: bool) -> libc::flock {
        let l_type = if is_locked { libc::F_WRLCK } else { libc::F_UNLCK } as libc::c_short;
        libc::flock { l_type, l_whence: libc::SEEK_SET as libc::c_short, l_start: self.0, l_len: 1, l_pid: 0 }
    }
}

pub(crate) struct Locks {
    file: File,
    /// The system does not keep one process's threads apart.
    held: HashSet<Slot>,
}

impl Locks {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        Ok(Self { file, held: HashSet::new() })
    }

    pub fn try_take(&mut self, slot: Slot) -> Result<bool> {
        if self.held.contains(&slot) {
            return Ok(false);
        }
        match fcntl(&self.file, FcntlArg::F_SETLK(&slot.region(true))) {
            Ok(_) => Ok(self.held.insert(slot)),
            Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
            Err(error) => Err(Error::Lock(error.into())),
        }
    }

    pub fn release(&mut self, slot: Slot) {
        self.held.remove(&slot);
        // Unlocking fails only for a bad descriptor, which holds no lock.
        let _ = fcntl(&self.file, FcntlArg::F_SETLK(&slot.region(false)));
    }

    pub fn is_taken(&self, slot: Slot) -> Result<bool> {
        let mut region = slot.region(true);
        fcntl(&self.file, FcntlArg::F_GETLK(&mut region)).map_err(|error| Error::Lock(error.into()))?;
        Ok(self.held.contains(&slot) || region.l_type == slot.region(true).l_type)
    }

    /// Runs `job` while no other process is opening the store.
    pub fn during_setup<T>(&mut self, job: impl FnOnce() -> Result<T>) -> Result<T> {
        while let Err(error) = fcntl(&self.file, FcntlArg::F_SETLKW(&Slot::SETUP.region(true))) {
            if error != Errno::EINTR {
                return Err(Error::Lock(error.into()));
            }
        }
        let result = job();
        self.release(Slot::SETUP);
        result
    }
}
