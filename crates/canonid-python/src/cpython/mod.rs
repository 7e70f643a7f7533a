//! Reading CPython objects in place, without running any of their methods.
//!
//! A [`Raw`] owns no reference. It is sound only while something keeps its object alive, and the
//! walker guarantees that in one of two ways: either no Python code runs and the GIL is not released
//! until the walk ends, so nothing can change; or it holds a reference to every object it is inside.
#![allow(unsafe_code)]

mod class;
mod dict;
mod frozen;
mod memory;
mod string;

use std::{marker::PhantomData, ptr, slice};

use pyo3::{ffi, prelude::*, types::PyString};

pub use self::{
    class::{Class, CollectorPause, Slot, instance_dict},
    frozen::{Frozen, read_together},
    memory::Strided,
    string::hex_string,
};

/// Whether this is a CPython whose private layouts of dicts, strs and ints are known. Any other is read
/// through its public functions.
const HAS_KNOWN_LAYOUTS: bool = cfg!(all(Py_3_11, not(Py_3_16), not(Py_GIL_DISABLED), target_pointer_width = "64"));

/// A borrowed object. See the module's note for when it is valid.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Raw<'py>(*mut ffi::PyObject, PhantomData<Python<'py>>);

/// The built-in type that an object is, or derives from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Builtin {
    None,
    Bool(bool),
    Int,
    Float,
    Str,
    List,
    Tuple,
    Dict,
    Other,
}

impl<'py> From<&Bound<'py, PyAny>> for Raw<'py> {
    #[inline(always)]
    fn from(object: &Bound<'py, PyAny>) -> Self {
        Self(object.as_ptr(), PhantomData)
    }
}

