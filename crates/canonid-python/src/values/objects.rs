//! Values that are not plain JSON.

use canonid::{ErrorKind, Result, Writer};
use pyo3::prelude::*;

use super::Walker;

pub fn type_name(value: &Bound<'_, PyAny>) -> String {
    value.get_type().name().map(|name| name.to_string()).unwrap_or_default()
}

pub fn is_overridden(value: &Bound<'_, PyAny>, method: &str) -> bool {
    value.get_type().getattr(method).is_ok_and(|found| type_name(&found) == "function")
}

pub fn write<'py>(_: &mut Walker<'py>, _: &mut Writer, value: &Bound<'py, PyAny>) -> Result<()> {
    Err(ErrorKind::Unsupported(format!("{} is not plain JSON", type_name(value))).into())
}
