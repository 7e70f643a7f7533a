//! Spelling eight numbers at once, one in each 64-bit lane. The plain twins are in `writer::digits`,
//! which also says why the arithmetic is exact.

use std::arch::x86_64::*;

use super::Avx512;
use crate::{
    simd::wide::Wide,
    writer::digits::{POWERS_OF_FIVE, follower},
};

macro_rules! all {
    ($value:expr) => {
        _mm512_set1_epi64($value as i64)
    };
}

/// What follows a float's first sixteen digits in the register that its text is picked from. Each
/// of those digits is a value from 0 to 9, which this makes a character.
const CHARACTERS: [u8; 32] = *b"00000000000000000-.0000000000000";
const MINUS: u8 = 17;
const POINT: u8 = 18;

/// Where each byte of a float's text comes from, by its number of decimal places, whether its
/// first digit is a zero, and its sign. A place before the first digit wraps around to a zero.
static LAYOUTS: [[u8; 32]; 128] = {
    let (mut layouts, mut row) = ([[0; 32]; 128], 0);
    while row < 128 {
        let (whole_end, has_zero, sign) = (17 - row as i8 / 4, row as i8 / 2 % 2, row % 2);
        let start = if has_zero < whole_end { has_zero } else { whole_end - 1 };
        layouts[row][0] = MINUS;
        let mut at = sign;
        while at < 32 {
            let digit = start + (at - sign) as i8;
            layouts[row][at] = if digit == whole_end { POINT } else { (digit - (digit > whole_end) as i8) as u8 };
            at += 1;
        }
        row += 1;
    }
    layouts
};

