//! A run: a mode applied to a store, with a log of every request.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use canonid::Id;

use crate::{
    Answer, Miss, Mode, Outcome, Request, Result, RunInfo, Store, Summary,
    nearest::Sketches,
    samples::Samples,
    store::{NewCall, Slot, generation, lookup},
};

/// A run in progress. Clones are cheap, and stay valid in a forked child. Dropped without
/// [`finish`](Self::finish), the run stays unfinished.
#[derive(Clone)]
pub struct Run(Arc<State>);

struct State {
    store: Store,
    info: RunInfo,
    /// The fork generation that started the run; none if another process did.
    starter: Option<u32>,
    is_finished: AtomicBool,
    sketches: Mutex<Sketches>,
    /// Shared by every proxy of the run.
    samples: Samples,
}

/// What to do about a request.
#[must_use]
pub enum Step {
    /// Use this answer. The hit has been logged.
    Hit(Answer),
    /// Make the call. Nobody else will until the claim is used or dropped.
    Call(Claim),
    /// Another task, thread or process is making the call. Ask again after [`Step::pause`].
    Busy,
    /// There is no answer, and the mode forbids a call. Follow with [`Run::miss`], or log a stub.
    Absent,
}

impl Step {
    /// How long to sleep after being told [`Step::Busy`] this many times.
    pub fn pause(times: u32) -> Duration {
        Duration::from_micros(100 << times.min(8))
    }
}

impl Store {
    /// Starts a run. An earlier run with the same name is kept as `NAME~NUMBER`.
    pub fn start_run(&self, name: Option<&str>, mode: Mode) -> Result<Run> {
        Ok(self.attach(self.with(|session| session.add_run(name, mode))?, Some(generation())))
    }

    /// Takes part in a run that another process started and will finish.
    pub fn join_run(&self, name: &str) -> Result<Run> {
        Ok(self.attach(self.run_info(name)?, None))
    }

    fn attach(&self, info: RunInfo, starter: Option<u32>) -> Run {
        Run(Arc::new(State {
            store: self.clone(),
            info,
            starter,
            is_finished: false.into(),
            sketches: <_>::default(),
            samples: <_>::default(),
        }))
    }
}

impl Run {
    /// The store.
    pub fn store(&self) -> &Store {
        &self.0.store
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.0.info.name
    }

    /// The mode.
    pub fn mode(&self) -> Mode {
        self.0.info.mode
    }

    pub(crate) fn samples(&self) -> &Samples {
        &self.0.samples
    }

    /// Decides what to do about a request, without waiting for anybody's call.
    pub fn begin(&self, key: &Id, sample: u32) -> Result<Step> {
        self.begin_if(key, sample, |_| true)
    }

    /// The same, where only a recording that `accept` takes is a hit. It is offered the newest first,
    /// while no lock is held.
    pub fn begin_if(&self, key: &Id, sample: u32, mut accept: impl FnMut(&Answer) -> bool) -> Result<Step> {
        let mut newest_seen = self.last_unusable_row();
        if let Some(answer) = self.hit(key, sample, &mut newest_seen, &mut accept)? {
            return Ok(Step::Hit(answer));
        }
        if !self.mode().calls_out() {
            return Ok(Step::Absent);
        }
        if !self.store().with(|session| session.locks.try_take(Slot::of_call(key, sample)))? {
            return Ok(Step::Busy);
        }
        let claim = Claim { run: self.clone(), key: *key, sample, generation: generation() };
        // Somebody else may have finished between the look and the lock.
        Ok(self.hit(key, sample, &mut newest_seen, &mut accept)?.map_or(Step::Call(claim), Step::Hit))
    }

    /// The newest recording that `accept` takes, logged as a hit. Nothing is claimed if there is none.
    pub fn find(&self, key: &Id, sample: u32, mut accept: impl FnMut(&Answer) -> bool) -> Result<Option<Answer>> {
        self.hit(key, sample, &mut self.last_unusable_row(), &mut accept)
    }

    /// The newest recording of a request, whatever its conditions. Nothing is logged.
    pub fn peek(&self, key: &Id, sample: u32) -> Result<Option<Answer>> {
        let rows = (self.last_unusable_row(), i64::MAX);
        Ok(self.store().with(|session| lookup(&session.sql, key, sample, rows))?.map(|(_, answer)| answer))
    }

    fn last_unusable_row(&self) -> i64 {
        if self.mode() == Mode::Record { self.0.info.last_call_before } else { 0 }
    }

