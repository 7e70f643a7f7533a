//! Finding the rows of one file whose keys are in another.

use std::{io, slice};

use canonid::Id;
use serde::Serialize;

use super::dedup::FirstRows;
use crate::{Error, Location, Options, Result, Source, Totals, identify::Plan, input::Access, scan::Scanner};

/// Finds the rows of `a` whose key is in `b`. Only the IDs of `b` are held in memory.
#[derive(Clone, Debug, Default)]
pub struct Overlap {
    /// The rows that are listed.
    pub a: Source,
    /// The rows that they are looked up in.
    pub b: Source,
    /// Where `b` has the key, if not where `a` does.
    pub against_key: Vec<canonid::Path>,
}

/// A row of the first file, and the first row of the second with the same key.
#[derive(Clone, Copy, Debug, Serialize)]
#[allow(missing_docs)]
pub struct Match<'a> {
    pub a: Location<'a>,
    pub b: Location<'a>,
    pub id: Id,
}

/// What [`Overlap`] found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct OverlapSummary {
    /// The good rows of the first file.
    pub rows_a: u64,
    /// The good rows of the second.
    pub rows_b: u64,
    /// The rows of the first file whose key is in the second.
    pub overlapping: u64,
    /// Always `exact`: near copies and paraphrases are not found.
    pub r#match: &'static str,
    #[serde(flatten)]
    #[allow(missing_docs)]
    pub totals: Totals,
}

impl Overlap {
    /// Does the job, and passes each match to `report` in the first file's order.
    pub fn run(
        &self,
        options: &Options,
        mut report: impl FnMut(Match) -> io::Result<()> + Send,
    ) -> Result<OverlapSummary> {
        let against_key = super::against_key(&options.key, &self.against_key)?;
        let (mut scanner, [a, b]) = Scanner::open([&self.a, &self.b].map(slice::from_ref), options, Access::Rows)?;
        let (inputs, plan) = (scanner.inputs.clone(), scanner.matching_plan(&against_key));
        let mut firsts = FirstRows::new(true);
        scanner.scan(b.clone(), plan, |_| (), |chunk| firsts.add(chunk, |_, _, _| Ok(())))?;

        let (known, places, mut overlapping) = (firsts.ids, firsts.places.unwrap_or_default(), 0);
        scanner.scan(
            a.clone(),
            Plan { key: &options.key, ..plan },
            |_| (),
            |chunk| {
                for (row, &id) in chunk.found.ids.iter().enumerate() {
                    known.fetch_ahead(&chunk.found.ids, row);
                    if let Some(first) = known.find(&id) {
                        overlapping += 1;
                        let (a, b) = (inputs.locate(chunk.place(row)), inputs.locate(places[first]));
                        report(Match { a, b, id }).map_err(Error::io("the report"))?;
                    }
                }
                Ok(())
            },
        )?;

        if overlapping == 0 {
            scanner.check_comparable(a.clone(), b.clone())?;
        }
        let (rows_a, rows_b) = (scanner.good_rows(a), scanner.good_rows(b));
        Ok(OverlapSummary { rows_a, rows_b, overlapping, r#match: "exact", totals: scanner.finish([])? })
    }
}
