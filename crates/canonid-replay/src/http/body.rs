//! A request's body as it enters the key.

use std::{collections::BTreeMap, convert::Infallible};

use bytes::Bytes;
use canonid::{Id, Kind, Node};
use futures_util::{FutureExt, stream};
use memchr::memmem;
use serde::Serialize;

use super::has;
use crate::secrets::{Secrets, fingerprint, is_credential};

/// What the model reads. A field in here that is called `password` is part of the question.
const CONTENT: [&str; 8] = ["$defs", "contents", "input", "instructions", "messages", "prompt", "properties", "system"];
/// Credentials that the APIs define. They are left out, so that a new one still hits.
const LEFT_OUT: [&str; 4] = ["api_key", "authorization", "authorization_token", "headers"];
/// Other places that may hold a credential, besides those that are named like one.
const FINGERPRINTED: [&str; 6] =
    ["authentication", "connection_string", "domain_secrets", "extra_headers", "secret_value", "url"];
/// A longer field of a form is kept as its hash.
const MAX_FIELD_BYTES: usize = 16 << 10;

/// Appends canonical JSON without its credentials, which go to `secrets`.
pub(crate) fn scrub(node: Node, secrets: &mut Secrets, out: &mut Vec<u8>) {
    scrub_within(node, false, secrets, out);
}

fn scrub_within(node: Node, is_content: bool, secrets: &mut Secrets, out: &mut Vec<u8>) {
    // Tools can also be declared in the middle of a conversation.
    let may_hold_any = || !is_content || memmem::find(node.as_bytes(), br#""type":"mcp""#).is_some();
    let brackets = match node.kind() {
        Kind::Object if may_hold_any() => b"{}",
        Kind::Array if may_hold_any() => b"[]",
        _ => return out.extend_from_slice(node.as_bytes()),
    };
    let is_content = is_content && !has(node, "type", "mcp");
    out.push(brackets[0]);
    for item in node.items() {
        scrub_within(item, is_content, secrets, out);
        out.push(b',');
    }
    for (key, value) in node.members() {
        let name = key.as_str().unwrap_or_default();
        let is_text = !is_content && matches!(value.kind(), Kind::String | Kind::Object | Kind::Array);
        let is_secret = is_text && is_credential(&name);
        if is_secret || (is_text && name == "headers") {
            secrets.add_strings(value);
        }
        if is_text && LEFT_OUT.contains(&&*name) {
            continue;
        }
        out.extend_from_slice(key.as_bytes());
        out.push(b':');
        if is_secret || (is_text && (FINGERPRINTED.contains(&&*name) || name.ends_with("_url"))) {
            out.extend_from_slice(format!("\"{}\"", fingerprint(value.as_bytes())).as_bytes());
        } else {
            scrub_within(value, is_content || CONTENT.contains(&&*name), secrets, out);
        }
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(brackets[1]);
}

/// Bytes that are not stored.
#[derive(Serialize)]
pub(crate) struct Opaque {
    sha256: Id,
    size: usize,
}

impl Opaque {
    pub fn of(bytes: &[u8]) -> Self {
        Self { sha256: Id::sha256(bytes), size: bytes.len() }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub(super) enum Part {
    Field(String),
    File { headers: BTreeMap<String, Vec<String>>, bytes: Opaque },
}

/// The parts of a form by name, or nothing if it is malformed.
pub(super) fn parts(body: &Bytes, boundary: &str, secrets: &mut Secrets) -> Option<BTreeMap<String, Vec<Part>>> {
    let mut form = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body.clone())]), boundary);
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    // All of the input is at hand, so no future has to wait.
    while let Some(field) = form.next_field().now_or_never()?.ok()? {
        let name = field.name()?.to_owned();
        let is_field = field.file_name().is_none() && field.headers().len() == 1;
        let mut headers = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in field.headers() {
            let is_readable = name == "content-disposition" || name == "content-type";
            let text = str::from_utf8(value.as_bytes()).ok().filter(|_| is_readable);
            let text = text.map_or_else(|| fingerprint(value.as_bytes()), str::to_owned);
            headers.entry(name.to_string()).or_default().push(text);
        }
        let bytes = field.bytes().now_or_never()?.ok()?;
        if is_field && is_credential(&name) {
            secrets.add(&bytes);
            if !LEFT_OUT.contains(&&*name) {
                parts.entry(name).or_default().push(Part::Field(fingerprint(&bytes)));
            }
            continue;
        }
        let text = (is_field && bytes.len() <= MAX_FIELD_BYTES).then(|| secrets.mask_request(&bytes).into_owned());
        parts.entry(name).or_default().push(match text.and_then(|text| String::from_utf8(text).ok()) {
            Some(text) => Part::Field(text),
            None => Part::File { headers, bytes: Opaque::of(&bytes) },
        });
    }
    Some(parts)
}
