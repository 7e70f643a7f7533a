//! The pass over files that every job makes, with what they all share: places, bad rows, progress,
//! and the checks on keys that need the whole input.

use std::{
    io::Write,
    num::NonZeroUsize,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Serialize;

use crate::{
    Error, Key, Location, ReadOptions, Result, RowError,
    chunk::{Chunk, Fault},
    identify::{Identifier, Plan},
    input::{Input, Reader},
    key::{Detail, IgnoreUse, KeyTypes},
    output::{self, Output},
    pipeline,
    place::Place,
};

/// Is told how many stored bytes have been read, and how many there are if that is known.
pub type Progress = Box<dyn Fn(u64, Option<u64>) + Send + Sync>;

/// The settings that every job on files takes.
#[derive(Default)]
pub struct Options {
    /// What identifies a row.
    pub key: Key,
    /// How to read the files.
    pub read: ReadOptions,
    /// Where to set bad rows aside. Without it, the first one stops the job.
    pub rejects: Option<PathBuf>,
    /// The most threads to use. The default is one for each core.
    pub threads: Option<NonZeroUsize>,
    /// Is called as the job goes on.
    pub progress: Option<Progress>,
}

/// What every job reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// How many bad rows were set aside.
    pub rejected: u64,
    /// The ignored paths that no row had.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused_ignores: Vec<canonid::Path>,
}

/// A job's inputs, in the order given.
#[derive(Clone)]
pub(crate) struct Inputs(Arc<[Input]>);

impl std::ops::Deref for Inputs {
    type Target = [Input];

    fn deref(&self) -> &[Input] {
        &self.0
    }
}

impl Inputs {
    pub fn locate(&self, place: Place) -> Location<'_> {
        let input = &self[place.input()];
        Location {
            file: &input.name,
            line: input.layout.has_lines().then_some(place.line),
            row: input.layout.numbers_rows().then_some(place.row()),
        }
    }
}

pub(crate) struct Scanner<'a> {
    pub inputs: Inputs,
    options: &'a Options,
    readers: Vec<Option<Reader>>,
    tally: Tally,
    /// Whole rows are matched with parts of rows, which most often means that `--key` was forgotten.
    is_key_lopsided: bool,
}

/// What builds up as chunks take their turns.
struct Tally {
    rejects: Option<Output>,
    rejected: u64,
    inputs: Vec<InputTally>,
    ignore_use: IgnoreUse,
    stored_bytes: u64,
}

#[derive(Default)]
struct InputTally {
    good_rows: u64,
    first_rejected: Option<RowError>,
    starts_with_array_of_rows: bool,
    types: KeyTypes<Place>,
}

