//! Canonical text whose members are still in the order of the input, and the route through it that
//! puts them in order.
//!
//! The text is cut before each member and after an object's last. Closing an object only says where
//! to go on from each of its cuts, so every byte is moved once, however deep it lies.

use super::{
    KEPT_BYTES, Writer,
    order::{self, Member},
};
use crate::{
    MAX_DEPTH, MAX_TEXT_BYTES, Profile,
    simd::{Job, Kernel},
};

/// What one step of the scanner may write.
const ROOM: usize = 80;
pub(crate) type Room = [u8; ROOM];
/// Up to this many keys are ordered by counting the lower ones, which takes no branch.
const MOST_RANKED: usize = 64;
/// Long text is handed over in pieces, so that it can be hashed as it goes.
const PIECE: usize = 64 << 10;

#[derive(Clone, Copy, Default)]
struct Cut {
    at: u32,
    /// The cut to go on from, when the text up to this one has been read.
    next: u32,
}

#[derive(Clone, Copy, Default)]
struct Key {
    cut: u32,
    /// Just past the closing quote.
    end: u32,
}

/// How much of a draft is in use. It is apart from the memory so that it can stay in registers.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub length: u32,
    /// The members of all open objects.
    pub keys: u32,
    /// The first cut is the start of the text.
    cuts: u32,
}

impl Extent {
    pub const EMPTY: Self = Self { length: 0, keys: 0, cuts: 1 };
}

/// Every list is longer than what is in use, so that it can be written and read in whole vectors.
pub(crate) struct Draft {
    text: Vec<u8>,
    cuts: Vec<Cut>,
    keys: Vec<Key>,
    /// Each key's [`order::prefix`], moved to the signed range.
    prefixes: Vec<i64>,
    /// Keys below this one may not sort as their bytes do.
    unusual_keys: u32,
    keeps_property_order: bool,
    /// For each open container, what the scanner knew of the one around it.
    pub outer_keys: [u32; MAX_DEPTH],
    members: Vec<Member>,
    spelling: Vec<u8>,
}

impl Default for Draft {
    fn default() -> Self {
        let (text, cuts, keys, prefixes, members, spelling) = Default::default();
        Self {
            text,
            cuts,
            keys,
            prefixes,
            unusual_keys: 0,
            keeps_property_order: false,
            outer_keys: [0; _],
            members,
            spelling,
        }
    }
}

/// Makes `list` reach past `index`. It grows by a share, and touches no memory beyond.
#[cold]
#[inline(never)]
fn lengthen<T: Clone + Default>(list: &mut Vec<T>, index: usize) {
    list.resize(index + (index / 8).clamp(2 * ROOM, PIECE), T::default());
}

/// `N` elements of `list` from `index` on.
#[inline(always)]
fn slots<T: Clone + Default, const N: usize>(list: &mut Vec<T>, index: u32) -> &mut [T; N] {
    let (start, end) = (index as usize, index as usize + N);
    while end > list.len() {
        lengthen(list, end);
    }
    list[start..end].as_mut_array().expect("the range has that length")
}

impl Draft {
    pub fn capacity(&self) -> usize {
        self.text.capacity() + 8 * (self.cuts.capacity() + 2 * self.keys.capacity() + 3 * self.members.capacity())
    }

    /// Room to write at `at`, unless the text would be too long.
    #[inline(always)]
    pub fn room(&mut self, at: u32) -> Option<&mut Room> {
        while at as usize + ROOM > self.text.len() {
            self.lengthen_text(at as usize + ROOM)?;
        }
        Some(slots(&mut self.text, at))
    }

    #[cold]
    #[inline(never)]
    fn lengthen_text(&mut self, length: usize) -> Option<()> {
        (length <= MAX_TEXT_BYTES + 2 * ROOM).then(|| lengthen(&mut self.text, length))
    }

