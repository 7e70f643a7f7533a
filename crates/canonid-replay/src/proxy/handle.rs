//! From a request that the run sees to the decision on how to answer it.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use canonid::Id;
use http_body_util::BodyExt;
use hyper::{Method, StatusCode, header::EXPECT, http::request::Parts};
use reqwest::Url;
use tokio::{task::block_in_place, time};

use super::{
    forward::Exchange,
    reply::{self, Body, Reply},
    session::Session,
    upstream::Upstream,
};
use crate::{
    Answer, Claim, Mode, Outcome, Repeats, Request, Result, Step,
    http::{Keyed, Policy, Sent, base::Base, inspect::Verdict},
    samples::{Ticket, Undelivered},
    store::lock,
    stub,
};

/// Work on a body this large would hold up other clients' streams.
const LARGE_BODY: usize = 256 << 10;
/// How long a refused body is read and dropped, so that its sender gets to see the refusal.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const MADE_UP_TOKEN: &str = r#"{"access_token":"canonid-needs-no-key","expires_in":3600,"token_type":"Bearer"}"#;

/// Where a request was going.
pub(super) struct Target {
    pub url: Url,
    pub upstream: Option<Arc<Upstream>>,
    /// Whether the run sees every request that goes there, and not only model calls.
    pub is_named: bool,
    pub is_model_api: bool,
}

pub(super) enum Handled {
    Reply(Reply),
    /// Its path is like a model call's, but its body is not.
    NotOurs(hyper::Request<Body>),
}

pub(super) async fn handle(session: &Arc<Session>, target: Target, request: hyper::Request<Body>) -> Handled {
    let (head, body) = request.into_parts();
    let (body, refusal) = match read_body(&head, body, session.options.max_body).await {
        Ok(body) => (body, None),
        Err(refusal) => (Bytes::new(), Some(refusal)),
    };
    let (Target { url, upstream, is_named, is_model_api }, no_base) = (target, Base::default());
    let (base, ignore) = (upstream.as_ref().map_or(&no_base, |upstream| &upstream.base), &session.ignore);
    let sent =
        Sent { base, is_model_api, method: &head.method, url: &url, headers: &head.headers, body: &body, ignore };
    let identify = || {
        let keyed = sent.keyed();
        (keyed.request.key(), sent.former_key(&keyed), keyed)
    };
    let (key, former_key, keyed) = if body.len() < LARGE_BODY { identify() } else { block_in_place(identify) };
    if !is_named && keyed.endpoint.is_none() && refusal.is_none() {
        return Handled::NotOurs(hyper::Request::from_parts(head, reply::whole(body)));
    }
    lock(&session.report).requests += 1;
    if let Some((status, message)) = refusal {
        let answer = Answer { status: status.as_u16(), ..Answer::default() };
        session.note_error(block_in_place(|| session.run.log(&keyed.request, 0, Outcome::Undigested, &answer)));
        return Handled::Reply(reply::error(status, message));
    }
    lock(&session.notes).add_request(&keyed);
    let has_one_answer = keyed.policy == Policy::OneAnswer
        || (keyed.policy == Policy::Sampled && session.options.repeats == Repeats::Same);
    let ticket = Arc::new(if has_one_answer { Ticket::default() } else { session.run.samples().take(key) });
    let undelivered = Undelivered::new(&ticket);
    let is_read = [Method::GET, Method::HEAD].contains(&head.method);
    let question = Question {
        session,
        keyed: &keyed,
        key,
        former_key,
        is_read,
        sample: (!has_one_answer).then_some(ticket.sample),
    };
    let reply = match question.decide().await {
        Ok(Decision::Reply(reply)) => reply,
        Ok(Decision::Call(claim, sample)) => {
            let turn = has_one_answer.then_some((key, sample));
            Exchange { session: session.clone(), keyed, claim, ticket, turn }.start(head, url, body).await
        }
        Err(error) => {
            session.note_problem(error.to_string());
            // This marks the run, so that it cannot show parity without the request.
            let _ = block_in_place(|| session.run.log(&keyed.request, 0, Outcome::Undigested, &Answer::default()));
            return Handled::Reply(reply::error(StatusCode::INTERNAL_SERVER_ERROR, error));
        }
    };
    undelivered.delivered();
    Handled::Reply(reply)
}

pub(super) async fn read_body<B>(head: &Parts, mut body: B, limit: usize) -> Result<Bytes, (StatusCode, String)>
where
    B: hyper::body::Body<Data = Bytes, Error: Send> + Send + Unpin + 'static,
{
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
    /// With the sample to store it as.
    Call(Option<Claim>, u32),
}

/// Logs a request whose client hangs up while another makes its call, since the server then drops it.
struct Waiting<'a> {
    session: &'a Session,
    request: &'a Request,
    sample: u32,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.session.run.log(self.request, self.sample, Outcome::Failed, &Answer::default()) {
            self.session.note_problem(error.to_string());
        }
    }
}

