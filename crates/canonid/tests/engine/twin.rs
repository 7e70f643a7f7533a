//! The specification written the slow way: a tree, jiter to parse it and a recursive writer. The fuzz targets use it too.

use std::fmt::Write;

use canonid::Profile;
use jiter::{JsonErrorType, JsonValue};

/// Strings are code points, so that they can hold surrogates.
#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Integer(String),
    Float(f64),
    String(Vec<u32>),
    Array(Vec<Value>),
    Object(Vec<(Value, Value)>),
    Set(Vec<Value>),
}

/// What jiter makes of a text.
pub enum Parsed {
    Value(Value),
    Malformed,
    /// jiter refuses lone surrogates and very long numbers, which may still be JSON.
    Unknown,
}

pub fn parse(json: &[u8]) -> Parsed {
    use JsonErrorType::{LoneLeadingSurrogateInHexEscape, NumberOutOfRange, UnexpectedEndOfHexEscape};
    match JsonValue::parse(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json), false) {
        Ok(value) => Parsed::Value(Value::from(&value)),
        Err(error) => match error.error_type {
            LoneLeadingSurrogateInHexEscape | UnexpectedEndOfHexEscape | NumberOutOfRange => Parsed::Unknown,
            _ => Parsed::Malformed,
        },
    }
}

impl From<&JsonValue<'_>> for Value {
    fn from(value: &JsonValue) -> Self {
        match value {
            JsonValue::Null => Self::Null,
            JsonValue::Bool(value) => Self::Bool(*value),
            JsonValue::Int(value) => Self::Integer(value.to_string()),
            JsonValue::BigInt(value) => Self::Integer(value.to_string()),
            JsonValue::Float(value) => Self::Float(*value),
            JsonValue::Str(text) => Self::string(text),
            JsonValue::Array(items) => Self::Array(items.iter().map(Self::from).collect()),
            JsonValue::Object(members) => {
                Self::Object(members.iter().map(|(key, value)| (Self::string(key), value.into())).collect())
            }
        }
    }
}

impl Value {
    pub fn string(text: &str) -> Self {
        Self::String(text.chars().map(u32::from).collect())
    }

    /// The canonical text, or `None` for a refusal. In JSON text, RFC 8785's spelling of a double is a double.
    pub fn text(&self, profile: Profile, is_from_json: bool) -> Option<String> {
        Rules { profile, is_from_json }.write(self, 0)
    }
}

struct Rules {
    profile: Profile,
    is_from_json: bool,
}

impl Rules {
    fn write(&self, value: &Value, depth: usize) -> Option<String> {
        let each = |items: &[Value]| items.iter().map(|item| self.write(item, depth + 1)).collect::<Option<Vec<_>>>();
        match value {
            Value::Null => Some("null".into()),
            Value::Bool(value) => Some(value.to_string()),
            Value::Integer(literal) => self.integer(literal),
            Value::Float(value) => float(*value, self.profile),
            Value::String(points) => string(points, self.profile),
            _ if depth == 100 => None,
            Value::Array(items) => Some(format!("[{}]", each(items)?.join(","))),
            Value::Set(items) => Some(tagged("set", each(items)?)),
            Value::Object(members) => self.object(members, depth + 1),
        }
    }

    fn integer(&self, literal: &str) -> Option<String> {
        let digits = literal.trim_start_matches('-');
        let is_accepted = match self.profile {
            Profile::Rfc8785 => {
                digits.parse::<u64>().is_ok_and(|value| value < 1 << 53)
                    || self.is_from_json && float(literal.parse().ok()?, self.profile)? == literal
            }
            _ => digits.len() <= 4300,
        };
        is_accepted.then(|| literal.into())
    }

