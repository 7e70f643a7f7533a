//! Reads pieces, works on them in parallel, and consumes them in order.
//!
//! The input is a row of parts, such as files or row groups. Each is read by one thread at a time,
//! and a thread that finds the first one taken reads ahead in the next. Every thread does all three
//! steps, so a piece stays in one core's cache and no thread idles while there is work. Threads live
//! for one call: a pool would not survive `fork`.

use std::{
    collections::VecDeque,
    num::NonZeroUsize,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use crate::{Error, Result};

/// A piece of about this size, and what is made from it, fits a core's L2 cache.
pub(crate) const PIECE_BYTES: usize = 256 << 10;
/// Reading pauses while this much is in flight, so that huge rows are not held several at once.
const MOST_BYTES_IN_FLIGHT: usize = 32 << 20;
/// How much of the later parts each thread may hold while the first one is unfinished.
const BYTES_AHEAD_PER_THREAD: usize = 2 << 20;
/// What a piece that holds nothing is taken to cost.
const LEAST_PIECE_BYTES: usize = 4 << 10;
/// Consuming is serial, and more threads than this only wait for it.
const MOST_THREADS: usize = 16;
const PIECES_PER_THREAD: usize = 3;

/// How many threads a job uses, if it was asked for so many.
pub(crate) fn thread_count(wanted: Option<NonZeroUsize>) -> usize {
    wanted.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from).min(MOST_THREADS)
}

/// A part whose pieces have not all been consumed.
struct Lane<P, R> {
    /// Absent while a thread reads with it, and after the end.
    read: Option<R>,
    is_finished: bool,
    /// The pieces in order, each with its size. One that is being worked on is absent.
    pieces: VecDeque<(Option<Result<P>>, usize)>,
    consumed: usize,
    bytes: usize,
}

struct State<P, I: Iterator> {
    parts: std::iter::Peekable<I>,
    lanes: VecDeque<Lane<P, I::Item>>,
    consumed_lanes: usize,
    bytes: usize,
    spare: Vec<P>,
    threads: usize,
    waiting: usize,
    is_stopped: bool,
    error: Option<Error>,
}

struct Pipeline<P, I: Iterator, C> {
    state: Mutex<State<P, I>>,
    has_changed: Condvar,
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
    let new_worker = || {
        let mut work = new_worker();
        move |piece: &mut P, size| {
            work(piece);
            size
        }
    };
    run_parts(threads, std::iter::once(read), new_worker, consume)
}

