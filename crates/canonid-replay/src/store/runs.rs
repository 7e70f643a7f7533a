//! Rows of the `runs` table, and their totals.

use std::fmt;

use canonid::Quoted;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row};
use serde::Serialize;

use super::{Session, Slot, Store, database::write};
use crate::{Error, Mode, Outcome, Result};

const MAX_NAME_BYTES: usize = 1024;
const COLUMNS: &str = "id, name, mode, started, last_call_before, exit_status";

/// A run, as the store has it.
#[derive(Clone, Debug)]
pub struct RunInfo {
    pub(crate) id: i64,
    /// Its name.
    pub name: String,
    /// Its mode.
    pub mode: Mode,
    /// When it started, in seconds since 1970.
    pub started: i64,
    pub(crate) last_call_before: i64,
    /// The program's exit status, if the run was finished.
    pub exit_status: Option<i32>,
}

impl RunInfo {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        let (id, name, mode, started, last_call_before, exit_status) = row.try_into()?;
        Ok(Self { id, name, mode, started, last_call_before, exit_status })
    }

    /// When it started, in UTC.
    pub fn started_at(&self) -> impl fmt::Display + use<> {
        Timestamp::from_second(self.started).unwrap_or_default()
    }
}

/// How many of a run's requests had each [`Outcome`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct Summary {
    pub hits: u64,
    pub calls: u64,
    pub passed: u64,
    pub failed: u64,
    pub stubbed: u64,
    pub missed: u64,
    pub undigested: u64,
    pub withheld: u64,
    /// Hosts, and not requests.
    pub unseen: u64,
    /// Hosts, and not requests.
    pub refused: u64,
    /// What the hits cost when they were recorded.
    pub tokens_saved: u64,
    /// How many of the proxy's hits do not say what they cost.
    pub uncounted: u64,
}

impl Summary {
    /// How many requests the run made.
    pub fn requests(&self) -> u64 {
        self.hits
            + self.calls
            + self.passed
            + self.failed
            + self.stubbed
            + self.missed
            + self.undigested
            + self.withheld
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = |count| if count == 1 { "" } else { "s" };
        write!(f, "{} hit{}, {} call{}", self.hits, plural(self.hits), self.calls, plural(self.calls))?;
        let others = [
            (self.passed, "passed through"),
            (self.failed, "failed"),
            (self.stubbed, "stubbed"),
            (self.missed, "missed"),
            (self.undigested, "undigested"),
            (self.withheld, "withheld"),
        ];
        for (count, what) in others.into_iter().filter(|(count, _)| *count > 0) {
            write!(f, ", {count} {what}")?;
        }
        for (count, what) in [(self.unseen, "unseen"), (self.refused, "refused")].into_iter().filter(|it| it.0 > 0) {
            write!(f, ", {count} host{} {what}", plural(count))?;
        }
        match (self.tokens_saved, self.uncounted) {
            (0, 1..) => write!(f, ", tokens saved unknown"),
            (tokens, 0) => write!(f, ", {tokens} token{} saved", plural(tokens)),
            (tokens, _) => write!(f, ", at least {tokens} token{} saved", plural(tokens)),
        }
    }
}

impl Store {
    /// Every run, oldest first.
    pub fn runs(&self) -> Result<Vec<RunInfo>> {
        self.with(|session| session.runs())
    }

    /// The run with this name.
    pub fn run_info(&self, name: &str) -> Result<RunInfo> {
        self.with(|session| session.find_run(name)?.ok_or_else(|| Error::NoRun(name.into())))
    }

    /// Whether some process is still making this run.
    pub fn is_in_progress(&self, run: &RunInfo) -> Result<bool> {
        self.with(|session| session.locks.is_taken(Slot::of_run(run.id)))
    }

