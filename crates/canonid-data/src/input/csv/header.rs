//! Finding a CSV's delimiter and column names, or saying what makes them ambiguous.

use std::collections::HashSet;

use canonid::Quoted;

use super::{
    first_line,
    records::{BadQuote, Cell, Dialect, Record, is_blank, line_end_length},
};
use crate::{Format, ReadOptions};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows below the header are looked at.
const SAMPLE_ROWS: usize = 100;

/// What stands above a CSV's rows.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Header {
    pub dialect: Dialect,
    /// The name of each column. A column without one must be empty.
    pub names: Vec<Option<String>>,
    /// Excel's `sep=` line, if there is one, and the header line, as they were written.
    pub preamble: Vec<u8>,
    pub line: Vec<u8>,
    /// The bytes and the line ends before the first row.
    pub length: usize,
    pub lines: u32,
}

/// The start of a file, read with one delimiter.
struct Reading {
    dialect: Dialect,
    start: usize,
    lines_before: u32,
    record: Record,
    cells: Vec<Cell>,
    /// For each row below: how many cells it has, and how many up to its last that is not empty.
    rows: Vec<(usize, usize)>,
    /// The rows below that have as many cells as this line.
    full_rows: Vec<Vec<Cell>>,
}

impl Reading {
    /// Nothing, if more text is needed.
    fn new(head: &[u8], mut start: usize, is_all: bool, mut dialect: Dialect) -> Option<Self> {
        let (mut cells, mut lines_before) = (Vec::new(), 0);
        let mut record = dialect.record(head, start, &mut cells);
        while is_blank(head, &cells) && record.end < head.len() {
            (start, lines_before) = (record.end, lines_before + record.lines);
            record = dialect.record(head, start, &mut cells);
        }
        if record.end == head.len() && !is_all {
            return None;
        }
        let is_padded = |cell: &Cell| !cell.is_quoted && head[cell.start..cell.end].starts_with(b" ");
        dialect.is_padded = cells.len() > 1 && cells[1..].iter().all(is_padded);
        record = dialect.record(head, start, &mut cells);

        let (mut rows, mut row, mut at) = (Vec::new(), Vec::new(), record.end);
        let mut full_rows = Vec::new();
        while at < head.len() && rows.len() < SAMPLE_ROWS {
            at = dialect.record(head, at, &mut row).end;
            if !is_blank(head, &row) && (is_all || at < head.len()) {
                rows.push((row.len(), row.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)));
                full_rows.extend((row.len() == cells.len()).then(|| row.clone()));
            }
        }
        Some(Self { dialect, start, lines_before, record, cells, rows, full_rows })
    }

    /// The share of the rows, out of 100, that have the header's number of cells.
    fn agreement(&self) -> usize {
        let agreeing = self.rows.iter().filter(|(cells, _)| *cells == self.cells.len()).count();
        (100 * agreeing).checked_div(self.rows.len()).unwrap_or(100)
    }

    fn starts_with_data(&self, head: &[u8]) -> bool {
        let texts = |cells: &[Cell]| -> Vec<_> {
            cells.iter().map(|cell| String::from_utf8_lossy(head[cell.start..cell.end].trim_ascii())).collect()
        };
        first_line::is_data(&texts(&self.cells), self.full_rows.iter().map(|row| texts(row)).collect())
    }

    fn most_rows_fill_more_than(&self, columns: usize) -> bool {
        2 * self.rows.iter().filter(|(_, filled)| *filled > columns).count() > self.rows.len()
    }
}

