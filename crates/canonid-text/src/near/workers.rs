//! Sharing numbered tasks among threads. They live for one call: a pool would not survive `fork`.

use std::{
    num::NonZeroUsize,
    panic::resume_unwind,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
};

use crate::{Error, Result};

const MOST_THREADS: usize = 16;
/// Less than this is done before a thread could start.
const WORDS_PER_THREAD: usize = if cfg!(test) { 1 } else { 200_000 };

pub(super) struct Workers<'a> {
    threads: usize,
    should_stop: &'a (dyn Fn() -> bool + Sync),
    has_failed: AtomicBool,
}

/// A panic is raised again when its thread is joined, so poison adds nothing.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Tells the other threads to stop, unless it is forgotten.
struct Failure<'a>(&'a AtomicBool);

impl Drop for Failure<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl<'a> Workers<'a> {
    pub fn new(threads: Option<NonZeroUsize>, words: usize, should_stop: &'a (dyn Fn() -> bool + Sync)) -> Self {
        let threads = threads.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
        let threads = threads.min(MOST_THREADS).min(1 + words / WORDS_PER_THREAD);
        Self { threads, should_stop, has_failed: AtomicBool::new(false) }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    /// Tasks are started in order. Returns each thread's state.
    pub fn run<S: Default + Send>(
        &self,
        tasks: usize,
        work: impl Fn(&mut S, usize) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let next = AtomicUsize::new(0);
        let work = || {
            let (mut state, failure) = (S::default(), Failure(&self.has_failed));
            while !self.has_failed()
                && let task = next.fetch_add(1, Ordering::Relaxed)
                && task < tasks
            {
                if (self.should_stop)() {
                    return Err(Error::Interrupted);
                }
                work(&mut state, task)?;
            }
            std::mem::forget(failure);
            Ok(state)
        };
        thread::scope(|scope| {
            // If the system has no thread to give, the others do its share.
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..self.threads.min(tasks)).filter_map(spawn).collect();
            let own = work();
            others
                .into_iter()
                .map(|other| other.join().unwrap_or_else(|panic| resume_unwind(panic)))
                .chain([own])
                .collect()
        })
    }
}
