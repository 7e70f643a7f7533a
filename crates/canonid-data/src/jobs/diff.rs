//! The rows that were added, removed and changed between two files, whatever their order.
//!
//! Equal rows cancel first, one for one. With a key, what is left is then paired by key, in order.
//! Row texts wait in temporary files, so that memory depends only on the number of rows.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
    ops::Range,
    slice,
};

use canonid::{Difference, Id, Node, Path, Profile, Segment};
use serde::{Serialize, Serializer};

use crate::{
    Error, Location, Options, Result, Source, Totals,
    chunk::{Chunk, Texts},
    id_set::{IdSet, reserve},
    identify::{Plan, RowFacts},
    input::Access,
    key::Detail,
    pipeline::{self, PIECE_BYTES},
    place::Place,
    scan::Scanner,
};

/// The summary counts changes at no more than this many paths.
const MOST_PATHS: usize = 1000;
const SPOOL: &str = "a temporary file (set TMPDIR to keep it elsewhere)";

/// Compares two files as collections of rows in which repeats count.
#[derive(Clone, Debug, Default)]
#[allow(missing_docs)]
pub struct Diff {
    pub old: Source,
    pub new: Source,
}

/// One row's fate.
#[derive(Clone, Copy, Debug)]
pub enum RowChange<'a> {
    /// Only the old file has this row, or this key.
    Removed(Location<'a>),
    /// Only the new file has it.
    Added(Location<'a>),
    /// Both files have the key, in rows that differ.
    #[allow(missing_docs)]
    Changed { old: Location<'a>, new: Location<'a>, differences: &'a [Difference] },
}

impl Serialize for RowChange<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(tag = "change", rename_all = "lowercase")]
        enum Finding<'a> {
            Removed { old: Location<'a> },
            Added { new: Location<'a> },
            Changed { old: Location<'a>, new: Location<'a>, paths: Vec<&'a Path> },
        }
        match *self {
            Self::Removed(old) => Finding::Removed { old },
            Self::Added(new) => Finding::Added { new },
            Self::Changed { old, new, differences } => {
                Finding::Changed { old, new, paths: differences.iter().map(|found| &found.path).collect() }
            }
        }
        .serialize(serializer)
    }
}

/// What [`Diff`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct DiffSummary {
    pub rows_old: u64,
    pub rows_new: u64,
    pub unchanged: u64,
    pub changed: u64,
    pub added: u64,
    pub removed: u64,
    /// How many rows changed at each path, with `[*]` for every index.
    pub paths: BTreeMap<Path, u64>,
    #[serde(flatten)]
    pub totals: Totals,
}

