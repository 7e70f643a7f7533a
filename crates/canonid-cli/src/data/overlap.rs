//! `canonid overlap`.

use std::path::PathBuf;

use canonid_data::jobs;

use super::{
    report::{Report, count, rows},
    settings::Settings,
};

#[derive(clap::Args)]
pub struct Overlap {
    /// The file whose rows are listed, such as a test set
    a: PathBuf,
    /// The file that they are looked up in, such as a training set
    b: PathBuf,
    /// Where B has the key, if not at --key
    #[arg(long, value_name = "PATH")]
    against_key: Vec<canonid::Path>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    settings: Settings,
}

impl Overlap {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self { a, b, against_key, report, settings } = self;
        let (job, options) = (jobs::Overlap { a, b, against_key }, settings.into_options(true)?);
        let (done, status) = report
            .findings(|out| job.run(&options, |found| out.add(&found, format_args!("{}\t{}", found.a, found.b))))?;
        drop(options);
        if let Some(done) = done {
            let text = format!(
                "overlap: {} of {}, looked up in {}\nthe match is exact: near copies and paraphrases are not found",
                count(done.overlapping),
                rows(done.rows_a),
                rows(done.rows_b),
            );
            report.summary(&done, &done.totals, text)?;
        }
        Ok(status)
    }
}
