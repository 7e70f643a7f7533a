//! One call to an upstream. It runs apart from the client's connection, so that a call which has
//! been paid for is stored even if the client hangs up.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use canonid::Id;
use hyper::{
    Method, Response, StatusCode,
    header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_LENGTH, HOST, HeaderValue, SET_COOKIE},
    http::request::Parts,
};
use reqwest::{RequestBuilder, Url};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::block_in_place,
    time::{self, Instant},
};

use super::{
    outside::describe,
    reply::{self, Reply},
    session::Session,
};
use crate::{
    Answer, Claim, Outcome,
    http::{
        Keyed, Policy, body,
        events::Framing,
        headers,
        inspect::{Inspector, Verdict},
    },
    samples::Ticket,
    store::lock,
};

/// A larger answer is passed on, and not stored.
const MAX_ANSWER_BYTES: usize = 256 << 20;
/// How long a stream may stay open after its closing event.
const CLOSING_GRACE: Duration = Duration::from_millis(200);

/// So many that a slow reader does not hold up a call which others wait for.
const MAX_CHUNKS: usize = 1 << 24;

type Chunks = mpsc::Sender<io::Result<Bytes>>;

pub(super) struct Exchange {
    pub session: Arc<Session>,
    pub keyed: Keyed,
    pub claim: Option<Claim>,
    pub ticket: Arc<Ticket>,
    /// The key and the sample of a request that has one answer.
    pub turn: Option<(Id, u32)>,
}

/// What has come from the upstream, and how much of it the client has.
struct Transfer {
    answer: Answer,
    inspector: Inspector,
    is_too_large: bool,
    /// The head, until it is sent.
    head: Option<Response<()>>,
    /// How much of the body has been sent.
    sent: usize,
}

/// The client's end: first the place for a reply, then the body of a live one.
struct Client {
    reply: Option<oneshot::Sender<Reply>>,
    chunks: Chunks,
}

impl Exchange {
    pub async fn start(self, mut head: Parts, url: Url, body: Bytes) -> Reply {
        let is_signed = head.headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-"));
        // A compressor may hold events back, but a signature may cover this header.
        let encoding = head.headers.remove(ACCEPT_ENCODING).filter(|_| is_signed);
        let kept = [HOST, CONTENT_LENGTH].map(|name| head.headers.remove(&name).map(|value| (name, value)));
        headers::remove_transport(&mut head.headers);
        head.headers.extend(kept.into_iter().flatten());
        head.headers.insert(ACCEPT_ENCODING, encoding.unwrap_or(HeaderValue::from_static("identity")));
        if !url.username().is_empty() || url.password().is_some() {
            // As in the SDKs, a login in the base URL takes the header's place.
            head.headers.remove(AUTHORIZATION);
        }
        // Nothing is paid for a GET, which may be a subscription without end.
        let linger = if head.method == Method::GET { Duration::ZERO } else { self.session.options.linger };
        let request = self.session.outside.client.request(head.method, url).headers(head.headers).body(body);

        let ((reply_sender, reply), (chunks, live)) = (oneshot::channel(), mpsc::channel(MAX_CHUNKS));
        let (outcome, abandon) = (self.success(), self.session.abandon.subscribe());
        tokio::spawn(self.run(request, Client { reply: Some(reply_sender), chunks }, linger, abandon));
        // `live` is dropped with this future or with the body, which tells of a hang-up.
        match reply.await {
            Ok(reply) if reply.extensions().get::<Live>().is_some() => {
                reply::mark(reply.map(|_| reply::live(live)), outcome)
            }
            Ok(reply) => reply,
            Err(_) => reply::error(StatusCode::BAD_GATEWAY, "the proxy is stopping"),
        }
    }

    fn success(&self) -> Outcome {
        if self.claim.is_some() { Outcome::Called } else { Outcome::Passed }
    }

    async fn run(
        mut self,
        request: RequestBuilder,
        mut client: Client,
        linger: Duration,
        mut abandon: watch::Receiver<bool>,
    ) {
        let inspector = self.keyed.inspector();
        let mut transfer = Transfer { answer: Answer::default(), inspector, is_too_large: false, head: None, sent: 0 };
        let (chunks, ticket) = (client.chunks.clone(), self.ticket.clone());
        let (is_stream, is_stream_now) = watch::channel(false);
        let hung_up = async move {
            chunks.closed().await;
            // A client that leaves a stream has had its sample; any other is about to retry.
            if !*is_stream_now.borrow() {
                ticket.give_back();
            }
            time::sleep(linger).await;
        };
        let ended = tokio::select! {
            ended = self.receive(request, &mut transfer, &mut client, is_stream) => ended,
            () = hung_up => Err("the upstream did not finish in time after the client hung up".into()),
            _ = abandon.wait_for(|abandon| *abandon) => Err("the proxy is stopping".into()),
        };
        // The client gets the end of its answer only after the commit, so no finished call is lost.
        let rest = Bytes::copy_from_slice(&transfer.answer.body[transfer.sent..]);
        let (head, name) = (transfer.head.take(), self.keyed.request.name.clone());
        let outcome = block_in_place(|| self.settle(transfer, ended.is_ok()));
        let deliver = async {
            match (client.reply, head, ended) {
                (Some(to), Some(head), Ok(())) => {
                    drop(to.send(reply::mark(head.map(|()| reply::whole(rest)), outcome)))
                }
                (Some(to), _, ended) => {
                    let message = format!("{name} failed: {}", ended.err().unwrap_or_default());
                    drop(to.send(reply::mark(reply::error(StatusCode::BAD_GATEWAY, message), outcome)));
                }
                (None, _, ended) => {
                    let _ = client.chunks.send(Ok(rest)).await;
                    if let Err(reason) = ended {
                        let _ = client.chunks.send(Err(io::Error::other(reason))).await;
                    }
                }
            }
        };
        // The call is settled, so stopping need not wait for a slow reader.
        drop(abandon);
        deliver.await;
    }

