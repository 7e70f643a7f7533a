//! A run of whole rows from one input, and what a worker found in it.

use arrow_array::RecordBatch;
use canonid::{Id, Node};

use crate::{
    key::{IgnoreUse, KeyTypes},
    place::Place,
    words::FoundText,
};

#[derive(Default)]
pub(crate) struct Chunk {
    pub input: usize,
    /// Its part of the inputs. Parts are numbered in order, and may be read side by side.
    pub part: usize,
    pub is_first: bool,
    pub is_last: bool,
    /// How many of the file's stored bytes this chunk accounts for.
    pub stored_bytes: u64,
    /// The rows of a text file. Like `batch`, it is sure to outlast `prepare` only if the plan keeps rows.
    pub text: Buffer,
    /// The same text as the file has it, in an encoding that spells some characters in two ways.
    pub encoded: Vec<u8>,
    /// The rows of a table.
    pub batch: Option<RecordBatch>,
    pub found: Found,
    /// Output that a job prepared in parallel.
    pub prepared: Texts,
    /// How many lines and rows precede the chunk. They are known only once its turn has come.
    pub lines_before: u64,
    pub rows_before: u64,
}

impl Chunk {
    /// A good row as text: its JSON if it was converted, or else its own bytes.
    #[inline]
    pub fn row_text(&self, row: usize) -> &[u8] {
        if self.found.json.len() > 0 { self.found.json.get(row) } else { self.found.spans[row].of(self.text.bytes()) }
    }

    /// About how much memory the results take, without the rows themselves.
    pub fn result_bytes(&self) -> usize {
        let Found { spans, texts, json, .. } = &self.found;
        spans.len() * (size_of::<Span>() + 2 * size_of::<Id>())
            + texts.bytes.len()
            + json.bytes.len()
            + self.found.text.bytes()
            + self.prepared.bytes.len()
    }

    #[inline]
    pub fn place(&self, row: usize) -> Place {
        self.place_of(self.found.spans[row])
    }

    #[inline]
    pub fn place_of(&self, span: Span) -> Place {
        Place::new(self.input, self.lines_before + u64::from(span.line) + 1, self.rows_before + u64::from(span.row) + 1)
    }
}

/// Bytes whose memory stays initialised between uses, so that reading into it costs no zeroing.
#[derive(Default)]
pub(crate) struct Buffer {
    memory: Vec<u8>,
    pub length: usize,
}

impl Buffer {
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.memory[..self.length]
    }

    pub fn capacity(&self) -> usize {
        self.memory.len()
    }

    /// The room between the current length and `end`.
    pub fn room(&mut self, end: usize) -> std::io::Result<&mut [u8]> {
        if let Some(more) = end.checked_sub(self.memory.len()) {
            self.memory.try_reserve_exact(more)?;
            self.memory.resize(end, 0);
        }
        Ok(&mut self.memory[self.length..end])
    }
}

/// One row of a chunk. Lines and rows count from 0, and rejected rows count too.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
    pub line: u32,
    pub row: u32,
}

impl Span {
    #[inline]
    pub fn of(self, text: &[u8]) -> &[u8] {
        &text[self.start as usize..self.end as usize]
    }
}

/// A bad row.
pub(crate) struct Fault {
    pub span: Span,
    /// The line of the fault itself, which in a row of several lines need not be the first.
    pub line: u32,
    pub column: Option<usize>,
    pub cause: canonid::Error,
    /// Whether the fault hides where the next row starts, so that the row cannot be set aside.
    pub is_fatal: bool,
    /// The canonical text of a table's row, which has no bytes of its own.
    pub text: Option<Vec<u8>>,
}

/// `spans` has an entry for each good row, and so has each list that the job's plan asks for.
#[derive(Default)]
pub(crate) struct Found {
    pub spans: Vec<Span>,
    pub ids: Vec<Id>,
    pub row_ids: Vec<Id>,
    pub labels: Vec<Id>,
    pub fingerprints: Vec<u64>,
    /// Canonical texts, each with a newline after it.
    pub texts: Texts,
    /// The rows of a CSV or a table as JSON lines.
    pub json: Texts,
    pub text: FoundText,
    pub faults: Vec<Fault>,
    /// Paths to the rows that seem to lie inside a file's first value, if the chunk has no other.
    pub inner_rows: Vec<canonid::Path>,
    pub lines: u32,
    pub types: KeyTypes<usize>,
    pub ignore_use: IgnoreUse,
}

impl Found {
    pub fn clear(&mut self) {
        self.spans.clear();
        self.ids.clear();
        self.row_ids.clear();
        self.fingerprints.clear();
        self.labels.clear();
        self.texts.clear();
        self.json.clear();
        self.inner_rows.clear();
        self.text.clear();
        self.faults.clear();
        self.lines = 0;
        self.types = KeyTypes::default();
    }

    #[inline]
    pub fn rows(&self) -> u32 {
        (self.spans.len() + self.faults.len()) as u32
    }
}

/// Many byte strings in one buffer.
#[derive(Default)]
pub(crate) struct Texts {
    pub bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }

    /// Ends the string that was appended to `bytes`.
    #[inline]
    pub fn end(&mut self) {
        self.ends.push(self.bytes.len());
    }

    #[inline]
    pub fn push_line(&mut self, text: Node) {
        self.bytes.extend_from_slice(text.as_bytes());
        self.bytes.push(b'\n');
        self.end();
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        self.run(index..index + 1)
    }

    /// Several neighbouring strings as one.
    #[inline]
    pub fn run(&self, indices: std::ops::Range<usize>) -> &[u8] {
        let start_of = |index: usize| index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start_of(indices.start)..start_of(indices.end)]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }
}
