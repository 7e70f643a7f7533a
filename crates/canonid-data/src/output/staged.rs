//! Files that are written under a temporary name beside their target, and renamed when whole.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use tempfile::TempPath;

use crate::{Error, FileName, Result, pipeline::lock};

/// The temporary file for each target in this process. Dropping an entry removes the file.
static UNFINISHED: Mutex<BTreeMap<PathBuf, TempPath>> = Mutex::new(BTreeMap::new());

/// For a signal handler: once this is set, no output file appears. Ctrl-C also ends the program
/// that feeds a job, and the job must not take that for the end of its input.
pub static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// For a signal handler's thread: removes the temporary files of running jobs, and keeps them from
/// making or renaming any while `end_process` runs.
pub fn discard_unfinished_outputs(end_process: impl FnOnce()) {
    let mut unfinished = lock(&UNFINISHED);
    unfinished.clear();
    end_process();
}

/// Whether this is a device, a pipe or an open descriptor, which a rename must not replace.
pub(super) fn is_stream(path: &Path) -> bool {
    let descriptors = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
    descriptors.iter().any(|prefix| path.starts_with(prefix)) || path.metadata().is_ok_and(|found| !found.is_file())
}

/// The one name of the file at `path`, which need not exist. A symbolic link stays a link.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent().zip(path.file_name())) {
        (Err(error), Some((folder, name))) if error.kind() == io::ErrorKind::NotFound => match path.read_link() {
            Ok(target) => resolve(&folder.join(target)),
            Err(_) => Ok(folder.canonicalize()?.join(name)),
        },
        (resolved, _) => resolved,
    }
}

pub(super) struct Staged {
    target: PathBuf,
    file: Arc<File>,
    replaces_input: bool,
}

impl Staged {
    pub fn create(target: PathBuf, replaces_input: bool) -> io::Result<Self> {
        let mut unfinished = lock(&UNFINISHED);
        if unfinished.contains_key(&target) {
            return Err(io::Error::other("two outputs have this name; give each its own"));
        }
        let old = target.metadata().ok().map(|old| old.permissions());
        if old.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
        }
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        if let Some(old) = &old {
            use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
            // The new file is never open to more people than the old one, not even at first.
            options.mode(old.mode());
        }
        let folder = target.parent().unwrap_or(&target);
        let made =
            tempfile::Builder::new().prefix(".canonid-").suffix(".tmp").make_in(folder, |path| options.open(path))?;
        let (file, temporary) = made.into_parts();
        old.map_or(Ok(()), |old| file.set_permissions(old))?;
        unfinished.insert(target.clone(), temporary);
        Ok(Self { target, file: file.into(), replaces_input })
    }

    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// Output that replaces its own input cannot be made again, so it must outlast a power cut.
    pub fn settle(&self) -> io::Result<()> {
        if self.replaces_input { self.file.sync_all() } else { Ok(()) }
    }

    /// Renames all the files under one lock, so that a signal cannot come between two of them.
    pub fn publish(files: &[(FileName, Self)]) -> Result<()> {
        let mut unfinished = lock(&UNFINISHED);
        if let Some((name, _)) = files.first().filter(|_| INTERRUPTED.load(Ordering::SeqCst)) {
            return Err(Error::io(name)(io::ErrorKind::Interrupted));
        }
        // An input is replaced last, when the rows that left it are safe in the other files.
        let (last, first): (Vec<_>, Vec<_>) = files.iter().partition(|(_, staged)| staged.replaces_input);
        first.into_iter().chain(last).try_for_each(|(name, staged)| {
            let temporary =
                unfinished.remove(&staged.target).ok_or(io::ErrorKind::Interrupted).map_err(Error::io(name))?;
            temporary.persist(&staged.target).map_err(Error::io(name))
        })
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        lock(&UNFINISHED).remove(&self.target);
    }
}
