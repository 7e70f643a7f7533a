//! Binding a call's arguments to names, so that `f(1)`, `f(a=1)` and `f(1, b=2)` are one call.

use canonid::{Path, Result, Writer};
use pyo3::{
    PyTraverseError, PyVisit,
    prelude::*,
    types::{PyDict, PyString, PyTuple, PyType},
};

use super::{walk::extract_paths, watch::Watch};
use crate::{cpython::Raw, values::Walker};

// The values of `inspect.Parameter.kind`.
const POSITIONAL_ONLY: u8 = 0;
const POSITIONAL_OR_KEYWORD: u8 = 1;
const VAR_POSITIONAL: u8 = 2;
const VAR_KEYWORD: u8 = 4;

#[derive(FromPyObject)]
pub struct Parameter {
    pub name: Py<PyString>,
    kind: u8,
    /// Empty, or holding the default.
    default: Py<PyTuple>,
    /// It is not in the key.
    is_ignored: bool,
    /// The parts of it that are not.
    #[pyo3(from_py_with = extract_paths)]
    ignored_parts: Vec<Path>,
    /// It is `self` or `cls`, whose class counts even when it is ignored.
    is_receiver: bool,
}

/// The arguments of one call, each with its parameter.
pub struct Arguments<'a, 'py>(pub Vec<(&'a Parameter, Bound<'py, PyAny>)>);

#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Signature {
    parameters: Vec<Parameter>,
    pub watch: Py<Watch>,
}

#[pymethods]
impl Signature {
    #[new]
    fn new(parameters: Vec<Parameter>, watch: Py<Watch>) -> Self {
        Self { parameters, watch }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.parameters.iter().try_for_each(|parameter| visit.call(&parameter.default))?;
        visit.call(&self.watch)
    }
}

impl Signature {
    /// `None` if the call does not fit.
    pub fn bind<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
    ) -> PyResult<Option<Arguments<'_, 'py>>> {
        let py = positional.py();
        let (mut given, mut unused_keywords) = (positional.iter(), keywords.len());
        let mut bound = Vec::with_capacity(self.parameters.len());
        for parameter in &self.parameters {
            let value = match parameter.kind {
                VAR_POSITIONAL => PyTuple::new(py, given.by_ref())?.into_any(),
                VAR_KEYWORD => {
                    unused_keywords = 0;
                    self.other_keywords(keywords)?.into_any()
                }
                kind => {
                    let by_position = if kind <= POSITIONAL_OR_KEYWORD { given.next() } else { None };
                    let may_be_named = kind != POSITIONAL_ONLY && unused_keywords > 0;
                    let by_name = if may_be_named { keywords.get_item(&parameter.name)? } else { None };
                    unused_keywords -= usize::from(by_name.is_some());
                    match (by_position, by_name, parameter.default.bind(py).as_slice()) {
                        (Some(value), None, _) | (None, Some(value), _) => value,
                        (None, None, [default]) => default.clone(),
                        _ => return Ok(None),
                    }
                }
            };
            bound.push((parameter, value));
        }
        Ok((given.len() == 0 && unused_keywords == 0).then_some(Arguments(bound)))
    }

    fn other_keywords<'py>(&self, keywords: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let others = keywords.copy()?;
        let is_named = |one: &&Parameter| !matches!(one.kind, POSITIONAL_ONLY | VAR_POSITIONAL | VAR_KEYWORD);
        for parameter in self.parameters.iter().filter(is_named) {
            if others.contains(&parameter.name)? {
                others.del_item(&parameter.name)?;
            }
        }
        Ok(others)
    }
}

impl<'py> Arguments<'_, 'py> {
    /// Writes those that count as one object.
    pub fn write(&self, walker: &mut Walker<'py>, writer: &mut Writer) -> Result<()> {
        writer.uncounted(1, |writer| {
            writer.begin_object()?;
            for (parameter, value) in &self.0 {
                let name = parameter.name.bind(value.py());
                if !parameter.is_ignored {
                    walker.key.iter_mut().for_each(|key| key.start(|| name.to_string(), &parameter.ignored_parts));
                    writer.key(Raw::from(name.as_any()).text().expect("a parameter's name is a str"))?;
                    walker.write(writer, value).map_err(|error| error.under_key(&name.to_string()))?;
                } else if parameter.is_receiver {
                    let is_class = value.is_instance_of::<PyType>();
                    walker.meet(&if is_class { value.clone() } else { value.get_type().into_any() });
                }
            }
            writer.end_object()
        })
    }
}
