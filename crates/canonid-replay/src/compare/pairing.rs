//! Matching each request that only one run made with the one that it was changed into.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
};

use crate::{Kind, Request, Result, words};

/// A phrase in more requests than this is part of a template, and says nothing about which is which.
const MOST_SHARERS: usize = 12;
/// How many of its rarest phrases stand for a request.
const KEPT_PHRASES: usize = 48;

/// Time grows with the requests' text, not with the number of possible pairs.
#[derive(Default)]
pub(super) struct Matcher {
    /// The requests below this number are the legacy run's.
    legacy: usize,
    /// A phrase, and the number of a request that has it.
    phrases: Vec<(u64, usize)>,
    /// Only requests of one group are matched: all functions, or one method and path.
    groups: Vec<u32>,
    names: Vec<u32>,
}

impl Matcher {
    /// Reads each of `count` requests twice: to count its phrases, and to keep the rarest.
    pub fn new(legacy: usize, count: usize, request: impl Fn(usize) -> Result<Request>) -> Result<Self> {
        // Phrases share counters, which blurs how rare they are but keeps memory small.
        let mut counts = vec![[0u8; 2]; (count * 64).next_power_of_two().max(1 << 22)];
        let shift = u64::BITS - counts.len().ilog2();
        for number in 0..count {
            for phrase in words::pairs(request(number)?.text.as_bytes()) {
                let count = &mut counts[(phrase >> shift) as usize][usize::from(number >= legacy)];
                *count = count.saturating_add(1);
            }
        }
        let mut matcher = Self { legacy, ..Self::default() };
        for number in 0..count {
            let request = request(number)?;
            let mut ranked = Vec::from_iter(words::pairs(request.text.as_bytes()).map(|phrase| (0, phrase)));
            ranked.retain_mut(|(rank, phrase)| {
                let [old, new] = counts[(*phrase >> shift) as usize];
                *rank = old.max(new);
                old.min(new) > 0
            });
            if ranked.len() > KEPT_PHRASES {
                ranked.select_nth_unstable(KEPT_PHRASES);
            }
            matcher.phrases.extend(ranked.iter().take(KEPT_PHRASES).map(|&(_, phrase)| (phrase, number)));
            let name = crc32fast::hash(request.name.as_bytes());
            matcher.groups.push(if request.kind == Kind::Http { name } else { 0 });
            matcher.names.push(name);
        }
        Ok(matcher)
    }

    /// Pairs of numbers: a request of the legacy run, and one of the new run.
    pub fn pairs(mut self) -> Vec<(usize, usize)> {
        self.phrases.sort_unstable();
        self.phrases.dedup();
        let mut votes = HashMap::<_, usize>::new();
        for sharers in self.phrases.chunk_by(|a, b| a.0 == b.0).filter(|sharers| sharers.len() <= MOST_SHARERS) {
            let (old, new) = sharers.split_at(sharers.partition_point(|sharer| sharer.1 < self.legacy));
            for (a, b) in old.iter().flat_map(|a| new.iter().map(|b| (a.1, b.1))) {
                if self.groups[a] == self.groups[b] {
                    *votes.entry((a, b)).or_default() += (1 << 20) / (old.len() * new.len());
                }
            }
        }
        let mut ranked = Vec::from_iter(votes);
        ranked.sort_unstable_by_key(|&((a, b), votes)| (self.names[a] != self.names[b], Reverse(votes), a, b));
        let mut is_paired = vec![false; self.groups.len()];
        let mut pairs: Vec<_> = ranked.into_iter().map(|(pair, _)| pair).collect();
        pairs.retain(|&(a, b)| {
            let are_free = !is_paired[a] && !is_paired[b];
            if are_free {
                (is_paired[a], is_paired[b]) = (true, true);
            }
            are_free
        });
        // What is left has nothing but its name in common.
        let mut waiting = HashMap::<_, VecDeque<_>>::new();
        for number in (0..is_paired.len()).filter(|&number| !is_paired[number]) {
            let queue = waiting.entry(self.names[number]).or_default();
            if number < self.legacy {
                queue.push_back(number)
            } else {
                pairs.extend(queue.pop_front().map(|a| (a, number)))
            }
        }
        pairs
    }
}
