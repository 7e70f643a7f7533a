//! Upper bounds on how often each gram occurs, in about a byte for each. Grams that share a counter only look more
//! frequent than they are, which costs time and never changes an answer.

use std::sync::atomic::Ordering;

use super::{Search, row::Grams};
use crate::{
    Result,
    memory::{Cells, prefetch},
};

/// A cell has this many bits for "seen", as many for "seen again", and above them one count of all further times.
const SLOTS: u32 = 12;
const FURTHER: u32 = 2 * SLOTS;
const WORDS_PER_CELL: usize = 5;
const FETCH_AHEAD: usize = 32;

pub(super) struct Counts(Cells);

impl Counts {
    pub fn bytes(words: usize) -> usize {
        Self::cells(words) * size_of::<u32>()
    }

    fn cells(words: usize) -> usize {
        (1 + words / WORDS_PER_CELL).min(u32::MAX as usize)
    }

    pub fn new(search: &Search, words: usize) -> Result<Self> {
        let counts = Self(Cells::new(Self::cells(words), search.budget)?);
        search.workers.run(search.spool.blocks(), |(buffer, grams): &mut (_, Grams), block| {
            grams.clear();
            search
                .spool
                .read(search.spool.block(block), buffer)?
                .try_for_each(|(_, row)| grams.add(row, search.budget))?;
            counts.add(&grams.hashes);
            Ok(())
        })?;
        Ok(counts)
    }

    /// Calls `each` with every hash's cell and the bit of its slot.
    #[inline(always)]
    fn visit(&self, hashes: &[u64], mut each: impl FnMut(usize, &std::sync::atomic::AtomicU32, u32)) {
        let cells = &*self.0;
        let cell = |hash: u64| (((hash >> 32) * cells.len() as u64) >> 32) as usize;
        hashes.iter().take(FETCH_AHEAD).for_each(|&hash| prefetch(cells, cell(hash)));
        for (at, &hash) in hashes.iter().enumerate() {
            if let Some(&ahead) = hashes.get(at + FETCH_AHEAD) {
                prefetch(cells, cell(ahead));
            }
            each(at, &cells[cell(hash)], 1 << ((u64::from(hash as u32) * u64::from(SLOTS)) >> 32));
        }
    }

    fn add(&self, hashes: &[u64]) {
        self.visit(hashes, |_, cell, slot| {
            // A full count is left alone, so that threads do not fight over the cells of a template.
            let _ = cell.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |old| {
                let further = u32::from(old & slot << SLOTS != 0) << FURTHER;
                (old | slot | (old & slot) << SLOTS).checked_add(further)
            });
        });
    }

    /// A bound for each hash. It is 1 only for a gram that occurs once, and stops growing above 250.
    pub fn bounds(&self, hashes: &[u64], bounds: &mut Vec<u8>) {
        bounds.resize(hashes.len(), 0);
        let bounds = &mut bounds[..];
        self.visit(hashes, |at, cell, slot| {
            let cell = cell.load(Ordering::Relaxed);
            let is_repeated = cell & slot << SLOTS != 0;
            bounds[at] = std::hint::select_unpredictable(is_repeated, ((cell >> FURTHER) as u8).saturating_add(2), 1);
        });
    }

    pub fn free(self, search: &Search) {
        search.budget.give_back(size_of_val(&*self.0));
    }
}
