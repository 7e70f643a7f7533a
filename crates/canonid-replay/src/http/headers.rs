//! Which headers are forwarded, keyed and stored.

use hyper::HeaderMap;

use super::key::Rules;
use crate::{api, secrets::is_credential};

/// They describe one connection, so they are neither forwarded nor keyed.
const TRANSPORT: [&str; 12] = [
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// They vary between identical calls.
const VOLATILE: [&str; 16] = [
    "b3",
    "baggage",
    "date",
    "forwarded",
    "idempotency-key",
    "langsmith-trace",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "user-agent",
    "via",
    "x-amz-date",
    "x-amzn-trace-id",
    "x-client-request-id",
    "x-correlation-id",
    "x-request-id",
];
const VOLATILE_PREFIXES: [&str; 5] = ["sec-fetch-", "x-b3-", "x-datadog-", "x-forwarded-", "x-stainless-"];
/// More of them, which frameworks add and [`Rules`] once keyed.
const FRAMEWORKS: [&str; 2] = ["x-fern-*", "x-irid"];
/// Their values are known to be no secret.
const READABLE: [&str; 6] =
    ["accept", "anthropic-beta", "anthropic-version", "content-encoding", "content-type", "openai-beta"];
/// The headers of an answer that are stored.
const STORED: [&str; 9] = [
    "content-disposition",
    "content-encoding",
    "content-type",
    "etag",
    "link",
    "location",
    "request-id",
    "x-amzn-requestid",
    "x-request-id",
];

/// Marks a recording as a success, and names the model behind it, so that a hit need not read its body.
pub const SUCCESS: &str = "x-canonid-model";

/// How a request's header enters its key.
pub(super) enum Role {
    Credential,
    Volatile,
    Readable,
    Unknown,
}

pub(super) fn role(name: &str) -> Role {
    if READABLE.contains(&name) {
        Role::Readable
    } else if TRANSPORT.contains(&name)
        || VOLATILE.contains(&name)
        || VOLATILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
    {
        Role::Volatile
    } else if name.ends_with("-auth") || is_credential(name) {
        Role::Credential
    } else {
        Role::Unknown
    }
}

/// Whether a header of no known role is one that a framework or an API's SDK varies.
pub(super) fn is_incidental(name: &str, rules: &Rules) -> bool {
    FRAMEWORKS.into_iter().chain(api::all(|api| api.volatile_headers)).any(|it| api::fits(it, name))
        && rules.are_current()
}

/// A list without the items that only tell how the client logged in, unless nothing else is in it.
pub(super) fn without_login(name: &str, list: String, rules: &Rules) -> Option<String> {
    let is_flag = |item: &str| api::all(|api| api.login_flags).any(|flag| flag == (name, item.trim()));
    if !(list.split(',').any(is_flag) && rules.are_current()) {
        return Some(list);
    }
    Some(Vec::from_iter(list.split(',').filter(|item| !is_flag(item))).join(",")).filter(|rest| !rest.is_empty())
}

pub(super) fn may_be_secret(name: &str) -> bool {
    matches!(role(&name.to_ascii_lowercase()), Role::Credential | Role::Unknown)
}

pub fn remove_transport(headers: &mut HeaderMap) {
    for name in TRANSPORT {
        headers.remove(name);
    }
}

pub fn is_stored(name: &str) -> bool {
    STORED.contains(&name) || name == SUCCESS
}

/// An answer's headers as the store keeps them.
pub fn stored(headers: &HeaderMap) -> String {
    // The query of a place to go to is often a signature that grants access.
    let value = |name| headers.get(name)?.to_str().ok().filter(|value| name != "location" || !value.contains('?'));
    STORED.iter().filter_map(|&name| Some(format!("{name}: {}\n", value(name)?))).collect()
}
