//! Strings on their way in.

use std::borrow::Cow;

/// A string in any of the forms that callers already hold, so that none has to be copied first.
#[derive(Clone, Copy, Debug)]
pub enum Text<'a> {
    /// A Rust string.
    Utf8(&'a str),
    /// One code point per byte.
    Latin1(&'a [u8]),
    /// One code point per unit. Surrogates stand for themselves: this is not UTF-16.
    Ucs2(&'a [u16]),
    /// One code point per unit, surrogates included.
    Ucs4(&'a [u32]),
}

impl<'a> From<&'a str> for Text<'a> {
    #[inline]
    fn from(text: &'a str) -> Self {
        Self::Utf8(text)
    }
}

impl<'a> Text<'a> {
    /// The code points, surrogates included.
    pub fn code_points(self) -> Box<dyn Iterator<Item = u32> + 'a> {
        match self {
            Self::Utf8(text) => Box::new(text.chars().map(u32::from)),
            Self::Latin1(units) => Box::new(units.iter().map(|&unit| unit.into())),
            Self::Ucs2(units) => Box::new(units.iter().map(|&unit| unit.into())),
            Self::Ucs4(units) => Box::new(units.iter().copied()),
        }
    }

    /// The text for a message, with U+FFFD for each surrogate.
    pub fn lossy(self) -> Cow<'a, str> {
        match self {
            Self::Utf8(text) => text.into(),
            _ => lossy(self.code_points()).into(),
        }
    }
}

pub(crate) fn lossy(code_points: impl Iterator<Item = u32>) -> String {
    code_points.map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

/// Turns CRLF and CR into LF, and changes nothing else. Apply it to text files such as prompt
/// templates, so that a checkout on Windows gives the same IDs.
pub fn normalize_text(text: &str) -> Cow<'_, str> {
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n").into() } else { text.into() }
}
