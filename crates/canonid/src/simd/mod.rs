//! The text kernels, and the run-time choice between them.
//!
//! A kernel handles a prefix of its input and says how much that was; the caller's plain code
//! spells the next character and asks again. So a kernel may always stop early, and the rare
//! cases are written once.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "x86_64")]
mod decode;
mod escape;
mod portable;
pub(crate) mod wide;

use std::{
    ops::Range,
    sync::atomic::{AtomicU8, Ordering},
};

use crate::writer::digits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Portable,
    Avx2,
    Avx512,
}

const LEVELS: [Level; 3] = [Level::Portable, Level::Avx2, Level::Avx512];

impl Level {
    fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => avx2::is_available(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => avx2::is_available() && avx512::is_available(),
            #[cfg(not(target_arch = "x86_64"))]
            _ => false,
        }
    }
}

/// A set of kernels that this processor can run. All give the same IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Backend(Level);

impl Backend {
    /// The plain code, which runs anywhere.
    pub const PORTABLE: Self = Self(Level::Portable);

    /// Every back end that this processor can run, slowest first.
    pub fn available() -> impl Iterator<Item = Self> {
        LEVELS.into_iter().filter(|level| level.is_available()).map(Self)
    }

    /// The one that `CANONID_BACKEND` names if this processor can run it, else the fastest.
    pub fn chosen() -> Self {
        // An atomic rather than a lock, which another thread could hold during a fork.
        static CHOSEN: AtomicU8 = AtomicU8::new(u8::MAX);
        if let Some(&level) = LEVELS.get(usize::from(CHOSEN.load(Ordering::Relaxed))) {
            return Self(level);
        }
        let wanted = std::env::var("CANONID_BACKEND").unwrap_or_default();
        let named = Self::available().find(|backend| backend.name() == wanted);
        let chosen = named.or_else(|| Self::available().last()).unwrap_or(Self::PORTABLE);
        CHOSEN.store(chosen.0 as u8, Ordering::Relaxed);
        chosen
    }

    /// `portable`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Portable => "portable",
            Level::Avx2 => "avx2",
            Level::Avx512 => "avx512",
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn has_avx512(self) -> bool {
        self.0 == Level::Avx512
    }

    #[cfg(target_arch = "x86_64")]
    pub(crate) fn has_sha(self) -> bool {
        self.0 >= Level::Avx2 && is_x86_feature_detected!("sha")
    }

    /// Runs `job` compiled for this back end's instructions.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(crate) fn run<J: Job>(self, job: J) -> J::Output {
        match self.0 {
            // SAFETY: a `Backend` is only made for a level that is available.
            #[cfg(target_arch = "x86_64")]
            Level::Avx512 => unsafe { avx512::run(job) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Level::Avx2 => unsafe { avx2::run(job) },
            _ => portable::run(job),
        }
    }
}

/// Work that is compiled once per kernel. `run` must be `#[inline(always)]`, as must everything
/// between it and the kernel's methods, or the vector instructions become calls.
pub(crate) trait Job {
    type Output;
    fn run<K: Kernel>(self, kernel: K) -> Self::Output;
}

/// One code point of a fixed-width string.
pub(crate) trait Unit: Copy + Into<u32> {}
impl Unit for u8 {}
impl Unit for u16 {}
impl Unit for u32 {}

/// How far a kernel came in its input and its output.
#[derive(Clone, Copy, Default)]
pub(crate) struct Step {
    pub read: usize,
    pub written: usize,
}

impl std::ops::AddAssign for Step {
    #[inline(always)]
    fn add_assign(&mut self, step: Self) {
        (self.read, self.written) = (self.read + step.read, self.written + step.written);
    }
}

/// With `ASCII`, each method also stops at the first character above U+007E.
pub(crate) trait Kernel: wide::Wide {
    /// Runs `job` in a function of its own, which leaves the caller's registers to the caller.
    fn run_apart<J: Job>(self, job: J) -> J::Output;

    /// Appends the canonical spelling of a prefix of UTF-8 `text`, and returns the prefix's length.
    #[inline(always)]
    fn escape<const ASCII: bool>(self, text: &[u8], out: &mut Vec<u8>) -> usize {
        escape::escape::<ASCII>(self, text, out)
    }

    /// The same for fixed-width code points. It stops at a surrogate.
    fn encode<const ASCII: bool, T: Unit>(self, text: &[T], out: &mut Vec<u8>) -> usize;

    /// Appends floats in the common range, each with its [`digits::follower`].
    #[inline(always)]
    fn floats<const N: usize>(self, values: &[f64; N], are_pairs: bool, out: &mut Vec<u8>) {
        digits::append_floats(out, values, are_pairs);
    }

    /// Appends integers below 10^7, each with a comma.
    #[inline(always)]
    fn integers<const N: usize>(self, values: &[u32; N], out: &mut Vec<u8>) {
        digits::append_small_integers(out, values);
    }

    /// Copies what is canonical as it stands, from inside a string literal, and turns the `\uXXXX` of
    /// characters above U+007F into UTF-8.
    #[inline(always)]
    fn decode_literal(self, _json: &[u8; 64], _out: &mut [u8; 64]) -> Step {
        Step::default()
    }

    /// How many bytes that `json` starts with are spelled as themselves.
    fn plain_length<const ASCII: bool>(self, json: &[u8; 32]) -> usize;

    /// A bit for each byte that is not an ASCII digit, the first byte's lowest.
    fn non_digits(self, json: &[u8; 32]) -> u32;

    /// The last sixteen digits of `text`, as two numbers of eight. A point, which is passed over, stands
    /// before the last `places` of them.
    fn sixteen_digits(self, text: &[u8; 17], places: usize) -> [i32; 2];

    /// For each of `these`, how many of `all` are lower.
    fn count_lower(self, these: &[i64; 8], all: &[i64]) -> [i64; 8];

    /// Appends `ranges` of `source`, which have at most `length` bytes in all. It may read on to the end of `source`.
    fn gather(self, source: &[u8], ranges: impl Iterator<Item = Range<usize>>, length: usize, out: &mut Vec<u8>);
}

/// The letter after the backslash for each character below U+0020; `u` means `\u00XX`.
pub(crate) const CONTROL_ESCAPES: [u8; 32] = *b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu";

/// Whether `point` is spelled as itself.
#[inline(always)]
pub(crate) fn is_plain<const ASCII: bool>(point: u32) -> bool {
    (point >= 0x20) & (point != u32::from(b'"')) & (point != u32::from(b'\\')) & !(ASCII & (point > 0x7E))
}
