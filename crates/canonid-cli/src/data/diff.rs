//! `canonid diff`.

use std::{cmp::Reverse, fmt, io, path::PathBuf};

use canonid::Difference;
use canonid_data::{
    Location,
    jobs::{self, RowChange},
};
use serde::{Serialize, Serializer};

use super::{
    report::{Findings, Report, count, rows},
    settings::Settings,
};

/// Text for people names at most this many paths for a row, and in the summary.
const MOST_PATHS_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Diff {
    /// The earlier version
    old: PathBuf,
    /// The later version
    new: PathBuf,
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

#[derive(Serialize)]
#[serde(tag = "change", rename_all = "lowercase")]
enum Finding<'a> {
    Removed { old: Location<'a> },
    Added { new: Location<'a> },
    Changed { old: Location<'a>, new: Location<'a>, paths: Paths<'a> },
}

fn list(change: RowChange, out: &mut Findings) -> io::Result<()> {
    match change {
        RowChange::Removed(old) => out.add(&Finding::Removed { old }, format_args!("removed\t{old}")),
        RowChange::Added(new) => out.add(&Finding::Added { new }, format_args!("added\t{new}")),
        RowChange::Changed { old, new, differences } => {
            let paths = Paths(differences);
            out.add(&Finding::Changed { old, new, paths }, format_args!("changed\t{old}\t{new}\t{paths}"))
        }
    }
}

#[derive(Clone, Copy)]
struct Paths<'a>(&'a [Difference]);

impl Serialize for Paths<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(|difference| &difference.path))
    }
}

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
