//! The grams of a row.

use crate::{
    GRAM_WORDS, Result, Words,
    bytes::same,
    grams::{Hashed, Width, pieces},
    memory::Budget,
    table::Table,
};

pub(super) const WIDTH: Width = Width::new(GRAM_WORDS);

/// Grams in order, with repeats. A string of under five words is one gram, in a row that has a longer one.
#[derive(Default)]
pub(super) struct Grams {
    hashed: Hashed,
    pub hashes: Vec<u64>,
    /// Where each is in its row.
    spans: Vec<[u32; 2]>,
}

impl Grams {
    pub fn clear(&mut self) {
        self.hashes.clear();
        self.spans.clear();
    }

    /// Adds a row's grams to those that are there.
    pub fn add(&mut self, row: Words, budget: &Budget) -> Result<()> {
        /// What a word can take here, in a [`GramSet`] and in a comparison.
        const MOST_BYTES_PER_WORD: usize = 80;
        const LARGE_ROW_BYTES: usize = 64 << 10;
        if row.as_bytes().len() > LARGE_ROW_BYTES {
            budget.check(row.len() * MOST_BYTES_PER_WORD)?;
        }

        let Self { hashed, hashes, spans } = self;
        let (first, mut string_start, mut has_long_string) = (hashes.len(), 0, false);
        for string in row.strings() {
            for (piece_start, piece) in pieces(string, GRAM_WORDS) {
                hashed.read(piece);
                let (offset, starts) = ((string_start + piece_start) as u32, hashed.starts());
                if hashed.words() >= GRAM_WORDS {
                    has_long_string = true;
                    hashes.extend(hashed.grams(WIDTH));
                    let ends = &starts[GRAM_WORDS..];
                    spans.extend(starts.iter().zip(ends).map(|(start, end)| [offset + start, offset + end]));
                } else {
                    hashes.push(hashed.whole_hash());
                    spans.push([offset, offset + piece.len() as u32]);
                }
            }
            string_start += string.len() + 1;
        }
        if !has_long_string {
            hashes.truncate(first);
            spans.truncate(first);
        }
        Ok(())
    }

    pub fn read(&mut self, row: Words, budget: &Budget) -> Result<()> {
        self.clear();
        self.add(row, budget)
    }

    #[inline]
    pub fn text<'a>(&self, row: Words<'a>, gram: usize) -> &'a [u8] {
        let [start, end] = self.spans[gram];
        &row.as_bytes()[start as usize..end as usize]
    }
}

/// A row's distinct grams, each known by the place where it first stands.
#[derive(Default)]
pub(super) struct GramSet {
    pub grams: Grams,
    pub firsts: Vec<u32>,
    table: Table,
}

impl GramSet {
    pub fn read(&mut self, row: Words, budget: &Budget) -> Result<()> {
        let Self { grams, firsts, table } = self;
        grams.read(row, budget)?;
        firsts.clear();
        table.reset(grams.hashes.len());
        for (at, &hash) in grams.hashes.iter().enumerate() {
            let is_it = |first| same(grams.text(row, first as usize), grams.text(row, at));
            if table.find_or_add(hash, at as u32, is_it).is_none() {
                firsts.push(at as u32);
            }
        }
        Ok(())
    }

    #[inline]
    pub fn find(&self, row: Words, hash: u64, gram: &[u8]) -> Option<usize> {
        self.table.find(hash, |first| same(self.grams.text(row, first as usize), gram)).map(|first| first as usize)
    }
}
