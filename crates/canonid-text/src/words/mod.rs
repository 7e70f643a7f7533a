//! From text to words.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod plain;
pub(crate) mod spelling;

use canonid::{Backend, Kind, Node};
use icu_normalizer::ComposingNormalizer;
pub use plain::plain_words;
use spelling::Spelling;

use crate::{Error, Result};

/// Offsets into one row's words have 32 bits.
const MOST_BYTES: usize = 1 << 31;
const BUFFER_BYTES: usize = 4096;
/// The most that one step writes to the buffer.
const STEP_BYTES: usize = 80;
/// Starts a value that has no words.
const WORDLESS: u8 = 0;

/// The words of one text or row: a space before each word, and a newline after each string that has any. A value
/// without words keeps its own text, so that it equals only itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Words<'a>(&'a [u8]);

impl<'a> Words<'a> {
    /// Views bytes that [`Self::as_bytes`] gave. Other bytes give meaningless answers.
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The form in which words are stored and sent.
    pub const fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// Whether there is no word.
    pub fn is_empty(self) -> bool {
        self.0.first() != Some(&b' ')
    }

    /// How many words there are.
    pub fn len(self) -> usize {
        if self.is_empty() { 0 } else { bytecount::count(self.0, b' ') }
    }

    /// The words of each string, without its newline.
    #[inline]
    pub(crate) fn strings(self) -> impl Iterator<Item = &'a [u8]> + Clone {
        let (bytes, mut start) = (if self.is_empty() { &[] } else { self.0 }, 0);
        memchr::memchr_iter(b'\n', bytes).map(move |end| &bytes[std::mem::replace(&mut start, end + 1)..end])
    }
}

/// The strings, numbers and other single values in canonical text, but not the names of fields.
fn leaves(value: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let mut rest = value.as_bytes();
    std::iter::from_fn(move || {
        loop {
            rest = &rest[rest.iter().position(|byte| !b"[]{},:".contains(byte))?..];
            let length = match rest[0] {
                b'"' if rest.len() == value.as_bytes().len() => rest.len(),
                b'"' => Node::at_start_of(rest).as_bytes().len(),
                _ => rest.iter().position(|byte| b",]}".contains(byte)).unwrap_or(rest.len()),
            };
            let leaf = Node::new(rest.split_off(..length)?);
            if rest.first() != Some(&b':') {
                return Some(leaf);
            }
        }
    })
}

pub(crate) fn strings(value: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    leaves(value).filter(|leaf| leaf.as_bytes()[0] == b'"')
}

/// Whether a value is a string or holds one.
pub fn has_string(value: Node) -> bool {
    value.kind() == Kind::String || strings(value).next().is_some()
}

/// Whether a value holds bytes from a table, which might be text but have no words here.
pub fn has_binary(value: Node) -> bool {
    memchr::memchr(b'<', value.as_bytes()).is_some()
        && leaves(value).any(|leaf| leaf.as_bytes().starts_with(b"<binary:"))
}

/// Splits text into words, in buffers that it reuses.
pub struct WordSplitter {
    words: Vec<u8>,
    buffer: Box<[u8; BUFFER_BYTES]>,
    #[cfg(target_arch = "x86_64")]
    avx2: Option<avx2::Avx2>,
}

impl Default for WordSplitter {
    fn default() -> Self {
        Self::with_backend(Backend::chosen())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    /// The inside of a string in canonical JSON.
    Escaped,
    /// Plain text in NFKC.
    Normalized,
}

impl WordSplitter {
    /// All back ends give the same words.
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    pub fn with_backend(backend: Backend) -> Self {
        Self {
            words: Vec::new(),
            buffer: Box::new([0; BUFFER_BYTES]),
            #[cfg(target_arch = "x86_64")]
            avx2: avx2::Avx2::of(backend),
        }
    }

    /// The words of one string.
    pub fn text(&mut self, text: &str) -> Result<Words<'_>> {
        self.words.clear();
        if !self.add(text.as_bytes(), Form::Plain) {
            self.add_normalized(text);
        }
        self.finish(text.as_bytes())
    }

