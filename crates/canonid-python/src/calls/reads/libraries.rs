//! Seeing the files that native libraries open, which Python's audit hooks do not report.
//!
//! Each loaded library's calls to `open` and its kin are pointed at the functions here, which note the
//! name during a cached call and then call the real one.
#![allow(unsafe_code)]

use std::{
    collections::BTreeSet,
    ffi::{CStr, OsStr, OsString, c_char, c_int, c_uint, c_void},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process,
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicPtr, AtomicU64, Ordering},
    },
};

use pyo3::prelude::*;

use super::{Stamp, is_tracing};

/// The thread, the flags of `open`, the absolute path if the name was relative to another folder than
/// the present one, and the file as it was then.
type Opened = (libc::pthread_t, c_int, OsString, Option<Stamp>);

/// A forked child starts its own, since its parent's may have been locked.
struct Log {
    process: u32,
    opened: Mutex<Vec<Opened>>,
}

static LOG: AtomicPtr<Log> = AtomicPtr::new(std::ptr::null_mut());

fn own_log() -> Option<&'static Log> {
    // SAFETY: the pointer is null, or comes from a box that is never freed.
    unsafe { LOG.load(Ordering::Acquire).as_ref() }.filter(|log| log.process == process::id())
}

/// # Safety
/// `name` is null or a C string.
unsafe fn note(folder: c_int, name: *const c_char, flags: c_int) {
    let Some(log) = (is_tracing() && !name.is_null()).then(own_log).flatten() else { return };
    // SAFETY: the caller's promise.
    let name = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()));
    // An allocator reads these while it holds its own lock, so nothing may be allocated before this.
    if ["/dev", "/proc", "/sys"].iter().any(|system| name.starts_with(system)) {
        return;
    }
    let base = if folder == libc::AT_FDCWD { None } else { std::fs::read_link(format!("/proc/self/fd/{folder}")).ok() };
    let path: PathBuf = base.map_or_else(|| name.into(), |base| base.join(name));
    // SAFETY: the call has no precondition.
    let opened = (unsafe { libc::pthread_self() }, flags, path.clone().into(), Stamp::of(&path));
    log.opened.lock().unwrap_or_else(PoisonError::into_inner).push(opened);
}

// `open` is variadic, but on Linux an integer is passed the same way whether or not it is declared.
unsafe extern "C" fn open(name: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the arguments are those of a call to the real function.
    unsafe { openat(libc::AT_FDCWD, name, flags, mode) }
}

unsafe extern "C" fn openat(folder: c_int, name: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: as above.
    unsafe {
        note(folder, name, flags);
        libc::openat64(folder, name, flags, mode)
    }
}

unsafe extern "C" fn fopen(name: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: as above, so the mode is a C string.
    unsafe {
        let flags = match CStr::from_ptr(mode).to_bytes() {
            [b'w', ..] => libc::O_WRONLY | libc::O_TRUNC,
            letters if letters.contains(&b'+') => libc::O_RDWR,
            [b'a', ..] => libc::O_WRONLY,
            _ => libc::O_RDONLY,
        };
        note(libc::AT_FDCWD, name, flags);
        libc::fopen64(name, mode)
    }
}

unsafe extern "C" fn opendir(name: *const c_char) -> *mut libc::DIR {
    // SAFETY: as above.
    unsafe {
        note(libc::AT_FDCWD, name, libc::O_DIRECTORY);
        libc::opendir(name)
    }
}

/// How many libraries have ever been loaded and, if `names` is given, those that are.
fn loaded(names: Option<&mut Vec<PathBuf>>) -> u64 {
    type Found<'a> = (u64, Option<&'a mut Vec<PathBuf>>);
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, found: *mut c_void) -> c_int {
        // SAFETY: the loader passes a valid record with a C string for its name, and `found` is ours.
        let (library, (count, names)) = unsafe { (&*library, &mut *found.cast::<Found>()) };
        *count = library.dlpi_adds;
        let Some(names) = names else { return 1 };
        // SAFETY: as above.
        names.push(OsStr::from_bytes(unsafe { CStr::from_ptr(library.dlpi_name) }.to_bytes()).into());
        0
    }
    let mut found: Found = (0, names);
    // SAFETY: the callback has the expected type, and `found` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found.0
}

/// The interpreter reports its own reads, and the C library's are the system's business.
fn is_watched(library: &Path, own: &Path) -> bool {
    let name = library.file_name().unwrap_or_default().as_bytes();
    let is_system = ["ld-", "libc.", "libpthread", "libpython", "libnss", "linux-"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()));
    !name.is_empty() && !is_system && library != own && !library.iter().any(|folder| folder == "lib-dynload")
}

/// Starts to watch the libraries that have been loaded since the last call. `own` is this module's file.
#[pyfunction]
pub fn watch_libraries(own: PathBuf) {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    /// The lock is only ever held with the GIL, so no fork finds it taken.
    static WATCHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if own_log().is_none() {
        let log = Log { process: process::id(), opened: Mutex::default() };
        LOG.store(Box::into_raw(log.into()), Ordering::Release);
    }
    if COUNT.load(Ordering::Relaxed) == loaded(None) {
        return;
    }
    let mut libraries = Vec::new();
    COUNT.store(loaded(Some(&mut libraries)), Ordering::Relaxed);
    let mut watched = WATCHED.lock().unwrap_or_else(PoisonError::into_inner);
    for library in libraries.into_iter().filter(|library| is_watched(library, &own) && watched.insert(library.clone()))
    {
        let Ok(imports) = plthook::ObjectFile::open_file(&library) else { continue };
        let replacements: [(&[&str], *const c_void); 4] = [
            (&["open", "open64", "__open_2", "__open64_2"], open as _),
            (&["openat", "openat64", "__openat_2", "__openat64_2"], openat as _),
            (&["fopen", "fopen64"], fopen as _),
            (&["opendir"], opendir as _),
        ];
        for (name, ours) in replacements.iter().flat_map(|(names, ours)| names.iter().map(move |name| (name, *ours))) {
            // SAFETY: ours takes the same arguments and does the same, and this module is never unloaded.
            if let Ok(mut replacement) = unsafe { imports.replace(name, ours) } {
                replacement.discard();
            }
        }
    }
}

/// What the libraries have opened since the last call.
#[pyfunction]
pub fn take_native_reads() -> Vec<Opened> {
    own_log()
        .map(|log| std::mem::take(&mut *log.opened.lock().unwrap_or_else(PoisonError::into_inner)))
        .unwrap_or_default()
}
