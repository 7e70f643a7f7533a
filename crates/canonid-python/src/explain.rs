//! `explain`: the core's diff over two values' canonical text.

use canonid::{Node, Profile};
use pyo3::prelude::*;

use crate::values::with_text;

/// One place at which two values differ.
#[pyclass(frozen, eq, hash, module = "canonid")]
#[derive(PartialEq, Hash)]
struct Difference(canonid::Difference);

#[pymethods]
impl Difference {
    /// Where, as in `$.messages[0].content`.
    #[getter]
    fn path(&self) -> String {
        self.0.path.to_string()
    }

    /// How: `added`, `removed`, `type` or `value`.
    #[getter]
    fn kind(&self) -> &'static str {
        self.0.change.name()
    }

    /// The type on each side, or None where that side has no value.
    #[getter]
    fn types(&self) -> (Option<String>, Option<String>) {
        self.0.types.clone().into()
    }

    /// The canonical text on each side, if `show_values` was set.
    #[getter]
    fn values(&self) -> (Option<String>, Option<String>) {
        self.0.values.clone().into()
    }

    fn __str__(&self) -> String {
        self.0.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Difference {}>", self.0)
    }
}

/// Where two values differ, and how. The list is empty exactly when their digests are equal.
#[pyfunction]
#[pyo3(signature = (a, b, *, show_values = false))]
fn explain(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>, show_values: bool) -> PyResult<Vec<Difference>> {
    let compare = |a: Node| with_text(b, Profile::Digest, false, |b| canonid::diff(a, b, Profile::Digest, show_values));
    Ok(with_text(a, Profile::Digest, false, compare)??.into_iter().map(Difference).collect())
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Difference>()?;
    module.add_function(wrap_pyfunction!(explain, module)?)
}
