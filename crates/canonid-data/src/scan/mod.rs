//! The pass over files that every job makes, with what they all share: places, bad rows, progress,
//! and the checks on keys that need the whole input.

mod tally;

use std::{
    io::Write,
    num::NonZeroUsize,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use canonid::{Quoted, Segment};
use serde::Serialize;
use tally::{InputTally, Tally};

use crate::{
    Destination, Error, FileName, Key, Location, ReadOptions, Result, Source,
    chunk::{Buffer, Chunk},
    identify::{Identifier, Plan, RowFacts},
    input::{Access, Finder, Input, Layout, Origin, Reader},
    key::{Detail, KeyTypes},
    output::{self, Crew, Output, RowWriter},
    pipeline::{self, PIECE_BYTES, lock},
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
    /// Setting this from another thread ends the job with an error, and no output file appears.
    pub stop: Arc<AtomicBool>,
}

/// What every job reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    /// How many bad rows were set aside.
    pub rejected: u64,
    /// The ignored paths that no row had.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused_ignores: Vec<canonid::Path>,
    /// The files that were found in folders or by patterns, and read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_read: Vec<FileName>,
    /// The files and folders there that are not data.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files_skipped: Vec<FileName>,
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
    /// The threads that encode and compress the job's outputs.
    pub crew: Arc<Crew>,
    options: &'a Options,
    readers: Vec<Option<Reader>>,
    skipped: Vec<FileName>,
    tally: Tally,
}

impl<'a> Scanner<'a> {
    /// Looks at every file first, so that a missing or ambiguous one stops the job before it writes.
    /// Also returns which inputs belong to each side.
    pub fn open<const SIDES: usize>(
        sides: [&[Source]; SIDES],
        options: &'a Options,
        access: Access,
    ) -> Result<(Self, [Range<usize>; SIDES])> {
        let rows_at = options.read.rows_at.as_ref();
        if rows_at.is_some_and(|path| !path.0.contains(&Segment::Each)) {
            return Err(Error::Refused("--rows-at needs a [*] where the rows are, as in 'examples[*]'".into()));
        }
        let (mut finder, mut ranges) = (Finder::new(&options.read), std::array::from_fn(|_| 0..0));
        for (sources, range) in sides.into_iter().zip(&mut ranges) {
            let start = finder.entries.len();
            sources.iter().try_for_each(|source| finder.add(source))?;
            *range = start..finder.entries.len();
        }
        if finder.entries.iter().filter(|entry| entry.path == Path::new("-")).count() > 1 {
            return Err(Error::Refused("standard input can be read only once".into()));
        }
        let (mut inputs, mut readers) = (Vec::<Input>::new(), Vec::new());
        for entry in finder.entries {
            let (input, reader) = Input::open(entry, &options.read, access)?;
            // A file that can be opened again need not hold a descriptor until its turn.
            readers.push((inputs.is_empty() || !input.can_reopen).then_some(reader));
            inputs.push(input);
        }
        if let Some(path) = rows_at.filter(|_| !inputs.iter().any(|input| input.layout == Layout::InnerRows)) {
            return Err(Error::Refused(format!(
                "--rows-at: no input is a JSON document that has {}; a document starts with its opening bracket, \
                 and not with a comment or a code fence",
                path.shortened()
            )));
        }
        let tally = Tally { inputs: inputs.iter().map(|_| InputTally::default()).collect(), ..Tally::default() };
        let (inputs, crew) = (Inputs(inputs.into()), Arc::new(Crew::new(options.threads)));
        let mut scanner = Self { inputs, crew, options, readers, skipped: finder.skipped, tally };
        scanner.tally.rejects = scanner.side_output(options.rejects.as_deref())?;
        Ok((scanner, ranges))
    }

    /// A report about the inputs, if the job is asked for it.
    pub fn side_output(&self, path: Option<&Path>) -> Result<Option<Output>> {
        path.map(|path| Output::create_beside(path, &self.inputs, &self.crew)).transpose()
    }

    /// The job's main output, for rows of these inputs. Scan them with [`RowWriter::plan`].
    pub fn row_writer(&self, to: &Destination, which: Range<usize>, new_field: Option<&str>) -> Result<RowWriter> {
        RowWriter::create(to, &self.inputs, which, new_field, Output::BUFFER_BYTES, &self.crew)
    }

