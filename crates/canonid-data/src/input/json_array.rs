//! One JSON array whose elements are the rows, read without holding all of it.

use canonid::{ErrorKind, Position};

use super::json_lines::{count_lines, is_space, recount_lines, valid_prefix};
use crate::{chunk::Fault, identify::Identifier};

/// Follows brackets and strings, and nothing else, through text that may arrive in pieces.
pub(super) struct Nesting {
    at: usize,
    depth: usize,
    is_in_string: bool,
}

impl Nesting {
    /// Every chunk but the first starts after one of the array's own commas.
    pub fn at_chunk_start(is_first: bool) -> Self {
        Self { at: 0, depth: usize::from(!is_first), is_in_string: false }
    }

    /// The offset of the array's next comma, or of its closing bracket.
    fn next_separator(&mut self, text: &[u8]) -> Option<usize> {
        loop {
            let rest = text.get(self.at..)?;
            let found = if self.is_in_string {
                memchr::memchr2(b'"', b'\\', rest)
            } else {
                let depth = self.depth;
                rest.iter()
                    .position(|&byte| matches!(byte | 0x20, b'{' | b'}') || byte == b'"' || byte == b',' && depth == 1)
            };
            let Some(found) = found else {
                self.at = text.len();
                return None;
            };
            self.at += found + 1;
            match rest[found] {
                b'\\' => self.at += 1,
                b'"' => self.is_in_string ^= true,
                b'[' | b'{' => self.depth += 1,
                b',' => return Some(self.at - 1),
                _ => {
                    self.depth = self.depth.saturating_sub(1);
                    if self.depth == 0 {
                        return Some(self.at - 1);
                    }
                }
            }
        }
    }

    /// The end of the last whole row, its comma included.
    pub fn last_boundary(&mut self, text: &[u8]) -> Option<usize> {
        let mut boundary = None;
        while let Some(separator) = self.next_separator(text) {
            if self.depth > 0 {
                boundary = Some(separator + 1);
            } else if !text[separator + 1..].trim_ascii().is_empty() {
                // This is an error, and there is no need to read on before it is reported.
                return Some(text.len());
            }
        }
        boundary
    }
}

/// What text that starts with a bracket looks like.
#[derive(PartialEq, Eq)]
pub(super) enum Outline {
    SeveralValues,
    OneLine,
    ManyLines,
}

/// An array that runs on past this is taken to be the whole file.
pub(super) const OUTLINE_BYTES: usize = 1 << 20;

pub(super) fn outline(head: &[u8], is_all: bool) -> Option<Outline> {
    let mut nesting = Nesting::at_chunk_start(true);
    let end = std::iter::from_fn(|| nesting.next_separator(head)).find(|&at| head[at] != b',');
    let (array, after) = head.split_at(end.map_or(head.len(), |end| end + 1));
    // A first line that is cut short is a bad row, not the start of a document.
    let first_line = array.trim_ascii().split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii();
    let has_many_lines = count_lines(array.trim_ascii()) > 0 && (end.is_some() || matches!(first_line, b"[" | b"[{"));
    if !after.trim_ascii().is_empty() {
        Some(Outline::SeveralValues)
    } else {
        (is_all || head.len() >= OUTLINE_BYTES).then_some(if has_many_lines {
            Outline::ManyLines
        } else {
            Outline::OneLine
        })
    }
}

pub(super) fn identify_rows(bytes: &[u8], is_first: bool, is_last: bool, identifier: &mut Identifier) {
    if let Err((at, kind)) = identify_elements(bytes, is_first, is_last, identifier) {
        let at = at.min(bytes.trim_ascii_end().len());
        identifier.reject(Fault { is_fatal: true, ..Fault::new(identifier.span(at, at, 0), kind.into()) });
    }
    identifier.found.lines = count_lines(bytes);
    recount_lines(bytes, identifier);
}

/// An error is a fault in the array itself, and its offset.
fn identify_elements(
    bytes: &[u8],
    is_first: bool,
    is_last: bool,
    identifier: &mut Identifier,
) -> Result<(), (usize, ErrorKind)> {
    let visible = |at: usize| at + bytes[at..].iter().take_while(|&&byte| is_space(byte)).count();
    let after_array = |end: usize| match visible(end + 1) {
        at if at == bytes.len() => Ok(()),
        at => Err((at, ErrorKind::Syntax("more text follows the array; if each line is a row, pass --format jsonl"))),
    };
    let (mut valid, mut valid_start) = (valid_prefix(bytes), 0);
    let mut start = if is_first { (visible(0) + 1).min(bytes.len()) } else { 0 };
    if is_first && bytes.get(visible(start)) == Some(&b']') {
        return after_array(visible(start));
    }
    while start < bytes.len() || is_last {
        let value_start = visible(start);
        match bytes.get(value_start) {
            Some(b',' | b']') => return Err((value_start, ErrorKind::Syntax("expected a value"))),
            None => return Err((value_start, ErrorKind::UnexpectedEnd)),
            Some(_) => {}
        }
        if value_start >= valid_start + valid.len() {
            (valid, valid_start) = (valid_prefix(&bytes[value_start..]), value_start);
        }
        let (text, mut value_end) = (&valid[value_start - valid_start..], start);
        let outcome = identifier.identify_json(text, |length| {
            value_end = value_start + length;
            let (kind, next) = match bytes.get(visible(value_end)) {
                Some(b',' | b']') => return Ok(()),
                Some(_) => (ErrorKind::Syntax("expected , or ]"), visible(value_end)),
                None => (ErrorKind::UnexpectedEnd, value_end),
            };
            Err(canonid::Error::from(kind).at(Some(Position::of(&bytes[value_start..], next - value_start))))
        });
        let separator = match outcome {
            Ok(()) => {
                identifier.accept(identifier.span(start, value_end, 0));
                visible(value_end)
            }
            Err(cause) => {
                let separator = Nesting { at: start, depth: 1, is_in_string: false }.next_separator(bytes);
                let fault = fault(bytes, value_start, separator, cause, identifier);
                match (identifier.reject(fault), separator) {
                    (true, Some(separator)) => separator,
                    _ => return Ok(()),
                }
            }
        };
        if bytes[separator] != b',' {
            return after_array(separator);
        }
        start = separator + 1;
    }
    Ok(())
}

#[cold]
fn fault(bytes: &[u8], start: usize, end: Option<usize>, mut cause: canonid::Error, identifier: &Identifier) -> Fault {
    let span = identifier.span(start, end.unwrap_or(bytes.len()), 0);
    if *cause.kind() == ErrorKind::UnexpectedEnd {
        cause = identifier.plan.profile.id_json(span.of(bytes)).err().unwrap_or(cause);
    }
    let position = cause.position();
    Fault {
        line: position.map_or(0, |position| position.line as u32 - 1),
        // On the row's first line, columns would count from the row rather than from the line.
        column: position.filter(|position| position.line > 1).map(|position| position.column),
        // Broken syntax leaves it open where the next row starts.
        is_fatal: end.is_none() || matches!(cause.kind(), ErrorKind::Syntax(_) | ErrorKind::UnexpectedEnd),
        ..Fault::new(span, cause)
    }
}