impl Diff {
    /// Does the job. `report` gets the removed rows, then the changed, then the added.
    pub fn run(
        &self,
        options: &Options,
        mut report: impl FnMut(RowChange) -> io::Result<()> + Send,
    ) -> Result<DiffSummary> {
        let mut report = |change: RowChange| report(change).map_err(Error::io("the report"));
        let sides = [&self.old, &self.new].map(slice::from_ref);
        let (mut scanner, [old_files, new_files]) = Scanner::open(sides, options, Access::Rows)?;
        let is_keyed = !options.key.paths.is_empty();
        let row_facts = if is_keyed { RowFacts::IdAndText } else { RowFacts::None };
        let (inputs, plan) = (scanner.inputs.clone(), scanner.matching_plan(&options.key));
        // Within one format, a field that has changed its type in every row is a finding.
        let types = if plan.types == Detail::Sampled { Detail::None } else { plan.types };
        let plan = Plan { row_facts, types, ..plan };
        let (mut old, mut new) = (Side::new(is_keyed)?, Side::new(is_keyed)?);

        let mut unmatched = Queues::default();
        scanner.scan(
            old_files.clone(),
            plan,
            |_| (),
            |chunk| {
                unmatched.push_all(row_ids(chunk))?;
                old.keep(chunk, 0..chunk.found.spans.len())
            },
        )?;
        let mut is_matched = vec![false; old.places.len()];
        scanner.scan(
            new_files.clone(),
            plan,
            |_| (),
            |chunk| {
                let ids = row_ids(chunk);
                for row in 0..ids.len() {
                    match unmatched.pop(ids, row) {
                        Some(twin) => is_matched[twin] = true,
                        None => new.keep(chunk, row..row + 1)?,
                    }
                }
                Ok(())
            },
        )?;
        drop(unmatched);
        scanner.check_comparable(old_files.clone(), new_files.clone())?;
        let (rows_old, rows_new) = (scanner.good_rows(old_files), scanner.good_rows(new_files));
        let totals = scanner.finish([])?;

        let mut by_key = Queues::default();
        by_key.push_all(&new.keys)?;
        let mut is_paired = vec![false; new.places.len()];
        let (mut summary, mut pairs) =
            (DiffSummary { rows_old, rows_new, totals, ..DiffSummary::default() }, Vec::new());
        for row in (0..old.places.len()).filter(|&row| !is_matched[row]) {
            if let Some(partner) = old.keys.get(row).and_then(|key| by_key.pop_one(key)) {
                is_paired[partner] = true;
                pairs.push([row, partner]);
            } else {
                summary.removed += 1;
                report(RowChange::Removed(inputs.locate(old.places[row])))?;
            }
        }
        summary.changed = pairs.len() as u64;
        if let (Some(old_texts), Some(new_texts)) = (old.texts, new.texts) {
            compare(&pairs, [old_texts, new_texts], options, |[old_row, new_row], differences| {
                count_paths(&mut summary.paths, differences);
                let (old, new) = (inputs.locate(old.places[old_row]), inputs.locate(new.places[new_row]));
                report(RowChange::Changed { old, new, differences })
            })?;
        }
        for (place, _) in new.places.iter().zip(is_paired).filter(|(_, is_paired)| !is_paired) {
            summary.added += 1;
            report(RowChange::Added(inputs.locate(*place)))?;
        }
        summary.unchanged = rows_old - summary.removed - summary.changed;
        Ok(summary)
    }
}

/// Without a key, the key's ID is the row's.
fn row_ids(chunk: &Chunk) -> &[Id] {
    if chunk.found.row_ids.is_empty() { &chunk.found.ids } else { &chunk.found.row_ids }
}

fn count_paths(counts: &mut BTreeMap<Path, u64>, differences: &[Difference]) {
    let general =
        |segment: &Segment| if matches!(segment, Segment::Index(_)) { Segment::Each } else { segment.clone() };
    let mut paths: Vec<Path> = differences.iter().map(|found| found.path.0.iter().map(general).collect()).collect();
    paths.sort_unstable();
    paths.dedup();
    for path in paths {
        if let Some(count) = counts.get_mut(&path) {
            *count += 1;
        } else if counts.len() < MOST_PATHS {
            counts.insert(path, 1);
        }
    }
}

/// Finds the differences in each pair of rows, in parallel, and reports them in order.
fn compare(
    pairs: &[[usize; 2]],
    spools: [Spool; 2],
    options: &Options,
    mut report: impl FnMut([usize; 2], &[Difference]) -> Result<()> + Send,
) -> Result<()> {
    type Piece = (Texts, Vec<Vec<Difference>>);
    let [old, new] = spools.map(Spool::into_reader);
    let mut readers = [old.map_err(Error::io(SPOOL))?, new.map_err(Error::io(SPOOL))?];
    let (mut unread, mut unreported) = (pairs.iter(), pairs.iter());
    let read = |(texts, _): &mut Piece| {
        options.check_stop()?;
        texts.clear();
        while texts.bytes.len() < PIECE_BYTES / 2
            && let Some(pair) = unread.next()
        {
            readers.iter_mut().zip(pair).try_for_each(|(read, &row)| read(row, texts)).map_err(Error::io(SPOOL))?;
        }
        Ok((texts.len() > 0).then_some(texts.bytes.len()))
    };
    let work = |(texts, found): &mut Piece| {
        let node = |index| Node::new(texts.get(index).trim_ascii_end());
        found.clear();
        found.extend(
            (0..texts.len()).step_by(2).map(|at| canonid::diff(node(at), node(at + 1), Profile::Content, false)),
        );
    };
    pipeline::run(
        options.threads,
        read,
        || work,
        |(_, found)| found.iter().zip(&mut unreported).try_for_each(|(differences, &pair)| report(pair, differences)),
    )
}

