//! Key order, for keys that already lie in a buffer as canonical string literals.

use std::cmp::Ordering;

use crate::{ErrorKind, Node, Profile, Result};

const MANY_MEMBERS: usize = 64;

/// A key and its place in a buffer. Offsets fit 32 bits because text is limited to 1 GiB.
#[derive(Clone, Copy, Default)]
pub(crate) struct Member {
    /// The key's first eight bytes as a number, which decides most comparisons; 0 until it is set.
    /// It is best read from the input, since reading what was only just stored would stall.
    prefix: u64,
    /// The key's opening quote.
    pub start: u32,
    /// Just past its closing quote.
    pub key_end: u32,
    /// Free for the caller: the member's end, or its index before sorting.
    pub payload: u32,
}

impl Member {
    #[inline(always)]
    pub fn new(start: usize, key_end: usize, payload: usize) -> Self {
        Self { prefix: 0, start: start as u32, key_end: key_end as u32, payload: payload as u32 }
    }

    #[inline(always)]
    pub fn key<'a>(&self, text: &'a [u8]) -> Node<'a> {
        Node::new(&text[self.start as usize..self.key_end as usize])
    }

    #[inline(always)]
    fn inside<'a>(&self, text: &'a [u8]) -> &'a [u8] {
        &text[self.start as usize + 1..self.key_end as usize - 1]
    }

    /// Sets the prefix from text that starts with the inside of the key.
    #[inline(always)]
    pub fn with_prefix(mut self, text: &[u8]) -> Self {
        self.prefix = prefix(text, self.key_end.wrapping_sub(self.start + 2) as usize);
        self
    }
}

/// The first eight of the `length` bytes that `text` starts with, as a number that sorts as they do.
#[inline(always)]
pub(crate) fn prefix(text: &[u8], length: usize) -> u64 {
    let bytes = match (text.first_chunk(), text.first_chunk(), text.last_chunk()) {
        (Some(&bytes), ..) => u64::from_be_bytes(bytes),
        (_, Some(&head), Some(&tail)) => {
            u64::from(u32::from_be_bytes(head)) << 32 | u64::from(u32::from_be_bytes(tail)) << (64 - 8 * text.len())
        }
        _ => text.iter().zip([56, 48, 40]).map(|(&byte, shift)| u64::from(byte) << shift).sum(),
    };
    const MASKS: [u64; 9] = [0, !0 << 56, !0 << 48, !0 << 40, !0 << 32, !0 << 24, !0 << 16, !0 << 8, !0];
    bytes & MASKS[length.min(8)]
}

/// Whether an object that follows `before` is under the key `properties`.
#[inline(always)]
pub(super) fn follows_properties_key(before: &[u8]) -> bool {
    matches!(before.strip_suffix(br#""properties":"#), Some([.., b'{' | b',']))
}

/// Whether every member's value is an object or a boolean, as in a JSON schema's `properties`.
#[cold]
pub(super) fn are_schemas(text: &[u8], members: &[Member]) -> bool {
    members.iter().all(|member| matches!(text[member.key_end as usize + 1], b'{' | b't' | b'f'))
}

/// Sorts `members` by key, and says whether any moved. A key that occurs twice is refused.
/// `has_escapes` must be set if any key holds a backslash.
#[inline(always)]
pub(super) fn sort(text: &[u8], members: &mut [Member], has_escapes: bool, profile: Profile) -> Result<bool> {
    if members.len() < 2 {
        return Ok(false);
    }
    // UTF-8 sorts by code point, and so does UTF-16 as long as no character needs two units.
    let is_astral = |member: &Member| member.inside(text).iter().any(|&byte| byte >= 0xF0);
    if has_escapes || profile == Profile::Rfc8785 && members.iter().any(is_astral) {
        return sort_decoded(text, members, profile);
    }
    for member in members.iter_mut().filter(|member| member.prefix == 0) {
        *member = member.with_prefix(&text[member.start as usize + 1..]);
    }
    if members.len() > MANY_MEMBERS {
        skip_common_start(text, members);
    }
    sort_by(text, members, |a, b| a.prefix.cmp(&b.prefix).then_with(|| a.inside(text).cmp(b.inside(text))))
}

/// Keys in a large object tend to start alike, so the prefix is taken from where they start to differ.
#[inline(never)]
fn skip_common_start(text: &[u8], members: &mut [Member]) {
    let first = members[0].inside(text);
    let shared = |length: usize, member: &Member| {
        first[..length].iter().zip(member.inside(text)).take_while(|(a, b)| a == b).count()
    };
    let common = members
        .iter()
        .try_fold(first.len(), |length, member| Some(shared(length, member)).filter(|&length| length > 0));
    let Some(common) = common else { return };
    for member in members {
        let rest = Member { start: member.start + common as u32, ..*member };
        member.prefix = rest.with_prefix(&text[rest.start as usize + 1..]).prefix;
    }
}

#[cold]
fn sort_decoded(text: &[u8], members: &mut [Member], profile: Profile) -> Result<bool> {
    // In UTF-16, characters above U+FFFF start with a surrogate and so sort below U+E000.
    let rank = |point: u32| match (profile, point) {
        (Profile::Rfc8785, 0xE000..=0xFFFF) => point + 0x20_0000,
        _ => point,
    };
    let ranks = |member: &Member| member.key(text).code_points().map(rank);
    for member in &mut *members {
        member.prefix = ranks(member).zip([32, 0]).map(|(rank, shift)| u64::from(rank) << shift).sum();
    }
    sort_by(text, members, |a, b| a.prefix.cmp(&b.prefix).then_with(|| ranks(a).cmp(ranks(b))))
}

#[inline(always)]
fn sort_by(text: &[u8], members: &mut [Member], compare: impl Fn(&Member, &Member) -> Ordering) -> Result<bool> {
    if members.is_sorted_by(|a, b| compare(a, b).is_lt()) {
        return Ok(false);
    }
    members.sort_unstable_by(&compare);
    match members.array_windows().find(|[a, b]| compare(a, b).is_eq()) {
        Some([twice, _]) => Err(duplicate(twice.key(text))),
        None => Ok(true),
    }
}

#[cold]
pub(super) fn duplicate(key: Node) -> crate::Error {
    ErrorKind::DuplicateKey(key.as_str().unwrap_or_default().into_owned()).into()
}
