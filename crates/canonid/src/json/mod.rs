//! JSON text to canonical text, without building a value.

pub(crate) mod escape;
mod fast;
mod input;
mod number;
mod plain;
mod respell;
mod runs;

use crate::{Error, ErrorKind, Position, Result, Writer};

const BOM: &[u8] = "\u{feff}".as_bytes();

impl Writer {
    /// Writes the one value in a JSON text, which may start with a byte order mark.
    pub fn json(&mut self, json: &[u8]) -> Result<()> {
        self.whole_json(json, Self::json_prefix)
    }

    /// The plain twin of [`json`](Self::json), for tests.
    #[doc(hidden)]
    pub fn json_plainly(&mut self, json: &[u8]) -> Result<()> {
        self.whole_json(json, plain::scan)
    }

    /// Writes the JSON value that starts `json`, after any white space, and returns the offset of
    /// its end. Pass all the text at hand: the kernels are fastest when they can read ahead.
    #[inline]
    pub fn json_prefix(&mut self, json: &str) -> Result<usize> {
        match fast::scan(self, json.as_bytes()) {
            Some(end) => Ok(end),
            None => plain::scan(self, json),
        }
    }

    #[inline]
    fn whole_json(&mut self, json: &[u8], scan: impl FnOnce(&mut Self, &str) -> Result<usize>) -> Result<()> {
        let json = json.strip_prefix(BOM).unwrap_or(json);
        let located = |kind: ErrorKind, offset| Error::from(kind).at(Some(Position::of(json, offset)));
        let text =
            simdutf8::compat::from_utf8(json).map_err(|error| located(ErrorKind::InvalidUtf8, error.valid_up_to()))?;
        let end = skip_whitespace(json, scan(self, text)?);
        if end < json.len() {
            return Err(located(ErrorKind::Syntax("more text follows the value"), end));
        }
        Ok(())
    }
}

#[inline(always)]
fn skip_whitespace(json: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = json.get(at) {
        at += 1;
    }
    at
}
