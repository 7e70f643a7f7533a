//! Turning `\uXXXX` into UTF-8, 64 bytes at a time, written once for the x86 kernels.

use super::{
    Step,
    wide::{Wide, escapes_and_stops},
};

/// Operations that move bits and bytes about.
pub(super) trait Shuffle: Wide {
    fn either(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    /// The bits of each byte that are in `mask`, moved left by `shift`, or right if it is negative.
    /// None may leave its byte.
    fn bits(self, bytes: Self::Bytes, mask: u8, shift: i32) -> Self::Bytes;
    /// For each byte, the one `distance` before it, up to 16. The first few are unspecified.
    fn earlier(self, bytes: Self::Bytes, distance: u8) -> Self::Bytes;
    fn replace(self, bytes: Self::Bytes, places: u64, others: Self::Bytes) -> Self::Bytes;
}

/// See [`Kernel::decode_literal`](super::Kernel::decode_literal). Each byte of UTF-8 is computed in
/// the place of one of its escape's hex digits, `abcd`.
#[inline(always)]
pub(super) fn decode_literal<W: Shuffle>(wide: W, json: &[u8; 64], out: &mut [u8; 64]) -> Step {
    let bytes = wide.read(json);
    let (escapes, stops) = escapes_and_stops::<false, W>(wide, bytes);

    let letters = wide.where_within(wide.bits(bytes, !0x20, 0), b'A', b'F');
    let hex = wide.where_within(bytes, b'0', b'9') | letters;
    let nibbles = wide.bits(wide.replace(bytes, letters, wide.plus(bytes, 9)), 15, 0);
    let hex_pairs = hex & hex >> 1;
    let units = escapes & wide.where_equal(bytes, b'u') >> 1 & hex_pairs >> 2 & hex_pairs >> 4;

    let (zero, below_eight) = (wide.where_equal(nibbles, 0), wide.where_below(nibbles, 8));
    let short = units & zero >> 2 & below_eight >> 3;
    let ascii = short & zero >> 3 & below_eight >> 4;
    let surrogates = units & wide.where_equal(nibbles, 0xD) >> 2 & !(below_eight >> 3);
    let lows = surrogates & !(wide.where_below(nibbles, 0xC) >> 3);
    let highs = surrogates & !lows & lows >> 6;
    let paired = highs | highs << 6;
    let decoded = units & !ascii & !surrogates | paired;
    let longest = decoded & !short & !paired;

    let before = wide.earlier(nibbles, 1);
    let at_c = wide.either(wide.bits(before, 15, 2), wide.bits(nibbles, 12, -2));
    let at_d = wide.either(wide.bits(before, 3, 4), nibbles);
    let plane = wide.plus(wide.bits(at_c, 15, 0), 1);
    let second = wide.either(wide.bits(wide.earlier(plane, 1), 3, 4), wide.bits(at_d, 60, -2));
    let third = wide.either(wide.bits(wide.earlier(nibbles, 5), 3, 4), wide.bits(at_c, 15, 0));
    let mut spelled = wide.replace(bytes, longest << 2, wide.plus(nibbles, 0xE0));
    spelled = wide.replace(spelled, decoded << 4, wide.plus(at_c, 0x80));
    spelled = wide.replace(spelled, short << 4, wide.plus(at_c, 0xC0));
    spelled = wide.replace(spelled, decoded << 5, wide.plus(at_d, 0x80));
    spelled = wide.replace(spelled, highs << 4, wide.plus(wide.bits(plane, 28, -2), 0xF0));
    spelled = wide.replace(spelled, highs << 5, wide.plus(second, 0x80));
    spelled = wide.replace(spelled, highs << 10, wide.plus(third, 0x80));

    let stops = stops & !decoded;
    let dropped = decoded | decoded << 1 | decoded << 3 | (decoded & !longest) << 2;
    let kept = !dropped & !stops & stops.wrapping_sub(1);
    wide.write_kept(spelled, kept, out);
    Step { read: stops.trailing_zeros() as usize, written: kept.count_ones() as usize }
}

/// Bytes that start at `first` and change by `step`.
pub(super) const fn counting<const N: usize>(first: u8, step: i8) -> [u8; N] {
    let (mut bytes, mut index) = ([first; N], 1);
    while index < N {
        bytes[index] = bytes[index - 1].wrapping_add_signed(step);
        index += 1;
    }
    bytes
}
