//! Reading calls back, and removing those that nobody needs.

use canonid::{Id, Quoted};
use serde::Serialize;

use super::{Call, RunInfo, Slot, Store, database::write};
use crate::{Error, Outcome, Result};

/// The rows that requests would be answered from.
const CURRENT: &str = "SELECT max(id) AS id FROM calls WHERE reusable GROUP BY key, sample, conditions";

/// One line of a listing.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    #[serde(skip)]
    pub(crate) row: i64,
    /// The request's key.
    pub key: Id,
    /// The sample.
    pub sample: u32,
    /// What became of the request, if the listing is a run's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// The HTTP status, or 0.
    pub status: u16,
    /// What the answer cost.
    pub tokens: u32,
    /// The request's label.
    pub name: String,
    #[serde(skip)]
    pub(crate) conditions: String,
}

/// Which runs a prune keeps. With neither field set, it keeps them all, and also the recordings that none has used yet.
#[derive(Clone, Debug, Default)]
pub struct Keep {
    /// The runs with these names.
    pub names: Vec<String>,
    /// This many of the latest runs.
    pub last: Option<usize>,
}

/// What a prune removes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Pruned {
    pub runs: usize,
    pub calls: usize,
}

impl Store {
    /// A run's requests in the order in which they ended.
    pub fn log(&self, run: &RunInfo) -> Result<Vec<Entry>> {
        self.with(|session| session.log(run.id, None))?;
        self.entries(&format!("(SELECT call AS id, outcome, position FROM log WHERE run = {})", run.id), "position")
    }

    /// The recordings that requests are answered from, sorted by key and sample.
    pub fn recordings(&self) -> Result<Vec<Entry>> {
        self.entries(&format!("(SELECT id, NULL AS outcome FROM ({CURRENT}))"), "key, sample, conditions")
    }

    fn entries(&self, rows: &str, order: &str) -> Result<Vec<Entry>> {
        let select = format!(
            "SELECT id, key, sample, outcome, status, tokens, name, conditions
             FROM {rows} JOIN calls USING (id) ORDER BY {order}"
        );
        self.with(|session| {
            let mut select = session.sql.prepare(&select)?;
            let entries = select.query_map([], |row| {
                let (row, key, sample, outcome, status, tokens, name, conditions) = row.try_into()?;
                Ok(Entry { row, key: Id::from_bytes(key), sample, outcome, status, tokens, name, conditions })
            })?;
            Ok(entries.collect::<Result<_, _>>()?)
        })
    }

    /// The latest call for each sample of the one key that starts with these hex digits. Without a
    /// run, recordings come before calls that were only logged.
    pub fn find(&self, prefix: &str, run: Option<&RunInfo>) -> Result<Vec<Entry>> {
        let fail = |problem| Err(Error::Invalid(format!("{} {problem}", Quoted::short(prefix))));
        if format!("{prefix:0<64}").parse::<Id>().is_err() || prefix.is_empty() {
            return fail("is not the start of a key; `canonid calls list` shows the keys");
        }
        let in_run =
            run.map_or(String::new(), |run| format!("AND id IN (SELECT call FROM log WHERE run = {})", run.id));
        let rows = format!(
            "(SELECT coalesce(max(id) FILTER (WHERE reusable), max(id)) AS id, NULL AS outcome FROM calls
              WHERE key BETWEEN x'{prefix:0<64}' AND x'{prefix:f<64}' {in_run} GROUP BY key, sample)"
        );
        match self.entries(&rows, "key, sample")? {
            found if found.is_empty() => fail("is the start of no call's key; `canonid calls list` shows the keys"),
            found if found.iter().any(|entry| entry.key != found[0].key) => {
                fail("starts several keys; give more digits")
            }
            found => Ok(found),
        }
    }

    /// The request and the answer of a listed call.
    pub fn call(&self, entry: &Entry) -> Result<Call> {
        // A prune since the listing could have given the row to another call.
        let call = self.with(|session| Call::load(&session.sql, entry.row))?;
        if (call.key, call.sample) == (entry.key, entry.sample) { Ok(call) } else { Err(Error::Damaged(entry.key)) }
    }

    /// Removes the runs that are not kept, then the calls that no kept run used, and shrinks the
    /// file. It refuses while a run is in progress, since that run's log is not complete.
    pub fn prune(&self, keep: &Keep, is_dry_run: bool) -> Result<Pruned> {
        self.with(|session| {
            let sql = &session.sql;
            let pruned = write(sql, || {
                let mut runs = session.runs()?;
                for run in &runs {
                    if session.locks.is_taken(Slot::of_run(run.id))? {
                        let name = Quoted::short(&run.name);
                        return Err(Error::Invalid(format!("the run {name} is in progress; prune once it has ended")));
                    }
                }
                if let Some(unknown) = keep.names.iter().find(|name| runs.iter().all(|run| run.name != **name)) {
                    return Err(Error::NoRun(unknown.clone()));
                }
                let last = keep.last.unwrap_or(if keep.names.is_empty() { usize::MAX } else { 0 });
                runs.truncate(runs.len().saturating_sub(last));
                runs.retain(|run| !keep.names.contains(&run.name));
                let gone = runs.iter().map(|run| run.id.to_string()).collect::<Vec<_>>().join(",");
                let mut unused = format!("FROM calls WHERE id NOT IN (SELECT call FROM log WHERE run NOT IN ({gone}))");
                if keep.last.is_none() && keep.names.is_empty() {
                    unused += &format!(" AND id NOT IN ({CURRENT})");
                }
                let calls: u32 = sql.query_row(&format!("SELECT count(*) {unused}"), [], |row| row.get(0))?;
                if !is_dry_run {
                    sql.execute_batch(&format!(
                        "DELETE {unused}; DELETE FROM log WHERE run IN ({gone}); DELETE FROM runs WHERE id IN ({gone})"
                    ))?;
                }
                Ok(Pruned { runs: runs.len(), calls: calls as usize })
            })?;
            if !is_dry_run {
                session.wipe_free_space()?;
            }
            Ok(pruned)
        })
    }
}
