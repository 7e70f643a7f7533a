//! JSON values that each start on a new line: JSONL, and pretty-printed documents.

use canonid::{ErrorKind, Position, Profile};

use super::BOM;
use crate::{
    chunk::{Fault, Span},
    identify::Identifier,
};

#[inline]
pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\n' | b'\r' | b'\t')
}

pub(super) fn count_lines(text: &[u8]) -> u32 {
    bytecount::count(text, b'\n') as u32
}

/// Appends a JSON value as one line, without a line end. No string in valid JSON holds one.
pub(crate) fn push_on_one_line(value: &[u8], out: &mut Vec<u8>) {
    let (start, mut from) = (out.len(), 0);
    for end in memchr::memchr2_iter(b'\n', b'\r', value).chain([value.len()]) {
        let line = value[std::mem::replace(&mut from, end)..end].trim_ascii();
        if !matches!(out[start..], [] | [.., b'[' | b'{']) && !matches!(line, [] | [b']' | b'}', ..]) {
            out.push(b' ');
        }
        out.extend_from_slice(line);
    }
}

/// The longest start of `bytes` that is UTF-8.
pub(super) fn valid_prefix(bytes: &[u8]) -> &str {
    simdutf8::compat::from_utf8(bytes)
        .or_else(|error| simdutf8::compat::from_utf8(&bytes[..error.valid_up_to()]))
        .unwrap_or_default()
}

pub(super) fn starts_with_object(text: &[u8]) -> bool {
    text.strip_prefix(b"{").is_some_and(|rest| rest.trim_ascii_start().starts_with(b"\""))
}

/// Whether a newline between these two visible bytes separates two values. In valid JSON this is
/// exact: inside a value, one of any two neighbouring tokens is punctuation.
fn separates(before: u8, after: u8) -> bool {
    !matches!(before, b',' | b'[' | b'{' | b':') && !matches!(after, b',' | b']' | b'}' | b':')
}

/// The end of the last whole row. `searched` remembers how far earlier calls have looked.
pub(super) fn last_boundary(text: &[u8], searched: &mut usize, is_waiting: bool) -> Option<usize> {
    let visible_before = |end: usize| text[..end].iter().rposition(|&byte| !is_space(byte));
    let Some(last_visible) = visible_before(text.len()) else {
        return memchr::memrchr(b'\n', text).map(|newline| newline + 1);
    };
    let (floor, mut end) = (std::mem::replace(searched, last_visible), last_visible);
    let mut boundary = None;
    while let Some(newline) = text.get(floor..end).and_then(|unsearched| memchr::memrchr(b'\n', unsearched)) {
        let newline = floor + newline;
        let before = visible_before(newline);
        let after = text[newline..].iter().find(|&&byte| !is_space(byte));
        if before.zip(after).is_none_or(|(before, &after)| separates(text[before], after)) {
            boundary = Some(newline + 1);
            break;
        }
        end = before.unwrap_or(0);
    }
    // Whoever writes a row and waits for its ID sends nothing after it to tell that it is whole.
    let last_row = &text[boundary.unwrap_or(0)..];
    let is_whole = || {
        memchr::memchr(b'\n', last_row).is_some_and(|newline| newline + 1 == last_row.len())
            && !Profile::Content.id_json(last_row).is_err_and(|error| *error.kind() == ErrorKind::UnexpectedEnd)
            && separates(text[last_visible], b'{')
    };
    if is_waiting && is_whole() { Some(text.len()) } else { boundary }
}

pub(super) fn identify_rows(bytes: &[u8], identifier: &mut Identifier) {
    let (mut valid, mut valid_start) = (valid_prefix(bytes), 0);
    let (mut start, mut line) = (0, 0);
    while start < bytes.len() {
        if !matches!(bytes[start], b'{' | b'[') {
            // Files that were joined with `cat` have byte order marks in the middle.
            if bytes[start..].starts_with(BOM) {
                start += BOM.len();
                continue;
            }
            if let Some(next) = rest_of_line(bytes, start) {
                (start, line) = (next, line + u32::from(bytes[next - 1] == b'\n'));
                continue;
            }
        }
        if start >= valid_start + valid.len() {
            (valid, valid_start) = (valid_prefix(&bytes[start..]), start);
        }
        let (text, mut end) = (&valid[start - valid_start..], None);
        let outcome = identifier.identify_json(text, |length| {
            let value_end = start + length;
            end = rest_of_line(bytes, value_end);
            if end.is_some() { Ok(()) } else { Err(text_after_value(&bytes[start..], value_end - start)) }
        });
        let end = end.unwrap_or_else(|| bad_row_end(bytes, start, outcome.as_ref().err()));
        // Each branch makes its own span, so that a good row's can stay in registers.
        if let Err(cause) = outcome {
            if !identifier.reject(fault(identifier.span(start, end, line), bytes, cause, identifier.plan.profile)) {
                break;
            }
        } else {
            identifier.accept(identifier.span(start, end, line));
        }
        (start, line) = (end, line + u32::from(bytes[end - 1] == b'\n'));
    }
    // So far each row was taken to be one line, which one fast count confirms.
    identifier.found.lines = count_lines(bytes);
    if identifier.found.lines != line {
        recount_lines(bytes, identifier);
    }
}

