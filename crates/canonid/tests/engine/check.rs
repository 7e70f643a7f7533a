//! Sends one input through every back end and every way in, and compares each result with the twin's.

use std::fmt::Debug;

use canonid::{Backend, Id, Profile, Result, Shape, Text, Writer};

use crate::twin::{self, Parsed, Value};

/// How a [`Value`] is handed to the writer.
#[derive(Clone, Copy, Debug)]
pub struct Way {
    /// The narrowest [`Text`] to use: 0 is UTF-8, then 1, 2 and 4 bytes a code point.
    pub width: usize,
    pub has_shapes: bool,
}

pub const WAYS: [Way; 5] = [
    Way { width: 0, has_shapes: false },
    Way { width: 0, has_shapes: true },
    Way { width: 1, has_shapes: true },
    Way { width: 2, has_shapes: false },
    Way { width: 4, has_shapes: false },
];

pub enum OwnedText {
    Utf8(String),
    Latin1(Vec<u8>),
    Ucs2(Vec<u16>),
    Ucs4(Vec<u32>),
}

impl OwnedText {
    pub fn new(points: &[u32], width: usize) -> Self {
        let each = || points.iter().copied();
        let narrowed = match width {
            0 => each().map(char::from_u32).collect::<Option<_>>().map(Self::Utf8),
            1 => each().map(|point| point.try_into().ok()).collect::<Option<_>>().map(Self::Latin1),
            2 => each().map(|point| point.try_into().ok()).collect::<Option<_>>().map(Self::Ucs2),
            _ => Some(Self::Ucs4(points.to_vec())),
        };
        narrowed.unwrap_or_else(|| Self::new(points, width + 1))
    }

    pub fn text(&self) -> Text<'_> {
        match self {
            Self::Utf8(text) => Text::Utf8(text),
            Self::Latin1(units) => Text::Latin1(units),
            Self::Ucs2(units) => Text::Ucs2(units),
            Self::Ucs4(units) => Text::Ucs4(units),
        }
    }
}

pub fn write(writer: &mut Writer, value: &Value, way: Way) -> Result<()> {
    let as_text = |key: &Value| match key {
        Value::String(points) => Some(OwnedText::new(points, way.width)),
        _ => None,
    };
    match value {
        Value::Null => writer.null(),
        Value::Bool(value) => writer.bool(*value),
        Value::Integer(literal) => writer.big_integer(literal),
        Value::Float(value) => writer.float(*value),
        Value::String(points) => writer.string(OwnedText::new(points, way.width).text()),
        Value::Array(items) => writer.array(items.len(), |writer, index| write(writer, &items[index], way)),
        Value::Set(items) => writer.tagged("set", |writer| {
            writer.set(|writer| {
                items.iter().try_for_each(|item| {
                    writer.set_member();
                    write(writer, item, way)
                })
            })
        }),
        Value::Object(members) => {
            let keys: Vec<_> = members.iter().map(|(key, _)| as_text(key)).collect();
            if way.has_shapes && keys.iter().all(Option::is_some) {
                let shape = Shape::new(writer.profile(), keys.iter().flatten().map(OwnedText::text))?;
                return writer.object(&shape, |writer, index| write(writer, &members[index].1, way));
            }
            writer.begin_object()?;
            for ((key, value), text) in members.iter().zip(keys) {
                match text {
                    Some(text) => writer.key(text.text())?,
                    None => writer.any_key(|writer| write(writer, key, way))?,
                }
                write(writer, value, way)?;
            }
            writer.end_object()
        }
    }
}

pub fn id_of(text: &str, profile: Profile) -> Id {
    Id::sha256(format!("{text}{}", if profile == Profile::Digest { "\x1f" } else { "" }).as_bytes())
}

/// One writer per back end and profile. They are reused, so that whatever one value leaves behind meets the next.
pub struct Checker(Vec<(Profile, Vec<(Backend, Writer)>)>);

impl Checker {
    pub fn new() -> Self {
        Self::of(&Profile::ALL)
    }

    pub fn of(profiles: &[Profile]) -> Self {
        let writers =
            |profile| Backend::available().map(move |backend| (backend, Writer::with_backend(profile, backend)));
        Self(profiles.iter().map(|&profile| (profile, writers(profile).collect())).collect())
    }

    /// Checks text and ID against `expected`, and each refusal against the portable back end's.
    pub fn expect(
        &mut self,
        input: &dyn Debug,
        expected: impl Fn(Profile) -> Option<String>,
        write: impl Fn(&mut Writer) -> Result<()>,
    ) {
        for (profile, writers) in &mut self.0 {
            let expected = expected(*profile);
            let expected_id = expected.as_deref().map(|text| id_of(text, *profile));
            let mut portable_refusal = None;
            for (backend, writer) in writers {
                let place = || format!("{profile} on {}, input {:.3000}", backend.name(), format!("{input:?}"));
                match (writer.text(&write), &expected) {
                    (Ok(text), Some(expected)) => assert_same(text.as_bytes(), expected.as_bytes(), place),
                    (Ok(text), None) => panic!("accepted as {:.300}: {}", text.to_string(), place()),
                    (Err(error), Some(_)) => panic!("refused with {error}: {}", place()),
                    (Err(error), None) => {
                        let message = error.to_string();
                        assert_eq!(portable_refusal.get_or_insert(message.clone()), &message, "{}", place());
                    }
                }
                assert_eq!(writer.id(&write).ok(), expected_id, "{}", place());
            }
        }
    }

    /// Checks a value through each of the writer's calls.
    pub fn value(&mut self, value: &Value) {
        let texts = Profile::ALL.map(|profile| value.text(profile, false));
        for way in WAYS {
            self.expect(&(way, value), |profile| texts[profile as usize].clone(), |writer| write(writer, value, way));
        }
    }

    /// Checks a JSON text that spells `value`.
    pub fn spelling(&mut self, json: &str, value: &Value) {
        self.scanners(json.as_bytes(), |profile| value.text(profile, true));
    }

    fn scanners(&mut self, json: &[u8], expected: impl Fn(Profile) -> Option<String>) {
        let (shown, texts) = (String::from_utf8_lossy(json), Profile::ALL.map(expected));
        self.expect(&shown, |profile| texts[profile as usize].clone(), |writer| writer.json(json));
        for (profile, writers) in &mut self.0 {
            let plain = writers[0].1.text(|writer| writer.json_plainly(json)).ok().map(|text| text.to_string());
            assert!(plain == texts[*profile as usize], "the plain scanner differs: {profile}, input {shown:.3000}");
        }
    }

    /// Checks any bytes against jiter or, where it cannot judge, against the plain scanner.
    pub fn json(&mut self, json: &[u8]) {
        let parsed = twin::parse(json);
        let expected = |profile| match &parsed {
            Parsed::Value(value) => value.text(profile, true),
            Parsed::Malformed => None,
            Parsed::Unknown => {
                Writer::new(profile).text(|writer| writer.json_plainly(json)).ok().map(|text| text.to_string())
            }
        };
        self.scanners(json, expected);
    }
}

fn assert_same(found: &[u8], expected: &[u8], place: impl Fn() -> String) {
    if found != expected {
        let at = found.iter().zip(expected).take_while(|(a, b)| a == b).count();
        let near =
            |text: &[u8]| String::from_utf8_lossy(&text[at.saturating_sub(40)..text.len().min(at + 40)]).into_owned();
        panic!("byte {at} differs: found {:?}, expected {:?}: {}", near(found), near(expected), place());
    }
}
