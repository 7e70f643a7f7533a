//! Finding the order of a drafted object's members, and linking its cuts in that order.

use super::{Cut, Draft, Key};
use crate::{
    Profile,
    simd::{Job, Kernel},
    writer::order::{self, Member},
};

/// Up to this many keys are ordered by counting the lower ones, which takes no branch.
const MOST_RANKED: usize = 64;
const REMEMBERED: usize = 256;
/// A route through this many short members would wait for memory at each step, so they are moved instead.
const FEWEST_MOVED: usize = 4096;
const MOVED_MEMBER_BYTES: usize = 256;

/// For recent objects, the indices of their keys in order. Each is only a guess, and is checked
/// whenever it is used.
#[derive(Default)]
pub(super) struct Orders(Vec<Vec<u16>>);

impl Orders {
    #[inline(always)]
    fn guess(&self, keys: &[Key]) -> Option<impl Iterator<Item = usize> + Clone> {
        let order = self.0.get(slot(keys)).filter(|order| order.len() == keys.len())?;
        Some(order.iter().map(|&index| index.into()))
    }

    /// A list with a place for each key, to be filled.
    #[inline(always)]
    fn replace(&mut self, keys: &[Key]) -> &mut [u16] {
        self.0.resize(REMEMBERED, Vec::new());
        let order = &mut self.0[slot(keys)];
        order.resize(keys.len(), 0);
        order
    }
}

/// Where the order of objects with keys like these is remembered.
#[inline(always)]
fn slot(keys: &[Key]) -> usize {
    let mixed = keys[0].prefix.rotate_left(29) ^ keys[keys.len() - 1].prefix ^ keys.len() as u64;
    (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - REMEMBERED.ilog2())) as usize
}

/// Leads through the members in the given order, and says whether that is a new one. `keys` has one
/// more, with the cut at the object's end. It fails if `is_next` turns a key down, and may then be
/// tried again.
#[inline(always)]
fn link(
    (text, cuts): (&mut [u8], &mut [Cut]),
    keys: &[Key],
    sorted: impl Iterator<Item = usize>,
    mut is_next: impl FnMut(&Key) -> bool,
) -> Option<bool> {
    let (mut reached, mut moved) = (keys.first()?.cut, 0);
    for index in sorted {
        let (follower, key) = (keys.get(index + 1)?, keys.get(index).filter(|key| is_next(key))?);
        moved |= reached ^ key.cut;
        cuts[reached as usize].next = key.cut;
        reached = follower.cut;
    }
    let last = &mut cuts[reached as usize];
    last.next = keys.last()?.cut;
    text[last.at as usize - 1] = b'}';
    Some(moved != 0)
}

impl Draft {
    /// Routes the object with `count` keys from `first` on, and says whether the route leaves the order of the text.
    #[inline(always)]
    pub(super) fn route(&mut self, kernel: impl Kernel, first: usize, count: usize, profile: Profile) -> Option<bool> {
        if self.unusual_keys as usize > first || self.may_keep_order(first) {
            return self.sort(first, count, profile);
        }
        let (keys, mut previous) = (&self.keys[first..first + count + 1], 0);
        let is_next = |key: &Key| std::mem::replace(&mut previous, key.prefix) < key.prefix;
        if let Some(sorted) = self.orders.guess(&keys[..count])
            && let Some(has_moved) = link((&mut self.text, &mut self.cuts), keys, sorted, is_next)
        {
            return Some(has_moved);
        }
        kernel.run_apart(Rank { draft: self, first, count, profile })
    }

    /// Whether `order` sorts the keys, judged by their whole text where prefixes tie.
    #[inline(always)]
    fn is_sorted(&self, keys: &[Key], order: impl Iterator<Item = usize>) -> bool {
        let inside = |key: &Key| &self.text[self.start_of(key) + 1..key.end as usize - 1];
        let is_before = |a: &&Key, b: &&Key| a.prefix < b.prefix || a.prefix == b.prefix && inside(a) < inside(b);
        order.map(|index| &keys[index]).is_sorted_by(is_before)
    }

    #[inline(always)]
    fn may_keep_order(&self, first: usize) -> bool {
        self.keeps_property_order && order::follows_properties_key(&self.text[..self.start_of(&self.keys[first]) - 1])
    }

    #[inline(always)]
    fn start_of(&self, key: &Key) -> usize {
        self.cuts[key.cut as usize].at as usize
    }

