//! Python values into the writer.

pub mod key;
mod objects;
mod overrides;
mod shapes;
mod walker;

use canonid::{Error, Id, Node, Profile, Writer};
use pyo3::prelude::*;
pub use {
    objects::{is_bare_path, register},
    walker::Walker,
};

use crate::errors::to_python;

/// Runs `job` with a walker. An exception raised by code that the walk called, such as a
/// registered `reduce`, takes the place of the refusal that it was unwound as.
#[inline]
pub fn with_walker<'py, T>(py: Python<'py>, job: impl FnOnce(&mut Walker<'py>) -> Result<T, Error>) -> PyResult<T> {
    Walker::with(|walker| job(walker).map_err(|error| walker.take_raised().unwrap_or_else(|| to_python(py, error))))
}

/// The ID of a value.
#[inline]
pub fn id(value: &Bound<'_, PyAny>, profile: Profile) -> PyResult<Id> {
    with_walker(value.py(), |walker| Writer::with(profile, |writer| writer.id(|writer| walker.write(writer, value))))
}

/// Lends the canonical text of a value to `read`.
pub fn with_text<T>(
    value: &Bound<'_, PyAny>,
    profile: Profile,
    keep_property_order: bool,
    read: impl FnOnce(Node) -> T,
) -> PyResult<T> {
    Writer::with(profile, |writer| {
        writer.keep_property_order(keep_property_order);
        with_walker(value.py(), |walker| writer.text(|writer| walker.write(writer, value))).map(read)
    })
}