    /// Searches the rows above `newest_seen`, and raises that to the newest of them.
    fn hit(
        &self,
        key: &Id,
        sample: u32,
        newest_seen: &mut i64,
        accept: &mut impl FnMut(&Answer) -> bool,
    ) -> Result<Option<Answer>> {
        let mut rows = (*newest_seen, i64::MAX);
        while let Some((row, answer)) = self.store().with(|session| lookup(&session.sql, key, sample, rows))? {
            if accept(&answer) {
                // Only the process that will finish the run is sure to write a batch out.
                self.store().with(|session| session.log_hit(self.0.info.id, row, self.0.is_ours_to_finish()))?;
                return Ok(Some(answer));
            }
            (*newest_seen, rows.1) = (row.max(*newest_seen), row);
        }
        Ok(None)
    }

    /// Commits a request to the log. With [`Outcome::Called`], [`Outcome::Passed`] or [`Outcome::Hit`]
    /// it becomes a recording.
    pub fn log(&self, request: &Request, sample: u32, outcome: Outcome, answer: &Answer) -> Result<()> {
        self.log_with_key(request.key(), request, sample, outcome, answer)
    }

    pub(crate) fn log_with_key(
        &self,
        key: Id,
        request: &Request,
        sample: u32,
        outcome: Outcome,
        answer: &Answer,
    ) -> Result<()> {
        let is_reusable = matches!(outcome, Outcome::Called | Outcome::Passed | Outcome::Hit);
        let call = NewCall { key, sample, is_reusable, request, answer };
        self.store().with(|session| session.log(self.0.info.id, Some((&call, outcome))))
    }

    /// Logs a replay miss, and finds the nearest recording.
    pub fn miss(&self, request: &Request, sample: u32) -> Result<Miss> {
        self.log(request, sample, Outcome::Missed, &Answer::default())?;
        self.nearest(request, sample)
    }

    /// How a request differs from the nearest recording. Nothing is logged.
    pub fn nearest(&self, request: &Request, sample: u32) -> Result<Miss> {
        self.store().with(|session| crate::store::lock(&self.0.sketches).explain(&session.sql, request, sample))
    }

    /// The same among the latest recordings of that name from before the run, which is quick in any store.
    pub fn nearest_before(&self, request: &Request) -> Result<Miss> {
        self.store().with(|session| Sketches::explain_among_latest(&session.sql, request, self.0.info.last_call_before))
    }

    /// The successful answer of the most similar recording with this request's server, method and path.
    pub(crate) fn nearest_success(&self, request: &Request) -> Result<Option<Answer>> {
        self.store().with(|session| crate::store::lock(&self.0.sketches).nearest_success(&session.sql, request))
    }

    /// Writes out the hits that wait for a batch. If that fails, they wait on.
    pub(crate) fn flush(&self) {
        let _ = self.store().with(|session| session.log(self.0.info.id, None));
    }

    /// The totals so far, over every process that takes part.
    pub fn summary(&self) -> Result<Summary> {
        self.store().summary(&self.0.info)
    }

    /// Records the program's exit status. A second call, or one from a process that did not start
    /// the run, only returns the totals.
    pub fn finish(&self, exit_status: i32) -> Result<Summary> {
        self.0.end(Some(exit_status))?;
        self.summary()
    }
}

impl State {
    fn is_ours_to_finish(&self) -> bool {
        self.starter == Some(generation()) && !self.is_finished.load(Ordering::Relaxed)
    }

    fn end(&self, exit_status: Option<i32>) -> Result<()> {
        if self.starter != Some(generation()) || self.is_finished.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.store.with(|session| session.end_run(self.info.id, exit_status))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // The run is unfinished whether or not this works.
        let _ = self.end(None);
    }
}

/// The sole right to make one call. Dropping it, or dying, lets the next caller go ahead.
pub struct Claim {
    run: Run,
    key: Id,
    sample: u32,
    generation: u32,
}

impl Claim {
    /// Stores the answer for good. `request` must be the one whose key was claimed.
    pub fn commit(self, request: &Request, answer: &Answer) -> Result<()> {
        self.settle(request, Outcome::Called, answer)
    }

    /// Logs the call with any outcome, such as [`Outcome::Failed`], and gives up the claim.
    pub fn settle(self, request: &Request, outcome: Outcome, answer: &Answer) -> Result<()> {
        debug_assert_eq!(request.key(), self.key);
        self.run.log_with_key(self.key, request, self.sample, outcome, answer)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.generation == generation() {
            // The session that took the lock is open, so this cannot fail.
            let _ = self.run.store().with(|session| {
                session.locks.release(Slot::of_call(&self.key, self.sample));
                Ok(())
            });
        }
    }
}