/// The start of the next line, if there is only white space before it.
#[inline]
fn rest_of_line(bytes: &[u8], mut at: usize) -> Option<usize> {
    // Nearly every row ends here, and the match below costs an indirect jump.
    if bytes.get(at) == Some(&b'\n') {
        return Some(at + 1);
    }
    loop {
        match bytes.get(at) {
            Some(b'\n') => return Some(at + 1),
            Some(b' ' | b'\r' | b'\t') => at += 1,
            Some(_) => return None,
            None => return Some(at),
        }
    }
}

const LOOK_AHEAD_LINES: usize = 100;
const TEXT_AFTER_VALUE: &str = "more text follows the value; each row must start on a new line, with no comma between";
const CR_AFTER_VALUE: &str = "the line ends in CR alone; save the file with LF or CRLF line ends";

#[cold]
fn text_after_value(row: &[u8], value_end: usize) -> canonid::Error {
    let problem = if row[value_end] == b'\r' { CR_AFTER_VALUE } else { TEXT_AFTER_VALUE };
    let offset = row.len() - row[value_end..].trim_ascii_start().len();
    canonid::Error::from(ErrorKind::Syntax(problem)).at(Some(Position::of(row, offset)))
}

/// Where a row that did not parse ends. A line that was cut short must not take the next row with
/// it, and a broken document must not shed its inner lines as rows.
#[cold]
fn bad_row_end(bytes: &[u8], start: usize, cause: Option<&canonid::Error>) -> usize {
    let line_end = |at: usize| memchr::memchr(b'\n', &bytes[at..]).map_or(bytes.len(), |found| at + found + 1);
    if let Some(cause) = cause
        && let (ErrorKind::Syntax(TEXT_AFTER_VALUE | CR_AFTER_VALUE), Some(position)) = (cause.kind(), cause.position())
    {
        return line_end(start + position.offset);
    }
    let next_visible = |at: usize| bytes[at..].iter().position(|&byte| !is_space(byte)).map(|found| at + found);
    let is_boundary = |end: usize| {
        let before = bytes[..end].iter().rfind(|&&byte| !is_space(byte));
        before.zip(next_visible(end)).is_none_or(|(&before, after)| separates(before, bytes[after]))
    };
    let mut end = line_end(start);
    // Where every line opens an object and none closes one, these are rows that were all cut short.
    let lines = std::iter::successors(Some(start), |&at| Some(line_end(at)).filter(|&end| !is_boundary(end)));
    let is_broken = cause.is_some_and(|cause| matches!(cause.kind(), ErrorKind::Syntax(_) | ErrorKind::UnexpectedEnd));
    if is_broken && lines.take(LOOK_AHEAD_LINES).all(|at| bytes[at] == b'{') {
        return end;
    }
    while let Some(next) = next_visible(end).filter(|_| !is_boundary(end)) {
        let is_row_of_its_own = bytes[next - 1] == b'\n' && separates(b'}', bytes[next]) && is_boundary(line_end(next));
        if is_row_of_its_own {
            break;
        }
        end = line_end(next);
    }
    end
}

#[cold]
fn fault(span: Span, bytes: &[u8], mut cause: canonid::Error, profile: Profile) -> Fault {
    let row = span.of(bytes).trim_ascii_end();
    // The scanner may have run on into the next row, or have stopped where the UTF-8 does.
    if cause.position().is_some_and(|position| position.offset >= valid_prefix(row).len()) {
        cause = profile.id_json(row).err().unwrap_or(cause);
    }
    let position = cause.position();
    Fault {
        line: span.line + position.map_or(0, |position| position.line as u32 - 1),
        column: position.map(|position| position.column),
        ..Fault::new(span, cause)
    }
}

/// Sets each row's line from its offset.
pub(super) fn recount_lines(bytes: &[u8], identifier: &mut Identifier) {
    let counter = || {
        let (mut at, mut line) = (0, 0);
        move |span: Span| {
            let start = span.end as usize - span.of(bytes).trim_ascii_start().len();
            line += count_lines(&bytes[std::mem::replace(&mut at, start)..start]);
            line
        }
    };
    let mut line_of = counter();
    identifier.found.spans.iter_mut().for_each(|span| span.line = line_of(*span));
    let mut line_of = counter();
    for fault in &mut identifier.found.faults {
        let line = line_of(fault.span);
        (fault.line, fault.span.line) = (fault.line - fault.span.line + line, line);
    }
}