    /// The plan of a job that matches keys with one another. `key` is that of the files matched against.
    pub fn matching_plan<'k>(&self, key: &'k Key) -> Plan<'k> {
        let is_one_kind = self.inputs.iter().all(|input| input.layout.has_types_of(&self.inputs[0].layout));
        let types = if is_one_kind && key.paths == self.options.key.paths { Detail::Sampled } else { Detail::Nested };
        Plan { types, ..Plan::new(key) }
    }

    /// Goes through some of the inputs. `prepare` runs in parallel, and `consume` in order.
    pub fn scan(
        &mut self,
        which: Range<usize>,
        plan: Plan,
        prepare: impl Fn(&mut Chunk) + Sync,
        mut consume: impl FnMut(&Chunk) -> Result<()> + Send,
    ) -> Result<()> {
        let (inputs, progress) = (self.inputs.clone(), &self.options.progress);
        let total_bytes = inputs.iter().map(|input| input.stored_bytes).sum();
        self.pass(which, plan, prepare, |chunk, tally| {
            tally.check_is_no_wrapper(chunk, &inputs)?;
            consume(chunk)?;
            tally.add(chunk, &inputs)?;
            progress.iter().for_each(|progress| progress(tally.stored_bytes, total_bytes));
            Ok(())
        })
    }

    /// Goes through inputs a second time, if they were opened for it. The plan must find the same rows bad
    /// as the first did: they are passed over, and nothing is counted again.
    pub fn scan_again(
        &mut self,
        which: Range<usize>,
        plan: Plan,
        prepare: impl Fn(&mut Chunk) + Sync,
        mut consume: impl FnMut(&Chunk) -> Result<()> + Send,
    ) -> Result<()> {
        self.pass(which.clone(), plan, prepare, |chunk, _| consume(chunk))?;
        self.inputs[which].iter().try_for_each(Input::check_unchanged)
    }

    fn pass(
        &mut self,
        which: Range<usize>,
        plan: Plan,
        prepare: impl Fn(&mut Chunk) + Sync,
        mut consume: impl FnMut(&mut Chunk, &mut Tally) -> Result<()> + Send,
    ) -> Result<()> {
        let Self { inputs, options, readers, tally, .. } = self;
        let (inputs, options, prepare) = (&*inputs, &**options, &prepare);
        let plan = &Plan { sets_faults_aside: tally.rejects.is_some(), ..plan };
        inputs[which.clone()].iter().try_for_each(|input| check_partitions(input, plan))?;
        // Chunks that wait for their turn give up their text, if they can, for the next ones to be read into.
        let spare_buffers = &Mutex::new(Vec::<Buffer>::new());
        let parts = which.clone().zip(&mut readers[which]).flat_map(|(number, opened)| {
            inputs[number].parts(opened.take(), &options.read, plan).map(move |read| (number, read))
        });
        let parts = parts.enumerate().map(|(part, (input, mut read))| {
            move |chunk: &mut Chunk| {
                (chunk.input, chunk.part) = (input, part);
                if chunk.text.capacity() == 0 {
                    chunk.text = lock(spare_buffers).pop().unwrap_or_default();
                }
                read(chunk)
            }
        });
        let new_worker = || {
            let mut identifier = Identifier::new(*plan);
            move |chunk: &mut Chunk, size: usize| {
                inputs[chunk.input].identify_rows(chunk, &mut identifier);
                chunk.prepared.clear();
                prepare(chunk);
                let may_be_whole_array = chunk.found.spans.len() == 1;
                if plan.keeps_rows || may_be_whole_array || !chunk.found.faults.is_empty() {
                    return size.max(chunk.text.capacity().min(PIECE_BYTES));
                }
                chunk.batch = None;
                let text = std::mem::take(&mut chunk.text);
                lock(spare_buffers).extend((1..8 * PIECE_BYTES).contains(&text.capacity()).then_some(text));
                chunk.result_bytes()
            }
        };
        let (mut current, mut lines, mut rows) = (None, 0, 0);
        pipeline::run_parts(options.threads, parts, new_worker, |chunk| {
            options.check_stop()?;
            if current.replace(chunk.input) != Some(chunk.input) {
                (lines, rows) = (inputs[chunk.input].layout.lines_before_rows(), 0);
            }
            (chunk.lines_before, chunk.rows_before) = (lines, rows);
            lines += u64::from(chunk.found.lines);
            rows += u64::from(chunk.found.rows());
            let outcome = consume(chunk, tally);
            chunk.batch = None;
            outcome
        })
    }

    pub fn good_rows(&self, which: Range<usize>) -> u64 {
        self.tally.inputs[which].iter().map(|input| input.good_rows).sum()
    }

    /// Refuses an input whose keys can equal none of the other side's. Call it after both are scanned.
    pub fn check_comparable(&self, left: Range<usize>, right: Range<usize>) -> Result<()> {
        let paths = &self.options.key.paths;
        let side = |which: &Range<usize>| match which.len() {
            0 | 1 => self.inputs[which.clone()].iter().map(|input| input.name.to_string()).collect(),
            files => format!("{} and {} more", self.inputs[which.start].name, files - 1),
        };
        for (these, others) in [(&left, &right), (&right, &left)] {
            let other_types = self.types(others.clone());
            for (input, tally) in self.inputs[these.clone()].iter().zip(&self.tally.inputs[these.clone()]) {
                let Some((path, [here, there])) = tally.types.mismatch(&other_types, paths) else { continue };
                let has_csv = self.inputs.iter().any(|input| matches!(input.layout, Layout::Csv(_)));
                let advice = match [&*here, &*there] {
                    ["string", "array"] | ["array", "string"] => "; canonid leaks finds a text among a row's others",
                    _ if has_csv => " (every CSV cell is a string)",
                    _ => "",
                };
                return Err(Error::Refused(format!(
                    "the keys can never match: {} is {here} in {} and {there} in {}; choose a --key that has one \
                     type in both, --ignore the field, or convert one file{advice}",
                    path.shortened(),
                    input.name,
                    side(others),
                )));
            }
        }
        Ok(())
    }

    /// The key types of these inputs together.
    pub fn types(&self, which: Range<usize>) -> KeyTypes<Place> {
        let mut all = KeyTypes::default();
        self.tally.inputs[which].iter().for_each(|input| all.merge(input.types.clone(), |place| place));
        all
    }

    /// Makes the last checks, and only then lets the output files appear.
    pub fn finish(self, outputs: impl IntoIterator<Item = Output>) -> Result<Totals> {
        let Tally { rejects, rejected, inputs, ignore_use, .. } = self.tally;
        inputs.iter().try_for_each(InputTally::check_rejects)?;
        let unused_ignores = ignore_use.check(&self.options.key)?;
        self.options.check_stop()?;
        // Side files go first, so that no row is ever only in a file that has been replaced.
        output::commit(rejects.into_iter().chain(outputs).collect(), &self.inputs)?;
        let found = self.inputs.iter().filter(|input| matches!(input.origin, Origin::Found { .. }));
        let files_read = found.map(|input| input.name.clone()).collect();
        Ok(Totals { rejected, unused_ignores, files_read, files_skipped: self.skipped })
    }
}

