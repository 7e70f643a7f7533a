//! `canonid dedup`.

use std::path::PathBuf;

use canonid_data::{NearRule, Options, Similarity, Source, jobs};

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
    /// Compare the keys' words, and also drop a row that is nearly the same as an earlier kept one
    #[arg(long, help_heading = "Near duplicates")]
    near: bool,
    /// The share of their 5-grams that two rows must have in common [default: 0.8]
    #[arg(long, value_name = "SHARE", requires = "near", help_heading = "Near duplicates")]
    similarity: Option<Similarity>,
    /// Do not discount the 5-grams that many rows have, as for a text with hundreds of edited copies
    #[arg(long, requires = "near", help_heading = "Near duplicates")]
    no_templates: bool,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    settings: Settings,
}

impl Dedup {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self { files: Files { files }, output, against, against_key, dropped, report, settings, .. } = self;
        if dropped.is_some() {
            super::signals::clean_up_on_signals()?;
        }
        let uses_stdout = output.is_stdout();
        let job = jobs::Dedup { files, against, against_key, dropped, output: output.into_destination() };
        let options = settings.into_options(uses_stdout)?;
        if self.near {
            let rule = NearRule { similarity: self.similarity.unwrap_or_default(), no_templates: self.no_templates };
            return run_near(&job, rule, options, report);
        }
        let done = job.run(&options)?;
        drop(options);

        let mut text = counts(&job, done.kept, done.dropped, done.already_imported);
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

fn counts(job: &jobs::Dedup, kept: u64, dropped: u64, already_imported: u64) -> String {
    let imported = (!job.against.is_empty()).then(|| format!(" ({} already imported)", count(already_imported)));
    format!(
        "{}: {} kept, {} dropped{}",
        rows(kept + dropped),
        count(kept),
        count(dropped),
        imported.unwrap_or_default()
    )
}

fn run_near(job: &jobs::Dedup, rule: NearRule, options: Options, report: Report) -> anyhow::Result<u8> {
    let done = job.run_near(rule, &options)?;
    drop(options);
    let mut text = counts(job, done.kept, done.dropped, done.already_imported);
    if done.dropped > 0 {
        let (same, near) = (count(done.same_words), count(done.dropped - done.same_words));
        text +=
            &format!("\ndropped: {same} with the same words, {near} at a similarity of {} or more", done.similarity);
    }
    if done.templated > 0 {
        text += &format!(
            "\nmostly template: {} kept; if they are edited copies of one text, pass --no-templates",
            rows(done.templated)
        );
    }
    report.summary(&done, &done.totals, text)?;
    Ok(0)
}
