//! Keeping each key's first row.

use std::path::PathBuf;

use canonid::Id;
use serde::Serialize;

use crate::{
    Destination, Location, Options, Result, Source, Totals,
    chunk::Chunk,
    id_set::{IdSet, reserve},
    identify::{Plan, RowFacts},
    input::Access,
    key::Detail,
    place::Place,
    scan::{Scanner, write_json_line},
};

/// Keeps each key's first row, in order.
#[derive(Clone, Debug, Default)]
pub struct Dedup {
    /// The inputs.
    pub files: Vec<Source>,
    /// Earlier imports. Rows whose keys they hold are dropped too.
    pub against: Vec<Source>,
    /// Where the earlier imports have the key, if not where the inputs do.
    pub against_key: Vec<canonid::Path>,
    /// Where to list each dropped row and the row that it matched, as JSON lines.
    pub dropped: Option<PathBuf>,
    /// Where the kept rows go.
    pub output: Destination,
}

/// What [`Dedup`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DedupSummary {
    /// The good rows of the inputs.
    pub rows: u64,
    /// The rows that were written.
    pub kept: u64,
    /// The rows that were not.
    pub dropped: u64,
    /// The dropped rows whose keys an earlier import holds.
    pub already_imported: u64,
    /// The dropped rows that share only their key with the row that they matched.
    pub conflicts: u64,
    /// If the input is a table in memory: the numbers of the kept rows, from 0.
    #[serde(skip)]
    pub table_rows: Vec<u64>,
    #[serde(flatten)]
    #[allow(missing_docs)]
    pub totals: Totals,
}

/// A line of the list of dropped rows.
#[derive(Serialize)]
struct Dropped<'a> {
    #[serde(flatten)]
    location: Location<'a>,
    matched: Location<'a>,
    id: Id,
    conflict: bool,
}

/// The first row of each key. The two lists are only filled if the job needs them.
#[derive(Default)]
pub(super) struct FirstRows {
    pub ids: IdSet,
    pub places: Option<Vec<Place>>,
    fingerprints: Vec<u64>,
}

impl FirstRows {
    pub fn new(keeps_places: bool) -> Self {
        Self { places: keeps_places.then(Vec::new), ..Self::default() }
    }

    /// Notes a chunk's rows, and tells `each` the number of the earlier row, if any, with each one's key.
    #[inline]
    pub fn add(
        &mut self,
        chunk: &Chunk,
        mut each: impl FnMut(&Self, usize, Option<usize>) -> Result<()>,
    ) -> Result<()> {
        let found = &chunk.found;
        reserve(&mut self.fingerprints, found.fingerprints.len())?;
        self.places.iter_mut().try_for_each(|places| reserve(places, found.ids.len()))?;
        for (row, id) in found.ids.iter().enumerate() {
            self.ids.fetch_ahead(&found.ids, row);
            let earlier = self.ids.insert(id)?;
            if earlier.is_none() {
                self.fingerprints.extend(found.fingerprints.get(row));
                self.places.iter_mut().for_each(|places| places.push(chunk.place(row)));
            }
            each(self, row, earlier)?;
        }
        Ok(())
    }
}

impl Dedup {
    /// Does the job.
    pub fn run(&self, options: &Options) -> Result<DedupSummary> {
        let against_key = super::against_key(&options.key, &self.against_key)?;
        let (mut scanner, [new, old]) = Scanner::open([&self.files, &self.against], options, Access::Rows)?;
        let inputs = scanner.inputs.clone();
        let mut dropped = scanner.side_output(self.dropped.as_deref())?;
        let mut writer = scanner.row_writer(&self.output, new.clone(), None)?;

        // Rows that hold nothing but their key cannot conflict.
        let is_only_column = |field| inputs.iter().all(|input| input.layout.columns() == [field]);
        let is_all_key =
            options.key.paths.is_empty() || Plan::new(&options.key).lone_field().is_some_and(is_only_column);
        let row_facts = if is_all_key { RowFacts::None } else { RowFacts::Fingerprint };
        let matching = if old.is_empty() { Plan::new(&against_key) } else { scanner.matching_plan(&against_key) };
        let plan = Plan { row_facts, ..matching };
        let mut firsts = FirstRows::new(dropped.is_some());
        scanner.scan(old.clone(), plan, |_| (), |chunk| firsts.add(chunk, |_, _, _| Ok(())))?;

        let imported = firsts.ids.len();
        // Rows with other fields, or with other types of value, would all look like conflicts.
        let are_imports_alike =
            self.against_key.is_empty() && inputs.iter().all(|input| input.layout.has_types_of(&inputs[0].layout));
        let (mut summary, mut kept) = (DedupSummary::default(), Vec::new());
        scanner.scan(
            new.clone(),
            writer.plan(Plan { key: &options.key, ..plan }),
            |_| (),
            |chunk| {
                kept.clear();
                firsts.add(chunk, |firsts, row, earlier| {
                    let Some(earlier) = earlier else {
                        kept.push(row as u32);
                        return Ok(());
                    };
                    let conflict = (are_imports_alike || earlier >= imported)
                        && firsts.fingerprints.get(earlier) != chunk.found.fingerprints.get(row);
                    summary.dropped += 1;
                    summary.already_imported += u64::from(earlier < imported);
                    summary.conflicts += u64::from(conflict);
                    let Some((dropped, places)) = dropped.as_mut().zip(firsts.places.as_ref()) else { return Ok(()) };
                    let (location, matched) = (inputs.locate(chunk.place(row)), inputs.locate(places[earlier]));
                    write_json_line(dropped, &Dropped { location, matched, id: chunk.found.ids[row], conflict })
                })?;
                writer.write(chunk, &kept)
            },
        )?;

        // One match shows that a sample of the rows has not told all.
        if plan.types == Detail::Nested || summary.already_imported == 0 {
            scanner.check_comparable(new.clone(), old)?;
        }
        summary.rows = scanner.good_rows(new);
        summary.kept = summary.rows - summary.dropped;
        let written = writer.finish()?;
        summary.table_rows = written.table_rows;
        summary.totals = scanner.finish(dropped.into_iter().chain(written.output))?;
        Ok(summary)
    }
}
