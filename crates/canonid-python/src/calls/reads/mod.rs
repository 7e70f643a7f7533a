//! The quick parts of seeing what a call reads. Python's `reads` package decides what counts.

mod files;
#[cfg(target_os = "linux")]
mod libraries;

use std::sync::atomic::{AtomicBool, Ordering};

use pyo3::{
    prelude::*,
    types::{PyList, PyString, PyTuple},
};

pub use self::files::Stamp;

static IS_TRACING: AtomicBool = AtomicBool::new(false);

/// Whether any cached function is being called.
#[inline]
pub fn is_tracing() -> bool {
    IS_TRACING.load(Ordering::Relaxed)
}

/// It takes the list itself, so that no other thread can change that between the look and the store.
#[pyfunction]
fn set_tracing(calls_in_flight: &Bound<'_, PyList>) {
    IS_TRACING.store(!calls_in_flight.is_empty(), Ordering::Relaxed);
}

/// An audit hook that passes on only some events, and only during a cached call. It cannot be removed,
/// and sees every `id()`, so it must cost next to nothing.
#[pyclass(frozen, module = "canonid._calls.native")]
struct AuditHook {
    handlers: Vec<(String, Py<PyAny>)>,
}

#[pymethods]
impl AuditHook {
    #[new]
    fn new(handlers: Vec<(String, Py<PyAny>)>) -> Self {
        Self { handlers }
    }

    fn __call__(&self, event: &Bound<'_, PyString>, arguments: &Bound<'_, PyTuple>) -> PyResult<()> {
        if is_tracing()
            && let event = event.to_str()?
            && let Some((_, handler)) = self.handlers.iter().find(|(name, _)| name == event)
        {
            handler.call1(arguments.py(), arguments)?;
        }
        Ok(())
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<AuditHook>()?;
    module.add_function(wrap_pyfunction!(set_tracing, module)?)?;
    module.add_function(wrap_pyfunction!(files::stamp, module)?)?;
    module.add_function(wrap_pyfunction!(files::file_digest, module)?)?;
    module.add("SEES_NATIVE_READS", cfg!(target_os = "linux"))?;
    #[cfg(target_os = "linux")]
    {
        module.add_function(wrap_pyfunction!(libraries::watch_libraries, module)?)?;
        module.add_function(wrap_pyfunction!(libraries::take_native_reads, module)?)?;
    }
    Ok(())
}
