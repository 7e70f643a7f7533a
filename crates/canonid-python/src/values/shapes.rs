//! Remembers each set of dict keys, sorted and escaped, since records repeat their keys.

use std::rc::Rc;

use canonid::{Profile, Result, Shape, Text};

use crate::cpython::Raw;

const SLOTS: usize = 1024;
/// When there are more key sets than slots, replacing one at every miss would only churn.
const MISSES_PER_EVICTION: usize = 17;
/// Larger shapes are not kept, which bounds the cache's memory.
const KEPT_BYTES: usize = 24 << 10;

pub type Entry<'py> = (Raw<'py>, Raw<'py>);

pub struct Shapes {
    slots: [(u64, Option<Rc<Shape>>); SLOTS],
    /// The last shape that was not kept. Its memory is in the cache, unlike a slot's.
    scratch: Option<Rc<Shape>>,
    misses: usize,
}

impl Default for Shapes {
    fn default() -> Self {
        Self { slots: [const { (0, None) }; SLOTS], scratch: None, misses: 0 }
    }
}

/// Folds one more key into the hash that picks a slot.
#[inline(always)]
pub fn mix(hash: u64, key: Raw) -> u64 {
    hash.rotate_left(7).wrapping_add(key.cached_hash())
}

impl Shapes {
    /// The shape of `keys`, which are all strings. The hash only picks the slot: every key
    /// is compared on every hit.
    #[inline(always)]
    pub fn get<'py>(
        &mut self,
        profile: Profile,
        hash: u64,
        keys: impl ExactSizeIterator<Item = Raw<'py>> + Clone,
    ) -> Result<Rc<Shape>> {
        let hash = hash.wrapping_add(profile as u64);
        let first = hash as usize % SLOTS;
        let slot = if self.slots[first].0 == hash { first } else { first ^ 1 };
        if let (found, Some(shape)) = &self.slots[slot]
            && *found == hash
            && shape.len() == keys.len()
            && shape.profile() == profile
            && has_keys(shape, keys.clone())
        {
            return Ok(shape.clone());
        }
        self.replace(profile, hash, keys)
    }

    #[inline(never)]
    fn replace<'py>(&mut self, profile: Profile, hash: u64, keys: impl Iterator<Item = Raw<'py>>) -> Result<Rc<Shape>> {
        // An enclosing dict may still be using the scratch shape.
        let mut shape = self.scratch.take().filter(|old| Rc::strong_count(old) == 1).unwrap_or_default();
        Rc::make_mut(&mut shape).rebuild(profile, keys.map(|key| key.text().unwrap_or(Text::Utf8(""))))?;
        if shape.capacity() > KEPT_BYTES {
            return Ok(shape);
        }
        self.misses += 1;
        let first = hash as usize % SLOTS;
        let free = [first, first ^ 1].into_iter().find(|&slot| self.slots[slot].1.is_none());
        let due =
            self.misses.is_multiple_of(MISSES_PER_EVICTION).then_some(first ^ (self.misses / MISSES_PER_EVICTION % 2));
        self.scratch = match free.or(due) {
            Some(slot) => std::mem::replace(&mut self.slots[slot], (hash, Some(shape.clone()))).1,
            None => Some(shape.clone()),
        };
        Ok(shape)
    }
}

#[inline(always)]
fn has_keys<'py>(shape: &Shape, keys: impl Iterator<Item = Raw<'py>>) -> bool {
    for (index, (key, short)) in keys.zip(shape.short_keys()).enumerate() {
        let is_short_match = key.ascii_ending().is_some_and(|(length, ending)| short.matches(length, ending));
        if !is_short_match && !key.text().is_some_and(|key| shape.has_key(index, key)) {
            return false;
        }
    }
    true
}
