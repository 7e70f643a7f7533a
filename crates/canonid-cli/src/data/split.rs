//! `canonid split`.

use std::path::PathBuf;

use canonid_data::{Compression, DEFAULT_SALT, Ratios, Splitter, jobs};

use super::{
    report::{Report, count, rows},
    settings::{Files, Settings},
};

#[derive(clap::Args)]
pub struct Split {
    #[command(flatten)]
    files: Files,
    /// The piles and their shares, such as train=80,dev=10,test=10
    #[arg(long, value_name = "NAME=RATIO,...")]
    ratios: Ratios,
    /// Another salt gives another, independent split
    #[arg(long, default_value = DEFAULT_SALT)]
    salt: String,
    /// The folder that gets a file for each pile
    #[arg(long, value_name = "DIR")]
    out_dir: PathBuf,
    /// none, gzip or zstd [default: as the first input]
    #[arg(long, value_name = "METHOD")]
    compress: Option<Compression>,
    #[command(flatten)]
    report: Report,
    #[command(flatten)]
    settings: Settings,
}

impl Split {
    pub fn run(self) -> anyhow::Result<u8> {
        let Self { files: Files { files }, ratios, salt, out_dir, compress, report, settings } = self;
        #[cfg(unix)]
        allow_more_open_files();
        let job = jobs::Split { files, splitter: Splitter::new(ratios, &salt), out_dir, compression: compress };
        let done = job.run(&settings.into_options(false)?)?;

        let mut text = rows(done.rows);
        text.extend(done.key_type.iter().map(|name| format!(", with keys of type {name}")));
        let names = done.piles.iter().map(|pile| pile.name.chars().count()).max().unwrap_or(0);
        let digits = count(done.rows).to_string().len();
        text.extend(done.piles.iter().map(|pile| {
            let (rows, percent) = (count(pile.rows).to_string(), 100.0 * pile.share);
            format!("\n{:names$}  {rows:>digits$}  {percent:5.1}%  {}", pile.name, pile.file)
        }));
        report.summary(&done, &done.totals, text)?;
        Ok(0)
    }
}

/// Each pile holds a file open, and the usual soft limit is as low as 256.
#[cfg(unix)]
fn allow_more_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this fails, the job still runs, and names the file that it cannot open.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