    /// The words of every string in a value.
    pub fn strings(&mut self, value: Node) -> Result<Words<'_>> {
        self.words.clear();
        strings(value).for_each(|string| self.add_leaf(string));
        self.finish(value.as_bytes())
    }

    /// As [`Self::strings`], and also the strings inside a string that is JSON, whose escapes would hide their words.
    pub fn strings_within(&mut self, value: Node) -> Result<Words<'_>> {
        self.words.clear();
        for string in strings(value) {
            self.add_leaf(string);
            if let [_, b'[' | b'{', .., b']' | b'}', _] = string.as_bytes()
                && let Some(Ok(inner)) = string.as_str().map(|text| canonid::canonicalize_json(&*text))
            {
                strings(Node::new(inner.as_bytes())).for_each(|string| self.add_leaf(string));
            }
        }
        self.finish(value.as_bytes())
    }

    /// Fails where [`Self::values`] would, and mostly without its work.
    pub fn check(&mut self, value: Node) -> Result<()> {
        /// Normalising makes no text more than twelve times as long, with the spaces.
        const SAFE_BYTES: usize = MOST_BYTES / 16;
        if value.as_bytes().len() > SAFE_BYTES { self.values(value).map(drop) } else { Ok(()) }
    }

    /// The words of a value in which numbers, booleans and the like count as strings, so that rows which differ in
    /// them do not have the same words.
    pub fn values(&mut self, value: Node) -> Result<Words<'_>> {
        self.words.clear();
        leaves(value).filter(|leaf| leaf.as_bytes() != b"null").for_each(|leaf| self.add_leaf(leaf));
        self.finish(value.as_bytes())
    }

    fn finish(&mut self, source: &[u8]) -> Result<Words<'_>> {
        if self.words.is_empty() {
            self.words.push(WORDLESS);
            self.words.extend_from_slice(source);
        }
        if self.words.len() > MOST_BYTES {
            return Err(Error::TooLarge("the words of this row take more than 2 GiB"));
        }
        Ok(Words(&self.words))
    }

    fn add_leaf(&mut self, leaf: Node) {
        let ([b'"', inside @ .., b'"'] | inside) = leaf.as_bytes();
        if self.add(inside, Form::Escaped) {
            return;
        }
        // A mark after `\n` must not join the n.
        let (mut text, mut rest) = (String::with_capacity(inside.len()), inside);
        loop {
            let (before, escape) = rest.split_at(memchr::memchr(b'\\', rest).unwrap_or(rest.len()));
            text.push_str(simdutf8::basic::from_utf8(before).unwrap_or_default());
            if escape.is_empty() {
                return self.add_normalized(&text);
            }
            let (character, after) = unescape(escape);
            text.push(character);
            rest = after;
        }
    }

    fn add_normalized(&mut self, text: &str) {
        self.add(ComposingNormalizer::new_nfkc().normalize(text).as_bytes(), Form::Normalized);
    }

    /// Adds a string a character at a time, or adds nothing and says that it has to be normalised first.
    fn add(&mut self, mut text: &[u8], form: Form) -> bool {
        let (start, buffer) = (self.words.len(), &mut *self.buffer);
        let (mut filled, mut is_in_run) = (0, false);
        while !text.is_empty() {
            if filled > BUFFER_BYTES - 2 * STEP_BYTES {
                self.words.extend_from_slice(&buffer[..std::mem::take(&mut filled)]);
            }
            #[cfg(target_arch = "x86_64")]
            if text.first_chunk::<8>().is_some_and(|eight| eight.is_ascii())
                && text.len() >= avx2::BLOCK
                && let Some(avx2) = self.avx2
            {
                let (mut is_still, room) = (is_in_run, &mut buffer[filled..BUFFER_BYTES - STEP_BYTES]);
                let (read, written) = avx2.split(text, form == Form::Escaped, &mut is_still, room);
                (text, filled, is_in_run) = (&text[read..], filled + written, is_still);
            }
            let tail = |byte: u8| u32::from(byte & 0x3F);
            let (point, rest) = match *text {
                [] => break,
                [b'\\', ..] if form == Form::Escaped => {
                    let (character, rest) = unescape(text);
                    (character.into(), rest)
                }
                [a @ ..0x80, ref rest @ ..] => (a.into(), rest),
                [a @ 0xE0..0xF0, b, c, ref rest @ ..] => (u32::from(a & 15) << 12 | tail(b) << 6 | tail(c), rest),
                [a @ ..0xE0, b, ref rest @ ..] => (u32::from(a & 31) << 6 | tail(b), rest),
                [a, b, c, d, ref rest @ ..] => (u32::from(a & 7) << 18 | tail(b) << 12 | tail(c) << 6 | tail(d), rest),
                _ => break,
            };
            let spelling = Spelling::of(point);
            if spelling.needs_normalizer() && form != Form::Normalized {
                self.words.truncate(start);
                return false;
            }
            (text, filled) = (rest, filled + spelling.write(&mut is_in_run, &mut buffer[filled..]));
        }
        self.words.extend_from_slice(&buffer[..filled]);
        self.words.extend((self.words.len() > start).then_some(b'\n'));
        true
    }
}

/// A character that splits as the escaped one does, and the text after the escape. Canonical text escapes only the
/// backslash, the quotation mark, controls and lone surrogates.
#[inline]
fn unescape(text: &[u8]) -> (char, &[u8]) {
    let (character, length) = match text {
        [_, b'\\', ..] => ('\\', 2),
        [_, b'u', b'd', ..] => (char::REPLACEMENT_CHARACTER, 6),
        [_, b'u', ..] => (' ', 6),
        _ => (' ', 2),
    };
    (character, text.get(length..).unwrap_or_default())
}
