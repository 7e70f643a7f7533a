//! The fast scanner's steps over many numbers of an array. Each starts after a comma at the head of
//! `json`, writes into a draft from `at`, and says how far it came, which may be nowhere.

use super::number::{self, Canonical};
use crate::{
    simd::{Job, Kernel, Step, wide},
    writer::{digits::Decimal, draft::Draft},
};

/// A run ends here, so that a long array can be handed over as it grows.
const MOST_RUN_BYTES: usize = 16 << 10;

/// As many integers as the kernel takes, each with its comma.
pub(super) struct Integers<'a> {
    pub json: &'a [u8],
    pub draft: &'a mut Draft,
    pub at: u32,
}

impl Job for Integers<'_> {
    type Output = Option<Step>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Option<Step> {
        let mut done = Step::default();
        while let Some(window) = self.json[done.read..].first_chunk().filter(|_| done.read < MOST_RUN_BYTES) {
            let step =
                wide::copy_integers(kernel, window, self.draft.room(self.at + done.written as u32)?.first_chunk_mut()?);
            done += step;
            if step.read < 32 {
                break;
            }
        }
        Some(done)
    }
}

/// As many canonical floats as follow, each with its comma.
pub(super) struct Floats<'a, const RFC8785: bool> {
    pub json: &'a [u8],
    pub draft: &'a mut Draft,
    pub at: u32,
}

impl<const RFC8785: bool> Job for Floats<'_, RFC8785> {
    type Output = Option<Step>;

    #[inline(always)]
    fn run<K: Kernel>(self, kernel: K) -> Option<Step> {
        let Self { json, draft, at } = self;
        let (mut done, mut unproven, mut count) = (Step::default(), Unproven::default(), 0);
        // Each float is taken to have the separator that the first has.
        let (space, mask) = if json.starts_with(b" ") { (1, 0xFFFF) } else { (0, 0xFF) };
        let separator = u16::from_le_bytes(*b", ") & mask;
        while let Some(window) = json.get(done.read + space..).and_then(<[u8]>::first_chunk::<64>)
            && number::starts(window[0])
            && done.read < MOST_RUN_BYTES
        {
            let length = match number::canonical::<RFC8785>(kernel, window) {
                Canonical::Long(length, decimal) => {
                    unproven.set(count, decimal, done);
                    count += 1;
                    length
                }
                Canonical::Float(length) => length,
                _ => break,
            };
            if u16::from_le_bytes([window[length], window[length + 1]]) & mask != separator {
                break;
            }
            draft.room(at + done.written as u32)?[..32].copy_from_slice(&window[..32]);
            done += Step { read: space + length + 1, written: length + 1 };
            if count == Unproven::MOST
                && let Some(before) = unproven.first_in_doubt(std::mem::take(&mut count))
            {
                return Some(before);
            }
        }
        Some(unproven.first_in_doubt(count).unwrap_or(done))
    }
}

/// Long floats that have been copied on trust, laid out to be proved together.
#[derive(Default)]
struct Unproven {
    groups: [[i32; Self::MOST]; 3],
    last_digits: [i32; Self::MOST],
    scales: [f64; Self::MOST],
    /// How far the run had come before each.
    starts: [Step; Self::MOST],
}

impl Unproven {
    const MOST: usize = 16;

    #[inline(always)]
    fn set(&mut self, index: usize, decimal: Decimal, start: Step) {
        let (index, [firsts, highs, lows]) = (index % Self::MOST, &mut self.groups);
        [firsts[index], highs[index], lows[index]] = decimal.groups;
        (self.last_digits[index], self.scales[index], self.starts[index]) = (decimal.last_digit, decimal.scale, start);
    }

    #[inline(always)]
    fn first_in_doubt(&self, count: usize) -> Option<Step> {
        let (mut doubts, [firsts, highs, lows]) = ([0; Self::MOST], &self.groups);
        for (index, doubt) in doubts.iter_mut().enumerate() {
            let groups = [firsts[index], highs[index], lows[index]];
            *doubt = u8::from(
                !Decimal { groups, last_digit: self.last_digits[index], scale: self.scales[index] }.is_shortest(),
            );
        }
        self.starts[..count].get(u128::from_le_bytes(doubts).trailing_zeros() as usize / 8).copied()
    }
}
