//! Where a row is.

use std::{fmt, path::Path};

use canonid::Quoted;
use serde::{Serialize, Serializer};

const ROW_BITS: u32 = 40;

/// A row's place in a job's inputs, small enough to keep for every distinct row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub line: u64,
    input_and_row: u64,
}

impl Place {
    #[inline]
    pub fn new(input: usize, line: u64, row: u64) -> Self {
        Self { line, input_and_row: (input as u64) << ROW_BITS | row }
    }

    pub fn input(self) -> usize {
        (self.input_and_row >> ROW_BITS) as usize
    }

    pub fn row(self) -> u64 {
        self.input_and_row & ((1 << ROW_BITS) - 1)
    }
}

/// A file as the user named it. It prints in a form that cannot control a terminal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileName {
    given: String,
    shown: String,
}

impl FileName {
    /// `dash` is what to call the path `-`.
    pub(crate) fn new(path: &Path, dash: &str) -> Self {
        let given = path.display().to_string();
        let quoted = Quoted::whole(&given).to_string();
        let is_plain = quoted[1..quoted.len() - 1] == given.replace('\\', r"\\");
        let shown = match &*given {
            "-" => dash.to_owned(),
            _ if is_plain => given.clone(),
            _ => quoted,
        };
        Self { given, shown }
    }

    /// The path as it was given.
    pub fn as_str(&self) -> &str {
        &self.given
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl Serialize for FileName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.given)
    }
}

/// A row's place as reports give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Location<'a> {
    /// The file.
    pub file: &'a FileName,
    /// The line on which the row starts, from 1, in a text file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    /// The row's number, from 1, in a JSON array, a document or a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
}

impl fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.fmt(f)?;
        for (mark, number) in [(":", self.line), ("#", self.row)] {
            if let Some(number) = number {
                f.write_str(mark)?;
                f.write_str(itoa::Buffer::new().format(number))?;
            }
        }
        Ok(())
    }
}
