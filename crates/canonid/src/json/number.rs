//! Reading a JSON number, and recognising one that is already spelled canonically.

use crate::{ErrorKind, Result};

/// Any decimal with this many significant digits is the shortest spelling of its double.
const ALWAYS_SHORTEST_DIGITS: usize = 15;

pub(super) enum Number {
    /// In Python's spelling already, so it can be copied.
    Canonical,
    Integer,
    Float,
}

/// The offset after the digits that start at `at`.
#[inline(always)]
fn digits_end(json: &[u8], mut at: usize) -> usize {
    while let Some(&chunk) = json[at..].first_chunk() {
        // The high bit of each byte says that it is above '9' or below '0'.
        let offsets = u64::from_le_bytes(chunk) ^ 0x3030_3030_3030_3030;
        let others = (offsets | offsets.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080;
        if others != 0 {
            return at + others.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + json[at..].iter().take_while(|byte| byte.is_ascii_digit()).count()
}

#[inline(always)]
fn required_digits_end(json: &[u8], at: usize) -> Result<usize> {
    match digits_end(json, at) {
        end if end > at => Ok(end),
        _ => Err(missing_digit(&json[at..])),
    }
}

#[cold]
fn missing_digit(rest: &[u8]) -> crate::Error {
    match rest {
        [] => ErrorKind::UnexpectedEnd,
        _ if rest.starts_with(b"Infinity") => ErrorKind::NotFinite,
        _ => ErrorKind::Syntax("expected a digit"),
    }
    .into()
}

/// Reads the number at `start`, and returns its end.
#[inline(always)]
pub(super) fn read(json: &[u8], start: usize) -> Result<(Number, usize)> {
    let whole_start = start + usize::from(json[start] == b'-');
    let whole_end = required_digits_end(json, whole_start)?;
    let whole_digits = whole_end - whole_start;
    let is_below_one = json[whole_start] == b'0';
    if is_below_one && whole_digits > 1 {
        return Err(ErrorKind::Syntax("a number may not start with 0").into());
    }
    let has_fraction = json.get(whole_end) == Some(&b'.');
    let end = if has_fraction { required_digits_end(json, whole_end + 1)? } else { whole_end };
    if let Some(b'e' | b'E') = json.get(end) {
        let has_sign = matches!(json.get(end + 1), Some(b'+' | b'-'));
        return Ok((Number::Float, required_digits_end(json, end + 1 + usize::from(has_sign))?));
    }
    if !has_fraction {
        let is_negative_zero = is_below_one && whole_start > start;
        return Ok((if is_negative_zero || whole_digits > 32 { Number::Integer } else { Number::Canonical }, end));
    }
    let fraction = &json[whole_end + 1..end];
    let has_spare_zero = fraction.len() > 1 && fraction.ends_with(b"0");
    let needs_exponent = is_below_one && fraction.starts_with(b"0000");
    let digits = fraction.len() + if is_below_one { 0 } else { whole_digits };
    let is_canonical = !has_spare_zero && !needs_exponent && digits <= ALWAYS_SHORTEST_DIGITS;
    Ok((if is_canonical { Number::Canonical } else { Number::Float }, end))
}
