//! `canonid dedup`.

use std::path::PathBuf;

use canonid_data::{Source, jobs};

use super::{
    report::{Report, count, rows},
    settings::{Files, OutputFlags, Settings, source},
};

#[derive(clap::Args)]
pub struct Dedup {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    output: OutputFlags,
    /// Also drop rows whose key this earlier import holds; repeat for several
    #[arg(long, value_name = "FILE", value_parser = source())]
    against: Vec<Source>,
    /// Where the earlier imports have the key, if not at --key
    #[arg(long, value_name = "PATH", requires = "against")]
    against_key: Vec<canonid::Path>,
    /// List each dropped row's place, and that of the row it matched, in this file as JSON lines
    #[arg(long, value_name = "FILE")]
    dropped: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    settings: Settings,
}

impl Dedup {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self { files: Files { files }, output, against, against_key, dropped, report, settings } = self;
        if dropped.is_some() {
            super::signals::clean_up_on_signals()?;
        }
        let uses_stdout = output.is_stdout();
        let job = jobs::Dedup { files, against, against_key, dropped, output: output.into_destination() };
        let done = job.run(&settings.into_options(uses_stdout)?)?;

        let mut text = format!("{}: {} kept, {} dropped", rows(done.rows), count(done.kept), count(done.dropped));
        if !job.against.is_empty() {
            text += &format!(" ({} already imported)", count(done.already_imported));
        }
        if done.conflicts > 0 {
            text += &format!(
                "\nconflicts: {} dropped with the key of an earlier row but other content",
                rows(done.conflicts)
            );
        }
        report.summary(&done, &done.totals, text)?;
        Ok(0)
    }
}
