//! Decimal digits for the numbers that data mostly holds, written without branches on their length.
//!
//! zmij and itoa spell every number, and are this module's plain twins. But they write to a buffer
//! of their own in small pieces, and reading that back stalls for longer than the arithmetic takes.
//! In the range covered here a double times a power of ten fits 128 bits, so all of it is exact.

use std::{hint::select_unpredictable, ops::Range};

/// Python writes these magnitudes without an exponent, and all have a binary fraction.
const COMMON_FLOATS: Range<f64> = 1e-4..1e15;
const HIDDEN_BIT: u64 = 1 << 52;
const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
const E8: u64 = 100_000_000;
const E16: u64 = E8 * E8;

pub(crate) const POWERS_OF_FIVE: [u64; 21] = {
    let mut powers = [1; 21];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = 5 * powers[exponent - 1];
        exponent += 1;
    }
    powers
};

/// The four digits of a number below 10,000, as values from 0 to 9, the first in the lowest byte.
/// Each step splits every lane in two with one multiplication.
#[inline(always)]
fn four_digits(number: u32) -> u32 {
    let hundreds = (number * 5243) >> 19;
    let pairs = hundreds | (number - 100 * hundreds) << 16;
    let tens = (pairs * 103) >> 10 & 0x000F_000F;
    tens | (pairs - 10 * tens) << 8
}

/// The same for a number below 10^8.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let number = number as u32;
    let fours = u64::from(number / 10_000) | u64::from(number % 10_000) << 32;
    let hundreds = (fours * 5243) >> 19 & 0x7F_0000_007F;
    let pairs = (fours << 16) - hundreds * ((100 << 16) - 1);
    let tens = (pairs * 103) >> 10 & 0x000F_000F_000F_000F;
    (pairs << 8) - tens * ((10 << 8) - 1)
}

/// Eight digits as text without leading zeros, and its length.
#[inline(always)]
fn without_zeros(digits: u64) -> ([u8; 8], usize) {
    let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    (((digits | ZEROS) >> (8 * zeros)).to_le_bytes(), 8 - zeros)
}

#[inline(always)]
fn append_leading(out: &mut Vec<u8>, number: u64) {
    let (digits, length) = without_zeros(eight_digits(number));
    let end = out.len() + length;
    out.extend_from_slice(&digits);
    out.truncate(end);
}

#[inline(always)]
pub(super) fn append_integer(out: &mut Vec<u8>, number: u64) {
    if number < E8 {
        return append_leading(out, number);
    } else if number < 10 * E8 {
        out.push(b'0' + (number / E8) as u8);
    } else if number < E16 {
        append_leading(out, number / E8);
    } else {
        append_leading(out, number / E16);
        out.extend_from_slice(&(eight_digits(number / E8 % E8) | ZEROS).to_le_bytes());
    }
    out.extend_from_slice(&(eight_digits(number % E8) | ZEROS).to_le_bytes());
}

/// Appends integers below 10^8, each with a comma.
#[inline(always)]
pub(crate) fn append_small_integers<const N: usize>(out: &mut Vec<u8>, numbers: &[u32; N]) {
    let (mut highs, mut lows) = ([0; N], [0; N]);
    for index in 0..N {
        (highs[index], lows[index]) = (four_digits(numbers[index] / 10_000), four_digits(numbers[index] % 10_000));
    }
    let mut at = out.len();
    out.resize(at + 9 * N + 7, 0);
    let room = &mut out[..];
    for (high, low) in highs.into_iter().zip(lows) {
        let (text, (digits, length)) = (&mut room[at..][..16], without_zeros(u64::from(high) | u64::from(low) << 32));
        text[..8].copy_from_slice(&digits);
        text[length] = b',';
        at += length + 1;
    }
    out.truncate(at);
}

/// The digits of the shortest decimal that reads back as `magnitude`, of several the nearest, and
/// its decimal places. `magnitude` must be in the common range.
///
/// The places are chosen so that the neighbouring doubles are 1 to 10 units away, and so at most one
/// multiple of ten is close enough. The gap is an odd number times a power of two, so none is exactly
/// halfway to a neighbour. Below a power of two the neighbour is nearer, but each one in range is a
/// multiple of ten units, and so exact.
#[inline(always)]
fn shortest(magnitude: f64) -> (u64, usize) {
    let bits = magnitude.to_bits();
    let binary_places = 1075 - (bits >> 52) as usize;
    // 1233 / 4096 is close enough to log10(2) for these exponents.
    let power = (binary_places * 1233) >> 12;
    // In 2^-64 of ten units.
    let gap = POWERS_OF_FIVE[power] << (64 + power - binary_places);
    let exact = u128::from(bits & (HIDDEN_BIT - 1) | HIDDEN_BIT) * u128::from(gap);
    let (tens, fraction) = ((exact >> 64) as u64, exact as u64);
    let units = (fraction >> 4) * 10;
    let nearest = (units + (1 << 59) - 1 + (units >> 60 & 1)) >> 60;
    let last = select_unpredictable(fraction < gap / 2, 0, nearest);
    (10 * tens + select_unpredictable(!fraction < gap / 2, 10, last), power + 1)
}

