//! The servers that the proxy may forward to.

use std::{env, error::Error as _, net::IpAddr, time::Duration};

use canonid::Quoted;
use reqwest::{Client, Url, redirect};

use crate::{
    Error, Result,
    http::base::{Base, is_under},
};

/// Each SDK's variable, its default, and the variable that holds its key.
pub(super) const VENDORS: [(&str, &str, &str); 2] = [
    ("OPENAI_BASE_URL", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ("ANTHROPIC_BASE_URL", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
];
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Upstream {
    pub variable: String,
    pub base_url: Url,
    pub base: Base,
    /// An error here matters only once a request needs it. Modes that never call out have none.
    pub client: Result<Client, String>,
}

/// The variables and base URLs of the named upstreams, and of the vendors' unless they are among them.
pub(super) fn base_urls(named: &[(String, String)]) -> Result<Vec<(String, Url)>> {
    let from_environment = VENDORS.map(|(variable, default, _)| {
        let url = env::var(variable).ok().filter(|url| !url.trim().is_empty());
        (variable.to_owned(), url.unwrap_or_else(|| default.into()))
    });
    let mut urls = Vec::<(String, Url)>::new();
    for (variable, url) in named.iter().rev().chain(&from_environment) {
        if urls.iter().all(|(earlier, _)| earlier != variable) {
            urls.insert(0, (variable.clone(), parse(variable, url)?));
        }
    }
    Ok(urls)
}

pub(super) fn is_name(variable: &str) -> bool {
    variable.starts_with(|first: char| !first.is_ascii_digit())
        && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub(super) fn parse(variable: &str, url: &str) -> Result<Url> {
    // Neither is shown unless it is a name, since a URL may hold a credential.
    if !is_name(variable) {
        return Err(Error::Invalid("an upstream is VARIABLE=URL, with letters, digits and _ in the name".into()));
    }
    Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::Invalid(format!("the upstream {} must be an http:// or https:// URL", Quoted::short(variable)))
    })
}

impl Upstream {
    pub fn new(variable: String, base_url: Url, calls_out: bool) -> Self {
        let client =
            if calls_out { client(&base_url).map_err(describe) } else { Err("this mode makes no calls".into()) };
        Self { variable, base: Base::of(&base_url), base_url, client }
    }

    /// The URL for a path under the base, unless the path climbs out of it.
    pub fn url(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let (mut url, base) = (self.base_url.clone(), self.base_url.path().trim_end_matches('/'));
        url.set_path(&format!("{base}{path}"));
        let queries: Vec<_> = self.base_url.query().into_iter().chain(query).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        is_under(url.path(), base).then_some(url)
    }
}

pub(super) fn client(base: &Url) -> reqwest::Result<Client> {
    // This fails only if the program has chosen a provider already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no large C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_LIMIT);
    let host = base.host_str().unwrap_or_default().trim_matches(['[', ']']);
    if host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback()) {
        builder = builder.no_proxy();
        if base.scheme() == "http" {
            // Loading the system's roots is most of the proxy's start-up time.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build()
}

/// An error and its causes, without the URL.
pub(super) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |&cause| cause.source())
        .fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}
