//! From a client's request to the decision on how to answer it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use canonid::Id;
use http_body_util::BodyExt;
use hyper::{
    StatusCode,
    body::{Body, Incoming},
    header::{EXPECT, HOST, ORIGIN},
    http::request::Parts,
};
use reqwest::Url;
use tokio::{task::block_in_place, time};

use super::{
    Shared,
    forward::Exchange,
    reply::{self, Reply},
    upstream::Upstream,
};
use crate::{
    Answer, Mode, Outcome, Repeats, Request, Result, Step,
    http::{Keyed, Policy, request_key},
    samples::{Ticket, Undelivered},
    store::lock,
    stub,
};

/// Work on a body this large would hold up other clients' streams.
const LARGE_BODY: usize = 256 << 10;
/// How long a refused body is read and dropped, so that its sender gets to see the refusal.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const MADE_UP_TOKEN: &str = r#"{"access_token":"canonid-needs-no-key","expires_in":3600,"token_type":"Bearer"}"#;

pub(super) async fn handle(shared: Arc<Shared>, request: hyper::Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let (upstream, url) = match route(&shared, &head) {
        Ok(route) => route,
        Err((status, message)) => return reply::error(status, message),
    };
    lock(&shared.report).requests += 1;
    let body = match read_body(&head, body, shared.options.max_body).await {
        Ok(body) => body,
        Err((status, message)) => {
            let request = request_key(&head.method, &url, &head.headers, &Bytes::new(), &shared.ignore).request;
            let answer = Answer { status: status.as_u16(), ..Answer::default() };
            shared.note_error(block_in_place(|| shared.run.log(&request, 0, Outcome::Undigested, &answer)));
            return reply::error(status, message);
        }
    };
    let identify = || {
        let keyed = request_key(&head.method, &url, &head.headers, &body, &shared.ignore);
        (keyed.request.key(), keyed)
    };
    let (key, keyed) = if body.len() < LARGE_BODY { identify() } else { block_in_place(identify) };
    shared.note_ignored(&keyed.ignored);
    let ticket = Arc::new(match (keyed.policy, shared.options.repeats) {
        (Policy::Stateful, _) | (Policy::Sampled, Repeats::Distinct) => shared.run.samples().take(key),
        _ => Ticket::default(),
    });
    let undelivered = Undelivered::new(&ticket);
    let reply = match decide(&shared, key, &keyed, ticket.sample).await {
        Ok(Decision::Reply(reply)) => reply,
        Ok(Decision::Call(claim)) => {
            Exchange { shared: shared.clone(), keyed, claim, ticket }.start(upstream, head, url, body).await
        }
        Err(error) => {
            shared.note_problem(error.to_string());
            // This marks the run, so that it cannot show parity without the request.
            let _ = block_in_place(|| shared.run.log(&keyed.request, 0, Outcome::Undigested, &Answer::default()));
            return reply::error(StatusCode::INTERNAL_SERVER_ERROR, error);
        }
    };
    undelivered.delivered();
    reply
}

type Refusal = (StatusCode, String);

/// Admits only clients on this machine that were given the URL.
fn route<'a>(shared: &'a Shared, head: &Parts) -> Result<(&'a Upstream, Url), Refusal> {
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':'));
    let is_ours = matches!(host, Some(("127.0.0.1" | "localhost", port)) if port.parse() == Ok(shared.port));
    if !is_ours || head.headers.contains_key(ORIGIN) || head.uri.authority().is_some() {
        return Err((StatusCode::FORBIDDEN, "the proxy refuses another Host, and any Origin".into()));
    }
    let (secret, rest) = first_segment(head.uri.path());
    // Comparing hashes takes no time that depends on the secret.
    if Id::sha256(secret.as_bytes()) != shared.secret_hash {
        return Err((StatusCode::FORBIDDEN, "the URL lacks this proxy's secret; use the base URL as given".into()));
    }
    let (variable, path) = first_segment(rest);
    let upstream = shared.upstreams.iter().find(|upstream| upstream.variable == variable);
    upstream
        .and_then(|upstream| Some((upstream, upstream.url(path, head.uri.query())?)))
        .ok_or_else(|| (StatusCode::NOT_FOUND, "the path is under no upstream; add one with --upstream".into()))
}

fn first_segment(path: &str) -> (&str, &str) {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.split_at(path.find('/').unwrap_or(path.len()))
}

async fn read_body(head: &Parts, mut body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut bytes = Vec::with_capacity(if declared <= limit { declared } else { 0 });
    while declared.max(bytes.len()) <= limit {
        match body.frame().await {
            Some(Ok(frame)) => bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
            Some(Err(_)) => return Err((StatusCode::BAD_REQUEST, "the request's body was cut short".into())),
            None => return Ok(bytes.into()),
        }
    }
    if !head.headers.contains_key(EXPECT) {
        tokio::spawn(time::timeout(DRAIN_LIMIT, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
    Err((StatusCode::PAYLOAD_TOO_LARGE, format!("the body is above the limit of {limit} bytes; raise --max-body")))
}

enum Decision {
    Reply(Reply),
    Call(Option<crate::Claim>),
}

async fn decide(shared: &Shared, key: Id, keyed: &Keyed, sample: u32) -> Result<Decision> {
    let (run, mut times) = (&shared.run, 0);
    match keyed.policy {
        Policy::Stateful | Policy::Secret if run.mode().calls_out() => return Ok(Decision::Call(None)),
        _ if keyed.is_token_exchange() => {
            return Ok(Decision::Reply(reply::from_answer(Answer::http(200, "application/json", MADE_UP_TOKEN))));
        }
        _ => {}
    }
    Ok(Decision::Reply(loop {
        match run.begin(&key, sample)? {
            Step::Hit(answer) => break reply::mark(reply::from_answer(answer), Outcome::Hit),
            Step::Call(claim) => return Ok(Decision::Call(Some(claim))),
            Step::Absent => break block_in_place(|| answer_absent(shared, &keyed.request, sample))?,
            Step::Busy => time::sleep(Step::pause(times)).await,
        }
        times += 1;
    }))
}

fn answer_absent(shared: &Shared, request: &Request, sample: u32) -> Result<Reply> {
    let reason = match (shared.run.mode() == Mode::Stub).then(|| stub::answer(request)) {
        Some(Ok(answer)) => {
            shared.run.log(request, sample, Outcome::Stubbed, &answer)?;
            return Ok(reply::mark(reply::from_answer(answer), Outcome::Stubbed));
        }
        Some(Err(reason)) => format!("{reason}, and there is "),
        None => String::new(),
    };
    let message = format!("{reason}{}", shared.run.miss(request, sample)?);
    shared.note_miss(&message);
    Ok(reply::mark(reply::error(StatusCode::BAD_REQUEST, message), Outcome::Missed))
}
