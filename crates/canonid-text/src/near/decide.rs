//! Comparing rows, in order, with the earlier kept rows that share their prefixes.

use std::{
    sync::atomic::{AtomicU8, AtomicU32, Ordering},
    thread,
};

use super::{
    Common, Search,
    prefixes::{Candidate, Prefixes},
    row::{GramSet, Grams},
};
use crate::{Error, Result, Words, memory::prefetch, table::Lists};

const NONE: u32 = u32::MAX;
const UNDECIDED: u8 = 0;
const KEPT: u8 = 1;
const DROPPED: u8 = 2;

/// A gram in a candidate's prefix.
struct Link {
    candidate: u32,
    /// The same gram's link for the candidate before. Once this one is decided, for the kept candidate before.
    earlier: AtomicU32,
}

struct Graph<'a> {
    search: &'a Search<'a>,
    common: &'a Common,
    candidates: Vec<Candidate>,
    links: Vec<Link>,
    links_of: Lists<u32>,
    states: Vec<AtomicU8>,
}

#[derive(Default)]
struct Worker {
    /// An earlier kept candidate for each gram that its prefix shares with this one's.
    meetings: Vec<u32>,
    buffers: [Vec<u8>; 2],
    comparison: Comparison,
    twins: Vec<(u32, u32, f64)>,
}

/// Each dropped row, in order, with its twin and their similarity. The first `kept` rows are never dropped.
pub(super) fn twins(search: &Search, common: &Common, prefixes: Prefixes, kept: usize) -> Result<Vec<(u32, u32, f64)>> {
    let Prefixes { candidates, parts, row_bits } = prefixes;
    let count: usize = parts.iter().map(Vec::len).sum();
    if count >= NONE as usize {
        return Err(Error::TooLarge("the rows share more than 4 billion 5-grams; run the search on fewer at a time"));
    }
    search.budget.take(count * size_of::<u32>() + search.spool.rows() * size_of::<u32>() + candidates.len() * 32)?;
    let mut numbers = vec![0; search.spool.rows()];
    (0..).zip(&candidates).for_each(|(number, candidate)| numbers[candidate.row as usize] = number);
    let mut links = Vec::with_capacity(count);
    for part in parts {
        for (at, &entry) in part.iter().enumerate() {
            let is_first = at == 0 || (entry ^ part[at - 1]) >> row_bits != 0;
            let earlier = AtomicU32::new(if is_first { NONE } else { links.len() as u32 - 1 });
            links.push(Link { candidate: numbers[(entry & ((1 << row_bits) - 1)) as usize], earlier });
        }
    }
    drop(numbers);
    let later = (0..).zip(&links).filter(|(_, link)| link.earlier.load(Ordering::Relaxed) != NONE);
    let links_of = Lists::new(candidates.len(), later.map(|(at, link)| (link.candidate, at)));
    let is_kept = |at: usize| (candidates[at].row as usize) < kept || links_of.of(at as u32).is_empty();
    let states = (0..candidates.len()).map(|at| AtomicU8::new(if is_kept(at) { KEPT } else { UNDECIDED })).collect();
    let undecided: Vec<_> = (0..candidates.len()).filter(|&at| !is_kept(at)).map(|at| at as u32).collect();

    let graph = Graph { search, common, candidates, links, links_of, states };
    let workers = search.workers.run(undecided.len(), |worker, at| graph.decide(undecided[at], worker))?;
    let mut twins: Vec<_> = workers.into_iter().flat_map(|worker: Worker| worker.twins).collect();
    twins.sort_unstable_by_key(|twin| twin.0);
    Ok(twins)
}

