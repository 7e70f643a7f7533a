//! String escaping. The kernels do the common characters in bulk; the rest are spelled here.

use super::Writer;
use crate::{
    Backend, ErrorKind, Profile, Result, Text, memory,
    simd::{CONTROL_ESCAPES, Job, Kernel, Unit, is_plain},
};

/// A long string is written in pieces of this many units, so that it can be hashed as it goes.
const PIECE: usize = 16 << 10;

/// The two escapes of a character beyond U+FFFF.
const LONGEST_SPELLING: usize = 12;

const HIGH_SURROGATES: std::ops::Range<u32> = 0xD800..0xDC00;
const LOW_SURROGATES: std::ops::Range<u32> = 0xDC00..0xE000;

impl Writer {
    /// Writes a string.
    #[inline(always)]
    pub fn string<'a>(&mut self, text: impl Into<Text<'a>>) -> Result<()> {
        match text.into() {
            Text::Utf8(text) if text.len() <= PIECE => escape::<true>(self.backend, self.profile, text, &mut self.out),
            text => {
                self.out.push(b'"');
                self.string_in_pieces(text)?;
                self.out.extend_from_slice(b"\",");
            }
        }
        self.checkpoint()
    }

    fn string_in_pieces(&mut self, text: Text) -> Result<()> {
        match text {
            Text::Utf8(mut text) => {
                while !text.is_empty() {
                    let piece;
                    (piece, text) = text.split_at(text.floor_char_boundary(PIECE));
                    escape::<false>(self.backend, self.profile, piece, &mut self.out);
                    self.checkpoint()?;
                }
                Ok(())
            }
            Text::Latin1(units) => self.units_in_pieces(units),
            Text::Ucs2(units) => self.units_in_pieces(units),
            Text::Ucs4(units) => self.units_in_pieces(units),
        }
    }

    fn units_in_pieces<T: Unit>(&mut self, text: &[T]) -> Result<()> {
        for start in (0..text.len()).step_by(PIECE) {
            let (rest, out) = (&text[start..], &mut self.out);
            self.backend.run(Encode { text: rest, count: rest.len().min(PIECE), profile: self.profile, out })?;
            self.checkpoint()?;
        }
        Ok(())
    }
}

/// Appends a whole string literal at once, as keys need.
#[inline(always)]
pub(super) fn literal(backend: Backend, profile: Profile, text: Text, out: &mut Vec<u8>) -> Result<()> {
    let units = match text {
        Text::Utf8(text) => text.len(),
        Text::Latin1(units) => units.len(),
        Text::Ucs2(units) => units.len(),
        Text::Ucs4(units) => units.len(),
    };
    if units > PIECE {
        memory::reserve(out, LONGEST_SPELLING * units + PIECE)?;
    }
    out.push(b'"');
    match text {
        Text::Utf8(text) => escape::<false>(backend, profile, text, out),
        Text::Latin1(text) => backend.run(Encode { text, count: text.len(), profile, out })?,
        Text::Ucs2(text) => backend.run(Encode { text, count: text.len(), profile, out })?,
        Text::Ucs4(text) => backend.run(Encode { text, count: text.len(), profile, out })?,
    }
    out.push(b'"');
    Ok(())
}

/// The bytes of `text`, if its literal of `length` bytes needed no escape.
#[inline(always)]
pub(super) fn verbatim(text: Text<'_>, length: usize) -> Option<&[u8]> {
    match text {
        Text::Utf8(text) if length == text.len() + 2 => Some(text.as_bytes()),
        _ => None,
    }
}

/// A `WHOLE` value gets its quotes and its comma too.
#[inline(always)]
fn escape<const WHOLE: bool>(backend: Backend, profile: Profile, text: &str, out: &mut Vec<u8>) {
    if profile == Profile::Digest {
        backend.run(Escape::<true, WHOLE> { text, out });
    } else {
        backend.run(Escape::<false, WHOLE> { text, out });
    }
}

struct Escape<'a, const ASCII: bool, const WHOLE: bool> {
    text: &'a str,
    out: &'a mut Vec<u8>,
}

impl<const ASCII: bool, const WHOLE: bool> Job for Escape<'_, ASCII, WHOLE> {
    type Output = ();

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) {
        if WHOLE {
            self.out.push(b'"');
        }
        let mut at = kernel.escape::<ASCII>(self.text.as_bytes(), self.out);
        while at < self.text.len() {
            at += spell_run::<ASCII>(&self.text[at..], self.out);
            at += kernel.escape::<ASCII>(&self.text.as_bytes()[at..], self.out);
        }
        if WHOLE {
            self.out.extend_from_slice(b"\",");
        }
    }
}

