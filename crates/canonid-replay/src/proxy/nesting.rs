//! A proxy that starts inside another, as with `store.proxy()` under `canonid run`.
//!
//! Only one of the two may answer a request. In a chain, the inner one would have the outer one's
//! random URL in its keys, and each would number the repeats by itself. So the inner one asks at its
//! start, and either takes over or leaves the work to the outer one.

use std::{os::unix::ffi::OsStrExt, time::Duration};

use canonid::Id;
use http_body_util::BodyExt;
use hyper::{Request, StatusCode, body::Incoming, client::conn::http1, header::HOST, http::request::Parts};
use hyper_util::rt::TokioIo;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{net::TcpStream, time};

use super::{
    Host, Options, Repeats, Variables, environment,
    gate::{SECRET_DIGITS, USER},
    handle,
    hosts::Address,
    outside::Proxies,
    reply::{self, Reply},
    route::first_segment,
    session::Session,
};
use crate::{Answer, Mode, Outcome, Run, store::lock};

/// Follows a secret in the question's path. No upstream has this number.
pub(super) const SEGMENT: &str = "-";
const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const MAX_QUESTION_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct Question {
    run: Id,
    mode: Mode,
    /// Whether it has no settings that the outer one would not apply.
    is_plain: bool,
    upstreams: Variables,
    hosts: Vec<Host>,
    /// Every variable that holds a URL of the outer one's.
    redirected: Variables,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Terms {
    /// The outer proxy goes on answering, for the inner one's upstreams and hosts too.
    Leave {
        env: Variables,
    },
    TakeOver(Inherited),
}

/// What lets the inner proxy reach the real servers, and key requests as the outer one does.
#[derive(Serialize, Deserialize)]
pub(super) struct Inherited {
    upstreams: Variables,
    hosts: Vec<Host>,
    allow: Vec<Host>,
    proxies: Proxies,
    repeats: Repeats,
    ignore: Vec<String>,
    ignore_headers: Vec<String>,
}

impl Inherited {
    pub fn apply(self, options: &mut Options) -> Proxies {
        options.upstreams = self.upstreams;
        options.hosts.extend(self.hosts);
        options.allow.extend(self.allow);
        options.ignore.extend(self.ignore.iter().filter_map(|path| path.parse().ok()));
        options.ignore_headers.extend(self.ignore_headers);
        options.repeats = options.repeats.max(self.repeats);
        self.proxies
    }
}

fn identity(run: &Run) -> Id {
    Id::sha256(&[run.store().path().as_os_str().as_bytes(), b"\0", run.name().as_bytes()].concat())
}

/// The port and the secret, if this looks like a proxy's URL or one of its base URLs.
fn parse(url: &str) -> Option<(u16, String)> {
    let url = Url::parse(url).ok().filter(|url| url.scheme() == "http" && url.host_str() == Some("127.0.0.1"))?;
    let secret = url.password().filter(|_| url.username() == USER).unwrap_or(first_segment(url.path()).0);
    let is_secret = secret.len() == SECRET_DIGITS && secret.bytes().all(|byte| byte.is_ascii_hexdigit());
    Some((url.port()?, secret.into())).filter(|_| is_secret)
}

/// The terms of the proxy around this process, if there is one.
pub(super) async fn ask(run: &Run, options: &Options, proxies: &Proxies) -> Option<Terms> {
    let mut urls = proxies.https.iter().chain(&proxies.http).chain(options.upstreams.iter().map(|(_, url)| url));
    let (port, secret) = urls.find_map(|url| parse(url))?;
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let question = Question {
        run: identity(run),
        mode: run.mode(),
        is_plain: options.repeats == Repeats::Distinct
            && options.ignore.len() + options.ignore_headers.len() + options.hosts.len() + options.allow.len() == 0,
        upstreams: options.upstreams.clone(),
        hosts: options.hosts.clone(),
        redirected: variables.filter(|(_, value)| parse(value).is_some_and(|(own, _)| own == port)).collect(),
    };
    let request = Request::post(format!("/{secret}/{SEGMENT}")).header(HOST, format!("127.0.0.1:{port}"));
    let request = request.body(json!(question).to_string()).ok()?;
    let exchange = async {
        let stream = TcpStream::connect(("127.0.0.1", port)).await.ok()?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.ok()?;
        tokio::spawn(connection);
        serde_json::from_slice(&sender.send_request(request).await.ok()?.collect().await.ok()?.to_bytes()).ok()
    };
    time::timeout(ANSWER_LIMIT, exchange).await.ok()?
}

pub(super) async fn answer(session: &Session, head: &Parts, body: Incoming) -> Reply {
    let question = handle::read_body(head, body, MAX_QUESTION_BYTES).await.unwrap_or_default();
    match serde_json::from_slice(&question).ok().and_then(|question| terms(session, question)) {
        Some(terms) => reply::from_answer(Answer::http(200, "application/json", json!(terms).to_string())),
        None => reply::error(StatusCode::BAD_REQUEST, "this is not a proxy's question"),
    }
}

fn terms(session: &Session, question: Question) -> Option<Terms> {
    let Question { run, mode, is_plain, mut upstreams, hosts, redirected } = question;
    let (own, named) = (session.variables(), Vec::from_iter(upstreams.iter().map(|(name, _)| name.clone())));
    upstreams.extend(redirected.into_iter().filter(|(name, _)| own.contains(name) && !named.contains(name)));
    for (_, url) in &mut upstreams {
        *url = real_url(session, url).unwrap_or(url.clone());
    }
    // One run numbers its repeats in one place, and no proxy may let out what one around it holds in.
    let (is_same_run, outer) = (run == identity(&session.run), session.run.mode());
    if (is_same_run && is_plain) || (mode.calls_out(), mode.is_open()) > (outer.calls_out(), outer.is_open()) {
        lock(&session.hosts).extend(hosts);
        return Some(Terms::Leave { env: environment::for_program(session, &upstreams).ok()? });
    }
    let is_first = !std::mem::replace(&mut lock(&session.report).is_nested, true);
    if is_first && !is_same_run {
        session.log_unseen("another run's proxy", Outcome::Unseen);
    }
    let Options { repeats, ignore, ignore_headers, mut allow, .. } = session.options.clone();
    // Clients that were made earlier still come here.
    allow.push(Address::new("127.0.0.1", session.gate.port).into());
    Some(Terms::TakeOver(Inherited {
        upstreams,
        hosts: lock(&session.hosts).clone(),
        allow,
        proxies: session.outside.proxies.clone(),
        repeats,
        ignore: ignore.iter().map(ToString::to_string).collect(),
        ignore_headers,
    }))
}

/// What one of the session's base URLs stands for.
fn real_url(session: &Session, url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let (secret, rest) = first_segment(url.path());
    let (number, path) = first_segment(rest);
    let real = session.upstream(number).filter(|_| session.secret.is(secret))?.url(path, None);
    Some(if path.is_empty() { real.as_str().trim_end_matches('/').into() } else { real.into() })
}
