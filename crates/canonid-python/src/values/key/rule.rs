//! How the instances of one class enter a key, as Python's table of libraries says.

use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;
use pyo3::{create_exception, exceptions::PyException, prelude::*};

create_exception!(canonid, Hidden, PyException, "Raised by a rule, with the reason why a value cannot be identified.");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Treatment {
    State,
    /// It decides no answer.
    Inert,
    /// Python describes it.
    Code,
}

/// See Python's `ClassRule`.
#[derive(FromPyObject)]
pub struct Rule {
    #[pyo3(from_py_with = treatment)]
    pub treatment: Treatment,
    leaves_out: Option<Py<PyAny>>,
    pub reduce: Option<Py<PyAny>>,
    pub is_view: bool,
    pub is_private: bool,
    pub is_keeper: bool,
    pub lazy: Vec<String>,
    /// What `leaves_out` has said so far. The lock is never held while Python runs.
    #[pyo3(attribute("lazy"), from_py_with = empty)]
    verdicts: Mutex<HashMap<String, bool>>,
}

fn treatment(name: &Bound<'_, PyAny>) -> PyResult<Treatment> {
    Ok(match name.extract()? {
        "inert" => Treatment::Inert,
        "code" => Treatment::Code,
        _ => Treatment::State,
    })
}

fn empty<T: Default>(_: &Bound<'_, PyAny>) -> PyResult<T> {
    Ok(T::default())
}

impl Rule {
    const MOST_VERDICTS: usize = 4096;

    /// Whether some attributes need a look before they are written.
    pub fn sifts(&self) -> bool {
        self.leaves_out.is_some() || !self.lazy.is_empty()
    }

    /// Whether an attribute, or `attribute.key` of one that is a dict, decides no answer.
    pub fn leaves_out(&self, py: Python<'_>, name: &str) -> PyResult<bool> {
        let Some(ask) = &self.leaves_out else { return Ok(false) };
        let verdicts = || self.verdicts.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&verdict) = verdicts().get(name) {
            return Ok(verdict);
        }
        let verdict = ask.bind(py).call1((name,))?.is_truthy()?;
        if verdicts().len() < Self::MOST_VERDICTS {
            verdicts().insert(name.into(), verdict);
        }
        Ok(verdict)
    }
}
