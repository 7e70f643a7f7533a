//! Reads pieces in order, works on them in parallel, and consumes them in order.
//!
//! Every thread does all three steps, so a piece stays in one core's cache and no thread idles
//! while there is work. Threads live for one call: a pool would not survive `fork`.

use std::{
    collections::BTreeMap,
    num::NonZeroUsize,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use crate::{Error, Result};

/// A piece of about this size, and what is made from it, fits a core's L2 cache.
pub(crate) const PIECE_BYTES: usize = 256 << 10;
/// Reading pauses while this much is in flight, so that huge rows are not held several at once.
const MOST_BYTES_IN_FLIGHT: usize = 32 << 20;
/// Reading and consuming are serial, and more threads than this only wait for them.
const MOST_THREADS: usize = 16;
const PIECES_PER_THREAD: usize = 3;

struct Source<R> {
    read: R,
    next_ticket: u64,
    is_finished: bool,
}

struct Queue<P> {
    spare: Vec<P>,
    /// Pieces that wait for their turn, and their sizes.
    ready: BTreeMap<u64, Result<(P, usize)>>,
    next_ticket: u64,
    pieces_in_flight: usize,
    most_pieces: usize,
    bytes_in_flight: usize,
    is_reader_waiting: bool,
    is_stopped: bool,
    error: Option<Error>,
}

struct Pipeline<P, R, C> {
    source: Mutex<Source<R>>,
    queue: Mutex<Queue<P>>,
    has_room: Condvar,
    consume: Mutex<C>,
}

/// `read` fills a reused piece and returns its size, or nothing at the end. `new_worker` is called
/// once on each thread. The first error in input order is the one returned.
pub(crate) fn run<P: Default + Send, W: FnMut(&mut P)>(
    threads: Option<NonZeroUsize>,
    read: impl FnMut(&mut P) -> Result<Option<usize>> + Send,
    new_worker: impl Fn() -> W + Sync,
    consume: impl FnMut(&mut P) -> Result<()> + Send,
) -> Result<()> {
    let pipeline = Pipeline {
        source: Mutex::new(Source { read, next_ticket: 0, is_finished: false }),
        queue: Mutex::new(Queue {
            spare: Vec::new(),
            ready: BTreeMap::new(),
            next_ticket: 0,
            pieces_in_flight: 0,
            most_pieces: 1,
            bytes_in_flight: 0,
            is_reader_waiting: false,
            is_stopped: false,
            error: None,
        }),
        has_room: Condvar::new(),
        consume: Mutex::new(consume),
    };
    thread::scope(|scope| {
        let (mut bytes_read, mut is_alone) = (0, true);
        pipeline.work(new_worker(), |size| {
            bytes_read += size;
            // A small input is done before a thread could start.
            if is_alone && bytes_read >= PIECE_BYTES / 2 {
                is_alone = false;
                let threads = threads.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from);
                let threads = threads.min(MOST_THREADS);
                lock(&pipeline.queue).most_pieces = threads * PIECES_PER_THREAD;
                for _ in 1..threads {
                    // If the system has no thread to give, the others do its share.
                    let _ = thread::Builder::new().spawn_scoped(scope, || pipeline.work(new_worker(), |_| ()));
                }
            }
        });
    });
    lock(&pipeline.queue).error.take().map_or(Ok(()), Err)
}

/// A panic stops the pipeline and is raised again by its scope, so poison adds nothing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

impl<P: Default, R: FnMut(&mut P) -> Result<Option<usize>>, C: FnMut(&mut P) -> Result<()>> Pipeline<P, R, C> {
    fn work(&self, mut worker: impl FnMut(&mut P), mut on_read: impl FnMut(usize)) {
        let _wake_others = OnDrop(|| {
            if thread::panicking() {
                lock(&self.queue).is_stopped = true;
                self.has_room.notify_all();
            }
        });
        while let Some((ticket, mut outcome)) = self.read() {
            if let Ok((piece, size)) = &mut outcome {
                on_read(*size);
                worker(piece);
            }
            self.deliver(ticket, outcome);
        }
    }

    fn read(&self) -> Option<(u64, Result<(P, usize)>)> {
        let mut source = lock(&self.source);
        let mut queue = lock(&self.queue);
        loop {
            if source.is_finished || queue.is_stopped {
                return None;
            }
            queue.is_reader_waiting =
                queue.pieces_in_flight >= queue.most_pieces || queue.bytes_in_flight >= MOST_BYTES_IN_FLIGHT;
            if !queue.is_reader_waiting {
                break;
            }
            queue = self.has_room.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
        let mut piece = queue.spare.pop().unwrap_or_default();
        drop(queue);

        let size = (source.read)(&mut piece).transpose();
        source.is_finished = !matches!(size, Some(Ok(_)));
        let size = size?;
        let mut queue = lock(&self.queue);
        queue.pieces_in_flight += 1;
        queue.bytes_in_flight += size.as_ref().map_or(0, |size| *size);
        source.next_ticket += 1;
        Some((source.next_ticket - 1, size.map(|size| (piece, size))))
    }

    /// Leaves a piece for whichever thread holds the one before it, or consumes all that are due.
    fn deliver(&self, ticket: u64, outcome: Result<(P, usize)>) {
        let mut queue = lock(&self.queue);
        queue.ready.insert(ticket, outcome);
        while let due = queue.next_ticket
            && let Some(outcome) = queue.ready.remove(&due)
        {
            drop(queue);
            let outcome = outcome.and_then(|(mut piece, size)| lock(&self.consume)(&mut piece).map(|()| (piece, size)));
            queue = lock(&self.queue);
            match outcome {
                Ok((piece, size)) => {
                    queue.next_ticket += 1;
                    queue.pieces_in_flight -= 1;
                    queue.bytes_in_flight -= size;
                    // A piece that grew for a huge row gives its memory back.
                    queue.spare.extend((size < MOST_BYTES_IN_FLIGHT / 4).then_some(piece));
                }
                Err(error) => (queue.error, queue.is_stopped) = (Some(error), true),
            }
            if queue.is_reader_waiting {
                self.has_room.notify_all();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn squares(threads: usize, failing: Option<u64>) -> (Vec<u64>, Result<()>) {
        let (mut numbers, mut consumed) = (0..2000, Vec::new());
        let outcome = run(
            NonZeroUsize::new(threads),
            |piece: &mut u64| match numbers.next() {
                number if number.is_some() && number == failing => Err(Error::Refused("unreadable".into())),
                number => Ok(number.map(|number| *piece = number).map(|()| PIECE_BYTES)),
            },
            || |piece: &mut u64| *piece *= *piece,
            |piece| {
                consumed.push(*piece);
                Ok(())
            },
        );
        (consumed, outcome)
    }

    #[test]
    fn keeps_order_and_stops_at_the_first_error() {
        for threads in [1, 2, 7] {
            let (all, outcome) = squares(threads, None);
            assert!(outcome.is_ok() && all.into_iter().eq((0..2000).map(|n| n * n)));
            let (some, outcome) = squares(threads, Some(700));
            assert!(outcome.is_err() && some.into_iter().eq((0..700).map(|n| n * n)));
        }
    }
}
