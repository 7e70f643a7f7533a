//! The listener, and the life of a client's connection.

use std::{
    io,
    net::Ipv4Addr,
    sync::{Arc, Mutex, Once},
    thread,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use canonid::Id;
use futures_util::{FutureExt, future::BoxFuture};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::{self, Runtime},
    sync::watch,
    task::{JoinSet, block_in_place},
    time,
};

use super::{
    authority::Authority,
    outside::{Outside, Stream},
    relay,
    route::{self, Origin},
    session::Session,
};
use crate::{
    Error, Result,
    store::{generation, lock},
};

/// The length of the secrets in the proxy's URLs.
pub(super) const SECRET_DIGITS: usize = 32;
/// The name in the login of the proxy's URL.
pub(super) const USER: &str = "canonid";

/// An address on loopback, with a secret and a certificate authority. Clients remember all three, so
/// a program that runs one [`Proxy`](super::Proxy) after another in its own process keeps one gate for
/// them. Between them, it passes everything on. Open and drop it outside any async runtime.
#[derive(Clone)]
pub struct Gate(Arc<Running>);

struct Running {
    state: Arc<State>,
    /// The threads, and the folder of the files that name our authority.
    owned: Option<(Runtime, TempDir)>,
    generation: u32,
}

pub(super) struct State {
    pub port: u16,
    pub secret: Secret,
    /// The hash of the `Proxy-Authorization` that holds the secret, without its scheme.
    login: Id,
    pub authority: Authority,
    pub folder: std::path::PathBuf,
    /// The last one answers.
    sessions: watch::Sender<Vec<Arc<Session>>>,
    /// The way out of the latest session, for when there is none.
    outside: Mutex<Option<Arc<Outside>>>,
}

pub(super) struct Secret {
    pub text: String,
    hash: Id,
}

impl Secret {
    pub fn new() -> io::Result<Self> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let text = format!("{:.SECRET_DIGITS$}", Id::from_bytes(random));
        Ok(Self { hash: Id::sha256(text.as_bytes()), text })
    }

    /// Comparing hashes takes no time that depends on the secret.
    pub fn is(&self, text: &str) -> bool {
        Id::sha256(text.as_bytes()) == self.hash
    }
}

impl Gate {
    /// Listens on this port of 127.0.0.1, or on any free one for 0.
    pub fn open(port: u16) -> Result<Self> {
        let workers = thread::available_parallelism().map_or(1, usize::from).min(4);
        let runtime = runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
        let listener = runtime
            .block_on(async { listen(port) })
            .map_err(|error| Error::Invalid(format!("cannot listen on port {port} of 127.0.0.1: {error}")))?;
        let (port, secret) = (listener.local_addr()?.port(), Secret::new()?);
        let folder = tempfile::Builder::new().prefix("canonid-").tempdir()?;
        let state = Arc::new(State {
            port,
            login: Id::sha256(STANDARD.encode(format!("{USER}:{}", secret.text)).as_bytes()),
            secret,
            authority: Authority::new(port)?,
            folder: folder.path().into(),
            sessions: watch::Sender::default(),
            outside: Mutex::default(),
        });
        runtime.spawn(accept(listener, state.clone()));
        Ok(Self(Arc::new(Running { state, owned: Some((runtime, folder)), generation: generation() })))
    }

    /// Whether this process opened it. A forked child has none of its threads, and needs another.
    pub fn is_ours(&self) -> bool {
        self.0.generation == generation()
    }

    pub(super) fn state(&self) -> Arc<State> {
        self.0.state.clone()
    }

    pub(super) fn block_on<T>(&self, task: impl Future<Output = T>) -> T {
        self.0.owned.as_ref().expect("only dropping takes it").0.block_on(task)
    }

    pub(super) fn answering(&self) -> Option<Arc<Session>> {
        self.is_ours().then(|| self.0.state.sessions.borrow().last().cloned())?
    }

    pub(super) fn admit(&self, session: Arc<Session>) {
        *lock(&self.0.state.outside) = Some(session.outside.clone());
        self.0.state.sessions.send_modify(|sessions| sessions.push(session));
    }

    pub(super) fn dismiss(&self, session: &Arc<Session>) {
        self.0.state.sessions.send_modify(|sessions| sessions.retain(|other| !Arc::ptr_eq(other, session)));
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        match self.owned.take() {
            // A name lookup cannot be interrupted, and must not hold up the exit.
            Some((runtime, _)) if self.generation == generation() => runtime.shutdown_timeout(Duration::from_secs(1)),
            parents => std::mem::forget(parents),
        }
    }
}

