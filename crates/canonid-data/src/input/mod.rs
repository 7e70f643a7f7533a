//! Opening a file, telling its format, and cutting it into chunks of whole rows.

pub(crate) mod csv;
mod decode;
mod document;
mod file;
mod folder;
mod hints;
mod json_array;
mod json_lines;
mod options;
pub(crate) mod parquet;
mod rows_at;
mod source;
mod stream;
pub(crate) mod table;

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use arrow_array::RecordBatch;
pub use decode::Encoding;
pub(crate) use file::Stamp;
pub(crate) use folder::Finder;
pub(crate) use json_lines::push_on_one_line;
pub use options::{Compression, Format, ReadOptions};
pub(crate) use options::{OTHER_PACKINGS, has_extension, named_by};
pub use source::Source;
pub(crate) use source::{Entry, Origin};
use stream::{Stored, Text};
use table::{Batches, Container, Table};

use crate::{
    Error, FileName, Result, arrow,
    chunk::Chunk,
    identify::{Identifier, Plan},
    pipeline::lock,
};

/// The most bytes that one row of a text file may have, after decompression.
pub const MAX_ROW_BYTES: usize = 2 << 30;

pub(crate) const BOM: &[u8] = "\u{feff}".as_bytes();

/// How rows lie in a file.
#[derive(Clone, PartialEq)]
pub(crate) enum Layout {
    JsonLines,
    JsonArray,
    /// The values at a path in a JSON document. Their chunks are JSON lines.
    InnerRows,
    Csv(csv::Header),
    Table(Table),
}

impl Layout {
    pub fn has_lines(&self) -> bool {
        !matches!(self, Self::InnerRows | Self::Table(_))
    }

    pub fn numbers_rows(&self) -> bool {
        !matches!(self, Self::JsonLines | Self::Csv(_))
    }

    pub fn lines_before_rows(&self) -> u64 {
        if let Self::Csv(header) = self { header.lines.into() } else { 0 }
    }

    pub fn is_json(&self) -> bool {
        matches!(self, Self::JsonLines | Self::JsonArray | Self::InnerRows)
    }

    pub fn is_in_memory(&self) -> bool {
        matches!(self, Self::Table(Table { container: Container::Memory, .. }))
    }

    /// Whether the two formats can hold the same types of value.
    pub fn has_types_of(&self, other: &Self) -> bool {
        self.is_json() && other.is_json() || std::mem::discriminant(self) == std::mem::discriminant(other)
    }

    pub fn format(&self) -> Format {
        match self {
            Self::JsonLines | Self::InnerRows => Format::Jsonl,
            Self::JsonArray => Format::Json,
            Self::Csv(header) if header.dialect.delimiter == b'\t' => Format::Tsv,
            Self::Csv(_) => Format::Csv,
            Self::Table(Table { container: Container::Parquet(_), .. }) => Format::Parquet,
            Self::Table(_) => Format::Arrow,
        }
    }

    pub fn columns(&self) -> Vec<&str> {
        match self {
            Self::Csv(header) => header.names.iter().map(|name| name.as_deref().unwrap_or_default()).collect(),
            Self::Table(table) => table.schema.fields().iter().map(|field| field.name().as_str()).collect(),
            _ => Vec::new(),
        }
    }
}

/// What a job does with its inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// It takes each JSON value as it stands, even an array that is the whole file.
    Values,
    Rows,
    /// It reads the rows a second time, so a pipe is copied into a temporary file.
    RowsTwice,
}

/// What is known of a file before its rows are read.
pub(crate) struct Input {
    pub path: PathBuf,
    pub name: FileName,
    pub origin: Origin,
    pub layout: Layout,
    pub compression: Compression,
    pub encoding: Encoding,
    pub has_bom: bool,
    /// A CSV's header line as the file has it, in an encoding that spells some characters in two ways.
    pub encoded_header: Vec<u8>,
    /// The file holds nothing, not even a header, so it fits in with any other.
    pub is_blank: bool,
    pub can_reopen: bool,
    pub stored_bytes: Option<u64>,
    /// The state of a regular file just before it was first read.
    pub stamp: Option<Stamp>,
    /// What is read in place of the path.
    copy: Option<Arc<File>>,
    given_format: Option<Format>,
    /// What an option, or else the file's name, says.
    stated_format: Option<Format>,
    takes_array_as_rows: bool,
}

