//! Dropping rows that are nearly the same as an earlier one.

use canonid_text::{Near, NearRule, Words};
use serde::Serialize;

use super::Dedup;
use crate::{
    Error, Location, Options, Result, Totals,
    chunk::Chunk,
    id_set::reserve,
    identify::{Plan, Product},
    input::Access,
    place::Place,
    scan::{Scanner, write_json_line},
    words::TextUse,
};

/// What [`Dedup::run_near`] did.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct NearSummary {
    /// The good rows of the inputs.
    pub rows: u64,
    /// The rows that were written.
    pub kept: u64,
    /// The rows that were not.
    pub dropped: u64,
    /// The dropped rows that have the same words as the row that they matched.
    pub same_words: u64,
    /// The dropped rows that matched a row of an earlier import.
    pub already_imported: u64,
    /// The kept rows that are mostly common 5-grams: rows on a template, or edited copies of one text.
    pub templated: u64,
    /// The threshold.
    pub similarity: f64,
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
    similarity: f64,
    same_words: bool,
}

impl Dedup {
    /// Does the job by the keys' words. It reads the inputs twice, since what is common is known only at their end.
    pub fn run_near(&self, rule: NearRule, options: &Options) -> Result<NearSummary> {
        let against_key = super::against_key(&options.key, &self.against_key)?;
        let (mut scanner, [new, old]) = Scanner::open([&self.files, &self.against], options, Access::RowsTwice)?;
        let inputs = scanner.inputs.clone();
        let mut dropped = scanner.side_output(self.dropped.as_deref())?;
        let mut writer = scanner.row_writer(&self.output, new.clone(), None)?;
        let plan = |key, text_use| Plan { product: Product::Words(text_use), ..Plan::new(key) };

        let (mut near, mut places) = (Near::new(rule), Vec::new());
        let mut add = |near: &mut Near, chunk: &Chunk| {
            let (texts, rows) = (&chunk.found.text.texts, chunk.found.spans.len());
            if self.dropped.is_some() {
                near.take_memory(rows * size_of::<Place>())?;
                reserve(&mut places, rows)?;
                places.extend((0..rows).map(|row| chunk.place(row)));
            }
            Ok((0..rows).try_for_each(|row| near.add(Words::new(texts.get(row))))?)
        };
        scanner.scan(old.clone(), plan(&against_key, TextUse::Near), |_| (), |chunk| add(&mut near, chunk))?;
        near.keep_all();
        let first_plan = Plan { keeps_rows: false, ..writer.plan(plan(&options.key, TextUse::Near)) };
        scanner.scan(new.clone(), first_plan, |_| (), |chunk| add(&mut near, chunk))?;
        let verdicts = near.finish(options.threads, &|| options.check_stop().is_err());
        options.check_stop()?;
        let verdicts = verdicts?;

        let (imported, rows) = (scanner.good_rows(old) as usize, scanner.good_rows(new.clone()));
        let (templated, similarity) = (verdicts.templated() as u64, rule.similarity.get());
        let mut summary = NearSummary { rows, templated, similarity, ..NearSummary::default() };
        let (mut numbers, mut kept) = (imported..imported + rows as usize, Vec::new());
        let changed = || Error::Refused("an input changed while it was read".into());
        scanner.scan_again(
            new,
            writer.plan(plan(&options.key, TextUse::NearAgain)),
            |_| (),
            |chunk| {
                kept.clear();
                for row in 0..chunk.found.spans.len() {
                    let Some(twin) = verdicts.of(numbers.next().ok_or_else(changed)?) else {
                        kept.push(row as u32);
                        continue;
                    };
                    summary.dropped += 1;
                    summary.same_words += u64::from(twin.has_same_words);
                    summary.already_imported += u64::from(twin.row < imported);
                    if let Some(dropped) = &mut dropped {
                        let (location, matched) = (inputs.locate(chunk.place(row)), inputs.locate(places[twin.row]));
                        let (similarity, same_words) = (twin.similarity, twin.has_same_words);
                        write_json_line(dropped, &Dropped { location, matched, similarity, same_words })?;
                    }
                }
                writer.write(chunk, &kept)
            },
        )?;
        if !numbers.is_empty() {
            return Err(changed());
        }

        summary.kept = summary.rows - summary.dropped;
        let written = writer.finish()?;
        summary.table_rows = written.table_rows;
        summary.totals = scanner.finish(dropped.into_iter().chain(written.output))?;
        Ok(summary)
    }
}