impl State {
    pub fn proxy_url(&self) -> String {
        format!("http://{USER}:{}@127.0.0.1:{}", self.secret.text, self.port)
    }

    pub fn is_login(&self, authorization: &[u8]) -> bool {
        Id::sha256(authorization.rsplit(|&byte| byte == b' ').next().unwrap_or_default()) == self.login
    }
}

fn listen(port: u16) -> io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into())?;
    // An eval opens hundreds of connections at once.
    socket.listen(4096)
}

async fn accept(listener: TcpListener, gate: Arc<State>) {
    let mut connections = JoinSet::new();
    let mut each_second = time::interval(Duration::from_secs(1));
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    raise_file_limit();
                    let _ = stream.set_nodelay(true);
                    connections.spawn(Connection::live(gate.clone(), Box::new(stream)));
                }
                // Out of file descriptors: the client waits in the queue until one is free.
                Err(_) => time::sleep(Duration::from_millis(10)).await,
            },
            Some(_) = connections.join_next() => {}
            _ = each_second.tick() => {
                let sessions = gate.sessions.borrow().clone();
                block_in_place(|| sessions.iter().for_each(|session| session.run.flush()));
            }
        }
    }
}

/// Each of the program's connections takes two here. This waits for the first, by when a child has
/// been started with the limit that the user chose.
fn raise_file_limit() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let _ = getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    });
}

/// A connection lasts only while the session that it last served does, so that a tunnel which one
/// session allowed is not there for the next.
enum Tie {
    None,
    BetweenSessions,
    Session { session: Arc<Session>, _count: watch::Receiver<()> },
}

pub(super) struct Connection {
    pub gate: Arc<State>,
    tie: Mutex<Tie>,
    /// What the connection goes on to once HTTP is done with it.
    next: Mutex<Option<BoxFuture<'static, ()>>>,
    /// The connection on which its last request was passed on.
    pub onward: Mutex<Option<relay::Onward>>,
}

impl Connection {
    async fn live(gate: Arc<State>, stream: Stream) {
        let mut sessions = gate.sessions.subscribe();
        let this = Arc::new(Self { gate, tie: Tie::None.into(), next: None.into(), onward: None.into() });
        let is_over = |sessions: &Vec<Arc<Session>>| match &*lock(&this.tie) {
            Tie::None => false,
            Tie::BetweenSessions => !sessions.is_empty(),
            Tie::Session { session, .. } => !sessions.iter().any(|other| Arc::ptr_eq(other, session)),
        };
        tokio::select! {
            () = this.clone().serve(stream, None) => {}
            () = sessions.wait_for(is_over).map(drop) => {}
        }
        // It holds the connection itself.
        lock(&this.next).take();
    }

    /// Speaks HTTP with the client. Inside a tunnel, `origin` is the server that it believes it has reached.
    pub fn serve(self: Arc<Self>, stream: Stream, origin: Option<Origin>) -> BoxFuture<'static, ()> {
        let this = self.clone();
        let service = service_fn(move |request| route::route(this.clone(), origin.clone(), request));
        let mut http = http1::Builder::new();
        let served =
            http.preserve_header_case(true).auto_date_header(false).serve_connection(TokioIo::new(stream), service);
        async move {
            let _ = served.with_upgrades().await;
            let next = lock(&self.next).take();
            if let Some(next) = next {
                next.await;
            }
        }
        .boxed()
    }

    pub fn then(&self, next: impl Future<Output = ()> + Send + 'static) {
        *lock(&self.next) = Some(next.boxed());
    }

    /// The last session that `is_wanted`, to which the connection is now tied.
    pub fn session(&self, is_wanted: impl Fn(&Session) -> bool) -> Option<Arc<Session>> {
        // While this is borrowed, no session can end unnoticed.
        let sessions = self.gate.sessions.borrow();
        let found = sessions.iter().rfind(|session| is_wanted(session)).cloned();
        *lock(&self.tie) = match &found {
            Some(session) => Tie::Session { session: session.clone(), _count: session.connections.subscribe() },
            None if sessions.is_empty() => Tie::BetweenSessions,
            None => Tie::None,
        };
        found
    }

    pub fn outside(&self, session: Option<&Session>) -> io::Result<Arc<Outside>> {
        let outside = session.map(|session| session.outside.clone()).or_else(|| lock(&self.gate.outside).clone());
        outside.ok_or_else(|| io::ErrorKind::NotConnected.into())
    }
}
