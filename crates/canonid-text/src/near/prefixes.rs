//! Prefix filtering. With all grams in one order, rarest first, two rows that are similar enough must share one of
//! the first few of each: a row's prefix. Common grams are left out, so few rows have any one of the others.

use std::sync::Mutex;

use super::{Common, Counts, Search, row::GramSet, workers::lock};
use crate::Result;

/// Entries are sorted in parts, on all cores.
const PARTS: usize = 256;

/// A row that may have a twin.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub row: u32,
    /// How many distinct grams it has, how many of those are not common, and how many of those follow the prefix.
    pub grams: u32,
    pub rare: u32,
    pub suffix: u32,
    /// The place in the order of the prefix's last gram.
    pub last: u64,
}

pub(super) struct Prefixes {
    /// In order.
    pub candidates: Vec<Candidate>,
    /// Part of a gram's hash above, and a row below. Sorted, and only those grams that several prefixes have.
    pub parts: Vec<Vec<u64>>,
    pub row_bits: u32,
}

#[derive(Default)]
struct Worker {
    buffer: Vec<u8>,
    set: GramSet,
    bounds: Vec<u8>,
    order: Vec<u64>,
    entries: Vec<Vec<u64>>,
    candidates: Vec<Candidate>,
    templated: Vec<u32>,
}

impl Prefixes {
    /// Also returns the rows that are made of common grams up to the threshold.
    pub fn new(search: &Search, counts: Counts, common: &Common, rows: &[u32]) -> Result<(Self, Vec<u32>)> {
        let (similarity, row_bits) = (search.rule.similarity, search.spool.rows().max(1).ilog2() + 1);
        let parts: Vec<Mutex<Vec<u64>>> = (0..PARTS).map(|_| Mutex::default()).collect();
        let workers = search.workers.run(search.spool.blocks(), |worker: &mut Worker, block| {
            let Worker { buffer, set, bounds, order, entries, candidates, templated } = worker;
            let block = search.spool.block(block);
            let [first, end] = [block.start, block.end].map(|limit| rows.partition_point(|&row| row < limit));
            if first == end {
                return Ok(());
            }
            entries.resize(PARTS, Vec::new());
            let mut wanted = rows[first..end].iter().peekable();
            for (row, words) in search.spool.read(rows[first]..rows[end - 1] + 1, buffer)? {
                if wanted.next_if_eq(&&row).is_none() {
                    continue;
                }
                set.read(words, search.budget)?;
                let hashes = &set.grams.hashes;
                counts.bounds(hashes, bounds);
                common.zero_bounds(words, &set.grams, bounds);
                order.resize(set.firsts.len(), 0);
                let (mut rare, mut singles) = (0, 0);
                for at in set.firsts.iter().map(|&at| at as usize) {
                    order[rare] = u64::from(bounds[at]) << 56 | hashes[at] >> 8;
                    rare += usize::from(bounds[at] != 0);
                    singles += usize::from(bounds[at] == 1);
                }
                let (grams, order) = (set.firsts.len(), &mut order[..rare]);
                templated.extend(similarity.is_reached(grams - rare, grams).then_some(row));
                if !similarity.is_reached(rare - singles, rare) {
                    continue;
                }
                let suffix = similarity.fewest_shared(rare) - 1;
                let last = *order.select_nth_unstable(rare - suffix - 1).1;
                // No other row has a gram that occurs once.
                for &place in order[..rare - suffix].iter().filter(|&&place| place >> 56 > 1) {
                    entries[(place >> 48) as usize % PARTS].push(place << 16 >> row_bits << row_bits | u64::from(row));
                }
                search.budget.take(size_of::<Candidate>() + (rare - suffix - singles) * size_of::<u64>())?;
                candidates.push(Candidate { row, grams: grams as u32, rare: rare as u32, suffix: suffix as u32, last });
            }
            for (entries, part) in entries.iter_mut().zip(&parts).filter(|(entries, _)| entries.len() >= 64) {
                lock(part).append(entries);
            }
            Ok(())
        })?;
        counts.free(search);

        search.workers.run(PARTS, |(), at| {
            let mut part = lock(&parts[at]);
            part.extend(workers.iter().filter_map(|worker| worker.entries.get(at)).flatten());
            part.sort_unstable();
            let lists = part.chunk_by(|one, next| (one ^ next) >> row_bits == 0);
            *part = lists.filter(|list| list.len() > 1).flatten().copied().collect();
            Ok(())
        })?;
        let mut candidates: Vec<_> = workers.iter().flat_map(|worker| &worker.candidates).copied().collect();
        candidates.sort_unstable_by_key(|candidate| candidate.row);
        let parts = parts.iter().map(|part| std::mem::take(&mut *lock(part))).collect();
        Ok((Self { candidates, parts, row_bits }, workers.into_iter().flat_map(|worker| worker.templated).collect()))
    }
}
