//! Reading a JSON number, and recognising one that is already spelled canonically.

use crate::{ErrorKind, Result, simd::Kernel, writer::digits};

/// Any decimal with this many significant digits is the shortest spelling of its double.
const ALWAYS_SHORTEST_DIGITS: usize = 15;

/// No double needs more digits than this.
const MOST_DIGITS: usize = 17;
/// Longer integers take the plain path, which knows the limit.
const COPIED_INTEGER_DIGITS: usize = 32;

/// The offset after the one or more digits that start at `at`.
#[inline(always)]
fn required_digits_end(kernel: impl Kernel, json: &[u8], at: usize) -> Result<usize> {
    match kernel.leading_digits(&json[at..]) {
        0 => Err(missing_digit(&json[at..])),
        count => Ok(at + count),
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

/// The value of `so_far` followed by the digits in `json[start..end]`.
#[inline(always)]
fn append_digits(mut so_far: u64, json: &[u8], mut start: usize, end: usize) -> Option<u64> {
    const POWERS_OF_TEN: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];
    // A fixed number of steps, since a branch on the length would be a coin toss.
    for _ in 0..3 {
        let count = (end - start).min(8);
        let digits = u64::from_le_bytes(*json[start..].first_chunk()?).unbounded_shl(64 - 8 * count as u32);
        // Each step joins neighbouring lanes with one multiplication.
        let pairs = (digits & 0x0F0F_0F0F_0F0F_0F0F).wrapping_mul(10 << 8 | 1) >> 8;
        let halves = (pairs & 0x00FF_00FF_00FF_00FF).wrapping_mul(100 << 16 | 1) >> 16;
        let value = (halves & 0x0000_FFFF_0000_FFFF).wrapping_mul(10_000 << 32 | 1) >> 32;
        so_far = so_far * POWERS_OF_TEN[count] + value;
        start += count;
    }
    Some(so_far)
}

/// Reads the number at `start`. Returns its end, and whether it is known to be in Python's spelling already.
#[inline(always)]
pub(super) fn read(kernel: impl Kernel, json: &[u8], start: usize) -> Result<(usize, bool)> {
    let is_negative = json[start] == b'-';
    let whole_start = start + usize::from(is_negative);
    let whole_end = required_digits_end(kernel, json, whole_start)?;
    let whole_digits = whole_end - whole_start;
    let is_below_one = json[whole_start] == b'0';
    if is_below_one & (whole_digits > 1) {
        return Err(ErrorKind::Syntax("a number may not start with 0").into());
    }
    let has_fraction = json.get(whole_end) == Some(&b'.');
    let end = if has_fraction { required_digits_end(kernel, json, whole_end + 1)? } else { whole_end };
    if json.get(end).is_some_and(|byte| byte.eq_ignore_ascii_case(&b'e')) {
        let has_sign = matches!(json.get(end + 1), Some(b'+' | b'-'));
        return Ok((required_digits_end(kernel, json, end + 1 + usize::from(has_sign))?, false));
    }
    if !has_fraction {
        return Ok((end, !(is_below_one & is_negative) & (whole_digits <= COPIED_INTEGER_DIGITS)));
    }
    let fraction = &json[whole_end + 1..end];
    let has_spare_zero = (fraction.len() > 1) & fraction.ends_with(b"0");
    if has_spare_zero | (is_below_one & fraction.starts_with(b"0000")) {
        return Ok((end, false));
    }
    let digits = fraction.len() + if is_below_one { 0 } else { whole_digits };
    if digits <= ALWAYS_SHORTEST_DIGITS {
        return Ok((end, true));
    }
    let leading = fraction.first_chunk().map_or(0, |&first| (u32::from_le_bytes(first) ^ 0x3030_3030).trailing_zeros());
    if fraction == b"0" || digits - usize::from(is_below_one) * (leading as usize / 8) > MOST_DIGITS {
        return Ok((end, false));
    }
    let whole = json[whole_start..whole_end].iter().fold(0, |whole, digit| whole * 10 + u64::from(digit - b'0'));
    let digits = append_digits(whole, json, whole_end + 1, end);
    Ok((end, digits.is_some_and(|digits| digits::is_shortest(digits, fraction.len(), json[end - 1] - b'0'))))
}
