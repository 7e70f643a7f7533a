//! Number spelling.

use super::{Writer, digits};
use crate::{
    ErrorKind, MAX_INTEGER_DIGITS, Profile, Result,
    simd::{Job, Kernel},
};

/// The largest integer that RFC 8785 can carry exactly.
const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

impl Writer {
    /// Writes an integer.
    #[inline(always)]
    pub fn integer(&mut self, value: i64) -> Result<()> {
        if value < 0 {
            self.out.push(b'-');
        }
        self.unsigned(value.unsigned_abs())
    }

    /// Writes an integer.
    #[inline(always)]
    pub fn unsigned(&mut self, value: u64) -> Result<()> {
        if value > MAX_SAFE_INTEGER && self.profile == Profile::Rfc8785 {
            return Err(ErrorKind::IntegerOutOfRange.into());
        }
        digits::append_integer(&mut self.out, value);
        self.end_value()
    }

    /// Writes an integer of any size, given as decimal digits with an optional `-` and no leading zero.
    pub fn big_integer(&mut self, literal: &str) -> Result<()> {
        match literal.parse() {
            Ok(small) => self.integer(small),
            Err(_) => append_big_integer(self.profile, literal, &mut self.out).and_then(|()| self.checkpoint()),
        }
    }

    /// Writes a finite float, with the fewest digits that give it back.
    #[inline]
    pub fn float(&mut self, value: f64) -> Result<()> {
        append_float(self.profile, value, &mut self.out)?;
        self.checkpoint()
    }

    /// Writes consecutive elements of an array, faster than one by one, if all are of a common
    /// size. Otherwise it writes nothing and returns false.
    #[inline(always)]
    pub fn try_floats<const N: usize>(&mut self, values: &[f64; N]) -> Result<bool> {
        if !self.takes_in_bulk(values) {
            return Ok(false);
        }
        // A pair gains nothing from vectors.
        if N <= 2 {
            digits::append_floats(&mut self.out, values, false);
        } else {
            self.backend.run(Floats::<N, false>(values, &mut self.out));
        }
        self.checkpoint().map(|()| true)
    }

    /// The same for four elements that are each an array of two floats, such as coordinates.
    #[inline(always)]
    pub fn try_float_pairs(&mut self, values: &[f64; 8]) -> Result<bool> {
        if !self.takes_in_bulk(values) || self.depth >= self.output.depth_limit {
            return Ok(false);
        }
        self.out.push(b'[');
        self.backend.run(Floats::<8, true>(values, &mut self.out));
        self.out.pop();
        self.checkpoint().map(|()| true)
    }

    #[inline(always)]
    fn takes_in_bulk<const N: usize>(&self, values: &[f64; N]) -> bool {
        self.profile != Profile::Rfc8785 && values.iter().fold(true, |all, &value| all & digits::is_common(value))
    }

    /// The same for integers, such as token IDs.
    #[inline(always)]
    pub fn try_integers<const N: usize>(&mut self, values: &[u32; N]) -> Result<bool> {
        if !values.iter().fold(true, |all, &value| all & (value < 10_000_000)) {
            return Ok(false);
        }
        self.backend.run(Integers(values, &mut self.out));
        self.checkpoint().map(|()| true)
    }
}

struct Floats<'a, const N: usize, const PAIRS: bool>(&'a [f64; N], &'a mut Vec<u8>);

impl<const N: usize, const PAIRS: bool> Job for Floats<'_, N, PAIRS> {
    type Output = ();

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) {
        kernel.floats(self.0, PAIRS, self.1);
    }
}

struct Integers<'a, const N: usize>(&'a [u32; N], &'a mut Vec<u8>);

impl<const N: usize> Job for Integers<'_, N> {
    type Output = ();

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) {
        kernel.integers(self.0, self.1);
    }
}

/// Appends the canonical spelling of a well-formed JSON number, and a comma.
pub(crate) fn append_literal(profile: Profile, literal: &str, out: &mut Vec<u8>) -> Result<()> {
    let parsed = || fast_float2::parse(literal).map_err(|_| ErrorKind::Syntax("expected a number"));
    if literal.bytes().any(|byte| byte == b'.' || byte > b'9') {
        return append_float(profile, parsed()?, out);
    }
    if matches!(literal, "0" | "-0") {
        out.extend_from_slice(b"0,");
        return Ok(());
    }
    // RFC 8785 text may spell a large double without a point or an exponent, and must keep its ID
    // when it is read again. Every safe integer is spelled so.
    if profile == Profile::Rfc8785 && ryu_js::Buffer::new().format(parsed()?) == literal {
        return append_float(profile, parsed()?, out);
    }
    append_big_integer(profile, literal, out)
}

fn append_big_integer(profile: Profile, literal: &str, out: &mut Vec<u8>) -> Result<()> {
    let digits = literal.strip_prefix('-').unwrap_or(literal);
    if !matches!(digits.as_bytes(), [b'1'..=b'9', rest @ ..] if rest.iter().all(u8::is_ascii_digit)) {
        return Err(ErrorKind::Syntax("expected the digits of an integer").into());
    }
    if digits.len() > MAX_INTEGER_DIGITS {
        return Err(ErrorKind::IntegerTooLong.into());
    }
    if profile == Profile::Rfc8785 {
        return Err(ErrorKind::IntegerOutOfRange.into());
    }
    out.extend_from_slice(literal.as_bytes());
    out.push(b',');
    Ok(())
}

#[inline(always)]
fn append_float(profile: Profile, value: f64, out: &mut Vec<u8>) -> Result<()> {
    if profile == Profile::Rfc8785 || !digits::is_common(value) {
        return append_unusual_float(profile, value, out);
    }
    digits::append_floats(out, &[value], false);
    Ok(())
}

#[inline(never)]
fn append_unusual_float(profile: Profile, value: f64, out: &mut Vec<u8>) -> Result<()> {
    if !value.is_finite() {
        return Err(ErrorKind::NotFinite.into());
    }
    if profile == Profile::Rfc8785 {
        out.extend_from_slice(ryu_js::Buffer::new().format_finite(value).as_bytes());
    } else {
        out.extend(value.is_sign_negative().then_some(b'-'));
        // Python's `repr` turns to an exponent one place sooner than zmij, and pads it to two digits.
        match zmij::Buffer::new().format_finite(value.abs()).as_bytes() {
            [b'0', b'.', b'0', b'0', b'0', b'0', first, rest @ ..] => {
                out.extend_from_slice(&[*first, b'.']);
                out.extend_from_slice(rest);
                out.pop_if(|last| *last == b'.');
                out.extend_from_slice(b"e-05");
            }
            [digits @ .., b'e', b'-', exponent] => {
                out.extend_from_slice(digits);
                out.extend_from_slice(&[b'e', b'-', b'0', *exponent]);
            }
            text => out.extend_from_slice(text),
        }
    }
    out.push(b',');
    Ok(())
}
