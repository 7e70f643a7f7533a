//! CSV and TSV. A row is an object of strings: no cell is ever given a type.

mod first_line;
mod header;
mod records;

use canonid::{ErrorKind, Shape};
use header::HEADER_LINE_HINT;
pub(crate) use header::Header;
use records::{Cell, is_blank};

use super::json_lines::valid_prefix;
use crate::{chunk::Fault, error::invalid, identify::Identifier};

impl Header {
    pub(super) fn identify_rows(&self, bytes: &[u8], identifier: &mut Identifier) {
        let (positions, names): (Vec<_>, Vec<_>) =
            self.names.iter().enumerate().filter_map(|(position, name)| Some((position, name.as_deref()?))).unzip();
        let used = identifier.plan.columns(&names);
        identifier.expect_columns(&names);
        let shape = Shape::new(identifier.plan.profile, used.iter().map(|&column| names[column]));
        let is_all_named = names.len() == self.names.len();
        let (mut valid, mut valid_start) = (valid_prefix(bytes), 0);
        let (mut cells, mut scratch, mut start) = (Vec::new(), String::new(), 0);
        while start < bytes.len() {
            let record = self.dialect.record(bytes, start, &mut cells);
            let span = identifier.span(start, record.end, identifier.found.lines);
            identifier.found.lines += record.lines;
            if record.bad_quote.is_some() || !is_blank(bytes, &cells) {
                if start >= valid_start + valid.len() {
                    (valid, valid_start) = (valid_prefix(&bytes[start..]), start);
                }
                let outcome = identifier.identify(|writer| {
                    if let Some(bad_quote) = record.bad_quote {
                        return Err(invalid(bad_quote.message()));
                    }
                    if record.end > valid_start + valid.len() {
                        return Err(self.not_utf8(&cells, valid_start + valid.len()));
                    }
                    if !is_all_named || cells.len() != names.len() {
                        self.check_cells(&cells)?;
                    }
                    writer.object(shape.as_ref().map_err(Clone::clone)?, |writer, index| {
                        writer.string(cells[positions[used[index]]].text(valid, valid_start, &mut scratch))
                    })
                });
                match outcome {
                    Ok(()) => identifier.accept(span),
                    Err(cause) => {
                        // A stray quotation mark that reaches over a line end may have swallowed good rows.
                        let is_fatal = record.bad_quote.is_some() && record.lines > u32::from(record.has_line_end);
                        if !identifier.reject(Fault { is_fatal, ..Fault::new(span, cause) }) {
                            return;
                        }
                    }
                }
            }
            start = record.end;
        }
    }

    /// Every named column needs a cell, and every other cell must be empty.
    fn check_cells(&self, cells: &[Cell]) -> canonid::Result<()> {
        let (found, wanted) = (cells.len(), self.names.len());
        if let Some(name) = self.names.iter().skip(found).flatten().next() {
            return Err(invalid(format!("the row ends after {found} of the header's {wanted} cells")).under_key(name));
        }
        let is_stray =
            |&column: &usize| !cells[column].is_empty() && self.names.get(column).is_none_or(Option::is_none);
        match (0..found).find(is_stray) {
            None => Ok(()),
            Some(column) if column >= wanted => Err(invalid(format!(
                "the row has {found} cells and the header has {wanted}; put quotation marks around a cell that \
                 holds the delimiter, or, {HEADER_LINE_HINT}"
            ))),
            Some(column) => Err(invalid(format!(
                "column {} has a value but no name; name the columns with --columns, or, {HEADER_LINE_HINT}",
                column + 1
            ))),
        }
    }

    #[cold]
    fn not_utf8(&self, cells: &[Cell], offset: usize) -> canonid::Error {
        let name =
            cells.iter().zip(&self.names).find(|(cell, _)| offset < cell.end).and_then(|(_, name)| name.as_deref());
        name.into_iter().fold(ErrorKind::InvalidUtf8.into(), canonid::Error::under_key)
    }

    /// Returns a function that appends a record with one more cell, right after the header's last column.
    pub fn cell_adder(&self) -> impl FnMut(&[u8], &[u8], &mut Vec<u8>) {
        let mut cells = Vec::new();
        move |record, cell, out| {
            self.dialect.record(record, 0, &mut cells);
            let end_of = |cell: &Cell| cell.end + usize::from(cell.is_quoted);
            let kept = &cells[..cells.len().min(self.names.len())];
            out.extend_from_slice(&record[..kept.last().map_or(0, end_of)]);
            out.extend(std::iter::repeat_n(self.dialect.delimiter, self.names.len() - kept.len() + 1));
            out.extend(self.dialect.is_padded.then_some(b' '));
            out.extend_from_slice(cell);
            out.extend_from_slice(&record[cells.last().map_or(0, end_of)..]);
        }
    }

    /// The header with one more column.
    pub fn with_column(&self, name: &str) -> Self {
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        let cell = if is_plain || !self.dialect.has_quotes {
            name.into()
        } else {
            format!("\"{}\"", name.replace('"', "\"\""))
        };
        let mut line = Vec::new();
        if !self.line.is_empty() {
            self.cell_adder()(&self.line, cell.as_bytes(), &mut line);
        }
        Self { line, ..self.clone() }
    }
}
