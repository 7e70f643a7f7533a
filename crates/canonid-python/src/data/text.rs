//! The jobs on text.

use std::{num::NonZeroUsize, path::PathBuf};

use canonid_data::{NearRule, Similarity, jobs};
use pyo3::{exceptions::PyValueError, prelude::*};

use super::{
    arrow::Mask,
    jobs::{Findings, Job, Source, Target, destination, json},
    to_python,
};
use crate::errors::parse_paths;

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<TestIndex>()?;
    module.add_function(wrap_pyfunction!(leaks, module)?)
}

pub(super) fn near_rule((similarity, no_templates): (Option<f64>, bool)) -> PyResult<NearRule> {
    let similarity = similarity.map(Similarity::try_from).transpose().map_err(PyValueError::new_err)?;
    Ok(NearRule { similarity: similarity.unwrap_or_default(), no_templates })
}

/// The masks are of the leaked test rows, and of the training rows that hold no leak.
#[pyfunction]
fn leaks(
    job: &Bound<'_, Job>,
    test: &Source,
    train: Vec<PyRef<'_, Source>>,
    against_key: Vec<String>,
    ngram: Option<NonZeroUsize>,
    dropped: Option<PathBuf>,
    output: Option<Target>,
) -> PyResult<(String, Vec<u8>, [Option<Mask>; 2])> {
    let search = jobs::Leaks {
        test: test.source.clone(),
        train: train.iter().map(|part| part.source.clone()).collect(),
        against_key: parse_paths(against_key)?,
        ngram,
        output: output.map(destination).transpose()?,
        dropped,
    };
    let (mut findings, mut numbers) = (Findings::default(), Vec::new());
    let report = |found: jobs::LeakedRow| {
        numbers.extend(found.test.row.map(|row| row - 1));
        findings.add(&found)
    };
    let done = job.get().run(job.py(), |options| search.run(options, report))?;
    let clean = train.first().and_then(|train| train.mask(&done.table_rows));
    Ok((json(&done)?, findings.finish(), [test.mask(&numbers), clean]))
}

#[pyclass(frozen, module = "canonid._native")]
struct TestIndex(jobs::TestIndex);

/// The columns of the rows that hold a leak: the row's number, the test row's place, the kind of match and the share.
type Reasons = (Vec<u64>, Vec<String>, Vec<&'static str>, Vec<f64>);

#[pymethods]
impl TestIndex {
    #[staticmethod]
    fn pack(job: &Bound<'_, Job>, test: &Source, ngram: Option<NonZeroUsize>) -> PyResult<Vec<u8>> {
        job.get().run(job.py(), |options| jobs::TestIndex::pack(&test.source, ngram, options))
    }

    #[new]
    fn new(py: Python<'_>, packed: &[u8]) -> PyResult<Self> {
        py.detach(|| jobs::TestIndex::unpack(packed)).map(Self).map_err(|error| to_python(py, error))
    }

    fn find(&self, job: &Bound<'_, Job>, train: &Source, against_key: Vec<String>) -> PyResult<Reasons> {
        let paths = parse_paths(against_key)?;
        let found = job.get().run(job.py(), |options| self.0.find(&train.source, &paths, options))?;
        Ok(found
            .into_iter()
            .map(|(row, place, coverage)| (row, place.to_owned(), coverage.r#match, coverage.share))
            .collect())
    }
}
