//! The fast scanner's steps for what is not canonical as it stands. Each starts at the head of
//! `json`, writes into a draft from `at`, and says how far it came.

use super::{escape, number};
use crate::{
    Profile,
    simd::{Job, Kernel, Step, is_plain},
    writer::{
        draft::{Draft, Room},
        number::append_literal,
        string::{check_code_point, spell},
    },
};

/// The longest spelling of a character: the two escapes of a surrogate pair.
const LONGEST_CHARACTER: usize = 12;

/// A number, and a comma.
#[inline(never)]
pub(super) fn number(profile: Profile, json: &[u8], draft: &mut Draft, at: u32) -> Option<Step> {
    let literal = &json[..number::end(json, 0).ok()?];
    let written = draft.put(at, |out| append_literal(profile, str::from_utf8(literal).ok()?, out).ok())?;
    Some(Step { read: literal.len(), written })
}

/// At least one character of a string, the first not canonical as it stands.
pub(super) struct Characters<'a, const ASCII: bool> {
    pub json: &'a [u8],
    pub draft: &'a mut Draft,
    pub at: u32,
    pub profile: Profile,
}

impl<const ASCII: bool> Job for Characters<'_, ASCII> {
    type Output = Option<Step>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Option<Step> {
        let Self { json, draft, at, profile } = self;
        let mut done = Step::default();
        while let Some(window) = json[done.read..].first_chunk().filter(|_| !ASCII && json.starts_with(b"\\u")) {
            let step = kernel.decode_literal(window, draft.room(at + done.written as u32)?.first_chunk_mut()?);
            done += step;
            // Either something else stopped it, or copying is enough again.
            if step.read <= 64 - LONGEST_CHARACTER || step.read == step.written {
                break;
            }
        }
        if done.read > 0 { Some(done) } else { one_by_one::<ASCII>(profile, json, draft.room(at)?) }
    }
}

/// Spells the characters up to the next plain one or the closing quote, as far as there is room.
#[inline(always)]
fn one_by_one<const ASCII: bool>(profile: Profile, json: &[u8], room: &mut Room) -> Option<Step> {
    let (mut read, mut written) = (0, 0);
    while let byte = *json.get(read).filter(|&&byte| byte >= b' ')?
        && byte != b'"'
        && !is_plain::<ASCII>(byte.into())
        && written + LONGEST_CHARACTER <= room.len()
    {
        let (point, length) = escape::read_character(&json[read..])?;
        check_code_point(point, None, profile).ok()?;
        spell::<ASCII>(
            point,
            #[inline(always)]
            |bytes| {
                room[written..written + bytes.len()].copy_from_slice(bytes);
                written += bytes.len();
            },
        );
        read += length;
    }
    Some(Step { read, written })
}
