//! JSON text given as a str or as bytes.

use canonid::{Error, ErrorKind, Id, Profile, Result, Text};
use pyo3::{
    exceptions::PyTypeError,
    prelude::*,
    types::{PyByteArray, PyBytes, PyMemoryView},
};

use crate::{cpython::Raw, errors::to_python};

/// Other threads run while this much text or more is hashed.
const DETACH_BYTES: usize = 256 << 10;

pub fn id(json: &Bound<'_, PyAny>, profile: Profile) -> PyResult<Id> {
    let py = json.py();
    let bytes = if let Some(text) = Raw::from(json).text() {
        match text {
            Text::Utf8(ascii) => ascii.as_bytes(),
            _ => match json.cast::<pyo3::types::PyString>()?.encode_utf8() {
                Ok(encoded) => return id(&encoded, profile),
                Err(_) => return id_with_surrogates(text, profile).map_err(|error| to_python(py, error)),
            },
        }
    } else if let Ok(bytes) = json.cast::<PyBytes>() {
        bytes.as_bytes()
    } else if json.is_instance_of::<PyByteArray>() {
        // Another thread could change it while it is hashed.
        return id(&py.get_type::<PyBytes>().call1((PyMemoryView::from(json)?,))?, profile);
    } else {
        return Err(PyTypeError::new_err(
            "content_id_json takes JSON text as str or bytes; for a value, use content_id",
        ));
    };
    let hash = || profile.id_json(bytes);
    if bytes.len() >= DETACH_BYTES { py.detach(hash) } else { hash() }.map_err(|error| to_python(py, error))
}

/// `json.dumps` with `ensure_ascii=False` leaves lone surrogates raw, and UTF-8 cannot carry them,
/// so they are escaped first.
fn id_with_surrogates(text: Text, profile: Profile) -> Result<Id> {
    let points: Vec<u32> = text.code_points().collect();
    let mut json = String::with_capacity(points.len());
    let (mut escapes, mut ends_at_pair) = (Vec::new(), false);
    for (index, &point) in points.iter().enumerate() {
        match char::from_u32(point) {
            Some(character) => json.push(character),
            // Escaping it would complete the backslash, which the parser must refuse.
            None if ends_in_escape(&json, 0) => json.push(char::REPLACEMENT_CHARACTER),
            None if would_join(&json, point, &points[index + 1..]) => {
                ends_at_pair = true;
                break;
            }
            None => {
                escapes.push(json.len());
                json.push_str(&format!("\\u{point:04x}"));
            }
        }
    }
    if ends_at_pair {
        // No JSON text may hold this, so the parser stops here at the latest, and gives the place.
        json.push('\0');
    }
    profile.id_json(&json).map_err(|mut error| {
        let Some(mut position) = error.position() else { return error };
        let offset = position.offset + if json.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        if ends_at_pair && offset == json.len() - 1 {
            error = Error::from(ErrorKind::SurrogatePair).under_path(&error.path());
        }
        let line = json.as_bytes()[..offset].iter().rposition(|&byte| byte == b'\n').unwrap_or(0)..offset;
        let added = 5 * escapes.iter().filter(|start| line.contains(start)).count();
        position.column = position.column.saturating_sub(added);
        error.at(Some(position))
    })
}

/// Whether this surrogate, once escaped, would form a pair with a neighbour. `json.loads` would keep them apart.
fn would_join(before: &str, surrogate: u32, after: &[u32]) -> bool {
    let is_high = surrogate < 0xDC00;
    let after: String = after.iter().take(4).map(|&point| char::from_u32(point).unwrap_or('?')).collect();
    let before = before.get(before.len().saturating_sub(6)..).filter(|_| ends_in_escape(before, 5));
    let neighbour = if is_high { Some(&*after) } else { before };
    let digit = neighbour.and_then(|text| text.to_ascii_lowercase().strip_prefix("\\ud")?.chars().next());
    digit.is_some_and(|digit| if is_high { "cdef" } else { "89ab" }.contains(digit))
}

/// Whether a backslash that starts an escape is followed by exactly `length` more bytes.
fn ends_in_escape(json: &str, length: usize) -> bool {
    json.bytes().rev().skip(length).take_while(|&byte| byte == b'\\').count() % 2 == 1
}
