//! Text kernels for AVX-512 with VBMI2. Its byte-wise expand and compress spell common escapes
//! without a branch, which matters because they fall at random in prose.
#![allow(unsafe_code)]

mod numbers;

use std::{arch::x86_64::*, ops::Range};

use super::{
    CONTROL_ESCAPES, Job, Kernel, Step, Unit,
    avx2::Avx2,
    decode::{self, Shuffle, counting},
    wide::Wide,
};

/// A value exists only inside [`run`], so it proves AVX-512.
#[derive(Clone, Copy)]
struct Avx512(Avx2);

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512cd")
        && is_x86_feature_detected!("avx512ifma")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512vbmi2")
}

#[inline(never)]
#[target_feature(
    enable = "avx2,fma,bmi1,bmi2,popcnt,lzcnt,avx512f,avx512bw,avx512cd,avx512ifma,avx512vl,avx512vbmi,avx512vbmi2"
)]
pub(super) fn run<J: Job>(job: J) -> J::Output {
    // SAFETY: this function's features include those of `Avx2`.
    job.run(Avx512(unsafe { Avx2::new() }))
}

/// The characters that have a short escape, and the letter of each.
const ESCAPED: &[u8] = b"\"\\\x08\x0C\n\r\t";
const LETTERS: &[u8] = b"\"\\bfnrt";

/// A table with each value under the low six bits of its key. No other entry equals its own index.
const fn by_low_bits(keys: &[u8], values: &[u8]) -> [u8; 64] {
    let (mut table, mut index) = ([0; 64], 0);
    table[0] = 1;
    while index < keys.len() {
        table[keys[index] as usize % 64] = values[index];
        index += 1;
    }
    table
}

impl Avx512 {
    /// The bytes that `table` gives back.
    #[inline(always)]
    fn where_listed(self, bytes: __m512i, table: &[u8; 64]) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmpeq_epi8_mask(_mm512_permutexvar_epi8(bytes, self.read(table)), bytes) }
    }

    /// Appends the first `length` of the 64 bytes.
    #[inline(always)]
    fn append(self, bytes: __m512i, length: usize, out: &mut Vec<u8>) {
        out.reserve(64);
        // SAFETY: `self` proves AVX-512; 64 bytes were reserved and are written before the length grows.
        unsafe {
            _mm512_storeu_si512(out.as_mut_ptr().add(out.len()).cast(), bytes);
            out.set_len(out.len() + length.min(64));
        }
    }
}

impl Shuffle for Avx512 {
    #[inline(always)]
    fn either(self, a: __m512i, b: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_or_si512(a, b) }
    }

    #[inline(always)]
    fn bits(self, bytes: __m512i, mask: u8, shift: i32) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let (bits, count) = (_mm512_and_si512(bytes, _mm512_set1_epi8(mask as i8)), _mm_cvtsi32_si128(shift.abs()));
            if shift < 0 { _mm512_srl_epi16(bits, count) } else { _mm512_sll_epi16(bits, count) }
        }
    }

    #[inline(always)]
    fn earlier(self, bytes: __m512i, distance: u8) -> __m512i {
        let sources = self.plus(self.read(&const { counting(0, 1) }), distance.wrapping_neg());
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_permutexvar_epi8(sources, bytes) }
    }

    #[inline(always)]
    fn replace(self, bytes: __m512i, places: u64, others: __m512i) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_mask_mov_epi8(bytes, places, others) }
    }
}

impl Wide for Avx512 {
    type Bytes = __m512i;

    #[inline(always)]
    fn read(self, bytes: &[u8; 64]) -> __m512i {
        // SAFETY: `self` proves AVX-512, and the reference covers the 64 bytes.
        unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
    }

    #[inline(always)]
    fn write_kept(self, bytes: __m512i, kept: u64, out: &mut [u8; 64]) {
        // SAFETY: as above.
        unsafe { _mm512_storeu_si512(out.as_mut_ptr().cast(), _mm512_maskz_compress_epi8(kept, bytes)) }
    }

