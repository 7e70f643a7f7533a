//! Dealing rows into piles by their keys.

use std::{collections::HashSet, path::PathBuf};

use canonid::Quoted;
use serde::Serialize;

use crate::{
    Compression, Destination, Error, FileName, Format, Options, Result, Splitter, Totals,
    identify::{Plan, Product},
    input::named_by,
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
    pub files: Vec<PathBuf>,
    /// The piles and the salt.
    pub splitter: Splitter,
    /// The folder for the piles' files. It is made if need be.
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
}

impl Split {
    /// Does the job.
    pub fn run(&self, options: &Options) -> Result<SplitSummary> {
        let names = self.splitter.names();
        check_file_names(names)?;
        let mut scanner = Scanner::open(super::paths(&self.files), options, true)?;
        let inputs = scanner.inputs.clone();
        let model = RowWriter::model(&inputs)?;
        let folder = FileName::new(&self.out_dir, "-");
        std::fs::create_dir_all(&self.out_dir).map_err(Error::io(&folder))?;
        let format = match (named_by(&model.path).0, model.layout.format()) {
            (Some(named @ (Format::Csv | Format::Tsv)), Format::Csv | Format::Tsv) => named,
            (_, format) => format,
        };
        let suffix = self.compression.unwrap_or(model.compression).suffix();
        let buffer_bytes = (ALL_BUFFERS_BYTES / names.len()).clamp(PAGE_BYTES, Output::BUFFER_BYTES);
        let (mut piles, mut writers) = (Vec::new(), Vec::new());
        for name in names {
            let path = Some(self.out_dir.join(format!("{name}.{}{suffix}", format.name())));
            let output = Output::create(&Destination { path, compression: None }, &inputs, &[], buffer_bytes)?;
            piles.push(Pile { name: name.clone(), file: output.name().clone(), rows: 0, share: 0.0 });
            writers.push((RowWriter::new(output, model, &inputs, None)?, Vec::new()));
        }

        let product = Product::Position(&self.splitter);
        let plan = Plan { product, types: Detail::Outermost, keeps_rows: true, ..Plan::new(&options.key) };
        scanner.scan(
            0..inputs.len(),
            plan,
            |_| (),
            |chunk| {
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

        let (types, rows) = (scanner.take_types(), scanner.good_rows(0..inputs.len()));
        types.refuse_mixed_numbers(&options.key.paths, |place| inputs.locate(place).to_string())?;
        piles.iter_mut().for_each(|pile| pile.share = pile.rows as f64 / rows.max(1) as f64);
        let outputs = writers.into_iter().map(|(writer, _)| writer.finish()).collect::<Result<Vec<_>>>()?;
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
