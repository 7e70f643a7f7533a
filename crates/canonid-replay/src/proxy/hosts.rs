//! Servers, and the patterns that name them.

use std::{
    fmt,
    net::{IpAddr, SocketAddr, ToSocketAddrs},
    str::FromStr,
};

use hyper::http::uri::Authority;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use crate::{Error, api};

/// `HOST` or `HOST:PORT`, where `*` stands for any text. All names of loopback are one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Host {
    name: String,
    pub(super) port: Option<u16>,
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_whole = |it: &Authority| !it.host().is_empty() && (it.port().is_some() || it.host() == text);
        // The text is not shown, since a URL may hold a credential.
        let authority = text.parse().ok().filter(|it| is_whole(it) && !text.contains(['@', ',']));
        let authority =
            authority.ok_or_else(|| Error::Invalid("a host is one HOST or HOST:PORT, and not a URL".into()))?;
        Ok(Self { name: normal(authority.host()), port: authority.port_u16() })
    }
}

impl Host {
    /// This may wait for a name server.
    pub(super) fn resolves_to(&self, remote: SocketAddr) -> bool {
        let found = || (&*self.name, self.port.unwrap_or(remote.port())).to_socket_addrs();
        !self.name.contains('*') && found().is_ok_and(|mut found| found.any(|address| address == remote))
    }

    pub(super) fn names(&self, address: &Address) -> bool {
        let is_same = api::fits(&self.name, &address.host) || (is_loopback(&self.name) && address.is_loopback());
        is_same && self.port.is_none_or(|port| port == address.port)
    }
}

/// Where a connection goes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Address {
    /// In lower case, and with brackets if it is IPv6.
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn new(host: &str, port: u16) -> Self {
        Self { host: normal(host), port }
    }

    /// A socket's IPv6 address has no brackets.
    pub fn of_socket(host: &str, port: u16) -> Self {
        if host.contains(':') { Self::new(&format!("[{host}]"), port) } else { Self::new(host, port) }
    }

    pub fn of(url: &Url) -> Self {
        Self::new(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
    }

    pub fn bare_host(&self) -> &str {
        self.host.trim_matches(['[', ']'])
    }

    pub fn is_loopback(&self) -> bool {
        is_loopback(&self.host)
    }

    pub fn is_among(&self, mut patterns: impl Iterator<Item = &'static str>) -> bool {
        patterns.any(|pattern| api::fits(pattern, &self.host))
    }
}

impl From<Address> for Host {
    fn from(Address { host, port }: Address) -> Self {
        Self { name: host, port: Some(port) }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn normal(host: &str) -> String {
    host.trim_end_matches('.').to_ascii_lowercase()
}

fn is_loopback(host: &str) -> bool {
    let is_own = |address: IpAddr| address.to_canonical().is_loopback() || address.is_unspecified();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(is_own)
}
