//! Reading the escapes of a JSON string.

/// Each hex digit's value, and -1 for any other byte.
static HEX_VALUES: [i8; 256] = {
    let mut table = [-1; 256];
    let mut byte = 0;
    while byte < 256 {
        if let Some(value) = (byte as u8 as char).to_digit(16) {
            table[byte] = value as i8;
        }
        byte += 1;
    }
    table
};

#[inline(always)]
fn unit(text: &[u8]) -> Option<u32> {
    let [b'\\', b'u', digits @ ..] = text.first_chunk::<6>()? else { return None };
    let value = digits.iter().fold(0, |value, &digit| value << 4 | i32::from(HEX_VALUES[usize::from(digit)]));
    value.try_into().ok()
}

/// The code point of the escape that starts `text`, and the escape's length. Two escapes that make
/// a surrogate pair count as one.
#[inline(always)]
fn read_escape(text: &[u8]) -> Option<(u32, usize)> {
    if let Some(first) = unit(text) {
        if (0xD800..0xDC00).contains(&first)
            && let Some(second @ 0xDC00..0xE000) = unit(&text[6..])
        {
            return Some((0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00), 12));
        }
        return Some((first, 6));
    }
    let byte = match *text.get(1)? {
        byte @ (b'"' | b'\\' | b'/') => byte,
        b'b' => 8,
        b'f' => 12,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        _ => return None,
    };
    Some((byte.into(), 2))
}

/// The code point that starts valid UTF-8 `text`, and its length.
#[inline(always)]
fn read_utf8(text: &[u8]) -> Option<(u32, usize)> {
    let first = *text.first()?;
    let length = first.leading_ones() as usize;
    if length == 0 {
        return Some((first.into(), 1));
    }
    let lead = u32::from(first) & 0x7F >> length;
    Some((text.get(1..length)?.iter().fold(lead, |point, &byte| point << 6 | u32::from(byte & 0x3F)), length))
}

/// The code point that starts `text`, raw or escaped, and its length.
#[inline(always)]
pub(super) fn read_character(text: &[u8]) -> Option<(u32, usize)> {
    if *text.first()? == b'\\' { read_escape(text) } else { read_utf8(text) }
}

/// The code points of the inside of a well-formed string literal.
pub(crate) fn code_points(mut inside: &[u8]) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let (point, length) = read_character(inside)?;
        inside = &inside[length..];
        Some(point)
    })
}
