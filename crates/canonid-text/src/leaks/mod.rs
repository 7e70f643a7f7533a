//! Finding test texts inside training rows. The test set is indexed, and training rows stream past.

mod excerpt;
mod index;
mod matcher;

use std::num::NonZeroUsize;

pub use index::LeakIndex;
pub use matcher::Matcher;

use crate::{Error, Result, Words, grams::long_hash, table::Table};

/// A gram that more distinct test texts have than this belongs to a template.
const MOST_TEXTS_OF_OWN_GRAM: u32 = 4;
/// An edited leak covers at least so many of a text's own words.
const FEWEST_COVERED_WORDS: u32 = 8;

/// What makes a leak, besides a verbatim copy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LeakRule {
    /// Shared 5-grams cover more than half of the text's own words, and at least eight.
    #[default]
    Coverage,
    /// The two share so many words in a row.
    AnyGram(NonZeroUsize),
}

/// Which copies of a test text can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// None: it has no words.
    None,
    /// Only whole strings, as it is shorter than a gram.
    WholeString,
    /// Only verbatim ones, as too few of its words are its own.
    Verbatim,
    /// Verbatim and edited ones.
    Edited,
}

/// A test text that stands in a training row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leak {
    /// The number that [`TestSet::add`] gave.
    pub text: u32,
    /// Whether all of it is there, word for word.
    pub is_verbatim: bool,
    /// How many of `words` the training row has.
    pub covered: u32,
    /// How many of the text's words count: all in a verbatim leak, and otherwise its own.
    pub words: u32,
    /// The first word of the longest covered stretch, counted over all the text's strings.
    pub stretch_start: u32,
    /// How many words that stretch has.
    pub stretch_words: u32,
}

impl Leak {
    /// From 0 to 1.
    pub fn share(&self) -> f64 {
        f64::from(self.covered) / f64::from(self.words)
    }
}

impl LeakRule {
    /// Whether one leak is better evidence than another. Of equal ones, reports keep the first.
    pub fn prefers(self, one: &Leak, other: &Leak) -> bool {
        match self {
            Self::Coverage => (one.is_verbatim, one.share()) > (other.is_verbatim, other.share()),
            Self::AnyGram(_) => one.is_verbatim && !other.is_verbatim,
        }
    }
}

/// The distinct texts to look for.
#[derive(Default)]
pub struct TestSet {
    words: Vec<u8>,
    ends: Vec<u32>,
    numbers: Table,
}

impl TestSet {
    /// Numbers texts from 0. Those with the same words get the same number.
    pub fn add(&mut self, text: Words) -> Result<u32> {
        let (text, number) = (text.as_bytes(), self.ends.len() as u32);
        let end = u32::try_from(self.words.len() + text.len()).ok().filter(|&end| end < 1 << 30);
        let end = end.ok_or(Error::TooLarge("the test set has more than 1 GiB of words; is it the first argument?"))?;
        let Self { words, ends, numbers } = self;
        let known = numbers.find_or_add(long_hash(text), number, |known| &words[span(ends, known)] == text);
        if known.is_none() {
            words.extend_from_slice(text);
            ends.push(end);
        }
        Ok(known.unwrap_or(number))
    }

    /// The texts, by number.
    pub fn texts(&self) -> impl ExactSizeIterator<Item = Words<'_>> {
        (0..self.ends.len() as u32).map(|text| Words::new(&self.words[span(&self.ends, text)]))
    }

    /// Prepares the search.
    pub fn index(self, rule: LeakRule) -> LeakIndex {
        LeakIndex::new(self, rule)
    }
}

fn span(ends: &[u32], number: u32) -> std::ops::Range<usize> {
    number.checked_sub(1).map_or(0, |before| ends[before as usize] as usize)..ends[number as usize] as usize
}
