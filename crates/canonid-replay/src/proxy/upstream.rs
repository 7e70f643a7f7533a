//! The servers that the proxy may forward to.

use std::{env, error::Error as _, net::IpAddr, time::Duration};

use canonid::Quoted;
use reqwest::{Client, Url, redirect};

use crate::{Error, Result};

/// Each SDK's variable, its default, and the variable that holds its key.
pub(super) const VENDORS: [(&str, &str, &str); 2] = [
    ("OPENAI_BASE_URL", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    ("ANTHROPIC_BASE_URL", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
];
const CONNECT_LIMIT: Duration = Duration::from_secs(30);

pub(super) struct Upstream {
    pub variable: String,
    base: Url,
    /// An error here matters only once a request needs it. Modes that never call out have none.
    pub client: Result<Client, String>,
}

impl Upstream {
    /// The named upstreams, and the vendors' unless they are among them.
    pub fn all(named: &[(String, String)], calls_out: bool) -> Result<Vec<Self>> {
        let from_environment = VENDORS.map(|(variable, default, _)| {
            let url = env::var(variable).ok().filter(|url| !url.trim().is_empty());
            (variable.to_owned(), url.unwrap_or_else(|| default.into()))
        });
        let mut upstreams = Vec::<Self>::new();
        for (variable, url) in named.iter().rev().chain(&from_environment) {
            if upstreams.iter().all(|upstream| upstream.variable != *variable) {
                upstreams.insert(0, Self::new(variable, url, calls_out)?);
            }
        }
        Ok(upstreams)
    }

    fn new(variable: &str, url: &str, calls_out: bool) -> Result<Self> {
        let is_name = variable.starts_with(|first: char| !first.is_ascii_digit())
            && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        // Neither is shown unless it is a name, since a URL may hold a credential.
        if !is_name {
            return Err(Error::Invalid("an upstream is VARIABLE=URL, with letters, digits and _ in the name".into()));
        }
        let base = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::Invalid(format!("the upstream {} must be an http:// or https:// URL", Quoted::short(variable)))
        })?;
        let client = if calls_out { client(&base).map_err(describe) } else { Err("this mode makes no calls".into()) };
        Ok(Self { variable: variable.into(), base, client })
    }

    /// The URL for a path under the base, unless the path climbs out of it.
    pub fn url(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let (mut url, base) = (self.base.clone(), self.base.path().trim_end_matches('/'));
        url.set_path(&format!("{base}{path}"));
        let queries: Vec<_> = self.base.query().into_iter().chain(query).collect();
        url.set_query((!queries.is_empty()).then(|| queries.join("&")).as_deref());
        url.path().strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('/')).then_some(url)
    }
}

fn client(base: &Url) -> reqwest::Result<Client> {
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
