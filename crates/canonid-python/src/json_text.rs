//! JSON text given as a str or as bytes.

use std::borrow::Cow;

use canonid::{ErrorKind, Id, Profile, Result, Text};
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyByteArray, PyBytes},
};

use crate::{cpython::Raw, errors::to_python};

/// Other threads run while this much text or more is hashed.
const DETACH_BYTES: usize = 256 << 10;

pub fn id(json: &Bound<'_, PyAny>, profile: Profile) -> PyResult<Id> {
    let py = json.py();
    let bytes: Cow<[u8]> = if let Some(text) = Raw::from(json).text() {
        match text {
            Text::Utf8(ascii) => ascii.as_bytes().into(),
            _ => match json.cast::<pyo3::types::PyString>()?.encode_utf8() {
                Ok(encoded) => return id(&encoded, profile),
                Err(_) => escape_surrogates(text).map_err(|error| to_python(py, error))?.into_bytes().into(),
            },
        }
    } else if let Ok(bytes) = json.cast::<PyBytes>() {
        bytes.as_bytes().into()
    } else if let Ok(bytes) = json.cast::<PyByteArray>() {
        bytes.to_vec().into()
    } else {
        return Err(PyTypeError::new_err(
            "content_id_json takes JSON text as str or bytes; for a value, use content_id",
        ));
    };
    let hash = || profile.id_json(&bytes);
    if bytes.len() >= DETACH_BYTES { py.detach(hash) } else { hash() }.map_err(|error| to_python(py, error))
}

/// `json.dumps` with `ensure_ascii=False` leaves lone surrogates raw, and UTF-8 cannot carry them.
fn escape_surrogates(text: Text) -> Result<String> {
    let points: Vec<u32> = text.code_points().collect();
    let mut json = String::with_capacity(points.len());
    for (index, &point) in points.iter().enumerate() {
        if let Some(character) = char::from_u32(point) {
            json.push(character);
            continue;
        }
        // Once escaped, it must not join what stands beside it, as `json.loads` would not join them.
        let is_high = point < 0xDC00;
        let after: String = points[index + 1..].iter().take(4).filter_map(|&point| char::from_u32(point)).collect();
        let before = json.get(json.len().saturating_sub(6)..).filter(|_| ends_in_escape(&json, 5));
        let neighbour = if is_high { Some(&*after) } else { before };
        let digit = neighbour.and_then(|text| text.to_ascii_lowercase().strip_prefix("\\ud")?.chars().next());
        if digit.is_some_and(|digit| if is_high { "cdef" } else { "89ab" }.contains(digit)) {
            return Err(ErrorKind::SurrogatePair.into());
        }
        if ends_in_escape(&json, 0) {
            return Err(ErrorKind::Syntax("a backslash starts no valid escape").into());
        }
        json.push_str(&format!("\\u{point:04x}"));
    }
    Ok(json)
}

/// Whether a backslash that starts an escape is followed by exactly `length` more bytes.
fn ends_in_escape(json: &str, length: usize) -> bool {
    json.bytes().rev().skip(length).take_while(|&byte| byte == b'\\').count() % 2 == 1
}