    /// Routes an object with any keys.
    #[inline(never)]
    fn sort(&mut self, first: usize, count: usize, profile: Profile) -> Option<bool> {
        let keys = &self.keys[first..first + count + 1];
        let member = |(index, key): (usize, &Key)| Member::new(self.start_of(key), key.end as usize, index);
        let mut members = Vec::new();
        members.try_reserve_exact(count).ok()?;
        members.extend(keys[..count].iter().enumerate().map(member));
        let has_escapes = self.unusual_keys as usize > first
            && members.iter().any(|member| member.key(&self.text).as_bytes().contains(&b'\\'));
        self.unusual_keys = self.unusual_keys.min(first as u32);
        order::sort(&self.text, &mut members, has_escapes, profile).ok()?;
        if count < FEWEST_MOVED {
            let places = self.orders.replace(&keys[..count]).iter_mut();
            places.zip(&members).for_each(|(index, member)| *index = member.payload as u16);
        }
        if self.may_keep_order(first) && order::are_schemas(&self.text, &members) {
            members.sort_unstable_by_key(|member| member.start);
        }
        let (text, cuts) = (&mut self.text[..], &mut self.cuts[..]);
        let range_of =
            |from: usize, to: usize| cuts[keys[from].cut as usize].at as usize..cuts[keys[to].cut as usize].at as usize;
        let (whole, has_inner_cuts) = (range_of(0, count), (keys[count].cut - keys[0].cut) as usize != count);
        if count < FEWEST_MOVED || has_inner_cuts || whole.len() > count * MOVED_MEMBER_BYTES {
            return link((text, cuts), keys, members.iter().map(|member| member.payload as usize), |_| true);
        }
        // The cuts are consecutive, so each member's end is found without its key.
        let ends = &cuts[keys[0].cut as usize + 1..];
        members.iter_mut().for_each(|member| member.payload = ends[member.payload as usize].at);
        let mut moved = Vec::new();
        moved.try_reserve_exact(whole.len()).ok()?;
        members
            .iter()
            .for_each(|member| moved.extend_from_slice(&text[member.start as usize..member.payload as usize]));
        text[whole.clone()].copy_from_slice(&moved);
        text[whole.end - 1] = b'}';
        Some(false)
    }
}

/// Routes an object whose keys sort as their bytes do, and remembers its order.
struct Rank<'a> {
    draft: &'a mut Draft,
    first: usize,
    count: usize,
    profile: Profile,
}

impl Job for Rank<'_> {
    type Output = Option<bool>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Option<bool> {
        let Self { draft, first, count, profile } = self;
        let keys = &draft.keys[first..first + count + 1];
        if let Some(sorted) = draft.orders.guess(&keys[..count]).filter(|sorted| draft.is_sorted(keys, sorted.clone()))
        {
            return link((&mut draft.text, &mut draft.cuts), keys, sorted, |_| true);
        } else if count > MOST_RANKED {
            return draft.sort(first, count, profile);
        }
        let (mut prefixes, mut ranks) = ([0; MOST_RANKED], [[0; 8]; MOST_RANKED / 8]);
        for (prefix, key) in prefixes[..count].iter_mut().zip(keys) {
            // Vectors compare signed numbers.
            *prefix = key.prefix as i64 ^ i64::MIN;
        }
        for compared_bytes in (8..).step_by(7) {
            for (ranks, these) in ranks.iter_mut().zip(&prefixes.as_chunks().0[..count.div_ceil(8)]) {
                *ranks = kernel.count_lower(these, &prefixes[..count]);
            }
            let ranks = &ranks.as_flattened()[..count];
            // Keys that tie share the lowest of their ranks.
            if ranks.iter().sum::<i64>() as usize == count * (count - 1) / 2 {
                break;
            }
            // Each prefix becomes the rank so far and the key's next seven bytes.
            let mut bytes_left = 0;
            for ((prefix, rank), key) in prefixes.iter_mut().zip(ranks).zip(keys) {
                let end = key.end as usize - 1;
                let start = end.min(draft.start_of(key) + 1 + compared_bytes);
                *prefix = rank << 56 | (order::prefix(&draft.text[start..], end - start) >> 8) as i64;
                bytes_left |= end - start;
            }
            (bytes_left != 0).then_some(())?;
        }
        let order = draft.orders.replace(&keys[..count]);
        for (index, &rank) in ranks.as_flattened()[..count].iter().enumerate() {
            order[rank as usize] = index as u16;
        }
        link((&mut draft.text, &mut draft.cuts), keys, order.iter().map(|&index| index.into()), |_| true)
    }
}
