//! The one path syntax, as errors print it and as users type it.

use std::{
    fmt::{self, Write},
    str::FromStr,
};

use serde::{Serialize, Serializer};

use crate::{Node, canonicalize_json};

/// How many segments a shortened path keeps at each end.
const SHORT_PATH_ENDS: usize = 6;
/// How many characters of a key a shortened path keeps.
const SHORT_KEY_CHARS: usize = 64;

/// One step into a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    /// `.name` or `["any text"]`.
    Key(String),
    /// `[3]`.
    Index(usize),
    /// `[*]`: every element when selecting; in a report, a member that has no name or index.
    Each,
}

/// A place in a value, such as `$.messages[0].content`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub Vec<Segment>);

impl Path {
    /// The path for a message: long keys and the middle of a long path are left out.
    pub fn shortened(&self) -> String {
        let mut text = String::from("$");
        let elided = SHORT_PATH_ENDS..self.0.len().saturating_sub(SHORT_PATH_ENDS);
        for (index, segment) in self.0.iter().enumerate() {
            if !elided.contains(&index) {
                // Writing to a string cannot fail.
                let _ = write_segment(&mut text, segment, SHORT_KEY_CHARS);
            } else if index == elided.start {
                text.push_str("[...]");
            }
        }
        text
    }
}

fn write_segment(out: &mut impl Write, segment: &Segment, most_chars: usize) -> fmt::Result {
    let is_name = |key: &str| {
        key.starts_with(|first: char| !first.is_numeric())
            && key.chars().all(|c| c.is_alphanumeric() || c == '_')
            && key.chars().count() <= most_chars
    };
    match segment {
        Segment::Key(key) if is_name(key) => write!(out, ".{key}"),
        Segment::Key(key) => write!(out, "[{}]", Quoted { text: key, most_chars }),
        Segment::Index(index) => write!(out, "[{index}]"),
        Segment::Each => out.write_str("[*]"),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('$')?;
        self.0.iter().try_for_each(|segment| write_segment(f, segment, usize::MAX))
    }
}

impl Serialize for Path {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromIterator<Segment> for Path {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        Self(segments.into_iter().collect())
    }
}

impl FromStr for Path {
    type Err = ParsePathError;

    /// `$.` is optional, and a bare key runs to the next `.` or `[`, so `Question Text` is a path.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let fail = |problem| ParsePathError { path: text.to_owned(), problem };
        let mut segments = Vec::new();
        let mut rest = match text.strip_prefix('$') {
            Some(rest) if rest.is_empty() || rest.starts_with(['.', '[']) => rest,
            _ if text.starts_with(['.', '[']) => text,
            _ => bare_key(text, &mut segments).map_err(fail)?,
        };
        while !rest.is_empty() {
            rest = match (rest.strip_prefix('.'), rest.strip_prefix('[')) {
                (Some(key), _) => bare_key(key, &mut segments),
                (_, Some(inside)) => bracket(inside, &mut segments),
                _ => Err("expected . or [ after ]"),
            }
            .map_err(fail)?;
        }
        Ok(Self(segments))
    }
}

fn bare_key<'a>(text: &'a str, segments: &mut Vec<Segment>) -> Result<&'a str, &'static str> {
    let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
    if key.is_empty() {
        return Err("a key is empty");
    }
    segments.push(Segment::Key(key.to_owned()));
    Ok(rest)
}

fn bracket<'a>(text: &'a str, segments: &mut Vec<Segment>) -> Result<&'a str, &'static str> {
    const EXPECTED: &str = "brackets hold an index, * or a key in double quotes";
    let length = if text.starts_with('"') {
        Node::at_start_of(text.as_bytes()).as_bytes().len()
    } else {
        text.find(']').ok_or("a [ is not closed")?
    };
    let (inside, rest) = text.split_at(length);
    segments.push(match inside.as_bytes() {
        b"*" => Segment::Each,
        [b'"', ..] => {
            let literal = canonicalize_json(inside).map_err(|_| EXPECTED)?;
            let key: Option<String> = Node::new(literal.as_bytes()).code_points().map(char::from_u32).collect();
            Segment::Key(key.ok_or("a key with a lone surrogate cannot be named")?)
        }
        _ => Segment::Index(inside.parse().map_err(|_| EXPECTED)?),
    });
    rest.strip_prefix(']').ok_or("a [ is not closed")
}

/// The text is not a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParsePathError {
    path: String,
    problem: &'static str,
}

impl fmt::Display for ParsePathError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} is not a path: {}; write paths like messages[0].content, tags[*] or meta[\"a.b\"]",
            Quoted::short(&self.path),
            self.problem
        )
    }
}

impl std::error::Error for ParsePathError {}

/// Prints users' text as a JSON string that cannot control a terminal or reorder a line.
#[derive(Clone, Copy, Debug)]
pub struct Quoted<'a> {
    text: &'a str,
    most_chars: usize,
}

impl<'a> Quoted<'a> {
    /// All of the text.
    pub fn whole(text: &'a str) -> Self {
        Self { text, most_chars: usize::MAX }
    }

    /// The start of the text, with `...` for the rest if it is long.
    pub fn short(text: &'a str) -> Self {
        Self { text, most_chars: SHORT_KEY_CHARS }
    }
}

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('"')?;
        let mut chars = self.text.chars();
        for c in chars.by_ref().take(self.most_chars) {
            let is_invisible = matches!(
                c,
                '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}'
            );
            match c {
                '"' | '\\' => write!(f, "\\{c}")?,
                _ if c.is_control() || is_invisible => write!(f, "\\u{:04x}", u32::from(c))?,
                _ => f.write_char(c)?,
            }
        }
        f.write_str(if chars.next().is_some() { "...\"" } else { "\"" })
    }
}
