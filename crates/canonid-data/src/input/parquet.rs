//! Parquet files, as a stream of Arrow batches.

use std::{
    fmt,
    fs::File,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use arrow_schema::{DataType, FieldRef, Fields, Schema, TimeUnit};
use canonid::Quoted;
use parquet::arrow::{
    ProjectionMask,
    arrow_reader::{
        ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
    },
};

use super::Layout;
use crate::{Error, FileName, Result, chunk::Chunk, identify::Plan, pipeline::PIECE_BYTES};

/// Dictionary encoding can make rows far larger than the file says, so their number is capped too.
const MOST_BATCH_ROWS: u64 = 2048;

pub(crate) struct Reader {
    file: File,
    metadata: ArrowReaderMetadata,
    batches: Option<ParquetRecordBatchReader>,
    stored_bytes: u64,
}

/// The decoder panics on some damaged files, and its messages may quote their content.
fn guarded<T, E: fmt::Display>(name: &FileName, read: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let problem = match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the data is damaged".into(),
    };
    Err(Error::in_file(name, format_args!("cannot be read as Parquet: {}", Quoted::whole(&problem))))
}

impl Reader {
    pub(super) fn open(file: File, name: &FileName) -> Result<Self> {
        let metadata = guarded(name, || {
            let found = ArrowReaderMetadata::load(&file, ArrowReaderOptions::new())?;
            let is_from_spark = found.schema().metadata().contains_key("org.apache.spark.version");
            let fields: Fields = found.schema().fields().iter().map(|field| as_stored(field, is_from_spark)).collect();
            if fields == *found.schema().fields() {
                return Ok(found);
            }
            let schema = Arc::new(Schema::new_with_metadata(fields, found.schema().metadata().clone()));
            ArrowReaderMetadata::try_new(found.metadata().clone(), ArrowReaderOptions::new().with_schema(schema))
        })?;
        let stored_bytes = file.metadata().map_err(Error::io(name))?.len();
        Ok(Self { file, metadata, batches: None, stored_bytes })
    }

    pub(super) fn layout(&self) -> Layout {
        let first_column = self.metadata.metadata().row_groups().iter().flat_map(|group| group.columns()).next();
        let codec = first_column.map_or(parquet::basic::Compression::SNAPPY, |column| column.compression());
        Layout::Parquet { schema: self.metadata.schema().clone(), codec }
    }

    fn rows(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(1) as u64
    }

    fn start(&self, plan: &Plan) -> parquet::errors::Result<ParquetRecordBatchReader> {
        let groups = self.metadata.metadata().row_groups();
        let row_bytes = groups.iter().map(|group| group.total_byte_size() / group.num_rows().max(1)).max().unwrap_or(1);
        let batch_rows = (PIECE_BYTES as u64 / row_bytes.max(1) as u64).clamp(1, MOST_BATCH_ROWS);
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.try_clone()?, self.metadata.clone());
        let names: Vec<_> = self.metadata.schema().fields().iter().map(|field| field.name().as_str()).collect();
        let columns = if plan.keeps_rows { (0..names.len()).collect() } else { plan.columns(&names) };
        let projection = ProjectionMask::roots(builder.parquet_schema(), columns);
        builder.with_batch_size(batch_rows as usize).with_projection(projection).build()
    }

    pub(super) fn next(&mut self, plan: &Plan, chunk: &mut Chunk, name: &FileName) -> Result<Option<usize>> {
        chunk.is_first = self.batches.is_none();
        if chunk.is_first {
            self.batches = Some(guarded(name, || self.start(plan))?);
        }
        chunk.text.length = 0;
        chunk.batch = guarded(name, || self.batches.as_mut().and_then(Iterator::next).transpose())?;
        let Some(batch) = &chunk.batch else { return Ok(None) };
        chunk.stored_bytes = self.stored_bytes.saturating_mul(batch.num_rows() as u64) / self.rows();
        // String views share their page's buffer with many other batches.
        Ok(Some(batch.get_array_memory_size().min(16 * PIECE_BYTES)))
    }
}

/// Replaces the Arrow types that would not be written back as what the file holds.
fn as_stored(field: &FieldRef, is_from_spark: bool) -> FieldRef {
    let inner = |field| as_stored(field, is_from_spark);
    let data_type = match field.data_type() {
        // The writer would store this as a bare integer.
        DataType::Date64 => DataType::Date32,
        // Spark's INT96 is an instant in microseconds. As nanoseconds, years past 2262 would wrap around.
        DataType::Timestamp(TimeUnit::Nanosecond, None) if is_from_spark => {
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
        }
        DataType::List(item) => DataType::List(inner(item)),
        DataType::LargeList(item) => DataType::LargeList(inner(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(inner(item), *size),
        DataType::Map(entry, is_sorted) => DataType::Map(inner(entry), *is_sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
