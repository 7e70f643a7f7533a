//! Numbering the repeats of a request.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use canonid::Id;

use crate::store::lock;

#[derive(Default)]
struct Counter {
    next: u32,
    /// Lower samples that were never delivered.
    returned: BTreeSet<u32>,
    /// The sample of a request that has one answer.
    turn: u32,
}

#[derive(Clone, Default)]
pub(crate) struct Samples(Arc<Mutex<HashMap<Id, Counter>>>);

impl Samples {
    /// The lowest sample that no client has, or is waiting for.
    pub fn take(&self, key: Id) -> Ticket {
        let mut keys = lock(&self.0);
        let Counter { next, returned, .. } = keys.entry(key).or_default();
        let sample = returned.pop_first().unwrap_or_else(|| std::mem::replace(next, next.saturating_add(1)));
        Ticket { sample, source: Some((self.clone(), key)), is_returned: false.into() }
    }

    /// The sample of a request that has one answer: how many of its answers could not be reused.
    pub fn turn(&self, key: Id) -> u32 {
        lock(&self.0).get(&key).map_or(0, |counter| counter.turn)
    }

    /// Moves on from a sample whose answer could not be reused.
    pub fn end_turn(&self, key: Id, sample: u32) {
        let mut keys = lock(&self.0);
        let turn = &mut keys.entry(key).or_default().turn;
        *turn = sample.saturating_add(1).max(*turn);
    }
}

/// One request's hold on a sample.
#[derive(Default)]
pub(crate) struct Ticket {
    pub sample: u32,
    /// None for a request that has one answer.
    source: Option<(Samples, Id)>,
    is_returned: AtomicBool,
}

impl Ticket {
    /// Leaves the sample to the next repeat, which is usually the SDK's retry.
    pub fn give_back(&self) {
        if let Some((samples, key)) = &self.source
            && !self.is_returned.swap(true, Ordering::Relaxed)
        {
            lock(&samples.0).entry(*key).or_default().returned.insert(self.sample);
        }
    }
}

/// Gives a ticket back if the client hangs up before it has an answer.
pub(crate) struct Undelivered(Option<Arc<Ticket>>);

impl Undelivered {
    pub fn new(ticket: &Arc<Ticket>) -> Self {
        Self(Some(ticket.clone()))
    }

    pub fn delivered(mut self) {
        self.0 = None;
    }
}

impl Drop for Undelivered {
    fn drop(&mut self) {
        self.0.iter().for_each(|ticket| ticket.give_back());
    }
}
