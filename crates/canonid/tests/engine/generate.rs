//! Seeded values, and seeded ways to spell them as JSON.

use std::{cell::Cell, collections::HashSet, fmt::Write};

use fastrand::Rng;

use crate::twin::{self, Value};

/// The first and last code point of each way to spell one.
pub const EDGES: [u32; 26] = [
    0, 8, 9, 10, 11, 12, 13, 0x1F, 0x22, 0x2F, 0x5C, 0x7E, 0x7F, 0x80, 0xFF, 0x100, 0x7FF, 0x800, 0xD7FF, 0xD800,
    0xDFFF, 0xE000, 0xFFFF, 0x10000, 0x1F600, 0x10FFFF,
];

/// The seed is fixed, unless `CANONID_SEED` asks for other inputs.
pub fn rng() -> Rng {
    Rng::with_seed(std::env::var("CANONID_SEED").map_or(8785, |seed| seed.parse().expect("a number")))
}

/// One case in seven, which keeps the suite quick, or all of them if `CANONID_EXHAUSTIVE` is set. Each
/// call starts one case later, so the rounds of an outer loop cover every case between them.
pub fn some<I: IntoIterator>(cases: I) -> impl Iterator<Item = I::Item> {
    thread_local!(static CALLS: Cell<usize> = const { Cell::new(0) });
    let step = if std::env::var_os("CANONID_EXHAUSTIVE").is_some() { 1 } else { 7 };
    cases.into_iter().skip(CALLS.replace(CALLS.get() + 1) % step).step_by(step)
}

pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// Runs of different scripts and densities of escapes, with no surrogate pair.
pub fn points(rng: &mut Rng, length: usize) -> Vec<u32> {
    let highest = pick(rng, &[0x7E, 0x7E, 0xFF, 0x7FF, 0xD7FF, 0xFFFF, 0x10FFFF]);
    let has_surrogates = rng.u8(..8) == 0;
    let mut points = Vec::new();
    while points.len() < length {
        let script = pick(
            rng,
            &[0x20..0x7F, 0x61..0x7B, 0x61..0x7B, 0xC0..0x100, 0x430..0x450, 0x4E00..0x9FFF, 0x1F600..0x1F650],
        );
        let rarity = pick(rng, &[1, 3, 20, 1000]);
        for _ in 0..rng.usize(1..150).min(length - points.len()) {
            let point = match rng.u32(..rarity * 2) {
                0 => pick(rng, &EDGES),
                1 => pick(rng, &[0x22, 0x5C, 0x5C, 0x0A, 0x75, 0x20]),
                _ => rng.u32(script.clone()),
            };
            let is_allowed = point <= highest
                && (has_surrogates || char::from_u32(point).is_some())
                && !twin::has_surrogate_pair(&[points.last().copied().unwrap_or(0), point]);
            points.push(if is_allowed { point } else { 0x78 });
        }
    }
    points
}

pub fn key(rng: &mut Rng) -> Vec<u32> {
    let stem = pick(
        rng,
        &["", "", "a", "id", "content", "messages", "a_rather_long_key", "a_key_that_is_longer_than_32_bytes"],
    );
    let mut key: Vec<_> = stem.chars().map(u32::from).collect();
    match rng.u8(..60) {
        0 => return "$canonid".chars().map(u32::from).collect(),
        1..6 => {
            let length = pick(rng, &[1, 1, 2, 9, 70]);
            key.extend(points(rng, length));
        }
        _ => key.extend((0..rng.u8(..4)).map(|_| u32::from(pick(rng, b" !#09AZ]_abz~")))),
    }
    key
}

pub fn keys(rng: &mut Rng, count: usize) -> Vec<Value> {
    let mut seen = HashSet::new();
    std::iter::repeat_with(|| key(rng)).filter(|key| seen.insert(key.clone())).take(count).map(Value::String).collect()
}

pub fn scalar(rng: &mut Rng) -> Value {
    match rng.u8(..9) {
        0 => Value::Null,
        1 => Value::Bool(rng.bool()),
        2 | 3 => Value::Integer((rng.i64(..) >> rng.u8(11..64)).to_string()),
        4 => Value::Float(f64::from(rng.i32(..)) / 10f64.powi(rng.i32(-12..16))),
        5 => Value::Float(rng.f64() - 0.5),
        _ => {
            let longest = pick(rng, &[4, 20, 70, 400]);
            let length = rng.usize(..longest);
            Value::String(points(rng, length))
        }
    }
}

