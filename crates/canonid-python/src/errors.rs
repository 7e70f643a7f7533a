//! Refusals as Python exceptions.

use canonid::{Error, ErrorKind};
use pyo3::{
    exceptions::{PyMemoryError, PyTypeError, PyValueError},
    prelude::*,
};

/// A TypeError, ValueError or MemoryError with a `path` attribute, and `index` for a value of a batch.
#[cold]
pub fn to_python(py: Python<'_>, error: Error) -> PyErr {
    let exception = match error.kind() {
        ErrorKind::KeyNotString(_) | ErrorKind::Unsupported(_) => PyTypeError::new_err(error.to_string()),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(error.to_string()),
        _ => PyValueError::new_err(error.to_string()),
    };
    let value = exception.value(py);
    let described = value.setattr("path", error.path().shortened());
    let indexed = error.item().map_or(Ok(()), |index| value.setattr("index", index));
    described.and(indexed).err().unwrap_or(exception)
}
