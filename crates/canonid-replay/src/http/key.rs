//! The request key: everything that can change an answer, and no credential.

use std::{cell::Cell, collections::BTreeMap};

use bytes::Bytes;
use canonid::{Id, Node, Path, Segment};
use hyper::{HeaderMap, Method, header::CONTENT_TYPE, http::uri::Authority};
use reqwest::Url;
use serde::Serialize;

use super::{
    Policy,
    base::Base,
    body::{self, Opaque, Part},
    headers::{self, Role},
    inspect::{Conclusion, Inspector},
    with_json,
};
use crate::{
    Answer, Kind, Request,
    api::{self, Endpoint},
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
    /// None for a request that is no model call.
    pub(crate) endpoint: Option<&'static Endpoint>,
    /// The model that its body names.
    pub(crate) model: Option<String>,
    /// A login, which is no part of what a program does and is never logged.
    pub(crate) is_token_exchange: bool,
    /// Whether the first rules may have given it another key.
    has_former_key: bool,
}

impl Keyed {
    pub(crate) fn inspector(&self) -> Inspector {
        Inspector::new(self.endpoint, self.policy)
    }

    pub(crate) fn judge(&self, answer: &Answer) -> Conclusion {
        Conclusion::marked(answer).unwrap_or_else(|| self.inspector().conclude(answer))
    }
}

/// The rules for keys. The first ones kept a few things that are now left out or hidden, and stores
/// still hold recordings under those keys.
#[derive(Default)]
pub(super) struct Rules {
    are_first: bool,
    have_mattered: Cell<bool>,
}

impl Rules {
    /// To be asked only where the two differ for this request.
    pub fn are_current(&self) -> bool {
        self.have_mattered.set(true);
        !self.are_first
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
    Sent { base: &Base::default(), is_model_api: true, method, url, headers, body, ignore }.keyed()
}

/// A request on its way to a server.
pub(crate) struct Sent<'a> {
    /// The upstream's base URL that it lies under.
    pub base: &'a Base,
    /// Whether the server is known to be a model API. On any other, a path such as `/responses` proves nothing.
    pub is_model_api: bool,
    pub method: &'a Method,
    pub url: &'a Url,
    pub headers: &'a HeaderMap,
    pub body: &'a Bytes,
    pub ignore: &'a Ignore,
}

impl Sent<'_> {
    pub fn keyed(&self) -> Keyed {
        key_by(self, &Rules::default())
    }

    /// Its key by the first rules, if that may be another.
    pub fn former_key(&self, keyed: &Keyed) -> Option<Id> {
        keyed.has_former_key.then(|| key_by(self, &Rules { are_first: true, ..Rules::default() }).request.key())
    }

    fn is_token_exchange(&self) -> bool {
        let is_login_host = api::all(|api| api.login_hosts).any(|host| Some(host) == self.url.host_str());
        let endings = ["/oauth/token", "/oauth2/token", "/oauth2/v2.0/token"];
        endings.iter().any(|ending| self.url.path().ends_with(ending)) || (is_login_host && self.url.path() == "/token")
    }
}

fn key_by(sent: &Sent, rules: &Rules) -> Keyed {
    let &Sent { base, method, url, headers, body, ignore, .. } = sent;
    let found = Endpoint::find(method.as_str(), url.path());
    let extended = found.and_then(|(_, prefix)| base.extended(url, prefix)).filter(|_| rules.are_current());
    let base = extended.as_ref().unwrap_or(base);
    let mut secrets = Secrets::default();
    secrets.add(url.password().unwrap_or(url.username()).as_bytes());
    let mut envelope = Envelope {
        bytes: None,
        headers: keyed_headers(sent, rules, &mut secrets),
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

    let read = |body: Option<Node>| found.map(|(endpoint, _)| (endpoint, Policy::of_call(endpoint, body)));
    let (mut text, mut call) = (b"{".to_vec(), read(None));
    if let Some(parts) = &envelope.parts {
        envelope.headers.entry("content-type").and_modify(|value| *value = "multipart/form-data".into());
        let is_zero = |part: &Part| matches!(part, Part::Field(text) if text.parse() == Ok(0.0));
        let is_cold = parts.get("temperature").is_some_and(|values| values.iter().all(is_zero));
        call = read(Some(Node::new(if is_cold { br#"{"temperature":0}"# } else { b"{}" })));
    } else if !body.is_empty() {
        let parsed = with_json(&secrets.mask_request(body), |json| {
            call = read(Some(json));
            text.reserve(json.as_bytes().len() + 512);
            text.extend_from_slice(br#""body":"#);
            body::scrub(json, rules, &mut secrets, &mut text);
            text.push(b',');
        });
        envelope.bytes = parsed.is_err().then(|| Opaque::of(body));
    }
    let (endpoint, policy, model) = match call {
        Some((endpoint, (policy, model))) if sent.is_model_api || endpoint.is_unmistakable || model.is_some() => {
            (Some(endpoint), policy, model)
        }
        _ if sent.is_token_exchange() => (None, Policy::Secret, None),
        _ => (None, Policy::of_path(url.path()), None),
    };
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
    let ignored = found.chunks(2).map(|pair| pair.contains(&true)).collect();
    let (is_token_exchange, has_former_key) = (sent.is_token_exchange(), rules.have_mattered.get());
    Keyed { request, policy, ignored, secrets, endpoint, model, is_token_exchange, has_former_key }
}

fn keyed_headers<'a>(sent: &Sent<'a>, rules: &Rules, secrets: &mut Secrets) -> BTreeMap<&'a str, String> {
    let (headers, ignored, mut keyed) = (sent.headers, &sent.ignore.headers, BTreeMap::new());
    for name in headers.keys().map(|name| name.as_str()) {
        let values = || headers.get_all(name).iter().map(|value| value.as_bytes());
        let joined = || values().collect::<Vec<_>>().join(&b", "[..]);
        let text = match headers::role(name) {
            Role::Credential => {
                values().for_each(|value| secrets.add(value));
                continue;
            }
            _ if ignored.iter().any(|ignored| ignored == name) => continue,
            // A gateway may choose the model by it.
            Role::Volatile if name == "host" && !names_host(&joined(), sent.url) => Some(fingerprint(&joined())),
            Role::Volatile => continue,
            Role::Readable => match String::from_utf8(joined()) {
                Ok(text) => headers::without_login(name, text, rules),
                Err(error) => Some(fingerprint(error.as_bytes())),
            },
            Role::Unknown if headers::is_incidental(name, rules) => continue,
            Role::Unknown => Some(fingerprint(&joined())),
        };
        keyed.extend(text.map(|text| (name, text)));
    }
    keyed
}

fn names_host(header: &[u8], url: &Url) -> bool {
    Authority::try_from(header).is_ok_and(|it| it.host().eq_ignore_ascii_case(url.host_str().unwrap_or_default()))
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
