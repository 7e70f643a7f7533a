//! Key order, for keys that already lie in a buffer as canonical string literals.

use std::cmp::Ordering;

use crate::{ErrorKind, Node, Profile, Result};

/// A key and its place in a buffer. Offsets fit 32 bits because text is limited to 1 GiB.
#[derive(Clone, Copy, Default)]
pub(crate) struct Member {
    /// The key's first eight bytes as a number, which decides most comparisons.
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

    #[inline(always)]
    fn load_prefix(&mut self, text: &[u8]) {
        let (start, length) = (self.start as usize + 1, self.key_end - self.start - 2);
        self.prefix = match text[start..].first_chunk() {
            Some(&bytes) => u64::from_be_bytes(bytes) & !u64::MAX.unbounded_shr(length.min(8) * 8),
            None => {
                self.inside(text).iter().zip((0..8).rev()).map(|(&byte, place)| u64::from(byte) << (8 * place)).sum()
            }
        };
    }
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
    for member in &mut *members {
        member.load_prefix(text);
    }
    sort_by(text, members, |a, b| a.prefix.cmp(&b.prefix).then_with(|| a.inside(text).cmp(b.inside(text))))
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
