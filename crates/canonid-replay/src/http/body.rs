//! A request's body as it enters the key.

use std::{collections::BTreeMap, convert::Infallible, sync::LazyLock};

use bytes::Bytes;
use canonid::{Id, Kind, Node};
use futures_util::{FutureExt, stream};
use memchr::memmem::Finder;
use serde::Serialize;

use super::{has, headers, key::Rules};
use crate::{
    api,
    secrets::{Secrets, fingerprint, is_credential},
};

/// What the model reads or writes. A field in here that is called `password` is part of the conversation.
pub(crate) const CONTENT: [&str; 12] = [
    "$defs",
    "choices",
    "content",
    "contents",
    "documents",
    "input",
    "instructions",
    "messages",
    "output",
    "prompt",
    "properties",
    "system",
];
/// Places that may hold a credential, besides those that are named like one.
const FINGERPRINTED: [&str; 7] =
    ["authentication", "connection_string", "domain_secrets", "extra_headers", "headers", "secret_value", "url"];
/// A longer field of a form is kept as its hash.
const MAX_FIELD_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Top,
    Settings,
    Content,
}

/// Appends canonical JSON without its credentials, which go to `secrets`. Those that the APIs
/// define are left out, so that a new one still hits. What only looks like one is fingerprinted.
pub(super) fn scrub(node: Node, rules: &Rules, secrets: &mut Secrets, out: &mut Vec<u8>) {
    scrub_within(node, Place::Top, rules, secrets, out);
}

/// Adds the credentials that an answer hands out.
pub(crate) fn add_credentials(answer: &[u8], secrets: &mut Secrets) {
    let _ = super::with_json(answer, |json| scrub(json, &Rules::default(), secrets, &mut Vec::new()));
}

fn scrub_within(node: Node, place: Place, rules: &Rules, secrets: &mut Secrets, out: &mut Vec<u8>) {
    // Tools can also be declared in the middle of a conversation.
    static MCP_TOOL: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""type":"mcp""#));
    let may_hold_any = || place != Place::Content || MCP_TOOL.find(node.as_bytes()).is_some();
    let brackets = match node.kind() {
        Kind::Object if may_hold_any() => b"{}",
        Kind::Array if may_hold_any() => b"[]",
        _ => return out.extend_from_slice(node.as_bytes()),
    };
    let is_mcp_tool = place != Place::Top && has(node, "type", "mcp");
    let inner = if place == Place::Content && !is_mcp_tool { Place::Content } else { Place::Settings };
    out.push(brackets[0]);
    for item in node.items() {
        scrub_within(item, inner, rules, secrets, out);
        out.push(b',');
    }
    for (key, value) in node.members() {
        let name = key.as_str().unwrap_or_default();
        let is_setting = inner == Place::Settings && matches!(value.kind(), Kind::String | Kind::Object | Kind::Array);
        let is_secret = is_setting && is_credential(&name);
        if is_secret {
            secrets.add_strings(value);
        }
        match &*name {
            "api_key" if place == Place::Top => continue,
            "authorization_token" if inner == Place::Settings => continue,
            name if is_setting && api::all(|api| api.credentials).any(|it| it == name) && rules.are_current() => {
                secrets.add_strings(value);
                continue;
            }
            "authorization" if is_mcp_tool => continue,
            "headers" if is_mcp_tool => {
                let may_be_secret = |name: Node| headers::may_be_secret(&name.as_str().unwrap_or_default());
                value.members().filter(|it| may_be_secret(it.0)).for_each(|it| secrets.add_strings(it.1));
                continue;
            }
            _ => {}
        }
        out.extend_from_slice(key.as_bytes());
        out.push(b':');
        if is_secret || (is_setting && (FINGERPRINTED.contains(&&*name) || name.ends_with("_url"))) {
            out.extend_from_slice(format!("\"{}\"", fingerprint(value.as_bytes())).as_bytes());
        } else {
            scrub_within(value, if CONTENT.contains(&&*name) { Place::Content } else { inner }, rules, secrets, out);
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
            if name != "api_key" {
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
