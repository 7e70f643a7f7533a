//! A proxy on loopback that gives any program's API calls to a [`Run`].

mod forward;
mod handle;
mod nesting;
mod reply;
mod upstream;

use std::{
    convert::Infallible,
    env, io,
    net::Ipv4Addr,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use canonid::{Id, Path};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nesting::Terms;
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::{self, Runtime},
    sync::watch,
    task::{JoinHandle, JoinSet},
    time,
};
use upstream::{Upstream, VENDORS};

pub use crate::Repeats;
use crate::{
    Error, Result, Run,
    http::{Ignore, base::Base},
    store::{generation, lock},
};

/// The default limit on a request's body: above the largest upload that the vendors take at once.
pub const MAX_BODY_BYTES: usize = 640 << 20;
/// The default time for which a call goes on after its client has hung up.
pub const LINGER: Duration = Duration::from_secs(600);
/// How many messages of each kind a report keeps.
const KEPT_MESSAGES: usize = 1000;
/// The length of the secret in the proxy's URL.
const SECRET_DIGITS: usize = 32;
const PLACEHOLDER_KEY: &str = "canonid-needs-no-key";

/// A proxy's settings.
#[derive(Clone, Debug)]
pub struct Options {
    /// Pairs of a variable and a base URL. `OPENAI_BASE_URL` and `ANTHROPIC_BASE_URL` are always
    /// there: from here, else from the environment, else the vendors' own.
    pub upstreams: Vec<(String, String)>,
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
        upstream::base_urls(&self.upstreams).map(drop)
    }
}

/// What a proxy saw. The totals are in [`Run::summary`].
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// How many requests it admitted.
    pub requests: u64,
    /// The message for each replay miss.
    pub misses: Vec<String>,
    /// Failures of the store, each once.
    pub errors: Vec<String>,
    /// The ignored paths that no request had.
    pub unused_ignores: Vec<Path>,
    /// Whether another proxy, around this one or inside it, answers for one of its upstreams.
    pub is_nested: bool,
}

struct Shared {
    run: Run,
    options: Options,
    ignore: Ignore,
    upstreams: Vec<Upstream>,
    port: u16,
    secret_hash: Id,
    report: Mutex<Report>,
    /// Each call in flight holds a receiver.
    abandon: watch::Sender<bool>,
}

impl Shared {
    fn upstream(&self, variable: &str) -> Option<&Upstream> {
        self.upstreams.iter().find(|upstream| upstream.variable == variable)
    }

    fn note_miss(&self, message: &str) {
        let misses = &mut lock(&self.report).misses;
        if misses.len() < KEPT_MESSAGES {
            self.options.on_problem.inspect(|tell| tell(misses.len(), message));
            misses.push(message.into());
        }
    }

    fn note_problem(&self, message: String) {
        let errors = &mut lock(&self.report).errors;
        if errors.len() < KEPT_MESSAGES && !errors.contains(&message) {
            self.options.on_problem.inspect(|tell| tell(errors.len(), &message));
            errors.push(message);
        }
    }

    fn note_error(&self, logged: Result<()>) {
        if let Err(error) = logged {
            self.note_problem(format!("an answer was passed on, but not stored: {error}"));
        }
    }

    fn note_ignored(&self, found: &[bool]) {
        for (path, _) in self.options.ignore.iter().zip(found).filter(|(_, found)| **found) {
            lock(&self.report).unused_ignores.retain(|unused| unused != path);
        }
    }
}

/// A running proxy, on threads of its own. Start, stop and drop it outside any async runtime.
pub struct Proxy {
    shared: Arc<Shared>,
    env: Vec<(String, String)>,
    running: Option<(Runtime, JoinHandle<()>)>,
    generation: u32,
}

impl Proxy {
    /// Starts to listen.
    pub fn start(run: Run, mut options: Options) -> Result<Self> {
        options.check()?;
        let workers = thread::available_parallelism().map_or(1, usize::from).min(4);
        let runtime = runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
        let unused_ignores = options.ignore.clone();
        let (upstreams, mut env) = runtime.block_on(choose_upstreams(&run, &mut options))?;
        let report = Report { unused_ignores, is_nested: !env.is_empty(), ..Report::default() };
        Base::hide_in(run.store(), upstreams.iter().map(|upstream| &upstream.base).collect())?;
        let listener = runtime
            .block_on(async { listen(options.port) })
            .map_err(|error| Error::Invalid(format!("cannot listen on port {} of 127.0.0.1: {error}", options.port)))?;
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let (port, secret) = (listener.local_addr()?.port(), format!("{:.SECRET_DIGITS$}", Id::from_bytes(random)));
        env.extend(client_env(&upstreams, &format!("http://127.0.0.1:{port}/{secret}"), run.mode().calls_out()));
        let shared = Arc::new(Shared {
            run,
            ignore: Ignore::new(&options.ignore, &options.ignore_headers),
            report: Mutex::new(report),
            options,
            upstreams,
            port,
            secret_hash: Id::sha256(secret.as_bytes()),
            abandon: watch::Sender::new(false),
        });
        let server = runtime.spawn(serve(listener, shared.clone()));
        Ok(Self { shared, env, running: Some((runtime, server)), generation: generation() })
    }

