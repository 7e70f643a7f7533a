//! The steps over 64 bytes of JSON text, written once for all kernels. A mask has one bit for
//! each byte.

use super::Step;

/// Operations on 64 bytes at once.
pub(crate) trait Wide: Copy {
    type Bytes: Copy;

    fn read(self, bytes: &[u8; 64]) -> Self::Bytes;
    /// Writes the bytes in `kept` next to one another. It may overwrite all of `out`.
    fn write_kept(self, bytes: Self::Bytes, kept: u64, out: &mut [u8; 64]);
    fn plus(self, bytes: Self::Bytes, addend: u8) -> Self::Bytes;
    fn where_equal(self, bytes: Self::Bytes, byte: u8) -> u64;
    fn where_below(self, bytes: Self::Bytes, limit: u8) -> u64;
    /// The bytes that make a canonical escape when they follow a backslash.
    fn where_escape_letter(self, bytes: Self::Bytes) -> u64;

    #[inline(always)]
    fn where_within(self, bytes: Self::Bytes, first: u8, last: u8) -> u64 {
        self.where_below(self.plus(bytes, first.wrapping_neg()), last - first + 1)
    }

    /// The bytes that are not spelled as themselves.
    #[inline(always)]
    fn where_special<const ASCII: bool>(self, bytes: Self::Bytes) -> u64 {
        self.where_equal(bytes, b'"') | self.where_equal(bytes, b'\\') | self.where_forbidden::<ASCII>(bytes)
    }

    /// The controls and, with `ASCII`, the bytes above 0x7E.
    #[inline(always)]
    fn where_forbidden<const ASCII: bool>(self, bytes: Self::Bytes) -> u64 {
        if ASCII { !self.where_within(bytes, 0x20, 0x7E) } else { self.where_below(bytes, 0x20) }
    }
}

/// The backslashes that start an escape, and the bytes at which copying must stop: the closing
/// quote, what may not stand raw, and each escape that is not canonical or not whole.
#[inline(always)]
pub(super) fn escapes_and_stops<const ASCII: bool, W: Wide>(wide: W, bytes: W::Bytes) -> (u64, u64) {
    // In a run of backslashes every second one starts an escape. The subtraction borrows through
    // each run, which flips the alternating pattern for runs that start on an odd bit.
    const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let backslashes = wide.where_equal(bytes, b'\\');
    let escapes = ((backslashes << 1 | ODD).wrapping_sub(backslashes) ^ ODD) & backslashes;
    let ends = (wide.where_equal(bytes, b'"') | wide.where_forbidden::<ASCII>(bytes)) & !(escapes << 1);
    (escapes, ends | escapes & !(wide.where_escape_letter(bytes) >> 1))
}

/// How many bytes of `json`, which starts inside a string literal, are canonical as they stand. It
/// stops at the closing quote, and never inside an escape.
#[inline(always)]
pub(crate) fn canonical_length<const ASCII: bool>(wide: impl Wide, json: &[u8; 64]) -> usize {
    escapes_and_stops::<ASCII, _>(wide, wide.read(json)).1.trailing_zeros() as usize
}

/// Copies the canonical integers that `json` starts with, each with its comma, and drops a space before each.
#[inline(always)]
pub(crate) fn copy_integers(wide: impl Wide, json: &[u8; 64], out: &mut [u8; 64]) -> Step {
    let bytes = wide.read(json);
    let (digits, zeros) = (wide.where_within(bytes, b'0', b'9'), wide.where_equal(bytes, b'0'));
    let (commas, spaces) = (wide.where_equal(bytes, b','), wide.where_equal(bytes, b' '));
    let signs = wide.where_equal(bytes, b'-');
    let allowed = digits & !((zeros & !(digits << 1)) << 1) & !(zeros & signs << 1)
        | commas & digits << 1
        | spaces & (commas << 1 | 1)
        | signs & !((digits | signs) << 1);
    let read = 64 - (commas & allowed & !allowed.wrapping_add(1)).leading_zeros();
    let kept = !spaces & !u64::MAX.unbounded_shl(read);
    wide.write_kept(bytes, kept, out);
    Step { read: read as usize, written: kept.count_ones() as usize }
}