pub(crate) enum Reader {
    Text(Text),
    Batches(Batches),
    Parquet(parquet::Footer),
}

impl Input {
    pub fn open(Entry { path, origin }: Entry, options: &ReadOptions, access: Access) -> Result<(Self, Reader)> {
        let name = FileName::new(&path, "standard input");
        let is_file = !matches!(origin, Origin::Memory(..));
        let stamp = is_file.then(|| Stamp::of_input(&path)).flatten();
        let mut copy = None;
        if is_file && access == Access::RowsTwice && (path == Path::new("-") || stamp.is_none()) {
            let copied =
                if path == Path::new("-") { file::spool(io::stdin()) } else { File::open(&path).and_then(file::spool) };
            copy = Some(copied.map_err(Error::io(&name))?);
        }
        let mut input = Self {
            stated_format: options.format.or(named_by(&path).0),
            path,
            name,
            origin,
            layout: Layout::JsonLines,
            compression: Compression::None,
            encoding: Encoding::default(),
            has_bom: false,
            encoded_header: Vec::new(),
            is_blank: false,
            can_reopen: true,
            stored_bytes: Some(0),
            stamp,
            copy,
            given_format: options.format,
            takes_array_as_rows: access != Access::Values,
        };
        let reader = input.start(options)?;
        Ok((input, reader))
    }

    /// Finds the layout and the other facts about the content.
    fn start(&mut self, options: &ReadOptions) -> Result<Reader> {
        let name = &self.name;
        if let Origin::Memory(schema, batches) = &self.origin {
            self.layout = Layout::Table(Table::new(Container::Memory, schema.clone()));
            let batches: Vec<RecordBatch> = batches.to_vec();
            return Ok(Reader::Batches(Batches::new(batches.into_iter().map(Ok), Format::Arrow, 0)));
        }
        let stored = Stored::open(&self.path, self.copy.clone()).map_err(Error::io(name))?;
        (self.compression, self.can_reopen, self.stored_bytes) =
            (stored.compression, stored.size.is_some(), stored.size);
        let may_be_table = !matches!(self.stated_format, Some(Format::Csv | Format::Tsv));
        let is_stated =
            |format| options.format == Some(format) || self.stated_format == Some(format) && !stored.may_be_json();
        let is_arrow = stored.starts_with(table::STREAM_MAGIC) || may_be_table && stored.starts_with(table::FILE_MAGIC);
        let (table, reader) = if may_be_table && stored.starts_with(b"PAR1") || !is_arrow && is_stated(Format::Parquet)
        {
            let (table, footer) = parquet::Footer::read(stored.into_file().map_err(Error::io(name))?, name)?;
            (table, Reader::Parquet(footer))
        } else if is_arrow || is_stated(Format::Arrow) {
            let (table, batches) = table::read_ipc(stored, name)?;
            (table, Reader::Batches(batches))
        } else {
            let mut text;
            (text, self.encoding, self.has_bom) = stored.into_text(options.encoding).map_err(Error::io(name))?;
            self.layout = self.text_layout(&mut text, options)?;
            return Ok(Reader::Text(text));
        };
        self.layout = Layout::Table(table);
        Ok(reader)
    }

