//! Findings on standard output and summaries on standard error, for people or for scripts.

use std::{
    fmt,
    io::{self, Write},
};

use canonid_data::{FileName, Totals};
use serde::Serialize;

/// The exit status of `overlap`, `leaks` and `diff` when they find something.
const FOUND: u8 = 1;
const MOST_FILES_SHOWN: usize = 4;
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, clap::Args)]
pub struct Report {
    /// Report as JSON, for scripts
    #[arg(long)]
    json: bool,
}

impl Report {
    pub fn summary(self, summary: &impl Serialize, totals: &Totals, text: impl fmt::Display) -> anyhow::Result<()> {
        let text =
            if self.json { serde_json::to_string(summary)? + "\n" } else { format!("{text}\n{}", remarks(totals)) };
        // The job is done, and is no less so if nobody reads this.
        let _ = io::stderr().write_all(text.as_bytes());
        Ok(())
    }

    /// Runs a job that lists findings. There is no summary if their reader left early.
    pub fn findings<S>(
        self,
        job: impl FnOnce(&mut Findings) -> canonid_data::Result<S>,
    ) -> anyhow::Result<(Option<S>, u8)> {
        let mut findings = Findings { lines: Vec::new(), json: self.json, status: 0 };
        let outcome = job(&mut findings).and_then(|summary| match findings.flush() {
            Ok(()) => Ok(summary),
            Err(source) => Err(canonid_data::Error::Io { file: "the report".into(), source }),
        });
        match outcome {
            // Under `| head`, the status must still say that something was found.
            Err(canonid_data::Error::Io { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {
                Ok((None, FOUND))
            }
            outcome => Ok((Some(outcome?), findings.status)),
        }
    }
}

pub struct Findings {
    /// Only whole lines are written, so that none is left in standard output's own buffer when a pipe closes.
    lines: Vec<u8>,
    json: bool,
    status: u8,
}

impl Findings {
    pub fn add(&mut self, finding: &impl Serialize, text: fmt::Arguments) -> io::Result<()> {
        self.status = FOUND;
        if self.json {
            serde_json::to_writer(&mut self.lines, finding)?
        } else {
            self.lines.write_fmt(text)?
        }
        self.lines.push(b'\n');
        if self.lines.len() >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().write_all(&self.lines).map(|()| self.lines.clear())
    }
}

/// Lines about whatever was out of the ordinary.
pub fn remarks(totals: &Totals) -> String {
    let rejected = (totals.rejected > 0).then(|| format!("{} set aside as bad\n", rows(totals.rejected)));
    let unused = totals.unused_ignores.iter().map(|path| format!("no row has the ignored path {}\n", path.shortened()));
    let found = [files("read", &totals.files_read, ""), files("skipped", &totals.files_skipped, " as not data")];
    found.into_iter().flatten().chain(rejected).chain(unused).collect()
}

fn files(verb: &str, names: &[FileName], reason: &str) -> Option<String> {
    let last = names.last()?;
    let mut shown: Vec<_> = names.iter().take(MOST_FILES_SHOWN).map(ToString::to_string).collect();
    if names.len() > MOST_FILES_SHOWN {
        shown[MOST_FILES_SHOWN - 1] = format!("..., {last}");
    }
    Some(format!("{verb} {}{reason}: {}\n", counted(names.len() as u64, "file"), shown.join(", ")))
}

pub fn count(number: u64) -> indicatif::HumanCount {
    indicatif::HumanCount(number)
}

pub fn rows(number: u64) -> String {
    counted(number, "row")
}

pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}
