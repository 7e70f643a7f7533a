//! Explaining a replay miss by the recording that is most like the request.

use std::fmt;

use canonid::{Difference, Id, Quoted, diff};
use rusqlite::{Connection, Params};

use crate::{Answer, Call, Request, Result, words};

/// How many differences a message lists.
const LISTED: usize = 8;

/// A request that a replay has no answer for. Its message shows paths, and no values.
#[derive(Clone, Debug)]
pub struct Miss {
    /// The request's label.
    pub name: String,
    /// The request's key.
    pub key: Id,
    /// The sample that was asked for.
    pub sample: u32,
    /// The label and key of the most similar recording, unless the store has none.
    pub nearest: Option<(String, Id)>,
    /// What the request changes in that recording.
    pub differences: Vec<Difference>,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no recording of {} {:.12}", Quoted::short(&self.name), self.key)?;
        match &self.nearest {
            None => f.write_str("; the store holds no recordings")?,
            Some((_, key)) if *key == self.key => {
                write!(f, " for sample {}; the same request is recorded, but not with that many repeats", self.sample)?;
            }
            Some((name, key)) => {
                write!(f, "; the nearest is {} {key:.12}, which differs at ", Quoted::short(name))?;
                for (index, difference) in self.differences.iter().take(LISTED).enumerate() {
                    let comma = if index == 0 { "" } else { ", " };
                    write!(f, "{comma}{} ({})", difference.path.shortened(), difference.change.name())?;
                }
                if self.differences.len() > LISTED {
                    write!(f, " and {} more", self.differences.len() - LISTED)?;
                }
            }
        }
        f.write_str("; run in cache mode to record it")
    }
}

impl std::error::Error for Miss {}

/// Each pair of neighbouring words flips one bit. What two texts share cancels out however long it
/// is, so the bits in which their sketches differ count the rest.
struct Sketch([u64; 16]);

impl Sketch {
    fn of(text: &[u8]) -> Self {
        let mut bits = [0; 16];
        for bit in words::pairs(text).map(|hash| hash >> 54) {
            bits[bit as usize / 64] ^= 1 << (bit % 64);
        }
        Self(bits)
    }

    fn distance(&self, other: &Self) -> u32 {
        self.0.iter().zip(other.0).map(|(a, b)| (a ^ b).count_ones()).sum()
    }
}

/// The store's recordings, read once, so that a thousand misses do not read them a thousand times.
#[derive(Default)]
pub(crate) struct Sketches(Vec<Sketched>);

struct Sketched {
    id: i64,
    key: Id,
    name: u32,
    sketch: Sketch,
}

impl Sketches {
    pub fn explain(&mut self, sql: &Connection, request: &Request, sample: u32) -> Result<Miss> {
        self.add_new(sql)?;
        self.nearest(sql, request, sample)
    }

    pub fn nearest_success(&mut self, sql: &Connection, request: &Request) -> Result<Option<Answer>> {
        self.add_new(sql)?;
        let (name, sketch) = (crc32fast::hash(request.name.as_bytes()), Sketch::of(request.text.as_bytes()));
        let mut alike = Vec::from_iter(self.0.iter().rev().filter(|other| other.name == name));
        alike.sort_by_cached_key(|other| other.sketch.distance(&sketch));
        for other in alike {
            let call = Call::load(sql, other.id)?;
            let is_same = |part: &&str| call.request.node().get(part) == request.node().get(part);
            if ["method", "path", "upstream"].iter().all(is_same) && (200..300).contains(&call.answer.status) {
                return Ok(Some(call.answer));
            }
        }
        Ok(None)
    }

    fn add_new(&mut self, sql: &Connection) -> Result<()> {
        self.add(sql, "id > ? ORDER BY id", [self.0.last().map_or(0, |last| last.id)])
    }

    /// Looks only at the latest recordings of the request's name, up to the row `last`.
    pub fn explain_among_latest(sql: &Connection, request: &Request, last: i64) -> Result<Miss> {
        let mut latest = Self::default();
        latest.add(sql, "id <= ? AND name = ? ORDER BY id DESC LIMIT 10000", (last, &request.name))?;
        latest.0.reverse();
        latest.nearest(sql, request, 0)
    }

    fn add(&mut self, sql: &Connection, which: &str, parameters: impl Params) -> Result<()> {
        let mut select =
            sql.prepare(&format!("SELECT id, key, name, request FROM calls WHERE reusable AND {which}"))?;
        let mut rows = select.query(parameters)?;
        while let Some(row) = rows.next()? {
            let text = |column| row.get_ref(column).map(|value| value.as_bytes().unwrap_or_default());
            let (id, key) = (row.get(0)?, Id::from_bytes(row.get(1)?));
            self.0.push(Sketched { id, key, name: crc32fast::hash(text(2)?), sketch: Sketch::of(text(3)?) });
        }
        Ok(())
    }

    fn nearest(&self, sql: &Connection, request: &Request, sample: u32) -> Result<Miss> {
        let (key, name) = (request.key(), crc32fast::hash(request.name.as_bytes()));
        let sketch = Sketch::of(request.text.as_bytes());
        let rank = |other: &&Sketched| (other.key != key, other.name != name, other.sketch.distance(&sketch));
        let nearest = self.0.iter().rev().min_by_key(rank).map(|found| Call::load(sql, found.id)).transpose()?;
        let compare = |call: &Call| diff(call.request.node(), request.node(), request.kind.profile(), false);
        Ok(Miss {
            name: request.name.clone(),
            key,
            sample,
            differences: nearest.as_ref().map(compare).unwrap_or_default(),
            nearest: nearest.map(|call| (call.request.name, call.key)),
        })
    }
}
