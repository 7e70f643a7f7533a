//! Which headers are forwarded, keyed and stored.

use hyper::HeaderMap;

use crate::secrets::is_credential;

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
/// Their values are known to be no secret.
const READABLE: [&str; 6] =
    ["accept", "anthropic-beta", "anthropic-version", "content-encoding", "content-type", "openai-beta"];
/// The headers of an answer that are stored.
const STORED: [&str; 5] = ["content-disposition", "content-encoding", "content-type", "request-id", "x-request-id"];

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

pub(super) fn may_be_secret(name: &str) -> bool {
    matches!(role(&name.to_ascii_lowercase()), Role::Credential | Role::Unknown)
}

pub fn remove_transport(headers: &mut HeaderMap) {
    for name in TRANSPORT {
        headers.remove(name);
    }
}

pub fn is_stored(name: &str) -> bool {
    STORED.contains(&name)
}

/// An answer's headers as the store keeps them.
pub fn stored(headers: &HeaderMap) -> String {
    STORED.iter().filter_map(|&name| Some(format!("{name}: {}\n", headers.get(name)?.to_str().ok()?))).collect()
}
