//! Text kernels for AVX2.
#![allow(unsafe_code)]

mod halves;

use std::{arch::x86_64::*, ops::Range};

use super::{
    CONTROL_ESCAPES, Job, Kernel, Step, Unit,
    decode::{self, counting},
    portable::Portable,
};

/// A value exists only inside [`run`], or a kernel that needs more, so it proves AVX2.
#[derive(Clone, Copy)]
pub(super) struct Avx2(());

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("bmi2")
        && is_x86_feature_detected!("popcnt")
        && is_x86_feature_detected!("lzcnt")
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,popcnt,lzcnt")]
pub(super) fn run<J: Job>(job: J) -> J::Output {
    job.run(Avx2(()))
}

/// For four code points in 32-bit lanes, the shuffle that packs their bytes together. The index
/// holds each lane's length less one, in two bits.
static PACK: [[u8; 16]; 256] = {
    let mut table = [[0; 16]; 256];
    let mut lengths = 0;
    while lengths < 256 {
        let (mut source, mut target) = (0, 0);
        while source < 16 {
            if source % 4 <= (lengths >> (source / 4 * 2)) & 3 {
                table[lengths][target] = source as u8;
                target += 1;
            }
            source += 1;
        }
        lengths += 1;
    }
    table
};

impl Avx2 {
    /// # Safety
    /// The processor has what [`is_available`] checks.
    #[inline(always)]
    pub unsafe fn new() -> Self {
        Self(())
    }