impl InputTally {
    /// Rejects that leave nothing, or nothing but one array, point to a misread file and not to bad rows.
    fn check_rejects(&self) -> Result<()> {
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

impl<'a> Scanner<'a> {
    /// Looks at every file first, so that a missing or ambiguous one stops the job before it writes.
    pub fn open<'p>(paths: impl IntoIterator<Item = &'p Path>, options: &'a Options, rows: bool) -> Result<Self> {
        let (mut inputs, mut readers) = (Vec::<Input>::new(), Vec::new());
        for path in paths {
            if path == "-" && inputs.iter().any(|input| input.path == path) {
                return Err(Error::Refused("standard input can be read only once".into()));
            }
            let (input, reader) = Input::open(path, &options.read, rows)?;
            // A file that can be opened again need not hold a descriptor until its turn.
            readers.push((inputs.is_empty() || !input.can_reopen).then_some(reader));
            inputs.push(input);
        }
        let rejects = options.rejects.as_deref().map(|path| Output::create_beside(path, &inputs)).transpose()?;
        let tally = Tally {
            rejects,
            rejected: 0,
            inputs: inputs.iter().map(|_| InputTally::default()).collect(),
            ignore_use: IgnoreUse::default(),
            stored_bytes: 0,
        };
        Ok(Self { inputs: Inputs(inputs.into()), options, readers, tally, is_key_lopsided: false })
    }

    /// The plan of a job that matches keys with one another. `key` is that of the files matched against.
    pub fn matching_plan<'k>(&mut self, key: &'k Key) -> Plan<'k> {
        self.is_key_lopsided = self.options.key.paths.is_empty() && !key.paths.is_empty();
        let needs_types = (1..self.inputs.len()).any(|input| self.may_be_incomparable(0, input));
        Plan { types: if needs_types { Detail::Nested } else { Detail::None }, ..Plan::new(key) }
    }

    fn may_be_incomparable(&self, left: usize, right: usize) -> bool {
        self.is_key_lopsided || !self.inputs[left].layout.has_types_of(&self.inputs[right].layout)
    }

    /// Goes through some of the inputs. `prepare` runs in parallel, and `consume` in order.
    pub fn scan(
        &mut self,
        which: Range<usize>,
        plan: Plan,
        prepare: impl Fn(&mut Chunk) + Sync,
        mut consume: impl FnMut(&Chunk) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { inputs, options, readers, tally, .. } = self;
        let (inputs, prepare) = (&*inputs, &prepare);
        let plan = Plan { sets_faults_aside: tally.rejects.is_some(), ..plan };
        let total_bytes = inputs.iter().map(|input| input.stored_bytes).sum();
        let (mut current, mut lines, mut rows) = (which.start, 0, 0);
        let read = |chunk: &mut Chunk| {
            while current < which.end {
                let input = &inputs[current];
                let reader = match &mut readers[current] {
                    Some(reader) => reader,
                    closed => closed.insert(input.reopen(&options.read)?),
                };
                chunk.input = current;
                if let Some(size) = reader.next(input, &plan, chunk)? {
                    return Ok(Some(size));
                }
                readers[current] = None;
                current += 1;
            }
            Ok(None)
        };
        let new_worker = || {
            let mut identifier = Identifier::new(plan);
            move |chunk: &mut Chunk| {
                inputs[chunk.input].identify_rows(chunk, &mut identifier);
                chunk.prepared.clear();
                prepare(chunk);
            }
        };
        pipeline::run(options.threads, read, new_worker, |chunk| {
            if chunk.is_first {
                (lines, rows) = (inputs[chunk.input].layout.lines_before_rows(), 0);
            }
            (chunk.lines_before, chunk.rows_before) = (lines, rows);
            lines += u64::from(chunk.found.lines);
            rows += u64::from(chunk.found.rows());
            consume(chunk)?;
            tally.add(chunk, inputs)?;
            options.progress.iter().for_each(|progress| progress(tally.stored_bytes, total_bytes));
            Ok(())
        })
    }

    pub fn good_rows(&self, which: Range<usize>) -> u64 {
        self.tally.inputs[which].iter().map(|input| input.good_rows).sum()
    }

    /// Refuses inputs whose keys can never be equal. Call it after they are scanned.
    pub fn check_comparable(&self, left: Range<usize>, right: Range<usize>) -> Result<()> {
        let pairs = left.flat_map(|left| right.clone().map(move |right| (left, right)));
        for (left, right) in pairs.filter(|&(left, right)| self.may_be_incomparable(left, right)) {
            let types = |input: usize| &self.tally.inputs[input].types;
            if let Some((path, [here, there])) = types(left).mismatch(types(right), &self.options.key.paths) {
                return Err(Error::Refused(format!(
                    "the keys can never match: {} is {here} in {} and {there} in {}; choose a --key that has one \
                     type in both, --ignore the field, or convert one file (every CSV cell is a string)",
                    path.shortened(),
                    self.inputs[left].name,
                    self.inputs[right].name,
                )));
            }
        }
        Ok(())
    }

    /// The key types of all the inputs together.
    pub fn take_types(&mut self) -> KeyTypes<Place> {
        let mut all = KeyTypes::default();
        self.tally.inputs.iter_mut().for_each(|input| all.merge(std::mem::take(&mut input.types), |place| place));
        all
    }

    /// Makes the last checks, and only then lets the output files appear.
    pub fn finish(self, outputs: impl IntoIterator<Item = Output>) -> Result<Totals> {
        let Tally { rejects, rejected, inputs, ignore_use, .. } = self.tally;
        inputs.iter().try_for_each(InputTally::check_rejects)?;
        let unused_ignores = ignore_use.check(&self.options.key)?;
        // Side files go first, so that no row is ever only in a file that has been replaced.
        output::commit(rejects.into_iter().chain(outputs).collect())?;
        Ok(Totals { rejected, unused_ignores })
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
    fn add(&mut self, chunk: &mut Chunk, inputs: &Inputs) -> Result<()> {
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
        if let (0, Some(first)) = (input.good_rows, chunk.found.spans.first()) {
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
        column: fault.column,
        row,
        hint: inputs[chunk.input].hint(fault, place.row(), chunk.text.bytes()),
        cause: fault.cause.clone().at(None),
    }
}

pub(crate) fn write_json_line(output: &mut Output, value: &impl Serialize) -> Result<()> {
    let written = serde_json::to_writer(&mut *output, value).map_err(Into::into).and_then(|()| output.write_all(b"\n"));
    written.map_err(Error::io(output.name()))
}
