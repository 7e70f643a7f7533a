//! Numbers. A literal that looks canonical is copied without being parsed, so the near misses matter most.

use canonid::{Profile, Writer};
use fastrand::Rng;

use crate::{
    check::Checker,
    generate::{self, some},
    twin::{self, Value},
};

/// Checks literals in lists, where the kernels can read ahead, and some alone, where they cannot.
fn check_floats(literals: impl IntoIterator<Item = String>) {
    let parsed = literals.into_iter().map(|literal| (literal.parse::<f64>().unwrap(), literal));
    let floats: Vec<_> = parsed.filter(|(value, _)| value.is_finite()).collect();
    assert!(floats.len() > 100);
    let mut checker = Checker::new();
    for (chunk, separator) in floats.chunks(16).zip([",", ", "].into_iter().cycle()) {
        let literals: Vec<_> = chunk.iter().map(|(_, literal)| literal.as_str()).collect();
        let json = format!("[{}]", literals.join(separator));
        let list = Value::Array(chunk.iter().map(|&(value, _)| Value::Float(value)).collect());
        let texts = Profile::ALL.map(|profile| list.text(profile, true));
        let expected = |profile| texts[profile as usize].clone();
        checker.expect(&json, expected, |writer| writer.json(json.as_bytes()));
        checker.expect(&list, expected, |writer| writer.array(chunk.len(), |writer, at| writer.float(chunk[at].0)));
        checker.spelling(literals[0], &Value::Float(chunk[0].0));
    }
}

fn double(rng: &mut Rng) -> f64 {
    match rng.u8(..6) {
        0 => f64::from_bits(rng.u64(..f64::INFINITY.to_bits())),
        1 => rng.f64(),
        2 => rng.f32().into(),
        3 => rng.f64() * 180.0,
        _ => rng.f64() * 10f64.powi(rng.i32(-7..19)),
    }
}

/// As Python would lay out these digits, and as a plain decimal.
fn layouts(digits: &str, exponent: i32) -> Vec<String> {
    let mut spellings = vec![format!("{}e{exponent:+03}", twin::positional(digits, 0))];
    if (-9..24).contains(&exponent) {
        let plain = twin::positional(digits, exponent);
        let plain = if plain.contains('.') { plain } else { plain + ".0" };
        spellings.extend([format!("-{plain}"), plain]);
    }
    spellings
}

fn rounded(value: f64, count: usize) -> Vec<String> {
    let text = format!("{value:.*e}", count - 1);
    let (digits, exponent) = text.split_once('e').unwrap();
    layouts(&digits.replace('.', ""), exponent.parse().unwrap())
}

/// The shortest spelling, those that differ from it in the last digit, and those one digit longer or shorter.
fn near_misses(value: f64) -> Vec<String> {
    let (digits, exponent) = twin::shortest(value);
    let number: i64 = digits.parse().unwrap();
    let near =
        (number - 3..=number + 3).chain([number * 10 - 1, number * 10, number * 10 + 1, number / 10, number / 10 + 1]);
    near.filter(|&near| near > 0).flat_map(|near| layouts(&near.to_string(), exponent)).collect()
}

#[test]
fn doubles_spelled_with_1_to_20_digits() {
    let mut rng = generate::rng();
    check_floats(
        some(0..1500).map(|_| double(&mut rng)).flat_map(|value| (1..=20).flat_map(move |count| rounded(value, count))),
    );
}

#[test]
fn a_near_miss_at_each_place_in_a_run_of_shortest_floats() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for place in 0..50 {
        let mut literals: Vec<_> =
            (0..60).map(|_| format!("{:?}", (rng.f64() - 0.5) * 10f64.powi(rng.i32(0..9)))).collect();
        for miss in some(near_misses(rng.f64() * 100.0)) {
            literals[place] = miss;
            checker.json(format!("[{}]", literals.join([",", ", "][place % 2])).as_bytes());
        }
    }
}

#[test]
fn shortest_spellings_and_their_neighbours() {
    let mut rng = generate::rng();
    check_floats(some(0..5000).flat_map(|_| near_misses(double(&mut rng))));
}

#[test]
fn powers_of_two_where_the_gap_below_is_narrower() {
    let powers = std::iter::successors(Some(5e-324_f64), |power| Some(power * 2.0)).take(2098);
    check_floats(some(powers).flat_map(|power| [power.next_down(), power, power.next_up()]).flat_map(near_misses));
}

#[test]
fn powers_of_ten_where_the_layout_changes() {
    let powers = (-30..30).map(|exponent| format!("1e{exponent}").parse::<f64>().unwrap());
    let around = powers.flat_map(|power| [power.next_down(), power, power.next_up()]);
    check_floats(around.flat_map(|value| [near_misses(value), rounded(value, 16), rounded(value, 17)].concat()));
}

#[test]
fn decimals_halfway_between_two_doubles() {
    let mut rng = generate::rng();
    check_floats(some(0..4000).flat_map(|_| {
        // A 54-bit odd number over a power of two lies exactly between two doubles.
        let (odd, shift) = (u128::from(rng.u64(1 << 53..1 << 54) | 1), rng.i32(-4..12));
        let digits = if shift < 0 { odd << -shift } else { odd * 5u128.pow(shift as u32) };
        let exponent = digits.ilog10() as i32 - shift.max(0);
        [digits - 1, digits, digits + 1].map(|digits| layouts(&digits.to_string(), exponent)).concat()
    }));
}

