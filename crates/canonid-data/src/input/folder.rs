//! The data files in a folder, or that a pattern matches.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::{Entry, OTHER_PACKINGS, Origin, ReadOptions, Source, has_extension, named_by};
use crate::{Error, FileName, Result};

/// Documents, code, pictures and checksums.
const OTHER_EXTENSIONS: &[&str] = &[
    "asc", "bib", "cff", "cfg", "crc", "gif", "htm", "html", "ini", "ipynb", "jpeg", "jpg", "lock", "log", "markdown",
    "md", "md5", "metadata", "pdf", "png", "py", "pyc", "rst", "sh", "sha1", "sha256", "sha512", "sig", "svg", "toml",
    "yaml", "yml",
];
/// How the names of such files start, if their extension is no data format's.
const OTHER_NAMES: &[&str] = &[
    "authors",
    "changelog",
    "checksum",
    "citation",
    "copying",
    "licence",
    "license",
    "makefile",
    "manifest",
    "md5sum",
    "notice",
    "readme",
    "sha1sum",
    "sha256sum",
    "sha512sum",
    "thumbs.db",
];
/// What libraries and hubs write about a data set, in a data format.
const METADATA_FILES: &[&str] = &[
    "checksums.json",
    "croissant.json",
    "datapackage.json",
    "dataset-metadata.json",
    "dataset_dict.json",
    "dataset_info.json",
    "dataset_infos.json",
    "manifest.json",
    "metadata.json",
    "state.json",
];

/// Turns sources into single files, and remembers what it left out.
pub(crate) struct Finder<'a> {
    options: &'a ReadOptions,
    pub entries: Vec<Entry>,
    pub skipped: Vec<FileName>,
}

fn refuse(path: &Path, problem: &str) -> Error {
    Error::in_file(&FileName::new(path, "-"), problem)
}

fn lower_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl<'a> Finder<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self { options, entries: Vec::new(), skipped: Vec::new() }
    }

    pub fn add(&mut self, source: &Source) -> Result<()> {
        let before = self.entries.len();
        let path = match source {
            Source::Path(path) => path,
            Source::Many(sources) => return sources.iter().try_for_each(|source| self.add(source)),
            Source::Table { name, schema, batches } => {
                self.entries.push(Entry { path: name.into(), origin: Origin::Memory(schema.clone(), batches.clone()) });
                return Ok(());
            }
        };
        if path != "-" && path.is_dir() {
            self.add_folder(path)?;
        } else if let Some(pattern) = path.to_str().filter(|text| text.contains(['*', '?', '[']) && !path.exists()) {
            self.add_matches(pattern)?;
        } else {
            self.entries.push(Entry { path: path.clone(), origin: Origin::Named });
        }
        if self.entries.len() == before { Err(refuse(path, "no data file was found")) } else { Ok(()) }
    }

    fn add_matches(&mut self, pattern: &str) -> Result<()> {
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        let matches = glob::glob_with(pattern, options).map_err(|error| refuse(pattern.as_ref(), error.msg))?;
        let matches: Result<Vec<_>, _> = matches.map(|found| found.map_err(io::Error::from)).collect();
        let mut matches = matches.map_err(Error::io(&FileName::new(pattern.as_ref(), "-")))?;
        matches.sort();
        matches.dedup();
        // `**/*` matches a folder and also what is in it.
        let mut folder = None::<PathBuf>;
        for path in matches {
            if folder.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                continue;
            }
            folder = path.is_dir().then(|| path.clone());
            let is_extension_asked_for = path.extension() == Path::new(pattern).extension();
            if is_known_not_to_be_data(&path, is_extension_asked_for) {
                self.skipped.push(FileName::new(&path, "-"));
            } else if folder.is_some() {
                self.add_folder(&path)?;
            } else {
                self.entries.push(Entry { path, origin: Origin::Found { partitions: Vec::new() } });
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, folder: &Path) -> Result<()> {
        let mut walk = walkdir::WalkDir::new(folder).follow_links(true).min_depth(1).sort_by_file_name().into_iter();
        while let Some(entry) = walk.next() {
            let entry = entry.map_err(|error| Error::io(&FileName::new(error.path().unwrap_or(folder), "-"))(error))?;
            let (path, name) = (entry.path(), lower_name(entry.path()));
            if name == "_delta_log" || name == ".hoodie" || name.ends_with(".metadata.json") {
                return Err(refuse(
                    path,
                    "this is a Delta, Hudi or Iceberg table, whose files also hold deleted rows; export it first",
                ));
            }
            if is_known_not_to_be_data(path, false) {
                self.skipped.push(FileName::new(path, "-"));
                if entry.file_type().is_dir() {
                    walk.skip_current_dir();
                }
            } else if entry.file_type().is_file() {
                self.check_is_data(path)?;
                let between = path.strip_prefix(folder).ok().and_then(Path::parent).into_iter().flatten();
                let partitions =
                    between.filter_map(|name| Some(name.to_str()?.split_once('=')?.0.to_owned())).collect();
                self.entries.push(Entry { path: path.to_owned(), origin: Origin::Found { partitions } });
            } else if !entry.file_type().is_dir() {
                return Err(refuse(path, "this is no regular file; name it if it is to be read"));
            }
        }
        Ok(())
    }

    /// A file that may hold rows is never passed over. Without an extension, as Spark's `part-00000`, it is read.
    fn check_is_data(&self, path: &Path) -> Result<()> {
        let (format, compression) = named_by(path);
        let is_data = format.is_some() || compression != Default::default() || path.extension().is_none();
        if has_extension(path, &OTHER_PACKINGS) {
            Err(refuse(path, "this may hold rows, and cannot be read; unpack it, or choose files with a pattern"))
        } else if is_data || self.options.format.is_some() {
            Ok(())
        } else {
            Err(refuse(
                path,
                "its name does not say whether it holds rows; pass --format if it does, or choose files with a \
                 pattern in quotes, such as 'folder/**/*.jsonl'",
            ))
        }
    }
}

fn is_known_not_to_be_data(path: &Path, is_extension_asked_for: bool) -> bool {
    let name = lower_name(path);
    // `datasets` leaves the results of `map` and `filter` beside a saved data set.
    let is_cache = name.starts_with("cache-") && path.with_file_name("dataset_info.json").exists();
    // Spark and PyArrow hide such names, unless they are partitions.
    let is_hidden = name.starts_with('.') || name.starts_with('_') && !name.contains('=');
    let is_other = has_extension(path, OTHER_EXTENSIONS) && !is_extension_asked_for
        || OTHER_NAMES.iter().any(|start| name.starts_with(start));
    let has_format = named_by(path).0.is_some() || has_extension(path, &OTHER_PACKINGS);
    is_hidden || (is_cache || METADATA_FILES.contains(&&*name) || is_other && !has_format) && !path.is_dir()
}
