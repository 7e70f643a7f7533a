//! Keeping what may be a secret in an upstream's base URL out of the store. Nothing tells a token
//! from a deployment's name, so either stays in the key, as a fingerprint.

use std::collections::BTreeMap;

use reqwest::Url;

use super::key::READABLE_PARAMETERS;
use crate::secrets::{Secrets, fingerprint};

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

    /// How much of a URL this base accounts for, if the URL lies under it.
    pub fn cover(&self, url: &Url) -> Option<usize> {
        let is_sent = |parameter: &String| url.query().unwrap_or_default().split('&').any(|sent| sent == parameter);
        let is_above = is_under(url.path(), &self.path)
            && self.parameters.iter().all(is_sent)
            && url.origin().ascii_serialization() == self.origin;
        is_above.then(|| self.path.len() + self.parameters.len())
    }

    /// The base with this longer path. What comes before a model call's own path is some client's
    /// base URL, even if the proxy was not told of it.
    pub fn extended(&self, url: &Url, path: &str) -> Option<Self> {
        let added = path.get(self.path.len()..)?;
        let origin = || url.origin().ascii_serialization();
        (!added.split('/').all(is_plain)).then(|| Self {
            origin: origin(),
            path: path.into(),
            parameters: self.parameters.clone(),
        })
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
}

/// Whether a path is `base`, or goes on from it after a slash.
pub(crate) fn is_under(path: &str, base: &str) -> bool {
    path.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
