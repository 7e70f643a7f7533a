//! Writing Parquet on all cores. The rows of a row group wait as Arrow arrays, and are then encoded one column
//! at a time: an encoder for every column at once would take more memory than a wide table's rows.

use std::{collections::VecDeque, io, sync::Arc};

use arrow_array::ArrayRef;
use arrow_schema::{Field, FieldRef, Schema, SchemaRef};
use parquet::{
    arrow::{
        ArrowSchemaConverter, add_encoded_arrow_schema_to_metadata,
        arrow_writer::{ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves},
    },
    basic::Type as Physical,
    errors::ParquetError,
    file::{
        metadata::{ColumnChunkMetaData, KeyValue},
        properties::WriterProperties,
        writer::SerializedFileWriter,
    },
    schema::types::{ColumnDescPtr, Type, TypePtr},
};

use super::{Crew, Output, crew::Task, rows::Taken};
use crate::{
    Error, FileName, Result,
    arrow::{layouts, size},
    input::parquet::{Form, types},
};

/// The size of a row group before encoding, unless the table is wide or long.
const GROUP_BYTES: usize = 8 << 20;
/// A wide table's groups grow until each column has this much, and a long one's double after so many groups.
const COLUMN_BYTES: usize = 32 << 10;
const GROUPS_OF_ONE_SIZE: usize = 256;
/// No group, and no set of more than one that is being encoded, is above this many times the output's buffer size.
const MOST_BUFFERS: usize = 512;
/// Columns are handed to a thread in runs of at least this size.
const TASK_BYTES: usize = 2 << 20;
/// What an array costs beyond its values.
const ARRAY_BYTES: usize = 200;

type Encoded = Result<Vec<ArrowColumnChunk>, ParquetError>;

pub(crate) struct ParquetWriter {
    file: SerializedFileWriter<Output>,
    name: FileName,
    crew: Arc<Crew>,
    schema: SchemaRef,
    compact: SchemaRef,
    /// The next row group.
    columns: Vec<Column>,
    bytes: usize,
    most_bytes: usize,
    /// The groups that are being encoded, and their sizes.
    groups: VecDeque<(Vec<Task<Encoded>>, usize)>,
}

struct Column {
    field: FieldRef,
    stored_as: TypePtr,
    arrays: Vec<ArrayRef>,
    bytes: usize,
}

impl ParquetWriter {
    /// `declared` is the schema that the file is to ask Arrow's readers for.
    pub(super) fn new(
        output: Output,
        schema: SchemaRef,
        declared: Option<SchemaRef>,
        form: &Form,
        crew: &Arc<Crew>,
    ) -> Result<Self> {
        let (name, most_bytes) = (output.name().clone(), output.writer.capacity() * MOST_BUFFERS);
        let mut pairs: Vec<_> =
            schema.metadata().iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
        pairs.sort_by(|a, b| a.key.cmp(&b.key));
        let mut properties =
            WriterProperties::builder().set_compression(form.codec).set_key_value_metadata(Some(pairs)).build();
        declared.iter().for_each(|declared| add_encoded_arrow_schema_to_metadata(declared, &mut properties));
        let start = || {
            let plain = ArrowSchemaConverter::new().convert(&schema)?.root_schema_ptr();
            let file = SerializedFileWriter::new(
                output,
                types::annotated(&plain, &form.annotations, true)?,
                properties.into(),
            )?;
            Ok((file, types::annotated(&plain, &form.annotations, false)?))
        };
        let (file, encoded_as) = start().map_err(error(&name))?;
        let columns = schema
            .fields()
            .iter()
            .zip(encoded_as.get_fields())
            .map(|(field, stored_as)| Column::new(field, stored_as))
            .collect();
        let (crew, compact) = (Arc::clone(crew), layouts::without_views(&schema));
        Ok(Self { file, name, crew, schema, compact, columns, bytes: 0, most_bytes, groups: VecDeque::new() })
    }

    pub(super) fn columns(&self) -> usize {
        self.columns.len()
    }

    pub(super) fn write(&mut self, taken: &Taken) -> Result<()> {
        let schema = if taken.is_dense { &self.schema } else { &self.compact };
        let (_, arrays, rows) = layouts::conformed(&taken.columns, taken.rows, schema)?.into_parts();
        for (column, array) in self.columns.iter_mut().zip(arrays) {
            let bytes = size::bytes(&array, 0..rows) + ARRAY_BYTES;
            (column.bytes, self.bytes) = (column.bytes + bytes, self.bytes + bytes);
            column.arrays.push(array);
        }
        let doublings = ((self.file.flushed_row_groups().len() + self.groups.len()) / GROUPS_OF_ONE_SIZE).min(3);
        let wanted = (GROUP_BYTES << doublings).max(self.file.schema_descr().num_columns() * COLUMN_BYTES);
        if self.bytes >= wanted.min(self.most_bytes) {
            self.start_group(false);
        }
        self.write_groups(self.most_bytes).map_err(error(&self.name))
    }