/// Spells the leading characters that need an escape, and returns their length.
#[inline(never)]
fn spell_run<const ASCII: bool>(text: &str, out: &mut Vec<u8>) -> usize {
    for (at, character) in text.char_indices() {
        if is_plain::<ASCII>(character.into()) {
            return at;
        }
        spell::<ASCII>(
            character.into(),
            #[inline(always)]
            |bytes| out.extend_from_slice(bytes),
        );
    }
    text.len()
}

/// The first `count` units of `text`. The rest is there to show what follows the last.
struct Encode<'a, T> {
    text: &'a [T],
    count: usize,
    profile: Profile,
    out: &'a mut Vec<u8>,
}

impl<T: Unit> Job for Encode<'_, T> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Result<()> {
        if self.profile == Profile::Digest { self.encode::<true, K>(kernel) } else { self.encode::<false, K>(kernel) }
    }
}

impl<T: Unit> Encode<'_, T> {
    #[inline(always)]
    fn encode<const ASCII: bool, K: Kernel>(self, kernel: K) -> Result<()> {
        let mut at = 0;
        while at < self.count {
            at += kernel.encode::<ASCII, T>(&self.text[at..self.count], self.out);
            while let Some(&unit) = self.text[..self.count].get(at).filter(|&&unit| !is_plain::<true>(unit.into())) {
                let point = unit.into();
                at += 1;
                if point >= HIGH_SURROGATES.start {
                    check_code_point(point, self.text.get(at).map(|&next| next.into()), self.profile)?;
                }
                spell::<ASCII>(
                    point,
                    #[inline(always)]
                    |bytes| self.out.extend_from_slice(bytes),
                );
            }
        }
        Ok(())
    }
}

/// Refuses what has no unambiguous spelling.
#[inline]
pub(crate) fn check_code_point(point: u32, next: Option<u32>, profile: Profile) -> Result<()> {
    if HIGH_SURROGATES.contains(&point) && next.is_some_and(|next| LOW_SURROGATES.contains(&next)) {
        Err(ErrorKind::SurrogatePair.into())
    } else if profile == Profile::Rfc8785 && (HIGH_SURROGATES.start..LOW_SURROGATES.end).contains(&point) {
        Err(ErrorKind::LoneSurrogate.into())
    } else if point > char::MAX.into() {
        Err(ErrorKind::Invalid("a string holds a number above U+10FFFF".into()).into())
    } else {
        Ok(())
    }
}

/// Hands `put` the canonical spelling of one code point, which has at most 12 bytes.
#[inline(always)]
pub(crate) fn spell<const ASCII: bool>(point: u32, mut put: impl FnMut(&[u8])) {
    let continuation = |shift: u32| 0x80 | (point >> shift) as u8 & 0x3F;
    match point {
        ..0x7F => match CONTROL_ESCAPES.get(point as usize) {
            Some(b'u') => put(&unit_escape(point)),
            Some(&letter) => put(&[b'\\', letter]),
            None if is_plain::<true>(point) => put(&[point as u8]),
            None => put(&[b'\\', point as u8]),
        },
        0x7F..0x10000 if ASCII => put(&unit_escape(point)),
        _ if ASCII => {
            put(&unit_escape(HIGH_SURROGATES.start + ((point - 0x10000) >> 10)));
            put(&unit_escape(LOW_SURROGATES.start + (point & 0x3FF)));
        }
        0x7F => put(&[0x7F]),
        0x80..0x800 => put(&[0xC0 | (point >> 6) as u8, continuation(0)]),
        0xD800..0xE000 => put(&unit_escape(point)),
        0x800..0xD800 | 0xE000..0x10000 => put(&[0xE0 | (point >> 12) as u8, continuation(6), continuation(0)]),
        _ => put(&[0xF0 | (point >> 18) as u8, continuation(12), continuation(6), continuation(0)]),
    }
}

#[inline(always)]
fn unit_escape(unit: u32) -> [u8; 6] {
    let ([a, b], [c, d]) = (hex_pair((unit >> 8) as u8), hex_pair(unit as u8));
    [b'\\', b'u', a, b, c, d]
}

#[inline(always)]
pub(super) fn hex_pair(byte: u8) -> [u8; 2] {
    const DIGITS: &[u8; 16] = b"0123456789abcdef";
    [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]
}
