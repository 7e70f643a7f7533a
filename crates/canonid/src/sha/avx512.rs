//! Sixteen hashes at once, one per 32-bit lane of AVX-512.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{
    BLOCK, State,
    lanes::{Lanes, ROUND_CONSTANTS},
};
use crate::Backend;

/// Word `w` of lane `l` is at `[w][l]`. A value exists only on a processor with AVX-512.
#[repr(align(64))]
pub(super) struct Sixteen([[u32; 16]; 8]);

impl Sixteen {
    pub fn new(backend: Backend) -> Option<Self> {
        backend.has_avx512().then_some(Self([[0; 16]; 8]))
    }
}

impl Lanes<16> for Sixteen {
    const FEWEST: usize = 11;

    #[inline]
    fn set(&mut self, lane: usize, state: &State) {
        for (words, word) in self.0.iter_mut().zip(state) {
            words[lane] = *word;
        }
    }

    #[inline]
    fn get(&self, lane: usize) -> State {
        std::array::from_fn(|word| self.0[word][lane])
    }

    #[inline]
    fn absorb(&mut self, buffer: &[u8], offsets: &[usize; 16], blocks: usize) {
        let inputs = offsets.map(|offset| buffer[offset..][..blocks * BLOCK].as_ptr());
        // SAFETY: `self` proves AVX-512, and each input was just checked to hold `blocks` blocks.
        unsafe { absorb(&mut self.0, &inputs, blocks) }
    }
}

const XOR3: i32 = 0x96;
const CHOOSE: i32 = 0xCA;
const MAJORITY: i32 = 0xE8;

macro_rules! mix {
    ($x:expr, $a:literal, $b:literal, $last:ident $c:literal) => {
        _mm512_ternarylogic_epi32::<XOR3>(_mm512_ror_epi32::<$a>($x), _mm512_ror_epi32::<$b>($x), $last::<$c>($x))
    };
}

/// # Safety
/// Each input points at `blocks` readable blocks.
#[target_feature(enable = "avx512f,avx512bw")]
unsafe fn absorb(words: &mut [[u32; 16]; 8], inputs: &[*const u8; 16], blocks: usize) {
    // SAFETY: both types are 512 plain bytes.
    let mut state: [__m512i; 8] = unsafe { std::mem::transmute(*words) };
    let big_endian = _mm512_set4_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203);
    for block in 0..blocks {
        let mut w = [_mm512_setzero_si512(); 16];
        for (row, input) in w.iter_mut().zip(inputs) {
            // SAFETY: the caller vouches for this block.
            *row = _mm512_shuffle_epi8(unsafe { _mm512_loadu_si512(input.add(block * BLOCK).cast()) }, big_endian);
        }
        transpose(&mut w);
        let mut v = state;
        // Written out by macro, since the schedule stays in registers only if every index is constant.
        macro_rules! rounds {
            ($constants:expr, $extend:literal) => {
                rounds!($constants, $extend: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
            };
            ($constants:expr, $extend:literal: $($i:literal)*) => {$(
                if $extend {
                    let s0 = mix!(w[($i + 1) % 16], 7, 18, _mm512_srli_epi32 3);
                    let s1 = mix!(w[($i + 14) % 16], 17, 19, _mm512_srli_epi32 10);
                    w[$i] = _mm512_add_epi32(_mm512_add_epi32(w[$i], s0), _mm512_add_epi32(w[($i + 9) % 16], s1));
                }
                v = round(v, _mm512_add_epi32(w[$i], _mm512_set1_epi32($constants[$i] as i32)));
            )*};
        }
        let groups = ROUND_CONSTANTS.as_chunks::<16>().0;
        rounds!(groups[0], false);
        for constants in &groups[1..] {
            rounds!(constants, true);
        }
        for (word, added) in state.iter_mut().zip(v) {
            *word = _mm512_add_epi32(*word, added);
        }
    }
    // SAFETY: as above.
    *words = unsafe { std::mem::transmute::<[__m512i; 8], [[u32; 16]; 8]>(state) };
}

#[inline]
#[target_feature(enable = "avx512f")]
fn round([a, b, c, d, e, f, g, h]: [__m512i; 8], input: __m512i) -> [__m512i; 8] {
    let chosen = _mm512_add_epi32(_mm512_add_epi32(h, input), _mm512_ternarylogic_epi32::<CHOOSE>(e, f, g));
    let t1 = _mm512_add_epi32(chosen, mix!(e, 6, 11, _mm512_ror_epi32 25));
    let t2 = _mm512_add_epi32(mix!(a, 2, 13, _mm512_ror_epi32 22), _mm512_ternarylogic_epi32::<MAJORITY>(a, b, c));
    [_mm512_add_epi32(t1, t2), a, b, c, _mm512_add_epi32(d, t1), e, f, g]
}

/// Turns one row per message into one row per word.
#[inline]
#[target_feature(enable = "avx512f")]
fn transpose(rows: &mut [__m512i; 16]) {
    let mut t = *rows;
    for i in (0..16).step_by(4) {
        let (low01, high01) =
            (_mm512_unpacklo_epi32(rows[i], rows[i + 1]), _mm512_unpackhi_epi32(rows[i], rows[i + 1]));
        let (low23, high23) =
            (_mm512_unpacklo_epi32(rows[i + 2], rows[i + 3]), _mm512_unpackhi_epi32(rows[i + 2], rows[i + 3]));
        t[i] = _mm512_unpacklo_epi64(low01, low23);
        t[i + 1] = _mm512_unpackhi_epi64(low01, low23);
        t[i + 2] = _mm512_unpacklo_epi64(high01, high23);
        t[i + 3] = _mm512_unpackhi_epi64(high01, high23);
    }
    for i in 0..4 {
        let (even01, odd01) =
            (_mm512_shuffle_i32x4::<0x88>(t[i], t[i + 4]), _mm512_shuffle_i32x4::<0xDD>(t[i], t[i + 4]));
        let (even23, odd23) =
            (_mm512_shuffle_i32x4::<0x88>(t[i + 8], t[i + 12]), _mm512_shuffle_i32x4::<0xDD>(t[i + 8], t[i + 12]));
        rows[i] = _mm512_shuffle_i32x4::<0x88>(even01, even23);
        rows[i + 4] = _mm512_shuffle_i32x4::<0x88>(odd01, odd23);
        rows[i + 8] = _mm512_shuffle_i32x4::<0xDD>(even01, even23);
        rows[i + 12] = _mm512_shuffle_i32x4::<0xDD>(odd01, odd23);
    }
}
