//! The flags that the data commands share.

use std::{
    io::{self, IsTerminal},
    num::NonZeroUsize,
    path::PathBuf,
    time::{Duration, Instant},
};

use canonid::Path;
use canonid_data::{
    Compression, Destination, Encoding, Format, Key, Normalize, Options, Progress, ReadOptions, Source,
};
use clap::builder::{OsStringValueParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A job that is done sooner never shows a bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Settings {
    /// Identify a row by the value at this path, such as messages[0].content; repeat for several
    #[arg(long, short, value_name = "PATH", help_heading = "Key")]
    key: Vec<Path>,
    /// Leave this path out of each row; repeat for several
    #[arg(long, value_name = "PATH", help_heading = "Key")]
    ignore: Vec<Path>,
    /// Normalise the key's strings: any of newlines,nfc,space,case
    #[arg(long, value_name = "STEPS", help_heading = "Key")]
    normalize: Option<Normalize>,

    /// jsonl, json (an array of rows), csv, tsv, parquet or arrow [default: by the file's name, or else JSON]
    #[arg(long, help_heading = "Input")]
    format: Option<Format>,
    /// Take the rows from inside a JSON document, such as 'examples[*]'
    #[arg(long, value_name = "PATH", help_heading = "Input")]
    rows_at: Option<Path>,
    /// The encoding of text without a byte order mark, such as windows-1252 [default: utf-8]
    #[arg(long, help_heading = "Input")]
    encoding: Option<Encoding>,
    /// Set bad rows aside in this file, as JSON lines, and go on
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    rejects: Option<PathBuf>,
    /// The most threads to read with, and to compress with [default: one for each core]
    #[arg(long, value_name = "N", help_heading = "Input")]
    threads: Option<NonZeroUsize>,

    /// The character between cells, or `tab` [default: found from the header]
    #[arg(long, value_name = "CHARACTER", value_parser = ReadOptions::parse_delimiter, help_heading = "CSV and TSV")]
    delimiter: Option<u8>,
    /// The line that holds the header, or the first row with --no-header; lines above it are skipped
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = "CSV and TSV")]
    header_line: Option<u32>,
    /// Names for the columns, with commas between, in place of the header's
    #[arg(long, value_name = "NAMES", value_delimiter = ',', help_heading = "CSV and TSV")]
    columns: Option<Vec<String>>,
    /// The first line is a row; the columns are 1, 2 and so on, unless --columns names them
    #[arg(long, help_heading = "CSV and TSV")]
    no_header: bool,
    /// Quotation marks are plain text
    #[arg(long, help_heading = "CSV and TSV")]
    no_quotes: bool,
}

/// Reads a file, a folder or a pattern.
pub fn source() -> impl TypedValueParser<Value = Source> {
    OsStringValueParser::new().map(Source::from)
}

impl Settings {
    /// `uses_stdout` says whether data goes to standard output. The bar goes when the result is dropped.
    pub fn into_options(self, uses_stdout: bool) -> anyhow::Result<Options> {
        let Self { format, rows_at, delimiter, header_line, columns, no_header, no_quotes, .. } = self;
        if !uses_stdout || self.rejects.is_some() {
            super::signals::clean_up_on_signals()?;
        }
        let encoding = self.encoding.unwrap_or_default();
        // A bar would tear up data that is printed on the same screen.
        let shows_bar = io::stderr().is_terminal() && !(uses_stdout && io::stdout().is_terminal());
        Ok(Options {
            key: Key { paths: self.key, ignore: self.ignore, normalize: self.normalize.unwrap_or_default() },
            read: ReadOptions { format, rows_at, encoding, delimiter, header_line, columns, no_header, no_quotes },
            rejects: self.rejects,
            threads: self.threads,
            progress: shows_bar.then(progress_bar).transpose()?,
            ..Options::default()
        })
    }
}

fn progress_bar() -> anyhow::Result<Progress> {
    let known = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let unknown = ProgressStyle::with_template("{spinner} {bytes}, {bytes_per_sec}")?;
    let (bar, start) = (std::sync::OnceLock::new(), Instant::now());
    Ok(Box::new(move |done, total| {
        if start.elapsed() >= PROGRESS_DELAY {
            let bar = bar.get_or_init(|| {
                let (bar, style) =
                    total.map_or((ProgressBar::no_length(), &unknown), |total| (ProgressBar::new(total), &known));
                bar.with_style(style.clone()).with_finish(ProgressFinish::AndClear)
            });
            bar.set_position(done);
        }
    }))
}

#[derive(clap::Args)]
pub struct Files {
    /// Files, folders or patterns; - or none is standard input
    #[arg(value_name = "FILE", default_value = "-", hide_default_value = true, value_parser = source())]
    pub files: Vec<Source>,
}

#[derive(clap::Args)]
pub struct OutputFlags {
    /// Write to this file, which appears whole or not at all; a name in .jsonl takes rows of any format [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// none, gzip or zstd [default: by the output's name]
    #[arg(long, value_name = "METHOD")]
    compress: Option<Compression>,
}

impl OutputFlags {
    pub fn is_stdout(&self) -> bool {
        self.output.as_ref().is_none_or(|path| path == "-")
    }

    pub fn into_destination(self) -> Destination {
        Destination { path: self.output, compression: self.compress }
    }
}
