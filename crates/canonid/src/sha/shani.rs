//! Two hashes interleaved on the SHA extensions. One stream leaves the unit idle half the time,
//! waiting for its own last round.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{
    BLOCK, State,
    lanes::{Lanes, ROUND_CONSTANTS},
};
use crate::Backend;

const STREAMS: usize = 2;

/// Each state is in the instructions' word order. A value exists only on a processor with SHA-NI.
pub(super) struct Interleaved([State; STREAMS]);

/// The state word in each position of the two registers, ABEF and CDGH.
const WORD_ORDER: [usize; 8] = [5, 4, 1, 0, 7, 6, 3, 2];

impl Interleaved {
    pub fn new(backend: Backend) -> Option<Self> {
        backend.has_sha().then_some(Self([[0; 8]; STREAMS]))
    }
}

impl Lanes<STREAMS> for Interleaved {
    const FEWEST: usize = 2;

    #[inline]
    fn set(&mut self, lane: usize, state: &State) {
        self.0[lane] = WORD_ORDER.map(|word| state[word]);
    }

    #[inline]
    fn get(&self, lane: usize) -> State {
        let mut state = [0; 8];
        for (word, value) in WORD_ORDER.into_iter().zip(self.0[lane]) {
            state[word] = value;
        }
        state
    }

    #[inline]
    fn absorb(&mut self, buffer: &[u8], offsets: &[usize; STREAMS], blocks: usize) {
        let inputs = offsets.map(|offset| buffer[offset..][..blocks * BLOCK].as_ptr());
        // SAFETY: `self` proves SHA-NI, and each input was just checked to hold `blocks` blocks.
        unsafe { absorb(&mut self.0, &inputs, blocks) }
    }
}

/// # Safety
/// Each input points at `blocks` readable blocks.
#[target_feature(enable = "sha,sse4.1")]
unsafe fn absorb(words: &mut [State; STREAMS], inputs: &[*const u8; STREAMS], blocks: usize) {
    // SAFETY: both types are 32 plain bytes per stream.
    let mut states: [[__m128i; 2]; STREAMS] = unsafe { std::mem::transmute(*words) };
    // SAFETY: both types are 256 plain bytes.
    const CONSTANTS: [__m128i; 16] = unsafe { std::mem::transmute(ROUND_CONSTANTS) };
    let big_endian = _mm_set_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203);
    for block in 0..blocks {
        let mut v = states;
        let mut w = [[_mm_setzero_si128(); 4]; STREAMS];
        // Written out by macro, since the schedule stays in registers only if every index is constant.
        macro_rules! four_rounds {
            ($($i:literal)*) => {$(
                for stream in 0..STREAMS {
                    let ([abef, cdgh], w) = (&mut v[stream], &mut w[stream]);
                    w[$i % 4] = if $i < 4 {
                        // SAFETY: the caller vouches for this block, and `$i` is below 4.
                        let bytes = unsafe { _mm_loadu_si128(inputs[stream].add(block * BLOCK + 16 * $i).cast()) };
                        _mm_shuffle_epi8(bytes, big_endian)
                    } else {
                        let (oldest, newest) = (w[$i % 4], w[($i + 3) % 4]);
                        let partial = _mm_sha256msg1_epu32(oldest, w[($i + 1) % 4]);
                        let middle = _mm_alignr_epi8::<4>(newest, w[($i + 2) % 4]);
                        _mm_sha256msg2_epu32(_mm_add_epi32(partial, middle), newest)
                    };
                    let input = _mm_add_epi32(w[$i % 4], CONSTANTS[$i]);
                    *cdgh = _mm_sha256rnds2_epu32(*cdgh, *abef, input);
                    *abef = _mm_sha256rnds2_epu32(*abef, *cdgh, _mm_shuffle_epi32::<0x0E>(input));
                }
            )*};
        }
        four_rounds!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
        for (state, added) in states.as_flattened_mut().iter_mut().zip(v.as_flattened()) {
            *state = _mm_add_epi32(*state, *added);
        }
    }
    // SAFETY: as above.
    *words = unsafe { std::mem::transmute::<[[__m128i; 2]; STREAMS], [State; STREAMS]>(states) };
}
