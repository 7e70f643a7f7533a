//! Reading the memory of buffers and numpy arrays in C order.

use std::{ffi::CStr, mem::MaybeUninit, ops::Range, slice};

use pyo3::{ffi, prelude::*};

use super::Class;

/// Scattered items are gathered into bands of about this size, which stay in the cache until they are read.
const BAND_BYTES: usize = 256 << 10;
/// A band may grow to this size so as to use up each cache line that it touches.
const MOST_BAND_BYTES: usize = 16 << 20;
const CACHE_LINE: usize = 64;
/// A band is copied in tiles of at most this many units, so that neither side leaves the cache.
const TILE_UNITS: usize = 2048;
/// Runs of this length are read where they lie.
const LONG_RUN: usize = 1 << 10;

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

    /// The dimensions that are longer than 1, with neighbours merged where one continues the other.
    /// `packed` is the room that an item takes in C order.
    fn axes(&self, mut packed: usize) -> Vec<Axis> {
        let mut axes: Vec<Axis> = Vec::new();
        for (&length, &stride) in self.shape.iter().zip(&self.strides).rev().filter(|(length, _)| **length != 1) {
            match axes.last_mut() {
                Some(inner) if inner.stride.checked_mul(inner.length as isize) == Some(stride) => {
                    inner.length *= length
                }
                _ => axes.push(Axis { length, stride, packed }),
            }
            packed *= length;
        }
        axes.reverse();
        axes
    }

    /// All of the content, if it lies in C order.
    pub fn contiguous(&self) -> Option<&[u8]> {
        if self.count() == 0 || self.item_size == 0 {
            return Some(&[]);
        }
        let mut axes = self.shape.iter().zip(&self.strides).rev();
        let length = axes.try_fold(self.item_size, |run, (&length, &stride)| {
            (length == 1 || stride == run as isize).then(|| run * length)
        })?;
        // SAFETY: the items follow one another from `data`, and the owner keeps them alive.
        Some(unsafe { slice::from_raw_parts(self.data, length) })
    }

    /// Whether `fields` are all of an item.
    pub fn is_whole(&self, fields: &[Range<usize>]) -> bool {
        matches!(fields, [only] if *only == (0..self.item_size))
    }

    /// Shows `visit` the `fields` of every item in C order, in pieces that never split a field.
    pub fn for_each(&self, fields: &[Range<usize>], mut visit: impl FnMut(&[u8])) {
        assert!(fields.iter().all(|field| field.end <= self.item_size));
        let packed = fields.iter().map(Range::len).sum();
        if self.count() == 0 || packed == 0 {
            return;
        }
        let (mut axes, is_whole) = (self.axes(packed), self.is_whole(fields));
        let run =
            axes.pop_if(|inner| is_whole && inner.stride == packed as isize).map(|inner| 0..inner.length * packed);
        let fields = run.as_ref().map_or(fields, slice::from_ref);
        let line_bytes = |axis: &Axis| match axis.stride.unsigned_abs() {
            0 => 0,
            stride => (CACHE_LINE / stride).min(axis.length) * axis.packed,
        };
        let band_bytes = axes.iter().map(line_bytes).max().unwrap_or(0).clamp(BAND_BYTES, MOST_BAND_BYTES);
        let mut gather = Gather { fields, band_bytes, band: Vec::new(), visit: &mut visit };
        // SAFETY: the axes lead to the items, or to runs of them, inside which the fields lie.
        unsafe { gather.read(self.data, &mut axes) }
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

/// A dimension, with the step from one index to the next in the array's memory and in C order.
#[derive(Clone, Copy)]
struct Axis {
    length: usize,
    stride: isize,
    packed: usize,
}

struct Gather<'a> {
    fields: &'a [Range<usize>],
    band_bytes: usize,
    band: Vec<u8>,
    visit: &'a mut dyn FnMut(&[u8]),
}

