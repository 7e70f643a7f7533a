//! Reading a JSON number, and recognising one that is already spelled canonically.

use crate::{ErrorKind, Result, simd::Kernel, writer::digits::Decimal};

/// Any decimal with this many significant digits is the shortest spelling of its double, and any
/// integer is a safe one.
const ALWAYS_EXACT_DIGITS: usize = 15;
/// No double needs more digits than this.
const MOST_DIGITS: usize = 17;

/// Whether `byte` is a minus or a digit. It is one test, since a branch on the sign would be a coin toss.
#[inline(always)]
pub(super) fn starts(byte: u8) -> bool {
    static STARTS: [bool; 256] = {
        let (mut starts, mut byte) = ([false; 256], 0);
        while byte < 256 {
            starts[byte] = matches!(byte as u8, b'-' | b'0'..=b'9');
            byte += 1;
        }
        starts
    };
    STARTS[usize::from(byte)]
}

/// The offset after the number at `start`.
pub(super) fn end(json: &[u8], start: usize) -> Result<usize> {
    let whole = start + usize::from(json[start] == b'-');
    let mut end = digits_end(json, whole)?;
    if json[whole] == b'0' && end > whole + 1 {
        return Err(ErrorKind::Syntax("a number may not start with 0").into());
    }
    if json.get(end) == Some(&b'.') {
        end = digits_end(json, end + 1)?;
    }
    if let Some(b'e' | b'E') = json.get(end) {
        end = digits_end(json, end + 1 + usize::from(matches!(json.get(end + 1), Some(b'+' | b'-'))))?;
    }
    Ok(end)
}

/// The offset after the one or more digits that start at `at`.
fn digits_end(json: &[u8], at: usize) -> Result<usize> {
    match (json[at..].iter().take_while(|byte| byte.is_ascii_digit()).count(), &json[at..]) {
        (count @ 1.., _) => Ok(at + count),
        (_, []) => Err(ErrorKind::UnexpectedEnd.into()),
        (_, rest) if rest.starts_with(b"Infinity") => Err(ErrorKind::NotFinite.into()),
        _ => Err(ErrorKind::Syntax("expected a digit").into()),
    }
}

pub(super) enum Canonical {
    Integer(usize),
    Float(usize),
    /// A float that is canonical if it is the shortest spelling.
    Long(usize, Decimal),
    /// It is spelled otherwise, is malformed, or is hard to judge.
    Unknown,
}

/// The length of the number that starts `ahead`, with a minus or a digit, if it needs no respelling.
#[inline(always)]
pub(super) fn canonical<const RFC8785: bool>(kernel: impl Kernel, ahead: &[u8; 64]) -> Canonical {
    let ends = kernel.non_digits(&ahead.as_chunks().0[0]) & !1;
    let sign = usize::from(ahead[0] == b'-');
    let whole_end = ends.trailing_zeros() as usize;
    let whole_digits = whole_end - sign;
    if ahead[whole_end] != b'.' {
        let most_digits = if RFC8785 { ALWAYS_EXACT_DIGITS } else { 30 };
        let is_canonical = (1..=most_digits).contains(&whole_digits)
            & !((ahead[sign] == b'0') & (whole_end > 1))
            & (ahead[whole_end] | 0x20 != b'e');
        return if is_canonical { Canonical::Integer(whole_end) } else { Canonical::Unknown };
    }
    let end = (ends & ends.wrapping_sub(1)).trailing_zeros() as usize;
    let (places, last) = (end.wrapping_sub(whole_end + 1), ahead[end.wrapping_sub(1) % 32]);
    let head = u64::from_le_bytes(ahead[sign..].as_chunks().0[0]);
    // How many bytes are those of "0.000000". One is a spare zero, and six take an exponent.
    let lead = ((head ^ u64::from_le_bytes(*b"0.000000")).trailing_zeros() / 8) as usize;
    if places == 0 || whole_digits == 0 || lead == 1 || lead >= 6 || end == 32 || ahead[end] | 0x20 == b'e' {
        return Canonical::Unknown;
    }
    let count = whole_digits + places;
    if count <= ALWAYS_EXACT_DIGITS {
        return if (last == b'0') & (RFC8785 | (places > 1)) { Canonical::Unknown } else { Canonical::Float(end) };
    }
    if count - lead.saturating_sub(1) > MOST_DIGITS {
        return Canonical::Unknown;
    }
    let first = i32::from(ahead[end.wrapping_sub(17 + usize::from(places < 17)) % 32] & 15) * i32::from(count > 16);
    let [high, low] = kernel.sixteen_digits(&ahead[end.wrapping_sub(17) % 32..].as_chunks().0[0], places);
    let Some(&scale) = Decimal::SCALES.get(places) else { return Canonical::Unknown };
    Canonical::Long(end, Decimal { groups: [first, high, low], last_digit: i32::from(last & 15), scale })
}
