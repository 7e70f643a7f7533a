//! The plain twin of the vector kernels: it copies what needs no escape, and nothing more.

use super::{Job, Kernel, Unit, is_plain};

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
    fn copy_literal<const ASCII: bool>(self, json: &[u8], out: &mut Vec<u8>) -> usize {
        self.escape::<ASCII>(json, out)
    }

    #[inline(always)]
    fn copy_short_literal<const ASCII: bool>(self, _: &[u8], _: &mut Vec<u8>) -> Option<usize> {
        None
    }

    #[inline(always)]
    fn leading_digits(self, json: &[u8]) -> usize {
        json.iter().take_while(|byte| byte.is_ascii_digit()).count()
    }

    #[inline(always)]
    fn copy(self, source: &[u8], start: usize, end: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&source[start..end]);
    }
}
