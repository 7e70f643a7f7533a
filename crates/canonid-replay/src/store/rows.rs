//! Rows of the `calls` table. A new answer is a new row, so a run's log keeps its meaning.

use canonid::Id;
use rusqlite::{Connection, Row};

use super::Store;
use crate::{Answer, Error, Request, Result};

/// A request and what came back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    /// The request's key.
    pub key: Id,
    /// Which of that request's independent answers this is, from 0.
    pub sample: u32,
    /// What was asked.
    pub request: Request,
    /// What came back.
    pub answer: Answer,
}

pub(crate) struct NewCall<'a> {
    pub key: Id,
    pub sample: u32,
    /// Whether it is a recording, which a later request may be answered from.
    pub is_reusable: bool,
    pub request: &'a Request,
    pub answer: &'a Answer,
}

impl NewCall<'_> {
    pub fn insert(&self, sql: &Connection) -> Result<i64> {
        let Self { key, sample, is_reusable, request: Request { kind, name, text }, answer } = self;
        let (checksum, Answer { status, headers, body, tokens, conditions }) = (checksum(key, *sample, answer), answer);
        let key = key.as_bytes();
        let row = (key, sample, is_reusable, kind, name, checksum, tokens, status, headers, body, text, conditions);
        Ok(sql.prepare_cached("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?.insert(row)?)
    }
}

fn checksum(key: &Id, sample: u32, answer: &Answer) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    let (sample, status) = (sample.to_be_bytes(), answer.status.to_be_bytes());
    let (headers, conditions) = (answer.headers.as_bytes(), answer.conditions.as_bytes());
    for part in [key.as_bytes(), &sample[..], &status, headers, &answer.body, conditions] {
        crc.update(part);
    }
    crc.finalize()
}

/// Reads a row that starts with the columns `checksum, tokens, status, headers, body, conditions`.
fn read_answer(row: &Row, key: &Id, sample: u32) -> Result<Answer> {
    match <(u32, _, _, _, _, _)>::try_from(row) {
        Ok((expected, tokens, status, headers, body, conditions)) => {
            Some(Answer { status, headers, body, tokens, conditions })
                .filter(|answer| checksum(key, sample, answer) == expected)
        }
        Err(_) => None,
    }
    .ok_or(Error::Damaged(*key))
}

impl Call {
    /// What [`Call::read`] expects a row to start with.
    pub(crate) const COLUMNS: &str =
        "checksum, tokens, status, headers, body, conditions, key, sample, kind, name, request";

    pub(crate) fn read(row: &Row) -> Result<Self> {
        let (key, sample) = (Id::from_bytes(row.get(6)?), row.get(7)?);
        let request = match (row.get(8), row.get(9), row.get(10)) {
            (Ok(kind), Ok(name), Ok(text)) => Some(Request { kind, name, text }).filter(|read| read.key() == key),
            _ => None,
        };
        Ok(Self { key, sample, request: request.ok_or(Error::Damaged(key))?, answer: read_answer(row, &key, sample)? })
    }

    pub(crate) fn load(sql: &Connection, id: i64) -> Result<Self> {
        let mut select = sql.prepare_cached(&format!("SELECT {} FROM calls WHERE id = ?", Self::COLUMNS))?;
        select.query_row([id], |row| Ok(Self::read(row)))?
    }
}

/// The newest recording of a request among the rows strictly between `after` and `before`, with its row.
pub(crate) fn lookup(
    sql: &Connection,
    key: &Id,
    sample: u32,
    (after, before): (i64, i64),
) -> Result<Option<(i64, Answer)>> {
    let mut select = sql.prepare_cached(
        "SELECT checksum, tokens, status, headers, body, conditions, id FROM calls
         WHERE reusable AND key = ? AND sample = ? AND id > ? AND id < ? ORDER BY id DESC",
    )?;
    let mut rows = select.query((key.as_bytes(), sample, after, before))?;
    rows.next()?.map(|row| Ok((row.get(6)?, read_answer(row, key, sample)?))).transpose()
}

/// The newest recording of a request under these conditions.
pub(super) fn lookup_under(sql: &Connection, key: &Id, sample: u32, conditions: &str) -> Result<Option<Answer>> {
    let mut select = sql.prepare_cached(
        "SELECT checksum, tokens, status, headers, body, conditions FROM calls
         WHERE reusable AND key = ? AND sample = ? AND conditions = ? ORDER BY id DESC",
    )?;
    let mut rows = select.query((key.as_bytes(), sample, conditions))?;
    rows.next()?.map(|row| read_answer(row, key, sample)).transpose()
}

impl Store {
    /// The conditions under which a request is recorded, newest first.
    pub fn conditions(&self, key: &Id, sample: u32) -> Result<Vec<String>> {
        let select = "SELECT conditions FROM calls WHERE reusable AND key = ? AND sample = ?
                      GROUP BY conditions ORDER BY max(id) DESC";
        self.with(|session| {
            let mut select = session.sql.prepare_cached(select)?;
            Ok(select.query_map((key.as_bytes(), sample), |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }

    /// Whether a function has a recording without conditions.
    pub fn has_unconditioned(&self, function: &str) -> Result<bool> {
        let select = "SELECT 1 FROM calls WHERE reusable AND kind = 'function' AND conditions = '' AND name = ?";
        self.with(|session| Ok(session.sql.prepare_cached(select)?.exists([function])?))
    }

    /// Stops answering a request from its recordings under these conditions. The runs that used
    /// them keep them in their logs.
    pub fn forget(&self, key: &Id, sample: u32, conditions: &str) -> Result<()> {
        let update = "UPDATE calls SET reusable = 0 WHERE reusable AND key = ? AND sample = ? AND conditions = ?";
        self.with(|session| Ok(session.sql.execute(update, (key.as_bytes(), sample, conditions)).map(drop)?))
    }
}
