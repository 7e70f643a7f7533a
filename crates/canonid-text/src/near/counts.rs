//! Upper bounds on how often each gram occurs, in under a byte for each. Grams that share a counter only look more
//! frequent than they are, which costs time and never changes an answer.

use std::{hint::select_unpredictable, sync::Mutex};

use memmap2::MmapMut;

use super::{Search, row::WIDTH, workers::lock};
use crate::{
    Result,
    grams::{Hashed, pieces},
    memory::prefetch,
};

/// A cell has this many bits for "seen", as many for "seen again", and above them one count of all further times.
const SLOTS: u32 = 12;
const FURTHER: u32 = 2 * SLOTS;
const WORDS_PER_CELL: usize = 5;
/// A thread collects grams for each shard and then locks it. That takes half the time of an atomic update for each.
const SHARDS: usize = 32;
const BATCH: usize = if cfg!(test) { 3 } else { 2048 };
const FETCH_AHEAD: usize = 96;

type Cell = [u8; 4];
type Short = [u8; 2];

/// The bounds that a short cell can give. One of them is the most rows of a gram that is not common.
const LEVELS: [u8; 16] = [2, 3, 4, 5, 6, 7, 8, 9, 10, 14, 20, 32, 50, 90, 160, u8::MAX];

/// The level for each count of further times.
static LEVEL_OF: [u16; 256] = {
    let (mut levels, mut level, mut further) = ([15; 256], 0, 0);
    while further < 250 {
        level += (further + 2 > LEVELS[level] as usize) as usize;
        levels[further] = level as u16;
        further += 1;
    }
    levels
};

/// Once the counting is done, a cell keeps only its bits for "seen again" and four for the count: [`Short`].
pub(super) struct Counts(MmapMut);

/// A gram's cell and its slot there.
#[inline(always)]
fn place(hash: u64, cells: usize) -> (usize, u32) {
    ((((hash >> 32) * cells as u64) >> 32) as usize, ((hash as u32 >> 16) * SLOTS) >> 16)
}

/// Each place is a cell above a slot.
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
    hashed: Hashed,
    batches: Vec<[u32; BATCH]>,
    lengths: [usize; SHARDS],
}

impl Counts {
    pub fn bytes(words: usize) -> usize {
        Self::shard_cells(words) * SHARDS * size_of::<Cell>()
    }

    fn shard_cells(words: usize) -> usize {
        (1 + words / WORDS_PER_CELL / SHARDS).min(u32::MAX as usize / SHARDS)
    }

    pub fn new(search: &Search, words: usize) -> Result<Self> {
        let shard_cells = Self::shard_cells(words);
        let mut cells = search.budget.zeroed(Self::bytes(words))?;
        let shards: Vec<_> = cells.as_chunks_mut().0.chunks_mut(shard_cells).map(Mutex::new).collect();
        let workers = search.workers.run(search.spool.blocks(), |worker: &mut Worker, block| {
            let Worker { buffer, hashed, batches, lengths } = worker;
            batches.resize(SHARDS, [0; BATCH]);
            let batches = &mut batches[..SHARDS];
            let mut add = |hash: u64| {
                let (shard, (cell, slot)) =
                    ((hash >> (64 - SHARDS.ilog2())) as usize, place(hash, SHARDS * shard_cells));
                let length = lengths[shard] % BATCH;
                batches[shard][length] = ((cell - shard * shard_cells) as u32) << 4 | slot;
                lengths[shard] = length + 1;
                if length + 1 == BATCH {
                    count(&mut lock(&shards[shard]), &batches[shard]);
                }
            };
            let strings = search.spool.read(search.spool.block(block), buffer)?.flat_map(|(_, row)| row.strings());
            for (_, piece) in strings.flat_map(|string| pieces(string, WIDTH.words)) {
                hashed.read(piece);
                // Not every short string is a gram, but a bound may be too high.
                let short = (hashed.words() < WIDTH.words).then(|| hashed.whole_hash());
                for hash in hashed.grams(WIDTH).chain(short) {
                    add(hash);
                }
            }
            Ok(())
        })?;
        for Worker { batches, lengths, .. } in workers {
            for ((shard, batch), length) in shards.iter().zip(batches).zip(lengths) {
                count(&mut lock(shard), &batch[..length % BATCH]);
            }
        }
        drop(shards);

        // Half the size is twice as likely to be in the cache.
        for at in 0..cells.len() / size_of::<Cell>() {
            let cell = u32::from_ne_bytes(cells.as_chunks().0[at]);
            let short = (cell >> SLOTS) as u16 & ((1 << SLOTS) - 1) | LEVEL_OF[(cell >> FURTHER) as usize] << SLOTS;
            cells.as_chunks_mut().0[at] = short.to_ne_bytes();
        }
        Ok(Self(cells))
    }

    /// A bound for each hash. It is 1 only for a gram that occurs once, and 255 stands for any number.
    pub fn bounds(&self, hashes: &[u64], bounds: &mut Vec<u8>) {
        let cells: &[Short] = self.0[..self.0.len() / 2].as_chunks().0;
        let fetch = |hash| prefetch(cells, place(hash, cells.len()).0);
        let bound = |hash| {
            let (cell, slot) = place(hash, cells.len());
            let cell = u16::from_ne_bytes(cells[cell]);
            select_unpredictable(cell >> slot & 1 != 0, LEVELS[usize::from(cell >> SLOTS)], 1)
        };
        let (first, later) = hashes.split_at(FETCH_AHEAD.min(hashes.len()));
        first.iter().for_each(|&hash| fetch(hash));
        bounds.clear();
        bounds.extend(hashes.iter().zip(later).map(|(&hash, &ahead)| {
            fetch(ahead);
            bound(hash)
        }));
        bounds.extend(hashes[later.len()..].iter().map(|&hash| bound(hash)));
    }

    pub fn free(self, search: &Search) {
        search.budget.give_back(self.0.len());
    }
}
