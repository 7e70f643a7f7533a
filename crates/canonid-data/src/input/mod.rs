//! Opening a file, telling its format, and cutting it into chunks of whole rows.

pub(crate) mod csv;
mod decode;
mod json_array;
mod json_lines;
mod options;
pub(crate) mod parquet;
mod stream;

use std::path::{Path, PathBuf};

use arrow_schema::SchemaRef;
use canonid::ErrorKind;
pub use decode::Encoding;
pub(crate) use options::named_by;
pub use options::{Compression, Format, ReadOptions};
use stream::{Stored, Text};

use crate::{
    Error, FileName, Result, arrow,
    chunk::{Chunk, Fault},
    identify::{Identifier, Plan},
};

/// The most bytes that one row of a text file may have, after decompression.
pub const MAX_ROW_BYTES: usize = 2 << 30;

const ROWS_HINT: &str = "--rows reads an array's elements as rows";

pub(crate) const BOM: &[u8] = "\u{feff}".as_bytes();

/// How rows lie in a file.
#[derive(Clone, PartialEq)]
pub(crate) enum Layout {
    JsonLines,
    JsonArray,
    Csv(csv::Header),
    Parquet { schema: SchemaRef, codec: ::parquet::basic::Compression },
}

impl Layout {
    pub fn has_lines(&self) -> bool {
        !matches!(self, Self::Parquet { .. })
    }

    pub fn numbers_rows(&self) -> bool {
        matches!(self, Self::JsonArray | Self::Parquet { .. })
    }

    pub fn lines_before_rows(&self) -> u64 {
        if let Self::Csv(header) = self { header.lines.into() } else { 0 }
    }

    /// Whether the two formats can hold the same types of value.
    pub fn has_types_of(&self, other: &Self) -> bool {
        let is_json = |layout: &Self| matches!(layout, Self::JsonLines | Self::JsonArray);
        is_json(self) && is_json(other) || std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    pub fn format(&self) -> Format {
        match self {
            Self::JsonLines => Format::Jsonl,
            Self::JsonArray => Format::Json,
            Self::Csv(header) if header.dialect.delimiter == b'\t' => Format::Tsv,
            Self::Csv(_) => Format::Csv,
            Self::Parquet { .. } => Format::Parquet,
        }
    }
}

/// What is known of a file before its rows are read.
pub(crate) struct Input {
    pub path: PathBuf,
    pub name: FileName,
    pub layout: Layout,
    pub compression: Compression,
    pub encoding: Encoding,
    pub has_bom: bool,
    /// The file holds nothing, not even a header, so it fits in with any other.
    pub is_blank: bool,
    pub can_reopen: bool,
    pub stored_bytes: Option<u64>,
    /// What an option, or else the file's name, says.
    stated_format: Option<Format>,
    takes_array_as_rows: bool,
}

pub(crate) enum Reader {
    Text(Text),
    Parquet(Box<parquet::Reader>),
}

impl Input {
    /// `rows` says whether the elements of a top-level JSON array are the rows.
    pub fn open(path: &Path, options: &ReadOptions, rows: bool) -> Result<(Self, Reader)> {
        let name = FileName::new(path, "standard input");
        let format = options.format.or(named_by(path).0);
        let stored = Stored::open(path).map_err(Error::io(&name))?;
        let mut input = Self {
            path: path.to_owned(),
            name: name.clone(),
            layout: Layout::JsonLines,
            compression: stored.compression,
            encoding: Encoding::default(),
            has_bom: false,
            is_blank: false,
            can_reopen: stored.size.is_some(),
            stored_bytes: stored.size,
            stated_format: format,
            takes_array_as_rows: rows,
        };
        let is_parquet = stored.starts_with(b"PAR1") && !matches!(format, Some(Format::Csv | Format::Tsv));
        if is_parquet
            || options.format == Some(Format::Parquet)
            || format == Some(Format::Parquet) && !stored.may_be_json()
        {
            let reader = parquet::Reader::open(stored.into_file().map_err(Error::io(&name))?, &name)?;
            input.layout = reader.layout();
            return Ok((input, Reader::Parquet(reader.into())));
        }
        let mut text;
        (text, input.encoding, input.has_bom) = stored.into_text(options.encoding).map_err(Error::io(&name))?;
        (input.layout, input.is_blank) = input.text_layout(&mut text, options)?;
        Ok((input, Reader::Text(text)))
    }

