//! The jobs on paths and tables. Each returns its summary and findings as the JSON that the command prints.

use std::{
    io,
    num::NonZeroUsize,
    path::PathBuf,
    str::FromStr,
    sync::{atomic::Ordering, mpsc},
};

use canonid_data::{
    Destination, Error, ReadOptions,
    jobs::{self, RowChange},
};
use pyo3::{exceptions::PyValueError, prelude::*, types::PyCapsule};
use serde::Serialize;

use super::{
    Key, Splitter,
    arrow::{self, Mask, SIGNAL_INTERVAL},
    to_python,
};
use crate::errors::{parse, parse_paths};

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Source>()?;
    module.add_class::<Job>()
}

/// Paths, or a table that has been read into memory.
#[pyclass(frozen, module = "canonid._native")]
pub(super) struct Source {
    pub source: canonid_data::Source,
    /// How many rows it has, if it is a table.
    rows: Option<usize>,
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn paths(paths: Vec<PathBuf>) -> Self {
        Self { source: canonid_data::Source::Many(paths.into_iter().map(Into::into).collect()), rows: None }
    }

    #[staticmethod]
    fn table(name: String, stream: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let (py, (schema, batches)) = (stream.py(), arrow::batches(stream)?);
        let batches: Vec<_> =
            py.detach(|| batches.collect::<Result<_, _>>()).map_err(|error| to_python(py, error.into()))?;
        let rows = Some(batches.iter().map(arrow_array::RecordBatch::num_rows).sum());
        Ok(Self { source: canonid_data::Source::Table { name, schema, batches: batches.into() }, rows })
    }
}

impl Source {
    /// Marks the rows with these numbers, from 0, if this is a table.
    pub fn mask(&self, numbers: &[u64]) -> Option<Mask> {
        self.rows.map(|rows| Mask::new(rows, numbers))
    }
}

/// The keyword arguments that every job takes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    format: Option<String>,
    rows_at: Option<String>,
    encoding: Option<String>,
    delimiter: Option<String>,
    header_line: Option<std::num::NonZeroU32>,
    columns: Option<Vec<String>>,
    no_header: Option<bool>,
    no_quotes: Option<bool>,
    rejects: Option<PathBuf>,
    threads: Option<NonZeroUsize>,
}

/// The settings of one job, which one of its methods runs.
#[pyclass(frozen, module = "canonid._native")]
pub(super) struct Job(canonid_data::Options);

fn parse_option<T: FromStr<Err: ToString>>(text: Option<String>) -> PyResult<Option<T>> {
    text.as_deref().map(parse).transpose()
}

/// A path and a compression.
pub(super) type Target = (Option<PathBuf>, Option<String>);

pub(super) fn destination((path, compression): Target) -> PyResult<Destination> {
    Ok(Destination { path, compression: parse_option(compression)? })
}

pub(super) fn json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|error| PyValueError::new_err(error.to_string()))
}

/// Findings as the elements of a JSON array.
#[derive(Default)]
pub(super) struct Findings(Vec<u8>);

impl Findings {
    pub fn add(&mut self, finding: &impl Serialize) -> io::Result<()> {
        self.0.extend((!self.0.is_empty()).then_some(b','));
        Ok(serde_json::to_writer(&mut self.0, finding)?)
    }

    pub fn finish(self) -> Vec<u8> {
        [b"[", &self.0[..], b"]"].concat()
    }
}

impl Job {
    /// Runs the job on a thread of its own, so that this one can look for Ctrl-C.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&canonid_data::Options) -> Result<T, Error> + Send,
    ) -> PyResult<T> {
        py.detach(|| {
            std::thread::scope(|scope| {
                let (running, finished) = mpsc::channel::<()>();
                let thread = std::thread::Builder::new().spawn_scoped(scope, || {
                    let _until_the_end = running;
                    job(&self.0)
                })?;
                while finished.recv_timeout(SIGNAL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                    Python::attach(|py| py.check_signals())
                        .inspect_err(|_| self.0.stop.store(true, Ordering::Relaxed))?;
                }
                PyResult::Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            })
        })?
        .map_err(|error| to_python(py, error))
    }
}

