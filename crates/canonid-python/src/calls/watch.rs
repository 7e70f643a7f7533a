//! Knowing quickly that nothing a description was made from has changed.
//!
//! Python reads through a [`Watch`], which notes each thing read. The watch keeps those objects
//! alive, so an equal address means the same object.

use std::sync::LazyLock;

use canonid::{ErrorKind, Id, Profile, Writer};
use memchr::memmem::Finder;
use pyo3::{
    PyTraverseError, PyVisit,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBytes, PyDict, PyString},
};

use crate::{
    cpython::{Builtin, Raw},
    values,
};

/// Stands for a key, attribute or closure variable that has no value.
pub fn missing(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static MISSING: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(MISSING.get_or_try_init(py, || py.get_type::<PyAny>().call0().map(Bound::unbind))?.bind(py))
}

#[derive(Clone, Copy)]
enum Read {
    /// Noted: the key, and its value.
    Item,
    /// Noted: the name, and its value.
    Attribute,
    /// Noted: the type.
    Type,
    /// Noted: what a call with no arguments returned.
    Call,
    /// Noted: a dict's keys and values, in order.
    Entries,
    /// Noted: the members of a list or tuple.
    Elements,
    /// Noted: what iteration gave.
    Iteration,
    /// Noted: the functions and classes met. It is for objects whose state only a digest can read.
    Digest(Id),
}

struct Guard {
    read: Read,
    source: Py<PyAny>,
    noted: Box<[Py<PyAny>]>,
}

impl Guard {
    fn holds(&self, py: Python<'_>) -> PyResult<bool> {
        let (source, noted) = (self.source.bind(py), &self.noted);
        let is_noted = |index: usize, raw: Raw| noted.get(index).is_some_and(|one| Raw::from(one.bind(py)) == raw);
        Ok(match self.read {
            Read::Item => item(source, noted[0].bind(py))?.is(&noted[1]),
            Read::Attribute => attribute(source, noted[0].bind(py))?.is(&noted[1]),
            Read::Type => source.get_type().is(&noted[0]),
            Read::Call => {
                let now = source.call0()?;
                now.is(&noted[0]) || (now.is_exact_instance_of::<PyString>() && now.eq(&noted[0])?)
            }
            Read::Entries => {
                let (mut count, mut is_same) = (0, true);
                Raw::from(source).for_each_entry(|key, value| {
                    is_same &= is_noted(count, key) && is_noted(count + 1, value);
                    count += 2;
                });
                is_same && count == noted.len()
            }
            Read::Elements => {
                let raw = Raw::from(source);
                raw.length() == noted.len()
                    && (0..noted.len()).all(|index| raw.element(index).is_some_and(|now| is_noted(index, now)))
            }
            Read::Iteration => self.has_noted(&source.try_iter()?.collect::<PyResult<Vec<_>>>()?),
            Read::Digest(id) => digest(source).is_ok_and(|(now, met)| now == id && self.has_noted(&met)),
        })
    }

    fn has_noted(&self, now: &[Bound<'_, PyAny>]) -> bool {
        now.iter().map(Bound::as_ptr).eq(self.noted.iter().map(Py::as_ptr))
    }
}

fn item<'py>(dict: &Bound<'py, PyAny>, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    dict.cast::<PyDict>()?.get_item(key)?.map_or_else(|| missing(dict.py()).cloned(), Ok)
}

fn attribute<'py>(object: &Bound<'py, PyAny>, name: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    // An empty cell raises ValueError, and an empty slot AttributeError.
    object.getattr(name.cast::<PyString>()?).or_else(|_| missing(object.py()).cloned())
}

fn entries<'py>(dict: &Bound<'py, PyAny>) -> Vec<Bound<'py, PyAny>> {
    let mut found = Vec::new();
    Raw::from(dict).for_each_entry(|key, value| found.extend([key.bound(), value.bound()]));
    found
}

fn elements<'py>(sequence: &Bound<'py, PyAny>) -> Vec<Bound<'py, PyAny>> {
    let raw = Raw::from(sequence);
    (0..raw.length()).filter_map(|index| raw.element(index)).map(Raw::bound).collect()
}

/// A value's digest, and the functions and classes in it.
fn digest<'py>(value: &Bound<'py, PyAny>) -> PyResult<(Id, Vec<Bound<'py, PyAny>>)> {
    let (id, mut met) = values::with_walker(value.py(), |walker| {
        walker.met = Some(Vec::new());
        Writer::with(Profile::Digest, |writer| {
            writer.keep_property_order(true);
            let text = writer.text(|writer| walker.write(writer, value))?.as_bytes();
            if holds_asyncio_object(text) {
                return Err(ErrorKind::Unsupported("an asyncio object has no lasting state".into()).into());
            }
            Ok((Id::sha256(text), walker.met.take().unwrap_or_default()))
        })
    })?;
    without_repeats(&mut met);
    Ok((id, met))
}

