//! Normalising the strings of a key.

use std::{borrow::Cow, str::FromStr};

use canonid::{Node, Profile, Quoted, Text, Writer};
use icu_casemap::CaseMapper;
use icu_normalizer::ComposingNormalizer;

use crate::Error;

/// Which differences between strings do not count. The steps always run in the order of these fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Normalize {
    /// CRLF and CR become LF.
    pub newlines: bool,
    /// Unicode Normalization Form C.
    pub nfc: bool,
    /// White space is trimmed, and each run of it becomes one space.
    pub space: bool,
    /// Full Unicode case folding.
    pub case: bool,
}

impl FromStr for Normalize {
    type Err = Error;

    /// Reads a list such as `nfc,case`.
    fn from_str(list: &str) -> Result<Self, Error> {
        let mut steps = Self::default();
        for name in list.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            *match name {
                "newlines" => &mut steps.newlines,
                "nfc" => &mut steps.nfc,
                "space" => &mut steps.space,
                "case" => &mut steps.case,
                _ => {
                    let name = Quoted::short(name);
                    return Err(Error::Refused(format!("{name} is not one of newlines, nfc, space and case")));
                }
            } = true;
        }
        Ok(steps)
    }
}

impl Normalize {
    /// `trims` says whether the text's start and end are those of its string.
    fn apply(self, text: &mut String, spare: &mut String, trims: [bool; 2]) {
        let mut replace = |step: &dyn Fn(&str) -> Cow<str>| {
            if let Cow::Owned(changed) = step(text) {
                *text = changed;
            }
        };
        if self.newlines {
            replace(&canonid::normalize_text);
        }
        if self.nfc {
            replace(&|text| if text.is_ascii() { text.into() } else { ComposingNormalizer::new_nfc().normalize(text) });
        }
        if self.space {
            spare.clear();
            collapse_space(text, spare, trims);
            std::mem::swap(text, spare);
        }
        if self.case && text.is_ascii() {
            text.make_ascii_lowercase();
        } else if self.case
            && let Cow::Owned(folded) = CaseMapper::new().fold_string(text)
        {
            *text = folded;
        }
    }
}

fn collapse_space(text: &str, out: &mut String, [trims_start, trims_end]: [bool; 2]) {
    let text = if trims_start { text.trim_start() } else { text };
    let mut rest = if trims_end { text.trim_end() } else { text };
    // Single spaces between words stay as they are, so they are copied with the words. Any other
    // white space starts with a control byte or one of these lead bytes.
    let is_suspect = |a: u8, b: u8| (a < b' ') | matches!(a, 0xC2 | 0xE1..=0xE3) | ((a == b' ') & (b == b' '));
    loop {
        let bytes = rest.as_bytes();
        let is_clean = |block: &[u8; 17]| !(0..16).fold(false, |any, at| any | is_suspect(block[at], block[at + 1]));
        let clean = 16 * (0..).take_while(|n| bytes[16 * n..].first_chunk().is_some_and(is_clean)).count();
        let found = (clean..bytes.len()).find(|&at| is_suspect(bytes[at], bytes.get(at + 1).copied().unwrap_or(0)));
        let Some(at) = found else { return out.push_str(rest) };
        out.push_str(&rest[..at]);
        let mut after = rest[at..].chars();
        match after.next() {
            Some(other) if !other.is_whitespace() => {
                out.push(other);
                rest = after.as_str();
            }
            _ => {
                out.extend((!out.ends_with(' ')).then_some(' '));
                rest = after.as_str().trim_start();
            }
        }
    }
}

/// Rewrites the string values in canonical text. Field names stay as they are.
pub(super) struct Normalizer {
    steps: Normalize,
    writer: Writer,
    text: String,
    spare: String,
    out: Vec<u8>,
}

impl Normalizer {
    pub fn new(steps: Normalize, profile: Profile) -> Self {
        Self { steps, writer: Writer::new(profile), text: String::new(), spare: String::new(), out: Vec::new() }
    }

    pub fn apply(&mut self, key: Node) -> canonid::Result<Node<'_>> {
        self.out.clear();
        let mut rest = key.as_bytes();
        while let Some(start) = memchr::memchr(b'"', rest) {
            self.out.extend_from_slice(&rest[..start]);
            let literal = Node::at_start_of(&rest[start..]).as_bytes();
            rest = &rest[start + literal.len()..];
            if rest.first() == Some(&b':') {
                self.out.extend_from_slice(literal);
            } else {
                self.string(literal)?;
            }
        }
        self.out.extend_from_slice(rest);
        Ok(Node::new(&self.out))
    }

    fn string(&mut self, literal: &[u8]) -> canonid::Result<()> {
        let Self { steps, writer, text, spare, out } = self;
        let inside = simdutf8::basic::from_utf8(&literal[1..literal.len() - 1]).unwrap_or_default();
        text.clear();
        let written = if unescape_common(inside, text).is_some() {
            steps.apply(text, spare, [true; 2]);
            writer.text(|writer| writer.string(&**text))?
        } else {
            // A lone surrogate is no character. It stays, and the stretches around it are normalised.
            let (mut points, mut is_first) = (Vec::new(), true);
            text.clear();
            for point in Node::new(literal).code_points().map(Some).chain([None]) {
                if let Some(character) = point.and_then(char::from_u32) {
                    text.push(character);
                } else {
                    steps.apply(text, spare, [std::mem::take(&mut is_first), point.is_none()]);
                    points.extend(text.drain(..).map(u32::from).chain(point));
                }
            }
            writer.text(|writer| writer.string(Text::Ucs4(&points)))?
        };
        out.extend_from_slice(written.as_bytes());
        Ok(())
    }
}

/// Unescapes whole runs at a time, or gives up at an escape that prose does not have.
fn unescape_common(mut inside: &str, out: &mut String) -> Option<()> {
    while let Some(at) = memchr::memchr(b'\\', inside.as_bytes()) {
        out.push_str(&inside[..at]);
        out.push(match inside.as_bytes().get(at + 1)? {
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            &same @ (b'"' | b'\\') => same.into(),
            _ => return None,
        });
        inside = &inside[at + 2..];
    }
    out.push_str(inside);
    Some(())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_the_plain_steps(text in "([a-zA-Z ]{0,20}|[ \t\r\n\u{1}\"\\\\ßé\u{301}\u{85}\u{a0}¢\u{1680}\u{2003}—\u{3000}。]){0,12}") {
            let plain = ComposingNormalizer::new_nfc().normalize(&canonid::normalize_text(&text)).into_owned();
            let plain = CaseMapper::new().fold_string(&plain.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned();
            let json = |text: &str| canonid::content_json(&serde_json::json!({"A  b": [text, 1]})).unwrap();
            let mut normalizer = Normalizer::new("newlines,nfc,space,case".parse().unwrap(), Profile::Content);
            prop_assert_eq!(normalizer.apply(Node::new(json(&text).as_bytes())).unwrap().to_string(), json(&plain));
        }
    }
}