impl Graph<'_> {
    /// Candidates are started in order, so an earlier one that is undecided is in another thread's hands.
    fn is_dropped(&self, candidate: u32) -> bool {
        loop {
            match self.states[candidate as usize].load(Ordering::Acquire) {
                UNDECIDED if !self.search.workers.has_failed() => thread::yield_now(),
                state => return state == DROPPED,
            }
        }
    }

    fn meet(&self, number: u32, meetings: &mut Vec<u32>) {
        meetings.clear();
        let own = self.links_of.of(number);
        own.iter().for_each(|&link| prefetch(&self.links, link as usize - 1));
        for start in own.iter().map(|&link| &self.links[link as usize].earlier) {
            let (mut next, mut first_kept) = (start.load(Ordering::Relaxed), NONE);
            while let Some(link) = self.links.get(next as usize) {
                // A row meets itself where two of its grams have one hash.
                if link.candidate != number && !self.is_dropped(link.candidate) {
                    meetings.push(link.candidate);
                    first_kept = if first_kept == NONE { next } else { first_kept };
                }
                next = link.earlier.load(Ordering::Relaxed);
            }
            let is_twice = |link: &Link| link.candidate == number;
            if !self.links.get(start.load(Ordering::Relaxed) as usize).is_some_and(is_twice) {
                start.store(first_kept, Ordering::Relaxed);
            }
        }
        meetings.sort_unstable();
    }

    /// Whether two rows could be twins, given how many grams their prefixes share at most.
    fn may_match(&self, one: &Candidate, other: &Candidate, in_prefixes: usize) -> bool {
        // Any other shared gram lies past the prefix that ends first.
        let suffix = |one: &Candidate, other: &Candidate| if one.last <= other.last { one.suffix } else { 0 };
        let rare =
            (in_prefixes + suffix(one, other).max(suffix(other, one)) as usize).min(one.rare.min(other.rare) as usize);
        let common = (one.grams - one.rare).min(other.grams - other.rare) as usize;
        self.similarity(one, other, rare + common, rare).is_some()
    }

    /// The similarity of two rows that share so many grams, if it is enough both with and without the common ones.
    fn similarity(&self, one: &Candidate, other: &Candidate, shared: usize, rare: usize) -> Option<f64> {
        let total = one.grams as usize + other.grams as usize - shared;
        let (threshold, rare_total) = (self.search.rule.similarity, one.rare as usize + other.rare as usize - rare);
        (threshold.is_reached(shared, total) && threshold.is_reached(rare, rare_total))
            .then(|| shared as f64 / total as f64)
    }

    fn decide(&self, number: u32, worker: &mut Worker) -> Result<()> {
        let Worker { meetings, buffers: [own_buffer, other_buffer], comparison, twins } = worker;
        self.meet(number, meetings);
        let (own, spool) = (&self.candidates[number as usize], self.search.spool);
        let mut others = meetings
            .chunk_by(PartialEq::eq)
            .map(|same| (&self.candidates[same[0] as usize], same.len()))
            .filter(|&(other, in_prefixes)| self.may_match(own, other, in_prefixes))
            .peekable();
        let mut state = KEPT;
        if others.peek().is_some() {
            let words = spool.read_row(own.row, own_buffer)?;
            comparison.start(self, words)?;
            for (other, _) in others {
                let shared = comparison.shared(self, words, spool.read_row(other.row, other_buffer)?)?;
                // Mostly it does not matter how many of the grams that only this row has are common.
                let unshared = own.grams as usize - shared;
                let most_rare = shared.min(own.rare.min(other.rare) as usize);
                let similarity =
                    self.similarity(own, other, shared, (own.rare as usize).saturating_sub(unshared)).or_else(|| {
                        self.similarity(own, other, shared, most_rare)?;
                        self.similarity(own, other, shared, own.rare as usize - comparison.unshared_rare(self, words))
                    });
                if let Some(similarity) = similarity {
                    twins.push((own.row, other.row, similarity));
                    state = DROPPED;
                    break;
                }
            }
        }
        self.states[number as usize].store(state, Ordering::Release);
        Ok(())
    }
}

/// One row's grams, to compare several others with.
#[derive(Default)]
struct Comparison {
    set: GramSet,
    /// For each distinct gram, the last comparison that met it.
    rounds: Vec<u32>,
    round: u32,
    other: Grams,
}

impl Comparison {
    fn start(&mut self, graph: &Graph, words: Words) -> Result<()> {
        self.set.read(words, graph.search.budget)?;
        self.rounds.clear();
        self.rounds.resize(self.set.grams.hashes.len(), 0);
        self.round = 0;
        Ok(())
    }

    /// How many distinct grams the two rows share.
    fn shared(&mut self, graph: &Graph, words: Words, other: Words) -> Result<usize> {
        self.other.read(other, graph.search.budget)?;
        self.round += 1;
        let mut shared = 0;
        for (at, &hash) in self.other.hashes.iter().enumerate() {
            if let Some(first) = self.set.find(words, hash, self.other.text(other, at)) {
                shared += usize::from(std::mem::replace(&mut self.rounds[first], self.round) != self.round);
            }
        }
        Ok(shared)
    }

    /// How many of the grams that the last other row lacked are not common.
    fn unshared_rare(&self, graph: &Graph, words: Words) -> usize {
        let unshared = self.set.firsts.iter().map(|&at| at as usize).filter(|&at| self.rounds[at] != self.round);
        unshared.filter(|&at| !graph.common.has(self.set.grams.hashes[at], self.set.grams.text(words, at))).count()
    }
}
