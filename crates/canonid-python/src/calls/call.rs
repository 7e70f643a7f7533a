//! A call that the store has no answer for.

use canonid::Id;
use canonid_replay::{Answer, Claim, Outcome, Request, Run, Step};
use pyo3::{exceptions::PyValueError, prelude::*};

use super::{encode::Encoder, engine::Reads, store_error};

/// A result as the store will keep it.
#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Encoded(Answer);

#[pyclass(module = "canonid._calls.native")]
pub struct Call {
    run: Run,
    request: Request,
    key: Id,
    claim: Option<Claim>,
    /// Whether somebody else is making this call.
    #[pyo3(get)]
    is_busy: bool,
    #[pyo3(get)]
    reads: Py<Reads>,
    /// Why the stored answer could not be used, if there was one.
    #[pyo3(get)]
    outdated: Option<String>,
}

impl Call {
    pub fn new(run: Run, request: Request, key: Id, step: Step, reads: Py<Reads>, outdated: Option<String>) -> Self {
        let is_busy = matches!(step, Step::Busy);
        let claim = if let Step::Call(claim) = step { Some(claim) } else { None };
        Self { run, request, key, claim, is_busy, reads, outdated }
    }
}

#[pymethods]
impl Call {
    #[getter]
    fn key(&self) -> String {
        self.key.to_string()
    }

    /// Whether the call is ours to make.
    #[getter]
    fn is_claimed(&self) -> bool {
        self.claim.is_some()
    }

    /// The seconds to sleep after finding the call busy this many times.
    #[staticmethod]
    fn pause(times: u32) -> f64 {
        Step::pause(times).as_secs_f64()
    }

    /// Raises unless a hit would give the same value back.
    fn encode(&self, result: &Bound<'_, PyAny>) -> PyResult<Encoded> {
        let (py, reads) = (result.py(), self.reads.get());
        let results = reads.results.bind(py);
        let encoded = Encoder::encode(results, result)?;
        if !encoded.is_built_in && Encoder::encode(results, &reads.decode(py, &encoded.text)?)?.text != encoded.text {
            return Err(PyValueError::new_err("a copy rebuilt from the store would differ from it"));
        }
        Ok(Encoded(Answer::json(encoded.text)))
    }

    /// Logs the call with a result, or with the name of an exception, and lets the next caller go ahead.
    #[pyo3(signature = (outcome, result = None, error = None))]
    fn settle(this: &Bound<'_, Self>, outcome: &str, result: Option<&Encoded>, error: Option<&str>) -> PyResult<()> {
        let outcome: Outcome = outcome.parse().map_err(store_error)?;
        let claim = this.borrow_mut().claim.take();
        let failure =
            Answer::json(error.map(|name| serde_json::json!({ "error": name }).to_string()).unwrap_or_default());
        let (call, answer) = (this.borrow(), result.map_or(&failure, |result| &result.0));
        let (run, request) = (&call.run, &call.request);
        let settled = this.py().detach(|| match claim {
            Some(claim) => claim.settle(request, outcome, answer),
            None => run.log(request, 0, outcome, answer),
        });
        settled.map_err(store_error)
    }

    /// Gives up the claim, if it is still held.
    fn release(&mut self) {
        self.claim = None;
    }

    /// Logs a replay miss, and returns its message.
    fn miss(&self, py: Python<'_>) -> PyResult<String> {
        py.detach(|| self.run.miss(&self.request, 0)).map(|miss| miss.to_string()).map_err(store_error)
    }
}