    fn text_layout(&mut self, text: &mut Text, options: &ReadOptions) -> Result<Layout> {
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
        if start.starts_with(b"version https://git-lfs") {
            return Err(refuse("this is a Git LFS pointer, not the data; run git lfs pull"));
        }
        let start = start.trim_ascii_start();
        self.is_blank = start.is_empty() && is_all;
        let (is_array, is_object) = (start.starts_with(b"["), start.starts_with(b"{"));
        let is_json = options.format.is_none() && json_lines::starts_with_object(start);
        let is_named = options.format.is_some();
        let layout = match format {
            Some(format @ (Format::Csv | Format::Tsv)) if !is_json => {
                let header = text.look_ahead(|head, is_all| csv::Header::read(head, is_all, format, options));
                let header = header.map_err(Error::io(&self.name))?.map_err(|problem| refuse(&problem))?;
                text.skip(header.length - header.line.len());
                self.encoded_header = text.skip(header.line.len());
                Layout::Csv(header)
            }
            _ if (is_array || is_object)
                && let Some(path) = &options.rows_at
                && text
                    .look_ahead(|head, is_all| rows_at::applies(path, head, is_all, format == Some(Format::Jsonl)))
                    .map_err(Error::io(&self.name))? =>
            {
                text.keep_rows_at(path);
                (self.encoding, self.has_bom) = (Encoding::default(), false);
                Layout::InnerRows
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
        Ok(layout)
    }

    fn reopen(&self, options: &ReadOptions) -> Result<Reader> {
        let mut again = Self {
            path: self.path.clone(),
            name: self.name.clone(),
            origin: self.origin.clone(),
            layout: Layout::JsonLines,
            encoded_header: Vec::new(),
            copy: self.copy.clone(),
            ..*self
        };
        let reader = again.start(options)?;
        if again.layout == self.layout { Ok(reader) } else { Err(self.changed()) }
    }

    fn changed(&self) -> Error {
        Error::in_file(&self.name, "the file changed while the job ran")
    }

    /// Refuses a file that another program has written to since it was first opened.
    pub fn check_unchanged(&self) -> Result<()> {
        let is_same = self.stamp.is_none() || self.copy.is_some() || self.stamp == Stamp::of_input(&self.path);
        if is_same { Ok(()) } else { Err(self.changed()) }
    }

    /// The parts that can be read side by side, in order. Each fills a chunk with its next rows and returns
    /// their size in bytes, or nothing at its end. The file is opened again if `opened` is absent.
    pub fn parts<'a>(
        &'a self,
        opened: Option<Reader>,
        options: &'a ReadOptions,
        plan: &'a Plan,
    ) -> impl Iterator<Item = impl FnMut(&mut Chunk) -> Result<Option<usize>> + Send + 'a> + Send {
        let groups = match &self.layout {
            Layout::Table(Table { container: Container::Parquet(form), .. }) => &form.parts[..],
            _ => std::slice::from_ref(&(0..0)),
        };
        let shared = Arc::new(Mutex::new(opened));
        groups.iter().map(move |groups| {
            let (shared, mut reader) = (Arc::clone(&shared), None);
            move |chunk: &mut Chunk| {
                let is_first = reader.is_none() && groups.start == 0;
                loop {
                    match &mut reader {
                        Some(Reader::Text(text)) => return self.next_text(text, chunk),
                        Some(Reader::Batches(batches)) => return batches.next(chunk, is_first, &self.name),
                        Some(Reader::Parquet(footer)) => {
                            reader = Some(Reader::Batches(footer.batches(groups.clone(), plan, &self.name)?));
                        }
                        None => {
                            let mut shared = lock(&shared);
                            reader = Some(shared.take().map_or_else(|| self.reopen(options), Ok)?);
                            if let Some(Reader::Parquet(footer)) = &reader {
                                *shared = Some(Reader::Parquet(footer.clone()));
                            }
                        }
                    }
                }
            }
        })
    }

    fn next_text(&self, text: &mut Text, chunk: &mut Chunk) -> Result<Option<usize>> {
        match &self.layout {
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
        .map_err(Error::io(&self.name))
    }

    pub fn identify_rows(&self, chunk: &mut Chunk, identifier: &mut Identifier) {
        identifier.fill(chunk, |Chunk { text, batch, is_first, is_last, .. }, identifier| match &self.layout {
            Layout::JsonLines | Layout::InnerRows => json_lines::identify_rows(text.bytes(), identifier),
            Layout::JsonArray => json_array::identify_rows(text.bytes(), *is_first, *is_last, identifier),
            Layout::Csv(header) => header.identify_rows(text.bytes(), identifier),
            Layout::Table(_) => batch.iter().for_each(|batch| arrow::identify_rows(batch, identifier)),
        });
        let text = chunk.text.bytes();
        if chunk.is_first
            && chunk.found.rows() == 1
            && let Some(fewest) = self.fewest_inner_rows(text)
        {
            chunk.found.inner_rows = document::paths_to_rows(text, fewest);
        }
    }
}
