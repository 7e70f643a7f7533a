//! The grams that so many rows have that they belong to a template, counted exactly.

use std::sync::Mutex;

use super::{Counts, Search, row::Grams, workers::lock};
use crate::{Error, Result, memory::prefetch, table::Table};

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
        records[offset as usize + GRAM..].strip_prefix(gram).is_some_and(|rest| rest.first() == Some(&b'\n'))
    }

    #[inline]
    fn prefetch_record(&self, hash: u64) {
        prefetch(&self.records, self.offsets.guess(hash).unwrap_or(0) as usize);
    }

    /// All of a row's grams must come before the next row's.
    #[inline]
    fn count(&mut self, hash: u64, gram: &[u8], row: u32) -> Result<()> {
        let Self { offsets, records } = self;
        let end =
            u32::try_from(records.len() + 1).map_err(|_| Error::TooLarge("the common 5-grams take over 64 GiB"))?;
        if let Some(offset) = offsets.find_or_add(hash, end - 1, |offset| Self::is(records, offset, gram)) {
            let record = &mut records[offset as usize..][..GRAM];
            record[COUNT] = record[COUNT].saturating_add(u8::from(record[..COUNT] != row.to_le_bytes()));
            record[..COUNT].copy_from_slice(&row.to_le_bytes());
        } else {
            [&row.to_le_bytes(), &[1][..], gram, b"\n"].into_iter().for_each(|part| records.extend_from_slice(part));
        }
        Ok(())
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

#[derive(Default)]
struct Worker {
    buffer: Vec<u8>,
    grams: Grams,
    bounds: Vec<u8>,
    unsettled: Vec<u32>,
}

impl Common {
    /// Also returns, in order, the rows that may have a twin: those without too many grams that occur once.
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
            let mut start = 0;
            for ((row, words), end) in rows.zip(ends) {
                let first = std::mem::replace(&mut start, end);
                let bounds = &bounds[first..end];
                if search.rule.similarity.is_reached(bounds.len() - bytecount::count(bounds, 1), bounds.len()) {
                    unsettled.push(row);
                }
                for (first, bounds) in (first..).step_by(64).zip(bounds.chunks(64)) {
                    let mut high = bounds.iter().rfold(0u64, |high, &bound| high << 1 | u64::from(bound > most_rows));
                    while high != 0 {
                        let at = first + high.trailing_zeros() as usize;
                        suspects[shard_of(grams.hashes[at])].push((grams.hashes[at], grams.text(words, at), row));
                        high &= high - 1;
                    }
                }
            }
            // Each block starts with another shard, so that threads do not queue behind one another.
            for at in (block..block + SHARDS).map(|at| at % SHARDS).filter(|&at| !suspects[at].is_empty()) {
                let (mut shard, suspects) = (lock(&shards[at]), &suspects[at]);
                let before = shard.bytes();
                for batch in suspects.chunks(BATCH) {
                    batch.iter().for_each(|&(hash, ..)| shard.offsets.prefetch(hash));
                    batch.iter().for_each(|&(hash, ..)| shard.prefetch_record(hash));
                    batch.iter().try_for_each(|&(hash, gram, row)| shard.count(hash, gram, row))?;
                }
                search.budget.take(shard.bytes() - before)?;
            }
            Ok(())
        })?;
        let mut unsettled: Vec<_> = workers.into_iter().flat_map(|worker| worker.unsettled).collect();
        unsettled.sort();
        Ok((Self { shards: shards.map(|shard| std::mem::take(&mut *lock(&shard))), most_rows }, unsettled))
    }

    /// Whether a gram with this bound from [`Counts`] has to be looked up.
    #[inline]
    pub fn may_have(&self, bound: u8) -> bool {
        bound > self.most_rows
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.shards[shard_of(hash)].offsets.prefetch(hash);
    }

    #[inline]
    pub fn has(&self, hash: u64, gram: &[u8]) -> bool {
        let Shard { offsets, records } = &self.shards[shard_of(hash)];
        let is_it = |offset| records[offset as usize + COUNT] > self.most_rows && Shard::is(records, offset, gram);
        offsets.find(hash, is_it).is_some()
    }
}
