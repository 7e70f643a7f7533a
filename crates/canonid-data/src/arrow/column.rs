//! A column of IDs or pile names for a stream of Arrow batches.

use std::sync::Arc;

use arrow_array::{ArrayRef, GenericStringArray, OffsetSizeTrait, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_schema::ArrowError;
use canonid::Id;

use super::size;
use crate::{
    Error, Key, Result, Splitter,
    chunk::Chunk,
    identify::{Identifier, Plan, Product},
    key::{Detail, IgnoreUse, KeyTypes},
    pipeline::{self, PIECE_BYTES},
};

/// The stream is drawn on by the calling thread alone, as its producer may require. This many
/// pieces are gathered from it and then worked on in parallel.
const ROUND_PIECES: usize = 256;

/// The ID of each row's key, as a string column of hex digits. A bad row's error has its
/// [index](canonid::Error::item). `check` is called often, and its error stops the work.
pub fn row_ids(
    batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
    key: &Key,
    check: impl FnMut() -> Result<()>,
) -> Result<ArrayRef> {
    let (column, _) = fill_column(batches, Plan::new(key), check, |id, column| column.push(&id.hex()))?;
    column.finish()
}

/// The name of each row's pile, as a string column. The rest is as for [`row_ids`].
pub fn row_splits(
    batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
    key: &Key,
    splitter: &Splitter,
    check: impl FnMut() -> Result<()>,
) -> Result<ArrayRef> {
    let plan = Plan { product: Product::Position(splitter), types: Detail::Outermost, ..Plan::new(key) };
    let name =
        |position: &Id, column: &mut StringColumn| column.push(splitter.names()[splitter.pile_at(position)].as_bytes());
    let (column, types) = fill_column(batches, plan, check, name)?;
    types.refuse_mixed_numbers(&key.paths, |item| format!("item {item}"))?;
    column.finish()
}

fn fill_column(
    batches: impl IntoIterator<Item = Result<RecordBatch, ArrowError>>,
    plan: Plan,
    mut check: impl FnMut() -> Result<()>,
    push: impl Fn(&Id, &mut StringColumn) + Sync,
) -> Result<(StringColumn, KeyTypes<usize>)> {
    let (mut column, mut types, mut ignore_use) = (StringColumn::default(), KeyTypes::default(), IgnoreUse::default());
    let mut work_on = |round: &mut Vec<(RecordBatch, usize)>| {
        let mut slices = round.drain(..);
        pipeline::run(
            None,
            |chunk: &mut Chunk| {
                Ok(slices.next().map(|(slice, size)| {
                    chunk.batch = Some(slice);
                    size
                }))
            },
            || {
                let mut identifier = Identifier::new(plan);
                move |chunk: &mut Chunk| {
                    identifier.fill(chunk, |chunk, identifier| {
                        chunk.batch.iter().for_each(|batch| super::identify_rows(batch, identifier))
                    });
                }
            },
            |Chunk { found, .. }| {
                let first = column.ends.len();
                if let Some(fault) = found.faults.pop() {
                    return Err(Error::Value(fault.cause.in_item(first + fault.span.row as usize)));
                }
                found.ids.iter().for_each(|id| push(id, &mut column));
                types.merge(std::mem::take(&mut found.types), |row| first + row);
                ignore_use.merge(std::mem::take(&mut found.ignore_use));
                Ok(())
            },
        )?;
        check()
    };
    let (mut round, mut round_bytes) = (Vec::new(), 0);
    for batch in batches {
        for (slice, size) in size::Pieces::of(batch?) {
            round.push((slice, size));
            round_bytes += size;
            if round_bytes >= ROUND_PIECES * PIECE_BYTES {
                round_bytes = 0;
                work_on(&mut round)?;
            }
        }
    }
    work_on(&mut round)?;
    ignore_use.check(plan.key)?;
    Ok((column, types))
}

#[derive(Default)]
pub(crate) struct StringColumn {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl StringColumn {
    #[inline]
    pub fn push(&mut self, text: &[u8]) {
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
    }

    /// A `string` array, or `large_string` if it is above 2 GiB.
    pub fn finish(self) -> Result<ArrayRef> {
        if i32::try_from(self.bytes.len()).is_ok() { self.into_array::<i32>() } else { self.into_array::<i64>() }
    }

    fn into_array<O: OffsetSizeTrait>(self) -> Result<ArrayRef> {
        let offsets = OffsetBuffer::new([0].into_iter().chain(self.ends).map(O::usize_as).collect());
        Ok(Arc::new(GenericStringArray::<O>::try_new(offsets, self.bytes.into(), None)?))
    }
}
