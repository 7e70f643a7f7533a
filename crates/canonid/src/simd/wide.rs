//! The steps over 64 bytes of JSON text, written once for the x86 kernels. A mask has one bit for
//! each byte.

use super::Step;

/// Operations on 64 bytes at once.
pub(super) trait Wide: Copy {
    type Bytes: Copy;

    fn read(self, bytes: &[u8; 64]) -> Self::Bytes;
    /// Writes the bytes in `kept` next to one another. It may overwrite all of `out`.
    fn write_kept(self, bytes: Self::Bytes, kept: u64, out: &mut [u8; 64]);
    fn plus(self, bytes: Self::Bytes, addend: u8) -> Self::Bytes;
    fn either(self, a: Self::Bytes, b: Self::Bytes) -> Self::Bytes;
    /// The bits of each byte that are in `mask`, moved left by `shift`, or right if it is negative.
    /// None may leave its byte.
    fn bits(self, bytes: Self::Bytes, mask: u8, shift: i32) -> Self::Bytes;
    /// For each byte, the one `distance` before it, up to 16. The first few are unspecified.
    fn earlier(self, bytes: Self::Bytes, distance: u8) -> Self::Bytes;
    fn replace(self, bytes: Self::Bytes, places: u64, others: Self::Bytes) -> Self::Bytes;
    fn where_equal(self, bytes: Self::Bytes, byte: u8) -> u64;
    fn where_below(self, bytes: Self::Bytes, limit: u8) -> u64;
    /// The bytes that make a canonical escape when they follow a backslash.
    fn where_escape_letter(self, bytes: Self::Bytes) -> u64;

    #[inline(always)]
    fn where_within(self, bytes: Self::Bytes, first: u8, last: u8) -> u64 {
        self.where_below(self.plus(bytes, first.wrapping_neg()), last - first + 1)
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
fn escapes_and_stops<const ASCII: bool, W: Wide>(wide: W, bytes: W::Bytes) -> (u64, u64) {
    // In a run of backslashes every second one starts an escape. The subtraction borrows through
    // each run, which flips the alternating pattern for runs that start on an odd bit.
    const ODD: u64 = 0xAAAA_AAAA_AAAA_AAAA;
    let backslashes = wide.where_equal(bytes, b'\\');
    let escapes = ((backslashes << 1 | ODD).wrapping_sub(backslashes) ^ ODD) & backslashes;
    let ends = (wide.where_equal(bytes, b'"') | wide.where_forbidden::<ASCII>(bytes)) & !(escapes << 1);
    (escapes, ends | escapes & !(wide.where_escape_letter(bytes) >> 1))
}

#[inline(always)]
pub(super) fn canonical_length<const ASCII: bool>(wide: impl Wide, json: &[u8; 64]) -> usize {
    escapes_and_stops::<ASCII, _>(wide, wide.read(json)).1.trailing_zeros() as usize
}

/// Each byte of UTF-8 is computed in the place of one of its escape's hex digits, `abcd`.
#[inline(always)]
pub(super) fn decode_literal<W: Wide>(wide: W, json: &[u8; 64], out: &mut [u8; 64]) -> Step {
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

#[inline(always)]
pub(super) fn copy_integers(wide: impl Wide, json: &[u8; 64], out: &mut [u8; 64]) -> Step {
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

/// Bytes that start at `first` and change by `step`.
pub(super) const fn counting<const N: usize>(first: u8, step: i8) -> [u8; N] {
    let (mut bytes, mut index) = ([first; N], 1);
    while index < N {
        bytes[index] = bytes[index - 1].wrapping_add_signed(step);
        index += 1;
    }
    bytes
}
