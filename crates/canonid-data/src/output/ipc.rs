//! Writing Arrow IPC files and streams.

use std::io;

use arrow_ipc::writer::{FileWriter, StreamWriter};
use arrow_schema::{ArrowError, SchemaRef};

use super::{Output, rows::Taken};
use crate::{
    Error, FileName, Result,
    arrow::layouts,
    input::{
        has_extension,
        table::{Container, Table},
    },
};

pub(crate) struct IpcWriter {
    writer: Writer,
    name: FileName,
    schema: SchemaRef,
    compact: SchemaRef,
}

enum Writer {
    File(FileWriter<Output>),
    Stream(StreamWriter<Output>),
}

impl IpcWriter {
    /// `.feather` is a file and `.arrows` a stream. Any other name gets what the first input is.
    pub(super) fn new(output: Output, mut schema: SchemaRef, inputs: &[&Table]) -> Result<Self> {
        let name = output.name().clone();
        let is_named = |extension| has_extension(name.as_str().as_ref(), &[extension]);
        let starts_with_file = inputs.first().is_some_and(|first| first.container == Container::IpcFile);
        let writer = if is_named("feather") || starts_with_file && !is_named("arrows") {
            // A file has room for only one dictionary for each column.
            if !starts_with_file || inputs.len() > 1 {
                schema = layouts::without_dictionaries(&schema);
            }
            FileWriter::try_new(output, &schema).map(Writer::File)
        } else {
            StreamWriter::try_new(output, &schema).map(Writer::Stream)
        };
        Ok(Self { writer: writer.map_err(error(&name))?, compact: layouts::without_views(&schema), schema, name })
    }

    pub(super) fn columns(&self) -> usize {
        self.schema.fields().len()
    }

    pub(super) fn write(&mut self, taken: &Taken) -> Result<()> {
        // Views would be written with all the buffers that they point into.
        let compact = layouts::conformed(&taken.columns, taken.rows, &self.compact)?;
        let batch = layouts::conformed(compact.columns(), taken.rows, &self.schema)?;
        match &mut self.writer {
            Writer::File(writer) => writer.write(&batch),
            Writer::Stream(writer) => writer.write(&batch),
        }
        .map_err(error(&self.name))
    }

    pub(super) fn finish(self) -> Result<Output> {
        match self.writer {
            Writer::File(writer) => writer.into_inner(),
            Writer::Stream(writer) => writer.into_inner(),
        }
        .map_err(error(&self.name))
    }
}

/// Unwraps an I/O error, so that a closed pipe is still seen for what it is.
fn error(name: &FileName) -> impl Fn(ArrowError) -> Error {
    move |error| {
        Error::io(name)(if let ArrowError::IoError(_, cause) = error { cause } else { io::Error::other(error) })
    }
}
