//! Recordings as sorted JSON Lines, for review and for version control.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    io::{BufRead, Write},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use canonid::Id;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Call, NewCall, RunInfo, Store, database::write, rows::lookup_under};
use crate::{Answer, Error, Kind, Outcome, Request, Result, http::headers};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    key: Id,
    sample: u32,
    kind: Kind,
    name: Cow<'a, str>,
    #[serde(borrow)]
    request: &'a RawValue,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    conditions: Option<&'a RawValue>,
    answer: LineAnswer<'a>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct LineAnswer<'a> {
    status: u16,
    headers: BTreeMap<Cow<'a, str>, Cow<'a, str>>,
    tokens: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

/// What an import did with its lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Imported {
    /// The store had no answer for them.
    pub added: usize,
    /// They take the place of another answer, which earlier runs keep.
    pub replaced: usize,
    /// The store had them already.
    pub unchanged: usize,
}

impl Call {
    /// The call as one line of an export, without the line end.
    pub fn to_json(&self) -> Result<String> {
        let Self { key, sample, request, answer } = self;
        let text = str::from_utf8(&answer.body).ok();
        let json = |text| serde_json::from_str(text).map_err(|_| Error::Damaged(*key));
        let line = Line {
            key: *key,
            sample: *sample,
            kind: request.kind,
            name: request.name.as_str().into(),
            request: json(&request.text)?,
            conditions: (!answer.conditions.is_empty()).then(|| json(&answer.conditions)).transpose()?,
            answer: LineAnswer {
                status: answer.status,
                headers: answer.headers().map(|(name, value)| (name.into(), value.into())).collect(),
                tokens: answer.tokens,
                text: text.map(Cow::from),
                base64: text.is_none().then(|| STANDARD.encode(&answer.body)),
            },
        };
        serde_json::to_string(&line).map_err(|_| Error::Damaged(*key))
    }

    fn from_json(line: &[u8]) -> Result<Self, String> {
        // serde's own message could quote a value.
        let Line { key, sample, kind, name, request, conditions, answer } = serde_json::from_slice(line)
            .map_err(|error| format!("column {} is not what `canonid calls export` writes", error.column()))?;
        let request = Request { kind, name: name.into(), text: request.get().into() };
        if request.key() != key {
            return Err("the request does not match its key; it must not be edited or reformatted".into());
        }
        let body = match (answer.text, answer.base64) {
            (Some(text), None) => text.into_owned().into(),
            (None, Some(encoded)) => STANDARD.decode(encoded).map_err(|_| "the answer's base64 is malformed")?,
            _ => return Err("the answer must have either text or base64".into()),
        };
        if !answer.headers.iter().all(|(name, value)| headers::is_stored(name) && !value.contains(['\r', '\n'])) {
            return Err("the answer has a header that the store does not keep".into());
        }
        if kind == Kind::Http && !(200..300).contains(&answer.status) {
            return Err("the answer's status is not a success".into());
        }
        let conditions = conditions.map_or("", RawValue::get).to_owned();
        let are_hashes = |text| serde_json::from_str::<BTreeMap<String, Option<String>>>(text).is_ok();
        if !conditions.is_empty() && (kind == Kind::Http || !are_hashes(&conditions)) {
            return Err("the conditions are not as `canonid calls export` writes them".into());
        }
        let headers = answer.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        Ok(Self {
            key,
            sample,
            request,
            answer: Answer { status: answer.status, headers, body, tokens: answer.tokens, conditions },
        })
    }
}

impl Store {
    /// Writes every recording, or those that some runs used, and returns their number.
    pub fn export(&self, runs: &[RunInfo], out: &mut impl Write) -> Result<usize> {
        let mut entries = if runs.is_empty() { self.recordings()? } else { Vec::new() };
        for run in runs {
            let is_recording = |outcome| matches!(outcome, Some(Outcome::Hit | Outcome::Called | Outcome::Passed));
            entries.extend(self.log(run)?.into_iter().filter(|entry| is_recording(entry.outcome)));
        }
        entries.sort_by(|a, b| (a.key, a.sample, &a.conditions, b.row).cmp(&(b.key, b.sample, &b.conditions, a.row)));
        entries.dedup_by(|a, b| (a.key, a.sample, &a.conditions) == (b.key, b.sample, &b.conditions));
        for entry in &entries {
            writeln!(out, "{}", self.call(entry)?.to_json()?)?;
        }
        Ok(entries.len())
    }

    /// Adds the recordings of an export: all of them, or none if a line is at fault.
    pub fn import(&self, input: impl BufRead) -> Result<Imported> {
        self.with(|session| {
            write(&session.sql, || {
                let (mut imported, mut seen) = (Imported::default(), BTreeMap::new());
                for (line, number) in input.split(b'\n').zip(1u64..) {
                    let fail = |problem| Error::Invalid(format!("line {number}: {problem}; nothing was imported"));
                    let line = line?;
                    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
                    if line.is_empty() {
                        continue;
                    }
                    let Call { key, sample, request, answer } = Call::from_json(line).map_err(fail)?;
                    let stored = lookup_under(&session.sql, &key, sample, &answer.conditions);
                    let count = match (stored, seen.insert((key, sample, answer.conditions.clone()), number)) {
                        (Ok(Some(stored)), _) if stored == answer => {
                            imported.unchanged += 1;
                            continue;
                        }
                        (_, Some(earlier)) => return Err(fail(format!("line {earlier} has another answer to it"))),
                        (Ok(None), _) => &mut imported.added,
                        (Ok(Some(_)) | Err(Error::Damaged(_)), _) => &mut imported.replaced,
                        (Err(error), _) => return Err(error),
                    };
                    *count += 1;
                    NewCall { key, sample, is_reusable: true, request: &request, answer: &answer }
                        .insert(&session.sql)?;
                }
                Ok(imported)
            })
        })
    }
}
