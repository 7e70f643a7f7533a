//! Whether two runs made the same calls and got the same answers.

mod answer;
mod evidence;
mod pairing;
pub(crate) mod stream;
mod writes;

use std::collections::{
    BTreeMap,
    btree_map::Entry::{Occupied, Vacant},
};

use canonid::{Difference, Id, Node, Profile, Quoted, diff};
use pairing::Matcher;
use serde::Serialize;
use writes::{Writes, server_written_by};

use crate::{Call, Entry, Kind, Outcome, Result, RunInfo, Store, Summary};

/// How a call of one run stands to the other run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The other run made a similar request in its place.
    RequestDiffers,
    /// The same request got another answer.
    AnswerDiffers,
    /// Only the legacy run made it.
    Missing,
    /// Only the new run made it.
    Extra,
    /// The request and the answer are the same.
    Match,
}

/// One request in one run's log.
#[derive(Clone, Debug)]
pub struct Logged {
    /// Its line in the log.
    pub entry: Entry,
    /// The digest of its status and answer, without IDs, timestamps and chunking.
    pub answer: Id,
    kind: Kind,
}

/// A call of the legacy run, of the new run, or of both.
#[derive(Clone, Debug)]
pub struct Pair {
    /// How they stand.
    pub finding: Finding,
    /// The legacy run's call and the new run's.
    pub calls: [Option<Logged>; 2],
    /// Where the requests differ.
    pub in_request: Vec<Difference>,
    /// Where the answers to the same request differ.
    pub in_answer: Vec<Difference>,
    /// Whether an index in a path could be a mapping's key, which is users' data.
    has_number_keys: bool,
}

impl Pair {
    /// The legacy run's call, or else the new run's.
    pub fn first(&self) -> &Logged {
        self.calls.iter().flatten().next().expect("a pair has a call on one side at least")
    }
}

/// The result of comparing two runs.
#[derive(Clone, Debug)]
pub struct Comparison {
    /// The legacy run and the new one, with their totals.
    pub runs: [(RunInfo, Summary); 2],
    /// Every call of both runs, sorted by finding and key.
    pub pairs: Vec<Pair>,
    /// What rules parity out, besides the pairs that do not match.
    pub objections: Vec<String>,
    /// For each run, the hosts whose traffic it did not see.
    pub unseen: [Vec<String>; 2],
    /// For each server that got the same writes in another order, where the runs first part. Clear it
    /// for a program whose writes have no order.
    pub reordered: Vec<[Entry; 2]>,
    shows_values: bool,
}

impl Comparison {
    /// Whether both runs are complete, and agree in every call, in the order of their writes and in their exit status.
    pub fn is_parity(&self) -> bool {
        self.objections.is_empty() && self.reordered.is_empty() && self.count(Finding::Match) == self.pairs.len()
    }

    /// How many pairs have this finding.
    pub fn count(&self, finding: Finding) -> usize {
        self.pairs.iter().filter(|pair| pair.finding == finding).count()
    }
}

type Sides = [Vec<Logged>; 2];

impl Store {
    /// Pairs the calls of two runs by digest, whatever their order.
    pub fn compare(&self, legacy: &str, new: &str, show_values: bool) -> Result<Comparison> {
        let load = |name| self.run_info(name).and_then(|run| self.summary(&run).map(|totals| (run, totals)));
        let runs = [load(legacy)?, load(new)?];
        let (mut by_key, mut digests) = (BTreeMap::<Id, Sides>::new(), BTreeMap::new());
        let (mut unseen, mut writes) = ([Vec::new(), Vec::new()], Writes::default());
        for (side, (run, _)) in runs.iter().enumerate() {
            for entry in self.log(run)? {
                if matches!(entry.outcome, Some(Outcome::Unseen | Outcome::Refused)) {
                    unseen[side].push(entry.name);
                    continue;
                }
                // A replay shares its rows with the recording, so each is read once.
                let (answer, kind, server) = match digests.entry(entry.row) {
                    Occupied(known) => known.into_mut(),
                    Vacant(place) => {
                        let call = self.call(&entry)?;
                        let digest = Id::sha256(answer::comparable(&call).as_bytes());
                        place.insert((digest, call.request.kind, server_written_by(&call.request)))
                    }
                }
                .clone();
                if let Some(server) = server {
                    writes.add(server, side, entry.clone());
                }
                by_key.entry(entry.key).or_default()[side].push(Logged { entry, answer, kind });
            }
        }
        let (mut paired, mut alone) = (Vec::new(), [Vec::new(), Vec::new()]);
        for sides in by_key.into_values() {
            for (side, rest) in pair_repeats(sides, &mut paired).into_iter().enumerate() {
                alone[side].extend((!rest.is_empty()).then_some(rest));
            }
        }
        self.pair_changed(alone, &mut paired)?;
        let mut pairs = paired.into_iter().map(|calls| self.examine(calls, show_values)).collect::<Result<Vec<_>>>()?;
        pairs
            .sort_by_key(|pair| (pair.finding, pair.first().entry.key, pair.first().entry.sample, pair.first().answer));
        let (objections, reordered) = (objections(&runs), writes.reordered());
        Ok(Comparison { objections, runs, pairs, unseen, reordered, shows_values: show_values })
    }

