//! One cached function: from a call's arguments to its stored result.

use std::sync::atomic::{AtomicBool, Ordering};

use canonid::Id;
use canonid_replay::{Answer, Request};
use pyo3::{
    PyTraverseError, PyVisit,
    exceptions::PyException,
    intern,
    prelude::*,
    types::{PyBytes, PyDict, PyTuple},
};

use super::{
    OutdatedResult, StoreError,
    call::{Call, Subject},
    coverage::{self, Coverage, Verdict},
    reads,
    run::Run,
    scrub::{Use, scrub},
    signature::{Arguments, Signature},
    store_error,
    walk::walk,
};
use crate::values::key::{Events, Key, Mode};

/// How many [`Coverage`]s a function keeps. Each holds on to the code in the arguments that it is for.
const KEPT_COVERAGES: usize = 64;
pub const OPENING: &[u8] = br#"{"arguments":"#;

#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Engine {
    name: String,
    run: Py<Run>,
    /// Python's `Function`, which works out the signature and the coverage.
    function: Py<PyAny>,
    guide: Py<PyAny>,
    /// Returns the request's `sample` member as text, which is empty outside `canonid.sample`.
    sample: Py<PyAny>,
    /// The signature under `None`, and each [`Coverage`] under the addresses of the code that it is for.
    known: Py<PyDict>,
    has_hit: AtomicBool,
}

/// A call's request before anything is scrubbed from its arguments.
struct Draft<'py> {
    text: Vec<u8>,
    arguments_end: usize,
    events: Events<'py>,
    coverage: Bound<'py, Coverage>,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(name: String, run: Py<Run>, function: Bound<'_, PyAny>, guide: Py<PyAny>, sample: Py<PyAny>) -> Self {
        let known = PyDict::new(function.py()).unbind();
        Self { name, run, function: function.unbind(), guide, sample, known, has_hit: false.into() }
    }

    /// The stored result, or else a [`Call`] that says what to do.
    fn begin<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, run) = (positional.py(), self.run.get().open()?);
        let draft = self.draft(positional, keywords, false).inspect_err(|_| {
            // The refusal matters more to the caller than a failure to log it.
            let request = Request::function(&self.name, "null");
            let _ = run.log(&request, 0, canonid_replay::Outcome::Undigested, &<_>::default());
        })?;
        let mut offer = Offer::new(&draft);
        // No stored request holds anything to scrub, so most hits are spared the search for it.
        if !draft.events.has_private {
            let key = Id::sha256(&draft.text);
            let answer = run.find(&key, 0, |answer| offer.takes(answer)).map_err(store_error)?;
            if let Some(answer) = answer {
                return self.hit(offer, &key, &answer);
            }
        }
        let request = self.request(&draft)?;
        let key = request.key();
        let step = run.begin_if(&key, 0, |answer| offer.takes(answer)).map_err(store_error)?;
        if let canonid_replay::Step::Hit(answer) = &step {
            return self.hit(offer, &key, answer);
        }
        let outdated = offer.finish()?;
        Bound::new(py, Call::new(self.subject(run, request, key, draft), Some(step), outdated)).map(Bound::into_any)
    }

    /// The call that these arguments make. Nothing is looked up or logged.
    #[pyo3(signature = (positional, keywords, *, explains = false))]
    fn describe(
        &self,
        positional: &Bound<'_, PyTuple>,
        keywords: &Bound<'_, PyDict>,
        explains: bool,
    ) -> PyResult<Call> {
        let draft = self.draft(positional, keywords, explains)?;
        let request = self.request(&draft)?;
        let key = request.key();
        Ok(Call::new(self.subject(self.run.get().open()?, request, key, draft), None, None))
    }

    /// Each argument under its parameter's name.
    fn bind<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyDict>> {
        self.with_arguments(positional, keywords, |arguments| {
            let named = PyDict::new(positional.py());
            arguments.0.iter().try_for_each(|(parameter, value)| named.set_item(&parameter.name, value))?;
            Ok(named)
        })
    }

    #[getter]
    fn has_hit(&self) -> bool {
        self.has_hit.load(Ordering::Relaxed)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        [&self.function, &self.guide, &self.sample, self.known.as_any()].into_iter().try_for_each(|one| visit.call(one))
    }
}

/// Goes through the recordings of one request until one can be used.
struct Offer<'a, 'py> {
    coverage: &'a Bound<'py, Coverage>,
    opening: String,
    taken: Option<(Verdict, PyResult<Bound<'py, PyAny>>)>,
    /// Why a recording whose conditions hold could not be used.
    outdated: Option<String>,
    /// What checking the conditions has raised. It ends the search without a hit.
    raised: Option<PyErr>,
}

impl<'a, 'py> Offer<'a, 'py> {
    fn new(draft: &'a Draft<'py>) -> Self {
        let opening = coverage::opening(&draft.events.order());
        Self { coverage: &draft.coverage, opening, taken: None, outdated: None, raised: None }
    }

    fn takes(&mut self, answer: &Answer) -> bool {
        let (py, coverage) = (self.coverage.py(), self.coverage.get());
        match self.raised.is_none().then(|| coverage.judge(py, &answer.conditions, &self.opening)) {
            None | Some(Ok(Verdict::No)) => {}
            Some(Err(raised)) => self.raised = Some(raised),
            Some(Ok(verdict)) => match coverage.decode(py, &answer.body) {
                Err(why) if why.is_instance_of::<OutdatedResult>(py) => self.outdated = Some(why.value(py).to_string()),
                result => self.taken = Some((verdict, result)),
            },
        }
        self.taken.is_some()
    }