    async fn receive(
        &mut self,
        request: RequestBuilder,
        transfer: &mut Transfer,
        client: &mut Client,
        tell_is_stream: watch::Sender<bool>,
    ) -> Result<(), String> {
        let (sender, request) = request.build_split();
        let request = request.map_err(describe)?;
        // A login in the base URL has become this header by now.
        self.keyed.secrets.add(request.headers().get(AUTHORIZATION).map_or(&[], HeaderValue::as_bytes));
        let is_head = request.method() == Method::HEAD;
        let mut response = sender.execute(request).await.map_err(describe)?;
        let (answer, mut head) = (&mut transfer.answer, Response::new(()));
        (answer.status, answer.headers) = (response.status().as_u16(), headers::stored(response.headers()));
        (*head.status_mut(), *head.headers_mut()) = (response.status(), response.headers().clone());
        headers::remove_transport(head.headers_mut());
        if let Some(length) = response.headers().get(CONTENT_LENGTH).filter(|_| is_head) {
            head.headers_mut().insert(CONTENT_LENGTH, length.clone());
        }
        for cookie in head.headers().get_all(SET_COOKIE) {
            self.keyed.secrets.add(cookie.as_bytes().split(|&byte| byte == b';').next().unwrap_or_default());
        }
        let framing = Framing::of(answer);
        let is_stream = framing.is_some();
        let is_live = is_stream || response.content_length().is_none_or(|length| length > MAX_ANSWER_BYTES as u64);
        if !response.status().is_success() && self.keyed.endpoint.is_some() {
            // The SDK may retry as soon as it has the status.
            self.ticket.give_back();
        }
        match client.reply.take_if(|_| is_live) {
            Some(to) => {
                head.extensions_mut().insert(Live);
                tell_is_stream.send_replace(to.send(head.map(|()| reply::whole(""))).is_ok() && is_stream);
            }
            None => transfer.head = Some(head),
        }
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            if transfer.is_too_large || answer.body.len() + chunk.len() > MAX_ANSWER_BYTES {
                (transfer.is_too_large, answer.body, transfer.sent) = (true, Vec::new(), 0);
                // From here on, go at the client's pace, so that memory stays bounded.
                let _ = client.chunks.reserve_many(MAX_CHUNKS - 16).await;
            } else {
                answer.body.extend_from_slice(&chunk);
                if framing.is_some_and(|framing| transfer.inspector.follow(framing, &answer.body, false)) {
                    let deadline = Instant::now() + CLOSING_GRACE;
                    while let Ok(Ok(Some(chunk))) = time::timeout_at(deadline, response.chunk()).await {
                        answer.body.extend_from_slice(&chunk);
                    }
                    break;
                }
            }
            if is_live {
                let _ = client.chunks.send(Ok(chunk)).await;
                transfer.sent = answer.body.len();
            }
        }
        Ok(())
    }

    fn settle(mut self, transfer: Transfer, has_ended: bool) -> Outcome {
        let Transfer { mut answer, inspector, is_too_large, .. } = transfer;
        let mut conclusion = inspector.conclude(&answer);
        if !has_ended {
            conclusion.verdict = Verdict::Failure;
        }
        conclusion.mark(&mut answer);
        let mut outcome = match conclusion.verdict {
            Verdict::Success => self.success(),
            Verdict::ReplayOnly => Outcome::Passed,
            Verdict::Failure => Outcome::Failed,
        };
        if self.keyed.is_token_exchange {
            return outcome;
        }
        if is_too_large || self.keyed.policy == Policy::Secret {
            (outcome, answer) = (Outcome::Undigested, Answer { status: answer.status, ..Answer::default() });
        } else if outcome == Outcome::Failed {
            self.ticket.give_back();
        } else if let Some((key, sample)) = self.turn.filter(|_| outcome == Outcome::Passed) {
            self.session.run.samples().end_turn(key, sample);
        }
        if self.claim.is_none() {
            body::add_credentials(&answer.body, &mut self.keyed.secrets);
        }
        let is_success = conclusion.verdict != Verdict::Failure && answer.status < 300;
        self.keyed.secrets.mask_answer(&mut answer, is_success);
        self.session.note_error(match self.claim {
            Some(claim) => claim.settle(&self.keyed.request, outcome, &answer),
            None => self.session.run.log(&self.keyed.request, self.ticket.sample, outcome, &answer),
        });
        lock(&self.session.notes).add_call(self.keyed, &answer, conclusion);
        outcome
    }
}

/// Marks a reply whose body is still to come.
#[derive(Clone, Copy)]
struct Live;
