//! Knowing quickly that nothing a description was made from has changed.
//!
//! Python reads through a [`Watch`], which notes each thing read. The watch keeps those objects
//! alive, so an equal address means the same object.

use std::path::PathBuf;

use canonid::{Id, Path, Profile};
use pyo3::{
    PyTraverseError, PyVisit,
    exceptions::PyException,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBytes, PyDict, PyString},
};

use super::{
    reads::Stamp,
    scrub::{Use, scrub},
    walk::{extract_paths, spelled, walk},
};
use crate::{
    cpython::{Builtin, Raw},
    values::{
        self,
        key::{Events, Key, Mode},
    },
};

type Object<'py> = Bound<'py, PyAny>;

/// Stands for a key, attribute or closure variable that has no value.
pub fn missing(py: Python<'_>) -> PyResult<&Bound<'_, PyAny>> {
    static MISSING: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(MISSING.get_or_try_init(py, || py.get_type::<PyAny>().call0().map(Bound::unbind))?.bind(py))
}

enum Read {
    /// Noted: the key, and its value.
    Item,
    /// Noted: the name, and its value.
    Attribute,
    /// Noted: what a call with no arguments returned.
    Call,
    /// Noted: a dict's keys and values, in order.
    Entries,
    /// Noted: the members of a list or tuple.
    Elements,
    /// Noted: the guide, and the objects that the walk reported. It is for state that only a walk can read.
    Walk(Box<Walked>),
    /// A file or folder as it was, unless it may change without showing it.
    Stamp(Box<(PathBuf, Option<Option<Stamp>>)>),
}

#[derive(PartialEq)]
struct Walked {
    ignored: Vec<Path>,
    text: Id,
    order: Id,
}

impl Walked {
    /// Also gives the objects to note, and whether the value has a cycle.
    fn of<'py>(
        guide: &Object<'py>,
        value: &Object<'py>,
        name: &str,
        ignored: Vec<Path>,
    ) -> PyResult<(Self, Vec<Object<'py>>, bool)> {
        let mut key = Key::new(guide, Mode::Raw);
        key.start(String::new, &ignored);
        walk(
            key,
            name,
            |walker, writer| walker.write(writer, value),
            |text, events| {
                let walked = Self { ignored, text: Id::sha256(text.as_bytes()), order: events.order() };
                let Events { named, code, keepers, back_references, .. } = events;
                Ok((
                    walked,
                    [vec![guide.clone()], named.objects, code.objects, keepers.objects].concat(),
                    back_references > 0,
                ))
            },
        )
    }
}

/// What a walk in key mode has found in one value.
#[pyclass(frozen, get_all, module = "canonid._calls.native")]
pub struct Digest {
    hex: String,
    /// The hash of the orders that `hex` does not cover, if there may be any.
    order: Option<String>,
    named: Vec<Py<PyAny>>,
    finished: Vec<Py<PyAny>>,
    code: Vec<Py<PyAny>>,
    keepers: Vec<Py<PyAny>>,
    left_out: Vec<(String, &'static str)>,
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
        Ok(match &self.read {
            Read::Item => item(source, noted[0].bind(py))?.is(&noted[1]),
            Read::Attribute => attribute(source, noted[0].bind(py))?.is(&noted[1]),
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
            Read::Walk(walked) => match Walked::of(noted[0].bind(py), source, "", walked.ignored.clone()) {
                Ok((now, met, _)) => now == **walked && met.iter().map(Bound::as_ptr).eq(noted.iter().map(Py::as_ptr)),
                Err(refusal) if refusal.is_instance_of::<PyException>(py) => false,
                Err(interrupt) => return Err(interrupt),
            },
            Read::Stamp(stamped) => Some(Stamp::of(&stamped.0)) == stamped.1,
        })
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
            Builtin::Other => return value.is_exact_instance_of::<PyBytes>() || values::is_bare_path(value),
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

    /// Notes a file or folder as it is now, or that there is none.
    fn stamp(&mut self, py: Python<'_>, path: PathBuf) {
        let stamp = Some(Stamp::of(&path)).filter(|stamp| stamp.is_none_or(Stamp::is_settled));
        self.note(Read::Stamp((path, stamp).into()), py.None().bind(py), &[]);
    }

    /// Walks a value called `name` in key mode, less the paths `ignored`.
    #[pyo3(signature = (guide, value, name, ignored, *, explains = false, is_version_1 = false))]
    fn digest<'py>(
        &mut self,
        guide: &Object<'py>,
        value: &Object<'py>,
        name: &str,
        #[pyo3(from_py_with = extract_paths)] ignored: Vec<Path>,
        explains: bool,
        is_version_1: bool,
    ) -> PyResult<Digest> {
        // The guards come first, so that a change made while Python runs for the walk breaks them.
        let (walked, met, is_cyclic) = Walked::of(guide, value, name, ignored.clone())?;
        let (mut keys, first_guard) = (Vec::new(), self.guards.len());
        let is_plain = ignored.is_empty() && !is_cyclic && self.note_plain(value, &mut keys);
        if !is_plain {
            self.guards.truncate(first_guard);
            self.note(Read::Walk(walked.into()), value, &met);
        }
        let mut key = Key::new(guide, if is_version_1 { Mode::Version1 } else { Mode::Full });
        key.events.left_out = explains.then(Vec::new);
        key.start(String::new, &ignored);
        let (id, events) = walk(
            key,
            name,
            |walker, writer| walker.write(writer, value),
            |text, events| {
                let own_name = name.rsplit('.').next().unwrap_or(name);
                let scrubbed = if is_version_1 { None } else { scrub(text.as_bytes(), own_name, Use::Hashed(guide))? };
                Ok((Id::sha256(scrubbed.as_deref().unwrap_or(text.as_bytes())), events))
            },
        )?;
        // A rubric that is looped over in a new order makes a new prompt.
        let keys = Some(keys).filter(|keys| keys.len() > 1).map(|keys| keys.into_pyobject(value.py())).transpose()?;
        let keys = keys.and_then(|keys| values::id(&keys, Profile::Digest).ok());
        let unbound = |objects: Vec<Object>| objects.into_iter().map(Bound::unbind).collect();
        let spelled = |(path, reason): &(Path, _)| (spelled(name, &path.0[1..].iter().cloned().collect()), *reason);
        Ok(Digest {
            hex: keys.map_or(id.to_string(), |keys| format!("{id}{keys}")),
            order: (!is_plain && events.has_order()).then(|| events.order().to_string()),
            left_out: events.left_out.iter().flatten().map(spelled).collect(),
            finished: unbound(events.finished_classes()),
            named: unbound(events.named.objects),
            code: unbound(events.code.objects),
            keepers: unbound(events.keepers.objects),
        })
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