impl<'py> Raw<'py> {
    /// A new reference to the object.
    #[inline(always)]
    pub fn bound(self) -> Bound<'py, PyAny> {
        // SAFETY: `'py` proves that the thread is attached, and the object is alive.
        unsafe { Bound::from_borrowed_ptr(Python::assume_attached(), self.0) }
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.addr()
    }

    #[inline(always)]
    pub fn reference_count(self) -> isize {
        // SAFETY: the object is alive.
        unsafe { ffi::Py_REFCNT(self.0) }
    }

    #[inline(always)]
    fn class(self) -> *mut ffi::PyTypeObject {
        // SAFETY: the object is alive.
        unsafe { (*self.0).ob_type }
    }

    #[inline(always)]
    fn has_flag(self, flag: std::ffi::c_ulong) -> bool {
        // SAFETY: an object keeps its type alive.
        unsafe { ffi::PyType_HasFeature(self.class(), flag) != 0 }
    }

    #[inline(always)]
    pub fn is_exact_str(self) -> bool {
        self.class() == &raw mut ffi::PyUnicode_Type
    }

    /// Whether this is an exact str of more than `length` characters.
    #[inline(always)]
    pub fn is_longer_str_than(self, length: usize) -> bool {
        // SAFETY: the type is checked before the field is read.
        self.is_exact_str() && unsafe { (*self.0.cast::<ffi::PyASCIIObject>()).length } as usize > length
    }

    /// The exact type, common ones first. A subclass is `Other`.
    #[inline(always)]
    pub fn exact(self) -> Builtin {
        let class = self.class();
        // SAFETY: these only take the addresses of singletons.
        let (none, truth) = unsafe { (ffi::Py_None(), ffi::Py_True()) };
        if self.is_exact_str() {
            Builtin::Str
        } else if class == &raw mut ffi::PyLong_Type {
            Builtin::Int
        } else if class == &raw mut ffi::PyFloat_Type {
            Builtin::Float
        } else if class == &raw mut ffi::PyDict_Type {
            Builtin::Dict
        } else if class == &raw mut ffi::PyList_Type {
            Builtin::List
        } else if class == &raw mut ffi::PyBool_Type {
            Builtin::Bool(self.0 == truth)
        } else if self.0 == none {
            Builtin::None
        } else if class == &raw mut ffi::PyTuple_Type {
            Builtin::Tuple
        } else {
            Builtin::Other
        }
    }

    /// The built-in type whose storage the object has.
    pub fn base(self) -> Builtin {
        let flags = [
            (ffi::Py_TPFLAGS_UNICODE_SUBCLASS, Builtin::Str),
            (ffi::Py_TPFLAGS_LONG_SUBCLASS, Builtin::Int),
            (ffi::Py_TPFLAGS_LIST_SUBCLASS, Builtin::List),
            (ffi::Py_TPFLAGS_TUPLE_SUBCLASS, Builtin::Tuple),
        ];
        match self.exact() {
            Builtin::Other if self.is_dict() => Builtin::Dict,
            Builtin::Other if self.float().is_some() => Builtin::Float,
            Builtin::Other => flags.iter().find(|(flag, _)| self.has_flag(*flag)).map_or(Builtin::Other, |base| base.1),
            exact => exact,
        }
    }

    #[inline(always)]
    fn is_dict(self) -> bool {
        #[cfg(Py_3_15)]
        // SAFETY: the object is alive.
        if !self.has_flag(ffi::Py_TPFLAGS_DICT_SUBCLASS) && unsafe { ffi::PyFrozenDict_Check(self.0) } != 0 {
            return true;
        }
        self.has_flag(ffi::Py_TPFLAGS_DICT_SUBCLASS)
    }

    /// The value of a float.
    #[inline(always)]
    pub fn float(self) -> Option<f64> {
        // SAFETY: the type is checked before the value is read.
        unsafe { (ffi::PyFloat_Check(self.0) != 0).then(|| ffi::PyFloat_AS_DOUBLE(self.0)) }
    }

    /// The value of an exact float.
    #[inline(always)]
    pub fn exact_float(self) -> Option<f64> {
        if self.class() == &raw mut ffi::PyFloat_Type { self.float() } else { None }
    }

    /// The value of an exact int from 0 to 2^30, which has at most one digit.
    #[inline(always)]
    pub fn small_integer(self) -> Option<u32> {
        /// longintrepr.h, with 30-bit digits. From 3.12 the size is `count << 3` plus a sign: 0 for
        /// positive and 1 for zero, with 4 added on the small ints that are shared.
        #[repr(C)]
        struct Long {
            header: ffi::PyObject,
            size: usize,
            digit: u32,
        }
        if !HAS_KNOWN_LAYOUTS || self.class() != &raw mut ffi::PyLong_Type {
            return None;
        }
        // SAFETY: the object is an int, and from 3.11 every int has room for one digit.
        let (size, digit) = unsafe { ((*self.0.cast::<Long>()).size, (*self.0.cast::<Long>()).digit) };
        let (is_zero, is_single) =
            if cfg!(Py_3_12) { (size & !4 == 1, size & !4 == 8) } else { (size == 0, size == 1) };
        (is_zero | is_single).then_some(digit * u32::from(is_single))
    }

    /// `N` elements of a list or tuple from `start`, if `read` takes them all.
    #[inline(always)]
    pub fn run<T: Copy + Default, const N: usize>(
        self,
        start: usize,
        read: impl Fn(Self) -> Option<T>,
    ) -> Option<[T; N]> {
        let (elements, mut run) = (self.elements().get(start..)?, [T::default(); N]);
        for (value, &element) in run.iter_mut().zip(elements.first_chunk::<N>()?) {
            *value = read((!element.is_null()).then_some(Self(element, PhantomData))?)?;
        }
        if let Some(ahead) = elements.get(3 * N..).and_then(<[_]>::first_chunk::<N>) {
            ahead.iter().for_each(|element| prefetch(element.cast(), 1));
        }
        Some(run)
    }

    /// The value of an int that fits.
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        if let Some(small) = self.small_integer() {
            return Some(small.into());
        } else if !self.has_flag(ffi::Py_TPFLAGS_LONG_SUBCLASS) {
            return None;
        }
        let mut overflow = 0;
        // SAFETY: on an int this reads the digits, and neither fails nor calls `__index__`.
        let value = unsafe { ffi::PyLong_AsLongLongAndOverflow(self.0, &mut overflow) };
        (overflow == 0).then_some(value)
    }

    /// An int as `hex` spells it. Unlike the decimal form, that ignores the interpreter's digit limit.
    pub fn hex_digits(self) -> Option<String> {
        let object = self.has_flag(ffi::Py_TPFLAGS_LONG_SUBCLASS).then(|| self.bound())?;
        // SAFETY: the call returns a new reference or sets an error; on an int it runs no method.
        unsafe { Bound::from_owned_ptr_or_err(object.py(), ffi::PyNumber_ToBase(self.0, 16)) }.ok()?.extract().ok()
    }

    /// The elements of a list or tuple, and none for anything else. The slice lasts only until
    /// Python code runs.
    #[inline(always)]
    fn elements(&self) -> &[*mut ffi::PyObject] {
        // SAFETY: each layout is read only after its type check, and holds `ob_size` elements.
        unsafe {
            let first = if self.has_flag(ffi::Py_TPFLAGS_LIST_SUBCLASS) {
                (*self.0.cast::<ffi::PyListObject>()).ob_item
            } else if self.has_flag(ffi::Py_TPFLAGS_TUPLE_SUBCLASS) {
                (&raw mut (*self.0.cast::<ffi::PyTupleObject>()).ob_item).cast()
            } else {
                ptr::null_mut()
            };
            if first.is_null() { &[] } else { slice::from_raw_parts(first, ffi::Py_SIZE(self.0) as usize) }
        }
    }

    /// The length of a list or tuple.
    #[inline(always)]
    pub fn length(self) -> usize {
        self.elements().len()
    }

    /// An element of a list or tuple, if it still has one there.
    #[inline(always)]
    pub fn element(self, index: usize) -> Option<Self> {
        self.elements().get(index).filter(|element| !element.is_null()).map(|&element| Self(element, PhantomData))
    }

    /// Asks the processor to start loading the object. Records are rarely in the cache, and waiting
    /// for several objects at once takes little longer than waiting for one.
    #[inline(always)]
    pub fn prefetch(self) {
        prefetch(self.0.cast(), 2);
    }

    /// Keeps the elements after `index` of a list or tuple on their way into the cache, the nearer
    /// ones a level deeper.
    #[inline(always)]
    pub fn prefetch_ahead(self, index: usize) {
        if index == 0 {
            (1..4).map_while(|index| self.element(index)).for_each(Self::prefetch);
        }
        if let Some(next) = self.element(index + 1) {
            self.element(index + 4).inspect(|far| far.prefetch());
            self.element(index + 2).unwrap_or(next).prefetch_content();
        }
    }

    /// The same for what the object holds, which reads the object itself.
    #[inline(always)]
    pub fn prefetch_content(self) {
        // SAFETY: each layout is read only after its type check.
        unsafe {
            if self.class() == &raw mut ffi::PyDict_Type {
                prefetch((*self.0.cast::<ffi::PyDictObject>()).ma_keys.cast(), 3);
            } else if self.class() == &raw mut ffi::PyList_Type {
                prefetch((*self.0.cast::<ffi::PyListObject>()).ob_item.cast(), 1);
            }
        }
    }
}

