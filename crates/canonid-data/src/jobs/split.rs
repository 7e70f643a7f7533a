//! Dealing rows into piles by their keys.

use std::{collections::HashSet, path::PathBuf};

use canonid::Quoted;
use serde::Serialize;

use super::old_piles::Suspects;
use crate::{
    Compression, Destination, Error, FileName, Options, Result, Source, Splitter, Totals,
    identify::{Plan, Product},
    input::Access,
    key::Detail,
    output::{Output, RowWriter},
    scan::Scanner,
};

/// The buffers of all the piles together stay within this, down to a page for each.
const ALL_BUFFERS_BYTES: usize = 2 << 20;
const PAGE_BYTES: usize = 4 << 10;

/// Writes each row to the file of its key's pile.
#[derive(Clone, Debug)]
pub struct Split {
    /// The inputs.
    pub files: Vec<Source>,
    /// The piles and the salt.
    pub splitter: Splitter,
    /// The folder for the piles' files. It is made if need be, and not used for a table in memory.
    pub out_dir: PathBuf,
    /// The default is that of the first input.
    pub compression: Option<Compression>,
}

/// What [`Split`] did.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SplitSummary {
    /// The good rows of the inputs.
    pub rows: u64,
    /// The type of their keys, such as `integer` or `[string, integer or null]`.
    pub key_type: Option<String>,
    /// Every pile, in order.
    pub piles: Vec<Pile>,
    #[serde(flatten)]
    #[allow(missing_docs)]
    pub totals: Totals,
}

/// One pile of a split.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct Pile {
    pub name: String,
    pub file: FileName,
    pub rows: u64,
    /// Its part of all the rows, from 0 to 1.
    pub share: f64,
    /// If the input is a table in memory: the numbers of the pile's rows, from 0.
    #[serde(skip)]
    pub table_rows: Vec<u64>,
}

impl Split {
    /// Does the job.
    pub fn run(&self, options: &Options) -> Result<SplitSummary> {
        let (mut scanner, [all]) = Scanner::open([&self.files], options, Access::Rows)?;
        let (inputs, names) = (scanner.inputs.clone(), self.splitter.names());
        let model = RowWriter::model(&inputs)?;
        let (format, suffix) =
            (RowWriter::shared_format(&inputs)?, self.compression.unwrap_or(model.compression).suffix());
        let paths: Vec<_> =
            names.iter().map(|name| self.out_dir.join(format!("{name}.{}{suffix}", format.name()))).collect();
        let product = Product::Position(&self.splitter);
        let mut plan = Plan { product, types: Detail::Outermost, ..Plan::new(&options.key) };
        let (writes_files, mut suspects) = (!model.layout.is_in_memory(), Suspects::default());
        if writes_files {
            check_file_names(names)?;
            std::fs::create_dir_all(&self.out_dir).map_err(Error::io(&FileName::new(&self.out_dir, "-")))?;
            suspects = Suspects::find(&self.out_dir, &paths, &inputs, options, plan)?;
        }
        let buffer_bytes = (ALL_BUFFERS_BYTES / names.len()).clamp(PAGE_BYTES, Output::BUFFER_BYTES);
        let (mut piles, mut writers) = (Vec::new(), Vec::new());
        for (name, path) in names.iter().zip(paths) {
            let file = if writes_files { FileName::new(&path, "-") } else { model.name.clone() };
            piles.push(Pile { name: name.clone(), file, rows: 0, share: 0.0, table_rows: Vec::new() });
            let to = Destination { path: writes_files.then_some(path), compression: None };
            let writer = RowWriter::create(&to, &inputs, all.clone(), None, buffer_bytes, &scanner.crew)?;
            plan = writer.plan(plan);
            writers.push((writer, Vec::new()));
        }

        scanner.scan(
            all.clone(),
            plan,
            |_| (),
            |chunk| {
                suspects.look_for(&chunk.found.ids);
                for (row, position) in chunk.found.ids.iter().enumerate() {
                    writers[self.splitter.pile_at(position)].1.push(row as u32);
                }
                for ((writer, rows), pile) in writers.iter_mut().zip(&mut piles) {
                    pile.rows += rows.len() as u64;
                    writer.write(chunk, rows)?;
                    rows.clear();
                }
                Ok(())
            },
        )?;

        let (types, rows) = (scanner.types(all.clone()), scanner.good_rows(all));
        types.refuse_mixed_numbers(&options.key.paths, |place| inputs.locate(place).to_string())?;
        suspects.check()?;
        let mut outputs = Vec::new();
        for ((writer, _), pile) in writers.into_iter().zip(&mut piles) {
            let written = writer.finish()?;
            (pile.share, pile.table_rows) = (pile.rows as f64 / rows.max(1) as f64, written.table_rows);
            outputs.extend(written.output);
        }
        Ok(SplitSummary { rows, key_type: types.describe(), piles, totals: scanner.finish(outputs)? })
    }
}

/// Each name must be a file of its own inside the folder, also where the file system ignores case.
fn check_file_names(names: &[String]) -> Result<()> {
    let mut distinct = HashSet::new();
    for name in names {
        let is_plain = |c: char| c.is_alphanumeric() || "_-+. ".contains(c);
        if name.is_empty()
            || name.starts_with('.')
            || !name.chars().all(is_plain)
            || !distinct.insert(name.to_lowercase())
        {
            return Err(Error::Refused(format!(
                "the pile {} cannot name a file of its own; use letters, digits, _ and -, and not case alone to tell piles apart",
                Quoted::short(name)
            )));
        }
    }
    Ok(())
}
