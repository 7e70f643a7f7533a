//! A result as JSON that keeps its types and dict order. Anything but plain JSON is tagged.

use canonid::{MAX_DEPTH, Text, tag};
use pyo3::{
    exceptions::PyValueError,
    intern,
    prelude::*,
    types::{PyDict, PyFrozenSet, PySet, PyString, PyTuple},
};

use crate::cpython::{Builtin, Raw};

const MAX_RESULT_BYTES: usize = 512 << 20;

pub struct Encoder<'a, 'py> {
    /// Python's `Results`, which takes other types apart.
    results: &'a Bound<'py, PyAny>,
    pub text: Vec<u8>,
    /// Whether everything was of a type that this file knows.
    pub is_built_in: bool,
}

impl<'a, 'py> Encoder<'a, 'py> {
    pub fn encode(results: &'a Bound<'py, PyAny>, value: &Bound<'py, PyAny>) -> PyResult<Self> {
        let mut encoder = Self { results, text: Vec::with_capacity(512), is_built_in: true };
        encoder.value(value, 0)?;
        encoder.check_size().map(|()| encoder)
    }

    fn check_size(&self) -> PyResult<()> {
        if self.text.len() > MAX_RESULT_BYTES {
            return Err(PyValueError::new_err("it is above the limit of 512 MiB"));
        }
        Ok(())
    }

    fn value(&mut self, value: &Bound<'py, PyAny>, depth: usize) -> PyResult<()> {
        let raw = Raw::from(value);
        let is_written = match raw.exact() {
            Builtin::None => self.json(&()),
            Builtin::Bool(truth) => self.json(&truth),
            Builtin::Int => raw.integer().is_some_and(|integer| self.json(&integer)),
            Builtin::Float => raw.float().is_some_and(|float| float.is_finite() && self.json(&float)),
            Builtin::Str => self.string(value),
            _ => false,
        };
        if is_written {
            return Ok(());
        }
        if depth >= MAX_DEPTH {
            let problem = format!("it is nested more than {MAX_DEPTH} levels deep, or contains itself");
            return Err(PyValueError::new_err(problem));
        }
        self.check_size()?;
        match raw.exact() {
            Builtin::List => self.array(value.try_iter()?, |this, member| this.value(&member?, depth + 1)),
            Builtin::Dict => self.dict(value.cast()?, depth + 1),
            Builtin::Tuple => self.tagged(tag::TUPLE, |this| {
                this.array(value.try_iter()?, |this, member| this.value(&member?, depth + 1))
            }),
            _ if value.is_exact_instance_of::<PySet>() => self.set(tag::SET, value, depth + 1),
            _ if value.is_exact_instance_of::<PyFrozenSet>() => self.set(tag::FROZENSET, value, depth + 1),
            _ => self.other(value, depth + 1),
        }
    }

    fn json(&mut self, value: &(impl serde::Serialize + ?Sized)) -> bool {
        serde_json::to_writer(&mut self.text, value).is_ok()
    }

    /// Writes nothing, and returns false, for a string with a surrogate.
    fn string(&mut self, value: &Bound<'py, PyAny>) -> bool {
        if let Some(Text::Utf8(ascii)) = Raw::from(value).text() {
            return self.json(ascii);
        }
        let bytes = value.cast::<PyString>().ok().and_then(|string| string.encode_utf8().ok());
        bytes.is_some_and(|bytes| str::from_utf8(bytes.as_bytes()).is_ok_and(|text| self.json(text)))
    }

    fn separated<T>(
        &mut self,
        members: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> PyResult<()>,
    ) -> PyResult<()> {
        members.into_iter().enumerate().try_for_each(|(index, member)| {
            if index > 0 {
                self.text.push(b',');
            }
            write(self, member)
        })
    }

    fn array<T>(
        &mut self,
        members: impl IntoIterator<Item = T>,
        write: impl FnMut(&mut Self, T) -> PyResult<()>,
    ) -> PyResult<()> {
        self.text.push(b'[');
        self.separated(members, write)?;
        self.text.push(b']');
        Ok(())
    }

    fn tagged(&mut self, name: &str, write: impl FnOnce(&mut Self) -> PyResult<()>) -> PyResult<()> {
        self.text.extend_from_slice(br#"{"$canonid":["#);
        self.json(name);
        self.text.push(b',');
        write(self)?;
        self.text.extend_from_slice(b"]}");
        Ok(())
    }

    fn dict(&mut self, dict: &Bound<'py, PyDict>, depth: usize) -> PyResult<()> {
        // Python code runs for some values, and another thread may then change the dict.
        let entries: Vec<_> = dict.iter().collect();
        let is_json_key = |key: &Bound<PyAny>| match Raw::from(key).text() {
            _ if !Raw::from(key).is_exact_str() => false,
            Some(Text::Utf8(ascii)) => ascii != tag::KEY,
            other => other.is_some_and(|text| text.code_points().all(|point| char::from_u32(point).is_some())),
        };
        if !entries.iter().all(|(key, _)| is_json_key(key)) {
            return self.tagged(tag::DICT, |this| {
                this.array(entries, |this, (key, value)| this.array([key, value], |this, one| this.value(&one, depth)))
            });
        }
        self.text.push(b'{');
        self.separated(entries, |this, (key, value)| {
            this.string(&key);
            this.text.push(b':');
            this.value(&value, depth)
        })?;
        self.text.push(b'}');
        Ok(())
    }

    /// Members are sorted, so that equal sets from two runs have one text.
    fn set(&mut self, name: &str, set: &Bound<'py, PyAny>, depth: usize) -> PyResult<()> {
        let (start, mut members) = (self.text.len(), Vec::new());
        for member in set.try_iter()? {
            self.value(&member?, depth)?;
            members.push(self.text.split_off(start));
        }
        members.sort_unstable();
        self.tagged(name, |this| {
            this.array(members, |this, member| {
                this.text.extend(member);
                Ok(())
            })
        })
    }

    fn other(&mut self, value: &Bound<'py, PyAny>, depth: usize) -> PyResult<()> {
        self.is_built_in = false;
        let parts = self.results.call_method1(intern!(value.py(), "take_apart"), (value,))?.cast_into::<PyTuple>()?;
        let name = parts.get_item(0)?;
        self.tagged(name.extract()?, |this| this.separated(parts.iter().skip(1), |this, part| this.value(&part, depth)))
    }
}
