//! Bindings for data sets. `canonid._data` checks the arguments' Python types and gives these their signatures.

mod arrow;
mod dictionaries;
mod jobs;
mod text;

use canonid::Segment;
use canonid_data::{Error, Ratios};
use pyo3::{
    exceptions::{PyOSError, PyValueError},
    prelude::*,
    types::{PyDict, PyString},
};

use crate::{
    errors::{self, parse, parse_paths},
    values,
};

pub fn register(parent: &Bound<'_, PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "data")?;
    module.add("DEFAULT_SALT", canonid_data::DEFAULT_SALT)?;
    module.add_class::<Key>()?;
    module.add_class::<Seen>()?;
    module.add_class::<Splitter>()?;
    module.add_function(wrap_pyfunction!(arrow::column, &module)?)?;
    jobs::register(&module)?;
    text::register(&module)?;
    parent.add("data", module)
}

fn to_python(py: Python<'_>, error: Error) -> PyErr {
    match error {
        Error::Value(error) => errors::to_python(py, error),
        // PyO3 carries an exception, such as KeyboardInterrupt, through an I/O error unchanged.
        Error::Io { file, source } if file.is_empty() => source.into(),
        Error::Io { file, source } => match source.raw_os_error() {
            Some(number) => PyOSError::new_err((number, source.kind().to_string(), file)),
            None if source.kind() == std::io::ErrorKind::InvalidData => {
                PyValueError::new_err(format!("{file}: {source}"))
            }
            None => std::io::Error::new(source.kind(), format!("{file}: {source}")).into(),
        },
        Error::Arrow(error) => PyOSError::new_err(error.to_string()),
        other => PyValueError::new_err(other.to_string()),
    }
}

#[pyclass(frozen, module = "canonid._native")]
struct Key(canonid_data::Key);

#[pymethods]
impl Key {
    #[new]
    fn new(paths: Vec<String>, ignore: Vec<String>, normalize: &str) -> PyResult<Self> {
        let (paths, ignore) = (parse_paths(paths)?, parse_paths(ignore)?);
        Ok(Self(canonid_data::Key { paths, ignore, normalize: parse(normalize)? }))
    }

    /// The top-level fields that decide the key, if the others do not.
    fn fields(&self) -> Option<Vec<&str>> {
        self.0.fields()
    }

    /// Whether any of this top-level field may be part of the key.
    fn reads(&self, field: &str) -> bool {
        let (key, field) = (&self.0, [Segment::Key(field.into())]);
        let is_picked =
            key.paths.is_empty() || key.paths.iter().any(|path| path.0.is_empty() || path.0.starts_with(&field));
        is_picked && !key.ignore.iter().any(|path| path.0 == field)
    }
}

#[pyclass(frozen, module = "canonid._native")]
struct Splitter {
    splitter: canonid_data::Splitter,
    names: Vec<Py<PyString>>,
}

#[pymethods]
impl Splitter {
    #[new]
    fn new(py: Python<'_>, piles: Vec<(String, f64)>, salt: &str) -> PyResult<Self> {
        let ratios = Ratios::new(piles).map_err(|error| to_python(py, error))?;
        let names = ratios.names().iter().map(|name| PyString::new(py, name).unbind()).collect();
        Ok(Self { splitter: canonid_data::Splitter::new(ratios, salt), names })
    }

    fn assign(&self, key: &Bound<'_, PyAny>) -> PyResult<&Py<PyString>> {
        let pile = values::with_walker(key.py(), |walker| self.splitter.pile_of(|writer| walker.write(writer, key)))?;
        Ok(&self.names[pile])
    }
}

#[pyclass(module = "canonid._native")]
struct Seen {
    seen: canonid_data::Seen,
    rows: usize,
    /// The top-level fields that decide the key, if the others do not.
    fields: Option<Vec<Py<PyString>>>,
    /// The top-level fields that are ignored whole.
    ignored: Vec<Py<PyString>>,
}

#[pymethods]
impl Seen {
    #[new]
    fn new(py: Python<'_>, key: &Key) -> Self {
        let name = |name: &str| PyString::intern(py, name).unbind();
        let ignored = key.0.ignore.iter().filter_map(|path| match &path.0[..] {
            [Segment::Key(field)] => Some(name(field)),
            _ => None,
        });
        Self {
            seen: canonid_data::Seen::new(key.0.clone()),
            rows: 0,
            fields: key.0.fields().map(|fields| fields.into_iter().map(name).collect()),
            ignored: ignored.collect(),
        }
    }

    /// Whether this is the first row with its key.
    fn insert(&mut self, row: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, index) = (row.py(), self.rows);
        self.rows += 1;
        let row = self.relevant_part(row)?;
        values::with_walker(py, |walker| match self.seen.insert_with(|writer| walker.write(writer, &row)) {
            Err(Error::Value(error)) => Err(error.in_item(index)),
            outcome => Ok(outcome.map_err(|error| to_python(py, error))),
        })?
    }

    fn finish(&self, py: Python<'_>) -> PyResult<()> {
        self.seen.finish().map_err(|error| to_python(py, error))
    }
}

impl Seen {
    /// A dict without the values that play no part in its key. They cost no time then, and may be of any type.
    fn relevant_part<'py>(&self, row: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = row.py();
        let Some(whole) = row.cast::<PyDict>().ok().filter(|_| self.fields.is_some() || !self.ignored.is_empty())
        else {
            return Ok(row.clone());
        };
        let part = match &self.fields {
            None => whole.copy()?,
            Some(fields) => {
                let part = PyDict::new(py);
                for field in fields {
                    let Some(value) = whole.get_item(field)? else {
                        // The other names are only needed for the message that suggests one of them.
                        whole.keys().iter().filter(|name| name.is_instance_of::<PyString>()).try_for_each(|name| {
                            if part.contains(&name)? { Ok(()) } else { part.set_item(name, py.None()) }
                        })?;
                        continue;
                    };
                    part.set_item(field, value)?;
                }
                part
            }
        };
        for field in &self.ignored {
            if part.contains(field)? {
                part.set_item(field, py.None())?;
            }
        }
        Ok(part.into_any())
    }
}
