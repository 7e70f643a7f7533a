//! The types that keys turn out to have. Converting a file can turn `6` into `6.0` or `"6"`, which
//! are other keys, so jobs watch for signs of that.

use std::collections::{BTreeMap, BTreeSet};

use canonid::{Kind, Node, Path, Segment};

use crate::{Error, Result};

/// Past this many distinct names an object is a mapping, and its fields are not compared.
const MOST_FIELDS: usize = 1000;

/// How far into keys their types are followed.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Detail {
    #[default]
    None,
    Outermost,
    /// Nested in a file's first rows and in a few of every chunk, which costs next to nothing.
    Sampled,
    Nested,
}

/// The types seen at each of a key's paths. `At` says where a row is.
#[derive(Clone, Default)]
pub(crate) struct KeyTypes<At> {
    parts: Vec<Part<At>>,
}

#[derive(Clone, Default)]
struct Part<At> {
    types: Types,
    first_integer: Option<At>,
    first_whole_float: Option<At>,
}

/// The types seen at one place in a value, null apart.
#[derive(Clone, Default)]
struct Types {
    /// A bit for each [`Kind`], to spare most rows a look at `names`.
    kinds: u8,
    names: BTreeSet<String>,
    values: u64,
    objects: u64,
    fields: BTreeMap<String, Types>,
    items: Option<Box<Types>>,
}

impl<At: Copy + Default> KeyTypes<At> {
    /// `paths` is the number of paths that the key was made from.
    #[inline]
    pub fn record(&mut self, key: Node, paths: usize, detail: Detail, at: At) {
        self.parts.resize_with(paths.max(1), Part::default);
        if paths > 1 {
            self.parts.iter_mut().zip(key.items()).for_each(|(part, value)| part.record(value, detail, at));
        } else {
            self.parts[0].record(key, detail, at);
        }
    }

    pub fn merge<Other>(&mut self, other: KeyTypes<Other>, place: impl Fn(Other) -> At) {
        self.parts.resize_with(self.parts.len().max(other.parts.len()), Part::default);
        for (mine, theirs) in self.parts.iter_mut().zip(other.parts) {
            mine.types.merge(theirs.types);
            mine.first_integer = mine.first_integer.or(theirs.first_integer.map(&place));
            mine.first_whole_float = mine.first_whole_float.or(theirs.first_whole_float.map(&place));
        }
    }

    /// Refuses a key that is an integer in one row and a whole float in another.
    pub fn refuse_mixed_numbers(&self, paths: &[Path], show: impl Fn(At) -> String) -> Result<()> {
        for (index, part) in self.parts.iter().enumerate() {
            if let Some((integer, float)) = part.first_integer.zip(part.first_whole_float) {
                return Err(Error::Refused(format!(
                    "the key {} is an integer at {} and a whole float at {}; 6 and 6.0 are different keys that \
                     can land in different piles, so write all of them one way",
                    paths.get(index).unwrap_or(&Path::default()).shortened(),
                    show(integer),
                    show(float),
                )));
            }
        }
        Ok(())
    }

    /// Such as `integer or null`, or `[string, integer]` for a key of two paths.
    pub fn describe(&self) -> Option<String> {
        let describe = |Part { types, .. }: &Part<At>| {
            let null = (types.kinds & 1 << Kind::Null as u8 != 0).then_some("null");
            types.names.iter().map(String::as_str).chain(null).collect::<Vec<_>>().join(" or ")
        };
        let parts: Vec<_> = self.parts.iter().map(describe).collect();
        if parts.len() > 1 { Some(format!("[{}]", parts.join(", "))) } else { parts.into_iter().next() }
    }

    /// A place at which these keys and the others can never be equal, and what each side has there.
    pub fn mismatch(&self, other: &Self, paths: &[Path]) -> Option<(Path, [String; 2])> {
        self.parts.iter().zip(&other.parts).enumerate().find_map(|(index, (mine, theirs))| {
            let mut path = paths.get(index).cloned().unwrap_or_default();
            mine.types.mismatch(&theirs.types, &mut path).map(|sides| (path, sides))
        })
    }
}

impl<At> Part<At> {
    #[inline]
    fn record(&mut self, value: Node, detail: Detail, at: At) {
        match self.types.record(value, detail) {
            Kind::Integer if self.first_integer.is_none() => self.first_integer = Some(at),
            Kind::Float if self.first_whole_float.is_none() && value.as_f64().is_some_and(|x| x.fract() == 0.0) => {
                self.first_whole_float = Some(at);
            }
            _ => {}
        }
    }
}

impl Types {
    fn record(&mut self, value: Node, detail: Detail) -> Kind {
        let kind = value.kind();
        let is_new = self.kinds & 1 << kind as u8 == 0 || kind == Kind::Extension;
        if is_new && kind != Kind::Null && !self.names.contains(value.type_name()) {
            self.names.insert(value.type_name().to_owned());
        }
        self.kinds |= 1 << kind as u8;
        self.values += 1;
        if detail == Detail::Nested {
            self.objects += u64::from(kind == Kind::Object);
            for (name, value) in value.members() {
                let name = name.as_str().unwrap_or_default();
                if let Some(field) = self.fields.get_mut(&*name) {
                    field.record(value, detail);
                } else if self.fields.len() < MOST_FIELDS {
                    self.fields.entry(name.into_owned()).or_default().record(value, detail);
                }
            }
            for item in value.items() {
                self.items.get_or_insert_default().record(item, detail);
            }
        }
        kind
    }

    fn merge(&mut self, other: Self) {
        self.kinds |= other.kinds;
        self.names.extend(other.names);
        self.values += other.values;
        self.objects += other.objects;
        for (name, field) in other.fields {
            if self.fields.len() < MOST_FIELDS || self.fields.contains_key(&name) {
                self.fields.entry(name).or_default().merge(field);
            }
        }
        if let Some(items) = other.items {
            self.items.get_or_insert_default().merge(*items);
        }
    }

    /// A null says nothing about its column's type, so a place that held only nulls matches anything.
    fn mismatch(&self, other: &Self, path: &mut Path) -> Option<[String; 2]> {
        let shared: Vec<_> = self.names.intersection(&other.names).map(String::as_str).collect();
        let mut under = |segment, check: &mut dyn FnMut(&mut Path) -> Option<[String; 2]>| {
            path.0.push(segment);
            check(path).or_else(|| path.0.pop().and(None))
        };
        match shared[..] {
            [] if !self.names.is_empty() && !other.names.is_empty() => Some([self.describe(), other.describe()]),
            ["array"] => under(Segment::Each, &mut |path| self.items.as_ref()?.mismatch(other.items.as_ref()?, path)),
            ["object"] if self.fields.len().max(other.fields.len()) < MOST_FIELDS => {
                let always: BTreeSet<_> = self.required_fields().chain(other.required_fields()).collect();
                always.into_iter().find_map(|name| {
                    under(Segment::Key(name.clone()), &mut |path| match [self, other].map(|side| side.fields.get(name))
                    {
                        [Some(mine), Some(theirs)] => mine.mismatch(theirs, path),
                        sides => Some(sides.map(|side| side.map_or("missing".into(), Self::describe))),
                    })
                })
            }
            _ => None,
        }
    }

    fn required_fields(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().filter(|(_, field)| field.values == self.objects).map(|(name, _)| name)
    }

    fn describe(&self) -> String {
        let names: Vec<_> = self.names.iter().map(String::as_str).collect();
        if names.is_empty() { "null".into() } else { names.join(" or ") }
    }
}
