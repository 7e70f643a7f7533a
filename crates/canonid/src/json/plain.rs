//! The plain scanner, which turns each token into a call on the writer. It is the fast one's twin,
//! takes whatever that one leaves, and says what is wrong with malformed text.

use super::{escape, number, skip_whitespace};
use crate::{
    Error, ErrorKind, MAX_DEPTH, Position, Profile, Result, Segment, Writer, memory,
    simd::is_plain,
    writer::{
        number::append_literal,
        string::{check_code_point, spell},
    },
};

/// Moves `at` to the next token and returns its first byte, or 0 at the end of the text.
fn next_token(json: &[u8], at: &mut usize) -> u8 {
    *at = skip_whitespace(json, *at);
    json.get(*at).copied().unwrap_or(0)
}

/// The open containers, outermost first: an array's current index, or [`OBJECT`].
struct Stack {
    levels: [u32; MAX_DEPTH + 1],
    depth: usize,
    /// Whether the innermost object is between members, so that its last key is not the place.
    is_between_members: bool,
}

const OBJECT: u32 = u32::MAX;

/// Writes the value that starts `json`, and returns the offset of its end.
#[inline(never)]
pub(super) fn scan(writer: &mut Writer, json: &str) -> Result<usize> {
    let outer_objects = writer.open_object_count();
    let (mut stack, mut at) = (Stack { levels: [0; _], depth: 0, is_between_members: false }, 0);
    let outcome = if writer.profile() == Profile::Digest {
        value::<true>(writer, json, &mut at, &mut stack)
    } else {
        value::<false>(writer, json, &mut at, &mut stack)
    };
    outcome.map(|()| at).map_err(|error| locate(error, writer, outer_objects, json.as_bytes(), at, &stack))
}

fn value<const ASCII: bool>(writer: &mut Writer, text: &str, at: &mut usize, stack: &mut Stack) -> Result<()> {
    let json = text.as_bytes();
    let mut expects_key = false;
    loop {
        if expects_key {
            stack.is_between_members = true;
            if next_token(json, at) != b'"' {
                return Err(unexpected(json, *at, "expected a key in double quotes"));
            }
            let start = writer.out.len();
            string::<ASCII>(writer, json, at)?;
            writer.end_key(start, None);
            stack.is_between_members = false;
            if next_token(json, at) != b':' {
                return Err(unexpected(json, *at, "expected : after the key"));
            }
            *at += 1;
        }
        match next_token(json, at) {
            b'"' => {
                string::<ASCII>(writer, json, at)?;
                writer.end_value()?;
            }
            b'-' | b'0'..=b'9' => {
                let end = number::end(json, *at)?;
                append_literal(writer.profile(), &text[*at..end], &mut writer.out)?;
                writer.checkpoint()?;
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
                    writer.end_object()?;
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

/// Copies the string literal at `at`.
fn string<const ASCII: bool>(writer: &mut Writer, json: &[u8], at: &mut usize) -> Result<()> {
    writer.out.push(b'"');
    *at += 1;
    loop {
        let plain = json[*at..].iter().take_while(|&&byte| is_plain::<ASCII>(byte.into())).count();
        memory::reserve(&mut writer.out, plain)?;
        writer.out.extend_from_slice(&json[*at..*at + plain]);
        writer.checkpoint()?;
        *at += plain;
        let character = match json.get(*at) {
            Some(b'"') => break,
            Some(b' '..) => escape::read_character(&json[*at..]),
            Some(b'\n' | b'\r') => return Err(ErrorKind::Syntax("the line ends inside a string").into()),
            _ => return Err(unexpected(json, *at, "a control character in a string must be escaped")),
        };
        let (point, length) =
            character.ok_or_else(|| unexpected(json, *at + 1, "a backslash starts no valid escape"))?;
        check_code_point(point, None, writer.profile())?;
        spell::<ASCII>(point, |bytes| writer.out.extend_from_slice(bytes));
        *at += length;
    }
    writer.out.push(b'"');
    *at += 1;
    Ok(())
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