    #[inline(always)]
    fn load(self, bytes: &[u8; 32]) -> __m256i {
        // SAFETY: `self` proves AVX2, and the reference covers the 32 bytes.
        unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn equal(self, bytes: __m256i, byte: u8) -> u32 {
        // SAFETY: `self` proves AVX2.
        unsafe { _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(byte as i8))) as u32 }
    }

    /// The controls and, with `ASCII`, the bytes above 0x7E.
    #[inline(always)]
    fn forbidden<const ASCII: bool>(self, bytes: __m256i) -> u32 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            _mm256_movemask_epi8(if ASCII {
                _mm256_cmpgt_epi8(_mm256_set1_epi8(0x21), _mm256_add_epi8(bytes, _mm256_set1_epi8(1)))
            } else {
                _mm256_cmpeq_epi8(_mm256_min_epu8(bytes, _mm256_set1_epi8(0x1F)), bytes)
            }) as u32
        }
    }

    #[inline(always)]
    pub fn special<const ASCII: bool>(self, bytes: __m256i) -> u32 {
        self.equal(bytes, b'"') | self.equal(bytes, b'\\') | self.forbidden::<ASCII>(bytes)
    }

    /// Spells eight code points, or returns false if one needs `\u`.
    #[inline(always)]
    fn encode_eight<const ASCII: bool>(self, points: __m256i, out: &mut Vec<u8>) -> bool {
        out.reserve(48);
        // SAFETY: `self` proves AVX2 and BMI2. Each table load covers one whole table or row. The
        // two stores write at most 32 of the reserved bytes, and the length grows by those in use.
        unsafe {
            macro_rules! all {
                ($value:expr) => {
                    _mm256_set1_epi32($value as u32 as i32)
                };
            }
            let is_control = _mm256_cmpgt_epi32(all!(0x20), points);
            let letters = _mm256_broadcastsi128_si256(_mm_loadu_si128(CONTROL_ESCAPES.as_ptr().cast()));
            let letter =
                _mm256_shuffle_epi8(letters, _mm256_or_si256(_mm256_min_epu32(points, all!(15)), all!(0x8080_8000u32)));
            let is_surrogate = _mm256_cmpeq_epi32(_mm256_srli_epi32::<11>(points), all!(0xD800 >> 11));
            let highest = all!(if ASCII { 0x7E } else { 0x10FFFF });
            let in_range = _mm256_cmpeq_epi32(_mm256_min_epu32(points, highest), points);
            let is_rare = _mm256_and_si256(is_control, _mm256_cmpeq_epi32(letter, all!(b'u')));
            if _mm256_movemask_epi8(_mm256_andnot_si256(_mm256_or_si256(is_rare, is_surrogate), in_range)) != -1 {
                return false;
            }
            let is_quoted =
                _mm256_or_si256(_mm256_cmpeq_epi32(points, all!(b'"')), _mm256_cmpeq_epi32(points, all!(b'\\')));
            let is_escaped = _mm256_or_si256(is_control, is_quoted);
            let escape =
                _mm256_or_si256(_mm256_slli_epi32::<8>(_mm256_blendv_epi8(points, letter, is_control)), all!(b'\\'));

            // Lay out the four-byte form, then shift away the bytes that a shorter form lacks.
            let two = _mm256_cmpgt_epi32(points, all!(0x7F));
            let three = _mm256_cmpgt_epi32(points, all!(0x7FF));
            let four = _mm256_cmpgt_epi32(points, all!(0xFFFF));
            let sextets = _mm256_and_si256(
                _mm256_or_si256(
                    _mm256_or_si256(
                        _mm256_srli_epi32::<18>(points),
                        _mm256_and_si256(_mm256_srli_epi32::<4>(points), all!(0x3F00)),
                    ),
                    _mm256_or_si256(
                        _mm256_and_si256(_mm256_slli_epi32::<10>(points), all!(0x3F_0000)),
                        _mm256_slli_epi32::<24>(points),
                    ),
                ),
                all!(0x3F3F_3F07),
            );
            let markers = _mm256_blendv_epi8(
                _mm256_blendv_epi8(all!(0x80C0_0000u32), all!(0x8080_E000u32), three),
                all!(0x8080_80F0u32),
                four,
            );
            let shift = _mm256_slli_epi32::<3>(_mm256_add_epi32(all!(2), _mm256_add_epi32(three, four)));
            let utf8 = _mm256_srlv_epi32(_mm256_or_si256(sextets, markers), shift);
            let spelled = _mm256_blendv_epi8(_mm256_blendv_epi8(points, escape, is_escaped), utf8, two);

            let longer = _mm256_or_si256(two, is_escaped);
            let mut lengths = 0;
            for lanes in [longer, three, four] {
                lengths += _mm256_movemask_epi8(lanes) as u32 & 0x1111_1111;
            }
            let rows = _pext_u32(lengths, 0x3333_3333) as usize;
            let order = _mm256_loadu2_m128i(PACK[rows >> 8 & 255].as_ptr().cast(), PACK[rows & 255].as_ptr().cast());
            let packed = _mm256_shuffle_epi8(spelled, order);
            // The multiplication sums the four lengths of each half.
            let sums = u64::from(lengths) * 0x1111;
            let (first, second) = (4 + (sums >> 12 & 15) as usize, 4 + (sums >> 28 & 15) as usize);
            let target = out.as_mut_ptr().add(out.len());
            _mm_storeu_si128(target.cast(), _mm256_castsi256_si128(packed));
            _mm_storeu_si128(target.add(first).cast(), _mm256_extracti128_si256::<1>(packed));
            out.set_len(out.len() + first + second);
        }
        true
    }
}

impl Kernel for Avx2 {
    #[inline(always)]
    fn run_apart<J: Job>(self, job: J) -> J::Output {
        // SAFETY: `self` proves the features.
        unsafe { run(job) }
    }

    #[inline(always)]
    fn encode<const ASCII: bool, T: Unit>(self, text: &[T], out: &mut Vec<u8>) -> usize {
        let mut at = 0;
        while let Some(units) = text[at..].first_chunk::<8>() {
            // SAFETY: `self` proves AVX2, and each load covers exactly the eight units.
            let points = unsafe {
                match size_of::<T>() {
                    1 => _mm256_cvtepu8_epi32(_mm_loadl_epi64(units.as_ptr().cast())),
                    2 => _mm256_cvtepu16_epi32(_mm_loadu_si128(units.as_ptr().cast())),
                    _ => _mm256_loadu_si256(units.as_ptr().cast()),
                }
            };
            if !self.encode_eight::<ASCII>(points, out) {
                break;
            }
            at += 8;
        }
        at + Portable.encode::<ASCII, T>(&text[at..text.len().min(at + 8)], out)
    }

