//! A run's log. A call is committed at once, while hits, which cost nothing to lose, go in batches.

use std::time::{Duration, Instant};

use super::{
    database::{Session, write},
    rows::NewCall,
};
use crate::{Outcome, Result};

const BATCH_HITS: usize = 1024;
const BATCH_TIME: Duration = Duration::from_secs(1);

/// What this process has yet to write for one run.
pub(crate) struct Journal {
    hits: Vec<i64>,
    written_at: Instant,
    /// Why a request is missing from the log.
    pub loss: Option<String>,
}

impl Default for Journal {
    fn default() -> Self {
        Self { hits: Vec::new(), written_at: Instant::now(), loss: None }
    }
}

impl Session {
    pub fn log_hit(&mut self, run: i64, call: i64, may_wait: bool) -> Result<()> {
        let journal = self.journals.entry(run).or_default();
        journal.hits.push(call);
        if !may_wait {
            return self.log(run, None);
        }
        if journal.hits.len().is_multiple_of(BATCH_HITS) || journal.written_at.elapsed() > BATCH_TIME {
            // On a full disk the hits stay here, and finishing the run reports it.
            let _ = self.log(run, None);
        }
        Ok(())
    }

    /// Commits the waiting hits, and then `call`.
    pub fn log(&mut self, run: i64, call: Option<(&NewCall, Outcome)>) -> Result<()> {
        let (sql, journal) = (&self.sql, self.journals.entry(run).or_default());
        if journal.hits.is_empty() && call.is_none() {
            return Ok(());
        }
        journal.written_at = Instant::now();
        let result = write(sql, || {
            let last = "SELECT max(position) FROM log WHERE run = ?";
            let last: Option<i64> = sql.prepare_cached(last)?.query_row([run], |row| row.get(0))?;
            let new = call.map(|(call, outcome)| call.insert(sql).map(|id| (id, outcome))).transpose()?;
            let entries = journal.hits.iter().map(|&id| (id, Outcome::Hit)).chain(new);
            let mut insert = sql.prepare_cached("INSERT INTO log VALUES (?, ?, ?, ?)")?;
            for (position, (id, outcome)) in (last.unwrap_or(0) + 1..).zip(entries) {
                insert.execute((run, position, id, outcome))?;
            }
            Ok(())
        });
        match &result {
            Ok(()) => journal.hits.clear(),
            Err(error) if call.is_some() => journal.loss = Some(error.to_string()),
            Err(_) => {}
        }
        result
    }
}
