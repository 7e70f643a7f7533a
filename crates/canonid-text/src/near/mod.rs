//! Finding near duplicates without comparing all pairs, and without holding the text.
//!
//! The distinct rows' words wait in a [`Spool`], and are gone through in steps, each on all cores:
//!
//! 1. [`Counts`] bounds from above how often each gram occurs.
//! 2. Most rows have too many grams that occur once to have a twin, and are settled. The few grams that may be
//!    common are counted exactly, for [`Common`].
//! 3. Each row that is left gives its rarest grams to [`Prefixes`]: so many that any twin must have one.
//! 4. Rows that share enough of those are compared word by word, in [`decide`].

mod common;
mod counts;
mod decide;
mod prefixes;
mod row;
mod spool;
mod workers;

use std::{num::NonZeroUsize, str::FromStr};

use common::Common;
use counts::Counts;
use prefixes::Prefixes;
use spool::Spool;
use workers::Workers;

use crate::{Error, Result, Words, grams::long_hash, memory::Budget, table::Table};

const MOST_ROWS: usize = 3_000_000_000;

/// The share of their grams that two rows must have in common: above 0, and at most 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Similarity(f64);

impl Default for Similarity {
    fn default() -> Self {
        Self(0.8)
    }
}

impl Similarity {
    const PROBLEM: &str = "the similarity must be a number above 0 and at most 1, such as 0.8";

    /// The number.
    pub fn get(self) -> f64 {
        self.0
    }

    /// Every bound goes through this one comparison, so that none can round another way.
    #[inline]
    fn is_reached(self, shared: usize, total: usize) -> bool {
        shared as f64 / total as f64 >= self.0
    }

    /// The fewest of a row's grams that a twin must have.
    fn fewest_shared(self, grams: usize) -> usize {
        let guess = (self.0 * grams as f64) as usize;
        (guess.saturating_sub(1)..grams).find(|&shared| self.is_reached(shared, grams)).unwrap_or(grams)
    }
}

impl TryFrom<f64> for Similarity {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        if share > 0.0 && share <= 1.0 { Ok(Self(share)) } else { Err(Self::PROBLEM) }
    }
}

impl FromStr for Similarity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<f64>().map_err(|_| Self::PROBLEM)?.try_into()
    }
}

/// What makes two rows near duplicates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NearRule {
    /// The threshold.
    pub similarity: Similarity,
    /// Whether no gram is common, so that a text with hundreds of edited copies is not taken for a template.
    pub no_templates: bool,
}

/// The kept row that a dropped one matched.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Twin {
    /// Its number among all the rows that were added, from 0.
    pub row: usize,
    /// The share of the two rows' grams that both have.
    pub similarity: f64,
    /// Whether they have the same words.
    pub has_same_words: bool,
}

/// Collects rows, and then tells which to drop.
pub struct Near {
    rule: NearRule,
    budget: Budget,
    spool: Spool,
    distinct: Table,
    /// The number of each row among the distinct ones, and the first row of each of those.
    rows: Vec<u32>,
    first_rows: Vec<u32>,
    /// How many rows, and how many distinct ones, are kept whatever they match.
    kept: (usize, usize),
    words: usize,
}

impl Near {
    /// Uses the memory that the machine has free.
    pub fn new(rule: NearRule) -> Self {
        Self::with_memory(rule, None)
    }

    /// Refuses input that needs more than so many bytes.
    pub fn with_memory(rule: NearRule, bytes: Option<u64>) -> Self {
        let (budget, spool, distinct) = (Budget::new(bytes), Spool::default(), Table::default());
        Self { rule, budget, spool, distinct, rows: Vec::new(), first_rows: Vec::new(), kept: (0, 0), words: 0 }
    }

    /// Adds the next row.
    pub fn add(&mut self, row: Words) -> Result<()> {
        if self.rows.len() == MOST_ROWS {
            return Err(Error::TooLarge("the search for near duplicates takes at most 3 billion rows"));
        }
        let (new, mut outcome) = (self.first_rows.len() as u32, Ok(()));
        let known = self.distinct.find_or_add(long_hash(row.as_bytes()), new, |known| {
            self.spool.holds(known, row).unwrap_or_else(|error| {
                outcome = Err(error);
                true
            })
        });
        outcome?;
        if known.is_none() {
            self.spool.push(row)?;
            self.first_rows.push(self.rows.len() as u32);
            self.words += row.len();
        }
        self.rows.push(known.unwrap_or(new));
        // The table triples while it grows, and is gone before the counts come.
        self.budget.check(self.row_bytes() + Counts::bytes(self.words).max(3 * self.distinct.bytes()))
    }

    /// Counts memory that the caller holds for the rows, so that running out is a refusal there too.
    pub fn take_memory(&self, bytes: usize) -> Result<()> {
        self.budget.take(bytes)
    }

    /// Makes the rows so far an earlier import: they are matched against, and never dropped.
    pub fn keep_all(&mut self) {
        self.kept = (self.rows.len(), self.first_rows.len());
    }

    fn row_bytes(&self) -> usize {
        size_of_val(&*self.rows) + self.first_rows.len() * (size_of::<u32>() + size_of::<u64>())
    }

    /// Does the search, with one thread for each core by default. It asks `should_stop` now and then.
    pub fn finish(self, threads: Option<NonZeroUsize>, should_stop: &(dyn Fn() -> bool + Sync)) -> Result<Verdicts> {
        self.budget.take(self.row_bytes())?;
        let Self { rule, budget, spool, distinct, rows, first_rows, kept, words } = self;
        drop(distinct);
        let search =
            Search { rule, spool: &spool, budget: &budget, workers: Workers::new(threads, words, should_stop) };
        let counts = Counts::new(&search, words)?;
        let (common, unsettled) = Common::new(&search, &counts)?;
        let (prefixes, mut templated) = Prefixes::new(&search, counts, &common, &unsettled)?;
        let twins = decide::twins(&search, &common, prefixes, kept.1)?;
        templated.retain(|&row| row as usize >= kept.1 && twins.binary_search_by_key(&row, |twin| twin.0).is_err());
        Ok(Verdicts { rows, first_rows, twins, kept_rows: kept.0, templated: templated.len() })
    }
}

/// What every step needs. In the steps, a row is a distinct row.
struct Search<'a> {
    rule: NearRule,
    spool: &'a Spool,
    budget: &'a Budget,
    workers: Workers<'a>,
}

/// Which rows are dropped, and why.
pub struct Verdicts {
    rows: Vec<u32>,
    first_rows: Vec<u32>,
    /// Each dropped distinct row, in order, with its twin and their similarity.
    twins: Vec<(u32, u32, f64)>,
    kept_rows: usize,
    templated: usize,
}

impl Verdicts {
    /// The first kept row that this one matches, if it is dropped.
    pub fn of(&self, row: usize) -> Option<Twin> {
        let distinct = self.rows[row];
        let first_row = |distinct: u32| self.first_rows[distinct as usize] as usize;
        match self.twins.binary_search_by_key(&distinct, |twin| twin.0).map(|at| self.twins[at]) {
            Ok((_, twin, similarity)) => Some(Twin { row: first_row(twin), similarity, has_same_words: false }),
            Err(_) if row < self.kept_rows || row == first_row(distinct) => None,
            Err(_) => Some(Twin { row: first_row(distinct), similarity: 1.0, has_same_words: true }),
        }
    }

    /// How many kept rows are made of common grams up to the threshold, and so may be edited copies of one text.
    pub fn templated(&self) -> usize {
        self.templated
    }
}
