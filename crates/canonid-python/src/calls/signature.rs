//! Binding a call's arguments to names, so that `f(1)`, `f(a=1)` and `f(1, b=2)` are one call.

use canonid::{Result, Writer};
use pyo3::{
    PyTraverseError, PyVisit,
    prelude::*,
    types::{PyDict, PyString, PyTuple},
};

use super::watch::Watch;
use crate::{cpython::Raw, values::Walker};

// The values of `inspect.Parameter.kind`.
const POSITIONAL_ONLY: u8 = 0;
const POSITIONAL_OR_KEYWORD: u8 = 1;
const VAR_POSITIONAL: u8 = 2;
const VAR_KEYWORD: u8 = 4;

#[derive(FromPyObject)]
struct Parameter {
    name: Py<PyString>,
    kind: u8,
    /// Empty, or holding the default.
    default: Py<PyTuple>,
    /// It is not in the key.
    is_ignored: bool,
    /// Some of its attributes are not in the key.
    is_partly_ignored: bool,
    /// It is `self` or `cls`, whose class counts even when it is ignored.
    is_receiver: bool,
}

/// An argument under its parameter's name.
pub struct Argument<'py> {
    pub name: Bound<'py, PyString>,
    pub value: Bound<'py, PyAny>,
    /// It cannot be digested whole, so Python describes it along with the function's code.
    pub is_described: bool,
}

#[pyclass(frozen, module = "canonid._calls.native")]
pub struct Signature {
    parameters: Vec<Parameter>,
    ignored_keywords: Vec<Py<PyString>>,
    pub watch: Py<Watch>,
}

#[pymethods]
impl Signature {
    #[new]
    fn new(parameters: Vec<Parameter>, ignored_keywords: Vec<Py<PyString>>, watch: Py<Watch>) -> Self {
        Self { parameters, ignored_keywords, watch }
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.parameters.iter().try_for_each(|parameter| visit.call(&parameter.default))?;
        visit.call(&self.watch)
    }
}

impl Signature {
    /// The arguments that are in the key, or `None` if the call does not fit. The class of an
    /// ignored receiver goes into `met`.
    pub fn bind<'py>(
        &self,
        positional: &Bound<'py, PyTuple>,
        keywords: &Bound<'py, PyDict>,
        met: &mut Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Vec<Argument<'py>>>> {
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
            if !parameter.is_ignored {
                let name = parameter.name.bind(py).clone();
                bound.push(Argument { name, value, is_described: parameter.is_partly_ignored });
            } else if parameter.is_receiver {
                met.push(if value.is_instance_of::<pyo3::types::PyType>() {
                    value
                } else {
                    value.get_type().into_any()
                });
            }
        }
        Ok((given.len() == 0 && unused_keywords == 0).then_some(bound))
    }

    fn other_keywords<'py>(&self, keywords: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
        let others = keywords.copy()?;
        let is_named = |one: &&Parameter| !matches!(one.kind, POSITIONAL_ONLY | VAR_POSITIONAL | VAR_KEYWORD);
        for name in self.parameters.iter().filter(is_named).map(|one| &one.name).chain(&self.ignored_keywords) {
            if others.contains(name)? {
                others.del_item(name)?;
            }
        }
        Ok(others)
    }
}

/// Writes the arguments as one object. One that is refused is marked as described, and the caller
/// starts again.
pub fn write_arguments<'py>(
    writer: &mut Writer,
    walker: &mut Walker<'py>,
    arguments: &mut [Argument<'py>],
) -> Result<()> {
    writer.uncounted(1, |writer| {
        writer.begin_object()?;
        for argument in arguments.iter_mut().filter(|argument| !argument.is_described) {
            let name = Raw::from(argument.name.as_any()).text().expect("a parameter's name is a str");
            writer.key(name)?;
            walker.write(writer, &argument.value).inspect_err(|_| argument.is_described = true)?;
        }
        writer.end_object()
    })
}
