//! Hashes of words in a row. A hash only says where to look; the words themselves are compared.

const BASE: u64 = 0x9E37_79B9_7F4A_7C15;
const SHORT_WORD_BYTES: usize = 16;
/// A piece of a long string, and what is made from it, fits a core's L2 cache.
const PIECE_BYTES: usize = if cfg!(test) { 24 } else { 16 << 10 };

/// For each set of spaces among eight bytes, where they are, and how many. No two are neighbours.
static SPACES: [([u32; 4], u32); 256] = {
    let mut spaces = [([0; 4], 0); 256];
    let mut set = 0;
    while set < 256 {
        let (mut rest, mut count) = (set, 0);
        while rest != 0 && count < 4 {
            spaces[set].0[count] = rest.trailing_zeros();
            (rest, count) = (rest & (rest - 1), count + 1);
        }
        spaces[set].1 = count as u32;
        set += 1;
    }
    spaces
};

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
#[derive(Default)]
pub(crate) struct Hashed {
    /// With room after the words, so that each can be loaded whole.
    text: Vec<u8>,
    /// The offset of the space before each word, and then that of the end. Both lists only grow.
    starts: Vec<u32>,
    /// The hash of the first so many words.
    sums: Vec<u64>,
    words: usize,
}

impl Hashed {
    pub fn read(&mut self, string: &[u8]) {
        let Self { text, starts, sums, .. } = self;
        text.clear();
        text.extend_from_slice(string);
        text.extend_from_slice(&[0xFF; SHORT_WORD_BYTES + 8]);
        let room = 8 + if string.len() > 4 * PIECE_BYTES { bytecount::count(string, b' ') } else { string.len() / 2 };
        if starts.len() < room {
            starts.resize(room, 0);
            sums.resize(room, 0);
        }

        let (mut words, text, starts) = (0, &text[..], &mut starts[..]);
        for (at, eight) in text.as_chunks().0[..string.len().div_ceil(8)].iter().enumerate() {
            const ONES: u64 = u64::MAX / 255;
            let eight = u64::from_le_bytes(*eight);
            let are_spaces = !(((eight & (0x7F * ONES)) + (0x7F - u64::from(b' ')) * ONES) | eight) & (0x80 * ONES);
            let (offsets, count) = &SPACES[(are_spaces.wrapping_mul(0x0002_0408_1020_4081) >> 56) as usize];
            starts[words..words + 4].copy_from_slice(&offsets.map(|offset| offset + 8 * at as u32));
            words += *count as usize;
        }
        starts[words] = string.len() as u32;

        let (mut sum, mut start) = (0u64, starts[0] as usize + 1);
        for (&end, out) in starts[1..=words].iter().zip(&mut sums[1..]) {
            sum = sum.wrapping_mul(BASE).wrapping_add(word_hash(text, start, end as usize - start));
            (*out, start) = (sum, end as usize + 1);
        }
        self.words = words;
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

#[inline(always)]
fn word_hash(text: &[u8], start: usize, length: usize) -> u64 {
    let hash = if length <= SHORT_WORD_BYTES {
        let halves = text[start..start + SHORT_WORD_BYTES].as_chunks().0;
        let half = |at: usize| u64::from_le_bytes(halves[at]) & FIRST_BYTES[at][length];
        // No word has the byte 0xFF, so neither factor can be zero.
        let product = u128::from(half(0) ^ 0xFF51_AFD7_ED55_8CCD) * u128::from(half(1) ^ 0xC4CE_B9FE_1A85_ECFF);
        product as u64 ^ (product >> 64) as u64
    } else {
        std::hint::cold_path();
        long_hash(&text[start..start + length])
    };
    colliding_in_tests(hash)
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
