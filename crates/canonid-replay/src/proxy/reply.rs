//! What the proxy sends to its client.

use std::{fmt::Display, io};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Response, StatusCode,
    body::Frame,
    header::{HeaderName, HeaderValue},
};
use serde_json::json;
use tokio::sync::mpsc;

use crate::{Answer, Outcome};

pub(super) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(super) type Reply = Response<Body>;

pub(super) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// A body that is sent as it comes. An error breaks the connection, as the upstream's was broken.
pub(super) fn live(chunks: mpsc::Receiver<io::Result<Bytes>>) -> Body {
    StreamBody::new(stream::unfold(chunks, |mut chunks| async {
        let chunk = chunks.recv().await?;
        if chunk.is_err() {
            // hyper writes out what it holds only when the body makes it wait.
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
        Some((chunk.map(Frame::data), chunks))
    }))
    .boxed_unsync()
}

pub(super) fn mark(mut reply: Reply, outcome: Outcome) -> Reply {
    reply.headers_mut().insert("x-canonid", HeaderValue::from_static(outcome.name()));
    reply
}

pub(super) fn from_answer(mut answer: Answer) -> Reply {
    let mut reply = Response::new(whole(std::mem::take(&mut answer.body)));
    *reply.status_mut() = StatusCode::from_u16(answer.status).unwrap_or(StatusCode::BAD_GATEWAY);
    let headers = answer.headers().filter_map(|(name, value)| name.parse::<HeaderName>().ok().zip(value.parse().ok()));
    reply.headers_mut().extend(headers);
    reply
}

/// An error in the form that both SDKs read. Only a failure of the upstream is worth a retry.
pub(super) fn error(status: StatusCode, message: impl Display) -> Reply {
    let body = json!({"type": "error", "error": {"type": "canonid_error", "message": format!("canonid: {message}")}});
    let mut reply = from_answer(Answer::http(status.as_u16(), "application/json", body.to_string()));
    if status != StatusCode::BAD_GATEWAY {
        reply.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    }
    reply
}
