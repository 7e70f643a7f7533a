//! A call that the store has no answer for, or that is only being described.

use canonid::{Id, Node, Path, Profile};
use canonid_replay::{Answer, Claim, Miss, Outcome, Request, Run, Step};
use pyo3::{PyTraverseError, PyVisit, exceptions::PyValueError, prelude::*};

use super::{OutdatedResult, coverage::Coverage, encode::Encoder, engine::damaged, store_error, walk::spelled};

/// A result as the store will keep it.
#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Encoded(Vec<u8>);

#[pymethods]
impl Encoded {
    fn __contains__(&self, text: &str) -> bool {
        memchr::memmem::find(&self.0, text.as_bytes()).is_some()
    }
}

/// What a call asks.
pub struct Subject {
    pub run: Run,
    pub request: Request,
    pub key: Id,
    /// The start of its conditions.
    pub opening: String,
    /// Their text before it is scrubbed, which shows any change that the call makes. It is never stored.
    pub arguments: Vec<u8>,
    pub coverage: Py<Coverage>,
    pub keepers: Vec<Py<PyAny>>,
    pub left_out: Vec<(Path, &'static str)>,
}

#[pyclass(module = "canonid._calls.native")]
pub struct Call {
    subject: Subject,
    claim: Option<Claim>,
    /// Whether somebody else is making this call.
    #[pyo3(get)]
    is_busy: bool,
    /// Why the stored answer could not be used, if there was one.
    #[pyo3(get)]
    outdated: Option<String>,
}

impl Call {
    pub fn new(subject: Subject, step: Option<Step>, outdated: Option<String>) -> Self {
        let is_busy = matches!(step, Some(Step::Busy));
        let claim = if let Some(Step::Call(claim)) = step { Some(claim) } else { None };
        Self { subject, claim, is_busy, outdated }
    }

    /// The nearest recording's key, and the paths at which this request differs from it.
    fn nearest_of(miss: Miss) -> Option<(String, Vec<String>)> {
        let paths = miss.differences.iter().map(|one| format!("{} ({})", one.path.shortened(), one.change.name()));
        miss.nearest.map(|(_, key)| (key.to_string(), paths.collect()))
    }
}

#[pymethods]
impl Call {
    #[getter]
    fn key(&self) -> String {
        self.subject.key.to_string()
    }

    #[getter]
    fn opening(&self) -> &str {
        &self.subject.opening
    }

    #[getter]
    fn coverage(&self) -> &Py<Coverage> {
        &self.subject.coverage
    }

    /// The instances in the arguments that keep what a call makes or loads.
    #[getter]
    fn keepers(&self) -> &[Py<PyAny>] {
        &self.subject.keepers
    }

    /// The parts of the arguments that do not count, and why.
    #[getter]
    fn left_out(&self) -> Vec<(String, &str)> {
        self.subject.left_out.iter().map(|(path, reason)| (spelled("", path), *reason)).collect()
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

    /// Their canonical text.
    #[getter]
    fn arguments(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.subject.arguments)
    }

    /// Where the arguments have changed by the time of a later description of the same call.
    fn changes(&self, later: &Self) -> Vec<String> {
        let (before, after) = (&self.subject, &later.subject);
        let differences =
            canonid::diff(Node::new(&before.arguments), Node::new(&after.arguments), Profile::Digest, false);
        // The owner of a new element or key is what has changed.
        let place = |path: &Path| {
            let steps = path.0.iter().take_while(|step| matches!(step, canonid::Segment::Key(_))).take(2);
            spelled("", &steps.cloned().collect())
        };
        let mut places: Vec<_> = differences.iter().map(|difference| place(&difference.path)).collect();
        if places.is_empty() && before.opening != after.opening {
            places.push("the order of an argument".into());
        }
        places
    }

    /// Raises unless a hit would give the same value back.
    fn encode(&self, result: &Bound<'_, PyAny>) -> PyResult<Encoded> {
        let (py, coverage) = (result.py(), self.subject.coverage.get());
        let results = coverage.results.bind(py);
        let encoded = Encoder::encode(results, result)?;
        if !encoded.is_built_in && Encoder::encode(results, &coverage.decode(py, &encoded.text)?)?.text != encoded.text
        {
            return Err(PyValueError::new_err("a copy rebuilt from the store would differ from it"));
        }
        Ok(Encoded(encoded.text))
    }

