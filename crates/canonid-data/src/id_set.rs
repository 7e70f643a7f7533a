//! A set of whole IDs that numbers them in order of arrival.
//!
//! A general hash table would hold the IDs in its slots, and twice while it grows. Here they lie in
//! one list, and a slot holds 32 bits of an ID's hash and its number. Slots can also be fetched
//! ahead, which hides the cache miss that otherwise costs more than hashing a small row.

use std::hash::{BuildHasher, RandomState};

use canonid::Id;

use crate::{Error, Result};

const FIRST_BITS: u32 = 8;
const EMPTY: u64 = 0;
const NUMBER: u64 = u32::MAX as u64;
/// How many slots are fetched at once.
const WINDOW: usize = 32;

pub(crate) struct IdSet {
    ids: Vec<Id>,
    /// The hash above, and the number plus one below.
    slots: Vec<u64>,
    bits: u32,
    /// Random, so that rows cannot be made up to crowd one run of slots.
    multiplier: u64,
}

impl Default for IdSet {
    fn default() -> Self {
        let multiplier = RandomState::new().hash_one(()) | 1;
        Self { ids: Vec::new(), slots: vec![EMPTY; 1 << FIRST_BITS], bits: FIRST_BITS, multiplier }
    }
}

impl IdSet {
    #[inline]
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    #[inline]
    fn hash(&self, id: &Id) -> u64 {
        u64::from_le_bytes(id.as_bytes().as_chunks().0[0]).wrapping_mul(self.multiplier) & !NUMBER
    }

    #[inline]
    fn home(&self, hash: u64) -> usize {
        (hash >> (u64::BITS - self.bits)) as usize
    }

    /// Call this before looking up `ids[index]`, when going through a list.
    #[inline]
    pub fn fetch_ahead(&self, ids: &[Id], index: usize) {
        if index.is_multiple_of(WINDOW) {
            // These loads depend on nothing, so the processor has them all under way at once.
            let window = ids[index..].iter().take(WINDOW);
            std::hint::black_box(window.fold(0, |sum, id| sum ^ self.slots[self.home(self.hash(id))]));
        }
    }

    /// The ID's number, or else the empty slot where it belongs.
    #[inline]
    fn probe(&self, id: &Id) -> Result<usize, usize> {
        let hash = self.hash(id);
        let mut at = self.home(hash);
        loop {
            match self.slots[at] {
                EMPTY => return Err(at),
                slot if slot & !NUMBER == hash && self.ids[(slot & NUMBER) as usize - 1] == *id => {
                    return Ok((slot & NUMBER) as usize - 1);
                }
                _ => at = (at + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[inline]
    pub fn find(&self, id: &Id) -> Option<usize> {
        self.probe(id).ok()
    }

    /// Returns the number of the ID if it was there already.
    #[inline]
    pub fn insert(&mut self, id: &Id) -> Result<Option<usize>> {
        if self.ids.len() == self.ids.capacity() || self.ids.len() >= self.slots.len() / 4 * 3 {
            self.grow()?;
        }
        Ok(self
            .probe(id)
            .map_err(|at| {
                self.ids.push(*id);
                self.slots[at] = self.hash(id) | self.ids.len() as u64;
            })
            .ok())
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        reserve(&mut self.ids, 1)?;
        if self.ids.len() < self.slots.len() / 4 * 3 {
            return Ok(());
        }
        if self.bits == u32::BITS {
            return Err(Error::Refused("there are more than 3 billion distinct rows; work on them in parts".into()));
        }
        let (mut slots, size) = (Vec::new(), self.slots.len() * 2);
        reserve(&mut slots, size)?;
        slots.resize(size, EMPTY);
        self.bits += 1;
        // A home is the top of the hash, so both tables are walked in order.
        for slot in std::mem::replace(&mut self.slots, slots).into_iter().filter(|&slot| slot != EMPTY) {
            let mut at = self.home(slot);
            while self.slots[at] != EMPTY {
                at = (at + 1) & (size - 1);
            }
            self.slots[at] = slot;
        }
        Ok(())
    }
}

/// Makes room in a list that grows with the input, with an error rather than an abort if there is none.
pub(crate) fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    if list.capacity() - list.len() >= more {
        return Ok(());
    }
    list.try_reserve_exact(more.max(list.len() / 4).max(64))
        .map_err(|_| Error::Refused("out of memory for the IDs of the rows; work on them in parts".into()))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn agrees_with_a_hash_map() {
        let (mut set, mut plain) = (IdSet::default(), HashMap::new());
        for n in 0..50_000u32 {
            let mut bytes = *Id::sha256(&(n * 7 % 9_001).to_le_bytes()).as_bytes();
            // IDs that differ only in their last byte share a hash.
            bytes[31] = (n % 3) as u8;
            let (id, next) = (Id::from_bytes(bytes), plain.len());
            assert_eq!(set.find(&id), plain.get(&id).copied());
            assert_eq!(set.insert(&id).unwrap(), plain.get(&id).copied());
            plain.entry(id).or_insert(next);
        }
        assert_eq!(set.len(), plain.len());
    }
}