    fn finish(self) -> PyResult<Option<String>> {
        self.raised.map_or(Ok(self.outdated), Err)
    }
}

/// The error for a stored result that cannot be read.
pub fn damaged(py: Python<'_>, key: &Id, cause: PyErr) -> PyErr {
    if !cause.is_instance_of::<PyException>(py) {
        return cause;
    }
    let damaged = StoreError::new_err(canonid_replay::Error::Damaged(*key).to_string());
    damaged.set_cause(py, Some(cause));
    damaged
}

impl Engine {
    fn hit<'py>(&self, offer: Offer<'_, 'py>, key: &Id, answer: &Answer) -> PyResult<Bound<'py, PyAny>> {
        let (py, (verdict, result)) = (offer.coverage.py(), offer.taken.expect("a hit is an offer that was taken"));
        self.has_hit.store(true, Ordering::Relaxed);
        if verdict == Verdict::WithReads && reads::is_tracing() {
            offer.coverage.get().pass_on(py, &answer.conditions)?;
        }
        result.map_err(|cause| damaged(py, key, cause))
    }

    fn subject(&self, run: canonid_replay::Run, request: Request, key: Id, draft: Draft) -> Subject {
        let Draft { mut text, arguments_end, events, coverage } = draft;
        text.truncate(arguments_end);
        text.drain(..OPENING.len());
        let (opening, left_out) = (coverage::opening(&events.order()), events.left_out.unwrap_or_default());
        let keepers = events.keepers.objects.into_iter().map(Bound::unbind).collect();
        Subject { run, request, key, opening, arguments: text, coverage: coverage.unbind(), keepers, left_out }
    }

    fn request(&self, draft: &Draft) -> PyResult<Request> {
        let (arguments, rest) = draft.text[OPENING.len()..].split_at(draft.arguments_end - OPENING.len());
        let scrubbed = scrub(arguments, "", Use::Stored(self.guide.bind(draft.coverage.py())))?;
        let text = [OPENING, scrubbed.as_deref().unwrap_or(arguments), rest].concat();
        Ok(Request::function(&self.name, String::from_utf8(text)?))
    }

    fn draft<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        explains: bool,
    ) -> PyResult<Draft<'py>> {
        let py = positional.py();
        let mut key = Key::new(self.guide.bind(py), Mode::Full);
        key.events.left_out = explains.then(Vec::new);
        let (mut text, events) = self.with_arguments(positional, keywords, |arguments| {
            walk(
                key,
                "",
                |walker, writer| arguments.write(walker, writer),
                |arguments, events| {
                    let mut text = Vec::new();
                    let room = canonid::memory::reserve(&mut text, arguments.as_bytes().len() + 1000);
                    room.map_err(|error| crate::errors::to_python(py, error))?;
                    text.extend_from_slice(OPENING);
                    text.extend_from_slice(arguments.as_bytes());
                    Ok((text, events))
                },
            )
        })?;
        let (arguments_end, coverage) = (text.len(), self.coverage(py, &events)?);
        text.extend_from_slice(coverage.get().members.as_bytes());
        text.extend_from_slice(self.sample.bind(py).call0()?.extract::<&str>()?.as_bytes());
        text.push(b'}');
        Ok(Draft { text, arguments_end, events, coverage })
    }

    fn with_arguments<'py, T>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        job: impl FnOnce(Arguments<'_, 'py>) -> PyResult<T>,
    ) -> PyResult<T> {
        let py = positional.py();
        if let Some(arguments) = self.signature(py)?.get().bind(positional, keywords)? {
            return job(arguments);
        }
        let loose = self.function.bind(py).call_method1(intern!(py, "misfit"), (positional, keywords))?;
        job(loose.cast::<Signature>()?.get().bind(positional, keywords)?.unwrap_or(Arguments(Vec::new())))
    }

    fn signature<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Signature>> {
        if let Some(known) = self.known.bind(py).get_item(py.None())? {
            let known = known.cast_into::<Signature>()?;
            if known.get().watch.borrow(py).holds(py)? {
                return Ok(known);
            }
        }
        let signature = self.function.bind(py).call_method0(intern!(py, "signature"))?;
        self.known.bind(py).set_item(py.None(), &signature)?;
        Ok(signature.cast_into()?)
    }

    fn coverage<'py>(&self, py: Python<'py>, events: &Events<'py>) -> PyResult<Bound<'py, Coverage>> {
        let found = [&events.named.objects, &events.finished_classes(), &events.code.objects];
        let mut addresses = Vec::new();
        for (kind, objects) in found.iter().enumerate() {
            // An address is aligned, so its low bits can say which list it is in.
            addresses.extend(objects.iter().flat_map(|object| (object.as_ptr().addr() | kind).to_ne_bytes()));
        }
        let (known, addresses) = (self.known.bind(py), PyBytes::new(py, &addresses));
        if let Some(coverage) = known.get_item(&addresses)? {
            let coverage = coverage.cast_into::<Coverage>()?;
            if coverage.get().watch.borrow(py).holds(py)? {
                return Ok(coverage);
            }
        }
        // The result keeps these objects alive, so that their addresses stay theirs.
        let coverage = self.function.bind(py).call_method1(intern!(py, "coverage"), (found[0], found[1], found[2]))?;
        if known.len() > KEPT_COVERAGES {
            known.clear();
        }
        known.set_item(addresses, &coverage)?;
        Ok(coverage.cast_into()?)
    }
}