#[pymethods]
impl Job {
    #[new]
    fn new(key: &Key, settings: Settings) -> PyResult<Self> {
        let delimiter = settings.delimiter.as_deref().map(ReadOptions::parse_delimiter).transpose();
        let read = ReadOptions {
            format: parse_option(settings.format)?,
            rows_at: parse_option(settings.rows_at)?,
            encoding: parse_option(settings.encoding)?.unwrap_or_default(),
            delimiter: delimiter.map_err(|error| PyValueError::new_err(error.to_string()))?,
            header_line: settings.header_line.map(Into::into),
            columns: settings.columns,
            no_header: settings.no_header.unwrap_or_default(),
            no_quotes: settings.no_quotes.unwrap_or_default(),
        };
        let Settings { rejects, threads, .. } = settings;
        Ok(Self(canonid_data::Options { key: key.0.clone(), read, rejects, threads, ..Default::default() }))
    }

    fn dedup(
        &self,
        py: Python<'_>,
        rows: &Source,
        against: (Vec<PyRef<'_, Source>>, Vec<String>),
        dropped: Option<PathBuf>,
        output: Target,
        near: Option<(Option<f64>, bool)>,
    ) -> PyResult<(String, Option<Mask>)> {
        let job = jobs::Dedup {
            files: vec![rows.source.clone()],
            against: against.0.iter().map(|other| other.source.clone()).collect(),
            against_key: parse_paths(against.1)?,
            dropped,
            output: destination(output)?,
        };
        if let Some(rule) = near.map(super::text::near_rule).transpose()? {
            let done = self.run(py, |options| job.run_near(rule, options))?;
            return Ok((json(&done)?, rows.mask(&done.table_rows)));
        }
        let done = self.run(py, |options| job.run(options))?;
        Ok((json(&done)?, rows.mask(&done.table_rows)))
    }

    fn sample(
        &self,
        py: Python<'_>,
        rows: &Source,
        keys: usize,
        per: Option<String>,
        salt: String,
        output: Target,
    ) -> PyResult<(String, Option<Mask>)> {
        let output = destination(output)?;
        let job = jobs::Sample { files: vec![rows.source.clone()], keys, per: parse_option(per)?, salt, output };
        let done = self.run(py, |options| job.run(options))?;
        Ok((json(&done)?, rows.mask(&done.table_rows)))
    }

    fn split(
        &self,
        py: Python<'_>,
        rows: &Source,
        splitter: &Splitter,
        output: Target,
    ) -> PyResult<(String, Vec<Option<Mask>>)> {
        let Destination { path: out_dir, compression } = destination(output)?;
        let job = jobs::Split {
            files: vec![rows.source.clone()],
            splitter: splitter.splitter.clone(),
            out_dir: out_dir.unwrap_or_default(),
            compression,
        };
        let done = self.run(py, |options| job.run(options))?;
        Ok((json(&done)?, done.piles.iter().map(|pile| rows.mask(&pile.table_rows)).collect()))
    }

    /// A table gets a mask in place of the findings.
    fn overlap(
        &self,
        py: Python<'_>,
        a: &Source,
        b: &Source,
        against_key: Vec<String>,
    ) -> PyResult<(Vec<u8>, Option<Mask>)> {
        let job = jobs::Overlap { a: a.source.clone(), b: b.source.clone(), against_key: parse_paths(against_key)? };
        let (mut findings, mut numbers) = (Findings::default(), Vec::new());
        let report = |found: jobs::Match| {
            numbers.extend(found.a.row.map(|row| row - 1));
            if a.rows.is_some() { Ok(()) } else { findings.add(&found) }
        };
        self.run(py, |options| job.run(options, report))?;
        Ok((findings.finish(), a.mask(&numbers)))
    }

    /// The masks are of the removed rows, the added ones, and the new form of the changed ones.
    fn diff(&self, py: Python<'_>, old: &Source, new: &Source) -> PyResult<(String, Vec<u8>, [Option<Mask>; 3])> {
        let job = jobs::Diff { old: old.source.clone(), new: new.source.clone() };
        let (mut findings, [mut removed, mut added, mut changed]) = (Findings::default(), [const { Vec::new() }; 3]);
        let report = |change: RowChange| {
            let (numbers, place) = match change {
                RowChange::Removed(old) => (&mut removed, old),
                RowChange::Added(new) => (&mut added, new),
                RowChange::Changed { new, .. } => (&mut changed, new),
            };
            numbers.extend(place.row.map(|row| row - 1));
            findings.add(&change)
        };
        let done = self.run(py, |options| job.run(options, report))?;
        Ok((json(&done)?, findings.finish(), [old.mask(&removed), new.mask(&added), new.mask(&changed)]))
    }
}