impl Gather<'_> {
    /// # Safety
    /// The fields can be read at every place that the axes lead to from `from`. No axis is empty.
    unsafe fn read(&mut self, from: *const u8, axes: &mut [Axis]) {
        let Some(&Axis { length, stride, packed }) = axes.first() else {
            for field in self.fields {
                // SAFETY: the caller vouches for it.
                (self.visit)(unsafe { slice::from_raw_parts(from.add(field.start), field.len()) });
            }
            return;
        };
        let has_long_runs = matches!(self.fields, [only] if only.len() >= LONG_RUN);
        if has_long_runs || packed > self.band_bytes {
            // SAFETY: these are the same places, an index of the first axis at a time.
            return (0..length)
                .for_each(|index| unsafe { self.read(from.offset(index as isize * stride), &mut axes[1..]) });
        }
        let step = self.band_bytes / packed;
        for start in (0..length).step_by(step) {
            axes[0].length = step.min(length - start);
            self.band.resize(axes[0].length * packed, 0);
            let mut to = self.band.as_mut_ptr();
            for field in self.fields {
                // SAFETY: these are some of the same places, and the band has room for all their fields.
                unsafe {
                    copy_tiles(from.offset(start as isize * stride).add(field.start), to, axes, field.len());
                    to = to.add(field.len());
                }
            }
            (self.visit)(&self.band);
        }
        axes[0].length = length;
    }
}

/// Halves the block along the axis that spreads it most on both sides, until it is one tile.
///
/// # Safety
/// `unit` bytes can be read, and written, wherever the axes lead from `from` and from `to`. No axis is empty.
unsafe fn copy_tiles(from: *const u8, to: *mut u8, axes: &mut [Axis], unit: usize) {
    let is_tile = axes.iter().map(|axis| axis.length).product::<usize>() <= TILE_UNITS;
    let spread = |axis: &Axis| (axis.length - 1) * axis.stride.unsigned_abs().clamp(1, axis.packed);
    let weight = |&at: &usize| if is_tile { axes[at].length } else { spread(&axes[at]) };
    let Some(at) = (0..axes.len()).max_by_key(weight) else { return };
    let Axis { length, stride, packed } = axes[at];
    // SAFETY: each call covers the same places, or a part of them.
    unsafe {
        if is_tile {
            // The longest axis makes the innermost loop.
            axes[at].length = 1;
            copy_tile(from, to, axes, Axis { length, stride, packed }, unit);
        } else {
            let half = length / 2;
            axes[at].length = half;
            copy_tiles(from, to, axes, unit);
            axes[at].length = length - half;
            copy_tiles(from.offset(half as isize * stride), to.add(half * packed), axes, unit);
        }
    }
    axes[at].length = length;
}

/// # Safety
/// As for [`copy_tiles`], with the axes `outer` and `inner`.
unsafe fn copy_tile(from: *const u8, to: *mut u8, outer: &[Axis], inner: Axis, unit: usize) {
    // SAFETY: every index lies within its axis.
    unsafe {
        if let [axis, outer @ ..] = outer {
            for index in 0..axis.length {
                copy_tile(from.offset(index as isize * axis.stride), to.add(index * axis.packed), outer, inner, unit);
            }
            return;
        }
        // With a constant length, each copy is one move rather than a call.
        match unit {
            1 if inner.stride == 0 && inner.packed == 1 => to.write_bytes(*from, inner.length),
            2 if inner.stride == 0 && inner.packed == 2 => {
                copy_line(from, to, Axis { stride: 0, packed: 2, ..inner }, 2)
            }
            1 => copy_line(from, to, inner, 1),
            2 => copy_line(from, to, inner, 2),
            4 => copy_line(from, to, inner, 4),
            8 => copy_line(from, to, inner, 8),
            16 => copy_line(from, to, inner, 16),
            _ => copy_line(from, to, inner, unit),
        }
    }
}

/// # Safety
/// As for [`copy_tiles`], with one axis.
#[inline(always)]
unsafe fn copy_line(from: *const u8, to: *mut u8, axis: Axis, unit: usize) {
    for index in 0..axis.length {
        // SAFETY: the index lies within the axis.
        unsafe { from.offset(index as isize * axis.stride).copy_to_nonoverlapping(to.add(index * axis.packed), unit) };
    }
}