    #[inline(always)]
    fn decode_literal(self, json: &[u8; 64], out: &mut [u8; 64]) -> Step {
        decode::decode_literal(self, json, out)
    }

    #[inline(always)]
    fn plain_length<const ASCII: bool>(self, json: &[u8; 32]) -> usize {
        self.special::<ASCII>(self.load(json)).trailing_zeros() as usize
    }

    #[inline(always)]
    fn non_digits(self, json: &[u8; 32]) -> u32 {
        // SAFETY: `self` proves AVX2.
        unsafe {
            // The addition makes '0' to '9' the ten lowest signed values.
            let shifted = _mm256_add_epi8(self.load(json), _mm256_set1_epi8(0x50));
            _mm256_movemask_epi8(_mm256_cmpgt_epi8(shifted, _mm256_set1_epi8(i8::MIN + 9))) as u32
        }
    }

    #[inline(always)]
    fn sixteen_digits(self, text: &[u8; 17], places: usize) -> [i32; 2] {
        const FROM_END: [u8; 16] = counting(15, -1);
        // SAFETY: `self` proves AVX2, and each load covers 16 bytes of an array that has them.
        unsafe {
            let (whole, fraction) = (_mm_loadu_si128(text.as_ptr().cast()), _mm_loadu_si128(text[1..].as_ptr().cast()));
            let is_fraction = _mm_cmpgt_epi8(_mm_set1_epi8(places as i8), _mm_loadu_si128(FROM_END.as_ptr().cast()));
            let digits = _mm_and_si128(_mm_blendv_epi8(whole, fraction, is_fraction), _mm_set1_epi8(15));
            let pairs = _mm_maddubs_epi16(digits, _mm_set1_epi16(1 << 8 | 10));
            let fours = _mm_madd_epi16(pairs, _mm_set1_epi32(1 << 16 | 100));
            let eights = _mm_madd_epi16(_mm_packus_epi32(fours, fours), _mm_set1_epi32(1 << 16 | 10_000));
            [_mm_extract_epi32::<0>(eights), _mm_extract_epi32::<1>(eights)]
        }
    }

    #[inline(always)]
    fn count_lower(self, these: &[i64; 8], all: &[i64]) -> [i64; 8] {
        // SAFETY: `self` proves AVX2, and both types are 64 plain bytes.
        unsafe {
            let these = std::mem::transmute::<[i64; 8], [__m256i; 2]>(*these);
            let mut counts = [_mm256_setzero_si256(); 2];
            for &other in all {
                for (count, these) in counts.iter_mut().zip(these) {
                    *count = _mm256_sub_epi64(*count, _mm256_cmpgt_epi64(these, _mm256_set1_epi64x(other)));
                }
            }
            std::mem::transmute::<[__m256i; 2], [i64; 8]>(counts)
        }
    }

    #[inline(always)]
    fn gather(self, source: &[u8], ranges: impl Iterator<Item = Range<usize>>, length: usize, out: &mut Vec<u8>) {
        out.reserve(length + 64);
        let (room, mut written) = (out.spare_capacity_mut(), 0);
        for range in ranges {
            match source.get(range.start..range.start + 64) {
                Some(bytes) if range.len() <= 32 => room[written..written + 32].write_copy_of_slice(&bytes[..32]),
                Some(bytes) if range.len() <= 64 => room[written..written + 64].write_copy_of_slice(bytes),
                _ => room[written..written + range.len()].write_copy_of_slice(&source[range.clone()]),
            };
            written += range.len();
        }
        // SAFETY: each range wrote at least its own length, from where the one before it ended.
        unsafe { out.set_len(out.len() + written) };
    }
}
