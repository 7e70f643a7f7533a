//! Splitting delimited text into records and cells.
//!
//! The `csv` crate never reports a stray or unclosed quotation mark, which silently merges rows,
//! and it cannot say where a chunk may be cut. Tests compare this reader with Python's.

/// How cells are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub has_quotes: bool,
    /// A space after a delimiter belongs to the delimiter.
    pub is_padded: bool,
}

/// A cell's text, without its quotation marks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub start: usize,
    pub end: usize,
    pub is_quoted: bool,
    /// It holds a doubled quotation mark or a CR.
    needs_rewriting: bool,
}

impl Cell {
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }

    /// `record` is the text of the cell's record, which starts at `offset`.
    #[inline]
    pub fn text<'a>(self, record: &'a str, offset: usize, scratch: &'a mut String) -> &'a str {
        let mut rest = &record[self.start - offset..self.end - offset];
        if !self.needs_rewriting {
            return rest;
        }
        scratch.clear();
        while let Some(at) = memchr::memchr2(b'"', b'\r', rest.as_bytes()) {
            scratch.push_str(&rest[..at]);
            let (character, length) = match rest.as_bytes()[at..] {
                [b'"', ..] => ('"', 2),
                [_, b'\n', ..] => ('\n', 2),
                _ => ('\n', 1),
            };
            scratch.push(character);
            rest = &rest[at + length..];
        }
        scratch.push_str(rest);
        scratch
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BadQuote {
    Unclosed,
    TextAfter,
}

impl BadQuote {
    pub fn message(self) -> String {
        let problem = match self {
            Self::Unclosed => "a quotation mark is never closed",
            Self::TextAfter => "text follows a cell's closing quotation mark",
        };
        format!("{problem}; if the file's quotation marks are plain text, pass --no-quotes")
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Record {
    /// Where the next record starts.
    pub end: usize,
    /// How many line ends it has, its own included.
    pub lines: u32,
    pub has_line_end: bool,
    pub bad_quote: Option<BadQuote>,
}

/// The length of the line end at the start of `text`.
#[inline]
pub(super) fn line_end_length(text: &[u8]) -> usize {
    match text {
        [b'\r', b'\n', ..] => 2,
        [b'\r' | b'\n', ..] => 1,
        _ => 0,
    }
}

impl Dialect {
    /// Reads the record at `at` into `cells`.
    #[inline]
    pub(super) fn record(self, text: &[u8], mut at: usize, cells: &mut Vec<Cell>) -> Record {
        cells.clear();
        let (mut lines, mut bad_quote) = (0, None);
        loop {
            let mut cell = Cell { start: at, end: at, is_quoted: false, needs_rewriting: false };
            if self.has_quotes && text.get(at) == Some(&b'"') {
                cell = quoted_cell(text, at + 1, &mut lines);
                bad_quote = bad_quote.or((cell.end == text.len()).then_some(BadQuote::Unclosed));
                let after = text.len().min(cell.end + 1);
                at = self.cell_end(text, after);
                bad_quote = bad_quote.or((at > after).then_some(BadQuote::TextAfter));
            } else {
                at = self.cell_end(text, at);
                cell.end = at;
            }
            cells.push(cell);
            if text.get(at) != Some(&self.delimiter) {
                let length = line_end_length(&text[at..]);
                return Record {
                    end: at + length,
                    lines: lines + u32::from(length > 0),
                    has_line_end: length > 0,
                    bad_quote,
                };
            }
            at += 1 + usize::from(self.is_padded && text.get(at + 1) == Some(&b' '));
        }
    }

    #[inline]
    fn cell_end(self, text: &[u8], at: usize) -> usize {
        // Most cells are too short to be worth a call.
        let is_end = |byte: &u8| *byte == self.delimiter || matches!(byte, b'\n' | b'\r');
        let rest = &text[at..];
        let found =
            rest.iter().take(4).position(is_end).or_else(|| memchr::memchr3(self.delimiter, b'\n', b'\r', rest));
        at + found.unwrap_or(rest.len())
    }

    fn starts_cell(self, before: &[u8]) -> bool {
        match before {
            [] | [.., b'\n' | b'\r'] => true,
            [.., delimiter, b' '] if self.is_padded => *delimiter == self.delimiter,
            [.., last] => *last == self.delimiter,
        }
    }

    fn quotes(self, text: &[u8]) -> memchr::Memchr<'_> {
        memchr::memchr_iter(b'"', if self.has_quotes { text } else { &[] })
    }

    /// The end of the last whole record. Only the last few quotation marks have to be visited to find it.
    pub fn last_boundary(self, text: &[u8]) -> Option<usize> {
        // An LF may yet follow a last CR.
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        // An odd run of marks that starts no cell either closes one or is plain text, so what
        // follows it is unquoted, whatever came before.
        let is_settled = |&end: &usize| {
            let marks = text[..end].iter().rev().take_while(|&&byte| byte == b'"').count();
            marks % 2 == 1 && !self.starts_cell(&text[..end - marks])
        };
        let run_ends = self.quotes(text).rev().map(|quote| quote + 1).filter(|&end| text.get(end) != Some(&b'"'));
        let mut end = text.len();
        let mut starts = run_ends.filter(is_settled).chain([0]);
        starts.find_map(|start| self.last_boundary_after(&text[..std::mem::replace(&mut end, start)], start))
    }

    /// The same, going forward from a place outside any quoted cell.
    fn last_boundary_after(self, text: &[u8], first: usize) -> Option<usize> {
        // The stretches between quoted cells.
        let (mut unquoted, mut start) = (Vec::new(), Some(first));
        let mut quotes = self.quotes(&text[first..]).map(|quote| first + quote);
        while let Some(quote) = quotes.next() {
            match start {
                Some(from) if self.starts_cell(&text[..quote]) => {
                    unquoted.push(from..quote);
                    start = None;
                }
                Some(_) => {}
                None if text.get(quote + 1) == Some(&b'"') => drop(quotes.next()),
                None => start = Some(quote + 1),
            }
        }
        unquoted.extend(start.map(|start| start..text.len()));
        unquoted
            .into_iter()
            .rev()
            .find_map(|range| Some(range.start + memchr::memrchr2(b'\n', b'\r', &text[range])? + 1))
    }
}

/// The cell whose inside starts at `start`. If it is never closed, it ends where the text does.
#[inline]
fn quoted_cell(text: &[u8], start: usize, lines: &mut u32) -> Cell {
    let mut cell = Cell { start, end: text.len(), is_quoted: true, needs_rewriting: false };
    let mut at = start;
    while let Some(found) = memchr::memchr3(b'"', b'\n', b'\r', &text[at..]) {
        at += found;
        cell.needs_rewriting |= matches!(text[at..], [b'\r', ..] | [b'"', b'"', ..]);
        match text[at..] {
            [b'"', b'"', ..] => at += 2,
            [b'"', ..] => return Cell { end: at, ..cell },
            _ => (at, *lines) = (at + line_end_length(&text[at..]), *lines + 1),
        }
    }
    cell
}

/// Spreadsheets save an empty row as bare delimiters. A lone `""` is how writers mark an empty value.
#[inline]
pub(super) fn is_blank(text: &[u8], cells: &[Cell]) -> bool {
    match cells {
        [only] => !only.is_quoted && text[only.start..only.end].trim_ascii().is_empty(),
        _ => cells.iter().all(|cell| cell.is_empty()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 20_000, ..ProptestConfig::default() })]

        #[test]
        fn the_last_boundary_is_where_reading_forward_ends(text in "(\"|\"|[a, \r\n]){0,24}", has_quotes: bool, is_padded: bool) {
            let dialect = Dialect { delimiter: b',', has_quotes, is_padded };
            let settled = text.strip_suffix('\r').unwrap_or(&text).as_bytes();
            let next = |&at: &usize| Some(dialect.record(settled, at, &mut Vec::new())).filter(|record| record.has_line_end);
            let ends = std::iter::successors(Some(0), |at| Some(next(at)?.end));
            prop_assert_eq!(dialect.last_boundary(text.as_bytes()), ends.skip(1).last());
        }
    }
}
