//! Hashes of words in a row. A hash only says where to look; the words themselves are compared.

#[cfg(target_arch = "x86_64")]
mod avx512;

use canonid::Backend;

use crate::bytes::above;

/// The words' own hashes are well mixed, so a factor that takes one cycle will do.
const BASE: u64 = 9;
const FACTORS: [u64; 3] = [0xFF51_AFD7_ED55_8CCD, 0xC4CE_B9FE_1A85_EC53, 0x9E37_79B9_7F4A_7C15];
/// Loads reach this far past a string, and stores this far past its words.
const SPARE_BYTES: usize = 128;
const SPARE_WORDS: usize = 34;
const SHORT_WORD_BYTES: usize = 16;
/// A piece of a long string, and what is made from it, fits a core's L2 cache.
const PIECE_BYTES: usize = if cfg!(test) { 24 } else { 16 << 10 };

/// For each half of a short word, what keeps the first so many bytes of the whole.
static FIRST_BYTES: [[u64; SHORT_WORD_BYTES + 1]; 2] = {
    let mut masks = [[0; SHORT_WORD_BYTES + 1]; 2];
    let mut length = 1;
    while length <= SHORT_WORD_BYTES {
        let mask = u128::MAX >> (8 * (SHORT_WORD_BYTES - length));
        (masks[0][length], masks[1][length]) = (mask as u64, (mask >> 64) as u64);
        length += 1;
    }
    masks
};

/// A number of words in a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Width {
    pub words: usize,
    power: u64,
}

impl Width {
    pub const fn new(words: usize) -> Self {
        Self { words, power: BASE.wrapping_pow(words as u32) }
    }
}

/// One string's words, ready to give the hash of any stretch of them in constant time.
pub(crate) struct Hashed {
    /// With room after the words, so that each can be loaded whole.
    text: Vec<u8>,
    /// The offset of the space before each word, and then that of the end. Both lists only grow.
    starts: Vec<u32>,
    /// The hash of the first so many words.
    sums: Vec<u64>,
    words: usize,
    #[cfg(target_arch = "x86_64")]
    avx512: Option<avx512::Avx512>,
}

impl Default for Hashed {
    fn default() -> Self {
        Self::with_backend(Backend::chosen())
    }
}

impl Hashed {
    #[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
    fn with_backend(backend: Backend) -> Self {
        Self {
            text: Vec::new(),
            starts: Vec::new(),
            sums: Vec::new(),
            words: 0,
            #[cfg(target_arch = "x86_64")]
            avx512: avx512::Avx512::of(backend),
        }
    }

    pub fn read(&mut self, string: &[u8]) {
        let Self { text, starts, sums, .. } = self;
        text.clear();
        text.extend_from_slice(string);
        text.push(b' ');
        text.extend_from_slice(&[0xFF; SPARE_BYTES]);
        let most_words = if string.len() > 4 * PIECE_BYTES { bytecount::count(string, b' ') } else { string.len() / 2 };
        if starts.len() < most_words + SPARE_WORDS {
            starts.resize(most_words + SPARE_WORDS, 0);
            sums.resize(most_words + SPARE_WORDS, 0);
        }
        #[cfg(target_arch = "x86_64")]
        let words = self.avx512.map(|avx512| avx512.hash_words(text, string.len(), starts, &mut sums[1..]));
        #[cfg(not(target_arch = "x86_64"))]
        let words = None;
        self.words = words.unwrap_or_else(|| hash_words(text, string.len(), starts, &mut sums[1..]));
        let mut sum = 0u64;
        for hash in &mut sums[1..=self.words] {
            sum = sum.wrapping_mul(BASE).wrapping_add(colliding_in_tests(*hash));
            *hash = sum;
        }
    }

    #[inline]
    pub fn words(&self) -> usize {
        self.words
    }

    /// The offset of each word, and then that of the end.
    #[inline]
    pub fn starts(&self) -> &[u32] {
        &self.starts[..=self.words]
    }

    #[inline]
    pub fn text(&self, first: usize, words: usize) -> &[u8] {
        &self.text[self.starts[first] as usize..self.starts[first + words] as usize]
    }

    #[inline]
    pub fn hash(&self, first: usize, width: Width) -> u64 {
        self.sums[first + width.words].wrapping_sub(self.sums[first].wrapping_mul(width.power))
    }

