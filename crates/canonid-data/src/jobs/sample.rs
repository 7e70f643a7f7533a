//! Drawing the keys with the lowest positions, which depends neither on the rows' order nor on other keys.
//!
//! A first pass finds where the sample ends, and a second writes the rows up to there. So no row is held.

use std::collections::{BTreeSet, HashMap};

use canonid::Id;
use serde::Serialize;

use crate::{
    DEFAULT_SALT, Destination, Options, Ratios, Result, Source, Splitter, Totals,
    chunk::Chunk,
    identify::{Plan, Product},
    input::Access,
    key::Detail,
    scan::Scanner,
};

/// Writes every row of the `keys` keys that have the lowest positions, in order.
#[derive(Clone, Debug)]
pub struct Sample {
    /// The inputs.
    pub files: Vec<Source>,
    /// How many keys to draw. If there are fewer, all are drawn.
    pub keys: usize,
    /// Where each row has a label. With it, `keys` are drawn from the rows of each label.
    pub per: Option<canonid::Path>,
    /// Another salt gives another, independent sample.
    pub salt: String,
    /// Where the rows go.
    pub output: Destination,
}

impl Default for Sample {
    fn default() -> Self {
        Self { files: Vec::new(), keys: 0, per: None, salt: DEFAULT_SALT.into(), output: Destination::default() }
    }
}

/// What [`Sample`] did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SampleSummary {
    /// The good rows of the inputs.
    pub rows: u64,
    /// The keys that were drawn. A key counts once for each label that it was drawn for.
    pub keys: u64,
    /// The rows that were written.
    pub kept: u64,
    /// How many labels there are, if the sample is by label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels: Option<u64>,
    /// How many labels have fewer keys than were asked for. Without labels, 1 if the input has.
    pub short: u64,
    /// If the input is a table in memory: the numbers of the kept rows, from 0.
    #[serde(skip)]
    pub table_rows: Vec<u64>,
    #[serde(flatten)]
    #[allow(missing_docs)]
    pub totals: Totals,
}

/// The lowest positions so far.
#[derive(Default)]
struct Lowest {
    positions: BTreeSet<Id>,
    highest: Option<Id>,
}

impl Lowest {
    #[inline]
    fn add(&mut self, position: &Id, most: usize) {
        if self.positions.len() < most || self.includes(position) {
            if self.positions.insert(*position) && self.positions.len() > most {
                self.positions.pop_last();
            }
            self.highest = self.positions.last().copied();
        }
    }

    #[inline]
    fn includes(&self, position: &Id) -> bool {
        self.highest.as_ref().is_some_and(|highest| position <= highest)
    }
}

impl Sample {
    /// Does the job.
    pub fn run(&self, options: &Options) -> Result<SampleSummary> {
        let (mut scanner, [all]) = Scanner::open([&self.files], options, Access::RowsTwice)?;
        let mut writer = scanner.row_writer(&self.output, all.clone(), None)?;
        let splitter = Splitter::new(Ratios::new([("all", 1.0)])?, &self.salt);
        let plan = Plan { product: Product::Position(&splitter), label: self.per.as_ref(), ..Plan::new(&options.key) };
        let plan = writer.plan(plan);

        let (mut unlabelled, mut by_label) = (Lowest::default(), HashMap::<Id, Lowest>::new());
        let find_lowest = |Chunk { found, .. }: &Chunk| {
            for (row, position) in found.ids.iter().enumerate() {
                let lowest = found.labels.get(row).map_or(&mut unlabelled, |label| by_label.entry(*label).or_default());
                lowest.add(position, self.keys);
            }
            Ok(())
        };
        scanner.scan(all.clone(), Plan { types: Detail::Outermost, keeps_rows: false, ..plan }, |_| (), find_lowest)?;
        let inputs = scanner.inputs.clone();
        scanner
            .types(all.clone())
            .refuse_mixed_numbers(&options.key.paths, |place| inputs.locate(place).to_string())?;

        let (mut summary, mut kept) = (SampleSummary::default(), Vec::new());
        scanner.scan_again(
            all.clone(),
            plan,
            |_| (),
            |chunk| {
                let is_drawn = |&row: &u32| {
                    let lowest =
                        chunk.found.labels.get(row as usize).map_or(Some(&unlabelled), |label| by_label.get(label));
                    lowest.is_some_and(|lowest| lowest.includes(&chunk.found.ids[row as usize]))
                };
                kept.clear();
                kept.extend((0..chunk.found.ids.len() as u32).filter(is_drawn));
                summary.kept += kept.len() as u64;
                writer.write(chunk, &kept)
            },
        )?;

        for lowest in by_label.values().chain(self.per.is_none().then_some(&unlabelled)) {
            summary.keys += lowest.positions.len() as u64;
            summary.short += u64::from(lowest.positions.len() < self.keys);
        }
        summary.labels = self.per.as_ref().map(|_| by_label.len() as u64);
        summary.rows = scanner.good_rows(all);
        let written = writer.finish()?;
        summary.table_rows = written.table_rows;
        summary.totals = scanner.finish(written.output)?;
        Ok(summary)
    }
}
