//! Subclasses are read from their base type's storage, but `json.dumps` asks their `items` or
//! `__iter__`. Where the two disagree neither ID would be right, so the value is refused.

use std::collections::HashSet;

use canonid::{Error, ErrorKind};
use pyo3::{exceptions::PyException, intern, prelude::*};

use crate::cpython::{Builtin, Raw};

/// Whether Python-level code stands between `json.dumps` and this container's storage.
pub fn has_override(container: Raw) -> bool {
    super::objects::is_overridden(&container.bound(), method_of(container))
}

fn method_of(container: Raw) -> &'static str {
    if container.base() == Builtin::Dict { "items" } else { "__iter__" }
}

/// Runs the override, so it must not be called during a walk. One that fails is refused, but an
/// exception such as KeyboardInterrupt says nothing about it and is passed on.
pub fn refusal(container: &Bound<'_, PyAny>) -> PyResult<Option<Error>> {
    match shows_its_storage(container) {
        Ok(true) => return Ok(None),
        Err(raised) if !raised.is_instance_of::<PyException>(container.py()) => return Err(raised),
        _ => {}
    }
    let problem = format!(
        "{} overrides {} to show something other than what it holds; convert it with dict() or list(), \
         or use digest_of",
        super::objects::type_name(container),
        method_of(container.into()),
    );
    Ok(Some(ErrorKind::Unsupported(problem).into()))
}

fn shows_its_storage(container: &Bound<'_, PyAny>) -> PyResult<bool> {
    let raw = Raw::from(container);
    if raw.base() != Builtin::Dict {
        // One more than expected is enough to tell, and the iterator may be endless.
        let shown = container.try_iter()?.take(raw.length() + 1).collect::<PyResult<Vec<_>>>()?;
        let is_same = |(index, element)| raw.element(index) == Some(Raw::from(element));
        return Ok(shown.len() == raw.length() && shown.iter().enumerate().all(is_same));
    }
    let mut held = Vec::new();
    raw.for_each_entry(|key, value| held.push((key.bound(), value.bound())));
    let mut unseen: HashSet<_> = held.iter().map(|(key, value)| (key.as_ptr(), value.as_ptr())).collect();
    for pair in container.call_method0(intern!(container.py(), "items"))?.try_iter()? {
        let (key, value): (Bound<PyAny>, Bound<PyAny>) = pair?.extract()?;
        if !unseen.remove(&(key.as_ptr(), value.as_ptr())) {
            return Ok(false);
        }
    }
    Ok(unseen.is_empty())
}
