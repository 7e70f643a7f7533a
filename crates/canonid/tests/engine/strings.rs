//! Strings and keys, in each form and spelling, across the edges of the vector registers.

use canonid::{ErrorKind, Profile, Text, Writer};
use fastrand::Rng;

use crate::{
    check::Checker,
    generate::{self, EDGES, STYLES, some},
    twin::Value,
};

/// Long enough after the string that the kernels take their read-ahead path.
const TAIL: &str = "and then more text, so that a whole vector register can be loaded past the string's end";

fn check(checker: &mut Checker, rng: &mut Rng, points: Vec<u32>) {
    let text = Value::String(points);
    let member = Value::Object(vec![(text.clone(), text.clone()), (Value::string(TAIL), Value::Null)]);
    checker.value(&member);
    for style in STYLES {
        checker.spelling(&generate::json(rng, &member, style), &member);
    }
    let style = generate::pick(rng, &STYLES);
    checker.spelling(&generate::json(rng, &text, style), &text);
}

#[test]
fn each_special_character_at_each_offset() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for special in EDGES {
        for offset in some(0..=130) {
            let after = generate::pick(&mut rng, &[0, 0, 1, 5, 31, 64]);
            check(&mut checker, &mut rng, [vec![0x61; offset], vec![special], vec![0x62; after]].concat());
        }
    }
}

#[test]
fn runs_of_one_character_of_each_length() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for repeated in [0x61, 0x22, 0x5C, 0x0A, 0x01, 0xE9, 0x416, 0x6771, 0x1F600] {
        for length in some((0..=70).chain(126..=130)) {
            let before = rng.usize(..3);
            check(&mut checker, &mut rng, [vec![0x61; before], vec![repeated; length]].concat());
        }
    }
}

#[test]
fn each_special_character_inside_each_script() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for script in [0xE9, 0x416, 0x6771, 0x1F600] {
        for offset in 0..35 {
            for special in some([0x22, 0x5C, 0x0A, 0x01, 0x61, 0x7F, 0x7FF, 0x800, 0xD83D, 0x10000]) {
                let mut points = vec![script; 36];
                points[offset] = special;
                check(&mut checker, &mut rng, points);
            }
        }
    }
}

#[test]
fn random_text() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for round in some(0..1200) {
        let points = generate::points(&mut rng, round % 300);
        check(&mut checker, &mut rng, points);
    }
}

#[test]
fn code_points_of_every_range() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for range in [0..0x100, 0..0xDC00, 0xDC00..0xE000, 0xE000..0x10000] {
        check(&mut checker, &mut rng, some(range).collect());
    }
    check(&mut checker, &mut rng, some((0x10000..0x110000).step_by(61)).collect());
}

#[test]
fn text_that_is_written_in_pieces() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for length in [16_384, 16_385].into_iter().chain(some([70_000, 16_383, 65_535])) {
        let points = generate::points(&mut rng, length);
        check(&mut checker, &mut rng, points);
    }
    for before in 16_381..=16_384 {
        checker.value(&Value::String([vec![0x61; before], vec![0x1F600, 0x22, 0x6771]].concat()));
    }
}

#[test]
fn a_surrogate_pair_as_two_code_points_is_refused_at_each_offset() {
    let mut checker = Checker::new();
    for before in (0..70).chain(16_382..=16_384) {
        let points = [vec![0x6771; before], vec![0xD83D, 0xDE00, 0x61]].concat();
        let error = Writer::new(Profile::Content).id(|writer| writer.string(Text::Ucs4(&points))).unwrap_err();
        assert_eq!(error.kind(), &ErrorKind::SurrogatePair);
        checker.value(&Value::String(points));
    }
}

#[test]
fn a_number_that_is_no_code_point_is_refused_at_each_offset() {
    let mut checker = Checker::new();
    for (offset, wrong) in (0..40).zip([0x11_0000, 0x8000_0061, u32::MAX].into_iter().cycle()) {
        let mut points = [0x61; 40];
        points[offset] = wrong;
        checker.expect(&points, |_| None, |writer| writer.string(Text::Ucs4(&points)));
    }
}

#[test]
fn each_fault_in_a_literal_at_each_offset() {
    let faults: [&[u8]; 14] = [
        b"\n",
        b"\0",
        b"\x1f",
        b"\"",
        b"\\x",
        b"\\u12",
        b"\\u00g0",
        b"\\u 123",
        b"\\U0041",
        b"\\\xc3\xa9",
        b"\xff",
        b"\xc3",
        b"\xc0\xaf",
        b"\xed\xa0\xbd",
    ];
    let mut checker = Checker::new();
    for (filler, most) in [("a", 130), ("\\n", 35), ("\\u6771", 25), ("東", 25)] {
        for count in 0..most {
            let start = format!("\"{}", filler.repeat(count));
            for fault in some(faults) {
                let json = [start.as_bytes(), fault, TAIL.as_bytes().get(3..).unwrap(), b"\""].concat();
                checker.expect(&json.escape_ascii().to_string(), |_| None, |writer| writer.json(&json));
            }
            for ending in ["", "\\", "\\\"", "\\u", "\\u00", "\\ud83d", "\\ud83d\\", "\\ud83d\\ude0"] {
                let json = format!("{start}{ending}");
                checker.expect(&json, |_| None, |writer| writer.json(json.as_bytes()));
            }
        }
    }
}
