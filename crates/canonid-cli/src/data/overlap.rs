//! `canonid overlap`.

use canonid_data::{Source, jobs};

use super::{
    report::{Report, count, rows},
    settings::{Settings, source},
};

#[derive(clap::Args)]
pub struct Overlap {
    /// The file, folder or pattern whose rows are listed, such as a test set
    #[arg(value_parser = source())]
    a: Source,
    /// The one that they are looked up in, such as a training set
    #[arg(value_parser = source())]
    b: Source,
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
        let compares_whole_rows = options.key.paths.is_empty();
        drop(options);
        if let Some(done) = done {
            let mut text = format!(
                "overlap: {} of {}, looked up in {}\nthe match is exact: near copies and paraphrases are not found",
                count(done.overlapping),
                rows(done.rows_a),
                rows(done.rows_b),
            );
            if done.overlapping == 0 {
                text.extend(compares_whole_rows.then_some(
                    "\nwhole rows were compared, so a differing id or label hides a match; name the text with --key",
                ));
                text += "\ncanonid leaks also finds a text that is wrapped in another or lightly edited";
            }
            report.summary(&done, &done.totals, text)?;
        }
        Ok(status)
    }
}
