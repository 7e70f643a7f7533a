//! Splits ASCII 32 bytes at a time: a space is put before every byte, and then all that does not count is squeezed out.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use canonid::Backend;

pub(super) const BLOCK: usize = 32;
/// Twice a block, and what the last store writes beyond that.
const ROOM: usize = 2 * BLOCK + 8;

/// Indexed by which of four bytes start a word (the low bits) and which are kept: where each byte of the
/// result comes from. Bytes 0 to 3 are the text, and byte 4 is a space.
static SHUFFLES: [[u8; 8]; 256] = {
    let mut shuffles = [[4; 8]; 256];
    let mut index = 0;
    while index < 256 {
        let (mut byte, mut length) = (0, 0);
        while byte < 4 {
            length += index >> byte & 1;
            if index >> (4 + byte) & 1 == 1 {
                shuffles[index][length] = byte as u8;
                length += 1;
            }
            byte += 1;
        }
        index += 1;
    }
    shuffles
};

/// Proof that the processor has the instructions.
#[derive(Clone, Copy)]
pub(super) struct Avx2(());

impl Avx2 {
    pub fn of(backend: Backend) -> Option<Self> {
        (backend != Backend::PORTABLE).then_some(Self(()))
    }

    /// Returns how many bytes it read and wrote. It stops at what is not ASCII, at the escapes `\\` and `\u`, and
    /// near the end of either slice.
    #[inline]
    pub fn split(self, text: &[u8], has_escapes: bool, is_in_run: &mut bool, out: &mut [u8]) -> (usize, usize) {
        // SAFETY: every back end but the portable one has these features.
        unsafe { split(text, has_escapes, is_in_run, out) }
    }
}

#[target_feature(enable = "avx2,bmi1,bmi2,popcnt,lzcnt")]
fn split(text: &[u8], has_escapes: bool, is_in_run: &mut bool, out: &mut [u8]) -> (usize, usize) {
    let all = |byte: u8| _mm256_set1_epi8(byte as i8);
    let bits = |flags| _mm256_movemask_epi8(flags) as u32;
    // Bit n of entry m says that the byte 16n + m is a symbol: # $ % & ( ) * + - / < = > @ [ \ ] ^ _ { | } ~
    let symbols_by_low =
        _mm256_broadcastsi128_si256(_mm_set_epi64x(0x24A8_ACA8_A404_0404_u64 as i64, 0x0004_0404_0400_0010));
    let bit_by_high = _mm256_set1_epi64x(0x8040_2010_0804_0201_u64 as i64);
    let (mut read, mut written, mut run_before) = (0, 0, u32::from(*is_in_run));
    while let (Some(block), Some(room)) =
        (text[read..].first_chunk::<BLOCK>(), out[written..].first_chunk_mut::<ROOM>())
    {
        // SAFETY: the block has 32 bytes.
        let bytes = unsafe { _mm256_loadu_si256(block.as_ptr().cast()) };
        let within = |bytes, first: u8, last: u8| {
            _mm256_and_si256(_mm256_cmpgt_epi8(bytes, all(first - 1)), _mm256_cmpgt_epi8(all(last + 1), bytes))
        };
        let folded = _mm256_or_si256(bytes, _mm256_and_si256(within(bytes, b'A', b'Z'), all(0x20)));
        let runs = bits(_mm256_or_si256(within(folded, b'a', b'z'), within(bytes, b'0', b'9')));
        let high = _mm256_shuffle_epi8(bit_by_high, _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), all(15)));
        let symbols = bits(_mm256_cmpeq_epi8(_mm256_and_si256(_mm256_shuffle_epi8(symbols_by_low, bytes), high), high));

        // The other escapes stand for white space or a quotation mark, so both of their bytes are a gap.
        let escapes = if has_escapes { bits(_mm256_cmpeq_epi8(bytes, all(b'\\'))) } else { 0 };
        let hard = escapes & (escapes | bits(_mm256_cmpeq_epi8(bytes, all(b'u')))) >> 1;
        let stops = bits(bytes) | hard;
        // An escape that is cut in two waits for the next block.
        let length = (stops | escapes & 1 << 31).trailing_zeros();
        let counted = _bzhi_u32(!(escapes | escapes << 1), length);
        let (runs, symbols) = (runs & counted, symbols & counted);
        let starts = runs & !(runs << 1 | run_before) | symbols;

        const LOW_HALVES: u64 = 0x0F0F_0F0F_0F0F_0F0F;
        let spread = |bits: u32| {
            let pairs = (u64::from(bits) | u64::from(bits) << 16) & 0x0000_FFFF_0000_FFFF;
            let bytes = (pairs | pairs << 8) & 0x00FF_00FF_00FF_00FF;
            (bytes | bytes << 4) & LOW_HALVES
        };
        let indices = (spread(starts) | spread(runs | symbols) << 4).to_le_bytes();
        // SAFETY: both types are 32 bytes of plain numbers.
        let fours = unsafe { std::mem::transmute::<__m256i, [u32; 8]>(folded) };
        let mut filled = 0;
        for (four, index) in fours.into_iter().zip(indices) {
            let source = _mm_cvtsi64_si128(i64::from(four) | i64::from(b' ') << 32);
            let shuffle = _mm_cvtsi64_si128(i64::from_le_bytes(SHUFFLES[usize::from(index)]));
            let packed = _mm_cvtsi128_si64(_mm_shuffle_epi8(source, shuffle));
            room[filled..filled + 8].copy_from_slice(&packed.to_le_bytes());
            filled += index.count_ones() as usize;
        }
        run_before = ((u64::from(runs) << 1 | u64::from(run_before)) >> length) as u32 & 1;
        (read, written) = (read + length as usize, written + filled);
        if stops != 0 {
            break;
        }
    }
    *is_in_run = run_before != 0;
    (read, written)
}
