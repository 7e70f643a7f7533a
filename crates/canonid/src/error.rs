//! The one error type: why a value was refused, and where.

use std::fmt;

use crate::{MAX_DEPTH, MAX_INTEGER_DIGITS, Path, Quoted, Segment};

/// A result whose error is a refusal.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a value was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An object key of the named type.
    KeyNotString(String),
    /// A value whose type cannot be identified. The text names the type and the remedy.
    Unsupported(String),
    /// A value that cannot be identified, though others of its type can.
    Invalid(String),
    /// NaN, an infinity, or a literal that overflows to one.
    NotFinite,
    /// More than [`MAX_DEPTH`] nested containers, or a cycle.
    TooDeep,
    /// More than [`MAX_TEXT_BYTES`](crate::MAX_TEXT_BYTES) of canonical text.
    TooLarge,
    /// The memory for the value's text could not be had.
    OutOfMemory,
    /// This key occurs twice in one object.
    DuplicateKey(String),
    /// A high surrogate followed by a low one, as two code points.
    SurrogatePair,
    /// A surrogate in the `rfc8785` profile.
    LoneSurrogate,
    /// More than [`MAX_INTEGER_DIGITS`] digits.
    IntegerTooLong,
    /// An integer that a double cannot stand for, in the `rfc8785` profile.
    IntegerOutOfRange,
    /// Malformed JSON.
    Syntax(&'static str),
    /// The JSON text stops inside a value, or holds none.
    UnexpectedEnd,
    /// Bytes that are not UTF-8.
    InvalidUtf8,
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeyNotString(found) => {
                write!(f, "keys must be strings, not {found}; convert them, or use digest_of")
            }
            Self::Unsupported(message) | Self::Invalid(message) => f.write_str(message),
            Self::NotFinite => f.write_str("NaN or Infinity has no ID; replace it with null or a string"),
            Self::TooDeep => {
                write!(f, "the value is nested more than {MAX_DEPTH} levels deep, or contains itself; flatten it")
            }
            Self::TooLarge => {
                f.write_str("the canonical text is above the limit of 1 GiB; identify the value in parts")
            }
            Self::OutOfMemory => f.write_str("there is not enough memory for the value's canonical text"),
            Self::DuplicateKey(key) => {
                write!(f, "the key {} occurs twice in one object; remove one", Quoted::short(key))
            }
            Self::SurrogatePair => f.write_str(
                "the string holds a surrogate pair as two code points, which would share the real \
                 character's ID; join them with s.encode(\"utf-16\", \"surrogatepass\").decode(\"utf-16\")",
            ),
            Self::LoneSurrogate => {
                f.write_str("RFC 8785 does not allow a lone surrogate; remove it, or use the content profile")
            }
            Self::IntegerTooLong => {
                write!(f, "the integer is above the limit of {MAX_INTEGER_DIGITS} digits; pass it as a string")
            }
            Self::IntegerOutOfRange => f.write_str(
                "RFC 8785 cannot keep an integer outside ±(2^53 - 1) exact; pass it as a string, or use \
                 the content profile",
            ),
            Self::Syntax(problem) => write!(f, "malformed JSON: {problem}"),
            Self::UnexpectedEnd => f.write_str("malformed JSON: the text ends before the value does"),
            Self::InvalidUtf8 => f.write_str("the text is not valid UTF-8; convert it first"),
        }
    }
}

/// A place in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// Bytes from the start.
    pub offset: usize,
    /// The line, from 1.
    pub line: usize,
    /// The character in that line, from 1.
    pub column: usize,
}

impl Position {
    /// The line and column of a byte offset in UTF-8 text.
    pub fn of(text: &[u8], offset: usize) -> Self {
        let before = &text[..offset.min(text.len())];
        let line_start = memchr::memrchr(b'\n', before).map_or(0, |newline| newline + 1);
        Self {
            offset,
            line: 1 + memchr::memchr_iter(b'\n', before).count(),
            column: 1 + before[line_start..].iter().filter(|&&byte| byte & 0xC0 != 0x80).count(),
        }
    }
}

/// A refusal. It names the place and the remedy, and never shows a value.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    /// Innermost first, the order in which a failing walk unwinds.
    segments: Vec<Segment>,
    position: Option<Position>,
    item: Option<usize>,
}

impl Error {
    /// Why the value was refused.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Where in the value.
    pub fn path(&self) -> Path {
        self.0.segments.iter().rev().cloned().collect()
    }

    /// Where in the JSON text, if the value came from one.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }

    /// Which value of a batch, from 0.
    pub fn item(&self) -> Option<usize> {
        self.0.item
    }

    /// Records that the refused value lies under `segment`.
    #[cold]
    pub fn under(mut self, segment: Segment) -> Self {
        self.0.segments.push(segment);
        self
    }

    /// Records that the refused value lies under `key`.
    #[cold]
    pub fn under_key(self, key: &str) -> Self {
        // The key may be what there was no room for.
        if self.0.kind == ErrorKind::OutOfMemory { self } else { self.under(Segment::Key(key.to_owned())) }
    }

    /// Records that the refused value lies under all of `path`.
    #[cold]
    pub fn under_path(self, path: &Path) -> Self {
        path.0.iter().rev().cloned().fold(self, Self::under)
    }

    /// Records which value of a batch was refused.
    #[cold]
    pub fn in_item(mut self, index: usize) -> Self {
        self.0.item = Some(index);
        self
    }

    /// Sets or clears the place in the text, as when the text is part of a larger file.
    #[cold]
    pub fn at(mut self, position: Option<Position>) -> Self {
        self.0.position = position;
        self
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, segments: Vec::new(), position: None, item: None }))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(item) = self.item() {
            write!(f, "item {item}, ")?;
        }
        if let Some(Position { line, column, .. }) = self.position() {
            write!(f, "line {line}, column {column}, ")?;
        }
        write!(f, "at {}: {}", self.path().shortened(), self.kind())
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        ErrorKind::Invalid(message.to_string()).into()
    }
}
