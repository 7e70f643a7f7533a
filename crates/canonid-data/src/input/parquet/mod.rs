//! Parquet files, as runs of row groups that can be decoded side by side.

pub(crate) mod types;

use std::{
    io::{BufReader, Read},
    ops::Range,
    sync::Arc,
};

use arrow_schema::SchemaRef;
use bytes::Bytes;
use parquet::{
    arrow::{
        ARROW_SCHEMA_META_KEY, ProjectionMask,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder},
    },
    basic::Compression,
    errors::ParquetError,
    file::{
        metadata::{FileMetaData, ParquetMetaData, ParquetStatisticsPolicy::SkipAll, RowGroupMetaData},
        reader::{ChunkReader, Length},
    },
};
use types::Annotation;

use super::{
    Format,
    file::FileAt,
    table::{Batches, Container, Table, guarded},
};
use crate::{FileName, Result, arrow::size, identify::Plan};

/// Encoding can make rows far larger than the file says, so their number is capped too.
const MOST_BATCH_ROWS: usize = 4096;
/// Small row groups are read together until they have this many bytes.
const LEAST_PART_BYTES: i64 = 1 << 20;
/// A page's header is read through a buffer of this size.
const HEADER_BYTES: usize = 1 << 10;
const KEPT_BYTES: usize = 16 << 20;

/// What a copy of the file needs beyond the types in which its rows are read.
#[derive(Clone, PartialEq)]
pub(crate) struct Form {
    pub codec: Compression,
    /// The Arrow types that the file asks its readers for, if it does.
    pub declared: Option<SchemaRef>,
    /// For each leaf column.
    pub annotations: Vec<Annotation>,
    /// Runs of row groups.
    pub(super) parts: Vec<Range<usize>>,
}

impl Length for FileAt {
    fn len(&self) -> u64 {
        self.size().unwrap_or(0)
    }
}

impl ChunkReader for FileAt {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::with_capacity(HEADER_BYTES, self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        // A damaged file may state any length.
        if length > crate::pipeline::PIECE_BYTES && start.saturating_add(length as u64) > self.len() {
            return Err(ParquetError::EOF("a page lies past the end of the file".into()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

#[derive(Clone)]
pub(crate) struct Footer {
    file: FileAt,
    metadata: ArrowReaderMetadata,
}

impl Footer {
    pub(super) fn read(file: FileAt, name: &FileName) -> Result<(Table, Self)> {
        keep_freed_pages();
        guarded(name, Format::Parquet, || {
            // Statistics are of no use here, and are much of a wide table's footer.
            let options = ArrowReaderOptions::new()
                .with_column_stats_policy(SkipAll)
                .with_encoding_stats_policy(SkipAll)
                .with_size_stats_policy(SkipAll);
            let found = ArrowReaderMetadata::load(&file, options)?;
            let (stored, declared) = (Arc::clone(found.metadata()), Arc::clone(found.schema()));
            drop(found);
            let about = stored.file_metadata();
            let pairs = about.key_value_metadata();
            let has_arrow_schema = pairs.into_iter().flatten().any(|pair| pair.key == ARROW_SCHEMA_META_KEY);
            let annotations = types::annotations(about.schema());
            let schema = types::for_reading(&declared, &annotations, has_arrow_schema);
            let groups = stored.row_groups();
            let first_column = groups.iter().flat_map(|group| group.columns()).next();
            let form = Form {
                codec: first_column.map_or(Compression::SNAPPY, |column| column.compression()),
                declared: has_arrow_schema.then(|| types::as_declared(&declared)),
                parts: parts(groups),
                annotations,
            };
            // Some writers leave the footer's own count of rows at 0.
            let rows = groups.iter().map(RowGroupMetaData::num_rows).sum();
            let leaves = types::with_raw_leaves(about.schema_descr(), &form.annotations)?;
            let about = FileMetaData::new(about.version(), rows, None, None, leaves.into(), None);
            let groups = Arc::unwrap_or_clone(stored).into_builder().take_row_groups();
            let options = ArrowReaderOptions::new().with_schema(schema.clone());
            let metadata = ArrowReaderMetadata::try_new(ParquetMetaData::new(about, groups).into(), options)?;
            Ok::<_, ParquetError>((Table::new(Container::Parquet(form), schema), Self { file, metadata }))
        })
    }

    pub(super) fn batches(&self, part: Range<usize>, plan: &Plan, name: &FileName) -> Result<Batches> {
        let names: Vec<_> = self.metadata.schema().fields().iter().map(|field| field.name().as_str()).collect();
        let columns = if plan.keeps_rows { (0..names.len()).collect() } else { plan.columns(&names) };
        let piece_bytes = size::piece_bytes(columns.len());
        let projection = ProjectionMask::roots(self.metadata.parquet_schema(), columns);
        let groups = &self.metadata.metadata().row_groups()[part.clone()];
        guarded(name, Format::Parquet, || {
            let row_bytes = groups.iter().map(|group| row_bytes(group, &projection)).max().unwrap_or(1);
            let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(self.file.clone(), self.metadata.clone())
                .with_batch_size((piece_bytes / row_bytes).clamp(1, MOST_BATCH_ROWS))
                .with_row_groups(part.collect())
                .with_projection(projection)
                .build()?;
            let stored_bytes = groups.iter().map(|group| group.compressed_size().max(0) as u64).sum();
            let rows = groups.iter().map(|group| group.num_rows().max(0) as u64).sum();
            Ok::<_, ParquetError>(Batches::new(reader, Format::Parquet, stored_bytes).with_rows(rows))
        })
    }
}

/// glibc hands freed memory back to the system once it is twice the largest block that was ever freed, so each
/// page would be faulted in anew. Freeing one large block, which is never touched, raises that limit.
fn keep_freed_pages() {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(KEPT_BYTES / 2)));
}

/// About how much memory a decoded row takes. A string that is repeated is held once.
fn row_bytes(group: &RowGroupMetaData, projection: &ProjectionMask) -> usize {
    let columns = group.columns().iter().enumerate().filter(|(leaf, _)| projection.leaf_included(*leaf));
    let bytes = columns.map(|(_, column)| {
        let value_bytes = i64::from(column.column_descr().type_length()).max(8);
        column.uncompressed_size().max(column.num_values().saturating_mul(value_bytes))
    });
    (bytes.fold(0, i64::saturating_add) / group.num_rows().max(1)).max(1) as usize
}

fn parts(groups: &[RowGroupMetaData]) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut bytes) = (Vec::new(), 0, 0_i64);
    for (at, group) in groups.iter().enumerate() {
        bytes = bytes.saturating_add(group.total_byte_size());
        if bytes >= LEAST_PART_BYTES || at + 1 == groups.len() {
            parts.push(start..at + 1);
            (start, bytes) = (at + 1, 0);
        }
    }
    parts
}
