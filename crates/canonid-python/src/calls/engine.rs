//! One cached function: from a call's arguments to its stored result.

use canonid::{Id, Profile, Writer};
use canonid_replay::Request;
use pyo3::{
    PyTraverseError, PyVisit,
    exceptions::PyException,
    intern,
    prelude::*,
    types::{PyBytes, PyDict, PyTuple},
};

use super::{
    OutdatedResult, StoreError,
    call::Call,
    decode::Decoder,
    hide::hide_credentials,
    run::Run,
    signature::{Argument, Signature, write_arguments},
    store_error,
    watch::{Watch, holds_asyncio_object, without_repeats},
};
use crate::values;

/// How many [`Reads`] a function keeps. Each holds on to the arguments that it describes.
const KEPT_READS: usize = 64;

/// What the key covers besides the digestible arguments, for as long as the watch holds.
#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Reads {
    /// The request's members after `arguments`, as canonical text.
    members: String,
    #[pyo3(get)]
    watch: Py<Watch>,
    #[pyo3(get)]
    pub results: Py<PyAny>,
    #[pyo3(get)]
    origin: Py<PyAny>,
    layouts: Py<PyDict>,
}

#[pymethods]
impl Reads {
    #[new]
    fn new(py: Python<'_>, members: String, watch: Py<Watch>, results: Py<PyAny>, origin: Py<PyAny>) -> Self {
        Self { members, watch, results, origin, layouts: PyDict::new(py).unbind() }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        [self.watch.as_any(), &self.results, &self.origin, self.layouts.as_any()]
            .into_iter()
            .try_for_each(|one| visit.call(one))
    }
}

impl Reads {
    pub fn decode<'py>(&self, py: Python<'py>, text: &[u8]) -> PyResult<Bound<'py, PyAny>> {
        Decoder::decode(self.results.bind(py), self.layouts.bind(py), text)
    }
}

#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Engine {
    name: String,
    run: Py<Run>,
    /// Python's `Function`, which works out the signature and the reads.
    function: Py<PyAny>,
    /// Returns the request's `sample` member as text, which is empty outside `canonid.sample`.
    sample: Py<PyAny>,
    /// The signature under `None`, and each [`Reads`] under the addresses of what it was made for.
    known: Py<PyDict>,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python<'_>, name: String, run: Py<Run>, function: Py<PyAny>, sample: Py<PyAny>) -> Self {
        Self { name, run, function, sample, known: PyDict::new(py).unbind() }
    }

    /// The stored result, or else a [`Call`] that says what to do.
    fn begin<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = positional.py();
        let run = self.run.get().open()?;
        let (mut text, reads) = self.request(positional, keywords).inspect_err(|_| {
            // The refusal matters more to the caller than a failure to log it.
            let request = Request::function(&self.name, "null");
            let _ = run.log(&request, 0, canonid_replay::Outcome::Undigested, &<_>::default());
        })?;
        let (mut is_searched, mut outdated) = (false, None);
        loop {
            let key = Id::sha256(&text);
            let mut decoded = None;
            let accept = |answer: &canonid_replay::Answer| {
                match reads.get().decode(py, &answer.body) {
                    Err(error) if error.is_instance_of::<OutdatedResult>(py) => {
                        outdated = Some(error.value(py).to_string());
                    }
                    result => decoded = Some(result),
                }
                decoded.is_some()
            };
            let step = run.begin_if(&key, 0, accept).map_err(store_error)?;
            if let Some(decoded) = decoded {
                match decoded {
                    Err(error) if error.is_instance_of::<PyException>(py) => {
                        let damaged = StoreError::new_err(canonid_replay::Error::Damaged(key).to_string());
                        damaged.set_cause(py, Some(error));
                        return Err(damaged);
                    }
                    result => return result,
                }
            }
            // No stored request holds a credential, so a hit is spared the search for one.
            if !std::mem::replace(&mut is_searched, true)
                && let Some(hidden) = hide_credentials(&text)
            {
                text = hidden;
                continue;
            }
            let request = Request::function(&self.name, String::from_utf8(text)?);
            return Bound::new(py, Call::new(run, request, key, step, reads.unbind(), outdated)).map(Bound::into_any);
        }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        [&self.function, &self.sample, self.known.as_any()].into_iter().try_for_each(|one| visit.call(one))
    }
}

