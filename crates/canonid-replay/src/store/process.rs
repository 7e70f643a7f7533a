//! This process's open stores, and what a `fork` does to them.
//!
//! File locks belong to a process, and closing any handle to a file drops them all. So each store
//! is opened once, however many [`Store`](super::Store) values name it.

use std::{
    cell::RefCell,
    sync::{
        Mutex, MutexGuard, Once, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
};

use super::database::Database;

pub(super) struct Registry {
    pub databases: Vec<Database>,
    /// The value of [`generation`] when the connections were opened.
    generation: u32,
}

/// Held around every use of SQLite, and across a `fork`, so that no child inherits half a transaction.
static REGISTRY: Mutex<Registry> = Mutex::new(Registry { databases: Vec::new(), generation: 0 });
static GENERATION: AtomicU32 = AtomicU32::new(0);

thread_local!(static HELD_FOR_FORK: RefCell<Option<MutexGuard<'static, Registry>>> = const { RefCell::new(None) });

/// A number that is higher in a forked child than in its parent.
pub(crate) fn generation() -> u32 {
    GENERATION.load(Ordering::Relaxed)
}

pub(super) fn registry() -> MutexGuard<'static, Registry> {
    static WATCH_FORKS: Once = Once::new();
    WATCH_FORKS.call_once(watch_forks);
    let mut registry = lock(&REGISTRY);
    if registry.generation != generation() {
        registry.generation = generation();
        registry.databases.iter_mut().for_each(Database::disown);
    }
    registry
}

/// A panic rolls its transaction back, so the state behind a poisoned lock is still sound.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[allow(unsafe_code)]
fn watch_forks() {
    extern "C" fn before() {
        let _ = HELD_FOR_FORK.try_with(|held| held.replace(Some(lock(&REGISTRY))));
    }
    extern "C" fn in_parent() {
        let _ = HELD_FOR_FORK.try_with(RefCell::take);
    }
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
        in_parent();
    }
    // SAFETY: the handlers are functions that live as long as the process and do not unwind. In
    // the child they only bump an atomic and release a lock that the forking thread itself holds.
    unsafe { nix::libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}
