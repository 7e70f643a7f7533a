//! The functions that give IDs and canonical text.

use canonid::{Profile, Text, Writer};
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyByteArray, PyBytes, PyList, PyMapping, PyString, PyTuple},
};

use crate::{
    batch,
    cpython::{Raw, hex_string},
    errors::parse,
    json_text, values,
};

type Str<'py> = PyResult<Bound<'py, PyString>>;

fn text<'py>(value: &Bound<'py, PyAny>, profile: Profile) -> Str<'py> {
    values::with_text(value, profile, false, |text| PyString::from_bytes(value.py(), text.as_bytes()))?
}

/// The SHA-256, in hex, of a JSON value's canonical text.
#[pyfunction]
#[pyo3(signature = (obj, *, profile = "content"))]
fn content_id<'py>(obj: &Bound<'py, PyAny>, profile: &str) -> Str<'py> {
    hex_string(obj.py(), &values::id(obj, parse(profile)?)?)
}

/// The content ID of each value, in order. Faster than a loop, since values are hashed together.
#[pyfunction]
#[pyo3(signature = (iterable, *, profile = "content"))]
fn content_ids<'py>(iterable: &Bound<'py, PyAny>, profile: &str) -> PyResult<Bound<'py, PyList>> {
    if !iterable.is_exact_instance_of::<PyList>() {
        check_yields_values(iterable)?;
    }
    batch::ids(iterable, parse(profile)?)
}

/// Refuses what iterates as keys, characters or columns, whose IDs nobody means to ask for.
fn check_yields_values(iterable: &Bound<'_, PyAny>) -> PyResult<()> {
    let class = iterable.get_type();
    if class.hasattr("columns")? && class.hasattr("__arrow_c_stream__")? {
        return Err(PyTypeError::new_err("content_ids takes an iterable of values; for a table's rows, use row_ids"));
    }
    if iterable.is_instance_of::<PyString>()
        || iterable.is_instance_of::<PyBytes>()
        || iterable.is_instance_of::<PyByteArray>()
        || iterable.cast::<PyMapping>().is_ok()
    {
        return Err(PyTypeError::new_err("content_ids takes an iterable of values; for one value, use content_id"));
    }
    Ok(())
}

/// The canonical text that `content_id` hashes.
#[pyfunction]
#[pyo3(signature = (obj, *, profile = "content"))]
fn content_json<'py>(obj: &Bound<'py, PyAny>, profile: &str) -> Str<'py> {
    text(obj, parse(profile)?)
}

/// The content ID of the value in a JSON text, without building that value.
#[pyfunction]
#[pyo3(signature = (text, *, profile = "content"))]
fn content_id_json<'py>(text: &Bound<'py, PyAny>, profile: &str) -> Str<'py> {
    hex_string(text.py(), &json_text::id(text, parse(profile)?)?)
}

/// The canonical text that `digest_of` hashes: JSON, with tags for whatever is not plain JSON.
#[pyfunction]
fn canonical_json<'py>(value: &Bound<'py, PyAny>) -> Str<'py> {
    text(value, Profile::Digest)
}

/// The SHA-256, in hex, of the types and whole state of any values. None of their code is run.
#[pyfunction]
#[pyo3(signature = (*parts))]
fn digest_of<'py>(parts: &Bound<'py, PyTuple>) -> Str<'py> {
    let digest = values::with_walker(parts.py(), |walker| {
        Writer::with(Profile::Digest, |writer| {
            writer.id(|writer| {
                for (index, part) in parts.as_slice().iter().enumerate() {
                    let written = walker.write(writer, part);
                    written.map_err(|error| if parts.len() > 1 { error.in_item(index) } else { error })?;
                    writer.end_part();
                }
                Ok(())
            })
        })
    })?;
    hex_string(parts.py(), &digest)
}

/// Turns CRLF and CR into LF, and changes nothing else.
#[pyfunction]
fn normalize_text<'py>(text: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyAny>> {
    let py = text.py();
    if let Some(Text::Utf8(ascii)) = Raw::from(text.as_any()).text() {
        return Ok(PyString::new(py, &canonid::normalize_text(ascii)).into_any());
    }
    // A str may hold surrogates, which a Rust string cannot; as Latin-1, its bytes can.
    let encoded = py.get_type::<PyString>().call_method1("encode", (text, "utf-8", "surrogatepass"))?;
    let spread: String = encoded.cast::<PyBytes>()?.as_bytes().iter().map(|&byte| char::from(byte)).collect();
    let bytes: Vec<u8> = canonid::normalize_text(&spread).chars().map(|byte| byte as u8).collect();
    PyBytes::new(py, &bytes).call_method1("decode", ("utf-8", "surrogatepass"))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("MAX_DEPTH", canonid::MAX_DEPTH)?;
    module.add_function(wrap_pyfunction!(content_id, module)?)?;
    module.add_function(wrap_pyfunction!(content_ids, module)?)?;
    module.add_function(wrap_pyfunction!(content_json, module)?)?;
    module.add_function(wrap_pyfunction!(content_id_json, module)?)?;
    module.add_function(wrap_pyfunction!(canonical_json, module)?)?;
    module.add_function(wrap_pyfunction!(digest_of, module)?)?;
    module.add_function(wrap_pyfunction!(normalize_text, module)?)
}
