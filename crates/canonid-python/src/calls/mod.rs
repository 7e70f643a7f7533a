//! The per-call path of `@store.cached`, and the store and proxy that Python drives.
//!
//! Python works out once what a function's key covers, and how a result's classes are rebuilt. A
//! hit then runs here alone.

mod call;
mod coverage;
mod decode;
mod encode;
mod engine;
mod proxy;
mod reads;
mod run;
mod scrub;
mod signature;
mod version_1;
mod walk;
mod watch;

use canonid::Id;
use pyo3::{exceptions::PyValueError, import_exception, prelude::*};

import_exception!(canonid._calls.errors, StoreError);
import_exception!(canonid._calls.errors, OutdatedResult);

fn store_error(error: canonid_replay::Error) -> PyErr {
    match error {
        canonid_replay::Error::Invalid(message) => PyValueError::new_err(message),
        error => StoreError::new_err(error.to_string()),
    }
}

#[pyfunction]
fn is_credential(name: &str) -> bool {
    canonid_replay::secrets::is_credential(name)
}

/// A made-up JSON value that fits a JSON schema.
#[pyfunction]
fn stub_for_schema(schema: &str, key: &str) -> PyResult<String> {
    canonid_replay::stub::value_for_schema(schema.as_bytes(), &Id::sha256(key.as_bytes()))
        .map_err(PyValueError::new_err)
}

pub fn register(parent: &Bound<'_, PyModule>) -> PyResult<()> {
    let module = PyModule::new(parent.py(), "calls")?;
    module.add("DEFAULT_PATH", canonid_replay::DEFAULT_PATH)?;
    module.add("MISSING", watch::missing(parent.py())?)?;
    module.add_class::<call::Call>()?;
    module.add_class::<call::Encoded>()?;
    module.add_class::<engine::Engine>()?;
    module.add_class::<coverage::Coverage>()?;
    module.add_class::<proxy::Server>()?;
    module.add_class::<run::Run>()?;
    module.add_class::<signature::Signature>()?;
    module.add_class::<watch::Digest>()?;
    module.add_class::<watch::Watch>()?;
    module.add_function(wrap_pyfunction!(is_credential, &module)?)?;
    module.add_function(wrap_pyfunction!(proxy::judge_connection, &module)?)?;
    module.add_function(wrap_pyfunction!(stub_for_schema, &module)?)?;
    module.add_function(wrap_pyfunction!(scrub::names_an_access_key, &module)?)?;
    module.add_function(wrap_pyfunction!(version_1::shape_digest, &module)?)?;
    module.add_function(wrap_pyfunction!(version_1::version_1_text, &module)?)?;
    module.add("Hidden", parent.py().get_type::<crate::values::key::Hidden>())?;
    reads::register(&module)?;
    parent.add("calls", module)
}