impl Engine {
    fn request<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<(Vec<u8>, Bound<'py, Reads>)> {
        let (py, mut met) = (positional.py(), Vec::new());
        let mut arguments = match self.signature(py)?.get().bind(positional, keywords, &mut met)? {
            Some(arguments) => arguments,
            None => {
                let loose = self.function.bind(py).call_method1(intern!(py, "misfit"), (positional, keywords))?;
                loose.cast::<Signature>()?.get().bind(positional, keywords, &mut met)?.unwrap_or_default()
            }
        };
        let mut text = arguments_text(py, &mut arguments, &mut met)?;
        without_repeats(&mut met);
        arguments.retain(|argument| argument.is_described);
        let reads = self.reads(py, arguments, met)?;
        text.extend_from_slice(reads.get().members.as_bytes());
        text.extend_from_slice(self.sample.bind(py).call0()?.extract::<&str>()?.as_bytes());
        text.push(b'}');
        Ok((text, reads))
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

    fn reads<'py>(
        &self,
        py: Python<'py>,
        described: Vec<Argument<'py>>,
        met: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, Reads>> {
        let named = described.iter().flat_map(|argument| [argument.name.as_ptr(), argument.value.as_ptr()]);
        let addresses = named.chain([std::ptr::null_mut()]).chain(met.iter().map(Bound::as_ptr));
        let addresses: Vec<u8> = addresses.flat_map(|address| address.addr().to_ne_bytes()).collect();
        let (known, addresses) = (self.known.bind(py), PyBytes::new(py, &addresses));
        if let Some(reads) = known.get_item(&addresses)? {
            let reads = reads.cast_into::<Reads>()?;
            if reads.get().watch.borrow(py).holds(py)? {
                return Ok(reads);
            }
        }
        // The result keeps these objects alive, so that their addresses stay theirs.
        let described: Vec<_> = described.into_iter().map(|argument| (argument.name, argument.value)).collect();
        let reads = self.function.bind(py).call_method1(intern!(py, "reads"), (described, met))?;
        if known.len() > KEPT_READS {
            known.clear();
        }
        known.set_item(addresses, &reads)?;
        Ok(reads.cast_into()?)
    }
}

/// The request's text up to the end of `arguments`.
fn arguments_text<'py>(
    py: Python<'py>,
    arguments: &mut [Argument<'py>],
    met: &mut Vec<Bound<'py, PyAny>>,
) -> PyResult<Vec<u8>> {
    const OPENING: &[u8] = br#"{"arguments":"#;
    values::with_walker(py, |walker| {
        Writer::with(Profile::Digest, |writer| {
            writer.keep_property_order(true);
            loop {
                walker.met = Some(Vec::new());
                let described = arguments.iter().filter(|argument| argument.is_described).count();
                match writer.text(|writer| write_arguments(writer, walker, arguments)) {
                    Ok(node) if holds_asyncio_object(node.as_bytes()) => {
                        for (name, _) in node.members().filter(|(_, value)| holds_asyncio_object(value.as_bytes())) {
                            let is_named = |one: &&mut Argument| one.name.to_str().is_ok_and(|own| name.is_str(own));
                            arguments.iter_mut().filter(is_named).for_each(|argument| argument.is_described = true);
                        }
                    }
                    Ok(node) => {
                        met.extend(walker.met.take().unwrap_or_default());
                        let mut text = Vec::with_capacity(node.as_bytes().len() + 1000);
                        text.extend_from_slice(OPENING);
                        text.extend_from_slice(node.as_bytes());
                        return Ok(text);
                    }
                    Err(error) if *error.kind() == canonid::ErrorKind::TooLarge => return Err(error),
                    Err(error) if arguments.iter().filter(|one| one.is_described).count() == described => {
                        return Err(error);
                    }
                    Err(_) => {
                        if let Some(exception) = walker.take_raised() {
                            return Err(walker.raise(exception));
                        }
                    }
                }
            }
        })
    })
}