    /// A run's totals so far.
    pub fn summary(&self, run: &RunInfo) -> Result<Summary> {
        self.with(|session| {
            session.log(run.id, None)?;
            let mut select = session.sql.prepare(
                "SELECT outcome, count(*), sum(tokens), sum(tokens = 0 AND kind = 'http') FROM log JOIN calls ON calls.id = call
                 WHERE run = ? GROUP BY outcome",
            )?;
            let mut summary = Summary::default();
            for row in select.query_map([run.id], |row| <(Outcome, i64, i64, i64)>::try_from(row))? {
                let (outcome, count, tokens, uncounted) = row?;
                *match outcome {
                    Outcome::Hit => {
                        (summary.tokens_saved, summary.uncounted) = (tokens.unsigned_abs(), uncounted.unsigned_abs());
                        &mut summary.hits
                    }
                    Outcome::Called => &mut summary.calls,
                    Outcome::Passed => &mut summary.passed,
                    Outcome::Failed => &mut summary.failed,
                    Outcome::Stubbed => &mut summary.stubbed,
                    Outcome::Missed => &mut summary.missed,
                    Outcome::Undigested => &mut summary.undigested,
                    Outcome::Withheld => &mut summary.withheld,
                    Outcome::Unseen => &mut summary.unseen,
                    Outcome::Refused => &mut summary.refused,
                } = count.unsigned_abs();
            }
            Ok(summary)
        })
    }
}

impl Session {
    pub(super) fn runs(&self) -> Result<Vec<RunInfo>> {
        let mut select = self.sql.prepare(&format!("SELECT {COLUMNS} FROM runs ORDER BY id"))?;
        Ok(select.query_map([], RunInfo::read)?.collect::<Result<_, _>>()?)
    }

    fn find_run(&self, name: &str) -> Result<Option<RunInfo>> {
        let select = format!("SELECT {COLUMNS} FROM runs WHERE name = ?");
        Ok(self.sql.query_row(&select, [name], RunInfo::read).optional()?)
    }

    /// Adds a run and marks it as alive. An earlier run of that name becomes `NAME~NUMBER`.
    pub fn add_run(&mut self, name: Option<&str>, mode: Mode) -> Result<RunInfo> {
        if let Some(name) = name.filter(|name| name.is_empty() || name.len() > MAX_NAME_BYTES) {
            let name = Quoted::short(name);
            return Err(Error::Invalid(format!("{name} cannot name a run: use 1 to {MAX_NAME_BYTES} bytes")));
        }
        let Self { sql, locks, .. } = self;
        write(sql, || {
            let next = "SELECT coalesce(max(seq), 0) + 1 FROM sqlite_sequence WHERE name = 'runs'";
            let id: i64 = sql.query_row(next, [], |row| row.get(0))?;
            let name = name.map_or_else(|| format!("run-{id}"), str::to_owned);
            let rename = "UPDATE runs SET name = name || '~' || id WHERE name = ? RETURNING id";
            if let Some(earlier) = sql.query_row(rename, [&name], |row| row.get(0)).optional()?
                && locks.is_taken(Slot::of_run(earlier))?
            {
                return Err(Error::RunInProgress(name));
            }
            let insert = format!(
                "INSERT INTO runs VALUES (?, ?, ?, unixepoch(), (SELECT coalesce(max(id), 0) FROM calls), NULL)
                 RETURNING {COLUMNS}"
            );
            let run = sql.query_row(&insert, (id, name, mode), RunInfo::read)?;
            locks.try_take(Slot::of_run(id))?;
            Ok(run)
        })
    }

    /// Writes what is left of a run's log and, if nothing was lost, its exit status.
    pub fn end_run(&mut self, id: i64, exit_status: Option<i32>) -> Result<()> {
        let written = self.log(id, None);
        let loss = self.journals.remove(&id).and_then(|journal| journal.loss);
        let result = match loss.or(written.err().map(|error| error.to_string())) {
            Some(loss) => Err(Error::IncompleteLog(loss)),
            None => {
                let update = "UPDATE runs SET exit_status = ? WHERE id = ?";
                self.sql.execute(update, (exit_status, id)).map(drop).map_err(Error::from)
            }
        };
        self.locks.release(Slot::of_run(id));
        result
    }
}
