//! The base URLs that the proxy stands in for.

use canonid::Quoted;
use reqwest::Url;

use super::Variables;
use crate::{Error, Result, api, http::base::Base};

pub(super) struct Upstream {
    pub base_url: Url,
    pub base: Base,
    pub is_model_api: bool,
}

impl Upstream {
    pub fn new(variable: &str, base_url: Url) -> Self {
        let is_model_api = model_variables().any(|known| known == variable);
        Self { base: Base::of(&base_url), base_url, is_model_api }
    }

    /// The URL for a path on its server, with the base URL's login and query.
    pub fn url(&self, path: &str, query: Option<&str>) -> Url {
        let (mut url, base) = (self.base_url.clone(), self.base_url.path());
        // A client may add a slash to the one that the base URL ends in.
        let doubled = path.strip_prefix(base).filter(|_| base.ends_with('/')).and_then(|rest| rest.strip_prefix('/'));
        url.set_path(&doubled.map_or(path.into(), |rest| format!("{base}{rest}")));
        // Vercel's SDK adds the version only if it sees the vendor's own URL.
        if url.host_str() == Some("api.anthropic.com") && path == "/messages" {
            url.set_path("/v1/messages");
        }
        let queries: Vec<_> = self.base_url.query().into_iter().chain(query).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        url
    }
}

fn model_variables() -> impl Iterator<Item = &'static str> {
    api::all(|api| api.variables).chain(api::all(|api| api.fixed_variables))
}

/// The named upstreams, and the model APIs' variables that hold a URL. One that is unset stays so:
/// it would outrank the program's other ways of choosing a server.
pub(super) fn chosen(named: &[(String, String)]) -> Result<Variables> {
    named.iter().try_for_each(|(variable, url)| parse(variable, url).map(drop))?;
    let found = model_variables().filter_map(|variable| Some((variable.to_owned(), api::variable(variable)?)));
    let mut chosen = Variables::new();
    for (variable, url) in named.iter().rev().cloned().chain(found.filter(|(name, url)| parse(name, url).is_ok())) {
        if chosen.iter().all(|(earlier, _)| *earlier != variable) {
            chosen.push((variable, url));
        }
    }
    Ok(chosen)
}

pub(super) fn parse(variable: &str, url: &str) -> Result<Url> {
    let is_name = variable.starts_with(|first: char| !first.is_ascii_digit())
        && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // Neither is shown unless it is a name, since a URL may hold a credential.
    if !is_name {
        return Err(Error::Invalid("an upstream is VARIABLE=URL, with letters, digits and _ in the name".into()));
    }
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::Invalid(format!("the upstream {} must be an http:// or https:// URL", Quoted::short(variable)))
    })
}
