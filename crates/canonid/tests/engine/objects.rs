//! Whole values: member order, reordering of large text, and whatever a writer remembers between objects.

use canonid::{Profile, Segment, Writer};
use fastrand::Rng;

use crate::{
    check::Checker,
    generate::{self, STYLES, Style, some},
    twin::Value,
};

fn check(checker: &mut Checker, rng: &mut Rng, value: &Value) {
    checker.value(value);
    for style in STYLES {
        checker.spelling(&generate::json(rng, value, style), value);
    }
}

fn numbered(keys: impl IntoIterator<Item = Value>) -> Value {
    Value::Object(keys.into_iter().zip((0..).map(|index: u32| Value::Integer(index.to_string()))).collect())
}

fn object<const N: usize>(members: [(&str, Value); N]) -> Value {
    Value::Object(members.map(|(key, value)| (Value::string(key), value)).into())
}

fn filler(length: usize) -> Value {
    Value::String((0..length).map(|index| 0x61 + (index * index % 23) as u32).collect())
}

#[test]
fn random_values() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for size in some((0..600).map(|round| round % 60).chain([300, 1000, 3000, 6000])).chain([2000]) {
        let value = generate::value(&mut rng, size, false);
        check(&mut checker, &mut rng, &value);
    }
}

#[test]
fn random_sets_and_maps() {
    let (mut checker, mut rng) = (Checker::of(&[Profile::Digest]), generate::rng());
    for size in some((0..400).map(|round| round % 200).chain([1000, 3000, 6000])).chain([2000]) {
        checker.value(&generate::value(&mut rng, size, true));
    }
}

#[test]
fn damaged_text() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for round in some(0..500) {
        let value = generate::value(&mut rng, round % 20, false);
        let json = generate::json(&mut rng, &value, STYLES[round % 4]).into_bytes();
        for _ in 0..12 {
            let (mut damaged, at) = (json.clone(), rng.usize(..json.len()));
            let byte = generate::pick(&mut rng, b"\"\\,:[]{}0-.eu \n\0\x80");
            match rng.u8(..4) {
                0 => damaged.truncate(at),
                1 => damaged.insert(at, byte),
                2 => damaged[at] = byte,
                _ => drop(damaged.remove(at)),
            }
            checker.json(&damaged);
        }
    }
}

#[test]
fn similar_key_sets_in_turn() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for count in (1..20).chain([31, 32, 33, 64, 65, 260]) {
        let mut keys = generate::keys(&mut rng, count);
        for _ in some(0..16) {
            let (mut similar, a, b) = (keys.clone(), rng.usize(..count), rng.usize(..count));
            match (rng.u8(..6), &mut similar[a]) {
                (0, Value::String(key)) => key.push(0x61),
                (1 | 2, Value::String(key)) if !key.is_empty() => {
                    let at = rng.usize(..key.len());
                    key[at] = rng.u32(0x20..0x7F);
                }
                (3, _) => similar[a] = keys[b].clone(),
                (4, _) => drop(similar.remove(a)),
                _ => similar.swap(a, b),
            }
            let rows =
                Value::Array([&keys, &keys, &similar, &keys, &similar].map(|keys| numbered(keys.clone())).into());
            check(&mut checker, &mut rng, &rows);
            keys.swap(a, b);
        }
    }
}

#[test]
fn keys_that_differ_in_one_byte_at_each_place() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for length in (1..=34).chain([63, 64, 65]) {
        for at in some(0..length) {
            let key = |point| Value::String((0..length).map(|place| if place == at { point } else { 0x6D }).collect());
            // The middle key sorts first, then last, then is a duplicate.
            let rows = [0x61, 0x61, 0x7A, 0x6D].map(|point| numbered([key(0x6E), key(point), key(0x6D)]));
            for rows in [&rows[..3], &rows] {
                let rows = Value::Array(rows.to_vec());
                checker.value(&rows);
                checker.spelling(&generate::json(&mut rng, &rows, Style::Compact), &rows);
            }
        }
    }
}

#[test]
fn unsorted_objects_inside_one_another_around_each_size_threshold() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for length in some((1000..1030).chain([30, 4090, 65_536, 140_000])).chain([12_000]) {
        let inner = object([("z", filler(length)), ("a", Value::Null)]);
        let sorted = object([("a", inner.clone()), ("b", Value::Array(vec![inner.clone(), inner.clone()]))]);
        let outer = object([("y", inner.clone()), ("x", sorted.clone()), ("$canonid", inner.clone())]);
        check(&mut checker, &mut rng, &Value::Array(vec![filler(length * 2), inner, sorted, outer]));
    }
}

