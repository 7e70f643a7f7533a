//! Reading the memory of buffers and numpy arrays in C order, without copying it.

use std::{ffi::CStr, mem::MaybeUninit, ops::Range, slice};

use pyo3::{ffi, prelude::*};

use super::Class;

/// A view of memory that `owner` keeps alive. It must be used before any Python code runs, which
/// could resize that memory.
pub struct Strided<'py> {
    pub owner: Bound<'py, PyAny>,
    data: *const u8,
    pub item_size: usize,
    pub shape: Vec<usize>,
    strides: Vec<isize>,
    /// The buffer protocol's format; empty for a numpy array.
    pub format: String,
    holds_objects: bool,
}

/// The start of numpy's `PyArrayObject`, which is part of its stable ABI.
#[repr(C)]
struct ArrayObject {
    header: ffi::PyObject,
    data: *const u8,
    dimensions: std::ffi::c_int,
    shape: *const isize,
    strides: *const isize,
}

/// # Safety
/// `first` points at `count` values, unless `count` is 0.
unsafe fn numbers(first: *const isize, count: std::ffi::c_int) -> Vec<isize> {
    // SAFETY: the caller vouches for it.
    if count <= 0 { Vec::new() } else { unsafe { slice::from_raw_parts(first, count as usize) }.to_vec() }
}

impl<'py> Strided<'py> {
    /// The buffer that the C class `base` exports for `object`, bypassing any `__buffer__` override.
    pub fn of_buffer(base: &Class<'py>, object: &Bound<'py, PyAny>) -> Option<Self> {
        if !base.is_native() || !base.lays_out(object) {
            return None;
        }
        // SAFETY: the object has the layout that the functions of `base` expect. With these flags a
        // filled view has a format, and a shape and strides for each dimension. It is released the
        // way `PyBuffer_Release` would, and the memory stays put until Python code runs.
        unsafe {
            let functions = (*base.0.as_type_ptr()).tp_as_buffer.as_ref()?;
            let mut view = MaybeUninit::<ffi::Py_buffer>::zeroed();
            if functions.bf_getbuffer?(object.as_ptr(), view.as_mut_ptr(), ffi::PyBUF_RECORDS_RO) != 0 {
                ffi::PyErr_Clear();
                return None;
            }
            let view = view.assume_init_mut();
            let strided = Self {
                owner: object.clone(),
                data: view.buf.cast(),
                item_size: view.itemsize as usize,
                shape: numbers(view.shape, view.ndim).into_iter().map(|length| length as usize).collect(),
                strides: numbers(view.strides, view.ndim),
                format: CStr::from_ptr(view.format).to_string_lossy().into_owned(),
                holds_objects: false,
            };
            if let Some(release) = functions.bf_releasebuffer {
                release(object.as_ptr(), view);
            }
            ffi::Py_XDECREF(view.obj);
            Some(strided)
        }
    }

    /// The memory of a numpy array, given its dtype's item size and whether that dtype is `object`.
    pub fn of_array(array: &Bound<'py, PyAny>, item_size: usize, holds_objects: bool) -> Option<Self> {
        let is_ndarray = |class: Class| class.is_native() && class.names() == (Some("numpy".into()), "ndarray".into());
        if !Class::of(array).layout_chain().any(is_ndarray) {
            return None;
        }
        // SAFETY: the object is an ndarray, which has a shape and strides for each dimension.
        let (data, shape, strides) = unsafe {
            let raw = &*array.as_ptr().cast::<ArrayObject>();
            (raw.data, numbers(raw.shape, raw.dimensions), numbers(raw.strides, raw.dimensions))
        };
        let shape = shape.into_iter().map(|length| length as usize).collect();
        Some(Self { owner: array.clone(), data, item_size, shape, strides, format: String::new(), holds_objects })
    }

    /// How many items there are.
    pub fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &length| count.saturating_mul(length))
    }

    /// How much memory lies between the first and the last item. A broadcast array has far less
    /// than its items add up to.
    pub fn span(&self) -> usize {
        let reach = |(length, stride): (&usize, &isize)| length.saturating_sub(1).saturating_mul(stride.unsigned_abs());
        self.shape.iter().zip(&self.strides).map(reach).fold(self.item_size, usize::saturating_add)
    }

    /// The number of outer dimensions, and the length of the run that the inner ones make.
    fn runs(&self) -> (usize, usize) {
        let (mut outer, mut run) = (self.shape.len(), self.item_size);
        while outer > 0 && (self.shape[outer - 1] == 1 || self.strides[outer - 1] == run as isize) {
            outer -= 1;
            run *= self.shape[outer];
        }
        (outer, run)
    }

    /// All of the content, if it lies in C order.
    pub fn contiguous(&self) -> Option<&[u8]> {
        match self.runs() {
            _ if self.count() == 0 || self.item_size == 0 => Some(&[]),
            // SAFETY: the items follow one another from `data`, and the owner keeps them alive.
            (0, run) => Some(unsafe { slice::from_raw_parts(self.data, run) }),
            _ => None,
        }
    }

    /// Calls `visit` with the `fields` of each item, in C order.
    pub fn for_each(&self, fields: &[Range<usize>], mut visit: impl FnMut(&[u8])) {
        if self.count() == 0 || fields.iter().all(Range::is_empty) {
            return;
        }
        let is_whole = matches!(fields, [only] if *only == (0..self.item_size));
        let (outer, run) = if is_whole { self.runs() } else { (self.shape.len(), self.item_size) };
        let (mut index, mut offset) = (vec![0; outer], 0);
        loop {
            // SAFETY: `offset` is that of an index inside the shape, where `run` bytes of items lie.
            let bytes = unsafe { slice::from_raw_parts(self.data.offset(offset), run) };
            if is_whole {
                visit(bytes);
            } else {
                fields.iter().for_each(|field| visit(&bytes[field.clone()]));
            }
            let Some(axis) = (0..outer).rfind(|&axis| index[axis] + 1 < self.shape[axis]) else { return };
            for (position, stride) in index.iter_mut().zip(&self.strides).skip(axis + 1) {
                offset -= std::mem::take(position) as isize * stride;
            }
            index[axis] += 1;
            offset += self.strides[axis];
        }
    }

    /// The elements of an array of objects, in C order.
    pub fn objects(&self) -> Vec<Bound<'py, PyAny>> {
        let (py, mut objects) = (self.owner.py(), Vec::new());
        if self.holds_objects {
            self.for_each(slice::from_ref(&(0..self.item_size)), |run| {
                for pointer in run.as_chunks::<{ size_of::<usize>() }>().0 {
                    // SAFETY: each item is null, which numpy reads as None, or an object that the array owns.
                    let object = unsafe {
                        Bound::from_borrowed_ptr_or_opt(
                            py,
                            pointer.as_ptr().cast::<*mut ffi::PyObject>().read_unaligned(),
                        )
                    };
                    objects.push(object.unwrap_or_else(|| py.None().into_bound(py)));
                }
            });
        }
        objects
    }
}
