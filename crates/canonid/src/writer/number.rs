//! Number spelling.

use super::Writer;
use crate::{ErrorKind, MAX_INTEGER_DIGITS, Profile, Result};

/// The largest integer that RFC 8785 can carry exactly.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

/// Appends at most 32 bytes, and a comma, without a call to `memcpy`.
#[inline(always)]
fn append_short(out: &mut Vec<u8>, text: &[u8]) {
    #[inline(always)]
    fn overlapping<const N: usize>(out: &mut Vec<u8>, text: &[u8]) {
        if let (Some(head), Some(tail)) = (text.first_chunk::<N>(), text.last_chunk::<N>()) {
            let tail_start = out.len() + text.len() - N;
            out.extend_from_slice(head);
            out.truncate(tail_start);
            out.extend_from_slice(tail);
        }
    }
    match text.len() {
        16.. => overlapping::<16>(out, text),
        8.. => overlapping::<8>(out, text),
        4.. => overlapping::<4>(out, text),
        2.. => overlapping::<2>(out, text),
        _ => overlapping::<1>(out, text),
    }
}

impl Writer {
    /// Writes an integer.
    #[inline]
    pub fn integer(&mut self, value: i64) -> Result<()> {
        if value < 0 {
            self.out.push(b'-');
        }
        self.unsigned(value.unsigned_abs())
    }

    /// Writes an integer.
    #[inline]
    pub fn unsigned(&mut self, value: u64) -> Result<()> {
        if value > MAX_SAFE_INTEGER && self.profile == Profile::Rfc8785 {
            return Err(ErrorKind::IntegerOutOfRange.into());
        }
        append_short(&mut self.out, itoa::Buffer::new().format(value).as_bytes());
        self.end_value()
    }

    /// Writes an integer of any size, given as decimal digits with an optional `-` and no leading zero.
    pub fn big_integer(&mut self, literal: &str) -> Result<()> {
        let digits = literal.strip_prefix('-').unwrap_or(literal);
        if let Ok(small) = literal.parse() {
            return self.integer(small);
        }
        if !matches!(digits.as_bytes(), [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit)) {
            return Err(ErrorKind::Syntax("expected the digits of an integer").into());
        }
        if digits.len() > MAX_INTEGER_DIGITS {
            return Err(ErrorKind::IntegerTooLong.into());
        }
        if self.profile == Profile::Rfc8785 {
            return Err(ErrorKind::IntegerOutOfRange.into());
        }
        self.out.extend_from_slice(literal.as_bytes());
        self.end_value()
    }

    /// Writes a finite float, with the fewest digits that give it back.
    #[inline]
    pub fn float(&mut self, value: f64) -> Result<()> {
        // In this range zmij's layout is Python's, and for fractions JavaScript's too.
        let is_positional = (1e-4..1e16).contains(&value.abs());
        if !is_positional || self.profile == Profile::Rfc8785 {
            return self.unusual_float(value);
        }
        append_short(&mut self.out, zmij::Buffer::new().format_finite(value).as_bytes());
        self.end_value()
    }

    #[inline(never)]
    fn unusual_float(&mut self, value: f64) -> Result<()> {
        if !value.is_finite() {
            return Err(ErrorKind::NotFinite.into());
        }
        if self.profile == Profile::Rfc8785 {
            self.out.extend_from_slice(ryu_js::Buffer::new().format_finite(value).as_bytes());
            return self.end_value();
        }
        if value.is_sign_negative() {
            self.out.push(b'-');
        }
        // Python's `repr` turns to an exponent one place sooner than zmij, and pads it to two digits.
        match zmij::Buffer::new().format_finite(value.abs()).as_bytes() {
            [b'0', b'.', b'0', b'0', b'0', b'0', first, rest @ ..] => {
                self.out.extend_from_slice(&[*first, b'.']);
                self.out.extend_from_slice(rest);
                self.out.pop_if(|last| *last == b'.');
                self.out.extend_from_slice(b"e-05");
            }
            [digits @ .., b'e', b'-', exponent] => {
                append_short(&mut self.out, digits);
                self.out.extend_from_slice(&[b'e', b'-', b'0', *exponent]);
            }
            text => append_short(&mut self.out, text),
        }
        self.end_value()
    }

    /// Writes an integer literal of JSON text. RFC 8785 text may spell a large double without a
    /// point or an exponent, and must keep its ID when it is read again.
    pub(crate) fn integer_literal(&mut self, literal: &str) -> Result<()> {
        if self.profile == Profile::Rfc8785
            && let Ok(value) = literal.parse::<f64>()
            && ryu_js::Buffer::new().format(value) == literal
        {
            return self.float(value);
        }
        self.big_integer(literal)
    }
}