#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(start: *const i8, lines: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in 0..lines {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch never faults, and SSE is part of x86-64.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(64 * line)) };
    }
}

/// Ints and strs are read in place. A build option can change an int's digits, and a compiler the
/// order of a str's flags.
pub fn check_interpreter(py: Python<'_>) -> PyResult<()> {
    let gil = py.import("sys")?.getattr("flags")?.getattr_opt("gil")?;
    if gil.is_some_and(|gil| gil.eq(0).unwrap_or(false)) {
        return Err(pyo3::exceptions::PyImportError::new_err(
            "canonid reads objects in place, and needs the GIL to keep them still; unset PYTHON_GIL=0 or -X gil=0",
        ));
    }
    let bits: u32 = py.import("sys")?.getattr("int_info")?.getattr("bits_per_digit")?.extract()?;
    let is_read_right = |text: &str| Raw::from(PyString::new(py, text).as_any()).ascii().is_some() == text.is_ascii();
    if HAS_KNOWN_LAYOUTS && (bits != 30 || !["ascii", "é", "東", "😀"].into_iter().all(is_read_right)) {
        return Err(pyo3::exceptions::PyImportError::new_err(
            "canonid needs a CPython with the usual layout of strs, and with 30-bit digits, the default",
        ));
    }
    Ok(())
}