    /// The variables that point a program at the proxy: the base URLs, `NO_PROXY`, and, where the
    /// mode needs no API key and none is set, a placeholder for it.
    pub fn env(&self) -> Vec<(String, String)> {
        self.env.clone()
    }

    /// How many calls are waiting for an upstream.
    pub fn calls_in_flight(&self) -> usize {
        self.shared.abandon.receiver_count()
    }

    /// Closes every connection, and waits for the calls in flight for as long as `keep_waiting`,
    /// which is asked often, says so. The others are logged as failed.
    pub fn stop(mut self, keep_waiting: impl FnMut() -> bool) -> Report {
        self.shut_down(keep_waiting);
        self.shared.report.try_lock().map(|report| report.clone()).unwrap_or_default()
    }

    fn shut_down(&mut self, mut keep_waiting: impl FnMut() -> bool) {
        if self.generation != generation() {
            // A forked child has none of the threads.
            return std::mem::forget(self.running.take());
        }
        let Some((runtime, server)) = self.running.take() else { return };
        server.abort();
        let _ = runtime.block_on(server);
        while self.calls_in_flight() > 0 {
            if !*self.shared.abandon.borrow() && !keep_waiting() {
                self.shared.abandon.send_replace(true);
            }
            thread::sleep(Duration::from_millis(2));
        }
        // A name lookup cannot be interrupted, and must not hold up the exit.
        runtime.shutdown_timeout(Duration::from_secs(1));
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shut_down(|| false);
    }
}

/// The upstreams to answer for, and the variables that are left to a proxy around this one.
async fn choose_upstreams(run: &Run, options: &mut Options) -> Result<(Vec<Upstream>, Vec<(String, String)>)> {
    let (mut upstreams, mut left, own) = (Vec::new(), Vec::new(), options.clone());
    for (variable, mut base_url) in upstream::base_urls(&own.upstreams)? {
        match nesting::ask(&base_url, run, &own).await {
            Some(Terms::Leave) => {
                left.push((variable, base_url.into()));
                continue;
            }
            Some(Terms::TakeOver { url, repeats, ignore, ignore_headers }) => {
                base_url = upstream::parse(&variable, &url)?;
                options.ignore.extend(ignore.iter().filter_map(|path| path.parse().ok()));
                options.ignore_headers.extend(ignore_headers);
                if repeats == Repeats::Same {
                    options.repeats = repeats;
                }
            }
            None => {}
        }
        upstreams.push(Upstream::new(variable, base_url, run.mode().calls_out()));
    }
    Ok((upstreams, left))
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    // An eval opens hundreds of connections at once.
    socket.listen(4096)
}

fn client_env(upstreams: &[Upstream], url: &str, calls_out: bool) -> Vec<(String, String)> {
    let value = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let mut env: Vec<_> = upstreams.iter().map(|it| (it.variable.clone(), format!("{url}/{}", it.variable))).collect();
    // Each of our URLs, and of the proxies' around us, followed by the upstream that it stands for.
    let own = upstreams.iter().map(|it| format!("{url}/{} {}", it.variable, it.base_url));
    let routes: Vec<_> = value("CANONID_UPSTREAMS").into_iter().chain(own).collect();
    env.push(("CANONID_UPSTREAMS".into(), routes.join(" ")));
    for (name, other) in [("NO_PROXY", "no_proxy"), ("no_proxy", "NO_PROXY")] {
        let hosts = match value(name).or_else(|| value(other)) {
            Some(hosts) if hosts == "*" => hosts,
            Some(hosts) => format!("{hosts},127.0.0.1"),
            None => "127.0.0.1".into(),
        };
        env.push((name.into(), hosts));
    }
    let unset_keys = VENDORS.iter().map(|vendor| vendor.2).filter(|name| !calls_out && value(name).is_none());
    env.extend(unset_keys.map(|name| (name.into(), PLACEHOLDER_KEY.into())));
    env
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    let mut each_second = time::interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    let shared = shared.clone();
                    let service = service_fn(move |request| {
                        let reply = handle::handle(shared.clone(), request);
                        async { Ok::<_, Infallible>(reply.await) }
                    });
                    connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                }
                // Out of file descriptors: the client waits in the queue until one is free.
                Err(_) => time::sleep(Duration::from_millis(10)).await,
            },
            Some(_) = connections.join_next() => {}
            _ = each_second.tick() => tokio::task::block_in_place(|| shared.run.flush()),
        }
    }
}