    /// Writes at `at` what `spell` appends to a vector, and returns its length.
    pub fn put(&mut self, at: u32, spell: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<usize> {
        self.spelling.clear();
        spell(&mut self.spelling)?;
        let end = at + self.spelling.len() as u32;
        self.room(end)?;
        self.text[at as usize..end as usize].copy_from_slice(&self.spelling);
        Some(self.spelling.len())
    }

    #[inline(always)]
    fn cut(&mut self, extent: &mut Extent, at: u32) -> u32 {
        *slots(&mut self.cuts, extent.cuts) = [Cut { at, next: extent.cuts }];
        extent.cuts += 1;
        extent.cuts - 1
    }

    /// Notes the key from `start` to `end`, quotes included.
    #[inline(always)]
    pub fn key(&mut self, extent: &mut Extent, start: u32, end: u32, prefix: u64) {
        *slots(&mut self.keys, extent.keys) = [Key { cut: self.cut(extent, start), end }];
        slots::<_, 8>(&mut self.prefixes, extent.keys)[0] = prefix as i64 ^ i64::MIN;
        extent.keys += 1;
    }

    /// The same for a key that may hold any character, and returns its prefix.
    #[inline(always)]
    pub fn any_key(&mut self, extent: &mut Extent, start: u32, end: u32) -> u64 {
        let (inside, length) = (&self.text[start as usize + 1..], (end - start - 2) as usize);
        if inside[..length].iter().fold(false, |found, &byte| found | (byte == b'\\') | (byte >= 0xF0)) {
            self.unusual_keys = extent.keys + 1;
        }
        let prefix = order::prefix(inside, length);
        self.key(extent, start, end, prefix);
        prefix
    }

    /// Closes the object whose keys start at `first`, and writes a comma that the caller must count.
    /// It fails if a key occurs twice.
    #[inline(always)]
    pub fn close(&mut self, kernel: impl Kernel, extent: &mut Extent, first: u32, profile: Profile) -> Option<()> {
        self.room(extent.length)?[0] = b',';
        let end_cut = self.cut(extent, extent.length);
        *slots(&mut self.keys, extent.keys) = [Key { cut: end_cut, end: 0 }];
        let (first, count) = (first as usize, (std::mem::replace(&mut extent.keys, first) - first) as usize);
        let has_moved = kernel.run_apart(Order { draft: self, first, count, profile })?;
        let first_cut = self.keys[first].cut;
        if !has_moved && (end_cut - first_cut) as usize == count {
            extent.cuts = first_cut;
        }
        Some(())
    }

    /// Fills `sorted` with the indices of the keys, in order.
    #[inline(always)]
    fn rank(&mut self, kernel: impl Kernel, first: usize, count: usize, sorted: &mut [u8; MOST_RANKED]) -> Option<()> {
        let mut compared_bytes = 8;
        loop {
            let (prefixes, mut taken) = (&self.prefixes[first..], 0u64);
            for (group, these) in prefixes.as_chunks().0[..count.div_ceil(8)].iter().enumerate() {
                let ranks = kernel.count_lower(these, &prefixes[..count]);
                for (index, rank) in (8 * group..count).zip(ranks) {
                    sorted[rank as usize % MOST_RANKED] = index as u8;
                    taken |= 1 << (rank % 64);
                }
            }
            if taken.count_ones() as usize == count {
                return Some(());
            }
            self.next_prefixes(kernel, first, count, compared_bytes)?;
            compared_bytes += 7;
        }
    }

    /// Where prefixes tie, each becomes its rank so far and its key's next seven bytes. It fails if no key has more.
    #[inline(always)]
    fn next_prefixes(&mut self, kernel: impl Kernel, first: usize, count: usize, compared_bytes: usize) -> Option<()> {
        let (prefixes, mut ranks, mut more) = (&mut self.prefixes[first..], [[0; 8]; MOST_RANKED / 8], 0);
        for (ranks, these) in ranks.iter_mut().zip(&prefixes.as_chunks().0[..count.div_ceil(8)]) {
            *ranks = kernel.count_lower(these, &prefixes[..count]);
        }
        for ((prefix, rank), key) in prefixes[..count].iter_mut().zip(ranks.as_flattened()).zip(&self.keys[first..]) {
            let end = key.end as usize - 1;
            let start = end.min(self.cuts[key.cut as usize].at as usize + 1 + compared_bytes);
            *prefix = rank << 56 | (order::prefix(&self.text[start..], end - start) >> 8) as i64;
            more |= end - start;
        }
        (more != 0).then_some(())
    }

    /// Orders and routes any keys.
    #[inline(never)]
    fn sort(&mut self, first: usize, count: usize, profile: Profile, may_keep_order: bool) -> Option<bool> {
        let mut members = std::mem::take(&mut self.members);
        members.clear();
        members.extend(
            self.keys[first..first + count]
                .iter()
                .enumerate()
                .map(|(index, key)| Member::new(self.cuts[key.cut as usize].at as usize, key.end as usize, index)),
        );
        let has_escapes = self.unusual_keys as usize > first
            && members.iter().any(|member| member.key(&self.text).as_bytes().contains(&b'\\'));
        self.unusual_keys = self.unusual_keys.min(first as u32);
        order::sort(&self.text, &mut members, has_escapes, profile).ok()?;
        let has_moved = if may_keep_order && order::are_schemas(&self.text, &members) {
            self.route(first, 0..count)
        } else {
            self.route(first, members.iter().map(|member| member.payload as usize))
        };
        self.members = members;
        Some(has_moved)
    }

    /// Leads through an object's members in the given order, and says whether that is a new one.
    #[inline(always)]
    fn route(&mut self, first: usize, sorted: impl ExactSizeIterator<Item = usize>) -> bool {
        let (keys, cuts) = (&self.keys[first..first + sorted.len() + 1], &mut self.cuts[..]);
        let (mut reached, mut has_moved) = (keys[0].cut, false);
        for index in sorted {
            has_moved |= reached != keys[index].cut;
            cuts[reached as usize].next = keys[index].cut;
            reached = keys[index + 1].cut;
        }
        let last = &mut cuts[reached as usize];
        last.next = keys[keys.len() - 1].cut;
        self.text[last.at as usize - 1] = b'}';
        has_moved
    }
}

/// Routes an object's members, and says whether any moved.
struct Order<'a> {
    draft: &'a mut Draft,
    first: usize,
    count: usize,
    profile: Profile,
}