    fn start_group(&mut self, is_last: bool) {
        let (mut tasks, mut run, mut run_bytes) = (Vec::new(), Vec::new(), 0);
        let count = self.columns.len();
        for (at, column) in self.columns.iter_mut().enumerate() {
            run_bytes += column.bytes;
            run.push(std::mem::replace(column, Column::new(&column.field, &column.stored_as)));
            if run_bytes >= TASK_BYTES || at + 1 == count {
                let (run, properties) = (std::mem::take(&mut run), Arc::clone(self.file.properties()));
                let encode = move || {
                    let mut chunks = Vec::new();
                    run.into_iter().try_for_each(|column| column.encode(&properties, &mut chunks)).map(|()| chunks)
                };
                // A small output starts no thread.
                tasks.push(if is_last && at + 1 == count { Task::done(encode()) } else { self.crew.start(encode) });
                run_bytes = 0;
            }
        }
        self.groups.push_back((tasks, std::mem::take(&mut self.bytes)));
    }

    /// Writes the groups that are done, and waits until those that are left have less than `most_bytes`.
    fn write_groups(&mut self, most_bytes: usize) -> Result<(), ParquetError> {
        while let bytes = self.groups.iter().map(|(_, bytes)| bytes).sum::<usize>()
            && let Some((tasks, _)) =
                self.groups.pop_front_if(|(tasks, _)| bytes >= most_bytes || tasks.iter_mut().all(Task::is_done))
        {
            let mut leaves = self.file.schema_descr().columns().to_vec().into_iter();
            let mut group = self.file.next_row_group()?;
            for task in tasks {
                for (mut chunk, leaf) in task.wait()??.into_iter().zip(&mut leaves) {
                    if leaf.physical_type() == Physical::INT96 {
                        relabel(&mut chunk, leaf)?;
                    }
                    chunk.append_to_row_group(&mut group)?;
                }
            }
            group.close()?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Output> {
        if self.bytes > 0 {
            self.start_group(true);
        }
        self.write_groups(0).and_then(|()| self.file.into_inner()).map_err(error(&self.name))
    }
}

impl Column {
    fn new(field: &FieldRef, stored_as: &TypePtr) -> Self {
        Self { field: Arc::clone(field), stored_as: Arc::clone(stored_as), arrays: Vec::new(), bytes: 0 }
    }

    /// Appends a chunk for each leaf. Encoders are only to be had for a whole file, so this column gets one of its own.
    fn encode(
        self,
        properties: &Arc<WriterProperties>,
        chunks: &mut Vec<ArrowColumnChunk>,
    ) -> Result<(), ParquetError> {
        let root = Type::group_type_builder("schema").with_fields(vec![self.stored_as]).build()?;
        let file = SerializedFileWriter::new(io::sink(), root.into(), Arc::clone(properties))?;
        let schema = Arc::new(Schema::new([Arc::clone(&self.field)]));
        let mut encoders = ArrowRowGroupWriterFactory::try_new(&file, schema)?.create_column_writers(0)?;
        for array in self.arrays {
            let field = Field::new(self.field.name(), array.data_type().clone(), self.field.is_nullable());
            encoders
                .iter_mut()
                .zip(compute_leaves(&field, &array)?)
                .try_for_each(|(encoder, leaf)| encoder.write(&leaf))?;
        }
        encoders.into_iter().try_for_each(|encoder| encoder.close().map(|chunk| chunks.push(chunk)))
    }
}

/// Declares a chunk of 12-byte values to be INT96, whose pages are the same. Its order is not, so statistics go.
fn relabel(chunk: &mut ArrowColumnChunk, leaf: ColumnDescPtr) -> Result<(), ParquetError> {
    let closed = chunk.close_mut();
    let old = &closed.metadata;
    closed.metadata = ColumnChunkMetaData::builder(leaf)
        .set_compression(old.compression())
        .set_encodings_mask(*old.encodings_mask())
        .set_total_compressed_size(old.compressed_size())
        .set_total_uncompressed_size(old.uncompressed_size())
        .set_num_values(old.num_values())
        .set_data_page_offset(old.data_page_offset())
        .set_dictionary_page_offset(old.dictionary_page_offset())
        .build()?;
    closed.column_index = None;
    Ok(())
}

/// Unwraps an I/O error, so that a closed pipe is still seen for what it is.
fn error(name: &FileName) -> impl Fn(ParquetError) -> Error {
    move |error| {
        Error::io(name)(match error {
            ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
            other => io::Error::other(other),
        })
    }
}
