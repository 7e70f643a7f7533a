//! Leaks and near duplicates in text, found exactly: there is no seed and no sampling, and every hash
//! hit that decides anything is checked against the words themselves.
//!
//! ```
//! use canonid_text::{LeakRule, Near, NearRule, TestSet, WordSplitter};
//!
//! let mut splitter = WordSplitter::default();
//! let mut tests = TestSet::default();
//! tests.add(splitter.text("What is the capital of France?")?)?;
//! let index = tests.index(LeakRule::default());
//! let mut matcher = index.matcher();
//! assert!(matcher.find(splitter.text("Q: what is the capital of France\nA: Paris")?)[0].is_verbatim);
//!
//! let mut near = Near::new(NearRule::default());
//! for text in ["one two three four five six seven eight", "One, two, three, four, five, six, seven, eight, nine!"] {
//!     near.add(splitter.text(text)?)?;
//! }
//! let verdicts = near.finish(None, &|| false)?;
//! assert_eq!(verdicts.of(1).map(|twin| (twin.row, twin.similarity)), Some((0, 0.8)));
//! # Ok::<(), canonid_text::Error>(())
//! ```
//!
//! The crate `canonid-data` runs both jobs on files and tables.

mod bytes;
mod grams;
mod leaks;
mod memory;
mod near;
mod table;
#[cfg(test)]
mod tests;
mod words;

pub use leaks::{Leak, LeakIndex, LeakRule, Matcher, Reach, TestSet};
pub use near::{Near, NearRule, Similarity, Twin, Verdicts};
pub use words::{WordSplitter, Words, has_binary, has_string, plain_words};

/// How many words make a gram, unless [`LeakRule::AnyGram`] says otherwise.
pub const GRAM_WORDS: usize = 5;

/// A result whose error stops a search.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a search stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input is past a fixed limit, which the text names.
    #[error("{0}")]
    TooLarge(&'static str),
    /// The search would need more than the machine has free.
    #[error(
        "the search for near duplicates needs at least {} MB of memory, and {} MB are free; run it on fewer rows at a \
         time, or on a larger machine",
        .needed.div_ceil(1 << 20), .free >> 20
    )]
    Memory {
        /// Bytes, as far as is known.
        needed: u64,
        /// Bytes.
        free: u64,
    },
    /// The temporary file could not be written or read.
    #[error("the temporary file for the rows' words failed ({0}); set TMPDIR to a folder with room")]
    Spool(std::io::Error),
    /// The caller asked for it.
    #[error("interrupted")]
    Interrupted,
}