struct Question<'a> {
    session: &'a Session,
    keyed: &'a Keyed,
    key: Id,
    former_key: Option<Id>,
    is_read: bool,
    /// None for a request that has one answer.
    sample: Option<u32>,
}

impl Question<'_> {
    /// A request with one answer moves on to the next sample only after an answer that is not reused.
    fn sample(&self) -> u32 {
        self.sample.unwrap_or_else(|| self.session.run.samples().turn(self.key))
    }

    async fn decide(&self) -> Result<Decision> {
        let (mode, keyed) = (self.session.run.mode(), self.keyed);
        let is_held = mode == Mode::Shadow && (keyed.endpoint.is_none() || keyed.policy == Policy::Acting);
        if keyed.is_token_exchange && !mode.calls_out() {
            return Ok(Decision::Reply(reply::from_answer(Answer::http(200, "application/json", MADE_UP_TOKEN))));
        }
        if !mode.calls_out() || (is_held && !keyed.is_token_exchange) {
            return Ok(match self.replay()? {
                Some(answer) => hit(answer),
                None if is_held && self.is_read => Decision::Call(None, self.sample()),
                None => Decision::Reply(block_in_place(|| self.answer_absent())?),
            });
        }
        if keyed.policy >= Policy::Stateful { Ok(Decision::Call(None, self.sample())) } else { self.reuse().await }
    }

    fn find(&self, sample: u32, mut accept: impl FnMut(&Answer) -> bool) -> Result<Option<Answer>> {
        let mut keys = [self.key].into_iter().chain(self.former_key);
        keys.find_map(|key| self.session.run.find(&key, sample, &mut accept).transpose()).transpose()
    }

    /// Any recording, in the order in which they were made.
    fn replay(&self) -> Result<Option<Answer>> {
        let sample = self.sample();
        let found = self.find(sample, |_| true)?;
        match &found {
            _ if self.sample.is_some() => {}
            // If no later answer was recorded, the last one stands.
            None if sample > 0 => return self.find(sample - 1, |_| true),
            Some(answer) if self.keyed.judge(answer).verdict != Verdict::Success => {
                self.session.run.samples().end_turn(self.key, sample);
            }
            _ => {}
        }
        Ok(found)
    }

    /// A stored success, or else the right to make the call.
    async fn reuse(&self) -> Result<Decision> {
        let Self { session, keyed, key, .. } = *self;
        let mut accept = |answer: &Answer| {
            let conclusion = keyed.judge(answer);
            let is_success = conclusion.verdict == Verdict::Success;
            if is_success {
                lock(&session.notes).add_hit(keyed, conclusion);
            }
            is_success
        };
        if self.former_key.is_some()
            && let Some(answer) = self.find(self.sample(), &mut accept)?
        {
            return Ok(hit(answer));
        }
        let mut times = 0;
        loop {
            let sample = self.sample();
            match session.run.begin_if(&key, sample, &mut accept)? {
                Step::Hit(answer) => return Ok(hit(answer)),
                Step::Call(claim) => return Ok(Decision::Call(Some(claim), sample)),
                Step::Busy | Step::Absent => {
                    let waiting = Waiting { session, request: &keyed.request, sample };
                    time::sleep(Step::pause(times)).await;
                    std::mem::forget(waiting);
                }
            }
            times += 1;
        }
    }

    fn answer_absent(&self) -> Result<Reply> {
        let (run, request, sample) = (&self.session.run, &self.keyed.request, self.sample());
        let stand_in = match run.mode() {
            Mode::Stub => stub::answer(request).map(|answer| (Outcome::Stubbed, answer)).map_err(Some),
            Mode::Shadow if self.keyed.policy == Policy::Acting => {
                Err(Some("shadow mode cannot hold back what a model's server writes through MCP".into()))
            }
            Mode::Shadow => {
                let nearest = run.nearest_success(request)?;
                Ok((Outcome::Withheld, nearest.unwrap_or_else(|| Answer::http(200, "application/json", "{}"))))
            }
            _ => Err(None),
        };
        match stand_in {
            Ok((outcome, answer)) => {
                run.log(request, sample, outcome, &answer)?;
                Ok(reply::mark(reply::from_answer(answer), outcome))
            }
            Err(reason) => {
                let reason = reason.map(|reason| format!("{reason}, and there is ")).unwrap_or_default();
                let message = format!("{reason}{}", run.miss(request, sample)?);
                self.session.note_miss(&message);
                Ok(reply::mark(reply::error(StatusCode::BAD_REQUEST, message), Outcome::Missed))
            }
        }
    }
}

fn hit(answer: Answer) -> Decision {
    Decision::Reply(reply::mark(reply::from_answer(answer), Outcome::Hit))
}
