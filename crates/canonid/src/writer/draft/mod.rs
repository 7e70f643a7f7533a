//! Canonical text whose members are still in the order of the input, and the route through it that
//! puts them in order.
//!
//! The text is cut before each member and after an object's last. Closing an object only says where
//! to go on from each of its cuts, so deep nesting does not copy the same bytes at each level.

mod route;

use std::iter;

use super::{KEPT_BYTES, Writer, order};
use crate::{MAX_DEPTH, MAX_TEXT_BYTES, Profile, memory, simd::Kernel};

/// What one step of the scanner may write.
const ROOM: usize = 80;
pub(crate) type Room = [u8; ROOM];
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
    /// See [`order::prefix`].
    prefix: u64,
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

/// The lists stay as long as they have ever been, and an [`Extent`] says how much of each counts.
pub(crate) struct Draft {
    text: Vec<u8>,
    cuts: Vec<Cut>,
    keys: Vec<Key>,
    /// Keys below this one may not sort as their bytes do.
    unusual_keys: u32,
    keeps_property_order: bool,
    /// For each open container, what the scanner knew of the one around it.
    pub outer_keys: [u32; MAX_DEPTH],
    orders: route::Orders,
    spelling: Vec<u8>,
}

impl Default for Draft {
    fn default() -> Self {
        let (text, cuts, keys, orders, spelling) = Default::default();
        Self { text, cuts, keys, unusual_keys: 0, keeps_property_order: false, outer_keys: [0; _], orders, spelling }
    }
}

/// Makes `list` reach past `index`, without touching much memory beyond.
#[cold]
#[inline(never)]
fn lengthen<T: Clone + Default>(list: &mut Vec<T>, index: usize) {
    list.resize(index + step(index), T::default());
}

fn step(index: usize) -> usize {
    (index / 8).clamp(2 * ROOM, PIECE)
}

#[inline(always)]
fn slot<T: Clone + Default>(list: &mut Vec<T>, index: u32) -> &mut T {
    // A loop tells the compiler that no second check is needed.
    while index as usize >= list.len() {
        lengthen(list, index as usize);
    }
    &mut list[index as usize]
}

impl Draft {
    pub fn capacity(&self) -> usize {
        self.text.capacity() + self.cuts.capacity() * size_of::<Cut>() + self.keys.capacity() * size_of::<Key>()
    }

    /// Room to write at `at`, unless the text would be too long for the limit or the memory.
    #[inline(always)]
    pub fn room(&mut self, at: u32) -> Option<&mut Room> {
        let (start, end) = (at as usize, at as usize + ROOM);
        while end > self.text.len() {
            std::hint::cold_path();
            self.lengthen_text(end)?;
        }
        self.text[start..end].as_mut_array()
    }

    #[cold]
    #[inline(never)]
    fn lengthen_text(&mut self, end: usize) -> Option<()> {
        (end <= MAX_TEXT_BYTES + 2 * ROOM).then_some(())?;
        memory::headroom(&mut self.cuts).and(memory::headroom(&mut self.keys)).ok()?;
        let more = end + step(end) - self.text.len();
        memory::reserve(&mut self.text, more).ok().map(|()| lengthen(&mut self.text, end))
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
        *slot(&mut self.cuts, extent.cuts) = Cut { at, next: extent.cuts };
        extent.cuts += 1;
        extent.cuts - 1
    }

    /// Notes the key from `start` to `end`, quotes included, which must sort as its bytes do.
    #[inline(always)]
    pub fn key(&mut self, extent: &mut Extent, start: u32, end: u32, prefix: u64) {
        *slot(&mut self.keys, extent.keys) = Key { prefix, cut: self.cut(extent, start), end };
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
        let (first_cut, end_cut) = (self.keys[first as usize].cut, self.cut(extent, extent.length));
        slot(&mut self.keys, extent.keys).cut = end_cut;
        let count = std::mem::replace(&mut extent.keys, first) - first;
        let has_moved = self.route(kernel, first as usize, count as usize, profile)?;
        // An object that is in order throughout needs no cuts.
        if !has_moved && end_cut - first_cut == count {
            extent.cuts = first_cut;
        }
        Some(())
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
        self.free_large_draft();
        if was_whole_value {
            self.start_again();
        }
    }

    /// Writes the draft's text in order. No object in it may be open.
    #[inline(always)]
    pub(crate) fn write_draft(&mut self, kernel: impl Kernel, mut extent: Extent) -> Option<()> {
        let length = extent.length;
        let (mut from, last) = (0, self.draft.cut(&mut extent, length) as usize);
        let mut next_range = |cuts: &[Cut]| {
            let [start, end] = *cuts.get(from..last + 1)?.first_chunk()?;
            from = end.next as usize;
            Some(start.at as usize..end.at as usize)
        };
        if length as usize <= PIECE {
            let Draft { text, cuts, .. } = &self.draft;
            kernel.gather(text, iter::from_fn(|| next_range(cuts)), length as usize, &mut self.out);
            return self.checkpoint().ok();
        }
        if self.is_keeping() {
            memory::reserve(&mut self.out, length as usize + ROOM).ok()?;
        }
        while let Some(range) = next_range(&self.draft.cuts) {
            for start in range.clone().step_by(PIECE) {
                let piece = start..range.end.min(start + PIECE);
                kernel.gather(&self.draft.text, iter::once(piece.clone()), piece.len(), &mut self.out);
                self.checkpoint().ok()?;
            }
        }
        // The caller is about to copy the text once more, and can have this memory for it.
        if self.is_keeping() {
            self.free_large_draft();
        }
        Some(())
    }

    fn free_large_draft(&mut self) {
        if self.draft.capacity() > KEPT_BYTES {
            (self.draft.text, self.draft.cuts, self.draft.keys) = Default::default();
        }
    }
}
