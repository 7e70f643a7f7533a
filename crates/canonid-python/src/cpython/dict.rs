//! The entries of a dict.

use std::{marker::PhantomData, ptr};

use pyo3::ffi;

use super::{HAS_KNOWN_LAYOUTS, Raw};

/// The head of a dict's table in pycore_dict.h, which is the same from 3.11 to 3.15 in builds with
/// the GIL. The index follows it, and then the entries.
#[repr(C)]
struct Table {
    reference_count: isize,
    log2_size: u8,
    log2_index_bytes: u8,
    kind: u8,
    version: u32,
    usable: isize,
    entry_count: isize,
}

/// `DICT_KEYS_UNICODE`: every key is an exact str, and an entry is a key and a value.
const STRING_KEYS: u8 = 1;

impl<'py> Raw<'py> {
    /// The keys and values of a dict whose keys are all exact strs and which has no gaps, where
    /// they lie. The slice lasts only until Python code runs.
    #[inline(always)]
    pub fn entries_in_place(self) -> Option<&'py [[Self; 2]]> {
        if !HAS_KNOWN_LAYOUTS || !self.is_dict() {
            return None;
        }
        // SAFETY: the object is a dict, on a version with this layout. With this kind its table
        // holds `entry_count` pairs, of which `ma_used` are not null, and a `Raw` is a pointer.
        unsafe {
            let dict = self.0.cast::<ffi::PyDictObject>();
            let (table, count) = ((*dict).ma_keys.cast::<Table>(), (*dict).ma_used);
            // Empty dicts share a table that is not laid out like the others.
            if count == 0 {
                return Some(&[]);
            }
            ((*table).kind == STRING_KEYS && (*table).entry_count == count).then(|| {
                std::slice::from_raw_parts(table.add(1).byte_add(1 << (*table).log2_index_bytes).cast(), count as usize)
            })
        }
    }

    /// How many entries a dict of any class has.
    #[inline(always)]
    pub fn stored_entry_count(self) -> usize {
        // SAFETY: the type is checked before the field is read.
        if self.is_dict() { unsafe { (*self.0.cast::<ffi::PyDictObject>()).ma_used as usize } } else { 0 }
    }

    /// Calls `visit`, which must run no Python code, with each key and value in a dict's storage.
    #[inline(always)]
    pub fn for_each_entry(self, mut visit: impl FnMut(Self, Self)) {
        if let Some(entries) = self.entries_in_place() {
            return entries.iter().for_each(|&[key, value]| visit(key, value));
        } else if !self.is_dict() {
            return;
        }
        // SAFETY: the object is a dict, and cannot change during the loop.
        unsafe {
            let dict = self.0.cast::<ffi::PyDictObject>();
            let (mut position, mut key, mut value) = (0, ptr::null_mut(), ptr::null_mut());
            for _ in 0..(*dict).ma_used {
                if ffi::PyDict_Next(self.0, &mut position, &mut key, &mut value) == 0 {
                    break;
                }
                visit(Self(key, PhantomData), Self(value, PhantomData));
            }
        }
    }
}
