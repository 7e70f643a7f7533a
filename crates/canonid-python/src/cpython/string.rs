//! The characters of a str, and new strs for IDs.

use std::slice;

use canonid::{Id, Text};
use pyo3::{ffi, prelude::*, types::PyString};

use super::{HAS_KNOWN_LAYOUTS, Raw};

/// The flags `compact` and `ascii` in unicodeobject.h. From 3.14 the public way to them is a call.
const COMPACT_ASCII: u32 = if cfg!(target_endian = "little") { 0b11 << 5 } else { 0b11 << 25 };

/// How every str starts.
#[repr(C)]
struct Header {
    object: ffi::PyObject,
    length: usize,
    hash: u64,
    flags: u32,
}

impl<'py> Raw<'py> {
    /// False only for a str from a C function that 3.12 removed, which needs the GIL to be read.
    #[inline(always)]
    pub fn is_ready(self) -> bool {
        // SAFETY: the type is checked before the str's flags are read.
        #[allow(deprecated)]
        (!self.is_exact_str() || unsafe { ffi::PyUnicode_IS_READY(self.0) } != 0)
    }

    /// The text of an exact str of ASCII, which most are.
    #[inline(always)]
    pub fn ascii(self) -> Option<&'py str> {
        let data = self.0.cast::<ffi::PyASCIIObject>().wrapping_add(1).cast::<u8>();
        // SAFETY: the type is checked before the header is read. A str is immutable, only a compact
        // ASCII one has its data right after the smallest header, and ASCII is UTF-8.
        unsafe {
            let is_ascii = self.is_exact_str()
                && if HAS_KNOWN_LAYOUTS {
                    (*self.0.cast::<Header>()).flags & COMPACT_ASCII == COMPACT_ASCII
                } else {
                    self.is_ready() && ffi::PyUnicode_DATA(self.0) == data.cast()
                };
            is_ascii.then(|| {
                str::from_utf8_unchecked(slice::from_raw_parts(
                    data,
                    (*self.0.cast::<ffi::PyASCIIObject>()).length as usize,
                ))
            })
        }
    }

    /// The length of an exact str of ASCII, and the sixteen bytes of memory that end with it, the last highest.
    #[inline(always)]
    pub fn ascii_ending(self) -> Option<(usize, u128)> {
        let length = self.ascii()?.len();
        // SAFETY: the text follows a header of more than sixteen bytes, in one allocation that
        // CPython made, so even the header's padding has some value.
        let ending =
            unsafe { self.0.byte_add(size_of::<ffi::PyASCIIObject>() + length - 16).cast::<[u8; 16]>().read() };
        Some((length, u128::from_le_bytes(ending)))
    }

    /// The characters of a str, where they lie. Asking for UTF-8 would leave a copy on the object,
    /// so it is used only if someone else has.
    #[inline(always)]
    pub fn text(self) -> Option<Text<'py>> {
        self.ascii().map(Text::Utf8).or_else(|| self.any_text())
    }

    #[inline]
    fn any_text(self) -> Option<Text<'py>> {
        if !self.has_flag(ffi::Py_TPFLAGS_UNICODE_SUBCLASS) {
            return None;
        }
        // SAFETY: the object is a str, so it is immutable and holds `length` units of its kind.
        // Every str but a compact ASCII one has the larger header, whose `utf8` is null, or valid
        // UTF-8 that lasts as long as the str.
        unsafe {
            if ffi::PyUnicode_READY(self.0) != 0 {
                ffi::PyErr_Clear();
                return None;
            }
            let (data, length) = (ffi::PyUnicode_DATA(self.0), ffi::PyUnicode_GET_LENGTH(self.0) as usize);
            let utf8 =
                |data: *const u8, length| Text::Utf8(str::from_utf8_unchecked(slice::from_raw_parts(data, length)));
            if data == self.0.cast::<ffi::PyASCIIObject>().add(1).cast() {
                return Some(utf8(data.cast(), length));
            }
            let header = self.0.cast::<ffi::PyCompactUnicodeObject>();
            Some(match ffi::PyUnicode_KIND(self.0) {
                _ if !(*header).utf8.is_null() => utf8((*header).utf8.cast(), (*header).utf8_length as usize),
                ffi::PyUnicode_1BYTE_KIND => Text::Latin1(slice::from_raw_parts(data.cast(), length)),
                ffi::PyUnicode_2BYTE_KIND => Text::Ucs2(slice::from_raw_parts(data.cast(), length)),
                _ => Text::Ucs4(slice::from_raw_parts(data.cast(), length)),
            })
        }
    }

    /// The hash that an exact str has cached, as every dict key has; 0 for anything else.
    #[inline(always)]
    pub fn cached_hash(self) -> u64 {
        // SAFETY: every str starts with this header.
        if self.is_exact_str() { unsafe { (*self.0.cast::<ffi::PyASCIIObject>()).hash as u64 } } else { 0 }
    }
}

/// An ID as a str, built in place.
#[inline]
pub fn hex_string<'py>(py: Python<'py>, id: &Id) -> PyResult<Bound<'py, PyString>> {
    let digits = id.hex();
    // SAFETY: the new str is ASCII with room for 64 characters, and nobody else has seen it yet.
    unsafe {
        let string = Bound::from_owned_ptr_or_err(py, ffi::PyUnicode_New(64, 127))?;
        ffi::PyUnicode_DATA(string.as_ptr()).cast::<[u8; 64]>().write(digits);
        Ok(string.cast_into_unchecked())
    }
}