    #[inline(always)]
    fn plus(self, bytes: __m512i, addend: u8) -> __m512i {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_add_epi8(bytes, _mm512_set1_epi8(addend as i8)) }
    }

    #[inline(always)]
    fn where_equal(self, bytes: __m512i, byte: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte as i8)) }
    }

    #[inline(always)]
    fn where_below(self, bytes: __m512i, limit: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmplt_epu8_mask(bytes, _mm512_set1_epi8(limit as i8)) }
    }

    #[inline(always)]
    fn where_escape_letter(self, bytes: __m512i) -> u64 {
        // The quote shares its low bits with `b`, which comes later and takes the entry.
        self.where_listed(bytes, &const { by_low_bits(LETTERS, LETTERS) }) | self.where_equal(bytes, b'"')
    }
}

impl Kernel for Avx512 {
    #[inline(always)]
    fn run_apart<J: Job>(self, job: J) -> J::Output {
        // SAFETY: `self` proves the features.
        unsafe { run(job) }
    }

    #[inline(always)]
    fn escape<const ASCII: bool>(self, text: &[u8], out: &mut Vec<u8>) -> usize {
        /// This many bytes are taken at once, unless their escapes need more than the rest of 64.
        const STRIDE: usize = 56;
        out.reserve(2 * text.len() + 64);
        let (mut at, mut written) = (0, out.len());
        // SAFETY: `self` proves AVX-512. The masked loads touch only bytes of `text`. Each input
        // byte adds at most two output bytes, so every 64-byte store lies in what was reserved,
        // and the length grows only over stored bytes.
        unsafe {
            // Keys and names are short and plain, and the long chain of steps below would hold them up.
            if text.len() <= 32 {
                let present = _bzhi_u32(!0, text.len() as u32);
                let bytes = _mm256_maskz_loadu_epi8(present, text.as_ptr().cast());
                if self.0.special::<ASCII>(bytes) & present == 0 {
                    _mm256_storeu_si256(out.as_mut_ptr().add(written).cast(), bytes);
                    out.set_len(written + text.len());
                    return text.len();
                }
            }
            loop {
                let mut count = (text.len() - at).min(STRIDE);
                let present = _bzhi_u64(!0, count as u32);
                let bytes = _mm512_maskz_loadu_epi8(present, text.as_ptr().add(at).cast());
                let mut escaped = self.where_listed(bytes, &const { by_low_bits(ESCAPED, ESCAPED) });
                let letters = self.read(&const { by_low_bits(ESCAPED, LETTERS) });
                let spelled = _mm512_mask_permutexvar_epi8(bytes, escaped, bytes, letters);
                let stops = self.where_forbidden::<ASCII>(spelled) & present;
                // Give each byte two slots, backslash and letter, and squeeze out the unused ones.
                const EVEN: u64 = 0x5555_5555_5555_5555;
                let low = _pext_u64(EVEN, _pdep_u64(escaped, EVEN) | !EVEN);
                let high = _pext_u64(EVEN, _pdep_u64(escaped >> 32, EVEN) | !EVEN);
                let backslash_slots = low | high << 32 << (escaped as u32).count_ones();
                let expanded = _mm512_mask_expand_epi8(_mm512_set1_epi8(b'\\' as i8), !backslash_slots, spelled);
                _mm512_storeu_si512(out.as_mut_ptr().add(written).cast(), expanded);
                if stops != 0 || count + escaped.count_ones() as usize > 64 {
                    std::hint::cold_path();
                    count = stops.trailing_zeros().min(escaped.count_zeros().max(32)) as usize;
                    escaped = _bzhi_u64(escaped, count as u32);
                    if stops >> count & 1 != 0 {
                        out.set_len(written + count + escaped.count_ones() as usize);
                        return at + count;
                    }
                }
                written += count + escaped.count_ones() as usize;
                at += count;
                if at == text.len() {
                    out.set_len(written);
                    return at;
                }
            }
        }
    }

