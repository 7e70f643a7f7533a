//! What is known of each model API. To add one, write its file and name it in [`APIS`].

mod anthropic;
mod azure;
mod bedrock;
mod gemini;
mod ollama;
mod openai;

use canonid::Node;
use serde_json::{Map, Value};

use crate::{
    Answer, Request,
    compare::stream::Assembly,
    http::{Policy, inspect::Reading},
    stub::Question,
};

pub(crate) const APIS: [&Api; 6] =
    [&openai::API, &azure::API, &anthropic::API, &gemini::API, &bedrock::API, &ollama::API];

/// One API. In hosts, paths and headers, `*` stands for any text.
pub(crate) struct Api {
    /// Their TLS is read.
    pub hosts: &'static [&'static str],
    /// They only exchange a login for a token, at `/token`.
    pub login_hosts: &'static [&'static str],
    /// They hold a base URL, and are pointed at the proxy if they are set.
    pub variables: &'static [&'static str],
    /// They hold a base URL that must stay as it is.
    pub fixed_variables: &'static [&'static str],
    /// The variable that its SDK needs an API key in, unless it has another way to log in.
    pub missing_key: fn() -> Option<&'static str>,
    pub endpoints: &'static [Endpoint],
    /// What one top-level member of a request says about reusing the answer.
    pub policy: fn(&str, Node) -> Option<Policy>,
    /// Members of a request's settings that are left out of its key.
    pub credentials: &'static [&'static str],
    /// Headers that vary between identical requests.
    pub volatile_headers: &'static [&'static str],
    /// Headers, each with an item of its list that only tells how the client logged in.
    pub login_flags: &'static [(&'static str, &'static str)],
    /// Paths that vary between equal answers. Only places that the API defines, so that an `id` in
    /// a tool's input still counts.
    pub volatile_paths: &'static [&'static str],
    /// Adds a named event to the answer that its stream builds up, or hands it back if it is not this API's.
    pub assemble: fn(&mut Assembly, &str, Event) -> Option<Event>,
    /// What to do about a failure that a stored answer may have caused.
    pub remedy: fn(&Request, &Answer) -> Option<&'static str>,
}

pub(crate) type Event = Map<String, Value>;

impl Api {
    const NOTHING: Self = Self {
        hosts: &[],
        login_hosts: &[],
        variables: &[],
        fixed_variables: &[],
        missing_key: || None,
        endpoints: &[],
        policy: |_, _| None,
        credentials: &[],
        volatile_headers: &[],
        login_flags: &[],
        volatile_paths: &[],
        assemble: |_, _, event| Some(event),
        remedy: |_, _| None,
    };
}

/// One kind of model call, which is a POST.
pub(crate) struct Endpoint {
    /// How its path ends.
    pub path: &'static str,
    /// Whether no other kind of server has such a path.
    pub is_unmistakable: bool,
    /// Its policy, unless the request says otherwise.
    pub policy: Policy,
    /// Whether an answer may be a sound or a plain text in place of JSON.
    pub may_be_raw: bool,
    /// Reads a whole answer, or one event of a stream.
    pub read: fn(&mut Reading, Node),
    pub stub: Option<Stub>,
}

type Stub = fn(&Question) -> Result<Answer, String>;

impl Endpoint {
    const fn new(path: &'static str, policy: Policy, read: fn(&mut Reading, Node)) -> Self {
        Self { path, is_unmistakable: false, policy, may_be_raw: false, read, stub: None }
    }

    const fn unmistakable(self) -> Self {
        Self { is_unmistakable: true, ..self }
    }

    const fn raw(self) -> Self {
        Self { may_be_raw: true, ..self }
    }

    const fn stub(self, stub: Stub) -> Self {
        Self { stub: Some(stub), ..self }
    }

    /// The endpoint that a path ends in, and the part of the path before it.
    pub fn find<'a>(method: &str, path: &'a str) -> Option<(&'static Self, &'a str)> {
        let path = Some(path.trim_end_matches('/')).filter(|_| method == "POST")?;
        let prefix = |endpoint: &Self| {
            endpoint.path[1..].rsplit('/').try_fold(path, |rest, pattern| {
                rest.rsplit_once('/').filter(|(_, segment)| fits(pattern, segment)).map(|(before, _)| before)
            })
        };
        let found = APIS.iter().flat_map(|api| api.endpoints).filter_map(|it| Some((it, prefix(it)?)));
        found.max_by_key(|(endpoint, _)| endpoint.path.len())
    }
}

/// The entries of one list, from every API.
pub(crate) fn all<T: Copy + 'static>(list: fn(&'static Api) -> &'static [T]) -> impl Iterator<Item = T> {
    APIS.into_iter().flat_map(list).copied()
}

/// Whether a text fits a pattern in which `*` stands for any text.
pub(crate) fn fits(pattern: &str, text: &str) -> bool {
    let Some((first, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(first).and_then(|text| text.strip_suffix(last));
    inside.and_then(|text| middle.split('*').try_fold(text, |text, piece| Some(text.split_once(piece)?.1))).is_some()
}

/// A variable's value, unless it is unset or blank.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// `key`, unless it or one of the other ways to log in is set.
fn unless_set(key: &'static str, others: &[&str]) -> Option<&'static str> {
    others.iter().chain([&key]).all(|name| variable(name).is_none()).then_some(key)
}

/// A generation at temperature 0 has one answer.
fn by_temperature(temperature: Option<Node>) -> Option<Policy> {
    (temperature?.as_f64()? == 0.0).then_some(Policy::OneAnswer)
}