impl Avx512 {
    /// The digits of numbers below 10^8, as values from 0 to 9, the first in the lowest byte.
    #[inline(always)]
    fn eight_digits(self, numbers: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            // Each step splits every lane in two: the quotient stays, and the remainder moves up.
            let high = _mm512_srli_epi64::<40>(_mm512_mul_epu32(numbers, all!(109_951_163)));
            let low = _mm512_sub_epi64(numbers, _mm512_mul_epu32(high, all!(10_000)));
            let fours = _mm512_or_si512(high, _mm512_slli_epi64::<32>(low));
            let high = _mm512_srli_epi16::<3>(_mm512_mulhi_epu16(fours, _mm512_set1_epi16(5243)));
            let low = _mm512_sub_epi16(fours, _mm512_mullo_epi16(high, _mm512_set1_epi16(100)));
            let pairs = _mm512_or_si512(high, _mm512_slli_epi32::<16>(low));
            let high = _mm512_mulhi_epu16(pairs, _mm512_set1_epi16(6554));
            _mm512_sub_epi16(_mm512_slli_epi16::<8>(pairs), _mm512_mullo_epi16(high, _mm512_set1_epi16(2559)))
        }
    }

    /// Appends up to eight integers below 10^7, each with a comma.
    #[inline(always)]
    pub(super) fn append_integers(self, numbers: &[u32], out: &mut Vec<u8>) {
        // SAFETY: `self` proves AVX-512, and the masked load touches only `numbers`.
        unsafe {
            let count = numbers.len().min(8) as u32;
            let numbers = _mm256_maskz_loadu_epi32(_bzhi_u32(!0, count) as u8, numbers.as_ptr().cast());
            let digits = _mm512_srli_epi64::<8>(self.eight_digits(_mm512_cvtepu32_epi64(numbers)));
            // Everything from the lowest set bit up is kept, and so are the last digit and the comma.
            let marked = _mm512_or_si512(digits, all!(1u64 << 48));
            let from_first = _mm512_or_si512(marked, _mm512_sub_epi64(all!(0), marked));
            let kept = _bzhi_u64(_mm512_test_epi8_mask(from_first, from_first), 8 * count);
            let text = _mm512_or_si512(digits, all!(u64::from_le_bytes(*b"0000000,")));
            self.append(_mm512_maskz_compress_epi8(kept, text), kept.count_ones() as usize, out);
        }
    }

    /// Each magnitude's first sixteen digits as a number, its seventeenth, and its decimal places.
    #[inline(always)]
    fn shortest(self, magnitudes: __m512i) -> [__m512i; 3] {
        const ONE: u64 = 1 << 52;
        const HIGH_POWERS: [u64; 8] = [1, POWERS_OF_FIVE[8], POWERS_OF_FIVE[16], 0, 0, 0, 0, 0];
        // SAFETY: `self` proves AVX-512, and both tables have at least eight entries.
        unsafe {
            let binary_places = _mm512_sub_epi64(all!(1075), _mm512_srli_epi64::<52>(magnitudes));
            let power = _mm512_srli_epi64::<12>(_mm512_mul_epu32(binary_places, all!(1233)));
            let low = _mm512_permutexvar_epi64(power, _mm512_loadu_si512(POWERS_OF_FIVE.as_ptr().cast()));
            let high = _mm512_permutexvar_epi64(
                _mm512_srli_epi64::<3>(power),
                _mm512_loadu_si512(HIGH_POWERS.as_ptr().cast()),
            );
            let shift = _mm512_add_epi64(_mm512_sub_epi64(all!(52), binary_places), power);
            let gap = _mm512_sllv_epi64(_mm512_madd52lo_epu64(all!(0), low, high), shift);
            // The multiplication reads only the 52 stored bits, and the hidden one adds `gap`.
            let (tens, fraction) =
                (_mm512_madd52hi_epu64(gap, magnitudes, gap), _mm512_madd52lo_epu64(all!(0), magnitudes, gap));
            let reach = _mm512_srli_epi64::<1>(gap);
            let rounds_up = _mm512_cmpgt_epu64_mask(_mm512_add_epi64(fraction, reach), all!(ONE));
            let needs_digit = _mm512_mask_cmpgt_epu64_mask(!rounds_up, fraction, reach);
            let units = _mm512_add_epi64(_mm512_slli_epi64::<3>(fraction), _mm512_add_epi64(fraction, fraction));
            let half = _mm512_add_epi64(_mm512_and_si512(_mm512_srli_epi64::<52>(units), all!(1)), all!(ONE / 2 - 1));
            [
                _mm512_mask_add_epi64(tens, rounds_up, tens, all!(1)),
                _mm512_maskz_srli_epi64::<52>(needs_digit, _mm512_add_epi64(units, half)),
                _mm512_add_epi64(power, all!(1)),
            ]
        }
    }

    /// Appends up to eight floats in the common range, each with its [`follower`].
    #[inline(always)]
    pub(super) fn append_floats(self, values: &[f64], are_pairs: bool, out: &mut Vec<u8>) {
        let count = values.len().min(8);
        out.reserve(8 * 34);
        // SAFETY: `self` proves AVX-512, the masked load touches only `values`, and the transmuted
        // types are plain bytes. A float's three stores end at most 34 bytes on, and the end moves
        // only over what they wrote. So all lie in what was reserved.
        unsafe {
            let values = _mm512_maskz_loadu_epi64(_bzhi_u32(!0, count as u32) as u8, values.as_ptr().cast());
            let [tens, last, places] = self.shortest(_mm512_and_si512(values, all!(i64::MAX)));
            // 10^8 is 2^8 * 5^8, and without the twos the dividend fits 52 bits.
            let inverse = all!((1u128 << 70).div_ceil(POWERS_OF_FIVE[8].into()));
            let high = _mm512_srli_epi64::<18>(_mm512_madd52hi_epu64(all!(0), _mm512_srli_epi64::<8>(tens), inverse));
            let low = _mm512_sub_epi64(tens, _mm512_mul_epu32(high, all!(100_000_000)));
            let (high, low) = (self.eight_digits(high), self.eight_digits(low));

            let zero_bits = _mm512_lzcnt_epi64(low);
            let zero_bits = _mm512_mask_add_epi64(
                zero_bits,
                _mm512_testn_epi64_mask(low, low),
                zero_bits,
                _mm512_lzcnt_epi64(high),
            );
            let digits_end = _mm512_sub_epi64(all!(16), _mm512_srli_epi64::<3>(zero_bits));
            let digits_end = _mm512_mask_mov_epi64(digits_end, _mm512_test_epi64_mask(last, last), all!(17));
            let digits_end = _mm512_max_epi64(digits_end, _mm512_sub_epi64(all!(18), places));
            let has_zero = _mm512_maskz_mov_epi64(_mm512_testn_epi64_mask(high, all!(0xFF)), all!(1));
            let (start, sign) =
                (_mm512_min_epi64(has_zero, _mm512_sub_epi64(all!(16), places)), _mm512_srli_epi64::<63>(values));
            // How far a digit after the point is from its place among the seventeen.
            let moved = _mm512_sub_epi64(_mm512_add_epi64(sign, all!(1)), start);
            let row = _mm512_add_epi64(
                _mm512_slli_epi64::<2>(places),
                _mm512_add_epi64(_mm512_add_epi64(has_zero, has_zero), sign),
            );
            let facts =
                [row, _mm512_add_epi64(moved, all!(16)), self.plus(last, b'0'), _mm512_add_epi64(moved, digits_end)];
            let facts = std::mem::transmute::<[__m512i; 4], [[u64; 8]; 4]>(facts);
            let digits = [_mm512_unpacklo_epi64(high, low), _mm512_unpackhi_epi64(high, low)];
            let digits = std::mem::transmute::<[__m512i; 2], [[__m128i; 4]; 2]>(digits);

            let (characters, start) = (_mm256_loadu_si256(CHARACTERS.as_ptr().cast()), out.as_mut_ptr());
            let mut end = out.len();
            // Hiding the arrays keeps them in memory, from where a lane is cheaper to fetch.
            let ([rows, last_places, lasts, lengths], digits) = std::hint::black_box((&facts, &digits));
            for index in 0..count {
                let source = _mm256_or_si256(_mm256_zextsi128_si256(digits[index % 2][index / 2]), characters);
                let layout = _mm256_loadu_si256(LAYOUTS[rows[index] as usize % 128].as_ptr().cast());
                let length = lengths[index] as usize % 32;
                _mm256_storeu_si256(start.add(end).cast(), _mm256_permutexvar_epi8(layout, source));
                start.add(end + last_places[index] as usize % 32).write(lasts[index] as u8);
                let follower = follower(index, are_pairs);
                start.add(end + length).copy_from_nonoverlapping(follower.as_ptr(), follower.len());
                end += length + follower.len();
            }
            out.set_len(end);
        }
    }
}
