//! Reading canonical text in place. Any value inside canonical text is itself canonical, so keys,
//! diffs and request bodies need no tree.

use std::{borrow::Cow, fmt};

use crate::{json::escape, text::lossy};

/// What a [`Node`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    Null,
    Bool,
    Integer,
    Float,
    String,
    Array,
    Object,
    /// Written by [`Writer::extension`](crate::Writer::extension).
    Extension,
}

impl Kind {
    /// The name that messages use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "boolean",
            Self::Integer => "integer",
            Self::Float => "float",
            Self::String => "string",
            Self::Array => "array",
            Self::Object => "object",
            Self::Extension => "extension",
        }
    }
}

/// One value's canonical text. Stepping over a member takes time in proportion to its size.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node<'a>(&'a [u8]);

impl<'a> Node<'a> {
    /// Views text that a [`Writer`](crate::Writer) produced. Other bytes give meaningless
    /// answers, but no panic.
    #[inline]
    pub const fn new(canonical: &'a [u8]) -> Self {
        Self(canonical)
    }

    /// The value that `text` starts with, as when that is the rest of an array.
    #[inline]
    pub fn at_start_of(text: &'a [u8]) -> Self {
        Self(&text[..value_length(text)])
    }

    /// The canonical text.
    #[inline]
    pub const fn as_bytes(self) -> &'a [u8] {
        self.0
    }

    /// What the value is.
    #[inline]
    pub fn kind(self) -> Kind {
        match self.0.first() {
            Some(b'"') => Kind::String,
            Some(b'{') => Kind::Object,
            Some(b'[') => Kind::Array,
            Some(b't' | b'f') => Kind::Bool,
            Some(b'<') => Kind::Extension,
            Some(b'n') | None => Kind::Null,
            _ if self.0.iter().any(|byte| matches!(byte, b'.' | b'e')) => Kind::Float,
            _ => Kind::Integer,
        }
    }

    /// The name of the value's [`Kind`], or of its extension type.
    pub fn type_name(self) -> &'a str {
        let extension = self.0.strip_prefix(b"<").and_then(|rest| rest.split(|&byte| byte == b':').next());
        extension.and_then(|name| str::from_utf8(name).ok()).unwrap_or(self.kind().name())
    }

    /// The value of a boolean.
    pub fn as_bool(self) -> Option<bool> {
        str::from_utf8(self.0).ok()?.parse().ok()
    }

    /// The value of an integer that fits.
    pub fn as_u64(self) -> Option<u64> {
        str::from_utf8(self.0).ok()?.parse().ok()
    }

    /// The nearest double to a number.
    pub fn as_f64(self) -> Option<f64> {
        fast_float2::parse(self.0).ok()
    }

    /// The text of a string, with U+FFFD for each lone surrogate.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        let inside = self.string_inside()?;
        if inside.contains(&b'\\') {
            Some(lossy(self.code_points()).into())
        } else {
            simdutf8::basic::from_utf8(inside).ok().map(Cow::from)
        }
    }

    /// The code points of a string, lone surrogates included; none for any other value.
    pub fn code_points(self) -> impl Iterator<Item = u32> + 'a {
        escape::code_points(self.string_inside().unwrap_or_default())
    }

    /// Whether this is the string `text`.
    #[inline]
    pub fn is_str(self, text: &str) -> bool {
        match self.string_inside() {
            // An escape is longer than the character that it stands for.
            Some(inside) if inside.len() > text.len() && inside.contains(&b'\\') => {
                self.code_points().eq(text.chars().map(u32::from))
            }
            Some(inside) => inside == text.as_bytes() && !inside.contains(&b'\\'),
            None => false,
        }
    }

    #[inline]
    fn string_inside(self) -> Option<&'a [u8]> {
        self.0.strip_prefix(b"\"")?.strip_suffix(b"\"")
    }

    /// The elements of an array; none for any other value.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Node<'a>> + Clone {
        self.children(b"[", b"]")
    }

    /// The keys and values of an object, in their written order; none for any other value.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> + Clone {
        let mut children = self.children(b"{", b"}");
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// The value under `key` in an object.
    #[inline]
    pub fn get(self, key: &str) -> Option<Node<'a>> {
        self.members().find_map(|(name, value)| name.is_str(key).then_some(value))
    }

    #[inline]
    fn children(self, open: &[u8], close: &[u8]) -> impl Iterator<Item = Node<'a>> + Clone + use<'a> {
        let mut rest = self.0.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).unwrap_or_default();
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let (child, after) = rest.split_at(value_length(rest));
            rest = after.get(1..).unwrap_or_default();
            Some(Node(child))
        })
    }
}

/// The length of the value that starts `text`.
#[inline]
fn value_length(text: &[u8]) -> usize {
    match text.first() {
        Some(b'"') => string_end(text, 1),
        Some(b'[' | b'{') => container_length(text),
        _ => text.iter().position(|&byte| byte == b',').unwrap_or(text.len()),
    }
}

/// The offset after the closing quote of the string whose inside starts at `at`.
#[inline]
fn string_end(text: &[u8], mut at: usize) -> usize {
    while let Some(found) = memchr::memchr(b'"', &text[at..]) {
        let backslashes = text[at..at + found].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += found + 1;
        if backslashes % 2 == 0 {
            return at;
        }
    }
    text.len()
}

fn container_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0usize);
    while let Some(&byte) = text.get(at) {
        at += 1;
        match byte {
            b'"' => at = string_end(text, at),
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => break,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
    }
    at
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(simdutf8::basic::from_utf8(self.0).unwrap_or("\u{fffd}"))
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Node({self})")
    }
}
