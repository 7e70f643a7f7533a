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
use tokio::{task::block_in_place, time};

use super::{
    Shared,
    forward::Exchange,
    nesting,
    reply::{self, Reply},
};
use crate::{
    Answer, Claim, Mode, Outcome, Repeats, Request, Result, Step,
    http::{Keyed, Policy, request_key_under},
    samples::{Ticket, Undelivered},
    store::lock,
    stub,
};

/// Work on a body this large would hold up other clients' streams.
const LARGE_BODY: usize = 256 << 10;
/// How long a refused body is read and dropped, so that its sender gets to see the refusal.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const MAX_QUESTION_BYTES: usize = 4096;
const MADE_UP_TOKEN: &str = r#"{"access_token":"canonid-needs-no-key","expires_in":3600,"token_type":"Bearer"}"#;

pub(super) async fn handle(shared: Arc<Shared>, request: hyper::Request<Incoming>) -> Reply {
    let (head, body) = request.into_parts();
    let (variable, path) = match admit(&shared, &head) {
        Ok(rest) => first_segment(rest),
        Err(reason) => return reply::error(StatusCode::FORBIDDEN, reason),
    };
    if variable == nesting::SEGMENT {
        return nesting::answer(&shared, &read_body(&head, body, MAX_QUESTION_BYTES).await.unwrap_or_default());
    }
    let route = shared.upstream(variable).and_then(|upstream| Some((upstream, upstream.url(path, head.uri.query())?)));
    let Some((upstream, url)) = route else {
        return reply::error(StatusCode::NOT_FOUND, "the path is under no upstream; add one with --upstream");
    };
    let base = upstream.base.narrowed(url.path(), shared.upstreams.iter().map(|other| &other.base));
    let keyed = |body: &Bytes| request_key_under(base, &head.method, &url, &head.headers, body, &shared.ignore);
    lock(&shared.report).requests += 1;
    let body = match read_body(&head, body, shared.options.max_body).await {
        Ok(body) => body,
        Err((status, message)) => {
            let request = keyed(&Bytes::new()).request;
            let answer = Answer { status: status.as_u16(), ..Answer::default() };
            shared.note_error(block_in_place(|| shared.run.log(&request, 0, Outcome::Undigested, &answer)));
            return reply::error(status, message);
        }
    };
    let identify = || {
        let keyed = keyed(&body);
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

/// Admits only clients on this machine that were given the URL, and returns the path after its secret.
fn admit<'a>(shared: &Shared, head: &'a Parts) -> Result<&'a str, &'static str> {
    let host = head.headers.get(HOST).and_then(|host| host.to_str().ok()?.rsplit_once(':'));
    let is_ours = matches!(host, Some(("127.0.0.1" | "localhost", port)) if port.parse() == Ok(shared.port));
    if !is_ours || head.headers.contains_key(ORIGIN) || head.uri.authority().is_some() {
        return Err("the proxy refuses another Host, and any Origin");
    }
    let (secret, rest) = first_segment(head.uri.path());
    // Comparing hashes takes no time that depends on the secret.
    if Id::sha256(secret.as_bytes()) != shared.secret_hash {
        return Err("the URL lacks this proxy's secret; use the base URL as given");
    }
    Ok(rest)
}

fn first_segment(path: &str) -> (&str, &str) {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.split_at(path.find('/').unwrap_or(path.len()))
}

async fn read_body(head: &Parts, mut body: Incoming, limit: usize) -> Result<Bytes, (StatusCode, String)> {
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
    Call(Option<Claim>),
}

/// Logs a request whose client hangs up while another makes its call, since the server then drops it.
struct Waiting<'a> {
    shared: &'a Shared,
    request: &'a Request,
    sample: u32,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.shared.run.log(self.request, self.sample, Outcome::Failed, &Answer::default()) {
            self.shared.note_problem(error.to_string());
        }
    }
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
            Step::Busy => {
                let waiting = Waiting { shared, request: &keyed.request, sample };
                time::sleep(Step::pause(times)).await;
                std::mem::forget(waiting);
            }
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