impl Job for Order<'_> {
    type Output = Option<bool>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Option<bool> {
        let Self { draft, first, count, profile } = self;
        let may_keep_order = draft.keeps_property_order
            && order::follows_properties_key(&draft.text[..draft.cuts[draft.keys[first].cut as usize].at as usize - 1]);
        if count > MOST_RANKED || draft.unusual_keys as usize > first || may_keep_order {
            return draft.sort(first, count, profile, may_keep_order);
        }
        Some(match draft.prefixes[first..first + count] {
            [_] => draft.route(first, 0..1),
            [a, b] if a != b => draft.route(first, [usize::from(a > b), usize::from(a < b)].into_iter()),
            [a, b, c] if a != b && b != c && a != c => {
                let (mut sorted, [ab, ac, bc]) = ([0; 4], [a > b, a > c, b > c].map(usize::from));
                (sorted[ab + ac], sorted[1 - ab + bc], sorted[2 - ac - bc]) = (0, 1, 2);
                draft.route(first, sorted[..3].iter().copied())
            }
            _ => {
                let mut sorted = [0; MOST_RANKED];
                draft.rank(kernel, first, count, &mut sorted)?;
                draft.route(first, sorted[..count].iter().map(|&index| index.into()))
            }
        })
    }
}

impl Writer {
    /// How many levels the next value may have, unless it cannot be drafted.
    #[inline(always)]
    pub(crate) fn begin_draft(&mut self) -> Option<usize> {
        (self.draft.unusual_keys, self.draft.keeps_property_order) = (0, self.keeps_property_order);
        (!self.follows_properties_key()).then_some(self.output.depth_limit.saturating_sub(self.depth))
    }

    /// Gives a draft up. Only if it was the whole value can parts of it have been written.
    #[cold]
    pub(crate) fn drop_draft(&mut self, was_whole_value: bool) {
        if self.draft.capacity() > KEPT_BYTES {
            self.draft = Draft::default();
        }
        if was_whole_value {
            self.start_again();
        }
    }

    /// Writes the draft's text in order. No object in it may be open.
    #[inline(always)]
    pub(crate) fn write_draft(&mut self, kernel: impl Kernel, mut extent: Extent) -> Option<()> {
        let length = extent.length;
        let last = self.draft.cut(&mut extent, length);
        let mut from = 0;
        while from != last {
            let [Cut { at: start, .. }, Cut { at: end, next }] = *self.draft.cuts[from as usize..].first_chunk()?;
            let (mut start, end) = (start as usize, end as usize);
            while end - start > PIECE {
                self.out.extend_from_slice(&self.draft.text[start..start + PIECE]);
                self.checkpoint().ok()?;
                start += PIECE;
            }
            kernel.copy(&self.draft.text, start, end, &mut self.out);
            self.checkpoint().ok()?;
            from = next;
        }
        Some(())
    }
}
