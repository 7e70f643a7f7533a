//! JSON text to canonical text in one pass, copying whatever is canonical already.

pub(crate) mod escape;
mod number;

use crate::{
    Error, ErrorKind, MAX_DEPTH, Position, Profile, Result, Segment, Writer,
    simd::{Job, Kernel, is_plain},
    writer::string::{check_code_point, spell},
};

const BOM: &[u8] = "\u{feff}".as_bytes();

impl Writer {
    /// Writes the one value in a JSON text, which may start with a byte order mark.
    pub fn json(&mut self, json: &[u8]) -> Result<()> {
        let json = json.strip_prefix(BOM).unwrap_or(json);
        let located = |kind: ErrorKind, offset| Error::from(kind).at(Some(Position::of(json, offset)));
        let text =
            simdutf8::compat::from_utf8(json).map_err(|error| located(ErrorKind::InvalidUtf8, error.valid_up_to()))?;
        let end = skip_whitespace(json, self.json_prefix(text)?);
        if end < json.len() {
            return Err(located(ErrorKind::Syntax("more text follows the value"), end));
        }
        Ok(())
    }

    /// Writes the JSON value that starts `json`, after any white space, and returns the offset of
    /// its end. Pass all the text at hand: the kernels are fastest when they can read ahead.
    #[inline]
    pub fn json_prefix(&mut self, json: &str) -> Result<usize> {
        let backend = self.backend();
        if self.profile() == Profile::Digest {
            backend.run(Scan::<true> { writer: self, json })
        } else {
            backend.run(Scan::<false> { writer: self, json })
        }
    }
}

#[inline(always)]
fn skip_whitespace(json: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = json.get(at) {
        at += 1;
    }
    at
}

/// Moves `at` to the next token and returns its first byte, or 0 at the end of the text.
#[inline(always)]
fn next_token(json: &[u8], at: &mut usize) -> u8 {
    // No space, or the one space of `json.dumps`, is by far the most common.
    match json.get(*at..*at + 2) {
        Some(&[byte, _]) if byte > b' ' => return byte,
        Some(&[b' ', byte]) if byte > b' ' => {
            *at += 1;
            return byte;
        }
        _ => {}
    }
    *at = skip_whitespace(json, *at);
    json.get(*at).copied().unwrap_or(0)
}

struct Scan<'a, const ASCII: bool> {
    writer: &'a mut Writer,
    json: &'a str,
}

/// The open containers, outermost first: an array's current index, or [`OBJECT`].
struct Stack {
    levels: [u32; MAX_DEPTH + 1],
    depth: usize,
    /// Whether the innermost object is between members, so that its last key is not the place.
    is_between_members: bool,
}

const OBJECT: u32 = u32::MAX;

impl<const ASCII: bool> Job for Scan<'_, ASCII> {
    type Output = Result<usize>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Result<usize> {
        let Self { writer, json } = self;
        let outer_objects = writer.open_object_count();
        let mut stack = Stack { levels: [0; _], depth: 0, is_between_members: false };
        let mut at = 0;
        match scan::<ASCII, K>(kernel, writer, json, &mut at, &mut stack) {
            Ok(()) => Ok(at),
            Err(error) => Err(locate(error, writer, outer_objects, json.as_bytes(), at, &stack)),
        }
    }
}

#[inline(always)]
fn scan<const ASCII: bool, K: Kernel>(
    kernel: K,
    writer: &mut Writer,
    text: &str,
    at: &mut usize,
    stack: &mut Stack,
) -> Result<()> {
    let json = text.as_bytes();
    let mut expects_key = false;
    loop {
        if expects_key {
            stack.is_between_members = true;
            if next_token(json, at) != b'"' {
                return Err(unexpected(json, *at, "expected a key in double quotes"));
            }
            let (start, inside) = (writer.out.len(), &json[*at + 1..]);
            let may_have_escapes = string::<ASCII, K>(kernel, writer, json, at)?;
            if may_have_escapes {
                writer.checkpoint()?;
            }
            writer.end_key(start, (!may_have_escapes).then_some(inside));
            stack.is_between_members = false;
            if next_token(json, at) != b':' {
                return Err(unexpected(json, *at, "expected : after the key"));
            }
            *at += 1;
        }
        match next_token(json, at) {
            b'"' => {
                string::<ASCII, K>(kernel, writer, json, at)?;
                writer.end_value()?;
            }
            b'-' | b'0'..=b'9' => {
                let (end, is_canonical) = number::read(kernel, json, *at)?;
                if is_canonical && writer.profile() != Profile::Rfc8785 {
                    kernel.copy(json, *at, end, &mut writer.out);
                    writer.end_value()?;
                } else {
                    respell_number(writer, &text[*at..end])?;
                }
                *at = end;
            }
            bracket @ (b'{' | b'[') => {
                expects_key = bracket == b'{';
                if stack.depth == MAX_DEPTH {
                    return Err(ErrorKind::TooDeep.into());
                }
                if expects_key {
                    writer.begin_object()?
                } else {
                    writer.begin_array()?
                }
                stack.depth += 1;
                stack.levels[stack.depth] = if expects_key { OBJECT } else { 0 };
                *at += 1;
                // In ASCII each closing bracket is two past its opening one.
                if next_token(json, at) != bracket + 2 {
                    continue;
                }
            }
            _ => *at += word(writer, json, *at)?,
        }
        // Close containers until one goes on.
        loop {
            if stack.depth == 0 {
                return Ok(());
            }
            let level = &mut stack.levels[stack.depth];
            expects_key = *level == OBJECT;
            match next_token(json, at) {
                b',' => {
                    *level += u32::from(!expects_key);
                    *at += 1;
                    break;
                }
                b'}' if expects_key => {
                    stack.depth -= 1;
                    writer.end_object_with(kernel)?;
                }
                b']' if !expects_key => {
                    stack.depth -= 1;
                    writer.end_array()?;
                }
                _ => {
                    return Err(unexpected(json, *at, if expects_key { "expected , or }" } else { "expected , or ]" }));
                }
            }
            *at += 1;
        }
    }
}

