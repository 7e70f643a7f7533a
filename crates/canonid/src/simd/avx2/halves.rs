//! Operations on 64 bytes, as two AVX2 registers.

use std::arch::x86_64::*;

use super::Avx2;
use crate::simd::{
    decode::{Shuffle, counting},
    wide::Wide,
};

/// Looked up by a byte's low four bits, this gives the byte back only for `\bfnt`; `"` and `r`
/// share their low bits with `b` and are compared on their own.
const ESCAPE_LETTERS: [u8; 32] = *b"\x01\0b\0t\0f\0\0\0\0\0\\\0n\0\x01\0b\0t\0f\0\0\0\0\0\\\0n\0";

/// For each choice among eight bytes, the shuffle that packs the chosen ones together.
static PACK: [[u8; 8]; 256] = {
    let mut table = [[0; 8]; 256];
    let mut chosen = 0;
    while chosen < 256 {
        let (mut left, mut target) = (chosen as u8, 0);
        while left != 0 {
            table[chosen][target] = left.trailing_zeros() as u8;
            (left, target) = (left & (left - 1), target + 1);
        }
        chosen += 1;
    }
    table
};

/// Applies an expression to both halves. A closure would not be compiled with AVX2.
macro_rules! each {
    ($($half:ident in $both:expr),+ => $result:expr) => {
        // SAFETY: this is used only in methods of `Avx2`, which proves AVX2, and touches no memory.
        #[allow(unused_unsafe)]
        unsafe { [{ $(let $half = $both[0];)+ $result }, { $(let $half = $both[1];)+ $result }] }
    };
}

#[inline(always)]
fn joined([low, high]: [i32; 2]) -> u64 {
    u64::from(low as u32) | u64::from(high as u32) << 32
}

impl Shuffle for Avx2 {
    #[inline(always)]
    fn either(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes {
        each!(one in a, other in b => _mm256_or_si256(one, other))
    }

    #[inline(always)]
    fn bits(self, bytes: Self::Bytes, mask: u8, shift: i32) -> Self::Bytes {
        each!(half in bytes => {
            let (bits, count) = (_mm256_and_si256(half, _mm256_set1_epi8(mask as i8)), _mm_cvtsi32_si128(shift.abs()));
            if shift < 0 { _mm256_srl_epi16(bits, count) } else { _mm256_sll_epi16(bits, count) }
        })
    }

    #[inline(always)]
    fn earlier(self, bytes: Self::Bytes, distance: u8) -> Self::Bytes {
        // A shuffle stays inside 16 bytes, so the first few of each come from the 16 before.
        each!(half in bytes, before in [bytes[0]; 2] => {
            let places = _mm256_and_si256(self.load(&const { counting(0, 1) }), _mm256_set1_epi8(15));
            let sources = _mm256_sub_epi8(places, _mm256_set1_epi8(distance as i8));
            let carried = _mm256_permute2x128_si256::<0x21>(before, half);
            let carried = _mm256_shuffle_epi8(carried, _mm256_xor_si256(sources, _mm256_set1_epi8(i8::MIN)));
            _mm256_or_si256(_mm256_shuffle_epi8(half, sources), carried)
        })
    }

    #[inline(always)]
    fn replace(self, bytes: Self::Bytes, places: u64, others: Self::Bytes) -> Self::Bytes {
        const EACH: i64 = 0x0101_0101_0101_0101;
        each!(half in bytes, other in others, first in [0, 4 * EACH] => {
            let mask_bytes = _mm256_setr_epi64x(first, first + EACH, first + 2 * EACH, first + 3 * EACH);
            let spread = _mm256_shuffle_epi8(_mm256_set1_epi64x(places as i64), mask_bytes);
            let own_bit = _mm256_set1_epi64x(0x8040_2010_0804_0201u64 as i64);
            _mm256_blendv_epi8(half, other, _mm256_cmpeq_epi8(_mm256_and_si256(spread, own_bit), own_bit))
        })
    }
}

impl Wide for Avx2 {
    type Bytes = [__m256i; 2];

    #[inline(always)]
    fn read(self, bytes: &[u8; 64]) -> Self::Bytes {
        let halves = bytes.as_chunks().0;
        [self.load(&halves[0]), self.load(&halves[1])]
    }

    #[inline(always)]
    fn write_kept(self, bytes: Self::Bytes, kept: u64, out: &mut [u8; 64]) {
        // SAFETY: both types are 64 plain bytes.
        let quarters = unsafe { std::mem::transmute::<Self::Bytes, [__m128i; 4]>(bytes) };
        let mut at = 0;
        for (eighth, chosen) in kept.to_le_bytes().into_iter().enumerate() {
            let order = i64::from_le_bytes(PACK[usize::from(chosen)]) | [0, 0x0808_0808_0808_0808][eighth % 2];
            // SAFETY: `self` proves AVX2. `at` is at most eight times `eighth`, so the store ends in `out`.
            unsafe {
                let packed = _mm_shuffle_epi8(quarters[eighth / 2], _mm_cvtsi64_si128(order));
                _mm_storel_epi64(out.as_mut_ptr().add(at).cast(), packed);
            }
            at += chosen.count_ones() as usize;
        }
    }

    #[inline(always)]
    fn plus(self, bytes: Self::Bytes, addend: u8) -> Self::Bytes {
        each!(half in bytes => _mm256_add_epi8(half, _mm256_set1_epi8(addend as i8)))
    }

    #[inline(always)]
    fn where_equal(self, bytes: Self::Bytes, byte: u8) -> u64 {
        joined(each!(half in bytes => self.equal(half, byte) as i32))
    }

    #[inline(always)]
    fn where_below(self, bytes: Self::Bytes, limit: u8) -> u64 {
        joined(each!(half in bytes => {
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_min_epu8(half, _mm256_set1_epi8(limit as i8 - 1)), half))
        }))
    }

    #[inline(always)]
    fn where_escape_letter(self, bytes: Self::Bytes) -> u64 {
        let letters = joined(each!(half in bytes => {
            _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_shuffle_epi8(self.load(&ESCAPE_LETTERS), half), half))
        }));
        letters | self.where_equal(bytes, b'"') | self.where_equal(bytes, b'r')
    }
}