    fn object(&self, members: &[(Value, Value)], depth: usize) -> Option<String> {
        let mut written = Vec::new();
        for (key, value) in members {
            let (key_text, value_text) = (self.write(key, depth)?, self.write(value, depth)?);
            let rank = match (key, self.profile) {
                (Value::String(points), Profile::Rfc8785) => Some(points.iter().flat_map(|&p| utf16(p)).collect()),
                (Value::String(points), _) => Some(points.clone()),
                (_, Profile::Digest) => None,
                _ => return None,
            };
            written.push((rank, key_text, value_text));
        }
        written.sort();
        if written.windows(2).any(|pair| pair[0].0.is_some() && pair[0].0 == pair[1].0) {
            return None;
        }
        if self.profile == Profile::Digest
            && written.iter().any(|(rank, key, _)| rank.is_none() || key == "\"$canonid\"")
        {
            return Some(tagged("dict", written.iter().map(|(_, key, value)| format!("[{key},{value}]")).collect()));
        }
        let members: Vec<_> = written.iter().map(|(_, key, value)| format!("{key}:{value}")).collect();
        Some(format!("{{{}}}", members.join(",")))
    }
}

fn tagged(name: &str, mut members: Vec<String>) -> String {
    members.sort();
    format!(r#"{{"$canonid":["{name}",[{}]]}}"#, members.join(","))
}

pub fn utf16(point: u32) -> Vec<u32> {
    match point.checked_sub(0x10000) {
        Some(offset) => vec![0xD800 + offset / 1024, 0xDC00 + offset % 1024],
        None => vec![point],
    }
}

pub fn has_surrogate_pair(points: &[u32]) -> bool {
    points.windows(2).any(|pair| matches!(pair, [0xD800..0xDC00, 0xDC00..0xE000]))
}

fn string(points: &[u32], profile: Profile) -> Option<String> {
    if has_surrogate_pair(points) {
        return None;
    }
    let mut text = String::from('"');
    for &point in points {
        match char::from_u32(point) {
            Some('"') => text += "\\\"",
            Some('\\') => text += "\\\\",
            Some('\u{8}') => text += "\\b",
            Some('\u{c}') => text += "\\f",
            Some('\n') => text += "\\n",
            Some('\r') => text += "\\r",
            Some('\t') => text += "\\t",
            Some(plain @ ' '..='~') => text.push(plain),
            Some(plain @ '\u{7f}'..) if profile != Profile::Digest => text.push(plain),
            None if profile == Profile::Rfc8785 => return None,
            _ => utf16(point).iter().try_for_each(|unit| write!(text, "\\u{unit:04x}")).ok()?,
        }
    }
    Some(text + "\"")
}

/// The fewest digits that read back as `value`, and the power of ten of the first.
pub fn shortest(value: f64) -> (String, i32) {
    let any = format!("{value:e}");
    // Rust's shortest form rounds a tie up; Python and JavaScript round it to even, as a set precision does.
    let places = any.find('e').unwrap().saturating_sub(2);
    let nearest = format!("{value:.places$e}");
    let chosen = if nearest.parse() == Ok(value) { nearest } else { any };
    let (digits, exponent) = chosen.split_once('e').unwrap();
    (digits.replace('.', ""), exponent.parse().unwrap())
}

pub fn float(value: f64, profile: Profile) -> Option<String> {
    if !value.is_finite() {
        return None;
    }
    let is_python = profile != Profile::Rfc8785;
    let sign = if value < 0.0 || is_python && value.is_sign_negative() { "-" } else { "" };
    let (digits, exponent) = shortest(value.abs());
    let text = match (is_python, exponent) {
        (true, -4..16) | (false, -6..21) => {
            let plain = positional(&digits, exponent);
            if is_python && !plain.contains('.') { plain + ".0" } else { plain }
        }
        (true, _) => format!("{}e{exponent:+03}", positional(&digits, 0)),
        (false, _) => format!("{}e{exponent:+}", positional(&digits, 0)),
    };
    Some(format!("{sign}{text}"))
}

/// `digits` without an exponent, given the power of ten of the first.
pub fn positional(digits: &str, exponent: i32) -> String {
    match usize::try_from(exponent).map(|power| power + 1) {
        Ok(whole) if whole >= digits.len() => format!("{digits:0<whole$}"),
        Ok(whole) => format!("{}.{}", &digits[..whole], &digits[whole..]),
        Err(_) => format!("0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
    }
}
