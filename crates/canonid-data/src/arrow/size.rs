//! How large rows are once written out. The memory of a batch does not tell: a slice reports that of
//! its whole table, and views and dictionaries hold a repeated string once.

use std::ops::Range;

use arrow_array::{Array, RecordBatch, cast::AsArray, downcast_dictionary_array};
use arrow_buffer::ArrowNativeType;
use arrow_schema::DataType;

use crate::pipeline::PIECE_BYTES;

const MOST_PIECE_ROWS: usize = 4096;
/// Each column of a piece has a cost of its own, which this many bytes make up for.
const LEAST_COLUMN_BYTES: usize = 1 << 10;

/// The size that a piece with so many columns should have.
pub(crate) fn piece_bytes(columns: usize) -> usize {
    PIECE_BYTES.max(columns * LEAST_COLUMN_BYTES)
}

/// About how many bytes the values at `rows` have.
pub(crate) fn bytes(array: &dyn Array, rows: Range<usize>) -> usize {
    fn span<O: ArrowNativeType>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
        offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
    }
    let lengths = |views: &[u128]| views[rows.clone()].iter().map(|&view| view as u32 as usize + 4).sum();
    let count = rows.len();
    match array.data_type() {
        DataType::Utf8 => span(array.as_string::<i32>().value_offsets(), &rows).len() + 4 * count,
        DataType::LargeUtf8 => span(array.as_string::<i64>().value_offsets(), &rows).len() + 4 * count,
        DataType::Binary => span(array.as_binary::<i32>().value_offsets(), &rows).len() + 4 * count,
        DataType::LargeBinary => span(array.as_binary::<i64>().value_offsets(), &rows).len() + 4 * count,
        DataType::Utf8View => lengths(array.as_string_view().views()),
        DataType::BinaryView => lengths(array.as_binary_view().views()),
        DataType::FixedSizeBinary(width) => width.as_usize() * count,
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            bytes(lists.values(), span(lists.value_offsets(), &rows)) + 4 * count
        }
        DataType::LargeList(_) => {
            let lists = array.as_list::<i64>();
            bytes(lists.values(), span(lists.value_offsets(), &rows)) + 4 * count
        }
        DataType::FixedSizeList(_, size) => {
            bytes(array.as_fixed_size_list().values(), rows.start * size.as_usize()..rows.end * size.as_usize())
        }
        DataType::Map(..) => bytes(array.as_map().entries(), span(array.as_map().value_offsets(), &rows)) + 4 * count,
        DataType::Struct(_) => array.as_struct().columns().iter().map(|column| bytes(column, rows.clone())).sum(),
        DataType::Dictionary(..) => downcast_dictionary_array!(
            array => rows.map(|row| array.key(row).map_or(1, |key| bytes(array.values(), key..key + 1))).sum(),
            _ => unreachable!("the array is a dictionary"),
        ),
        other => {
            count * other.primitive_width().unwrap_or_else(|| array.get_buffer_memory_size() / array.len().max(1) + 1)
        }
    }
}

/// The slices of a batch that are each about the size of a piece, with that size.
pub(crate) struct Pieces {
    batch: RecordBatch,
    start: usize,
    /// How many rows to try for the next slice.
    rows: usize,
}

impl Pieces {
    pub fn of(batch: RecordBatch) -> Self {
        Self { batch, start: 0, rows: MOST_PIECE_ROWS }
    }
}

impl Iterator for Pieces {
    type Item = (RecordBatch, usize);

    fn next(&mut self) -> Option<Self::Item> {
        let (batch, start) = (&self.batch, self.start);
        let wanted = piece_bytes(batch.num_columns());
        loop {
            let rows = Some(self.rows.min(batch.num_rows() - start)).filter(|&rows| rows > 0)?;
            let size: usize = batch.columns().iter().map(|column| bytes(column, start..start + rows)).sum();
            let size = size.max(rows * size_of::<canonid::Id>());
            self.rows = (rows * wanted / size).clamp(1, MOST_PIECE_ROWS);
            if size <= 2 * wanted || rows == 1 {
                self.start += rows;
                return Some((if rows == batch.num_rows() { batch.clone() } else { batch.slice(start, rows) }, size));
            }
        }
    }
}
