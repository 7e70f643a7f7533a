//! The request key: everything that can change an answer, and no credential.

use std::collections::BTreeMap;

use bytes::Bytes;
use canonid::{Node, Path, Segment};
use hyper::{HeaderMap, Method, header::CONTENT_TYPE};
use reqwest::Url;
use serde::Serialize;

use super::{
    Policy,
    base::Base,
    body::{self, Opaque, Part},
    headers::{self, Role},
    with_json,
};
use crate::{
    Kind, Request,
    secrets::{Secrets, fingerprint, is_credential},
};

/// Parameters of a query that are known to hold no secret.
pub(super) const READABLE_PARAMETERS: [&str; 8] =
    ["after", "alt", "api-version", "before", "beta", "limit", "order", "stream"];

/// What the user has declared volatile.
#[derive(Clone, Debug, Default)]
pub struct Ignore {
    /// Two for each of the user's paths: inside a JSON body, and as reports print it.
    paths: Vec<Path>,
    headers: Vec<String>,
}

impl Ignore {
    /// A path leads into a JSON body, or starts with `body`, `query` or `parts` as in a report.
    pub fn new(paths: &[Path], headers: &[String]) -> Self {
        let both = |path: &Path| {
            let in_body: Path = [Segment::Key("body".into())].into_iter().chain(path.0.iter().cloned()).collect();
            let is_whole =
                matches!(&path.0[..], [Segment::Key(root), _, ..] if ["body", "parts", "query"].contains(&&**root));
            [if is_whole { path.clone() } else { in_body.clone() }, in_body]
        };
        let headers = headers.iter().map(|name| name.to_ascii_lowercase()).collect();
        Self { paths: paths.iter().flat_map(both).collect(), headers }
    }
}

/// An HTTP request as the store knows it.
pub struct Keyed {
    /// Its canonical text, whose SHA-256 is the key.
    pub request: Request,
    /// How its answers may be reused.
    pub policy: Policy,
    /// For each ignored path, whether the request had it.
    pub ignored: Vec<bool>,
    pub(crate) secrets: Secrets,
}

impl Keyed {
    /// A login, which is no part of what a program does and is never logged.
    pub(crate) fn is_token_exchange(&self) -> bool {
        self.request.name.ends_with("/oauth/token")
    }
}

/// All but a JSON body, whose name sorts before these.
#[derive(Serialize)]
struct Envelope<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<Opaque>,
    headers: BTreeMap<&'a str, String>,
    method: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    parts: Option<BTreeMap<String, Vec<Part>>>,
    path: String,
    query: BTreeMap<String, Vec<Option<String>>>,
    upstream: String,
}

/// Works out a request's key from its full upstream URL, headers and body. It does no I/O, and
/// accepts any input: a body that is not well formed counts by its bytes.
pub fn request_key(method: &Method, url: &Url, headers: &HeaderMap, body: &Bytes, ignore: &Ignore) -> Keyed {
    request_key_under(&Base::default(), method, url, headers, body, ignore)
}

