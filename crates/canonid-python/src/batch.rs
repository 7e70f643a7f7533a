//! `content_ids`: this thread walks, and for a long list a second one hashes.

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use canonid::{Batch, Id, Profile, Result};
use pyo3::{prelude::*, types::PyList};

use crate::{
    cpython::{Builtin, Raw, hex_string},
    values::{Walker, with_walker},
};

/// A second thread is started once this many batches show that the input is long enough to repay it.
const BATCHES_BEFORE_HELP: usize = 4;
/// How many batches the second thread may have. When it is that far behind, this thread hashes too.
const IN_FLIGHT: usize = 3;
/// How often other Python threads get a turn. Each turn can cost the switch interval.
const TURN: Duration = Duration::from_millis(50);

/// A batch, the index of its first value, and its IDs once it is hashed.
struct Work {
    batch: Batch,
    first: usize,
    ids: Vec<Id>,
}

struct Helper {
    to_hash: mpsc::Sender<Work>,
    hashed: mpsc::Receiver<Work>,
    in_flight: usize,
}

impl Helper {
    /// The thread lasts for one call, since a pool would not survive `fork`.
    fn start<'scope>(scope: &'scope thread::Scope<'scope, '_>) -> Option<Self> {
        let ((to_hash, queue), (done, hashed)) = (mpsc::channel::<Work>(), mpsc::channel());
        let hash_all = move || {
            queue.into_iter().try_for_each(|mut work| {
                work.batch.drain_into(&mut work.ids);
                done.send(work).ok()
            })
        };
        thread::Builder::new().spawn_scoped(scope, hash_all).ok()?;
        Some(Self { to_hash, hashed, in_flight: 0 })
    }
}

struct Hasher<'py> {
    profile: Profile,
    list: Bound<'py, PyList>,
    current: Work,
    spare: Vec<Work>,
    helper: Option<Helper>,
    /// Hashed batches whose IDs cannot be appended until an earlier one is back.
    waiting: Vec<Work>,
}

impl<'py> Hasher<'py> {
    fn new_work(profile: Profile) -> Work {
        Work { batch: Batch::new(profile), first: 0, ids: Vec::new() }
    }

    /// Has the current batch hashed, here or on the second thread, and starts another at `next`.
    fn flush(&mut self, next: usize, is_last: bool) -> PyResult<()> {
        let fresh = self.spare.pop().unwrap_or_else(|| Self::new_work(self.profile));
        let mut work = std::mem::replace(&mut self.current, Work { first: next, ..fresh });
        match self.helper.as_mut().filter(|helper| helper.in_flight < IN_FLIGHT && !is_last) {
            Some(helper) => {
                helper.to_hash.send(work).expect("the thread runs until its queue closes");
                helper.in_flight += 1;
            }
            None => {
                work.batch.drain_into(&mut work.ids);
                self.waiting.push(work);
            }
        }
        if let Some(helper) = &mut self.helper {
            // Waiting bounds the memory when the second thread gets no processor time.
            let must_wait = is_last || self.waiting.len() > 4 * IN_FLIGHT;
            let back: Vec<_> = if must_wait {
                helper.hashed.iter().take(helper.in_flight).collect()
            } else {
                helper.hashed.try_iter().collect()
            };
            helper.in_flight -= back.len();
            self.waiting.extend(back);
        }
        while let Some(position) = self.waiting.iter().position(|work| work.first == self.list.len()) {
            let mut work = self.waiting.swap_remove(position);
            for id in work.ids.drain(..) {
                self.list.append(hex_string(self.list.py(), &id)?)?;
            }
            self.spare.push(work);
        }
        Ok(())
    }
}

/// The IDs of the values of an iterable, as a list.
pub fn ids<'py>(values: &Bound<'py, PyAny>, profile: Profile) -> PyResult<Bound<'py, PyList>> {
    let items = values.try_iter()?;
    with_walker(values.py(), |walker| thread::scope(|scope| hash_items(values, items, profile, walker, scope)))
}

fn hash_items<'py, 'scope>(
    values: &Bound<'py, PyAny>,
    items: impl Iterator<Item = PyResult<Bound<'py, PyAny>>>,
    profile: Profile,
    walker: &mut Walker<'py>,
    scope: &'scope thread::Scope<'scope, '_>,
) -> Result<Bound<'py, PyList>> {
    let (py, source) = (values.py(), Raw::from(values));
    // Any other iterable runs Python code, which sets the pace and could even fork.
    let is_stored = matches!(source.exact(), Builtin::List | Builtin::Tuple);
    let current = Hasher::new_work(profile);
    let mut hasher =
        Hasher { profile, list: PyList::empty(py), current, spare: Vec::new(), helper: None, waiting: Vec::new() };
    let (mut count, mut batches, mut last_turn) = (0, 0, Instant::now());
    for item in items {
        let item = item.map_err(|exception| walker.raise(exception))?;
        source.prefetch_ahead(count);
        hasher.current.batch.push(|writer| walker.write(writer, &item)).map_err(|error| error.in_item(count))?;
        count += 1;
        if hasher.current.batch.is_full() {
            batches += 1;
            if batches == BATCHES_BEFORE_HELP && is_stored && source.length() > 2 * count {
                hasher.helper = Helper::start(scope);
            }
            hasher
                .flush(count, false)
                .and_then(|()| py.check_signals())
                .map_err(|exception| walker.raise(exception))?;
            if last_turn.elapsed() > TURN {
                py.detach(|| {});
                last_turn = Instant::now();
            }
        }
    }
    hasher.flush(count, true).map_err(|exception| walker.raise(exception))?;
    Ok(hasher.list)
}
