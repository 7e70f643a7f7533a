//! Inputs whose rows are Arrow batches, and the Arrow IPC formats.

use std::{
    fmt,
    io::BufReader,
    panic::{AssertUnwindSafe, catch_unwind},
};

use arrow_array::RecordBatch;
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, SchemaRef};
use canonid::Quoted;

use super::{Format, parquet, stream::Stored};
use crate::{Error, FileName, Result, arrow::size::Pieces, chunk::Chunk};

pub(super) const FILE_MAGIC: &[u8] = b"ARRO";
pub(super) const STREAM_MAGIC: &[u8] = &[0xFF; 4];

#[derive(Clone, PartialEq)]
pub(crate) struct Table {
    pub container: Container,
    /// The types in which the rows are read.
    pub schema: SchemaRef,
}

impl Table {
    pub fn new(container: Container, schema: SchemaRef) -> Self {
        Self { container, schema }
    }
}

#[derive(Clone, PartialEq)]
pub(crate) enum Container {
    Parquet(parquet::Form),
    IpcFile,
    IpcStream,
    Memory,
}

/// The decoders panic on some damaged files, and their messages may quote the content.
pub(super) fn guarded<T, E: fmt::Display>(
    name: &FileName,
    format: Format,
    read: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    let problem = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the data is damaged".into(),
    };
    let format = if format == Format::Parquet { "Parquet" } else { "Arrow" };
    Err(Error::in_file(name, format_args!("cannot be read as {format}: {}", Quoted::whole(&problem))))
}

pub(super) fn read_ipc(stored: Stored, name: &FileName) -> Result<(Table, Batches)> {
    let size = stored.size.unwrap_or(0);
    if stored.starts_with(FILE_MAGIC) {
        let file = stored.into_file().map_err(Error::io(name))?;
        let reader = guarded(name, Format::Arrow, || FileReader::try_new_buffered(file, None))?;
        Ok((Table::new(Container::IpcFile, reader.schema()), Batches::new(reader, Format::Arrow, size)))
    } else if stored.starts_with(STREAM_MAGIC) {
        let reader = guarded(name, Format::Arrow, || StreamReader::try_new(BufReader::new(stored.into_bytes()), None))?;
        Ok((Table::new(Container::IpcStream, reader.schema()), Batches::new(reader, Format::Arrow, size)))
    } else {
        Err(Error::in_file(name, "this is no Arrow IPC file or stream; save a Feather 1 file again as Feather 2"))
    }
}

/// Batches of any size, to be cut into chunks.
pub(crate) struct Batches {
    source: Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>,
    format: Format,
    pieces: Option<Pieces>,
    /// The stored bytes that no chunk has accounted for.
    stored_bytes: u64,
    /// The rows that are left, if their number is known.
    rows: Option<u64>,
}

impl Batches {
    pub fn new(
        source: impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + 'static,
        format: Format,
        stored_bytes: u64,
    ) -> Self {
        Self { source: Box::new(source), format, pieces: None, stored_bytes, rows: None }
    }

    pub(super) fn with_rows(self, rows: u64) -> Self {
        Self { rows: Some(rows), ..self }
    }

    pub(super) fn next(&mut self, chunk: &mut Chunk, is_first: bool, name: &FileName) -> Result<Option<usize>> {
        loop {
            if let Some((batch, size)) = self.pieces.as_mut().and_then(Iterator::next) {
                let rows = batch.num_rows() as u64;
                (chunk.batch, chunk.text.length, chunk.is_first, chunk.is_last) = (Some(batch), 0, is_first, false);
                let share = self.rows.map(|left| self.stored_bytes.saturating_mul(rows) / left.max(1));
                chunk.stored_bytes = share.unwrap_or(size as u64).min(self.stored_bytes);
                self.rows = self.rows.map(|left| left.saturating_sub(rows));
                self.stored_bytes -= chunk.stored_bytes;
                return Ok(Some(size));
            }
            self.pieces = None;
            let Some(batch) = guarded(name, self.format, || self.source.next().transpose())? else { return Ok(None) };
            self.pieces = Some(Pieces::of(batch));
        }
    }
}
