//! The proxy, on its own threads inside Python.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
};

use canonid_replay::proxy::{Gate, Host, Options, Proxy};
use pyo3::{exceptions::PyConnectionRefusedError, prelude::*, types::PyTuple};

use super::{run::Run, store_error};
use crate::errors::parse_paths;

/// Libraries keep their clients from one block to the next, so every block has the same gate. The
/// lock is only ever held with the GIL.
static GATE: Mutex<Option<Gate>> = Mutex::new(None);

fn kept_gate() -> MutexGuard<'static, Option<Gate>> {
    GATE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn gate() -> canonid_replay::Result<Gate> {
    let mut kept = kept_gate();
    let gate = kept.take().filter(Gate::is_ours).map_or_else(|| Gate::open(0), Ok)?;
    Ok(kept.insert(gate).clone())
}

/// An audit hook for clients that never read the proxy's variables, such as one made before its block.
#[pyfunction]
pub fn judge_connection(py: Python<'_>, event: &str, arguments: &Bound<'_, PyTuple>) -> PyResult<()> {
    if event != "socket.connect" {
        return Ok(());
    }
    let (socket, address): (Bound<PyAny>, Bound<PyAny>) = arguments.extract()?;
    // Other families, such as Unix sockets, have other forms of address.
    let internet = address.cast::<PyTuple>().ok().and_then(|it| it.get_slice(0, 2).extract::<(String, u16)>().ok());
    let Some((host, port)) = internet else { return Ok(()) };
    let gate = kept_gate().clone();
    match gate {
        Some(gate) if socket.getattr("type")?.eq(py.import("_socket")?.getattr("SOCK_STREAM")?)? => {
            py.detach(|| gate.judge_connection(&host, port)).map_err(PyConnectionRefusedError::new_err)
        }
        _ => Ok(()),
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    upstreams: BTreeMap<String, String>,
    hosts: Vec<String>,
    allow: Vec<String>,
    repeats: String,
    ignore: Vec<String>,
    ignore_headers: Vec<String>,
}

#[derive(IntoPyObject)]
struct Report {
    requests: u64,
    is_nested: bool,
    misses: Vec<String>,
    errors: Vec<String>,
    notes: Vec<String>,
}

#[pyclass(module = "canonid._calls.native")]
pub struct Server {
    proxy: Option<Proxy>,
    #[pyo3(get)]
    env: BTreeMap<String, String>,
}

#[pymethods]
impl Server {
    #[new]
    fn new(run: &Run, settings: Settings) -> PyResult<Self> {
        let hosts = |names: &[String]| names.iter().map(|name| name.parse()).collect::<Result<Vec<Host>, _>>();
        let options = Options {
            upstreams: settings.upstreams.into_iter().collect(),
            hosts: hosts(&settings.hosts).map_err(store_error)?,
            allow: hosts(&settings.allow).map_err(store_error)?,
            repeats: settings.repeats.parse().map_err(store_error)?,
            ignore: parse_paths(settings.ignore)?,
            ignore_headers: settings.ignore_headers,
            ..Options::default()
        };
        // With the GIL held, no Python thread changes the environment while it is read.
        let proxy = Proxy::start_at(&gate().map_err(store_error)?, run.open()?, options).map_err(store_error)?;
        Ok(Self { env: proxy.env().into_iter().collect(), proxy: Some(proxy) })
    }

    fn url(&self, variable: &str) -> Option<String> {
        self.proxy.as_ref()?.url(variable)
    }

    /// Waits for the calls in flight, which are paid for, unless it is interrupted.
    fn stop(&mut self, py: Python<'_>, wait: bool) -> PyResult<Report> {
        let (proxy, mut signals) = (self.proxy.take(), Ok(()));
        let keep_waiting = || {
            signals = Python::attach(|py| py.check_signals());
            wait && signals.is_ok()
        };
        let report = py.detach(|| proxy.map(|proxy| proxy.stop(keep_waiting))).unwrap_or_default();
        let canonid_replay::proxy::Report { requests, is_nested, misses, errors, notes, .. } = report;
        signals.map(|()| Report { requests, is_nested, misses, errors, notes })
    }

    /// Closes the gate and removes its files, for when the program ends.
    #[staticmethod]
    fn close_gate() {
        kept_gate().take();
    }
}
