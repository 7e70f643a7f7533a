//! `canonid leaks`.

use std::{num::NonZeroUsize, path::PathBuf};

use canonid::Quoted;
use canonid_data::{
    Compression, Destination, Source,
    jobs::{self, LeakedRow, LeaksSummary},
};

use super::{
    report::{Report, count, counted, rows},
    settings::{Settings, source},
};

#[derive(clap::Args)]
#[command(mut_arg("key", |key| key.help("Look for the text at this path of a test row; repeat for several, and a leak of any one counts")))]
#[command(mut_arg("normalize", |normalize| normalize.hide(true)))]
pub struct Leaks {
    /// The file, folder or pattern with the test rows
    #[arg(value_parser = source())]
    test: Source,
    /// Those with the training rows; - is standard input
    #[arg(required = true, value_parser = source())]
    train: Vec<Source>,
    /// Look only at this path of a training row; repeat for several [default: in every string]
    #[arg(long, value_name = "PATH")]
    against_key: Vec<canonid::Path>,
    /// Take any N shared words in a row for a leak, even those of a template
    #[arg(long, value_name = "N")]
    ngram: Option<NonZeroUsize>,
    /// Write the training rows that hold no leak to this file, which appears whole or not at all
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// none, gzip or zstd [default: by the output's name]
    #[arg(long, value_name = "METHOD", requires = "output")]
    compress: Option<Compression>,
    /// List each other training row's place, and the first test row in it, in this file as JSON lines
    #[arg(long, value_name = "FILE")]
    dropped: Option<PathBuf>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    settings: Settings,
}

impl Leaks {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self { test, train, against_key, ngram, output, compress, dropped, report, settings } = self;
        for path in output.iter().chain(&dropped) {
            anyhow::ensure!(path != "-", "standard output has the leaked rows; give -o and --dropped a file");
            super::signals::clean_up_on_signals()?;
        }
        let output = output.map(|path| Destination { path: Some(path), compression: compress });
        let job = jobs::Leaks { test, train, against_key, ngram, output, dropped };
        let options = settings.into_options(true)?;
        let (done, status) = report.findings(|out| {
            job.run(&options, |found| {
                let LeakedRow { test, train, coverage, excerpt, .. } = &found;
                // Rounded down, so that 100% means all.
                let percent = u64::from(coverage.covered) * 100 / u64::from(coverage.words);
                let (kind, excerpt) = (coverage.r#match, Quoted::whole(excerpt));
                out.add(&found, format_args!("{test}\t{train}\t{kind}\t{percent}%\t{excerpt}"))
            })
        })?;
        drop(options);
        if let Some(done) = done {
            report.summary(&done, &done.totals, summary(&done, &job))?;
        }
        Ok(status)
    }
}

fn rate(leaked: u64, all: u64, noun: &str) -> String {
    format!("{} of {} ({:.1}%)", count(leaked), counted(all, noun), 100.0 * leaked as f64 / all.max(1) as f64)
}

fn summary(done: &LeaksSummary, job: &jobs::Leaks) -> String {
    let (verbatim, edited) = (count(done.verbatim), count(done.leaked - done.verbatim));
    let mut lines = vec![format!(
        "leaked: {}: {verbatim} verbatim, {edited} edited",
        rate(done.leaked, done.test_rows, "test row")
    )];
    if done.files.len() > 1 {
        lines.extend(done.files.iter().map(|file| format!("  {}: {}", file.file, rate(file.leaked, file.rows, "row"))));
    }
    lines.push(format!("holding a leak: {}", rate(done.train_rows_with_leaks, done.train_rows, "training row")));
    if job.output.is_some() {
        lines.push(format!("written: {}", rows(done.train_rows - done.train_rows_with_leaks)));
    }
    let short = format!("under {} words, found only as whole strings", job.ngram.map_or(5, usize::from));
    for (number, noun, remark) in [
        (done.short, "test row", &*short),
        (done.verbatim_only, "test row", "under 8 words outside a template, found only verbatim"),
        (done.without_words, "test row", "without a word, not looked for"),
        (done.train_rows_with_binary, "training row", "with binary values, which were not looked into"),
    ] {
        lines.extend((number > 0).then(|| format!("{remark}: {}", counted(number, noun))));
    }
    lines.push("paraphrases and translations are not found".into());
    lines.join("\n")
}
