//! Matching each request that only one run made with the one that it was changed into.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
};

use crate::{Kind, Request, words};

/// A phrase in more requests than this is part of a template, and says nothing about which is which.
const MOST_SHARERS: usize = 12;

/// Requests are added one by one, the legacy run's first. Time grows with the text, not with the pairs.
#[derive(Default)]
pub(super) struct Matcher {
    /// The halves of a phrase's hash, and the number of a request that has it.
    phrases: Vec<(u32, u32, u32)>,
    /// Only requests of one group are matched: all functions, or one method and path.
    groups: Vec<u32>,
    names: Vec<u32>,
}

impl Matcher {
    pub fn add(&mut self, request: &Request) {
        let (number, name) = (self.groups.len() as u32, crc32fast::hash(request.name.as_bytes()));
        let phrases = words::pairs(request.text.as_bytes());
        self.phrases.extend(phrases.map(|hash| ((hash >> 32) as u32, hash as u32, number)));
        self.groups.push(if request.kind == Kind::Http { name } else { 0 });
        self.names.push(name);
    }

    /// Pairs of numbers, of which the first is below `legacy` and the second is not.
    pub fn pairs(mut self, legacy: usize) -> Vec<(usize, usize)> {
        self.phrases.sort_unstable();
        self.phrases.dedup();
        let mut votes = HashMap::<_, u64>::new();
        for sharers in self.phrases.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).filter(|it| it.len() <= MOST_SHARERS) {
            let (old, new) = sharers.split_at(sharers.partition_point(|sharer| (sharer.2 as usize) < legacy));
            for (a, b) in old.iter().flat_map(|a| new.iter().map(|b| (a.2 as usize, b.2 as usize))) {
                if self.groups[a] == self.groups[b] {
                    *votes.entry((a, b)).or_default() += (1 << 20) / (old.len() * new.len()) as u64;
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
            if number < legacy { queue.push_back(number) } else { pairs.extend(queue.pop_front().map(|a| (a, number))) }
        }
        pairs
    }
}