    #[inline]
    pub fn whole_hash(&self) -> u64 {
        self.sums[self.words]
    }

    /// The hash of each gram, in order.
    #[inline]
    pub fn grams(&self, width: Width) -> impl ExactSizeIterator<Item = u64> + Clone {
        let ends = self.sums.get(width.words..=self.words).unwrap_or_default();
        ends.iter().zip(&self.sums).map(move |(end, start)| end.wrapping_sub(start.wrapping_mul(width.power)))
    }
}

/// Notes where each word of the first `length` bytes starts, and its hash. Returns how many there are.
fn hash_words(text: &[u8], length: usize, starts: &mut [u32], hashes: &mut [u64]) -> usize {
    let (mut words, mut start) = (0, 0);
    // Each space but the first ends a word.
    for (number, block) in text[1..].as_chunks().0[..length.div_ceil(64)].iter().enumerate() {
        let mut spaces = !above(block, b' ');
        while spaces != 0 {
            let end = 64 * number + 1 + spaces.trailing_zeros() as usize;
            (starts[words + 1], hashes[words]) = (end as u32, word_hash(text, start + 1, end - start - 1));
            (words, start, spaces) = (words + 1, end, spaces & (spaces - 1));
        }
    }
    words
}

#[inline(always)]
fn word_hash(text: &[u8], start: usize, length: usize) -> u64 {
    if length > SHORT_WORD_BYTES {
        std::hint::cold_path();
        return long_hash(&text[start..start + length]);
    }
    let halves = text[start..start + SHORT_WORD_BYTES].as_chunks().0;
    let half = |at: usize| (u64::from_le_bytes(halves[at]) & FIRST_BYTES[at][length]).wrapping_mul(FACTORS[at]);
    let fold = |hash: u64| hash ^ hash >> 32;
    fold(fold(fold(half(0)) ^ half(1)).wrapping_mul(FACTORS[2]))
}

#[inline(never)]
pub(crate) fn long_hash(text: &[u8]) -> u64 {
    colliding_in_tests(twox_hash::XxHash3_64::oneshot(text))
}

/// The unit tests run with few hashes, so that a hit which is not checked gives a wrong answer.
#[inline(always)]
fn colliding_in_tests(hash: u64) -> u64 {
    if cfg!(test) { (hash % 5 + 1).wrapping_mul(0xD6E8_FEB8_6659_FD93) } else { hash }
}

/// Cuts a string into pieces so that each stretch of `words` words lies in exactly one. Gives each piece's offset too.
pub(crate) fn pieces(string: &[u8], words: usize) -> impl Iterator<Item = (usize, &[u8])> {
    let mut end = 0;
    std::iter::from_fn(move || {
        if end == string.len() {
            return None;
        }
        let start = memchr::memrchr_iter(b' ', &string[..end]).take(words - 1).last().unwrap_or(end);
        // Far more than the overlap, so that little is read twice.
        let least = (end + PIECE_BYTES.max(4 * (end - start))).min(string.len());
        // With enough words that no piece is taken for a short string.
        let mut spaces = memchr::memchr_iter(b' ', &string[least..]);
        end = spaces.nth(words).map_or(string.len(), |found| least + found);
        Some((start, &string[start..end]))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_word_has_one_hash_in_every_place_and_back_end(
            words in prop_oneof![Just("[!-~]"), Just("[a-zé]{1,9}"), Just("[a-z]{14,18}"), Just("[a-z]{1,3}|x{250,270}")]
                .prop_flat_map(|word| vec(word, 1..70)),
        ) {
            let alone = |word: &String| {
                colliding_in_tests(word_hash(format!("{word}{:16}", "").as_bytes(), 0, word.len()))
            };
            for mut hashed in Backend::available().map(Hashed::with_backend) {
                for words in [&words[..], &words[words.len() / 2..]] {
                    hashed.read(format!(" {}", words.join(" ")).as_bytes());
                    prop_assert!(hashed.grams(Width::new(1)).eq(words.iter().map(alone)));
                    prop_assert!((0..words.len()).all(|at| hashed.text(at, 1)[1..] == *words[at].as_bytes()));
                }
            }
        }
    }
}
