//! Telling a misread file from a bad row, and naming the setting that would read it.

use canonid::ErrorKind;

use super::{Format, Input, Layout};
use crate::chunk::{Chunk, Fault};

const ROWS_HINT: &str = "--rows reads an array's elements as rows";
const INNER_ROWS_HINT: &str = "if the rows lie inside this value, pass --rows for an array or --rows-at for an object";
/// One line of unnamed text may be a JSONL row that has a short list of its own.
const FEWEST_ROWS_ON_ONE_LINE: usize = 8;

impl Input {
    /// Whether this row would be the file's array of rows, if no other text stood around it.
    pub fn may_be_array_of_rows(&self, row: &[u8]) -> bool {
        self.takes_array_as_rows && self.is_unsplit_array(row)
    }

    fn is_unsplit_array(&self, row: &[u8]) -> bool {
        self.layout == Layout::JsonLines
            && self.stated_format != Some(Format::Jsonl)
            && row.trim_ascii_start().starts_with(b"[")
    }

    /// Whether the file's only row may be a document with the real rows inside, and if so how few they may be.
    pub(super) fn fewest_inner_rows(&self, row: &[u8]) -> Option<usize> {
        if self.layout != Layout::JsonLines || !self.takes_array_as_rows || self.given_format == Some(Format::Jsonl) {
            return None;
        }
        match self.stated_format {
            Some(Format::Json) => Some(1),
            _ if row.trim_ascii().contains(&b'\n') => Some(1),
            Some(Format::Jsonl) => None,
            _ => Some(FEWEST_ROWS_ON_ONE_LINE),
        }
    }

    /// `row` counts from 1, and `text` is that of the fault's chunk.
    pub fn hint(&self, fault: &Fault, row: u64, chunk: &Chunk) -> Option<&'static str> {
        let text = chunk.text.bytes();
        match fault.cause.kind() {
            ErrorKind::InvalidUtf8 => Some("or name the file's encoding, such as --encoding windows-1252"),
            ErrorKind::Syntax(_) => {
                let offset = fault.span.start as usize + fault.cause.position().map_or(0, |position| position.offset);
                let may_be_table = self.stated_format.is_none() && row == 1;
                let (before, rest) = text.split_at_checked(offset)?;
                common_slip(before, rest)
                    .or(may_be_table.then_some("if the input is not JSON, pass --format csv or --format tsv"))
            }
            ErrorKind::TooLarge if self.layout == Layout::JsonLines => Some(INNER_ROWS_HINT),
            _ if !chunk.found.inner_rows.is_empty() => Some(INNER_ROWS_HINT),
            ErrorKind::Invalid(_)
                if row == 1 && !self.takes_array_as_rows && self.is_unsplit_array(fault.span.of(text)) =>
            {
                Some(ROWS_HINT)
            }
            _ => None,
        }
    }
}

/// Names what people often write that JSON does not allow, given the text on each side of a syntax error.
fn common_slip(before: &[u8], rest: &[u8]) -> Option<&'static str> {
    Some(match (before.trim_ascii_end(), rest) {
        (_, [b'`', b'`', b'`', ..]) => "this is a Markdown code fence; remove it",
        (_, [b'/', b'/' | b'*', ..] | [b'#', b' ', ..]) => "JSON has no comments; remove this one",
        ([.., b','], [b']' | b'}', ..]) => "JSON allows no comma before a closing bracket",
        ([.., b'{' | b'[' | b':' | b','], [b'\'', ..]) => {
            "JSON has no single quotes; from Python, write it with json.dumps"
        }
        _ => return None,
    })
}