    #[inline(always)]
    fn encode<const ASCII: bool, T: Unit>(self, text: &[T], out: &mut Vec<u8>) -> usize {
        let mut at = 0;
        // SAFETY: `self` proves AVX-512, and the masked loads touch only units of `text`.
        unsafe {
            macro_rules! all {
                ($value:expr) => {
                    _mm512_set1_epi32($value as u32 as i32)
                };
            }
            let letters = _mm512_cvtepu8_epi32(_mm_loadu_si128(CONTROL_ESCAPES.as_ptr().cast()));
            // The bit offsets of the four sextets of each code point in a 64-bit pair, highest first.
            let sextet_offsets = _mm512_set1_epi64(0x2026_2C32_0006_0C12);
            while at < text.len() {
                let present = _bzhi_u32(!0, (text.len() - at).min(16) as u32) as u16;
                let source = text.as_ptr().add(at);
                let points = match size_of::<T>() {
                    1 => _mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(present, source.cast())),
                    2 => _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(present, source.cast())),
                    _ => _mm512_maskz_loadu_epi32(present, source.cast()),
                };
                let controls = _mm512_cmplt_epu32_mask(points, all!(0x20));
                let letter =
                    _mm512_mask_permutexvar_epi32(points, controls, _mm512_min_epu32(points, all!(15)), letters);
                // Absent units load as U+0000, which stops too.
                let stops = _mm512_mask_cmpeq_epi32_mask(controls, letter, all!(b'u'))
                    | _mm512_cmpeq_epi32_mask(_mm512_srli_epi32::<11>(points), all!(0xD800 >> 11))
                    | _mm512_cmpgt_epu32_mask(points, all!(if ASCII { 0x7E } else { 0x10FFFF }));
                let escaped = controls
                    | _mm512_cmpeq_epi32_mask(points, all!(b'"'))
                    | _mm512_cmpeq_epi32_mask(points, all!(b'\\'));
                let mut spelled = _mm512_mask_or_epi32(points, escaped, _mm512_slli_epi32::<8>(letter), all!(b'\\'));
                if !ASCII {
                    let three = _mm512_cmpgt_epu32_mask(points, all!(0x7FF));
                    let four = _mm512_cmpgt_epu32_mask(points, all!(0xFFFF));
                    let markers = _mm512_mask_mov_epi32(all!(0x80C0_0000u32), three, all!(0x8080_E000u32));
                    let markers = _mm512_mask_mov_epi32(markers, four, all!(0x8080_80F0u32));
                    let sextets =
                        _mm512_and_si512(_mm512_multishift_epi64_epi8(sextet_offsets, points), all!(0x3F3F_3F3F));
                    spelled =
                        _mm512_mask_or_epi32(spelled, _mm512_cmpgt_epu32_mask(points, all!(0x7F)), sextets, markers);
                }
                // No byte of canonical text is zero, so the zeros are the gaps.
                let used = _mm512_test_epi8_mask(spelled, spelled);
                let packed = _mm512_maskz_compress_epi8(used, spelled);
                if stops != 0 {
                    let count = stops.trailing_zeros();
                    self.append(packed, _bzhi_u64(used, 4 * count).count_ones() as usize, out);
                    return at + count as usize;
                }
                self.append(packed, used.count_ones() as usize, out);
                at += 16;
            }
        }
        at
    }

    #[inline(always)]
    fn floats<const N: usize>(self, values: &[f64; N], are_pairs: bool, out: &mut Vec<u8>) {
        for eight in values.chunks(8) {
            self.append_floats(eight, are_pairs, out);
        }
    }

    #[inline(always)]
    fn integers<const N: usize>(self, values: &[u32; N], out: &mut Vec<u8>) {
        for eight in values.chunks(8) {
            self.append_integers(eight, out);
        }
    }

    #[inline(always)]
    fn decode_literal(self, json: &[u8; 64], out: &mut [u8; 64]) -> Step {
        decode::decode_literal(self, json, out)
    }

    #[inline(always)]
    fn plain_length<const ASCII: bool>(self, json: &[u8; 32]) -> usize {
        self.0.plain_length::<ASCII>(json)
    }

    #[inline(always)]
    fn non_digits(self, json: &[u8; 32]) -> u32 {
        self.0.non_digits(json)
    }

    #[inline(always)]
    fn sixteen_digits(self, text: &[u8; 17], places: usize) -> [i32; 2] {
        self.0.sixteen_digits(text, places)
    }

    #[inline(always)]
    fn count_lower(self, these: &[i64; 8], all: &[i64]) -> [i64; 8] {
        self.0.count_lower(these, all)
    }

    #[inline(always)]
    fn gather(self, source: &[u8], ranges: impl Iterator<Item = Range<usize>>, length: usize, out: &mut Vec<u8>) {
        self.0.gather(source, ranges, length, out);
    }
}