/// A semaphore has a digest, but one that follows the number of calls in flight. A value that holds
/// one is left to Python, which describes it without.
pub fn holds_asyncio_object(text: &[u8]) -> bool {
    static TAG: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#"{"$canonid":["asyncio."#));
    TAG.find(text).is_some()
}

/// Keeps the first mention of each object.
pub fn without_repeats(objects: &mut Vec<Bound<'_, PyAny>>) {
    if objects.len() > 1 {
        let mut seen = hashbrown::HashSet::new();
        objects.retain(|object| seen.insert(object.as_ptr()));
    }
}

#[pyclass(module = "canonid._calls.native")]
#[derive(Default)]
pub struct Watch {
    guards: Vec<Guard>,
}

impl Watch {
    fn note<'py>(&mut self, read: Read, source: &Bound<'py, PyAny>, noted: &[Bound<'py, PyAny>]) {
        let noted = noted.iter().map(|one| one.clone().unbind()).collect();
        self.guards.push(Guard { read, source: source.clone().unbind(), noted });
    }

    /// Notes the members of each plain container in a value that has a digest, and collects the
    /// keys of its dicts. Returns whether that accounts for all of the value.
    fn note_plain<'py>(&mut self, value: &Bound<'py, PyAny>, keys: &mut Vec<Bound<'py, PyAny>>) -> bool {
        let members = match Raw::from(value).exact() {
            Builtin::Dict => {
                let members = entries(value);
                keys.extend(members.iter().step_by(2).cloned());
                self.note(Read::Entries, value, &members);
                members
            }
            Builtin::List => {
                let members = elements(value);
                self.note(Read::Elements, value, &members);
                members
            }
            Builtin::Tuple => elements(value),
            Builtin::Other => return value.is_exact_instance_of::<PyBytes>(),
            _ => return true,
        };
        members.iter().filter(|member| !self.note_plain(member, keys)).count() == 0
    }
}

#[pymethods]
impl Watch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Whether every read would give the same again.
    pub fn holds(&self, py: Python<'_>) -> PyResult<bool> {
        for guard in &self.guards {
            if !guard.holds(py)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn item<'py>(&mut self, dict: &Bound<'py, PyAny>, key: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let value = item(dict, &key)?;
        self.note(Read::Item, dict, &[key, value.clone()]);
        Ok(value)
    }

    fn attribute<'py>(&mut self, object: &Bound<'py, PyAny>, name: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let value = attribute(object, &name)?;
        self.note(Read::Attribute, object, &[name, value.clone()]);
        Ok(value)
    }

    fn type_of(&mut self, object: &Bound<'_, PyAny>) {
        self.note(Read::Type, object, &[object.get_type().into_any()]);
    }

    fn call<'py>(&mut self, function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let value = function.call0()?;
        self.note(Read::Call, function, std::slice::from_ref(&value));
        Ok(value)
    }

    fn entries<'py>(&mut self, dict: &Bound<'py, PyAny>) -> Vec<(Bound<'py, PyAny>, Bound<'py, PyAny>)> {
        let found = entries(dict);
        self.note(Read::Entries, dict, &found);
        found.as_chunks().0.iter().map(|[key, value]| (key.clone(), value.clone())).collect()
    }

    fn elements<'py>(&mut self, collection: &Bound<'py, PyAny>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (read, found) = match Raw::from(collection).base() {
            Builtin::List | Builtin::Tuple => (Read::Elements, elements(collection)),
            _ => (Read::Iteration, collection.try_iter()?.collect::<PyResult<_>>()?),
        };
        self.note(read, collection, &found);
        Ok(found)
    }

    /// A value's digest, and the functions and classes in it. The order of a dict counts here: a
    /// rubric that is looped over in a new order makes a new prompt.
    fn digest<'py>(&mut self, value: &Bound<'py, PyAny>) -> PyResult<(String, Vec<Bound<'py, PyAny>>)> {
        let (id, met) = digest(value)?;
        let mut keys = Vec::new();
        if !self.note_plain(value, &mut keys) {
            self.note(Read::Digest(id), value, &met);
        }
        if keys.len() < 2 {
            return Ok((id.to_string(), met));
        }
        let order = values::id(&keys.into_pyobject(value.py())?, Profile::Digest)?;
        Ok((format!("{id}{order}"), met))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.guards
            .iter()
            .flat_map(|guard| guard.noted.iter().chain([&guard.source]))
            .try_for_each(|one| visit.call(one))
    }

    fn __clear__(&mut self) {
        self.guards.clear();
    }
}
