//! Refusals as Python exceptions.

use std::str::FromStr;

use canonid::{Error, ErrorKind, Path};
use pyo3::{
    exceptions::{PyMemoryError, PyTypeError, PyValueError},
    prelude::*,
};

/// An argument that is given as text, or else a ValueError.
#[inline]
pub fn parse<T: FromStr<Err: ToString>>(text: &str) -> PyResult<T> {
    text.parse().map_err(|error: T::Err| PyValueError::new_err(error.to_string()))
}

pub fn parse_paths(paths: Vec<String>) -> PyResult<Vec<Path>> {
    paths.iter().map(|path| parse(path)).collect()
}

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
