//! The plain twin of the vector kernels: it copies what needs no escape, and nothing more.

use std::ops::Range;

use super::{Job, Kernel, Step, Unit, is_plain};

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

impl Kernel for Portable {
    #[inline(always)]
    fn run_apart<J: Job>(self, job: J) -> J::Output {
        run(job)
    }

    #[inline(always)]
    fn escape<const ASCII: bool>(self, text: &[u8], out: &mut Vec<u8>) -> usize {
        let length = leading(text, is_plain::<ASCII>);
        out.extend_from_slice(&text[..length]);
        length
    }

    #[inline(always)]
    fn encode<const ASCII: bool, T: Unit>(self, text: &[T], out: &mut Vec<u8>) -> usize {
        let length = leading(text, is_plain::<true>);
        out.extend(text[..length].iter().map(|&unit| unit.into() as u8));
        length
    }

    #[inline(always)]
    fn canonical_length<const ASCII: bool>(self, json: &[u8; 64]) -> usize {
        leading(json, is_plain::<ASCII>)
    }

    #[inline(always)]
    fn plain_length<const ASCII: bool>(self, json: &[u8; 32]) -> usize {
        leading(json, is_plain::<ASCII>)
    }

    #[inline(always)]
    fn decode_literal(self, _: &[u8; 64], _: &mut [u8; 64]) -> Step {
        Step::default()
    }

    #[inline(always)]
    fn copy_integers(self, _: &[u8; 64], _: &mut [u8; 64]) -> Step {
        Step::default()
    }

    #[inline(always)]
    fn non_digits(self, json: &[u8; 32]) -> u32 {
        // The multiplication gathers the lowest bit of each of eight bytes.
        let gather = |flags: &[u8; 8]| (u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u32;
        let flags = json.map(|byte| u8::from(!byte.is_ascii_digit()));
        flags.as_chunks().0.iter().rev().fold(0, |mask, flags| mask << 8 | gather(flags))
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
