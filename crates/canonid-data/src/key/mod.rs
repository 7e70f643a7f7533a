//! A row's key: what is ignored, what is picked, and how its strings are normalised.

mod normalize;
pub(crate) mod stand_in;
mod suggest;
mod types;

use canonid::{Node, Path, Profile, Segment};
pub use normalize::Normalize;
use normalize::Normalizer;
pub(crate) use suggest::as_typed;
pub(crate) use types::{Detail, KeyTypes};

use crate::{Error, Result};

/// What identifies a row. The default is all of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key {
    /// With one path the key is the value there; with several, the list of their values.
    pub paths: Vec<Path>,
    /// These are taken out of the row first.
    pub ignore: Vec<Path>,
    /// This is applied last, to the key's strings.
    pub normalize: Normalize,
}

impl Key {
    /// Whether the key is the row as it stands.
    pub fn is_whole_row(&self) -> bool {
        self.paths.is_empty() && self.ignore.is_empty() && self.normalize == Normalize::default()
    }

    /// The top-level fields that decide the key, if it does not depend on the rest of the row.
    pub fn fields(&self) -> Option<Vec<&str>> {
        let fields = self.paths.iter().chain(&self.ignore).map(|path| match path.0.first() {
            Some(Segment::Key(name)) => Some(&**name),
            _ => None,
        });
        fields.collect::<Option<_>>().filter(|_| !self.paths.is_empty())
    }
}

/// Appends the canonical text of the value at `path`, which the row must have.
#[inline]
pub(crate) fn pick(row: Node, path: &Path, out: &mut Vec<u8>) -> canonid::Result<()> {
    row.select(path, out).map_err(|missing| suggest::missing_key(path, &missing))
}

/// Applies a [`Key`] to canonical text, in buffers that it reuses.
pub(crate) struct Keyer {
    key: Key,
    kept: Vec<u8>,
    picked: Vec<u8>,
    normalizer: Option<Normalizer>,
    ignore_use: IgnoreUse,
}

pub(crate) struct Keyed<'a> {
    /// The row without what is ignored.
    pub row: Node<'a>,
    pub key: Node<'a>,
}

impl Keyer {
    pub fn new(key: Key, profile: Profile) -> Self {
        let normalizer = (key.normalize != Normalize::default()).then(|| Normalizer::new(key.normalize, profile));
        Self { key, kept: Vec::new(), picked: Vec::new(), normalizer, ignore_use: IgnoreUse::default() }
    }

    pub fn key(&self) -> &Key {
        &self.key
    }

    pub fn ignore_use(&self) -> &IgnoreUse {
        &self.ignore_use
    }

    pub fn take_ignore_use(&mut self) -> IgnoreUse {
        std::mem::take(&mut self.ignore_use)
    }

    #[inline]
    pub fn apply<'a>(&'a mut self, mut row: Node<'a>) -> canonid::Result<Keyed<'a>> {
        let Key { paths, ignore, .. } = &self.key;
        if !ignore.is_empty() {
            if self.ignore_use.is_found.is_empty() {
                self.ignore_use = IgnoreUse::start(ignore, row);
            }
            self.kept.clear();
            row.without(ignore, &mut self.ignore_use.is_found, &mut self.kept);
            row = Node::new(&self.kept);
        }
        let mut key = row;
        if !paths.is_empty() {
            self.picked.clear();
            self.picked.push(b'[');
            for path in paths {
                pick(row, path, &mut self.picked)?;
                self.picked.push(b',');
            }
            let last = self.picked.len() - 1;
            self.picked[last] = b']';
            key = Node::new(if paths.len() == 1 { &self.picked[1..last] } else { &self.picked });
        }
        if let Some(normalizer) = &mut self.normalizer {
            key = normalizer.apply(key)?;
        }
        Ok(Keyed { row, key })
    }
}

/// Which of a key's ignored paths have matched. It is empty until a row has been seen.
#[derive(Default)]
pub(crate) struct IgnoreUse {
    is_found: Vec<bool>,
    likely: Vec<Option<Path>>,
}

impl IgnoreUse {
    fn start(ignore: &[Path], row: Node) -> Self {
        let likely = ignore.iter().map(|path| {
            let missing = row.select(path, &mut Vec::new()).err()?;
            suggest::likely_path(path, &missing).filter(|likely| !ignore.contains(likely))
        });
        Self { is_found: vec![false; ignore.len()], likely: likely.collect() }
    }

    pub fn merge(&mut self, other: Self) {
        if self.is_found.is_empty() {
            *self = other;
        } else {
            self.is_found.iter_mut().zip(other.is_found).for_each(|(mine, theirs)| *mine |= theirs);
        }
    }

    /// The ignored paths that no row had. An optional field may well be absent, but a path that is
    /// one slip away from a real field is refused: it would leave in what was meant to be left out.
    pub fn check(&self, key: &Key) -> Result<Vec<Path>> {
        let all = key.ignore.iter().zip(&self.likely).zip(&self.is_found);
        all.filter(|(_, is_found)| !**is_found)
            .map(|((path, likely), _)| match likely {
                None => Ok(path.clone()),
                Some(likely) => Err(Error::Refused(format!(
                    "no row has the ignored path {}; did you mean {}? If not, leave it out",
                    path.shortened(),
                    suggest::as_typed(likely),
                ))),
            })
            .collect()
    }
}
