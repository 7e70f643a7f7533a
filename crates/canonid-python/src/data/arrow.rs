//! Tables in and a column out, through the Arrow PyCapsule interface.

use std::time::{Duration, Instant};

use arrow_array::{
    Array, ArrayReader, ArrayRef, BooleanArray, RecordBatch,
    cast::AsArray,
    ffi::{FFI_ArrowArray, FFI_ArrowSchema},
    ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream},
};
use arrow_schema::{ArrowError, DataType, Schema, SchemaRef};
use canonid_data::Error;
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyCapsule, PyIterator, PyList},
};

use super::{Key, Splitter, dictionaries, to_python};

/// Looking for Ctrl-C means waiting for the GIL, so it is not done more often than this.
pub(super) const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

/// Each row's pile if there is a splitter, or else its ID.
#[pyfunction]
pub(super) fn column(stream: &Bound<'_, PyCapsule>, key: &Key, splitter: Option<&Splitter>) -> PyResult<Column> {
    let (py, (_, batches)) = (stream.py(), batches(stream)?);
    let mut looked = Instant::now();
    let check = || {
        if looked.elapsed() >= SIGNAL_INTERVAL {
            Python::attach(|py| py.check_signals())
                .map_err(|raised| Error::Io { file: String::new(), source: raised.into() })?;
            looked = Instant::now();
        }
        Ok(())
    };
    let column = py.detach(|| match splitter {
        Some(splitter) => canonid_data::row_splits(batches, &key.0, &splitter.splitter, check),
        None => canonid_data::row_ids(batches, &key.0, check),
    });
    column.map(Column).map_err(|error| to_python(py, error))
}

/// A table's schema and rows.
pub(super) fn batches(
    capsule: &Bound<'_, PyCapsule>,
) -> PyResult<(SchemaRef, impl Iterator<Item = Result<RecordBatch, ArrowError>> + Send + use<>)> {
    let mut stream = take_stream(capsule)?;
    let exported = exported_schema(&mut stream);
    let reader = ArrayStreamReader::try_new(stream).map_err(|error| to_python(capsule.py(), error.into()))?;
    let field = dictionaries::with_extensions(reader.field(), &exported);
    let DataType::Struct(fields) = field.data_type().clone() else {
        return Err(PyTypeError::new_err(
            "expected a table, not one column; pass the table, and name the column with key=",
        ));
    };
    let batches = reader.map(move |rows| as_batch(&dictionaries::retyped(rows?, field.data_type())?));
    Ok((Schema::new(fields).into(), batches))
}

/// The schema as the producer states it. It is empty after an error, which the reader will report.
#[allow(unsafe_code)]
fn exported_schema(stream: &mut FFI_ArrowArrayStream) -> FFI_ArrowSchema {
    let mut schema = FFI_ArrowSchema::empty();
    if let Some(get_schema) = stream.release().and(stream.get_schema()) {
        // SAFETY: the stream has not been released, and the C stream interface lets its consumer ask for the
        // schema at any time. Dropping `schema` releases what the producer puts into it.
        unsafe { get_schema(stream, &mut schema) };
    }
    schema
}

#[allow(unsafe_code)]
fn take_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<FFI_ArrowArrayStream> {
    let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: by the PyCapsule interface, a capsule of this name points to a valid ArrowArrayStream
    // that its consumer may move out. `from_raw` leaves it marked as released, and the GIL is held.
    Ok(unsafe { FFI_ArrowArrayStream::from_raw(pointer.cast().as_ptr()) })
}

fn as_batch(rows: &ArrayRef) -> Result<RecordBatch, ArrowError> {
    if rows.null_count() > 0 {
        return Err(ArrowError::InvalidArgumentError(
            "a whole row is null; pass a table rather than a struct column".into(),
        ));
    }
    Ok(rows.as_struct().into())
}

type Capsules<'py> = (Bound<'py, PyCapsule>, Bound<'py, PyCapsule>);

fn export<'py>(py: Python<'py>, array: &dyn Array) -> PyResult<Capsules<'py>> {
    let schema = FFI_ArrowSchema::try_from(array.data_type()).map_err(|error| to_python(py, error.into()))?;
    let array = FFI_ArrowArray::new(&array.to_data());
    Ok((PyCapsule::new_with_value(py, schema, c"arrow_schema")?, PyCapsule::new_with_value(py, array, c"arrow_array")?))
}

/// An Arrow column that is true for some of a table's rows.
#[pyclass(frozen, module = "canonid._native")]
pub(super) struct Mask(BooleanArray);

impl Mask {
    pub fn new(rows: usize, marked: &[u64]) -> Self {
        let mut bits = arrow_array::builder::BooleanBufferBuilder::new(rows);
        bits.append_n(rows, false);
        marked.iter().for_each(|&row| bits.set_bit(row as usize, true));
        Self(bits.finish().into())
    }
}

#[pymethods]
impl Mask {
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Capsules<'py>> {
        drop(requested_schema);
        export(py, &self.0)
    }
}

/// An Arrow string column. PyArrow, Polars and pandas take it without a copy.
#[pyclass(frozen, sequence, module = "canonid._native")]
pub(super) struct Column(ArrayRef);

#[pymethods]
impl Column {
    /// The interface lets a producer ignore the requested schema.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Capsules<'py>> {
        drop(requested_schema);
        export(py, &self.0)
    }

    /// pandas takes what it cannot iterate over for one value, and puts it into every cell.
    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.to_pylist(py)?.try_iter()
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__(&self, index: isize) -> PyResult<&str> {
        let at = if index < 0 { self.0.len().checked_add_signed(index) } else { Some(index.unsigned_abs()) };
        at.filter(|&at| at < self.0.len())
            .map(|at| self.value(at))
            .ok_or_else(|| pyo3::exceptions::PyIndexError::new_err("no such row"))
    }

    /// The strings as a list.
    fn to_pylist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, (0..self.0.len()).map(|at| self.value(at)))
    }

    fn __repr__(&self) -> String {
        format!("<canonid column of {} strings>", self.0.len())
    }
}

impl Column {
    fn value(&self, at: usize) -> &str {
        self.0.as_string_opt::<i32>().map_or_else(|| self.0.as_string::<i64>().value(at), |strings| strings.value(at))
    }
}