    /// Logs the call with a result and the rest of its conditions, or with the name of an exception,
    /// and lets the next caller go ahead.
    #[pyo3(signature = (outcome, result = None, conditions = "}", error = None))]
    fn settle(
        this: &Bound<'_, Self>,
        outcome: &str,
        result: Option<&Encoded>,
        conditions: &str,
        error: Option<&str>,
    ) -> PyResult<()> {
        let outcome: Outcome = outcome.parse().map_err(store_error)?;
        let claim = this.borrow_mut().claim.take();
        let call = this.borrow();
        let Subject { run, request, opening, .. } = &call.subject;
        let answer = match result {
            Some(Encoded(text)) => Answer { conditions: [opening, conditions].concat(), ..Answer::json(text.clone()) },
            None => {
                Answer::json(error.map(|name| serde_json::json!({ "error": name }).to_string()).unwrap_or_default())
            }
        };
        let settled = this.py().detach(|| match claim {
            Some(claim) => claim.settle(request, outcome, &answer),
            None => run.log(request, 0, outcome, &answer),
        });
        settled.map_err(store_error)
    }

    /// Gives up the claim, if it is still held.
    fn release(&mut self) {
        self.claim = None;
    }

    /// Logs a replay miss, and returns its message.
    fn miss(&self, py: Python<'_>) -> PyResult<String> {
        let Subject { run, request, .. } = &self.subject;
        py.detach(|| run.miss(request, 0)).map(|miss| miss.to_string()).map_err(store_error)
    }

    /// The nearest recording of the function, from any time or only from before the run.
    fn nearest(&self, py: Python<'_>, is_earlier: bool) -> PyResult<Option<(String, Vec<String>)>> {
        let Subject { run, request, .. } = &self.subject;
        let miss = py.detach(|| if is_earlier { run.nearest_before(request) } else { run.nearest(request, 0) });
        let is_ours = |miss: &Miss| miss.nearest.as_ref().is_some_and(|(name, _)| *name == request.name);
        Ok(Some(miss.map_err(store_error)?).filter(is_ours).and_then(Self::nearest_of))
    }

    /// The conditions of each recording under this key, or under another, newest first.
    #[pyo3(signature = (key = None))]
    fn recorded(&self, key: Option<&str>) -> PyResult<Vec<String>> {
        self.subject.run.store().conditions(&self.key_or_own(key)?, 0).map_err(store_error)
    }

    #[pyo3(signature = (conditions, key = None))]
    fn forget(&self, py: Python<'_>, conditions: &str, key: Option<&str>) -> PyResult<()> {
        let (store, key) = (self.subject.run.store(), self.key_or_own(key)?);
        py.detach(|| store.forget(&key, 0, conditions)).map_err(store_error)
    }

    /// The result that format version 1 stored under `key`, and its text, if it can be used.
    fn version_1_result<'py>(&self, py: Python<'py>, key: &str) -> PyResult<Option<(Bound<'py, PyAny>, Encoded)>> {
        let key = self.key_or_own(Some(key))?;
        let answer = self.subject.run.peek(&key, 0).map_err(store_error)?;
        let Some(answer) = answer.filter(|answer| answer.conditions.is_empty()) else { return Ok(None) };
        match self.subject.coverage.get().decode(py, &answer.body) {
            Ok(result) => Ok(Some((result, Encoded(answer.body)))),
            Err(why) if why.is_instance_of::<OutdatedResult>(py) => Ok(None),
            Err(cause) => Err(damaged(py, &key, cause)),
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.subject.coverage)?;
        self.subject.keepers.iter().try_for_each(|keeper| visit.call(keeper))
    }
}

impl Call {
    fn key_or_own(&self, key: Option<&str>) -> PyResult<Id> {
        key.map_or(Ok(self.subject.key), |key| key.parse().map_err(|_| PyValueError::new_err("that is no key")))
    }
}
