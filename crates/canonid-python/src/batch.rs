//! `content_ids`. A long list of plain JSON is shared out between threads; anything else, and every
//! refusal, is left to the calling thread.

use std::{
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use canonid::{Batch, Id, Profile};
use pyo3::{prelude::*, types::PyList};

use crate::{
    cpython::{Builtin, Frozen, Raw, hex_string, read_together},
    values::{Walker, with_walker},
};

/// Threads are started only for this many blocks or more, each of about one batch.
const FEWEST_BLOCKS: usize = 4;
const MOST_BLOCKS: usize = 4096;
const MOST_THREADS: usize = 8;
/// A block with this many batches is given up, so that Ctrl-C is not kept waiting by large values.
const MOST_BATCHES_IN_BLOCK: usize = 32;
/// How often Ctrl-C and other Python threads get a turn. Each turn can cost the switch interval.
const TURN: Duration = Duration::from_millis(50);

/// The IDs of the values of an iterable, as a list.
pub fn ids<'py>(values: &Bound<'py, PyAny>, profile: Profile) -> PyResult<Bound<'py, PyList>> {
    let (py, source) = (values.py(), Raw::from(values));
    let is_stored = matches!(source.exact(), Builtin::List | Builtin::Tuple);
    let mut iterator = if is_stored { None } else { Some(values.try_iter()?) };
    let (list, mut batch, mut ids) = (PyList::empty(py), Batch::new(profile), Vec::new());
    // After a round that could not finish a block, twice as many batches are done alone before the next.
    let (mut alone, mut patience, mut last_turn) = (0, 1, Instant::now());
    loop {
        let mut count = list.len();
        with_walker(py, |walker| {
            while !batch.is_full() {
                let item = match &mut iterator {
                    Some(iterator) => iterator.next().transpose().map_err(|exception| walker.raise(exception))?,
                    None => source.element(count).map(Raw::bound),
                };
                let Some(item) = item else { break };
                source.prefetch_ahead(count);
                batch.push(|writer| walker.write(writer, &item)).map_err(|error| error.in_item(count))?;
                count += 1;
            }
            Ok(())
        })?;
        let (is_last, block) = (!batch.is_full(), batch.len());
        batch.drain_into(&mut ids);
        append(&list, &ids)?;
        ids.clear();
        if is_last {
            return Ok(list);
        }
        alone += 1;
        // A digest may run a registered function, which needs the GIL.
        if is_stored && profile != Profile::Digest && alone >= patience {
            // A block is a little under a batch, so that it seldom leaves a few values for a second one.
            let is_whole = share_out(values, profile, block - block / 8, &list)?;
            (alone, patience) = (0, if is_whole { 1 } else { 2 * patience });
        }
        py.check_signals()?;
        if last_turn.elapsed() > TURN {
            py.detach(|| {});
            last_turn = Instant::now();
        }
    }
}

/// Allocating a str and growing a list run no Python code.
fn append(list: &Bound<'_, PyList>, ids: &[Id]) -> PyResult<()> {
    ids.iter().try_for_each(|id| list.append(hex_string(list.py(), id)?))
}

/// One turn's work: blocks of values that threads take in order.
struct Round {
    profile: Profile,
    values: Range<usize>,
    block: usize,
    next: AtomicUsize,
    deadline: Instant,
    /// Each block's IDs, or `None` if it was given up.
    results: Vec<OnceLock<Option<Vec<Id>>>>,
}

impl Round {
    /// Hashes blocks until none is left or the turn is over, calling `between` after each.
    fn work(&self, frozen: &Frozen, mut between: impl FnMut()) {
        let mut batch = Batch::new(self.profile);
        Walker::with(|walker| {
            loop {
                let index = self.next.fetch_add(1, Ordering::Relaxed);
                let Some(result) = self.results.get(index) else { return };
                let ids = result.get_or_init(|| self.hash_block(index, frozen.sequence(), walker, &mut batch));
                if ids.is_none() || Instant::now() > self.deadline {
                    return self.next.store(self.results.len(), Ordering::Relaxed);
                }
                between();
            }
        });
    }

    fn hash_block<'a>(
        &self,
        index: usize,
        source: Raw<'a>,
        walker: &mut Walker<'a>,
        batch: &mut Batch,
    ) -> Option<Vec<Id>> {
        let start = self.values.start + index * self.block;
        let (end, mut ids, mut batches) = (self.values.end.min(start + self.block), Vec::with_capacity(self.block), 0);
        for position in start..end {
            source.prefetch_ahead(position);
            let value = source.element(position)?;
            batch.push(|writer| walker.write_plain(writer, value)).ok()?;
            if batch.is_full() {
                batches = Some(batches + 1).filter(|&batches| batches < MOST_BATCHES_IN_BLOCK)?;
                batch.drain_into(&mut ids);
            }
        }
        batch.drain_into(&mut ids);
        Some(ids)
    }
}

/// Hashes the next values on several threads for one turn, and appends their IDs up to the first
/// block that was given up. Returns whether none was.
fn share_out(values: &Bound<'_, PyAny>, profile: Profile, block: usize, list: &Bound<'_, PyList>) -> PyResult<bool> {
    let range = list.len()..Raw::from(values).length();
    let blocks = range.len().div_ceil(block).min(MOST_BLOCKS);
    let cores = if blocks < FEWEST_BLOCKS { 1 } else { thread::available_parallelism().map_or(1, usize::from) };
    if cores == 1 {
        return Ok(false);
    }
    let results = (0..blocks).map(|_| OnceLock::new()).collect();
    let round =
        Round { profile, values: range, block, next: AtomicUsize::new(0), deadline: Instant::now() + TURN, results };
    let (mut appended, mut outcome) = (0, Ok(()));
    let mut append_ready = || {
        while let Some(Some(ids)) = round.results.get(appended).and_then(OnceLock::get).filter(|_| outcome.is_ok()) {
            outcome = append(list, ids);
            appended += 1;
        }
    };
    let helpers = cores.min(MOST_THREADS).min(blocks / 2) - 1;
    read_together(values, helpers, |frozen| round.work(frozen, || {}), |frozen| round.work(frozen, &mut append_ready));
    append_ready();
    outcome.map(|()| !round.results.iter().any(|result| matches!(result.get(), Some(None))))
}
