//! What a function's key and conditions cover besides its arguments.

use canonid::Id;
use pyo3::{
    PyTraverseError, PyVisit, intern,
    prelude::*,
    types::{PyBytes, PyDict},
};

use super::{decode::Decoder, watch::Watch};

/// How many different conditions are remembered to hold.
const KEPT_CONDITIONS: usize = 1024;

/// It is right for as long as the watch holds.
#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Coverage {
    /// The request's members after `arguments`, as canonical text.
    pub members: String,
    /// The rest of the conditions, after `order`, of a call that reads nothing.
    declared: String,
    #[pyo3(get)]
    pub watch: Py<Watch>,
    #[pyo3(get)]
    pub results: Py<PyAny>,
    /// Python's `Conditions`, which checks what a call has read.
    #[pyo3(get)]
    conditions: Py<PyAny>,
    /// For each such rest that was found to hold, a watch that tells whether it still does.
    checked: Py<PyDict>,
    layouts: Py<PyDict>,
}

#[pymethods]
impl Coverage {
    #[new]
    fn new(members: String, watch: Py<Watch>, results: Py<PyAny>, conditions: Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, declared) = (conditions.py(), conditions.getattr("declared_text")?.extract()?);
        let (checked, layouts) = (PyDict::new(py).unbind(), PyDict::new(py).unbind());
        Ok(Self { members, declared, watch, results, conditions: conditions.unbind(), checked, layouts })
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        [self.watch.as_any(), &self.results, &self.conditions, self.checked.as_any(), self.layouts.as_any()]
            .into_iter()
            .try_for_each(|one| visit.call(one))
    }
}

/// How a recording's conditions start. The order of the arguments differs from call to call, and
/// the rest seldom does, so it comes first and is compared here.
pub fn opening(order: &Id) -> String {
    ["{\"order\":\"", str::from_utf8(&order.hex()[..32]).unwrap_or_default(), "\""].concat()
}

/// Whether a recording's conditions hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    No,
    Yes,
    /// They do, and some are of what the call read.
    WithReads,
}

impl Coverage {
    pub fn decode<'py>(&self, py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        Decoder::decode(self.results.bind(py), self.layouts.bind(py), text)
    }

    pub fn judge(&self, py: Python<'_>, conditions: &str, opening: &str) -> PyResult<Verdict> {
        let Some(rest) = conditions.strip_prefix(opening) else { return Ok(Verdict::No) };
        if rest == self.declared {
            return Ok(Verdict::Yes);
        }
        let (checked, rest) = (self.checked.bind(py), PyBytes::new(py, rest.as_bytes()));
        if let Some(watch) = checked.get_item(&rest)?
            && watch.cast::<Watch>()?.borrow().holds(py)?
        {
            return Ok(Verdict::WithReads);
        }
        let watch = self.conditions.bind(py).call_method1(intern!(py, "check"), (conditions,))?;
        if watch.is_none() {
            return Ok(Verdict::No);
        }
        if checked.len() >= KEPT_CONDITIONS {
            checked.clear();
        }
        checked.set_item(rest, watch).map(|()| Verdict::WithReads)
    }

    /// Tells the cached calls that this hit is inside what its recording had read.
    pub fn pass_on(&self, py: Python<'_>, conditions: &str) -> PyResult<()> {
        self.conditions.bind(py).call_method1(intern!(py, "pass_on"), (conditions,)).map(drop)
    }
}
