//! The kernels for any processor, in a form that compilers turn into its own vector instructions.

use std::ops::Range;

use super::{Job, Kernel, Unit, is_plain, wide::Wide};

#[derive(Clone, Copy)]
pub(super) struct Portable;

#[inline(never)]
pub(super) fn run<J: Job>(job: J) -> J::Output {
    job.run(Portable)
}

/// How many leading units pass `test`. Whole groups are tested without branches, which compilers
/// turn into vector code on any processor.
#[inline(always)]
fn leading<T: Unit>(text: &[T], test: impl Fn(u32) -> bool) -> usize {
    const GROUP: usize = 16;
    let passes = |group: &&[T; GROUP]| group.iter().fold(true, |all, &unit| all & test(unit.into()));
    let whole = GROUP * text.as_chunks().0.iter().take_while(passes).count();
    whole + text[whole..].iter().take_while(|&&unit| test(unit.into())).count()
}

/// A bit for each byte that passes `test`.
#[inline(always)]
fn places<const N: usize>(bytes: &[u8; N], test: impl Fn(u8) -> bool) -> u64 {
    let flags = each(*bytes, |_, byte| u8::from(test(byte)));
    let mut places = 0;
    for (group, &flags) in flags.as_chunks().0.iter().enumerate() {
        // The multiplication gathers the lowest bit of each of eight bytes.
        places |= (u64::from_le_bytes(flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) << (8 * group);
    }
    places
}

#[inline(always)]
fn each<const N: usize>(mut bytes: [u8; N], change: impl Fn(usize, u8) -> u8) -> [u8; N] {
    for (at, byte) in bytes.iter_mut().enumerate() {
        *byte = change(at, *byte);
    }
    bytes
}

impl Wide for Portable {
    type Bytes = [u8; 64];

    #[inline(always)]
    fn read(self, bytes: &[u8; 64]) -> [u8; 64] {
        *bytes
    }

    #[inline(always)]
    fn write_kept(self, bytes: [u8; 64], mut kept: u64, out: &mut [u8; 64]) {
        for byte in &mut out[..kept.count_ones() as usize] {
            *byte = bytes[kept.trailing_zeros() as usize % 64];
            kept &= kept.wrapping_sub(1);
        }
    }

    #[inline(always)]
    fn plus(self, bytes: [u8; 64], addend: u8) -> [u8; 64] {
        each(bytes, |_, byte| byte.wrapping_add(addend))
    }

    #[inline(always)]
    fn where_equal(self, bytes: [u8; 64], wanted: u8) -> u64 {
        places(&bytes, |byte| byte == wanted)
    }

    #[inline(always)]
    fn where_below(self, bytes: [u8; 64], limit: u8) -> u64 {
        places(&bytes, |byte| byte < limit)
    }

    #[inline(always)]
    fn where_escape_letter(self, bytes: [u8; 64]) -> u64 {
        // Plain comparisons would be turned into a test of bits, which has no vector form.
        places(&bytes, |byte| b"\"\\bfnrt".iter().fold(u8::MAX, |least, letter| least.min(byte ^ letter)) == 0)
    }

    #[inline(always)]
    fn where_special<const ASCII: bool>(self, bytes: [u8; 64]) -> u64 {
        places(&bytes, |byte| !is_plain::<ASCII>(byte.into()))
    }
}

impl Kernel for Portable {
    #[inline(always)]
    fn run_apart<J: Job>(self, job: J) -> J::Output {
        run(job)
    }

    #[inline(always)]
    fn encode<const ASCII: bool, T: Unit>(self, text: &[T], out: &mut Vec<u8>) -> usize {
        let length = leading(text, is_plain::<true>);
        out.extend(text[..length].iter().map(|&unit| unit.into() as u8));
        length
    }

    #[inline(always)]
    fn plain_length<const ASCII: bool>(self, json: &[u8; 32]) -> usize {
        (places(json, |byte| !is_plain::<ASCII>(byte.into())) as u32).trailing_zeros() as usize
    }

    #[inline(always)]
    fn non_digits(self, json: &[u8; 32]) -> u32 {
        places(json, |byte| !byte.is_ascii_digit()) as u32
    }

    #[inline(always)]
    fn sixteen_digits(self, text: &[u8; 17], places: usize) -> [i32; 2] {
        let digit = |at: usize| i32::from(text[at + usize::from(at + places >= 16)] & 15);
        [0..8, 8..16].map(|group| group.fold(0, |value, at| 10 * value + digit(at)))
    }

    #[inline(always)]
    fn count_lower(self, these: &[i64; 8], all: &[i64]) -> [i64; 8] {
        all.iter().fold([0; 8], |counts, &other| std::array::from_fn(|at| counts[at] + i64::from(other < these[at])))
    }

    #[inline(always)]
    fn gather(self, source: &[u8], ranges: impl Iterator<Item = Range<usize>>, length: usize, out: &mut Vec<u8>) {
        out.reserve(length);
        ranges.for_each(|range| out.extend_from_slice(&source[range]));
    }
}
