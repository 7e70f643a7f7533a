//! Annotations, bounds and alias values that newer Pythons evaluate on first use.
//!
//! They are part of a digest on every version, so they must be evaluated. A profile hook stops the
//! evaluation before it enters any function that is not a library's.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use canonid::{ErrorKind, Result};
use pyo3::{
    exceptions::PyBaseException,
    prelude::*,
    types::{PyCFunction, PyTuple},
};

use super::{Object, access, known};
use crate::cpython::Raw;

const REFUSAL: &str = "an annotation cannot be evaluated without running your code, or names something undefined; \
    read __annotations__ (or the alias's __value__) once yourself, or put the annotation in quotes";

/// Whether a profile event is the start of a call that must not run.
fn is_forbidden(event: &Bound<'_, PyTuple>, is_first_call: &AtomicBool) -> PyResult<bool> {
    let (frame, kind) = (event.get_item(0)?, event.get_item(1)?.extract::<String>()?);
    let module = Raw::from(&frame.getattr("f_globals")?).entry("__name__").and_then(|name| access::string(&name));
    let name = frame.getattr("f_code")?.getattr("co_name")?;
    // pydantic's helpers include named tuples, and tests such as `is_union` that are made without a module.
    let is_helper = |module: &str| ["typing_inspection", "namedtuple_"].iter().any(|start| module.starts_with(start));
    let is_library = match module {
        Some(module) => known::is_library_module(event.py(), &module) || is_helper(&module),
        None => name.extract::<&str>()?.starts_with("is_") && is_from_text(&frame)?,
    };
    // An annotation that is a string is evaluated as a module.
    let is_annotation = name.eq("__annotate__")? || name.eq("<module>")? && is_from_text(&frame)?;
    Ok(match &*kind {
        "call" => !is_first_call.swap(false, Ordering::Relaxed) && !is_library && !is_annotation,
        "c_call" => !is_library,
        _ => false,
    })
}

fn is_from_text(frame: &Object) -> PyResult<bool> {
    frame.getattr("f_code")?.getattr("co_filename")?.eq("<string>")
}

/// Annotations. What computes them can be replaced, so only the compiler's own function may run.
pub fn annotations<'py>(py: Python<'py>, read: impl FnOnce() -> Option<Object<'py>>) -> Result<Object<'py>> {
    evaluate(py, false, read)
}

/// A bound or an alias's value, which the compiler's function computes under the alias's name.
pub fn definition<'py>(py: Python<'py>, read: impl FnOnce() -> Option<Object<'py>>) -> Result<Object<'py>> {
    evaluate(py, true, read)
}

fn evaluate<'py>(
    py: Python<'py>,
    trusts_first_call: bool,
    read: impl FnOnce() -> Option<Object<'py>>,
) -> Result<Object<'py>> {
    let was_stopped = Arc::new(AtomicBool::new(false));
    let (stop, is_first_call) = (was_stopped.clone(), AtomicBool::new(trusts_first_call));
    let guarded = || -> PyResult<Option<Object<'py>>> {
        let hook = PyCFunction::new_closure(py, None, None, move |event, _| {
            if is_forbidden(event, &is_first_call)? {
                stop.store(true, Ordering::Relaxed);
                return Err(PyBaseException::new_err(REFUSAL));
            }
            Ok(())
        })?;
        let Some((get, set)) = Raw::system(py, c"getprofile").zip(Raw::system(py, c"setprofile")) else {
            return Ok(None);
        };
        let outer = get.call0()?;
        set.call1((hook,))?;
        let value = read();
        set.call1((outer,))?;
        Ok(value)
    };
    let value = guarded().ok().flatten().filter(|_| !was_stopped.load(Ordering::Relaxed));
    value.ok_or_else(|| ErrorKind::Unsupported(REFUSAL.into()).into())
}
