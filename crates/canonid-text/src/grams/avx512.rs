//! Hashes eight words at a time: byte permutes bring each word's two halves into lanes of their own.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use canonid::Backend;

use super::{FACTORS, SHORT_WORD_BYTES, word_hash};

/// Proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub(super) struct Avx512(());

impl Avx512 {
    pub fn of(backend: Backend) -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("popcnt");
        (has_all && backend.name() == "avx512").then_some(Self(()))
    }

    /// Does what [`super::hash_words`] does.
    #[inline]
    pub fn hash_words(self, text: &[u8], length: usize, starts: &mut [u32], hashes: &mut [u64]) -> usize {
        // SAFETY: `of` has checked the features.
        unsafe { hash_words(text, length, starts, hashes) }
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vbmi,avx512vbmi2,popcnt")]
fn hash_words(text: &[u8], length: usize, starts: &mut [u32], hashes: &mut [u64]) -> usize {
    // SAFETY: the slice has 64 bytes.
    let load = |bytes: &[u8]| unsafe { _mm512_loadu_si512(bytes[..64].as_ptr().cast()) };
    let places = load(&std::array::from_fn::<u8, 64, _>(|at| at as u8));

    let mut spaces = 0;
    for at in (0..=length).step_by(64) {
        let found = _mm512_cmple_epu8_mask(load(&text[at..]), _mm512_set1_epi8(b' ' as i8));
        let packed = _mm512_maskz_compress_epi8(found, places);
        // No two spaces are neighbours, so there are at most 32.
        let halves = [_mm512_castsi512_si128(packed), _mm512_extracti32x4_epi32::<1>(packed)];
        for (half, out) in halves.into_iter().zip(starts[spaces..spaces + 32].as_chunks_mut::<16>().0) {
            let offsets = _mm512_add_epi32(_mm512_cvtepu8_epi32(half), _mm512_set1_epi32(at as i32));
            // SAFETY: `out` has 64 bytes.
            unsafe { _mm512_storeu_si512(out.as_mut_ptr().cast(), offsets) };
        }
        spaces += found.count_ones() as usize;
    }

    let words = spaces - 1;
    let in_lane = _mm512_and_si512(places, _mm512_set1_epi8(7));
    let spread = |lanes| _mm512_permutexvar_epi8(_mm512_sub_epi8(places, in_lane), lanes);
    let [low_factor, high_factor, last_factor] = FACTORS.map(|factor| _mm512_set1_epi64(factor as i64));
    let fold = |lanes| _mm512_xor_si512(lanes, _mm512_srli_epi64::<32>(lanes));
    for first in (0..words).step_by(8) {
        let (nine, out) = (&starts[first..first + 9], &mut hashes[first..first + 8]);
        // SAFETY: both loads are of eight of the nine offsets.
        let [before, ends] =
            [0, 1].map(|at| _mm512_cvtepu32_epi64(unsafe { _mm256_loadu_si256(nine[at..].as_ptr().cast()) }));
        let lengths = _mm512_sub_epi64(_mm512_sub_epi64(ends, before), _mm512_set1_epi64(1));
        let offsets = _mm512_sub_epi64(before, _mm512_set1_epi64(nine[0].into()));
        let window = &text[nine[0] as usize + 1..][..128];
        let half = |bytes| {
            let are_inside = _mm512_cmplt_epu8_mask(bytes, spread(lengths));
            _mm512_maskz_permutex2var_epi8(
                are_inside,
                load(window),
                _mm512_add_epi8(spread(offsets), bytes),
                load(&window[64..]),
            )
        };
        let (low, high) = (half(in_lane), half(_mm512_add_epi8(in_lane, _mm512_set1_epi8(8))));
        let mixed = _mm512_xor_si512(fold(_mm512_mullo_epi64(low, low_factor)), _mm512_mullo_epi64(high, high_factor));
        // SAFETY: `out` has 64 bytes.
        unsafe { _mm512_storeu_si512(out.as_mut_ptr().cast(), fold(_mm512_mullo_epi64(fold(mixed), last_factor))) };

        let are_long = _mm512_cmpgt_epu64_mask(lengths, _mm512_set1_epi64(SHORT_WORD_BYTES as i64));
        let are_outside = _mm512_cmpgt_epu64_mask(_mm512_add_epi64(offsets, lengths), _mm512_set1_epi64(128));
        let mut missed = (are_long | are_outside) & (u8::MAX >> (first + 8).saturating_sub(words));
        while missed != 0 {
            let at = missed.trailing_zeros() as usize;
            out[at] = word_hash(text, nine[at] as usize + 1, (nine[at + 1] - nine[at] - 1) as usize);
            missed &= missed - 1;
        }
    }
    words
}