#[test]
fn a_hundred_levels_of_unsorted_objects_and_no_more() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for (levels, length) in [(100, 0), (100, 700), (101, 0)] {
        let nest = |inner, level| match level % 7 {
            3 => Value::Array(vec![inner, filler(length)]),
            _ => object([("z", filler(length)), ("m", inner), ("a", Value::Bool(true))]),
        };
        let value = (0..levels).fold(Value::Null, nest);
        assert_eq!(value.text(Profile::Content, true).is_some(), levels == 100);
        check(&mut checker, &mut rng, &value);
    }
}

#[test]
fn one_object_with_many_keys() {
    let (mut checker, mut rng) = (Checker::new(), generate::rng());
    for stem in ["", "a_long_shared_start_", "é\n"] {
        let mut keys: Vec<_> = some(0..4000).map(|index| Value::string(&format!("{stem}{index}"))).collect();
        rng.shuffle(&mut keys);
        check(&mut checker, &mut rng, &numbered(keys.clone()));
        keys.push(keys[123].clone());
        check(&mut checker, &mut rng, &numbered(keys));
    }
}

#[test]
fn thousands_of_short_members_with_and_without_an_unsorted_one_inside() {
    let mut checker = Checker::new();
    let members: Vec<_> = (0..5000).map(|index| format!(r#""k{}": [{index}]"#, index * 7 % 5000)).collect();
    for last in ["0", r#"{"b": 1, "a": 2}"#] {
        checker.json(format!(r#"{{"z": 1, "m": {{{}, "k": {last}}}, "a": 2}}"#, members.join(", ")).as_bytes());
    }
}

#[test]
fn each_token_across_the_point_where_text_is_hashed_and_dropped() {
    let mut checker = Checker::new();
    for length in 65_490..65_540 {
        let json = format!(r#"["{}",[],[[1],true],{{}},{{"b":1,"a":[]}},"x",null]"#, "a".repeat(length));
        checker.json(json.as_bytes());
    }
}

#[test]
fn a_long_array_whose_late_element_needs_the_plain_scanner() {
    let mut checker = Checker::new();
    for element in ["12, ", r#"{"b": [0.5], "a": "x"}, "#] {
        let start = element.repeat(200_000 / element.len());
        for last in [r#"{"$canonid": 1}"#, r#"{"a": 1, "a": 2}"#, "", "7"] {
            checker.json(format!("[[{start}{last}]]").as_bytes());
        }
        let refusal = canonid::content_id_json(format!("[{start}NaN]")).unwrap_err();
        assert_eq!(refusal.path().0, [Segment::Index(200_000 / element.len())]);
    }
}

#[test]
fn json_text_as_a_part_of_a_larger_value() {
    let mut checker = Checker::new();
    let long = format!("[{}{{\"$canonid\": 1}}]", "[1.5], ".repeat(20_000));
    for json in [
        r#"{"b": {}, "a": true}"#,
        &long,
        &format!("{}{}", "[".repeat(99), "]".repeat(99)),
        &format!("{}{}", "[".repeat(100), "]".repeat(100)),
    ] {
        let whole = format!(r#"{{"z": 1, "properties": {json}}}"#);
        let expected = |profile: Profile| profile.text_json(&whole).ok();
        checker.expect(&whole, expected, |writer| {
            writer.begin_object()?;
            writer.key("z")?;
            writer.integer(1)?;
            writer.key("properties")?;
            writer.json(json.as_bytes())?;
            writer.end_object()
        });
    }
}

#[test]
fn schema_properties_keep_their_order_only_on_request() {
    let json = r#"{"properties":{"b":{"z":1,"y":2},"a":true},"other":{"properties":{"b":1,"a":2}},"my properties":{"b":{},"a":{}}}"#;
    let kept = r#"{"my properties":{"a":{},"b":{}},"other":{"properties":{"a":2,"b":1}},"properties":{"b":{"y":2,"z":1},"a":true}}"#;
    let mut checker = Checker::new();
    for _ in 0..3 {
        checker.json(json.as_bytes());
        for scan in [Writer::json, Writer::json_plainly] {
            let write = |writer: &mut Writer| {
                writer.keep_property_order(true);
                let result = scan(writer, json.as_bytes());
                writer.keep_property_order(false);
                result
            };
            checker.expect(&json, |_| Some(kept.into()), write);
        }
    }
}
