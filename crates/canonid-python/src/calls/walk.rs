//! Running the walker in key mode.

use canonid::{Error, ErrorKind, Node, Path, Profile, Result, Writer};
use pyo3::{intern, prelude::*};

use crate::values::{
    Walker,
    key::{Events, Key},
};

/// Lends the text that `write` writes to `read`. A refusal names its place under `root`, and is worded
/// by Python's `Guide`.
pub fn walk<'py, T>(
    key: Key<'py>,
    root: &str,
    write: impl FnOnce(&mut Walker<'py>, &mut Writer) -> Result<()>,
    read: impl FnOnce(Node, Events<'py>) -> PyResult<T>,
) -> PyResult<T> {
    let guide = key.guide.clone();
    Writer::with(Profile::Digest, |writer| {
        writer.keep_property_order(true);
        let (text, events) = Walker::with(|walker| {
            walker.key = Some(key.into());
            let text = writer.text(|writer| write(walker, writer));
            let text = text.map_err(|error| walker.take_raised().unwrap_or_else(|| refusal(&guide, root, error)))?;
            PyResult::Ok((text, walker.key.take().map(|key| key.events).unwrap_or_default()))
        })?;
        read(text, events)
    })
}

#[cold]
fn refusal(guide: &Bound<'_, PyAny>, root: &str, error: Error) -> PyErr {
    let path = spelled(root, &error.path());
    let (problem, is_type) = match error.kind() {
        ErrorKind::OutOfMemory => return crate::errors::to_python(guide.py(), error),
        ErrorKind::Unsupported(problem) if problem.starts_with("is a ") => (problem.clone(), true),
        kind => (format!("cannot be identified ({kind})"), matches!(kind, ErrorKind::Unsupported(_))),
    };
    match guide.call_method1(intern!(guide.py(), "refusal"), (path, problem, is_type)) {
        Ok(exception) => PyErr::from_value(exception),
        Err(raised) => raised,
    }
}

/// A path as `ignore` takes it.
pub fn spelled(root: &str, path: &Path) -> String {
    let steps = path.shortened();
    format!("{root}{}", &steps[1..]).trim_start_matches('.').to_owned()
}

pub fn extract_paths(paths: &Bound<'_, PyAny>) -> PyResult<Vec<Path>> {
    crate::errors::parse_paths(paths.extract()?)
}
