//! Who may use the proxy, where a request was going, and whether the run sees it.

use std::{io, sync::Arc};

use http_body_util::BodyExt;
use hyper::{
    Method, Request, StatusCode, Uri,
    body::Incoming,
    header::{HOST, HeaderValue, ORIGIN, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, UPGRADE},
    http::request::Parts,
};
use reqwest::Url;

use super::{
    gate::Connection,
    handle::{self, Handled, Target},
    hosts::Address,
    nesting, relay,
    reply::{self, Reply},
    session::Session,
    tunnel,
};
use crate::{
    Mode,
    api::{self, Endpoint},
};

/// A server, and how it is spoken to.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Origin {
    pub address: Address,
    pub is_tls: bool,
}

/// An error closes the client's connection, as a server that cannot be reached would.
pub(super) async fn route(
    connection: Arc<Connection>,
    tunnel: Option<Origin>,
    request: Request<Incoming>,
) -> io::Result<Reply> {
    let (mut head, body) = request.into_parts();
    let has_login = tunnel.is_some()
        || head.headers.get(PROXY_AUTHORIZATION).is_some_and(|login| connection.gate.is_login(login.as_bytes()));
    let origin = tunnel.or_else(|| origin_of(&head.uri));
    let is_ours = |address: &Address| address.is_loopback() && address.port == connection.gate.port;
    let (session, url) = match origin.filter(|origin| head.method == Method::CONNECT || !is_ours(&origin.address)) {
        Some(_) if !has_login => {
            let mut reply = reply::error(StatusCode::PROXY_AUTHENTICATION_REQUIRED, "use the proxy's URL as given");
            reply.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static(r#"Basic realm="canonid""#));
            return Ok(reply);
        }
        Some(origin) if head.method == Method::CONNECT => {
            return tunnel::open(connection, origin.address, Request::from_parts(head, body)).await;
        }
        Some(Origin { address, is_tls }) => {
            let path = head.uri.path_and_query().map(|it| it.as_str()).filter(|it| it.starts_with('/')).unwrap_or("/");
            let url = format!("http{}://{address}{path}", if is_tls { "s" } else { "" });
            (connection.session(|_| true), Url::parse(&url).map_err(io::Error::other)?)
        }
        None => {
            let (session, rest) = match admit(&connection, &head) {
                Ok(admitted) => admitted,
                Err(reason) => return Ok(reply::error(StatusCode::FORBIDDEN, reason)),
            };
            let (number, path) = first_segment(rest);
            if number == nesting::SEGMENT {
                return Ok(nesting::answer(&session, &head, body).await);
            }
            let Some(upstream) = session.upstream(number) else {
                return Ok(reply::error(
                    StatusCode::NOT_FOUND,
                    "the path is under no upstream; add one with --upstream",
                ));
            };
            let url = upstream.url(path, head.uri.query());
            readdress(&mut head, &url).map_err(io::Error::other)?;
            (Some(session), url)
        }
    };
    let origin = Origin { address: Address::of(&url), is_tls: url.scheme() == "https" };
    let mut request = Request::from_parts(head, body.map_err(io::Error::other).boxed_unsync());
    if let Some(session) = &session {
        let target = target(session, &origin.address, request.method(), url);
        // Even on loopback, shadow mode lets no write reach an upstream's server beside its base URL.
        let is_write = session.run.mode() == Mode::Shadow && (!request.method().is_safe() || is_upgrade(&request));
        let was_wanted = target.as_ref().is_some_and(|target| target.is_named)
            || (is_write && session.has_upstream_at(&origin.address));
        if let Some(target) = target.filter(|_| !is_upgrade(&request)) {
            match handle::handle(session, target, request).await {
                Handled::Reply(reply) => return Ok(reply),
                Handled::NotOurs(unread) => request = unread,
            }
        }
        if let Err(reason) = session.let_pass(&origin.address, was_wanted) {
            return Ok(reply::error(StatusCode::FORBIDDEN, reason));
        }
    }
    relay::relay(&connection, &*connection.outside(session.as_deref())?, origin, request).await
}

fn origin_of(uri: &Uri) -> Option<Origin> {
    let is_tls = matches!(uri.scheme_str(), Some("https" | "wss") | None);
    Some(Origin { address: Address::new(uri.host()?, uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 })), is_tls })
}

/// A server may ignore an offer of HTTP/2, which Java's client makes with every request.
fn is_upgrade<B>(request: &Request<B>) -> bool {
    request.headers().get(UPGRADE).is_some_and(|protocol| protocol != "h2c")
}

/// Admits only clients on this machine that were given a base URL, and returns the path after its secret.
fn admit<'a>(connection: &Connection, head: &'a Parts) -> Result<(Arc<Session>, &'a str), &'static str> {
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':'));
    let is_ours = matches!(host, Some(("127.0.0.1" | "localhost", port)) if port.parse() == Ok(connection.gate.port));
    if !is_ours || head.headers.contains_key(ORIGIN) {
        return Err("the proxy refuses another Host, and any Origin");
    }
    let (secret, rest) = first_segment(head.uri.path());
    let is_question = first_segment(rest).0 == nesting::SEGMENT && connection.gate.secret.is(secret);
    let session = connection.session(|session| is_question || session.secret.is(secret));
    Ok((session.ok_or("the URL lacks the secret of a running proxy; use the base URL as given")?, rest))
}

pub(super) fn first_segment(path: &str) -> (&str, &str) {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.split_at(path.find('/').unwrap_or(path.len()))
}

/// Makes a request to one of our base URLs what it would have been without us.
fn readdress(head: &mut Parts, url: &Url) -> hyper::http::Result<()> {
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    head.headers.insert(HOST, format!("{}{port}", url.host_str().unwrap_or_default()).try_into()?);
    head.uri = url.query().map_or(url.path().into(), |query| format!("{}?{query}", url.path())).try_into()?;
    Ok(())
}

/// Nothing, for a request that is certainly not the run's.
fn target(session: &Session, address: &Address, method: &Method, url: Url) -> Option<Target> {
    let upstream = session.upstream_over(&url);
    let is_named = upstream.is_some() || session.is_named(address);
    let may_be_call = || Endpoint::find(method.as_str(), url.path()).is_some() && !session.is_exempt(address);
    let is_model_api =
        upstream.as_ref().is_some_and(|it| it.is_model_api) || address.is_among(api::all(|api| api.hosts));
    (is_named || may_be_call()).then_some(Target { url, upstream, is_named, is_model_api })
}
