//! Tables in and a column out, through the Arrow PyCapsule interface.

use std::time::{Duration, Instant};

use arrow_array::{
    Array, ArrayReader, ArrayRef, RecordBatch,
    cast::AsArray,
    ffi::{FFI_ArrowArray, FFI_ArrowSchema},
    ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream},
};
use arrow_schema::ArrowError;
use canonid_data::Error;
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyCapsule, PyList},
};

use super::{Key, Splitter, to_python};

/// Looking for Ctrl-C means waiting for the GIL, so it is not done more often than this.
const SIGNAL_INTERVAL: Duration = Duration::from_millis(100);

/// Each row's pile if there is a splitter, or else its ID.
#[pyfunction]
pub(super) fn column(stream: &Bound<'_, PyCapsule>, key: &Key, splitter: Option<&Splitter>) -> PyResult<Column> {
    let py = stream.py();
    let reader = ArrayStreamReader::try_new(take_stream(stream)?).map_err(|error| to_python(py, error.into()))?;
    let mut looked = Instant::now();
    let check = || {
        if looked.elapsed() >= SIGNAL_INTERVAL {
            Python::attach(|py| py.check_signals())
                .map_err(|raised| Error::Io { file: String::new(), source: raised.into() })?;
            looked = Instant::now();
        }
        Ok(())
    };
    if !matches!(reader.field().data_type(), arrow_schema::DataType::Struct(_)) {
        return Err(PyTypeError::new_err(
            "expected a table, not one column; pass the table, and name the column with key=",
        ));
    }
    let column = py.detach(|| {
        let batches = reader.map(|array| as_batch(&array?));
        match splitter {
            Some(splitter) => canonid_data::row_splits(batches, &key.0, &splitter.splitter, check),
            None => canonid_data::row_ids(batches, &key.0, check),
        }
    });
    column.map(Column).map_err(|error| to_python(py, error))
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
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        drop(requested_schema);
        let schema = FFI_ArrowSchema::try_from(self.0.data_type()).map_err(|error| to_python(py, error.into()))?;
        let array = FFI_ArrowArray::new(&self.0.to_data());
        Ok((
            PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
            PyCapsule::new_with_value(py, array, c"arrow_array")?,
        ))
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