#[test]
fn doubles_halfway_between_two_shortest_decimals() {
    let mut rng = generate::rng();
    check_floats(some(0..3000).flat_map(|_| {
        let bits = rng.u32(1..54);
        near_misses((rng.u64(..1 << bits) | 1) as f64 / 2f64.powi(rng.i32(1..26)))
    }));
}

#[test]
fn zeros_and_exponents_in_every_spelling() {
    let mantissas = ["0", "-0", "0.0", "-0.00", "1", "1.0", "1.5", "1.50", "10", "0.1", "0.0001", "0.00001", "12.5"];
    let exponents = [
        "e0", "E0", "e+0", "e-0", "e-4", "e-04", "e-5", "e-05", "E-05", "e-005", "e15", "e+15", "e16", "e+16", "e+016",
    ];
    let far =
        ["e+100", "e-100", "e-323", "e-324", "e-400", "e-99999999999999999999", "e+308", "e0000000000000000000001"];
    check_floats(
        mantissas.iter().flat_map(|start| exponents.iter().chain(&far).map(move |end| format!("{start}{end}"))),
    );
    check_floats((1..70).flat_map(|count| {
        let zeros = "0".repeat(count);
        [
            format!("0.{zeros}"),
            format!("-0.{zeros}1"),
            format!("1.{zeros}"),
            format!("1{zeros}.0"),
            format!("1.{zeros}1"),
        ]
    }));
}

#[test]
fn integers_of_every_length() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for length in (1..36).chain(some(36..311)).chain([4300, 4301]) {
        let random = (0..length).map(|place| rng.char(if place == 0 { '1' } else { '0' }..='9')).collect();
        for digits in [random, "9".repeat(length), format!("1{}", "0".repeat(length - 1))] {
            for literal in [format!("-{digits}"), digits] {
                let integer = Value::Integer(literal.clone());
                checker.value(&integer);
                checker.spelling(&literal, &integer);
                checker.spelling(&format!("[{}]", [&*literal; 40].join(", ")), &Value::Array(vec![integer; 40]));
            }
        }
    }
}

#[test]
fn integers_around_each_power_of_two() {
    let mut checker = Checker::new();
    for value in
        (0..70).flat_map(|power| [-1, 0, 1].map(|step| (1i128 << power) + step)).flat_map(|value| [value, -value])
    {
        let integer = Value::Integer(value.to_string());
        let expected = |profile| integer.text(profile, false);
        checker.spelling(&value.to_string(), &integer);
        checker.expect(&value, expected, |writer| writer.serialize(&value));
        if let Ok(value) = value.try_into() {
            checker.expect(&value, expected, |writer| writer.integer(value));
        }
        if let Ok(value) = value.try_into() {
            checker.expect(&value, expected, |writer| writer.unsigned(value));
        }
    }
}

#[test]
fn each_odd_number_at_each_place_in_a_list() {
    let odd = "-0 -0.0 00 01 -01 - --1 +1 1. .5 -.5 1.e2 1e 1e+ 1.2.3 1-2 1e2e3 0x1 1,,2 1é 1: 1/ 1e400 -0,1 1-,2 NaN -Infinity 1\t 1\n2";
    let mut checker = Checker::new();
    for filler in ["7,", "123, ", "-0.25,"] {
        for count in some(0..40) {
            for literal in odd.split(' ').chain(["", "1 2", "1 "]) {
                let before = filler.repeat(count);
                checker.json(format!("[{before}{literal},{}0]", filler.repeat(40)).as_bytes());
                checker.json(format!("[{before}{literal}]{:70}", "").as_bytes());
            }
        }
    }
}

#[test]
fn digits_that_are_no_integer_are_refused() {
    for literal in ["", "-", "1.0", "1e3", "x", "099999999999999999999", "99999999999999999999 "] {
        assert!(Writer::new(Profile::Content).id(|writer| writer.big_integer(literal)).is_err(), "{literal}");
    }
}

#[test]
fn runs_of_numbers_are_written_whole_or_not_at_all() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for _ in some(0..2000) {
        let floats: [f64; 8] = std::array::from_fn(|_| (rng.f64() - 0.5) * 10f64.powi(rng.i32(-3..17)));
        let integers: [u32; 16] = std::array::from_fn(|_| rng.u32(..110_000_000) >> rng.u8(..28));
        let as_values = integers.map(|integer| Value::Integer(integer.to_string()));
        let list = Value::Array(floats.map(Value::Float).into_iter().chain(as_values).collect());
        let write = |writer: &mut Writer| {
            writer.begin_array()?;
            if !writer.try_floats(&floats)? {
                floats.iter().try_for_each(|&float| writer.float(float))?;
            }
            if !writer.try_integers(&integers)? {
                integers.iter().try_for_each(|&integer| writer.unsigned(integer.into()))?;
            }
            writer.end_array()
        };
        checker.expect(&list, |profile| list.text(profile, false), write);
    }
}