#[inline(always)]
pub(crate) fn is_common(value: f64) -> bool {
    COMMON_FLOATS.contains(&value.abs())
}

/// What follows a float. In pairs, every second one ends an array and starts the next.
#[inline(always)]
pub(crate) fn follower(index: usize, are_pairs: bool) -> &'static [u8] {
    if are_pairs && index % 2 == 1 { b"],[" } else { b"," }
}

/// Appends floats in the common range as Python spells them, each with its [`follower`].
///
/// One float is a chain of a hundred dependent steps. Taking several through each stage lets the
/// processor overlap them, and the compiler use vector instructions.
#[inline(always)]
pub(crate) fn append_floats<const N: usize>(out: &mut Vec<u8>, values: &[f64; N], are_pairs: bool) {
    let (mut units, mut places) = ([0; N], [0; N]);
    for index in 0..N {
        (units[index], places[index]) = shortest(values[index].abs());
    }
    // Seventeen digits: one, and four groups of four.
    let (mut firsts, mut groups) = ([0; N], [[0; 4]; N]);
    for index in 0..N {
        let is_short = units[index] < E16;
        let units = select_unpredictable(is_short, units[index] * 10, units[index]);
        let (high, low) = ((units / E8) as u32, (units % E8) as u32);
        let (first, middle) = (high / E8 as u32, high % E8 as u32);
        places[index] += usize::from(is_short);
        firsts[index] = b'0' + first as u8;
        groups[index] = [middle / 10_000, middle % 10_000, low / 10_000, low % 10_000];
    }
    let mut digits = [[[0; 4]; 4]; N];
    for (digits, &group) in digits.as_flattened_mut().iter_mut().zip(groups.as_flattened()) {
        *digits = four_digits(group).to_le_bytes();
    }

    let mut at = out.len();
    out.resize(at + 26 * N + 40, 0);
    let room = &mut out[..];
    for index in 0..N {
        let mut rest = [0; 16];
        rest.copy_from_slice(digits[index].as_flattened());
        let rest = u128::from_le_bytes(rest);
        let significant = 17 - rest.leading_zeros() as usize / 8;
        let rest = rest | u128::from(ZEROS) << 64 | u128::from(ZEROS);

        let (text, sign) = (&mut room[at..][..64], usize::from(values[index].is_sign_negative()));
        text[0] = b'-';
        let text = &mut text[sign..];
        let length = if places[index] >= 17 {
            let lead = 2 + (places[index] - 17) % 8;
            text[..8].copy_from_slice(b"0.000000");
            text[lead] = firsts[index];
            text[lead + 1..][..16].copy_from_slice(&rest.to_le_bytes());
            lead + significant
        } else {
            let whole = (16 - places[index]) % 16 + 1;
            text[0] = firsts[index];
            text[1..17].copy_from_slice(&rest.to_le_bytes());
            text[whole] = b'.';
            text[whole + 1..][..16].copy_from_slice(&(rest >> (8 * (whole - 1))).to_le_bytes());
            significant.max(whole + 1) + 1
        };
        let follower = follower(index, are_pairs);
        text[length..][..follower.len()].copy_from_slice(follower);
        at += sign + length + follower.len();
    }
    out.truncate(at);
}

/// A decimal of at least 10^-4 with a fraction and at most seventeen significant digits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Decimal {
    /// The seventeenth digit from the end, the next eight, and the last eight.
    pub groups: [i32; 3],
    pub last_digit: i32,
    /// Ten to the power of the decimal places, which a double holds exactly.
    pub scale: f64,
}

impl Decimal {
    pub const SCALES: [f64; 21] = {
        let (mut scales, mut places) = ([1.0; 21], 1);
        while places < scales.len() {
            scales[places] = 10.0 * scales[places - 1];
            places += 1;
        }
        scales
    };

    /// Whether this is the shortest spelling of the double that it reads as. False may also mean
    /// that it is hard to tell.
    ///
    /// It is, if the double is nearer to it than to its neighbours in the last digit, and neither
    /// neighbour with one digit less reads as the same double. Distances are in units of the last
    /// digit. There is no branch, so that a loop over decimals becomes vector code.
    #[inline(always)]
    pub fn is_shortest(self) -> bool {
        /// Well above the roundings of `off`, which come to less than 2^-26.
        const DOUBT: f64 = 1e-6;
        /// Adding this leaves no bits for a fraction.
        const WHOLE: f64 = (3u64 << 51) as f64;
        let Self { groups: [first, high, low], last_digit, scale } = self;
        // The product is exact, since 10^8 has only 19 bits above its twos.
        let (high, low) = (f64::from(first * E8 as i32 + high) * E8 as f64, f64::from(low));
        // Three roundings leave the guess at most three doubles off.
        let guess = (high + low) * (1.0 / scale);
        let gap = f64::from_bits(guess.to_bits() & !(HIDDEN_BIT - 1)) * (scale * f64::EPSILON);
        let off = guess.mul_add(-scale, high) + low;
        let error = off - (off / gap + WHOLE - WHOLE) * gap;
        let (above_ten, reach) = (f64::from(last_digit) - error, gap / 2.0 + DOUBT);
        // Near a power of two the true double could have another gap than the guess.
        let has_even_gaps = (guess.to_bits() + 8) % HIDDEN_BIT >= 16;
        let distance = error.abs() + DOUBT;
        has_even_gaps & (distance < 0.5) & (distance < gap / 2.0) & (above_ten > reach) & (10.0 - above_ten > reach)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Backend, Profile, Writer};

