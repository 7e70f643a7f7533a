//! Text kernels for AVX-512 with VBMI2. Its byte-wise expand and compress spell common escapes
//! without a branch, which matters because they fall at random in prose.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::{CONTROL_ESCAPES, Job, Kernel, Unit, avx2::Avx2, window::Window};

/// A value exists only inside [`run`], so it proves AVX-512.
#[derive(Clone, Copy)]
struct Avx512(Avx2);

pub(super) fn is_available() -> bool {
    is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl")
        && is_x86_feature_detected!("avx512vbmi")
        && is_x86_feature_detected!("avx512vbmi2")
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt,lzcnt,avx512f,avx512bw,avx512vl,avx512vbmi,avx512vbmi2")]
pub(super) fn run<J: Job>(job: J) -> J::Output {
    // SAFETY: this function's features include those of `Avx2`.
    job.run(Avx512(unsafe { Avx2::new() }))
}

/// Looked up by a byte's low six bits, this gives the byte back only for `"\bfnrt`, except that
/// `"` shares its bits with `b` and is compared on its own.
const ESCAPE_LETTERS: [u8; 64] = {
    let mut table = [0; 64];
    table[0] = 1;
    let (letters, mut index) = (b"\\bfnrt", 0);
    while index < letters.len() {
        table[letters[index] as usize % 64] = letters[index];
        index += 1;
    }
    table
};

impl Avx512 {
    /// Up to 64 bytes of `text`, with zeros after its end.
    #[inline(always)]
    fn load(self, text: &[u8]) -> __m512i {
        // SAFETY: `self` proves AVX-512. The plain load has 64 bytes to read, and the masked one
        // touches only the bytes of `text`.
        unsafe {
            if text.len() >= 64 {
                _mm512_loadu_si512(text.as_ptr().cast())
            } else {
                _mm512_maskz_loadu_epi8(_bzhi_u64(!0, text.len() as u32), text.as_ptr().cast())
            }
        }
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

    #[inline(always)]
    fn equal(self, bytes: __m512i, byte: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(byte as i8)) }
    }

    #[inline(always)]
    fn window<const ASCII: bool>(self, bytes: __m512i) -> Window {
        let quotes = self.equal(bytes, b'"');
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let letters = _mm512_permutexvar_epi8(bytes, self.load(&ESCAPE_LETTERS));
            let too_high = if ASCII { _mm512_cmpgt_epu8_mask(bytes, _mm512_set1_epi8(0x7E)) } else { 0 };
            Window {
                quotes,
                backslashes: self.equal(bytes, b'\\'),
                forbidden: _mm512_cmplt_epu8_mask(bytes, _mm512_set1_epi8(0x20)) | too_high,
                short_escapes: _mm512_cmpeq_epi8_mask(letters, bytes) | quotes,
            }
        }
    }

    /// Like `copy_literal`, and it also turns `\uXXXX` above U+007F and surrogate pairs into UTF-8.
    /// Each output byte is computed in the place of one of its escape's hex digits, `abcd`.
    #[inline(always)]
    fn decode_literal(self, json: &[u8], out: &mut Vec<u8>) -> usize {
        /// A surrogate pair that starts before this byte ends inside the window.
        const WHOLE_PAIRS: usize = 64 - 12;
        let mut at = 0;
        // SAFETY: `self` proves AVX-512, and memory is touched only through `load` and `append`.
        unsafe {
            macro_rules! all {
                ($value:expr) => {
                    _mm512_set1_epi8($value as u8 as i8)
                };
            }
            // The shifts are on 16-bit lanes, so bits that would cross into another byte are masked.
            macro_rules! bits {
                ($bytes:expr, & $mask:literal << $shift:literal) => {
                    _mm512_slli_epi16::<$shift>(_mm512_and_si512($bytes, all!($mask)))
                };
                ($bytes:expr, & $mask:literal >> $shift:literal) => {
                    _mm512_srli_epi16::<$shift>(_mm512_and_si512($bytes, all!($mask)))
                };
            }
            let places = self.load(&const { places() });
            let (back_one, back_five) = (_mm512_sub_epi8(places, all!(1)), _mm512_sub_epi8(places, all!(5)));
            loop {
                let bytes = self.load(&json[at..]);
                let window = self.window::<false>(bytes);
                let starts = window.escape_starts();

                let digit = _mm512_sub_epi8(bytes, all!(b'0'));
                let letter = _mm512_sub_epi8(_mm512_or_si512(bytes, all!(0x20)), all!(b'a'));
                let letters = _mm512_cmplt_epu8_mask(letter, all!(6));
                let hex = _mm512_cmplt_epu8_mask(digit, all!(10)) | letters;
                let nibbles = _mm512_mask_add_epi8(digit, letters, letter, all!(10));
                let hex_pairs = hex & hex >> 1;
                let units = starts & self.equal(bytes, b'u') >> 1 & hex_pairs >> 2 & hex_pairs >> 4;

                let (zero, high_bit) = (self.equal(nibbles, 0), _mm512_test_epi8_mask(nibbles, all!(8)));
                let short = units & zero >> 2 & !(high_bit >> 3);
                let ascii = short & zero >> 3 & !(high_bit >> 4);
                let surrogates = units & self.equal(nibbles, 0xD) >> 2 & high_bit >> 3;
                let lows = surrogates & _mm512_test_epi8_mask(nibbles, all!(4)) >> 3;
                let highs = surrogates & !lows & lows >> 6;
                let paired = highs | highs << 6;
                let decoded = units & !ascii & !surrogates | paired;
                let longest = decoded & !short & !paired;

                let before = _mm512_permutexvar_epi8(back_one, nibbles);
                let at_c = _mm512_or_si512(bits!(before, &15 << 2), bits!(nibbles, &12 >> 2));
                let at_d = _mm512_or_si512(bits!(before, &3 << 4), nibbles);
                let plane = _mm512_add_epi8(_mm512_and_si512(at_c, all!(15)), all!(1));
                let second =
                    _mm512_or_si512(bits!(_mm512_permutexvar_epi8(back_one, plane), &3 << 4), bits!(at_d, &60 >> 2));
                let third = _mm512_or_si512(
                    bits!(_mm512_permutexvar_epi8(back_five, nibbles), &3 << 4),
                    _mm512_and_si512(at_c, all!(15)),
                );
                let mut spelled = bytes;
                for (place, value, marker) in [
                    (longest << 2, nibbles, 0xE0),
                    (decoded << 4, at_c, 0x80),
                    (short << 4, at_c, 0xC0),
                    (decoded << 5, at_d, 0x80),
                    (highs << 4, bits!(plane, &28 >> 2), 0xF0),
                    (highs << 5, second, 0x80),
                    (highs << 10, third, 0x80),
                ] {
                    spelled = _mm512_mask_add_epi8(spelled, place, value, all!(marker));
                }

                let stops = (window.quotes | window.forbidden) & !(starts << 1)
                    | starts & !(window.short_escapes >> 1) & !decoded;
                let length = stops.trailing_zeros();
                let kept = _bzhi_u64(!(decoded | decoded << 1 | decoded << 3 | (decoded & !longest) << 2), length);
                self.append(_mm512_maskz_compress_epi8(kept, spelled), kept.count_ones() as usize, out);
                at += length as usize;
                if (length as usize) < WHOLE_PAIRS {
                    return at;
                }
            }
        }
    }
}

