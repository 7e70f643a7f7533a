//! What each character adds to the words, worked out the first time that it is met.

use std::sync::atomic::{AtomicU64, Ordering};

use icu_normalizer::DecomposingNormalizer;
use icu_properties::props::GeneralCategoryGroup as Group;

use super::plain::{self, Class};

/// Only the pages that are used take memory. There is no lock, which another thread could hold during a fork.
static SPELLINGS: [AtomicU64; char::MAX as usize + 1] = [const { AtomicU64::new(0) }; char::MAX as usize + 1];

const MOST_BYTES: usize = 7;
const LENGTH: u8 = 0b111;
const STARTS_RUN: u8 = 1 << 3;
const ENDS_IN_RUN: u8 = 1 << 4;
const IS_INVISIBLE: u8 = 1 << 5;
const NEEDS_NORMALIZER: u8 = 1 << 6;
const IS_KNOWN: u8 = 1 << 7;

/// Flags in the lowest byte, and above them the character's own words, each after a space.
#[derive(Clone, Copy)]
pub(super) struct Spelling(u64);

impl Spelling {
    #[inline(always)]
    pub fn of(point: u32) -> Self {
        match SPELLINGS.get(point as usize).map(|known| known.load(Ordering::Relaxed)) {
            None | Some(0) => Self::work_out(char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)),
            Some(known) => Self(known),
        }
    }

    #[cold]
    fn work_out(character: char) -> Self {
        let text = character.to_string();
        let words: String = plain::plain_words(&text).iter().flat_map(|word| [" ", word]).collect();
        let classes: Vec<_> =
            plain::fold(&text).chars().map(plain::class).filter(|&class| class != Class::Invisible).collect();
        let mut bytes = [IS_KNOWN, 0, 0, 0, 0, 0, 0, 0];
        if words.len() <= MOST_BYTES {
            bytes[0] |= words.len() as u8;
            bytes[1..][..words.len()].copy_from_slice(words.as_bytes());
        }
        for (flag, holds) in [
            (STARTS_RUN, classes.first() == Some(&Class::Run)),
            (ENDS_IN_RUN, classes.last() == Some(&Class::Run)),
            (IS_INVISIBLE, classes.is_empty()),
            (NEEDS_NORMALIZER, words.len() > MOST_BYTES || may_join_backward(&text)),
        ] {
            bytes[0] |= if holds { flag } else { 0 };
        }
        let spelling = u64::from_le_bytes(bytes);
        SPELLINGS[character as usize].store(spelling, Ordering::Relaxed);
        Self(spelling)
    }

    #[inline(always)]
    fn has(self, flag: u8) -> bool {
        self.0 as u8 & flag != 0
    }

    /// Whether the spelling holds only in text that is in NFKC already.
    #[inline(always)]
    pub fn needs_normalizer(self) -> bool {
        self.has(NEEDS_NORMALIZER)
    }

    /// Writes eight bytes, and returns how many of them count.
    #[inline(always)]
    pub fn write(self, is_in_run: &mut bool, out: &mut [u8]) -> usize {
        let joins = usize::from(*is_in_run & self.has(STARTS_RUN));
        out[..8].copy_from_slice(&(self.0 >> (8 + 8 * joins)).to_le_bytes());
        *is_in_run = self.has(ENDS_IN_RUN) | (*is_in_run & self.has(IS_INVISIBLE));
        usize::from(self.0 as u8 & LENGTH) - joins
    }
}

/// Whether normalising could reorder a character with the one before it, or compose the two.
pub(crate) fn may_join_backward(character: &str) -> bool {
    DecomposingNormalizer::new_nfkd().normalize(character).starts_with(|first| {
        // Hangul's vowels and final consonants, and a vowel sign of Kirat Rai, compose though they are letters.
        plain::is_in(Group::Mark, first) || matches!(first, '\u{1160}'..='\u{11ff}' | '\u{16d67}')
    })
}