/// The same for a URL under an upstream's base.
pub(crate) fn request_key_under(
    base: &Base,
    method: &Method,
    url: &Url,
    headers: &HeaderMap,
    body: &Bytes,
    ignore: &Ignore,
) -> Keyed {
    let mut secrets = Secrets::default();
    secrets.add(url.password().unwrap_or(url.username()).as_bytes());
    let mut envelope = Envelope {
        bytes: None,
        headers: keyed_headers(headers, &ignore.headers, &mut secrets),
        method: method.as_str(),
        parts: None,
        path: base.keyed_path(url.path()),
        query: keyed_query(url.query().unwrap_or_default(), &mut secrets),
        upstream: url.origin().ascii_serialization(),
    };
    base.hide_query(&mut envelope.query);
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let boundary = content_type.and_then(|value| multer::parse_boundary(value).ok());
    envelope.parts = boundary.and_then(|boundary| body::parts(body, &boundary, &mut secrets));

    let (mut text, mut policy) = (b"{".to_vec(), Policy::of(method, url.path(), None));
    if let Some(parts) = &envelope.parts {
        envelope.headers.entry("content-type").and_modify(|value| *value = "multipart/form-data".into());
        let is_zero = |part: &Part| matches!(part, Part::Field(text) if text.parse() == Ok(0.0));
        let is_cold = parts.get("temperature").is_some_and(|values| values.iter().all(is_zero));
        policy = Policy::of(method, url.path(), Some(Node::new(if is_cold { br#"{"temperature":0}"# } else { b"{}" })));
    } else if !body.is_empty() {
        let parsed = with_json(&secrets.mask_request(body), |json| {
            policy = Policy::of(method, url.path(), Some(json));
            text.reserve(json.as_bytes().len() + 512);
            text.extend_from_slice(br#""body":"#);
            body::scrub(json, &mut secrets, &mut text);
            text.push(b',');
        });
        envelope.bytes = parsed.is_err().then(|| Opaque::of(body));
    }
    if policy == Policy::Secret {
        (envelope.bytes, envelope.parts) = (None, None);
        text.truncate(1);
    }
    let rest = canonid::content_json(&envelope).expect("maps of strings, far below the limits");
    text.extend_from_slice(&rest.as_bytes()[1..]);

    let mut found = vec![false; ignore.paths.len()];
    if !found.is_empty() {
        let whole = std::mem::take(&mut text);
        Node::new(&whole).without(&ignore.paths, &mut found, &mut text);
    }
    let text = String::from_utf8(text).expect("canonical text is UTF-8");
    let request = Request { kind: Kind::Http, name: base.name(method.as_str(), url.path()), text };
    // Only now, since these are struck out of the answer and not of the body.
    base.add_echoes(url.path(), &mut secrets);
    secrets.suspect(url.username());
    Keyed { request, policy, ignored: found.chunks(2).map(|pair| pair.contains(&true)).collect(), secrets }
}

fn keyed_headers<'a>(headers: &'a HeaderMap, ignored: &[String], secrets: &mut Secrets) -> BTreeMap<&'a str, String> {
    let mut keyed = BTreeMap::new();
    for name in headers.keys().map(|name| name.as_str()) {
        let values = || headers.get_all(name).iter().map(|value| value.as_bytes());
        let joined = || values().collect::<Vec<_>>().join(&b", "[..]);
        let text = match headers::role(name) {
            Role::Credential => {
                values().for_each(|value| secrets.add(value));
                continue;
            }
            Role::Volatile => continue,
            _ if ignored.iter().any(|ignored| ignored == name) => continue,
            Role::Readable => String::from_utf8(joined()).unwrap_or_else(|error| fingerprint(error.as_bytes())),
            Role::Unknown => fingerprint(&joined()),
        };
        keyed.insert(name, text);
    }
    keyed
}

/// Values stay percent-encoded, since decoding could merge two of them.
fn keyed_query(query: &str, secrets: &mut Secrets) -> BTreeMap<String, Vec<Option<String>>> {
    let mut keyed = BTreeMap::<String, Vec<_>>::new();
    for pair in query.split('&') {
        let Some((plain_name, plain_value)) = form_urlencoded::parse(pair.as_bytes()).next() else { continue };
        let (name, value) = pair.split_once('=').map_or((pair, None), |(name, value)| (name, Some(value)));
        if plain_name.eq_ignore_ascii_case("key") || is_credential(&plain_name) {
            secrets.add(plain_value.as_bytes());
            secrets.add(value.unwrap_or_default().as_bytes());
        } else {
            let keep = |value: &str| {
                if READABLE_PARAMETERS.contains(&name) { value.into() } else { fingerprint(value.as_bytes()) }
            };
            keyed.entry(name.into()).or_default().push(value.map(keep));
        }
    }
    keyed
}
