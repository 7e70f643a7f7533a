//! The grams that so many rows have that they belong to a template, counted exactly.

use std::sync::Mutex;

use super::{Counts, Search, row::Grams, workers::lock};
use crate::{
    Error, Result, Words,
    bytes::{each_above, same},
    memory::prefetch,
    table::Table,
};

const MOST_ROWS_OF_RARE_GRAM: usize = 20;
/// From this many rows on, a gram that more than half of them have is common too.
const FEWEST_ROWS_FOR_MAJORITY: usize = 10;
const SHARDS: usize = 16;
const BATCH: usize = 64;

/// Some grams, and how many rows have each. A record is all in one place, so that it costs one cache miss: the last
/// row, the count, the gram and a newline.
#[derive(Default)]
struct Shard {
    offsets: Table,
    records: Vec<u8>,
}

const COUNT: usize = 4;
const GRAM: usize = 5;

impl Shard {
    #[inline]
    fn is(records: &[u8], offset: u32, gram: &[u8]) -> bool {
        let text = records[offset as usize + GRAM..].get(..=gram.len()).and_then(|text| text.strip_suffix(b"\n"));
        text.is_some_and(|text| same(text, gram))
    }

    #[inline]
    fn prefetch_record(&self, hash: u64) {
        prefetch(&self.records, self.offsets.first_number(hash) as usize);
    }

    /// All of a row's grams must come before the next row's. Returns how many rows have had the gram so far.
    #[inline]
    fn count(&mut self, hash: u64, gram: &[u8], row: u32) -> Result<u8> {
        let Self { offsets, records } = self;
        let end =
            u32::try_from(records.len() + 1).map_err(|_| Error::TooLarge("the common 5-grams take over 64 GiB"))?;
        if let Some(offset) = offsets.find_or_add(hash, end - 1, |offset| Self::is(records, offset, gram)) {
            let record = &mut records[offset as usize..][..GRAM];
            record[COUNT] = record[COUNT].saturating_add(u8::from(record[..COUNT] != row.to_le_bytes()));
            record[..COUNT].copy_from_slice(&row.to_le_bytes());
            Ok(record[COUNT])
        } else {
            [&row.to_le_bytes(), &[1][..], gram, b"\n"].into_iter().for_each(|part| records.extend_from_slice(part));
            Ok(1)
        }
    }

    fn bytes(&self) -> usize {
        self.offsets.bytes() + self.records.len()
    }
}

pub(super) struct Common {
    shards: [Shard; SHARDS],
    /// The most rows that have a gram which is not common.
    most_rows: u8,
}

#[inline]
fn shard_of(hash: u64) -> usize {
    (hash >> 16) as usize % SHARDS
}

/// Of a row's grams, with repeats: how many occur only once, may be common, and are already known to be.
struct Tally {
    grams: usize,
    singles: usize,
    high: usize,
    common: usize,
}

impl Tally {
    /// Whether the row can neither have a twin nor be mostly common grams.
    fn settles(&self, search: &Search) -> bool {
        let is_enough = |others| search.rule.similarity.is_reached(others, others + self.singles);
        !is_enough(self.grams - self.common - self.singles) && !is_enough(self.high)
    }
}

#[derive(Default)]
struct Worker {
    buffer: Vec<u8>,
    grams: Grams,
    bounds: Vec<u8>,
    unsettled: Vec<u32>,
}

impl Common {
    /// Also returns, in order, the rows that are not settled.
    pub fn new(search: &Search, counts: &Counts) -> Result<(Self, Vec<u32>)> {
        let most_rows = match search.spool.rows() {
            rows if search.rule.no_templates || rows < FEWEST_ROWS_FOR_MAJORITY => u8::MAX,
            rows => MOST_ROWS_OF_RARE_GRAM.min(rows / 2) as u8,
        };
        let shards: [Mutex<Shard>; SHARDS] = Default::default();
        let workers = search.workers.run(search.spool.blocks(), |worker: &mut Worker, block| {
            let Worker { buffer, grams, bounds, unsettled } = worker;
            let rows = search.spool.read(search.spool.block(block), buffer)?;
            let mut ends = Vec::new();
            grams.clear();
            for (_, words) in rows.clone() {
                grams.add(words, search.budget)?;
                ends.push(grams.hashes.len());
            }
            counts.bounds(&grams.hashes, bounds);

            let mut suspects: [_; SHARDS] = std::array::from_fn(|_| Vec::with_capacity(bounds.len().min(1 << 14) / 32));
            let (mut tallies, mut start) = (Vec::with_capacity(ends.len()), 0);
            for ((row, words), end) in rows.zip(ends) {
                let (first, mut high) = (std::mem::replace(&mut start, end), 0);
                each_above(&bounds[first..end], most_rows, |at| {
                    let hash = grams.hashes[first + at];
                    suspects[shard_of(hash)].push((hash, grams.text(words, first + at), row));
                    high += 1;
                });
                tallies.push(Tally {
                    grams: end - first,
                    singles: bytecount::count(&bounds[first..end], 1),
                    high,
                    common: 0,
                });
            }
            let rows = search.spool.block(block);
            // Each block starts with another shard, so that threads do not queue behind one another.
            for at in (block..block + SHARDS).map(|at| at % SHARDS).filter(|&at| !suspects[at].is_empty()) {
                let (mut shard, suspects) = (lock(&shards[at]), &suspects[at]);
                let before = shard.bytes();
                for batch in suspects.chunks(BATCH) {
                    batch.iter().for_each(|&(hash, ..)| shard.offsets.prefetch(hash));
                    batch.iter().for_each(|&(hash, ..)| shard.prefetch_record(hash));
                    for &(hash, gram, row) in batch {
                        tallies[(row - rows.start) as usize].common +=
                            usize::from(shard.count(hash, gram, row)? > most_rows);
                    }
                }
                search.budget.take(shard.bytes() - before)?;
            }
            unsettled.extend(rows.zip(tallies).filter(|(_, tally)| !tally.settles(search)).map(|(row, _)| row));
            Ok(())
        })?;
        let mut unsettled: Vec<_> = workers.into_iter().flat_map(|worker| worker.unsettled).collect();
        unsettled.sort();
        Ok((Self { shards: shards.map(|shard| std::mem::take(&mut *lock(&shard))), most_rows }, unsettled))
    }

    /// Takes the bounds from [`Counts`] for a row's grams, and sets those of the common ones to 0.
    pub fn zero_bounds(&self, row: Words, grams: &Grams, bounds: &mut [u8]) {
        let mut batch = Vec::new();
        for (first, bounds) in (0..).step_by(8 * BATCH).zip(bounds.chunks_mut(8 * BATCH)) {
            each_above(bounds, self.most_rows, |at| batch.push((at, grams.hashes[first + at])));
            batch.iter().for_each(|&(_, hash)| self.shards[shard_of(hash)].offsets.prefetch(hash));
            batch.iter().for_each(|&(_, hash)| self.shards[shard_of(hash)].prefetch_record(hash));
            for (at, hash) in batch.drain(..) {
                bounds[at] *= u8::from(!self.has(hash, grams.text(row, first + at)));
            }
        }
    }

    #[inline]
    pub fn has(&self, hash: u64, gram: &[u8]) -> bool {
        let Shard { offsets, records } = &self.shards[shard_of(hash)];
        let is_it = |offset| records[offset as usize + COUNT] > self.most_rows && Shard::is(records, offset, gram);
        offsets.find(hash, is_it).is_some()
    }
}
