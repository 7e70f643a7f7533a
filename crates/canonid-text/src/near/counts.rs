//! Upper bounds on how often each gram occurs, in under a byte for each. Grams that share a counter only look more
//! frequent than they are, which costs time and never changes an answer.

use std::{hint::select_unpredictable, sync::Mutex};

use memmap2::MmapMut;

use super::{Search, row::Grams, workers::lock};
use crate::{Result, memory::prefetch};

/// A cell has this many bits for "seen", as many for "seen again", and above them one count of all further times.
const SLOTS: u32 = 12;
const FURTHER: u32 = 2 * SLOTS;
const WORDS_PER_CELL: usize = 5;
/// A thread collects grams for each shard and then locks it. That takes half the time of an atomic update for each.
const SHARDS: usize = 32;
const BATCH: usize = if cfg!(test) { 3 } else { 2048 };
const FETCH_AHEAD: usize = 96;

type Cell = [u8; 4];

pub(super) struct Counts {
    cells: MmapMut,
    shard_cells: usize,
}

/// A gram's shard, and within that its cell above its slot.
#[inline(always)]
fn place(hash: u64, shard_cells: usize) -> (usize, u32) {
    let cell = ((hash >> 32) * shard_cells as u64) >> 32;
    let slot = ((hash >> 11 & 0xFFFF) * u64::from(SLOTS)) >> 16;
    ((hash >> 27) as usize % SHARDS, (cell << 4 | slot) as u32)
}

fn count(cells: &mut [Cell], places: &[u32]) {
    places.iter().take(FETCH_AHEAD).for_each(|&place| prefetch(cells, place as usize >> 4));
    for (at, &place) in places.iter().enumerate() {
        prefetch(cells, places.get(at + FETCH_AHEAD).map_or(0, |&ahead| ahead as usize >> 4));
        let (cell, slot) = (&mut cells[place as usize >> 4], 1 << (place & 15));
        let old = u32::from_ne_bytes(*cell);
        let further = u32::from((old & slot << SLOTS != 0) & (old >> FURTHER < u8::MAX.into()));
        *cell = ((old | slot | (old & slot) << SLOTS) + (further << FURTHER)).to_ne_bytes();
    }
}

#[derive(Default)]
struct Worker {
    buffer: Vec<u8>,
    grams: Grams,
    batches: Vec<[u32; BATCH]>,
    lengths: [usize; SHARDS],
}

impl Counts {
    pub fn bytes(words: usize) -> usize {
        Self::shard_cells(words) * SHARDS * size_of::<Cell>()
    }

    fn shard_cells(words: usize) -> usize {
        (1 + words / WORDS_PER_CELL / SHARDS).min(1 << 28)
    }

    pub fn new(search: &Search, words: usize) -> Result<Self> {
        let (mut cells, shard_cells) = (search.budget.zeroed(Self::bytes(words))?, Self::shard_cells(words));
        let shards: Vec<_> = cells.as_chunks_mut().0.chunks_mut(shard_cells).map(Mutex::new).collect();
        let workers = search.workers.run(search.spool.blocks(), |worker: &mut Worker, block| {
            let Worker { buffer, grams, batches, lengths } = worker;
            batches.resize(SHARDS, [0; BATCH]);
            let batches = &mut batches[..SHARDS];
            for (_, row) in search.spool.read(search.spool.block(block), buffer)? {
                grams.read(row, search.budget)?;
                for &hash in &grams.hashes {
                    let (shard, place) = place(hash, shard_cells);
                    let length = lengths[shard];
                    batches[shard][length] = place;
                    lengths[shard] = (length + 1) % BATCH;
                    if length + 1 == BATCH {
                        count(&mut lock(&shards[shard]), &batches[shard]);
                    }
                }
            }
            Ok(())
        })?;
        for Worker { batches, lengths, .. } in workers {
            for ((shard, batch), length) in shards.iter().zip(batches).zip(lengths) {
                count(&mut lock(shard), &batch[..length]);
            }
        }
        drop(shards);
        Ok(Self { cells, shard_cells })
    }

    /// A bound for each hash. It is 1 only for a gram that occurs once, and stops growing at 255.
    pub fn bounds(&self, hashes: &[u64], bounds: &mut Vec<u8>) {
        let cells: &[Cell] = self.cells.as_chunks().0;
        bounds.resize(hashes.len(), 0);
        let mut waiting = [(0, 0); 128];
        let mut fetch = |at: usize| {
            let next = hashes.get(at).map_or((0, 0), |&hash| {
                let (shard, place) = place(hash, self.shard_cells);
                (shard * self.shard_cells + (place as usize >> 4), 1u32 << SLOTS << (place & 15))
            });
            prefetch(cells, next.0);
            waiting[at % 128] = next;
            waiting[at.wrapping_sub(FETCH_AHEAD) % 128]
        };
        (0..FETCH_AHEAD.min(hashes.len())).for_each(|at| _ = fetch(at));
        for (at, bound) in bounds.iter_mut().enumerate() {
            let (cell, seen_again) = fetch(at + FETCH_AHEAD);
            let cell = u32::from_ne_bytes(cells[cell]);
            *bound = select_unpredictable(cell & seen_again != 0, ((cell >> FURTHER) as u8).saturating_add(2), 1);
        }
    }

    pub fn free(self, search: &Search) {
        search.budget.give_back(self.cells.len());
    }
}
