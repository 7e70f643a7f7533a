//! The native module of the `canonid` Python package.

mod calls;
mod data;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    data::register(module)?;
    calls::register(module)
}