#[inline(always)]
fn word(writer: &mut Writer, json: &[u8], at: usize) -> Result<usize> {
    match json[at..] {
        [b'n', b'u', b'l', b'l', ..] => writer.null().map(|()| 4),
        [b't', b'r', b'u', b'e', ..] => writer.bool(true).map(|()| 4),
        [b'f', b'a', b'l', b's', b'e', ..] => writer.bool(false).map(|()| 5),
        [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', b'i', b'n', b'i', b't', b'y', ..] => {
            Err(ErrorKind::NotFinite.into())
        }
        _ => Err(unexpected(json, at, "expected a value")),
    }
}

#[inline(never)]
fn respell_number(writer: &mut Writer, literal: &str) -> Result<()> {
    if literal.bytes().any(|byte| byte == b'.' || byte > b'9') {
        writer.float(fast_float2::parse(literal).map_err(|_| ErrorKind::Syntax("expected a number"))?)
    } else {
        writer.integer_literal(literal)
    }
}

/// Copies the string literal at `at`, and says whether it may hold escapes.
#[inline(always)]
fn string<const ASCII: bool, K: Kernel>(kernel: K, writer: &mut Writer, json: &[u8], at: &mut usize) -> Result<bool> {
    if let Some(length) = kernel.copy_short_literal::<ASCII>(&json[*at..], &mut writer.out) {
        *at += length;
        return Ok(false);
    }
    writer.out.push(b'"');
    *at += 1;
    loop {
        *at += kernel.copy_literal::<ASCII>(&json[*at..], &mut writer.out);
        if json.get(*at) == Some(&b'"') {
            writer.out.push(b'"');
            *at += 1;
            return Ok(true);
        }
        let (end, result) = respell_run::<ASCII>(writer, json, *at);
        *at = end;
        result?;
    }
}

/// Spells the characters from `at` up to the next plain one or the closing quote.
#[inline(never)]
fn respell_run<const ASCII: bool>(writer: &mut Writer, json: &[u8], mut at: usize) -> (usize, Result<()>) {
    loop {
        let character = match json.get(at) {
            Some(b'\\') => escape::read(&json[at..]),
            Some(&byte) if byte == b'"' || is_plain::<ASCII>(byte.into()) => return (at, writer.checkpoint()),
            Some(b' '..) => escape::read_utf8(&json[at..]),
            Some(b'\n' | b'\r') => return (at, Err(ErrorKind::Syntax("the line ends inside a string").into())),
            _ => return (at, Err(unexpected(json, at, "a control character in a string must be escaped"))),
        };
        let Some((point, length)) = character else {
            return (at, Err(unexpected(json, at + 1, "a backslash starts no valid escape")));
        };
        if let Err(error) = check_code_point(point, None, writer.profile()) {
            return (at, Err(error));
        }
        spell::<ASCII>(point, &mut writer.out);
        at += length;
    }
}

#[cold]
fn unexpected(json: &[u8], at: usize, problem: &'static str) -> Error {
    if at < json.len() { ErrorKind::Syntax(problem) } else { ErrorKind::UnexpectedEnd }.into()
}

#[cold]
fn locate(mut error: Error, writer: &Writer, outer_objects: usize, json: &[u8], at: usize, stack: &Stack) -> Error {
    let mut keys = writer.open_keys().split_off(outer_objects);
    if stack.is_between_members
        && let Some(last) = keys.last_mut()
    {
        *last = None;
    }
    for &level in stack.levels[1..=stack.depth].iter().rev() {
        let segment = if level == OBJECT { keys.pop().flatten() } else { Some(Segment::Index(level as usize)) };
        error = segment.into_iter().fold(error, Error::under);
    }
    error.at(Some(Position::of(json, at)))
}
