//! Deduplicating values one at a time.

use canonid::{Profile, Writer};
use serde::Serialize;

use crate::{Key, Result, id_set::IdSet, key::Keyer};

/// Remembers the keys of the rows that it is shown.
pub struct Seen {
    ids: IdSet,
    keyer: Keyer,
    writer: Writer,
}

impl Seen {
    /// Has seen nothing yet.
    pub fn new(key: Key) -> Self {
        Self { ids: IdSet::default(), keyer: Keyer::new(key, Profile::Content), writer: Writer::new(Profile::Content) }
    }

    /// Whether this is the first row with its key.
    pub fn insert<T: Serialize + ?Sized>(&mut self, row: &T) -> Result<bool> {
        self.insert_with(|writer| writer.serialize(row))
    }

    /// Whether the row that `write` writes is the first with its key.
    pub fn insert_with(&mut self, write: impl FnOnce(&mut Writer) -> canonid::Result<()>) -> Result<bool> {
        let id = if self.keyer.key().is_whole_row() {
            self.writer.id(write)?
        } else {
            canonid::Id::sha256(self.keyer.apply(self.writer.text(write)?)?.key.as_bytes())
        };
        Ok(self.ids.insert(&id)?.is_none())
    }

    /// Call this after the last row. It refuses an ignored path that looks mistyped.
    pub fn finish(&self) -> Result<()> {
        self.keyer.ignore_use().check(self.keyer.key()).map(drop)
    }
}
