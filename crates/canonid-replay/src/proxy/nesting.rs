//! A proxy whose upstream is another proxy, as with `store.proxy()` under `canonid run`.
//!
//! Only one of the two may answer a request. In a chain, the inner one would have the outer one's
//! random URL in its keys, and each would number the repeats by itself. So the inner one asks at its
//! start, and either takes the real upstream over or leaves the variable as it is.

use std::{os::unix::ffi::OsStrExt, time::Duration};

use canonid::Id;
use hyper::StatusCode;
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Options, Repeats, SECRET_DIGITS, Shared,
    reply::{self, Reply},
    upstream,
};
use crate::{Answer, Run, store::lock};

/// Follows the secret in the question's path. No variable has this name.
pub(super) const SEGMENT: &str = "-";
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Question {
    variable: String,
    calls_out: bool,
    /// The inner proxy's run, unless it has settings that the outer one would not apply.
    run: Option<Id>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Terms {
    /// The outer proxy goes on answering.
    Leave,
    /// The inner one calls the real upstream, and keys requests as the outer one does.
    TakeOver { url: String, repeats: Repeats, ignore: Vec<String>, ignore_headers: Vec<String> },
}

fn identity(run: &Run) -> Id {
    Id::sha256(&[run.store().path().as_os_str().as_bytes(), b"\0", run.name().as_bytes()].concat())
}

/// The terms of the proxy at `url`, if there is one.
pub(super) async fn ask(url: &Url, run: &Run, options: &Options) -> Option<Terms> {
    let (secret, variable) = url.path().strip_prefix('/')?.trim_end_matches('/').split_once('/')?;
    let is_secret = secret.len() == SECRET_DIGITS && secret.bytes().all(|byte| byte.is_ascii_hexdigit());
    if url.scheme() != "http" || url.host_str() != Some("127.0.0.1") || !is_secret || !upstream::is_name(variable) {
        return None;
    }
    let is_plain = options.repeats == Repeats::Distinct && options.ignore.len() + options.ignore_headers.len() == 0;
    let question =
        Question { variable: variable.into(), calls_out: run.mode().calls_out(), run: is_plain.then(|| identity(run)) };
    let request = upstream::client(url).ok()?.post(url.join(&format!("/{secret}/{SEGMENT}")).ok()?);
    let response = request.body(json!(question).to_string()).timeout(ANSWER_LIMIT).send().await.ok()?;
    serde_json::from_slice(&response.bytes().await.ok()?).ok()
}

pub(super) fn answer(shared: &Shared, question: &[u8]) -> Reply {
    match serde_json::from_slice(question).ok().and_then(|question| terms(shared, &question)) {
        Some(terms) => reply::from_answer(Answer::http(200, "application/json", json!(terms).to_string())),
        None => reply::error(StatusCode::NOT_FOUND, "there is no such upstream"),
    }
}

fn terms(shared: &Shared, question: &Question) -> Option<Terms> {
    let upstream = shared.upstream(&question.variable)?;
    // One run numbers its repeats in one place, and nothing inside a replay may call out.
    if question.run == Some(identity(&shared.run)) || (question.calls_out && !shared.run.mode().calls_out()) {
        return Some(Terms::Leave);
    }
    lock(&shared.report).is_nested = true;
    let Options { repeats, ignore, ignore_headers, .. } = shared.options.clone();
    let ignore = ignore.iter().map(ToString::to_string).collect();
    Some(Terms::TakeOver { url: upstream.base_url.to_string(), repeats, ignore, ignore_headers })
}
