//! The native module of the `canonid` Python package.

mod batch;
mod calls;
mod cpython;
mod data;
mod errors;
mod explain;
mod identity;
mod json_text;
mod values;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `canonid` command and returns its exit status.
#[pyfunction]
fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| canonid_cli::run(arguments))
}

// The walker reads objects in place and relies on the GIL to keep them still.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    cpython::check_interpreter(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("BACKEND", canonid::Backend::chosen().name())?;
    module.add_function(wrap_pyfunction!(run_command, module)?)?;
    module.add_function(wrap_pyfunction!(values::register, module)?)?;
    identity::register(module)?;
    explain::register(module)?;
    data::register(module)?;
    calls::register(module)
}