/// The same for several parts, each with its own `read`. A worker is given a piece and its size,
/// and returns the size that is left of it.
pub(crate) fn run_parts<P: Default + Send, W: FnMut(&mut P, usize) -> usize>(
    threads: Option<NonZeroUsize>,
    parts: impl Iterator<Item: FnMut(&mut P) -> Result<Option<usize>> + Send> + Send,
    new_worker: impl Fn() -> W + Sync,
    consume: impl FnMut(&mut P) -> Result<()> + Send,
) -> Result<()> {
    let state = State {
        parts: parts.peekable(),
        lanes: VecDeque::new(),
        consumed_lanes: 0,
        bytes: 0,
        spare: Vec::new(),
        threads: 1,
        waiting: 0,
        is_stopped: false,
        error: None,
    };
    let pipeline = Pipeline { state: Mutex::new(state), has_changed: Condvar::new(), consume: Mutex::new(consume) };
    thread::scope(|scope| {
        let (mut bytes_read, mut is_alone) = (0, true);
        pipeline.work(new_worker(), |size| {
            bytes_read += size;
            // A small input is done before a thread could start.
            if is_alone && bytes_read >= PIECE_BYTES / 2 {
                is_alone = false;
                let threads = thread_count(threads);
                lock(&pipeline.state).threads = threads;
                for _ in 1..threads {
                    // If the system has no thread to give, the others do its share.
                    let _ = thread::Builder::new().spawn_scoped(scope, || pipeline.work(new_worker(), |_| ()));
                }
            }
        });
    });
    lock(&pipeline.state).error.take().map_or(Ok(()), Err)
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

impl<P, I: Iterator> State<P, I> {
    /// The number and the reader of the earliest part that may be read now.
    fn take_reader(&mut self) -> Option<(usize, I::Item)> {
        let first_bytes = self.lanes.front().map_or(0, |first| first.bytes);
        let may_read_ahead =
            self.bytes - first_bytes < self.threads * BYTES_AHEAD_PER_THREAD && self.bytes < 2 * MOST_BYTES_IN_FLIGHT;
        let mut open = 0;
        for (at, lane) in self.lanes.iter_mut().enumerate() {
            let has_room = match at {
                0 => lane.pieces.len() < self.threads * PIECES_PER_THREAD && lane.bytes < MOST_BYTES_IN_FLIGHT,
                _ => may_read_ahead,
            };
            if let Some(read) = lane.read.take_if(|_| has_room) {
                return Some((self.consumed_lanes + at, read));
            }
            open += usize::from(!lane.is_finished);
        }
        let read = self.parts.next_if(|_| may_read_ahead && open < self.threads)?;
        self.lanes.push_back(Lane { read: None, is_finished: false, pieces: VecDeque::new(), consumed: 0, bytes: 0 });
        Some((self.consumed_lanes + self.lanes.len() - 1, read))
    }

    fn is_all_read(&mut self) -> bool {
        self.lanes.iter().all(|lane| lane.is_finished) && self.parts.peek().is_none()
    }

    fn lane(&mut self, number: usize) -> &mut Lane<P, I::Item> {
        &mut self.lanes[number - self.consumed_lanes]
    }

    /// Sets what stands at a piece's place in its part, and the size that is counted for it.
    fn put(&mut self, number: usize, ticket: usize, piece: Option<Result<P>>, size: usize) {
        let lane = self.lane(number);
        let (_, old_size) = std::mem::replace(&mut lane.pieces[ticket - lane.consumed], (piece, size));
        lane.bytes = lane.bytes + size - old_size;
        self.bytes = self.bytes + size - old_size;
    }

    /// The next piece in order. Its place stays, empty, until it is consumed, so no other thread gets one meanwhile.
    fn take_due(&mut self) -> Option<Result<P>> {
        while self.lanes.pop_front_if(|lane| lane.is_finished && lane.pieces.is_empty()).is_some() {
            self.consumed_lanes += 1;
        }
        self.lanes.front_mut()?.pieces.front_mut()?.0.take()
    }
}

impl<P: Default, I, C: FnMut(&mut P) -> Result<()>> Pipeline<P, I, C>
where
    I: Iterator<Item: FnMut(&mut P) -> Result<Option<usize>>>,
{
    fn work(&self, mut worker: impl FnMut(&mut P, usize) -> usize, mut on_read: impl FnMut(usize)) {
        let _wake_others = OnDrop(|| {
            lock(&self.state).is_stopped |= thread::panicking();
            self.has_changed.notify_all();
        });
        while let Some((number, mut read, mut piece)) = self.wait_for_reader() {
            let size = read(&mut piece).transpose();
            let read = matches!(size, Some(Ok(_))).then_some(read);
            let mut state = lock(&self.state);
            let lane = state.lane(number);
            let ticket = lane.consumed + lane.pieces.len();
            (lane.is_finished, lane.read) = (read.is_none(), read);
            match size {
                None => state.spare.push(piece),
                Some(Err(error)) => lane.pieces.push_back((Some(Err(error)), 0)),
                Some(Ok(size)) => {
                    lane.pieces.push_back((None, 0));
                    state.put(number, ticket, None, size);
                    self.release(state);
                    on_read(size);
                    let size = worker(&mut piece, size).max(LEAST_PIECE_BYTES);
                    state = lock(&self.state);
                    state.put(number, ticket, Some(Ok(piece)), size);
                }
            }
            self.consume_due(state);
        }
    }

    fn wait_for_reader(&self) -> Option<(usize, I::Item, P)> {
        let mut state = lock(&self.state);
        while !state.is_stopped && !state.is_all_read() {
            if let Some((number, read)) = state.take_reader() {
                return Some((number, read, state.spare.pop().unwrap_or_default()));
            }
            state.waiting += 1;
            state = self.has_changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            state.waiting -= 1;
        }
        None
    }

    fn release(&self, state: MutexGuard<State<P, I>>) {
        let is_awaited = state.waiting > 0;
        drop(state);
        if is_awaited {
            self.has_changed.notify_all();
        }
    }

    fn consume_due<'a>(&'a self, mut state: MutexGuard<'a, State<P, I>>) {
        while let Some(due) = state.take_due() {
            self.release(state);
            let outcome = due.and_then(|mut piece| lock(&self.consume)(&mut piece).map(|()| piece));
            state = lock(&self.state);
            match outcome {
                Ok(piece) => {
                    let first = &mut state.lanes[0];
                    let size = first.pieces.pop_front().map_or(0, |(_, size)| size);
                    (first.consumed, first.bytes) = (first.consumed + 1, first.bytes - size);
                    state.bytes -= size;
                    // A piece that grew for a huge row gives its memory back.
                    state.spare.extend((size < MOST_BYTES_IN_FLIGHT / 4).then_some(piece));
                }
                Err(error) => (state.error, state.is_stopped) = (Some(error), true),
            }
        }
        self.release(state);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The parts have 0, 3, 6, 9 and so on of the numbers.
    fn squares(threads: usize, failing: &[u64]) -> (Vec<u64>, Result<()>) {
        let start = |part: u64| 3 * part * part.saturating_sub(1) / 2;
        let parts = (0..41).map(|part| {
            let mut numbers = start(part)..start(part + 1);
            move |piece: &mut u64| match numbers.next() {
                Some(number) if failing.contains(&number) => Err(Error::Refused(number.to_string())),
                number => Ok(number.map(|number| *piece = number).map(|()| PIECE_BYTES)),
            }
        });
        let square = |piece: &mut u64, size: usize| {
            *piece *= *piece;
            size >> (*piece % 7)
        };
        let mut consumed = Vec::new();
        let outcome = run_parts(
            NonZeroUsize::new(threads),
            parts,
            || square,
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
            let (all, outcome) = squares(threads, &[]);
            assert!(outcome.is_ok() && all.into_iter().eq((0..2460).map(|n| n * n)));
            let (some, outcome) = squares(threads, &[750, 759]);
            assert_eq!(outcome.unwrap_err().to_string(), "750");
            assert!(some.into_iter().eq((0..750).map(|n| n * n)));
        }
    }
}
