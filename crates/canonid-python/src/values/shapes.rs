//! Remembers each set of dict keys, sorted and escaped, since records repeat their keys.

use std::rc::Rc;

use canonid::{Profile, Result, Shape, Text};

use crate::cpython::Raw;

const SLOTS: usize = 1024;
/// When there are more key sets than slots, replacing one at every miss would only churn.
const MISSES_PER_EVICTION: usize = 17;
/// Larger shapes are not kept, which bounds the cache's memory.
const KEPT_BYTES: usize = 8 << 10;

pub type Entry<'py> = (Raw<'py>, Raw<'py>);

pub struct Shapes {
    slots: [Slot; SLOTS],
    /// The last shape that was not kept. Its memory is in the cache, unlike a slot's.
    scratch: Option<Rc<Shape>>,
    misses: usize,
}

#[derive(Default)]
struct Slot {
    hash: u64,
    shape: Option<Rc<Shape>>,
    /// One for each of the shape's keys, in the given order.
    short_keys: Box<[ShortKey]>,
}

/// An ASCII key of up to sixteen bytes, in a form that is compared without a branch on its length.
struct ShortKey {
    /// The key at the end of sixteen bytes, and which bits of those it fills.
    bytes: u128,
    mask: u128,
    /// Too large for any text, if the key is of another kind.
    length: usize,
}

impl ShortKey {
    fn new(key: Raw) -> Self {
        let (length, ending) = key.ascii_ending().filter(|(length, _)| *length <= 16).unwrap_or((usize::MAX, 0));
        let mask = u128::MAX.unbounded_shl(128 - 8 * length.min(16) as u32);
        Self { bytes: ending & mask, mask, length }
    }

    /// False may also mean that the key is of another kind.
    #[inline(always)]
    fn is(&self, key: Raw) -> bool {
        key.ascii_ending().is_some_and(|(length, ending)| (length == self.length) & (ending & self.mask == self.bytes))
    }
}

/// Folds one more key into the hash that picks a slot.
#[inline(always)]
pub fn mix(hash: u64, key: Raw) -> u64 {
    hash.rotate_left(7).wrapping_add(key.cached_hash())
}

impl Shapes {
    /// Out of line, or every caller would set aside stack for the slots.
    #[inline(never)]
    pub fn new() -> Box<Self> {
        Box::new(Self { slots: std::array::from_fn(|_| Slot::default()), scratch: None, misses: 0 })
    }

    /// The shape of `keys`, which are all strings. The hash only picks the slot: every key is
    /// compared on every hit.
    #[inline(always)]
    pub fn get<'py>(
        &mut self,
        profile: Profile,
        hash: u64,
        keys: impl ExactSizeIterator<Item = Raw<'py>> + Clone,
    ) -> Result<Rc<Shape>> {
        let hash = hash.wrapping_add(profile as u64);
        let first = hash as usize % SLOTS;
        let slot = &self.slots[if self.slots[first].hash == hash { first } else { first ^ 1 }];
        if let Some(shape) = &slot.shape
            && slot.hash == hash
            && slot.short_keys.len() == keys.len()
            && shape.profile() == profile
            && has_keys(shape, &slot.short_keys, keys.clone())
        {
            return Ok(shape.clone());
        }
        self.replace(profile, hash, keys)
    }

    #[inline(never)]
    fn replace<'py>(
        &mut self,
        profile: Profile,
        hash: u64,
        keys: impl Iterator<Item = Raw<'py>> + Clone,
    ) -> Result<Rc<Shape>> {
        // An enclosing dict may still be using the scratch shape.
        let mut shape = self.scratch.take().filter(|old| Rc::strong_count(old) == 1).unwrap_or_default();
        Rc::make_mut(&mut shape).rebuild(profile, keys.clone().map(|key| key.text().unwrap_or(Text::Utf8(""))))?;
        if shape.capacity() > KEPT_BYTES {
            return Ok(shape);
        }
        self.misses += 1;
        let first = hash as usize % SLOTS;
        let free = [first, first ^ 1].into_iter().find(|&slot| self.slots[slot].shape.is_none());
        let due =
            self.misses.is_multiple_of(MISSES_PER_EVICTION).then_some(first ^ (self.misses / MISSES_PER_EVICTION % 2));
        self.scratch = match free.or(due) {
            Some(slot) => {
                let kept = Slot { hash, shape: Some(shape.clone()), short_keys: keys.map(ShortKey::new).collect() };
                std::mem::replace(&mut self.slots[slot], kept).shape
            }
            None => Some(shape.clone()),
        };
        Ok(shape)
    }
}

#[inline(always)]
fn has_keys<'py>(shape: &Shape, short_keys: &[ShortKey], keys: impl Iterator<Item = Raw<'py>>) -> bool {
    for (index, (key, short)) in keys.zip(short_keys).enumerate() {
        if !short.is(key) && !key.text().is_some_and(|key| shape.has_key(index, key)) {
            return false;
        }
    }
    true
}
