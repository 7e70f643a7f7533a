//! How files are to be read, and what their names say.

use std::{fmt, path::Path, str::FromStr};

use crate::{Encoding, Error};

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// JSON values that each start on a new line.
    Jsonl,
    /// One JSON array whose elements are the rows.
    Json,
    /// Delimited text under a header.
    Csv,
    /// The same, with tabs.
    Tsv,
    /// Apache Parquet.
    Parquet,
    /// An Arrow IPC file or stream, which Feather is too.
    Arrow,
}

impl Format {
    /// The format's name, which is also its file extension.
    pub fn name(self) -> &'static str {
        match self {
            Self::Jsonl => "jsonl",
            Self::Json => "json",
            Self::Csv => "csv",
            Self::Tsv => "tsv",
            Self::Parquet => "parquet",
            Self::Arrow => "arrow",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Json { "a JSON array" } else { self.name() })
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match &*name.to_ascii_lowercase() {
            "jsonl" | "ndjson" | "jsonlines" => Self::Jsonl,
            "json" => Self::Json,
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            _ => return Err(Error::Refused("the formats are jsonl, json, csv, tsv, parquet and arrow".into())),
        })
    }
}

/// The compression around a whole file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Zstd => ".zst",
        }
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Ok(match &*name.to_ascii_lowercase() {
            "none" => Self::None,
            "gzip" | "gz" => Self::Gzip,
            "zstd" | "zst" => Self::Zstd,
            _ => return Err(Error::Refused("the compressions are none, gzip and zstd".into())),
        })
    }
}

/// The extensions of the archives and compressions that are neither read nor written.
pub(crate) const OTHER_PACKINGS: [&str; 12] =
    ["7z", "br", "bz2", "lz", "lz4", "lzma", "rar", "tar", "tgz", "xlsx", "xz", "zip"];

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// What a file's extensions say about it.
pub(crate) fn named_by(path: &Path) -> (Option<Format>, Compression) {
    fn extension<T: FromStr>(path: &Path) -> Option<T> {
        path.extension()?.to_str()?.parse().ok()
    }
    match extension(path) {
        Some(compression) => (extension(&path.with_extension("")), compression),
        None => (extension(path), Compression::None),
    }
}

/// How to read files. The default suits any file that is not ambiguous.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format, whatever the file's name says.
    pub format: Option<Format>,
    /// Where the rows lie inside a JSON document, such as `examples[*]`.
    pub rows_at: Option<canonid::Path>,
    /// The encoding of text without a byte order mark.
    pub encoding: Encoding,
    /// The ASCII character between a CSV's cells.
    pub delimiter: Option<u8>,
    /// The line that holds a CSV's header, from 1. Lines above it are skipped.
    pub header_line: Option<u32>,
    /// Names for a CSV's columns, in place of its header's.
    pub columns: Option<Vec<String>>,
    /// A CSV has no header. Its columns are named `1`, `2` and so on, unless `columns` names them.
    pub no_header: bool,
    /// A quotation mark in a CSV is text like any other.
    pub no_quotes: bool,
}

impl ReadOptions {
    /// Reads a delimiter as users give it: the character, `tab` or `\t`.
    pub fn parse_delimiter(text: &str) -> Result<u8, Error> {
        match text.as_bytes() {
            b"tab" | br"\t" => Ok(b'\t'),
            [byte] if !b"\"\r\n".contains(byte) => Ok(*byte),
            _ => Err(Error::Refused(
                "a delimiter is one ASCII character, other than a quotation mark or a line end".into(),
            )),
        }
    }
}