    fn text_layout(&self, text: &mut Text, options: &ReadOptions) -> Result<(Layout, bool)> {
        let format = self.stated_format;
        let refuse = |problem: &str| Error::in_file(&self.name, problem);
        let (start, is_all) = text.start().map_err(Error::io(&self.name))?;
        if start.starts_with(b"PK\x03\x04") || start.iter().take(4).any(|&byte| byte == 0) {
            return Err(refuse(
                "this is not text; save a spreadsheet as CSV, unpack an archive, or pass --encoding utf-16le \
                 or utf-16be for UTF-16 without a byte order mark",
            ));
        }
        if matches!(start, [b'B', b'Z', b'h', b'1'..=b'9', ..] | [0xFD, b'7', b'z', b'X', ..]) {
            return Err(refuse("this is bzip2 or xz, and only gzip and zstd are read; pipe it through bzcat or xzcat"));
        }
        let start = start.trim_ascii_start();
        let (is_blank, is_array) = (start.is_empty() && is_all, start.starts_with(b"["));
        let is_json = options.format.is_none() && json_lines::starts_with_object(start);
        let is_named = options.format.is_some();
        let layout = match format {
            Some(format @ (Format::Csv | Format::Tsv)) if !is_json => {
                let header = text.look_ahead(|head, is_all| csv::Header::read(head, is_all, format, options));
                let header = header.map_err(Error::io(&self.name))?.map_err(|problem| refuse(&problem))?;
                text.skip(header.length);
                Layout::Csv(header)
            }
            _ if !is_array => Layout::JsonLines,
            Some(Format::Json) if is_named => Layout::JsonArray,
            Some(Format::Jsonl) if is_named => Layout::JsonLines,
            _ if !self.takes_array_as_rows => Layout::JsonLines,
            _ => match (text.look_ahead(json_array::outline).map_err(Error::io(&self.name))?, format) {
                (json_array::Outline::ManyLines, Some(Format::Jsonl)) => {
                    return Err(refuse(
                        "the name says JSONL, but the file holds one array over many lines; pass --format json \
                         if its elements are the rows, or --format jsonl if it is one row",
                    ));
                }
                (json_array::Outline::SeveralValues, _) | (_, Some(Format::Jsonl)) => Layout::JsonLines,
                _ => Layout::JsonArray,
            },
        };
        Ok((layout, is_blank))
    }

    pub fn reopen(&self, options: &ReadOptions) -> Result<Reader> {
        let (input, reader) = Self::open(&self.path, options, self.takes_array_as_rows)?;
        if input.layout == self.layout {
            Ok(reader)
        } else {
            Err(Error::in_file(&self.name, "the file changed while the job ran"))
        }
    }

    pub fn identify_rows(&self, chunk: &mut Chunk, identifier: &mut Identifier) {
        let Chunk { text, batch, found, is_first, is_last, .. } = chunk;
        identifier.fill(found, |identifier| match &self.layout {
            Layout::JsonLines => json_lines::identify_rows(text.bytes(), identifier),
            Layout::JsonArray => json_array::identify_rows(text.bytes(), *is_first, *is_last, identifier),
            Layout::Csv(header) => header.identify_rows(text.bytes(), identifier),
            Layout::Parquet { .. } => batch.iter().for_each(|batch| arrow::identify_rows(batch, identifier)),
        });
    }

    /// Whether this row would be the file's array of rows, if no other text stood around it.
    pub fn may_be_array_of_rows(&self, row: &[u8]) -> bool {
        self.takes_array_as_rows && self.is_unsplit_array(row)
    }

    fn is_unsplit_array(&self, row: &[u8]) -> bool {
        self.layout == Layout::JsonLines
            && self.stated_format != Some(Format::Jsonl)
            && row.trim_ascii_start().starts_with(b"[")
    }

    /// `row` counts from 1, and `text` is that of the fault's chunk.
    pub fn hint(&self, fault: &Fault, row: u64, text: &[u8]) -> Option<&'static str> {
        match fault.cause.kind() {
            ErrorKind::InvalidUtf8 => Some("or name the file's encoding, such as --encoding windows-1252"),
            ErrorKind::Syntax(_) => {
                let offset = fault.span.start as usize + fault.cause.position().map_or(0, |position| position.offset);
                let may_be_table = self.stated_format.is_none() && row == 1;
                let (before, rest) = text.split_at_checked(offset)?;
                common_slip(before, rest)
                    .or(may_be_table.then_some("if the input is not JSON, pass --format csv or --format tsv"))
            }
            ErrorKind::TooLarge if self.layout == Layout::JsonLines => Some(ROWS_HINT),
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

impl Reader {
    /// Fills `chunk` with the next rows and returns their size in bytes, or nothing at the end.
    pub fn next(&mut self, input: &Input, plan: &Plan, chunk: &mut Chunk) -> Result<Option<usize>> {
        let text = match self {
            Self::Parquet(reader) => return reader.next(plan, chunk, &input.name),
            Self::Text(text) => text,
        };
        match &input.layout {
            Layout::Csv(header) => text.next(chunk, |bytes, _| header.dialect.last_boundary(bytes)),
            Layout::JsonArray => {
                let mut nesting = json_array::Nesting::at_chunk_start(text.is_at_start());
                text.next(chunk, |bytes, _| nesting.last_boundary(bytes))
            }
            _ => {
                let mut searched = 0;
                text.next(chunk, |bytes, is_waiting| json_lines::last_boundary(bytes, &mut searched, is_waiting))
            }
        }
        .map_err(Error::io(&input.name))
    }
}
