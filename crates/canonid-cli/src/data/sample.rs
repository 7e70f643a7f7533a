//! `canonid sample`.

use canonid_data::{DEFAULT_SALT, jobs};

use super::{
    report::{Report, count, counted, rows},
    settings::{Files, OutputFlags, Settings},
};

#[derive(clap::Args)]
pub struct Sample {
    #[command(flatten)]
    files: Files,
    /// How many keys to draw; all the rows of each are written
    #[arg(short = 'n', long = "number", value_name = "N")]
    keys: usize,
    /// Draw N keys for each value at this path, such as label
    #[arg(long, value_name = "PATH")]
    per: Option<canonid::Path>,
    /// Another salt gives another, independent sample
    #[arg(long, default_value = DEFAULT_SALT)]
    salt: String,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    settings: Settings,
}

impl Sample {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self { files: Files { files }, keys, per, salt, output, report, settings } = self;
        let uses_stdout = output.is_stdout();
        let job = jobs::Sample { files, keys, per, salt, output: output.into_destination() };
        let done = job.run(&settings.into_options(uses_stdout)?)?;

        let mut text = format!("{}: {} drawn, in {}", rows(done.rows), counted(done.keys, "key"), rows(done.kept));
        text.extend(done.labels.map(|labels| format!(", for {}", counted(labels, "label"))));
        if done.short > 0 {
            let short = done.labels.map_or("the input".into(), |_| counted(done.short, "label"));
            text += &format!("\n{short} had fewer than {} keys, and gave all", count(keys as u64));
        }
        report.summary(&done, &done.totals, text)?;
        Ok(0)
    }
}
