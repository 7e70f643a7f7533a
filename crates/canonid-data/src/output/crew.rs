//! Threads that encode and compress blocks of output while the job goes on.

use std::{
    io,
    num::NonZeroUsize,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, OnceLock,
        mpsc::{Receiver, SyncSender, sync_channel},
    },
    thread::{self, JoinHandle},
};

use crate::pipeline::{self, lock};

type Work = Box<dyn FnOnce() + Send>;

/// All the outputs of a job share one. Its threads start with the first task and end with the job.
pub(crate) struct Crew {
    wanted: Option<NonZeroUsize>,
    started: OnceLock<(SyncSender<Work>, Vec<JoinHandle<()>>)>,
}

/// A result that may not be ready yet.
pub(super) struct Task<T> {
    result: Option<T>,
    coming: Option<Receiver<T>>,
}

impl<T> Task<T> {
    pub fn done(result: T) -> Self {
        Self { result: Some(result), coming: None }
    }

    pub fn is_done(&mut self) -> bool {
        self.result = self.result.take().or_else(|| self.coming.as_ref()?.try_recv().ok());
        self.result.is_some()
    }

    pub fn wait(self) -> io::Result<T> {
        self.result.or_else(|| self.coming?.recv().ok()).ok_or_else(|| io::Error::other("the encoder failed"))
    }
}

impl Crew {
    pub fn new(wanted: Option<NonZeroUsize>) -> Self {
        Self { wanted, started: OnceLock::new() }
    }

    pub(super) fn threads(&self) -> usize {
        pipeline::thread_count(self.wanted)
    }

    /// Hands the work over. It waits while all threads are busy and other work is next in line.
    pub(super) fn start<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Task<T> {
        let (queue, threads) = self.started.get_or_init(|| {
            let (queue, next) = sync_channel::<Work>(1);
            let next = Arc::new(Mutex::new(next));
            let spawn = |_| {
                let next = Arc::clone(&next);
                // A panic shows as a task without a result.
                let serve = move || {
                    std::iter::from_fn(|| lock(&next).recv().ok())
                        .for_each(|work| drop(catch_unwind(AssertUnwindSafe(work))))
                };
                thread::Builder::new().spawn(serve).ok()
            };
            let threads = Some(self.threads()).filter(|&threads| threads > 1).unwrap_or(0);
            (queue, (0..threads).filter_map(spawn).collect())
        });
        if threads.is_empty() {
            return Task::done(work());
        }
        let (result, coming) = sync_channel(1);
        // Nobody waits for the result if the job has failed meanwhile.
        let _ = queue.send(Box::new(move || drop(result.send(work()))));
        Task { result: None, coming: Some(coming) }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        if let Some((queue, threads)) = self.started.take() {
            drop(queue);
            threads.into_iter().for_each(|thread| drop(thread.join()));
        }
    }
}
