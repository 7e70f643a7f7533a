//! What is noted of every chunk as it takes its turn: bad rows, counts, and signs of a misread file.

use serde::Serialize;

use super::{Inputs, write_json_line};
use crate::{
    Error, Location, Result, RowError,
    chunk::{Chunk, Fault},
    key::{self, IgnoreUse, KeyTypes},
    output::Output,
    place::Place,
};

#[derive(Default)]
pub(super) struct Tally {
    pub rejects: Option<Output>,
    pub rejected: u64,
    pub inputs: Vec<InputTally>,
    pub ignore_use: IgnoreUse,
    pub stored_bytes: u64,
}

#[derive(Default)]
pub(super) struct InputTally {
    pub good_rows: u64,
    inner_rows: Vec<canonid::Path>,
    first_rejected: Option<RowError>,
    starts_with_array_of_rows: bool,
    pub types: KeyTypes<Place>,
}

impl InputTally {
    /// Rejects that leave nothing, or nothing but one array, point to a misread file and not to bad rows.
    pub fn check_rejects(&self) -> Result<()> {
        let Some(first) = &self.first_rejected else { return Ok(()) };
        let file = &first.file;
        Err(Error::Refused(match self.good_rows {
            0 => format!("every row of {file} was rejected; the first: {first}"),
            1 if self.starts_with_array_of_rows => format!(
                "{file} holds one array among other text; remove that text if the elements are the rows, or pass \
                 --format jsonl if the array is one row; the first fault: {first}"
            ),
            _ => return Ok(()),
        }))
    }
}

/// A line of the rejects file.
#[derive(Serialize)]
struct Reject<'a> {
    #[serde(flatten)]
    location: Location<'a>,
    path: canonid::Path,
    error: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hex: Option<String>,
}

impl Tally {
    /// Refuses a file whose only row is a wrapper around many. This comes before the job sees the chunk.
    pub fn check_is_no_wrapper(&mut self, chunk: &Chunk, inputs: &Inputs) -> Result<()> {
        let paths = &mut self.inputs[chunk.input].inner_rows;
        if chunk.is_first {
            paths.clone_from(&chunk.found.inner_rows);
        }
        if paths.is_empty() || !chunk.is_last || chunk.rows_before + u64::from(chunk.found.rows()) > 1 {
            return Ok(());
        }
        let quoted = |path| format!("'{}'", key::as_typed(path).replace('\'', r"'\''"));
        let choices = paths.iter().map(quoted).collect::<Vec<_>>().join(" or ");
        Err(Error::in_file(
            &inputs[chunk.input].name,
            format_args!(
                "this is one JSON document, whose rows seem to lie inside it; pass --rows-at {choices}, or \
                 --format jsonl if it is one row"
            ),
        ))
    }

    pub fn add(&mut self, chunk: &mut Chunk, inputs: &Inputs) -> Result<()> {
        let input = &mut self.inputs[chunk.input];
        for fault in &chunk.found.faults {
            let location = inputs.locate(chunk.place_of(fault.span));
            let Some(rejects) = self.rejects.as_mut().filter(|_| !fault.is_fatal) else {
                return Err(Error::Row(row_error(fault, chunk, inputs).into()));
            };
            let bytes = fault.text.as_deref().unwrap_or_else(|| fault.span.of(chunk.text.bytes()));
            let text = str::from_utf8(bytes).ok();
            let (path, error) = (fault.cause.path(), fault.cause.kind().to_string());
            let reject = Reject { location, path, error, text, hex: text.is_none().then(|| hex::encode(bytes)) };
            write_json_line(rejects, &reject)?;
            self.rejected += 1;
            input.first_rejected.get_or_insert_with(|| row_error(fault, chunk, inputs));
        }
        if let (0, [first]) = (input.good_rows, &chunk.found.spans[..]) {
            input.starts_with_array_of_rows = inputs[chunk.input].may_be_array_of_rows(first.of(chunk.text.bytes()));
        }
        input.good_rows += chunk.found.spans.len() as u64;
        self.stored_bytes += chunk.stored_bytes;
        self.ignore_use.merge(std::mem::take(&mut chunk.found.ignore_use));
        input.types.merge(std::mem::take(&mut chunk.found.types), |row| chunk.place(row));
        Ok(())
    }
}

fn row_error(fault: &Fault, chunk: &Chunk, inputs: &Inputs) -> RowError {
    let place = chunk.place_of(fault.span);
    let Location { file, line, row } = inputs.locate(place);
    RowError {
        file: file.clone(),
        line: line.map(|_| chunk.lines_before + u64::from(fault.line) + 1),
        column: fault.column.filter(|_| line.is_some()),
        row,
        hint: inputs[chunk.input].hint(fault, place.row(), chunk),
        cause: fault.cause.clone().at(None),
    }
}
