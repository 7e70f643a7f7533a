//! A test set for other machines to search their share of the training rows with.

use std::{num::NonZeroUsize, slice};

use canonid::Path;
use canonid_text::{LeakIndex, TestSet, Words};
use serde::{Deserialize, Serialize};

use super::{Coverage, TestRows, reasons, rule, search_plan};
use crate::{Error, Key, Options, Result, Source, input::Access, scan::Scanner};

/// The words of a test set, and the place of the first row with each text.
#[derive(Serialize, Deserialize)]
struct Packed {
    version: String,
    ngram: Option<NonZeroUsize>,
    texts: Vec<String>,
    places: Vec<String>,
}

/// A test set that is ready to be looked for in one table after another.
pub struct TestIndex {
    index: LeakIndex,
    places: Vec<String>,
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

impl TestIndex {
    /// Reads a test set as [`Leaks`](super::Leaks) does, into bytes for [`Self::unpack`].
    pub fn pack(test: &Source, ngram: Option<NonZeroUsize>, options: &Options) -> Result<Vec<u8>> {
        let (mut scanner, [test]) = Scanner::open([slice::from_ref(test)], options, Access::Rows)?;
        let (rows, set) = TestRows::read(&mut scanner, test, options)?;
        let texts = set.texts().map(|text| String::from_utf8_lossy(text.as_bytes()).into()).collect();
        let places = rows.first_rows.iter().map(|&row| scanner.inputs.locate(rows.places[row]).to_string()).collect();
        scanner.finish([])?;
        serde_json::to_vec(&Packed { version: VERSION.into(), ngram, texts, places }).map_err(Error::io("the test set"))
    }

    /// Builds the index, which is quicker than sending it: it is ten times the size of the words.
    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        let packed = serde_json::from_slice(bytes).ok().filter(|packed: &Packed| packed.version == VERSION);
        let Some(Packed { ngram, texts, places, .. }) = packed else {
            return Err(Error::Refused(format!(
                "the test set was packed by another version of canonid than {VERSION}"
            )));
        };
        let mut set = TestSet::default();
        texts.iter().try_for_each(|text| set.add(Words::new(text.as_bytes())).map(drop))?;
        Ok(Self { index: set.index(rule(ngram)), places })
    }

    /// Each training row that holds a leak: its number from 0, and the place and coverage of the first test row in it.
    pub fn find(&self, train: &Source, against_key: &[Path], options: &Options) -> Result<Vec<(u64, &str, Coverage)>> {
        let (mut scanner, [train]) = Scanner::open([slice::from_ref(train)], options, Access::Rows)?;
        let (key, mut found) = (Key { paths: against_key.to_vec(), ..options.key.clone() }, Vec::new());
        scanner.scan(
            train,
            search_plan(&key, &self.index),
            |_| (),
            |chunk| {
                found.extend(reasons(chunk).map(|(row, leak)| {
                    (chunk.place(*row as usize).row() - 1, &*self.places[leak.text as usize], leak.into())
                }));
                Ok(())
            },
        )?;
        scanner.finish([])?;
        Ok(found)
    }
}
