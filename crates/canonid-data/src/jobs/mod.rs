//! The jobs on files and tables. Each streams its inputs on all cores, and the path `-` is standard input.

mod dedup;
mod diff;
mod ids;
mod leaks;
mod near;
mod old_piles;
mod overlap;
mod sample;
mod split;

pub use dedup::{Dedup, DedupSummary};
pub use diff::{Diff, DiffSummary, RowChange};
pub use ids::{Ids, Listing};
pub use leaks::{Coverage, LeakedRow, Leaks, LeaksSummary, TestFile, TestIndex};
pub use near::NearSummary;
pub use overlap::{Match, Overlap, OverlapSummary};
pub use sample::{Sample, SampleSummary};
pub use split::{Pile, Split, SplitSummary};

use crate::{Error, Key, Result};

/// The key of the files that are matched against, which may hold it under other paths.
fn against_key(key: &Key, paths: &[canonid::Path]) -> Result<Key> {
    if paths.is_empty() {
        Ok(key.clone())
    } else if paths.len() == key.paths.len().max(1) {
        Ok(Key { paths: paths.to_vec(), ..key.clone() })
    } else {
        Err(Error::Refused("the keys can never match: give --against-key as many times as --key".into()))
    }
}