    /// Seeded doubles from the whole common range, with many short and halfway ones.
    fn doubles() -> impl Iterator<Item = f64> {
        let (low, high) = (COMMON_FLOATS.start.to_bits(), COMMON_FLOATS.end.to_bits());
        let seeds =
            std::iter::successors(Some(1u64), |seed| Some(seed.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1)));
        let count = std::env::var("CANONID_FLOAT_CASES").map_or(100_000, |count| count.parse().expect("a count"));
        let random = seeds.take(count).flat_map(move |seed| {
            let bits = low + (seed >> 3) % (high - low);
            let decimal = (seed >> (10 + (seed >> 20) % 50)) as f64 / 10f64.powi((seed >> 8) as i32 & 15);
            [f64::from_bits(bits), f64::from_bits(bits & !0 << ((seed >> 58) % 53)), decimal]
        });
        let edges = (-14..50).flat_map(|exponent| [2f64.powi(exponent), 10f64.powi(exponent)]);
        let edges = edges.flat_map(|edge| [edge.next_down(), edge, edge.next_up()]);
        edges.chain(random).filter(|value| COMMON_FLOATS.contains(value))
    }

    /// Checks what `write` appends on each back end.
    fn on_each_backend(write: impl Fn(&mut Writer) -> crate::Result<bool>, expected: &str) {
        for backend in Backend::available() {
            let mut writer = Writer::with_backend(Profile::Content, backend);
            assert_eq!(
                (write(&mut writer).ok(), str::from_utf8(&writer.out)),
                (Some(true), Ok(expected)),
                "{backend:?}"
            );
        }
    }

    #[test]
    fn floats_are_spelled_as_zmij_spells_them() {
        let mut signed = doubles().flat_map(|value| [value, -value]);
        while let Ok(values) = <[f64; 11]>::try_from(signed.by_ref().take(11).collect::<Vec<_>>()) {
            let expected = values.map(|value| format!("{},", zmij::Buffer::new().format(value))).concat();
            on_each_backend(|writer| writer.try_floats(&values), &expected);
            let (eight, spelled) = (values.as_chunks().0[0], expected.split(',').collect::<Vec<_>>());
            let pairs: String = spelled[..8].chunks(2).map(|pair| format!("[{}],", pair.join(","))).collect();
            on_each_backend(|writer| writer.try_float_pairs(&eight), &pairs);
            on_each_backend(
                |writer| values.iter().try_for_each(|&value| writer.float(value)).map(|()| true),
                &expected,
            );
        }
    }

    #[test]
    fn only_shortest_spellings_are_recognised() {
        let mut recognised = 0;
        for value in doubles() {
            let text = zmij::Buffer::new().format(value).to_owned();
            let places = text.len() - text.find('.').expect("a point") - 1;
            let digits: u64 = text.replace('.', "").parse().expect("digits");
            let longer = (1..10).map(|last| (digits * 10 - 5 + last, places + 1));
            for (digits, places) in (digits - 1..=digits + 1).map(|digits| (digits, places)).chain(longer) {
                let groups = [digits / E16, digits / E8 % E8, digits % E8].map(|group| group as i32);
                let decimal = |&scale| Decimal { groups, last_digit: groups[2] % 10, scale };
                if digits < 10 * E16 && Decimal::SCALES.get(places).map(decimal).is_some_and(Decimal::is_shortest) {
                    let literal = format!("{digits:0width$}", width = places + 1);
                    let (whole, fraction) = literal.split_at(literal.len() - places);
                    let literal = format!("{whole}.{fraction}");
                    assert_eq!(zmij::Buffer::new().format(literal.parse::<f64>().expect("a float")), literal);
                    recognised += 1;
                }
            }
        }
        assert!(recognised > 100_000);
    }

    #[test]
    fn integers_are_spelled_as_itoa_spells_them() {
        let edges = (0..20).flat_map(|exponent| [10u64.pow(exponent) - 1, 10u64.pow(exponent)]);
        for number in (0..20_000).flat_map(|n: u64| [n, n * 10_001, n.wrapping_pow(9)]).chain(edges).chain([u64::MAX]) {
            let mut out = Vec::new();
            append_integer(&mut out, number);
            assert_eq!(out, itoa::Buffer::new().format(number).as_bytes());
            let small: [u32; 9] = std::array::from_fn(|index| (number % 10u64.pow(index as u32 % 7 + 1)) as u32);
            on_each_backend(|writer| writer.try_integers(&small), &small.map(|number| format!("{number},")).concat());
        }
    }
}