impl Header {
    /// Nothing, if more text is needed.
    pub fn read(head: &[u8], is_all: bool, format: Format, options: &ReadOptions) -> Option<Result<Self, String>> {
        let line_end = |at: usize| {
            let end = memchr::memchr2(b'\n', b'\r', &head[at..]).map_or(head.len(), |found| at + found);
            Some(end + line_end_length(&head[end..])).filter(|&end| is_all || end < head.len())
        };
        let declared = match head {
            [b's', b'e', b'p', b'=', delimiter @ ..0x80, b'\r' | b'\n', ..] => Some(*delimiter),
            _ => None,
        };
        let preamble = if declared.is_some() { &head[..line_end(0)?] } else { &[] };
        let skipped_lines = options.header_line.unwrap_or(0).saturating_sub(1).max(declared.is_some().into());
        let mut start = 0;
        for _ in 0..skipped_lines {
            start = line_end(start)?;
            if start == head.len() {
                return Some(Err(format!("the file ends before line {}, the header's", skipped_lines + 1)));
            }
        }

        let given = options.delimiter.or(declared);
        let readings = given.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref).iter().map(|&delimiter| {
            Reading::new(head, start, is_all, Dialect { delimiter, has_quotes: !options.no_quotes, is_padded: false })
        });
        let usual = if format == Format::Tsv { b'\t' } else { b',' };
        let header = choose(readings.collect::<Option<_>>()?, usual, skipped_lines)
            .and_then(|reading| Self::from_reading(head, reading, skipped_lines, options));
        Some(header.map(|header| Self { preamble: preamble.to_vec(), ..header }))
    }

    fn from_reading(head: &[u8], reading: Reading, skipped_lines: u32, options: &ReadOptions) -> Result<Self, String> {
        let Reading { dialect, start, record, .. } = reading;
        let lines_before = skipped_lines + reading.lines_before;
        let refuse = |problem: String| Err(format!("line {}: {problem}", lines_before + 1));
        let (length, lines) =
            if options.no_header { (start, lines_before) } else { (record.end, lines_before + record.lines) };
        let mut header = Self {
            dialect,
            names: Vec::new(),
            preamble: Vec::new(),
            line: head[start..length].to_vec(),
            length,
            lines,
        };
        if is_blank(head, &reading.cells) {
            header.line.clear();
            return Ok(header);
        }
        if let Some(bad_quote) = record.bad_quote.filter(|_| !options.no_header) {
            return refuse(BadQuote::message(bad_quote));
        }
        if !options.no_header && options.header_line.is_none() && reading.starts_with_data(head) {
            return refuse(format!(
                "it looks like a row, not like the names of columns; pass --no-header if it is a row, or \
                 --header-line {} if it is the header",
                lines_before + 1
            ));
        }
        if let Some(columns) = &options.columns {
            if columns.len() != reading.cells.len() {
                return refuse(format!("it has {} cells, and --columns names {}", reading.cells.len(), columns.len()));
            }
            header.names = columns.iter().map(|name| Some(name.clone())).collect();
        } else if options.no_header {
            header.names = (1..=reading.cells.len()).map(|number| Some(number.to_string())).collect();
        } else {
            let Ok(text) = str::from_utf8(&header.line) else {
                return refuse(
                    "the text is not valid UTF-8; name its encoding, such as --encoding windows-1252".into(),
                );
            };
            let mut scratch = String::new();
            header.names.extend(reading.cells.iter().enumerate().map(|(index, cell)| {
                let name = cell.text(text, start, &mut scratch);
                let name = if cell.is_quoted { name } else { name.trim_matches(' ') };
                // pandas and R leave the first column, their index, without a name.
                (index == 0 || !name.is_empty()).then(|| name.to_owned())
            }));
        }

        let named = header.names.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        if reading.most_rows_fill_more_than(named) && !options.no_header {
            return refuse(format!(
                "the rows have more cells than this line has names ({named}); {HEADER_LINE_HINT}, or name the \
                 columns with --columns"
            ));
        }
        let mut distinct = HashSet::new();
        if let Some(name) = header.names.iter().flatten().find(|name| !distinct.insert(*name)) {
            let name = Quoted::short(name);
            return refuse(format!(
                "the column name {name} is repeated; give each column its own with --columns, or pass --no-header if this line is a row"
            ));
        }
        Ok(header)
    }
}

pub(super) const HEADER_LINE_HINT: &str =
    "if a title stands above the header, give the header's line with --header-line";

fn choose(mut readings: Vec<Reading>, usual: u8, skipped_lines: u32) -> Result<Reading, String> {
    let shown = |reading: &Reading| format!("{:?}", char::from(reading.dialect.delimiter));
    let splits = |reading: &Reading| reading.cells.len() > 1 && reading.record.bad_quote.is_none();
    let rank = |reading: &Reading| splits(reading).then(|| reading.agreement());
    readings.sort_by_key(|reading| std::cmp::Reverse((rank(reading), reading.dialect.delimiter == usual)));
    let (best, others) = (&readings[0], &readings[1..]);
    let line = skipped_lines + best.lines_before + 1;
    if splits(best) {
        // Nobody puts a tab into a column's name.
        if let Some(tabs) =
            readings.iter().position(|other| other.dialect.delimiter == b'\t' && rank(other) == rank(best))
        {
            return Ok(readings.swap_remove(tabs));
        }
        if let Some(rival) = others.iter().find(|other| rank(other) == rank(best) && !best.rows.is_empty()) {
            let (one, other) = (shown(best), shown(rival));
            return Err(format!("line {line}: both {one} and {other} could be the delimiter; choose with --delimiter"));
        }
    } else if let Some(rival) = others.iter().find(|other| looks_like_table(&other.rows)) {
        return Err(format!(
            "line {line}: it has one cell, but the rows below are divided by {}; {HEADER_LINE_HINT}, or pass \
             --delimiter {} if the file has one column",
            shown(rival),
            shown(best),
        ));
    }
    Ok(readings.swap_remove(0))
}

/// Whether, after any more lines of title, all rows have the same number of cells, and several.
fn looks_like_table(rows: &[(usize, usize)]) -> bool {
    let table = &rows[rows.iter().take_while(|(cells, _)| *cells == 1).count()..];
    table.len() > 1 && 2 * table.len() >= rows.len() && table.iter().all(|(cells, _)| *cells == table[0].0)
}
