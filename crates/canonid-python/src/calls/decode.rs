//! A fresh value from a stored result. Nothing is imported, and no constructor of the user's runs.

use canonid::{MAX_DEPTH, tag};
use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};
use pyo3::{
    IntoPyObjectExt,
    exceptions::PyValueError,
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::{PyDict, PyFrozenSet, PyList, PySet, PyString, PyTuple},
};

use super::watch::Watch;

/// How to rebuild an instance of one class, as Python's `Results.layout` works it out.
#[derive(FromPyObject)]
struct Layout<'py>(
    /// Whether the name still stands for the class.
    Bound<'py, Watch>,
    /// The class.
    Bound<'py, PyAny>,
    /// Its declared fields.
    Bound<'py, PyTuple>,
    /// The `__set__` of each slot.
    Bound<'py, PyDict>,
);

pub struct Decoder<'a, 'py> {
    json: Jiter<'a>,
    results: &'a Bound<'py, PyAny>,
    layouts: &'a Bound<'py, PyDict>,
}

fn malformed(error: JiterError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

impl<'a, 'py> Decoder<'a, 'py> {
    pub fn decode(
        results: &'a Bound<'py, PyAny>,
        layouts: &'a Bound<'py, PyDict>,
        text: &'a [u8],
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut decoder = Self { json: Jiter::new(text), results, layouts };
        let value = decoder.next(0)?;
        decoder.json.finish().map(|()| value).map_err(malformed)
    }

    fn next(&mut self, depth: usize) -> PyResult<Bound<'py, PyAny>> {
        let peek = self.json.peek().map_err(malformed)?;
        self.value(peek, depth)
    }

    fn value(&mut self, peek: Peek, depth: usize) -> PyResult<Bound<'py, PyAny>> {
        let py = self.results.py();
        // A tagged dict takes three levels for each of the result's own.
        if depth > 3 * MAX_DEPTH {
            return Err(PyValueError::new_err("it is nested too deeply"));
        }
        match peek {
            Peek::String => self.json.known_str().map_err(malformed)?.into_bound_py_any(py),
            Peek::Object => self.object(depth + 1),
            Peek::Array => PyList::new(py, self.array(depth + 1)?).map(Bound::into_any),
            Peek::Null => self.json.known_null().map(|()| py.None().into_bound(py)).map_err(malformed),
            Peek::True | Peek::False => self.json.known_bool(peek).map_err(malformed)?.into_bound_py_any(py),
            _ => match self.json.known_number(peek).map_err(malformed)? {
                NumberAny::Float(float) => float.into_bound_py_any(py),
                NumberAny::Int(NumberInt::Int(integer)) => integer.into_bound_py_any(py),
                NumberAny::Int(NumberInt::BigInt(large)) => {
                    i64::try_from(large).map_err(|why| PyValueError::new_err(why.to_string()))?.into_bound_py_any(py)
                }
            },
        }
    }

    fn array(&mut self, depth: usize) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let (mut members, mut next) = (Vec::new(), self.json.known_array().map_err(malformed)?);
        while let Some(peek) = next {
            members.push(self.value(peek, depth)?);
            next = self.json.array_step().map_err(malformed)?;
        }
        Ok(members)
    }

    fn object(&mut self, depth: usize) -> PyResult<Bound<'py, PyAny>> {
        let py = self.results.py();
        let mut next = self.json.known_object().map_err(malformed)?;
        if next == Some(tag::KEY) {
            let is_array = self.json.peek().map_err(malformed)? == Peek::Array;
            let parts = if is_array { self.array(depth)? } else { Vec::new() };
            return match (self.json.next_key().map_err(malformed)?, parts.as_slice()) {
                (None, [name, content, rest @ ..]) => self.tagged(name.cast()?, content, rest),
                _ => Err(PyValueError::new_err("a tag is malformed")),
            };
        }
        let dict = PyDict::new(py);
        while let Some(key) = next {
            dict.set_item(PyString::new(py, key), self.next(depth)?)?;
            next = self.json.next_key().map_err(malformed)?;
        }
        Ok(dict.into_any())
    }

    fn tagged(
        &self,
        name: &Bound<'py, PyString>,
        content: &Bound<'py, PyAny>,
        rest: &[Bound<'py, PyAny>],
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = name.py();
        Ok(match name.to_str()? {
            tag::TUPLE => content.cast::<PyList>()?.to_tuple().into_any(),
            tag::SET => PySet::new(py, content.cast::<PyList>()?)?.into_any(),
            tag::FROZENSET => PyFrozenSet::new(py, content.cast::<PyList>()?)?.into_any(),
            tag::DICT => PyDict::from_sequence(content)?.into_any(),
            class if class.contains(':') => self.instance(name, content.cast()?, rest.first())?,
            _ => self.results.call_method1(intern!(py, "build"), (name, content, rest))?,
        })
    }

    fn layout(&self, name: &Bound<'py, PyString>) -> PyResult<Layout<'py>> {
        if let Some(known) = self.layouts.get_item(name)? {
            let layout: Layout = known.extract()?;
            if layout.0.borrow().holds(name.py())? {
                return Ok(layout);
            }
        }
        let layout = self.results.call_method1(intern!(name.py(), "layout"), (name,))?;
        self.layouts.set_item(name, &layout)?;
        layout.extract()
    }

    fn instance(
        &self,
        name: &Bound<'py, PyString>,
        state: &Bound<'py, PyDict>,
        parts: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static NEW: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = name.py();
        let Layout(_, class, fields, setters) = self.layout(name)?;
        let new = NEW.get_or_try_init(py, || py.get_type::<PyAny>().getattr("__new__").map(Bound::unbind))?;
        let instance = new.bind(py).call1((class,))?;
        let mut is_complete = true;
        for field in &fields {
            is_complete &= state.contains(field)?;
        }
        if !is_complete {
            self.results.call_method1(intern!(py, "complete"), (&instance, state, parts))?;
        }
        // The state holds the slots too. The dict comes last, once they are out of it.
        for (slot, setter) in &setters {
            if slot.is(intern!(py, "__dict__")) {
                setter.call1((&instance, state))?;
                return Ok(instance);
            }
            if let Some(value) = state.get_item(&slot)? {
                setter.call1((&instance, value))?;
                state.del_item(slot)?;
            }
        }
        Ok(instance)
    }
}
