//! A run of a store.

use std::{path::PathBuf, sync::Mutex};

use canonid_replay::Store;
use pyo3::{prelude::*, types::PyDict};

use super::{StoreError, store_error};

/// The lock is only ever held with the GIL, so nobody waits for it and no fork finds it taken.
#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Run {
    open: Mutex<Option<canonid_replay::Run>>,
    #[pyo3(get)]
    path: PathBuf,
    #[pyo3(get)]
    name: String,
    #[pyo3(get)]
    mode: &'static str,
}

impl Run {
    fn of(run: canonid_replay::Result<canonid_replay::Run>) -> PyResult<Self> {
        let run = run.map_err(store_error)?;
        let (path, name, mode) = (run.store().path().into(), run.name().into(), run.mode().name());
        Ok(Self { open: Mutex::new(Some(run)), path, name, mode })
    }

    pub fn open(&self) -> PyResult<canonid_replay::Run> {
        self.open.lock().ok().and_then(|open| open.clone()).ok_or_else(|| StoreError::new_err("the store is closed"))
    }
}

#[pymethods]
impl Run {
    #[staticmethod]
    fn start(py: Python<'_>, path: PathBuf, mode: &str, name: Option<&str>) -> PyResult<Self> {
        let mode = mode.parse().map_err(store_error)?;
        Self::of(py.detach(|| Store::open(path)?.start_run(name, mode)))
    }

    #[staticmethod]
    fn join(py: Python<'_>, path: PathBuf, name: &str) -> PyResult<Self> {
        Self::of(py.detach(|| Store::open_existing(path)?.join_run(name)))
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let run = self.open()?;
        let summary = py.detach(|| run.summary()).map_err(store_error)?;
        let json = serde_json::to_string(&summary).map_err(|why| StoreError::new_err(why.to_string()))?;
        Ok(py.import("json")?.call_method1("loads", (json,))?.cast_into()?)
    }

    /// Whether a function has recordings from format version 1, which kept no conditions.
    fn has_version_1(&self, function: &str) -> PyResult<bool> {
        self.open()?.store().has_unconditioned(function).map_err(store_error)
    }

    /// Records the exit status and closes the store.
    fn finish(&self, py: Python<'_>, exit_status: i32) -> PyResult<()> {
        let Some(run) = self.open.lock().ok().and_then(|mut open| open.take()) else { return Ok(()) };
        py.detach(move || run.finish(exit_status).map(drop)).map_err(store_error)
    }
}