/// A value with about `size` scalars. With `has_tags` it also holds sets and keys of any type.
pub fn value(rng: &mut Rng, size: usize, has_tags: bool) -> Value {
    if size <= 1 && rng.u8(..8) > 0 {
        return scalar(rng);
    }
    let most = pick(rng, &[3, 6, 40]).min(size);
    let count = rng.usize(usize::from(size > 1) * 2..=most);
    let items: Vec<_> = (0..count).map(|_| value(rng, size / count, has_tags)).collect();
    match rng.u8(..if has_tags { 5 } else { 3 }) {
        0 => Value::Array(items),
        1 | 2 => Value::Object(keys(rng, count).into_iter().zip(items).collect()),
        3 => Value::Set(items),
        _ => {
            let key = |index: usize| match index % 3 {
                0 => Value::Array(vec![Value::Integer(index.to_string()), value(rng, size / count / 4, true)]),
                1 => Value::Integer(index.to_string()),
                _ => Value::string(&index.to_string()),
            };
            Value::Object((0..count).map(key).zip(items).collect())
        }
    }
}

/// How a JSON writer spells text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    Compact,
    /// As `json.dumps` does by default.
    Ascii,
    Indented,
    /// Any legal spelling at each step.
    Erratic,
}

pub const STYLES: [Style; 4] = [Style::Compact, Style::Ascii, Style::Indented, Style::Erratic];

pub fn json(rng: &mut Rng, value: &Value, style: Style) -> String {
    let mut speller = Speller { rng, style, out: String::new() };
    speller.value(value, 0);
    speller.out
}

struct Speller<'a> {
    rng: &'a mut Rng,
    style: Style,
    out: String,
}

impl Speller<'_> {
    fn value(&mut self, value: &Value, depth: usize) {
        match value {
            Value::Null => self.out += "null",
            Value::Bool(value) => self.out += &value.to_string(),
            Value::Integer(literal) => self.out += literal,
            Value::Float(value) if self.style == Style::Erratic => self.out += &format!("{value:.20E}"),
            Value::Float(value) => self.out += &format!("{value:?}"),
            Value::String(points) => {
                self.out.push('"');
                points.iter().for_each(|&point| self.point(point));
                self.out.push('"');
            }
            Value::Array(items) | Value::Set(items) => {
                self.container("[]", items, depth, |this, item| this.value(item, depth + 1));
            }
            Value::Object(members) => self.container("{}", members, depth, |this, (key, value)| {
                this.value(key, depth);
                this.space("", "");
                this.out.push(':');
                this.space(" ", " ");
                this.value(value, depth + 1);
            }),
        }
    }

    fn container<T>(&mut self, brackets: &str, items: &[T], depth: usize, write: impl Fn(&mut Self, &T)) {
        let indent = format!("\n{}", "    ".repeat(depth + 1));
        self.out += &brackets[..1];
        for (index, item) in items.iter().enumerate() {
            self.out += if index > 0 { "," } else { "" };
            self.space(if index > 0 { " " } else { "" }, &indent);
            write(self, item);
            self.space("", "");
        }
        self.space("", &indent[..indent.len() - 4]);
        self.out += &brackets[1..];
    }

    fn space(&mut self, ascii: &str, indented: &str) {
        self.out += match self.style {
            Style::Compact => "",
            Style::Ascii => ascii,
            Style::Indented => indented,
            Style::Erratic => pick(self.rng, &["", "", " ", "\t", "\r\n", "  \n "]),
        };
    }

    fn point(&mut self, point: u32) {
        let is_odd = self.style == Style::Erratic && self.rng.u8(..3) == 0;
        let character = char::from_u32(point);
        let short = character.and_then(|character| "\"\\\u{8}\u{c}\n\r\t/".find(character));
        match (short, character) {
            (Some(index), _) if is_odd == (character == Some('/')) => {
                self.out.extend(['\\', char::from(b"\"\\bfnrt/"[index])]);
            }
            (_, Some(plain @ ' '..)) if !is_odd && (self.style != Style::Ascii || plain <= '~') => self.out.push(plain),
            _ => {
                for unit in twin::utf16(point) {
                    let is_upper = is_odd && self.rng.bool();
                    if is_upper { write!(self.out, "\\u{unit:04X}") } else { write!(self.out, "\\u{unit:04x}") }
                        .unwrap();
                }
            }
        }
    }
}
