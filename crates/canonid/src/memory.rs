//! Growing the buffers whose size follows the input's, so that a lack of memory is an error.
//!
//! The hot paths append without a check. They stay safe because the cold paths between them keep
//! [`headroom`] for all that can be appended before the next one.

use crate::{ErrorKind, Result};

/// A list below this size is left to grow by itself.
const SMALL_BYTES: usize = 1 << 20;

/// Makes room for `more` elements.
#[inline]
pub fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    if list.capacity() - list.len() >= more { Ok(()) } else { grow(list, more) }
}

#[cold]
fn grow<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    // Doubling may fail where what is needed still fits.
    let grown = list.try_reserve(more).or_else(|_| list.try_reserve_exact(more.max(list.len() / 16)));
    grown.map_err(|_| ErrorKind::OutOfMemory.into())
}

/// The items as a list, or the first error among them.
pub fn collect<T>(items: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut list = Vec::new();
    for item in items {
        reserve(&mut list, 1)?;
        list.push(item?);
    }
    Ok(list)
}

/// Makes room in a large list for what is appended to it between two checkpoints.
#[inline]
pub(crate) fn headroom<T>(list: &mut Vec<T>) -> Result<()> {
    if size_of_val(&**list) < SMALL_BYTES { Ok(()) } else { reserve(list, SMALL_BYTES / size_of::<T>().min(8)) }
}