/// The rows of one file that may yet be reported. Keys and texts are only kept if there is a key.
struct Side {
    places: Vec<Place>,
    keys: Vec<Id>,
    texts: Option<Spool>,
}

impl Side {
    fn new(is_keyed: bool) -> Result<Self> {
        let texts = is_keyed.then(Spool::new).transpose().map_err(Error::io(SPOOL))?;
        Ok(Self { places: Vec::new(), keys: Vec::new(), texts })
    }

    fn keep(&mut self, chunk: &Chunk, rows: Range<usize>) -> Result<()> {
        reserve(&mut self.places, rows.len())?;
        self.places.extend(rows.clone().map(|row| chunk.place(row)));
        let Some(Spool { file, starts }) = &mut self.texts else { return Ok(()) };
        reserve(&mut self.keys, rows.len())?;
        reserve(starts, rows.len())?;
        self.keys.extend_from_slice(&chunk.found.ids[rows.clone()]);
        for text in rows.clone().map(|row| chunk.found.texts.get(row)) {
            starts.push(starts[starts.len() - 1] + text.len() as u64);
        }
        file.write_all(chunk.found.texts.run(rows)).map_err(Error::io(SPOOL))
    }
}

/// Texts in a temporary file that has no name.
struct Spool {
    file: BufWriter<File>,
    /// Where each text starts, and where the last one ends.
    starts: Vec<u64>,
}

impl Spool {
    fn new() -> io::Result<Self> {
        Ok(Self { file: BufWriter::with_capacity(PIECE_BYTES / 4, tempfile::tempfile()?), starts: vec![0] })
    }

    /// Returns a function that appends the text with a given number.
    fn into_reader(self) -> io::Result<impl FnMut(usize, &mut Texts) -> io::Result<()>> {
        let (mut file, mut at) = (BufReader::new(self.file.into_inner()?), 0);
        file.rewind()?;
        Ok(move |index: usize, texts: &mut Texts| {
            let (start, end, length) = (self.starts[index], self.starts[index + 1], texts.bytes.len());
            file.seek_relative(start as i64 - std::mem::replace(&mut at, end) as i64)?;
            texts.bytes.resize(length + (end - start) as usize, 0);
            file.read_exact(&mut texts.bytes[length..])?;
            texts.end();
            Ok(())
        })
    }
}

/// For each ID, the numbers of the rows that have it and have not been taken, in order.
#[derive(Default)]
struct Queues {
    ids: IdSet,
    /// The first and last row in each ID's queue.
    ends: Vec<[u32; 2]>,
    /// For each row, the next in its queue.
    next: Vec<u32>,
}

impl Queues {
    const NONE: u32 = u32::MAX;

    fn push_all(&mut self, ids: &[Id]) -> Result<()> {
        if self.next.len() + ids.len() >= Self::NONE as usize {
            return Err(Error::Refused("a file has more than 4 billion rows; compare it in parts".into()));
        }
        reserve(&mut self.ends, ids.len())?;
        reserve(&mut self.next, ids.len())?;
        for (index, id) in ids.iter().enumerate() {
            self.ids.fetch_ahead(ids, index);
            let row = self.next.len() as u32;
            self.next.push(Self::NONE);
            match self.ids.insert(id)? {
                Some(known) => self.next[std::mem::replace(&mut self.ends[known][1], row) as usize] = row,
                None => self.ends.push([row; 2]),
            }
        }
        Ok(())
    }

    /// Takes the first row with `ids[index]`, when going through a list.
    #[inline]
    fn pop(&mut self, ids: &[Id], index: usize) -> Option<usize> {
        self.ids.fetch_ahead(ids, index);
        self.pop_one(&ids[index])
    }

    #[inline]
    fn pop_one(&mut self, id: &Id) -> Option<usize> {
        let first = &mut self.ends[self.ids.find(id)?][0];
        let next = *self.next.get(*first as usize)?;
        Some(std::mem::replace(first, next) as usize)
    }
}
