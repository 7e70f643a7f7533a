//! A proxy on loopback that gives any program's API calls to a [`Run`].
//!
//! A request comes to the [`Gate`] by one of two routes: a base URL that points there, or the
//! program's HTTP proxy settings. `route` finds where it was going. Then `handle` answers it for the
//! run, or `relay` and `tunnel` pass it on untouched.

mod authority;
mod environment;
mod forward;
mod gate;
mod handle;
mod hosts;
mod join;
mod nesting;
mod notes;
mod outside;
mod relay;
mod reply;
mod route;
mod session;
mod strays;
mod trust;
mod tunnel;
mod upstream;

use std::{sync::Arc, thread, time::Duration};

use canonid::Path;
pub use gate::Gate;
pub use hosts::Host;
use nesting::Terms;
use session::Session;

pub use crate::Repeats;
use crate::{Error, Result, Run, store::lock};

/// The default limit on a request's body: above the largest upload that the vendors take at once.
pub const MAX_BODY_BYTES: usize = 640 << 20;
/// The default time for which a call goes on after its client has hung up.
pub const LINGER: Duration = Duration::from_secs(600);

/// Pairs of a name and a value.
type Variables = Vec<(String, String)>;

/// A proxy's settings.
#[derive(Clone, Debug)]
pub struct Options {
    /// Pairs of a variable and a base URL, besides the model APIs' variables that are set.
    pub upstreams: Vec<(String, String)>,
    /// Hosts whose requests are recorded, besides the model APIs'.
    pub hosts: Vec<Host>,
    /// Hosts that the program may reach unseen, in any mode.
    pub allow: Vec<Host>,
    /// What a repeated request gets.
    pub repeats: Repeats,
    /// Paths to leave out of the key.
    pub ignore: Vec<Path>,
    /// Headers to leave out of the key.
    pub ignore_headers: Vec<String>,
    /// The port on 127.0.0.1, or 0 for any free one.
    pub port: u16,
    /// A request with a larger body gets 413.
    pub max_body: usize,
    /// How long a call goes on after its client has hung up.
    pub linger: Duration,
    /// Told of each miss and error as it happens, with the number of such messages before it.
    pub on_problem: Option<fn(usize, &str)>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            upstreams: Vec::new(),
            hosts: Vec::new(),
            allow: Vec::new(),
            repeats: Repeats::Distinct,
            ignore: Vec::new(),
            ignore_headers: Vec::new(),
            port: 0,
            max_body: MAX_BODY_BYTES,
            linger: LINGER,
            on_problem: None,
        }
    }
}

impl Options {
    /// Fails if a proxy could not start with these settings, so that no run need be made for it.
    pub fn check(&self) -> Result<()> {
        if self.ignore.iter().any(|path| path.0.is_empty()) {
            return Err(Error::Invalid("ignoring $ would give every request one key; name a path in it".into()));
        }
        upstream::chosen(&self.upstreams).map(drop)
    }
}

/// What a proxy saw. The totals are in [`Run::summary`].
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// How many requests it answered for the run.
    pub requests: u64,
    /// The message for each replay miss, and for each host that it refused.
    pub misses: Vec<String>,
    /// Failures of the store, each once.
    pub errors: Vec<String>,
    /// What else the user should know, such as the hosts whose traffic it did not see.
    pub notes: Vec<String>,
    /// Whether another proxy, around this one or inside it, answered in its place.
    pub is_nested: bool,
    /// Whether a [watched](Proxy::watch) program reached another machine by itself.
    pub was_bypassed: bool,
}

/// A running proxy, on threads of its own. Start, stop and drop it outside any async runtime.
pub struct Proxy {
    gate: Gate,
    /// None if a proxy around this one goes on answering.
    session: Option<Arc<Session>>,
    env: Variables,
}

impl Proxy {
    /// Starts to listen.
    pub fn start(run: Run, options: Options) -> Result<Self> {
        Self::start_at(&Gate::open(options.port)?, run, options)
    }

    /// Starts at a gate that is open already. It takes over from the proxies there until it stops.
    pub fn start_at(gate: &Gate, run: Run, mut options: Options) -> Result<Self> {
        options.check()?;
        options.upstreams = upstream::chosen(&options.upstreams)?;
        let (mut proxies, mut is_nested) = (outside::Proxies::from_environment(), false);
        match gate.block_on(nesting::ask(&run, &options, &proxies)) {
            Some(Terms::Leave { env }) => return Ok(Self { gate: gate.clone(), session: None, env }),
            Some(Terms::TakeOver(inherited)) => (proxies, is_nested) = (inherited.apply(&mut options), true),
            None => {}
        }
        let upstreams = std::mem::take(&mut options.upstreams);
        let session = Arc::new(Session::new(gate.state(), run, options, proxies, is_nested)?);
        let env = environment::for_program(&session, &upstreams)?;
        gate.admit(session.clone());
        Ok(Self { gate: gate.clone(), session: Some(session), env })
    }

    /// The variables that point a program at the proxy, and make it trust the proxy's certificates.
    pub fn env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// The base URL to give a client in place of the one in `variable`. OpenAI's and Anthropic's
    /// variables stand for the vendors' own if they are not set.
    pub fn url(&self, variable: &str) -> Option<String> {
        environment::base_url(&self.env, variable)
    }

    /// Logs as unseen the connections that a child process and its descendants make around the
    /// proxy. It looks ten times a second, and only on Linux.
    pub fn watch(&self, process: u32) {
        if let Some(session) = self.session.as_ref().map(Arc::downgrade) {
            thread::spawn(move || strays::watch(&session, process));
        }
    }

    /// How many calls are waiting for an upstream.
    pub fn calls_in_flight(&self) -> usize {
        self.session.as_ref().map_or(0, |session| session.abandon.receiver_count())
    }

    /// Closes every connection, and waits for the calls in flight for as long as `keep_waiting`,
    /// which is asked often, says so. The others are logged as failed.
    pub fn stop(mut self, keep_waiting: impl FnMut() -> bool) -> Report {
        match self.shut_down(keep_waiting) {
            Some(session) => {
                let notes = lock(&session.notes).finish(&session.run);
                Report { notes, ..lock(&session.report).clone() }
            }
            None => Report { is_nested: true, ..Report::default() },
        }
    }

    fn shut_down(&mut self, mut keep_waiting: impl FnMut() -> bool) -> Option<Arc<Session>> {
        // A forked child has none of the threads.
        let session = self.session.take().filter(|_| self.gate.is_ours())?;
        self.gate.dismiss(&session);
        while session.abandon.receiver_count() + session.connections.receiver_count() > 0 {
            if !*session.abandon.borrow() && !keep_waiting() {
                session.abandon.send_replace(true);
            }
            thread::sleep(Duration::from_millis(1));
        }
        Some(session)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shut_down(|| false);
    }
}
