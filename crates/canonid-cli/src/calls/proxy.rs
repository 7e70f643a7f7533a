//! What `run` and `serve` share: the proxy's flags, and how a run ends.

use std::time::{Duration, Instant};

use anyhow::Context;
use canonid::{Path, Quoted};
use canonid_replay::{
    Mode, Repeats, Run, Store,
    proxy::{Host, LINGER, MAX_BODY_BYTES, Options, Proxy},
};
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{StoreOption, counted, note, printable};

/// How long calls in flight may go on once the user has asked to stop.
const HURRIED_WAIT: Duration = Duration::from_secs(3);
/// Misses past this many are only counted.
const SHOWN_PROBLEMS: usize = 20;

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    store: StoreOption,
    /// What to do with a stored answer, and without one
    #[arg(long, default_value = "cache")]
    #[arg(value_parser = PossibleValuesParser::new(["cache", "record", "replay", "stub", "shadow"]).try_map(|it| it.parse::<Mode>()))]
    pub mode: Mode,
    /// The run's name [default: run-NUMBER]
    #[arg(long)]
    name: Option<String>,
    /// Also proxy the base URL that programs read from VAR
    #[arg(long, value_name = "VAR=URL")]
    upstream: Vec<String>,
    /// Record every request to this host, and read its TLS
    #[arg(long, value_name = "HOST[:PORT]")]
    host: Vec<String>,
    /// Let the program reach this host unseen, in any mode
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,
    /// Whether each repeat of a request is a new sample [default: distinct]
    #[arg(long, value_parser = PossibleValuesParser::new(["distinct", "same"]).try_map(|it| it.parse::<Repeats>()))]
    pub repeats: Option<Repeats>,
    /// Leave this part of the body out of the key, such as metadata.trace_id
    #[arg(long, value_name = "PATH")]
    ignore: Vec<Path>,
    /// Leave this header out of the key
    #[arg(long, value_name = "NAME")]
    ignore_header: Vec<String>,
    /// Refuse a request with a larger body
    #[arg(long, value_name = "BYTES", default_value_t = MAX_BODY_BYTES)]
    max_body: usize,
    /// How long a call may go on after its client has hung up
    #[arg(long, value_name = "SECONDS", default_value_t = LINGER.as_secs())]
    linger: u64,
}

/// A run with its proxy.
pub struct Session {
    pub run: Run,
    pub proxy: Proxy,
}

impl Flags {
    pub fn start(self, port: u16) -> anyhow::Result<Session> {
        // Not left to clap, whose message would repeat a URL that may hold a credential.
        let upstreams = self.upstream.iter().map(|pair| pair.split_once('=').map(|(a, b)| (a.into(), b.into())));
        let hosts = |names: &[String]| names.iter().map(|name| name.parse()).collect::<Result<Vec<Host>, _>>();
        let options = Options {
            hosts: hosts(&self.host)?,
            allow: hosts(&self.allow)?,
            upstreams: upstreams.collect::<Option<_>>().context("--upstream takes VAR=URL")?,
            repeats: self.repeats.unwrap_or(Repeats::Distinct),
            ignore: self.ignore,
            ignore_headers: self.ignore_header,
            port,
            max_body: self.max_body,
            linger: Duration::from_secs(self.linger),
            on_problem: Some(show_problem),
        };
        options.check()?;
        keep_freed_memory();
        let store = if self.mode == Mode::Replay { self.store.existing()? } else { Store::open(&self.store.path)? };
        let run = store.start_run(self.name.as_deref(), self.mode)?;
        Ok(Session { proxy: Proxy::start(run.clone(), options)?, run })
    }
}

/// glibc would hand a large request's buffers back to the system, and the next one would fault them in again.
#[allow(unsafe_code)]
fn keep_freed_memory() {
    // SAFETY: the settings are in range, and the proxy's threads have not started.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        use nix::libc::{M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, mallopt};
        mallopt(M_MMAP_THRESHOLD, 32 << 20);
        mallopt(M_TRIM_THRESHOLD, 64 << 20);
    }
}

fn show_problem(number: usize, message: &str) {
    if number < SHOWN_PROBLEMS {
        note(message);
    }
}

impl Session {
    /// Ends the run and returns the command's exit status. `is_interrupted` tells of a new signal.
    pub fn end(self, status: u8, is_hurried: bool, mut is_interrupted: impl FnMut() -> bool) -> anyhow::Result<u8> {
        let Self { run, proxy } = self;
        let (calls, since, mut has_told) = (proxy.calls_in_flight(), Instant::now(), false);
        let report = proxy.stop(|| {
            if since.elapsed() > Duration::from_millis(300) && !std::mem::replace(&mut has_told, true) {
                note(format_args!("waiting to store {} in flight; Ctrl-C gives up", counted(calls, "call")));
            }
            !(is_interrupted() || (is_hurried && since.elapsed() > HURRIED_WAIT))
        });
        let summary = run.finish(status.into())?;
        note(format_args!("run {} ({}): {summary}", Quoted::whole(run.name()), run.mode()));
        report.notes.iter().for_each(|text| note(printable(text)));
        if summary.stubbed > 0 {
            note(format_args!("the stub made up {}", counted(summary.stubbed, "answer")));
        }
        let saw_nothing = summary.requests() == 0 && !report.is_nested;
        if saw_nothing {
            note(
                "no call came through the proxy; a client that ignores HTTPS_PROXY, and reads no base URL from the environment, bypasses it",
            );
        }
        if summary.missed > 0 {
            note(format_args!("{} found no recording, so the run fails", counted(summary.missed, "request")));
        }
        if summary.refused > 0 {
            note(format_args!("the program could not reach {}, so the run fails", counted(summary.refused, "host")));
        }
        let has_failed = summary.missed + summary.refused > 0
            || (report.was_bypassed && !run.mode().is_open())
            || (run.mode() == Mode::Replay && saw_nothing);
        Ok(match status {
            0 if !report.errors.is_empty() => crate::FAILURE,
            0 => has_failed.into(),
            _ => status,
        })
    }
}
