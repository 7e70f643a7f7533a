//! What format version 1 put in a key for a value that has a digest.

use canonid::{Profile, Writer};
use pyo3::prelude::*;

use super::{
    scrub::{Use, scrub},
    walk::walk,
};
use crate::values::{
    self, Walker,
    key::{Key, Mode},
};

type Object<'py> = Bound<'py, PyAny>;

/// The text of a dict of arguments, and the functions and classes in them.
#[pyfunction]
pub fn version_1_text<'py>(guide: &Object<'py>, arguments: &Object<'py>) -> PyResult<(String, Vec<Object<'py>>)> {
    let write =
        |walker: &mut Walker<'py>, writer: &mut Writer| writer.uncounted(1, |writer| walker.write(writer, arguments));
    walk(Key::new(guide, Mode::Version1), "", write, |text, events| {
        let text = scrub(text.as_bytes(), "", Use::Version1)?.unwrap_or_else(|| text.as_bytes().into());
        Ok((String::from_utf8(text)?, events.named.objects))
    })
}

/// The digest of a class's shape. Keys still hold it, and their conditions cover what it lacks.
#[pyfunction]
pub fn shape_digest<'py>(guide: &Object<'py>, class: &Object<'py>) -> PyResult<String> {
    values::with_walker(class.py(), |walker| {
        walker.key = Some(Key::new(guide, Mode::Version1).into());
        Writer::with(Profile::Digest, |writer| writer.id(|writer| walker.write(writer, class))).map(|id| id.to_string())
    })
}
