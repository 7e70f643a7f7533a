//! Keeping what may be a secret in an upstream's base URL out of the store. Nothing tells a token
//! from a deployment's name, so either stays in the key, as a fingerprint.

use std::collections::BTreeMap;

use canonid::Node;
use reqwest::Url;
use serde_json::{Value, json};

use super::{has, key::READABLE_PARAMETERS};
use crate::{
    Call, Request, Result, Store,
    secrets::{Secrets, fingerprint},
    store::Column,
};

#[derive(Default)]
pub(crate) struct Base {
    origin: String,
    /// Without a slash at its end.
    path: String,
    /// The query's parameters, as they are written.
    parameters: Vec<String>,
}

/// A short lower-case word such as `openai`, or a version such as `v1beta`.
fn is_plain(piece: &str) -> bool {
    let is_version = piece.len() <= 8 && matches!(piece.as_bytes(), [b'v', b'0'..=b'9', ..]);
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'-' | b'_') || (is_version && byte.is_ascii_digit());
    piece.len() < Secrets::UNMISTAKABLE && piece.bytes().all(is_allowed)
}

impl Base {
    pub fn of(url: &Url) -> Self {
        Self {
            origin: url.origin().ascii_serialization(),
            path: url.path().trim_end_matches('/').into(),
            parameters: url.query().into_iter().flat_map(|query| query.split('&')).map(Into::into).collect(),
        }
    }

    /// The longest of these bases that a path under this one lies under, so that a URL has one key
    /// through whichever upstream it comes.
    pub fn narrowed<'a>(&'a self, path: &str, bases: impl Iterator<Item = &'a Self>) -> &'a Self {
        let is_alike = |other: &&Self| (&other.origin, &other.parameters) == (&self.origin, &self.parameters);
        let above = bases.filter(is_alike).filter(|other| is_under(path, &other.path));
        above.max_by_key(|other| other.path.len()).unwrap_or(self)
    }

    fn hidden_segments(&self) -> impl Iterator<Item = &str> {
        self.path.split('/').filter(|segment| !is_plain(segment))
    }

    /// Parameters without a value, as in `?TOKEN`.
    fn hidden_names(&self) -> impl Iterator<Item = &str> {
        let unpadded = self.parameters.iter().map(|parameter| parameter.trim_end_matches('='));
        unpadded.filter(|name| !name.contains('=') && !is_plain(name))
    }

    /// A path under this base as the key has it.
    pub fn keyed_path(&self, path: &str) -> String {
        self.hide_path(path, |segment| fingerprint(segment.as_bytes()))
    }

    /// A request's label.
    pub fn name(&self, method: &str, path: &str) -> String {
        format!("{method} {}", self.hide_path(path, |_| "*".into()))
    }

    fn hide_path(&self, path: &str, hide: fn(&str) -> String) -> String {
        let segments = self.path.split('/').map(|it| if is_plain(it) { it.into() } else { hide(it) });
        segments.collect::<Vec<_>>().join("/") + &path[self.path.len()..]
    }

    pub fn hide_query<V>(&self, query: &mut BTreeMap<String, V>) {
        for name in self.hidden_names() {
            if let Some(values) = query.remove(name) {
                query.insert(fingerprint(name.as_bytes()), values);
            }
        }
    }

    /// Adds the forms in which an answer may repeat what is hidden. A segment may be a model's
    /// name, so a recording loses it only as part of the URL.
    pub fn add_echoes(&self, path: &str, secrets: &mut Secrets) {
        if self.hidden_segments().next().is_some() {
            secrets.add_whole(&format!("{}{}", self.origin, self.path));
            secrets.add_whole(path);
        }
        self.hidden_segments().for_each(|segment| secrets.suspect(segment));
        self.hidden_names().for_each(|name| secrets.add(name.as_bytes()));
        for parameter in &self.parameters {
            if let Some((_, value)) = parameter.split_once('=').filter(|it| !READABLE_PARAMETERS.contains(&it.0)) {
                if value.len() >= Secrets::UNMISTAKABLE {
                    secrets.add_whole(parameter);
                }
                secrets.suspect(value);
            }
        }
    }

    /// Brings up to date the calls in which an earlier release kept these bases in clear.
    pub fn hide_in(store: &Store, mut bases: Vec<&Self>) -> Result<()> {
        // One base may lie under another.
        bases.sort_by_key(|base| std::cmp::Reverse(base.path.len()));
        for base in bases {
            let in_path = base.hidden_segments().next().map(|_| (Column::Name, &*base.path));
            if let Some((column, text)) = in_path.or(base.hidden_names().next().map(|name| (Column::Request, name))) {
                store.rewrite(column, text, |call, is_recording| base.hide_call(call, is_recording))?;
            }
        }
        Ok(())
    }

    fn hide_call(&self, mut call: Call, is_recording: bool) -> Option<Call> {
        let node = call.request.node();
        let [method, path] = ["method", "path"].map(|name| node.get(name).and_then(Node::as_str));
        let (method, path) = (method?, path?);
        if !has(node, "upstream", &self.origin) || !is_under(&path, &self.path) {
            return None;
        }
        let mut query: BTreeMap<String, Value> = serde_json::from_slice(node.get("query")?.as_bytes()).ok()?;
        self.hide_query(&mut query);
        let (query, keyed_path) = (canonid::content_json(&query).ok()?, json!(self.keyed_path(&path)));
        let members = node.members().map(|(name, value)| match name.as_str().as_deref() {
            Some("path") => format!("{name}:{keyed_path}"),
            Some("query") => format!("{name}:{query}"),
            _ => format!("{name}:{value}"),
        });
        let text = format!("{{{}}}", members.collect::<Vec<_>>().join(","));
        let request = Request { kind: call.request.kind, name: self.name(&method, &path), text };
        let mut secrets = Secrets::default();
        self.add_echoes(&path, &mut secrets);
        secrets.mask_answer(&mut call.answer, is_recording);
        Some(Call { key: request.key(), request, ..call }).filter(|hidden| hidden.key != call.key)
    }
}

/// Whether a path is `base`, or goes on from it after a slash.
pub(crate) fn is_under(path: &str, base: &str) -> bool {
    path.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
