//! The three spellings of a value, and the whole-value calls on each.

use std::{fmt, str::FromStr};

use serde::Serialize;

use crate::{Batch, Id, Result, Writer};

/// A set of rules for turning a value into the bytes that are hashed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Profile {
    /// Python's `json.dumps` with sorted keys, no spaces and `ensure_ascii=False`.
    #[default]
    Content,
    /// The same with `ensure_ascii=True`, and tags for everything that is not plain JSON.
    Digest,
    /// RFC 8785, for IDs shared with JavaScript, Go and Java.
    Rfc8785,
}

impl Profile {
    /// Every profile.
    pub const ALL: [Self; 3] = [Self::Content, Self::Digest, Self::Rfc8785];

    /// The name that users choose this profile by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Content => "content",
            Self::Digest => "digest",
            Self::Rfc8785 => "rfc8785",
        }
    }

    /// The ID of a value.
    pub fn id<T: Serialize + ?Sized>(self, value: &T) -> Result<Id> {
        Writer::with(self, |writer| writer.id(|writer| writer.serialize(value)))
    }

    /// The ID of the one value in a JSON text.
    pub fn id_json(self, json: impl AsRef<[u8]>) -> Result<Id> {
        Writer::with(self, |writer| writer.id(|writer| writer.json(json.as_ref())))
    }

    /// The canonical text of a value.
    pub fn text<T: Serialize + ?Sized>(self, value: &T) -> Result<String> {
        Writer::with(self, |writer| Ok(writer.text(|writer| writer.serialize(value))?.to_string()))
    }

    /// The canonical text of the one value in a JSON text.
    pub fn text_json(self, json: impl AsRef<[u8]>) -> Result<String> {
        Writer::with(self, |writer| Ok(writer.text(|writer| writer.json(json.as_ref()))?.to_string()))
    }

    /// The IDs of many values. An error carries the [index](crate::Error::item) of its value.
    pub fn ids<T: Serialize>(self, values: impl IntoIterator<Item = T>) -> Result<Vec<Id>> {
        self.batch(values, |writer, value| writer.serialize(value))
    }

    /// The IDs of many JSON texts. An error carries the [index](crate::Error::item) of its text.
    pub fn ids_json<T: AsRef<[u8]>>(self, texts: impl IntoIterator<Item = T>) -> Result<Vec<Id>> {
        self.batch(texts, |writer, json| writer.json(json.as_ref()))
    }

    fn batch<T>(
        self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(&mut Writer, &T) -> Result<()>,
    ) -> Result<Vec<Id>> {
        let (mut batch, mut ids) = (Batch::new(self), Vec::new());
        for (index, item) in items.into_iter().enumerate() {
            batch.push(|writer| write(writer, &item)).map_err(|error| error.in_item(index))?;
            if batch.is_full() {
                batch.drain_into(&mut ids);
            }
        }
        batch.drain_into(&mut ids);
        Ok(ids)
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Profile {
    type Err = ParseProfileError;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|profile| profile.name() == name).ok_or(ParseProfileError)
    }
}

/// The name is not that of a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseProfileError;

impl fmt::Display for ParseProfileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("profile must be \"content\", \"digest\" or \"rfc8785\"")
    }
}

impl std::error::Error for ParseProfileError {}
