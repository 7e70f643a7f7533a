//! `canonid diff`.

use std::{cmp::Reverse, fmt, io};

use canonid::Difference;
use canonid_data::{
    Source,
    jobs::{self, RowChange},
};

use super::{
    report::{Findings, Report, count, rows},
    settings::{Settings, source},
};

/// Text for people names at most this many paths for a row, and in the summary.
const MOST_PATHS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Diff {
    /// The earlier version: a file, a folder or a pattern
    #[arg(value_parser = source())]
    old: Source,
    /// The later version
    #[arg(value_parser = source())]
    new: Source,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    settings: Settings,
}

impl Diff {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self { old, new, report, settings } = self;
        let (job, options) = (jobs::Diff { old, new }, settings.into_options(true)?);
        let (done, status) = report.findings(|out| job.run(&options, |change| list(change, out)))?;
        drop(options);
        if let Some(done) = done {
            let [added, removed, changed, unchanged] =
                [done.added, done.removed, done.changed, done.unchanged].map(count);
            let mut text = format!("{added} added, {removed} removed, {changed} changed, {unchanged} unchanged");
            let mut paths: Vec<_> = done.paths.iter().collect();
            paths.sort_by_key(|(_, rows)| Reverse(**rows));
            for (path, changed) in paths.iter().take(MOST_PATHS_SHOWN) {
                text += &format!("\n{} changed in {}", path.shortened(), rows(**changed));
            }
            text.extend((paths.len() > MOST_PATHS_SHOWN).then_some("\n--json lists the other paths"));
            report.summary(&done, &done.totals, text)?;
        }
        Ok(status)
    }
}

fn list(change: RowChange, out: &mut Findings) -> io::Result<()> {
    match change {
        RowChange::Removed(old) => out.add(&change, format_args!("removed\t{old}")),
        RowChange::Added(new) => out.add(&change, format_args!("added\t{new}")),
        RowChange::Changed { old, new, differences } => {
            let paths = Paths(differences);
            out.add(&change, format_args!("changed\t{old}\t{new}\t{paths}"))
        }
    }
}

#[derive(Clone, Copy)]
struct Paths<'a>(&'a [Difference]);

impl fmt::Display for Paths<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, difference) in self.0.iter().take(MOST_PATHS_SHOWN).enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { ", " }, difference.path)?;
        }
        match self.0.len().saturating_sub(MOST_PATHS_SHOWN) {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}