/// Each byte's own index.
const fn places() -> [u8; 64] {
    let (mut places, mut index) = ([0; 64], 0);
    while index < 64 {
        places[index] = index as u8;
        index += 1;
    }
    places
}

impl Kernel for Avx512 {
    #[inline(always)]
    fn escape<const ASCII: bool>(self, text: &[u8], out: &mut Vec<u8>) -> usize {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        out.reserve(2 * text.len() + 64);
        let (mut at, mut written) = (0, out.len());
        // SAFETY: `self` proves AVX-512. The masked load touches only bytes of `text`. Each input
        // byte adds at most two output bytes, so every 64-byte store lies in what was reserved,
        // and the length grows only over stored bytes.
        unsafe {
            let letters = _mm256_loadu_si256(CONTROL_ESCAPES.as_ptr().cast());
            loop {
                let mut count = (text.len() - at).min(32);
                let present = _bzhi_u32(!0, count as u32);
                let bytes = _mm256_maskz_loadu_epi8(present, text.as_ptr().add(at).cast());
                let controls = _mm256_mask_cmplt_epu8_mask(present, bytes, _mm256_set1_epi8(0x20));
                let spelled = _mm256_mask_permutexvar_epi8(bytes, controls, bytes, letters);
                let mut stops = _mm256_mask_cmpeq_epi8_mask(controls, spelled, _mm256_set1_epi8(b'u' as i8));
                if ASCII {
                    stops |= _mm256_cmpgt_epu8_mask(bytes, _mm256_set1_epi8(0x7E));
                }
                let mut escaped = controls
                    | _mm256_cmpeq_epi8_mask(bytes, _mm256_set1_epi8(b'"' as i8))
                    | _mm256_cmpeq_epi8_mask(bytes, _mm256_set1_epi8(b'\\' as i8));
                // Give each byte two slots, backslash and letter, and squeeze out the unused ones.
                let letter_slots = _pext_u64(!EVEN, _pdep_u64(escaped.into(), EVEN) | !EVEN);
                let backslashes = _mm512_set1_epi8(b'\\' as i8);
                let expanded = _mm512_mask_expand_epi8(backslashes, letter_slots, _mm512_castsi256_si512(spelled));
                _mm512_storeu_si512(out.as_mut_ptr().add(written).cast(), expanded);
                if stops != 0 {
                    std::hint::cold_path();
                    count = stops.trailing_zeros() as usize;
                    escaped = _bzhi_u32(escaped, count as u32);
                    out.set_len(written + count + escaped.count_ones() as usize);
                    return at + count;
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
    fn copy_literal<const ASCII: bool>(self, json: &[u8], out: &mut Vec<u8>) -> usize {
        let mut at = 0;
        loop {
            let bytes = self.load(&json[at..]);
            let (length, stops) = self.window::<ASCII>(bytes).canonical_prefix();
            self.append(bytes, length, out);
            at += length;
            if stops && !ASCII && json[at..].starts_with(b"\\u") {
                return at + self.decode_literal(&json[at..], out);
            } else if stops {
                return at;
            }
        }
    }

    #[inline(always)]
    fn copy_short_literal<const ASCII: bool>(self, json: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        self.0.copy_short_literal::<ASCII>(json, out)
    }

    #[inline(always)]
    fn leading_digits(self, json: &[u8]) -> usize {
        self.0.leading_digits(json)
    }

    #[inline(always)]
    fn copy(self, source: &[u8], start: usize, end: usize, out: &mut Vec<u8>) {
        self.0.copy(source, start, end, out);
    }
}