impl Options {
    pub(crate) fn check_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) {
            Err(Error::io("the job")(std::io::ErrorKind::Interrupted))
        } else {
            Ok(())
        }
    }
}

/// A partitioned table keeps a column in the names of its folders. Rows without it must not be taken for whole.
fn check_partitions(input: &Input, plan: &Plan) -> Result<()> {
    let Origin::Found { partitions } = &input.origin else { return Ok(()) };
    let needs_whole_rows = plan.keeps_rows || plan.compares_whole_rows() || plan.row_facts == RowFacts::IdAndText;
    let is_lost = |name: &&String| needs_whole_rows && !input.layout.columns().contains(&name.as_str());
    partitions.iter().find(is_lost).map_or(Ok(()), |name| {
        let problem = format!(
            "the column {} is in the name of a folder, and would be lost; to read the files without it, choose \
             them with a pattern in quotes, such as 'folder/**/*.{}'",
            Quoted::short(name),
            input.layout.format().name(),
        );
        Err(Error::in_file(&input.name, problem))
    })
}

pub(crate) fn write_json_line(output: &mut Output, value: &impl Serialize) -> Result<()> {
    let written = serde_json::to_writer(&mut *output, value).map_err(Into::into).and_then(|()| output.write_all(b"\n"));
    written.map_err(Error::io(output.name()))
}
