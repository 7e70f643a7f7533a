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

impl Raw<'_> {
    /// Calls `visit`, which must run no Python code, with each key and value in a dict's storage.
    #[inline(always)]
    pub fn for_each_entry(self, mut visit: impl FnMut(Self, Self)) {
        if !self.is_dict() {
            return;
        }
        // SAFETY: the object is a dict, and cannot change during the loop. The table is read only on
        // versions with that layout; with this kind it holds `entry_count` pairs, null where deleted.
        unsafe {
            let dict = self.0.cast::<ffi::PyDictObject>();
            let table = (*dict).ma_keys.cast::<Table>();
            // Empty dicts share a table that is not laid out like the others.
            if HAS_KNOWN_LAYOUTS && (*dict).ma_used != 0 && (*table).kind == STRING_KEYS {
                let entries = table.add(1).byte_add(1 << (*table).log2_index_bytes).cast::<[*mut ffi::PyObject; 2]>();
                for &[key, value] in std::slice::from_raw_parts(entries, (*table).entry_count as usize) {
                    if !value.is_null() {
                        visit(Self(key, PhantomData), Self(value, PhantomData));
                    }
                }
                return;
            }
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
