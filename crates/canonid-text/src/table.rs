//! Finds numbered things by their hash. A general hash table cannot fetch a slot ahead of its use,
//! and here that cache miss costs more than the rest of a lookup.

use crate::memory::prefetch;

const NUMBER: u64 = u32::MAX as u64;
const EMPTY: u64 = 0;
const FEWEST_SLOTS: usize = 16;
/// A smaller table is kept sparse: that costs little memory, and makes fewer branches go wrong.
const FEWEST_DENSE_SLOTS: usize = 1 << 15;

/// Holds the upper half of each thing's hash and its number. The caller compares the things.
pub(crate) struct Table {
    /// The hash above, and the number plus one below.
    slots: Vec<u64>,
    shift: u32,
    length: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self::with_room(0)
    }
}

impl Table {
    pub fn with_room(things: usize) -> Self {
        let mut table = Self { slots: Vec::new(), shift: 0, length: 0 };
        table.reset(things);
        table
    }

    /// Empties the table, in time that depends only on how many things are to come.
    pub fn reset(&mut self, things: usize) {
        self.set_slots((things * 2).max(FEWEST_DENSE_SLOTS.min(things * 4)));
    }

    fn set_slots(&mut self, least: usize) {
        let slots = least.clamp(FEWEST_SLOTS, 1 << 32).next_power_of_two();
        self.slots.clear();
        self.slots.resize(slots, EMPTY);
        (self.shift, self.length) = (u64::BITS - slots.ilog2(), 0);
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.slots)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        prefetch(&self.slots, (hash >> self.shift) as usize);
    }

    /// The thing's number, or else the empty slot where it belongs.
    #[inline(always)]
    fn probe(&self, hash: u64, mut is_it: impl FnMut(u32) -> bool) -> Result<u32, usize> {
        let mut at = (hash >> self.shift) as usize;
        loop {
            match self.slots[at] {
                EMPTY => return Err(at),
                slot if (slot ^ hash) <= NUMBER && is_it(slot as u32 - 1) => return Ok(slot as u32 - 1),
                _ => at = (at + 1) & (self.slots.len() - 1),
            }
        }
    }

    #[inline(always)]
    pub fn find(&self, hash: u64, is_it: impl FnMut(u32) -> bool) -> Option<u32> {
        self.probe(hash, is_it).ok()
    }

    /// The number that [`Self::find`] will most likely give, so that the thing can be fetched ahead too.
    #[inline(always)]
    pub fn guess(&self, hash: u64) -> Option<u32> {
        self.find(hash, |_| true)
    }

    /// A rougher guess, without a branch.
    #[inline(always)]
    pub fn first_number(&self, hash: u64) -> u32 {
        (self.slots[(hash >> self.shift) as usize] as u32).wrapping_sub(1)
    }

    /// The thing's number if it is known. If not, it gets `number`, which must be below `u32::MAX`.
    #[inline(always)]
    pub fn find_or_add(&mut self, hash: u64, number: u32, is_it: impl FnMut(u32) -> bool) -> Option<u32> {
        let at = match self.probe(hash, is_it) {
            Ok(known) => return Some(known),
            Err(at) => at,
        };
        self.slots[at] = hash & !NUMBER | u64::from(number + 1);
        self.length += 1;
        if self.length > self.slots.len() / 4 * if self.slots.len() < FEWEST_DENSE_SLOTS { 1 } else { 3 } {
            self.grow();
        }
        None
    }

    #[cold]
    fn grow(&mut self) {
        let (old, length) = (std::mem::take(&mut self.slots), self.length);
        self.set_slots(2 * old.len());
        self.length = length;
        for slot in old.into_iter().filter(|&slot| slot != EMPTY) {
            if let Err(at) = self.probe(slot, |_| false) {
                self.slots[at] = slot;
            }
        }
    }
}

/// A list of values for each number.
pub(crate) struct Lists<T> {
    starts: Vec<u32>,
    values: Vec<T>,
}

impl<T: Copy + Default> Lists<T> {
    /// Each list keeps the order in which its values come.
    pub fn new(count: usize, pairs: impl Iterator<Item = (u32, T)> + Clone) -> Self {
        let mut starts = vec![0u32; count + 2];
        pairs.clone().for_each(|(number, _)| starts[number as usize + 2] += 1);
        (1..starts.len()).for_each(|at| starts[at] += starts[at - 1]);
        let mut values = vec![T::default(); starts[count + 1] as usize];
        for (number, value) in pairs {
            let next = &mut starts[number as usize + 1];
            values[*next as usize] = value;
            *next += 1;
        }
        Self { starts, values }
    }

    #[inline]
    pub fn prefetch_start(&self, number: u32) {
        prefetch(&self.starts, number as usize);
    }

    #[inline]
    pub fn prefetch_values(&self, number: u32) {
        prefetch(&self.values, self.starts[number as usize] as usize);
    }

    #[inline]
    pub fn of(&self, number: u32) -> &[T] {
        &self.values[self.starts[number as usize] as usize..self.starts[number as usize + 1] as usize]
    }
}