    /// Each list in `alone` holds the repeats of one request that the other run has no match for.
    fn pair_changed(&self, alone: [Vec<Vec<Logged>>; 2], paired: &mut Vec<[Option<Logged>; 2]>) -> Result<()> {
        let (legacy, has_both_sides) = (alone[0].len(), alone.iter().all(|side| !side.is_empty()));
        let mut alone: Vec<_> = alone.into_iter().flatten().map(Vec::into_iter).collect();
        let request = |number: usize| Ok(self.call(&alone[number].as_slice()[0].entry)?.request);
        let changed = if has_both_sides { Matcher::new(legacy, alone.len(), request)?.pairs() } else { Vec::new() };
        for (a, b) in changed {
            for _ in 0..alone[a].len().min(alone[b].len()) {
                paired.push([alone[a].next(), alone[b].next()]);
            }
        }
        for (number, repeats) in alone.into_iter().enumerate() {
            paired.extend(repeats.map(|call| if number < legacy { [Some(call), None] } else { [None, Some(call)] }));
        }
        Ok(())
    }

    fn examine(&self, calls: [Option<Logged>; 2], show_values: bool) -> Result<Pair> {
        let mut pair =
            Pair { finding: Finding::Match, calls, in_request: vec![], in_answer: vec![], has_number_keys: false };
        let load = |a: &Logged, b: &Logged| -> Result<[Call; 2]> { Ok([self.call(&a.entry)?, self.call(&b.entry)?]) };
        match &pair.calls {
            [Some(a), Some(b)] if a.entry.key != b.entry.key => {
                let [a, b] = load(a, b)?.map(|call| call.request);
                pair.finding = Finding::RequestDiffers;
                pair.in_request = diff(a.node(), b.node(), a.kind.profile(), show_values);
                pair.has_number_keys = [a, b].iter().any(evidence::has_number_keys);
            }
            [Some(a), Some(b)] if a.answer != b.answer => {
                let [a, b] = load(a, b)?.map(|call| answer::comparable(&call));
                pair.finding = Finding::AnswerDiffers;
                pair.in_answer = diff(Node::new(a.as_bytes()), Node::new(b.as_bytes()), Profile::Content, show_values);
            }
            [Some(_), None] => pair.finding = Finding::Missing,
            [None, _] => pair.finding = Finding::Extra,
            _ => {}
        }
        Ok(pair)
    }
}

/// Pairs the repeats of one request, those with equal answers first, and returns what is left over.
fn pair_repeats(sides: Sides, paired: &mut Vec<[Option<Logged>; 2]>) -> Sides {
    let [mut old, mut new] = sides.map(|mut side| {
        side.sort_by_key(|call| (call.answer, call.entry.sample, call.entry.outcome));
        side.into_iter().peekable()
    });
    let mut rest = Sides::default();
    while let (Some(a), Some(b)) = (old.peek(), new.peek()) {
        match a.answer.cmp(&b.answer) {
            std::cmp::Ordering::Equal => paired.push([old.next(), new.next()]),
            std::cmp::Ordering::Less => rest[0].extend(old.next()),
            std::cmp::Ordering::Greater => rest[1].extend(new.next()),
        }
    }
    rest[0].extend(old);
    rest[1].extend(new);
    // A failure before a retry is then the call that is missing or extra.
    for side in &mut rest {
        side.sort_by_key(|call| (call.entry.outcome == Some(Outcome::Failed), call.entry.sample));
    }
    let [old, new] = &mut rest;
    let count = old.len().min(new.len());
    paired.extend(old.drain(..count).zip(new.drain(..count)).map(|(a, b)| [Some(a), Some(b)]));
    rest
}

fn objections(runs: &[(RunInfo, Summary); 2]) -> Vec<String> {
    let mut found = Vec::new();
    for (run, summary) in runs {
        let faults = [
            (run.exit_status.is_none(), "is unfinished"),
            (summary.requests() == 0, "made no call"),
            (summary.undigested > 0, "has a request or an answer that could not be digested"),
            (summary.missed > 0, "has a request that found no recording"),
            (summary.unseen > 0, "has traffic that it did not see"),
            (summary.refused > 0, "was refused a connection"),
        ];
        let faults = faults.into_iter().filter(|fault| fault.0);
        found.extend(faults.map(|(_, fault)| format!("the run {} {fault}", Quoted::short(&run.name))));
    }
    if let [Some(a), Some(b)] = runs.each_ref().map(|(run, _)| run.exit_status)
        && a != b
    {
        found.push(format!("the exit statuses differ: {a} and {b}"));
    }
    found
}
