//! The proxy, on its own threads inside Python.

use std::collections::BTreeMap;

use canonid::ParsePathError;
use canonid_replay::proxy::{Options, Proxy};
use pyo3::{exceptions::PyValueError, prelude::*};

use super::{run::Run, store_error};

#[pyclass(module = "canonid._calls.native")]
pub struct Server {
    proxy: Option<Proxy>,
    #[pyo3(get)]
    env: BTreeMap<String, String>,
}

#[pymethods]
impl Server {
    #[new]
    fn new(
        run: &Run,
        upstreams: BTreeMap<String, String>,
        repeats: &str,
        ignore: Vec<String>,
        ignore_headers: Vec<String>,
    ) -> PyResult<Self> {
        let ignore = ignore.iter().map(|path| path.parse()).collect::<Result<_, ParsePathError>>();
        let options = Options {
            upstreams: upstreams.into_iter().collect(),
            repeats: repeats.parse().map_err(store_error)?,
            ignore: ignore.map_err(|why| PyValueError::new_err(why.to_string()))?,
            ignore_headers,
            ..Options::default()
        };
        // With the GIL held, no Python thread changes the environment while it is read.
        let proxy = Proxy::start(run.open()?, options).map_err(store_error)?;
        Ok(Self { env: proxy.env().into_iter().collect(), proxy: Some(proxy) })
    }

    /// Waits for the calls in flight, which are paid for, unless it is interrupted. Returns the
    /// number of requests, whether another proxy took some, the replay misses and the store's errors.
    fn stop(&mut self, py: Python<'_>, wait: bool) -> PyResult<(u64, bool, Vec<String>, Vec<String>)> {
        let (proxy, mut signals) = (self.proxy.take(), Ok(()));
        let keep_waiting = || {
            signals = Python::attach(|py| py.check_signals());
            wait && signals.is_ok()
        };
        let report = py.detach(|| proxy.map(|proxy| proxy.stop(keep_waiting))).unwrap_or_default();
        signals.map(|()| (report.requests, report.is_nested, report.misses, report.errors))
    }
}
