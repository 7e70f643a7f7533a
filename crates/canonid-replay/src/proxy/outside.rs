//! Reaching servers as the program would have: through the user's own proxy, and with their roots.

use std::{
    any::Any,
    error::Error,
    io,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use hyper::{Uri, header::HeaderValue};
use hyper_util::{
    client::{
        legacy::connect::proxy::{SocksV4, SocksV5, Tunnel},
        proxy::matcher::{Intercept, Matcher},
    },
    rt::TokioIo,
};
use reqwest::{Client, Url, redirect};
use rustls::ClientConfig;
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time,
};
use tokio_rustls::TlsConnector;
use tower_service::Service;

use super::{
    hosts::Address,
    trust::{self, Roots},
};
use crate::api;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

pub(super) trait Duplex: Any + AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: Any + AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub(super) type Stream = Box<dyn Duplex>;

/// The user's own proxy settings.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Proxies {
    pub http: Option<String>,
    pub https: Option<String>,
    exceptions: String,
}

impl Proxies {
    pub fn from_environment() -> Self {
        let value = |name: &str| api::variable(name).or_else(|| api::variable(&name.to_uppercase()));
        let [http, https] = ["http_proxy", "https_proxy"].map(|name| value(name).or_else(|| value("all_proxy")));
        Self { http, https, exceptions: value("no_proxy").unwrap_or_default() }
    }

    fn choose(&self, address: &Address, is_tls: bool) -> Option<Intercept> {
        let proxy = if is_tls { &self.https } else { &self.http }.as_ref().filter(|_| !address.is_loopback())?;
        // Python's clients also take `host:port` and `*.domain`.
        let port = format!(":{}", address.port);
        let entries = self.exceptions.split(',').map(str::trim);
        let entries = entries.map(|entry| entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches("*."));
        let matcher = Matcher::builder().all(proxy).no(Vec::from_iter(entries).join(",")).build_lossy();
        matcher.intercept(&format!("http://{address}").parse().ok()?)
    }
}

pub(super) struct Outside {
    pub proxies: Proxies,
    /// For the requests that are recorded.
    pub client: Client,
    tls: Arc<ClientConfig>,
}

impl Outside {
    pub fn new(proxies: Proxies, roots: Roots) -> io::Result<Self> {
        let (tls, chosen) = (trust::client(roots)?, proxies.clone());
        let proxy = reqwest::Proxy::custom(move |url| {
            let proxy = chosen.choose(&Address::of(url), url.scheme() == "https")?;
            let written = if url.scheme() == "https" { &chosen.https } else { &chosen.http };
            // As it is written, it has its login.
            let written = written.as_deref().filter(|text| text.contains("://")).map(str::to_owned);
            Url::parse(&written.unwrap_or_else(|| proxy.uri().to_string())).ok()
        });
        let builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(CONNECT_LIMIT).proxy(proxy);
        let client = builder.tls_backend_preconfigured(tls.clone()).build().map_err(io::Error::other)?;
        Ok(Self { proxies, client, tls: tls.into() })
    }

    /// A connection on which bytes reach the server as they are. `is_tls` chooses the user's proxy.
    pub async fn tunnel(&self, address: &Address, is_tls: bool) -> io::Result<Stream> {
        let dialer = Dialer(self.tls.clone());
        let Some(proxy) = self.proxies.choose(address, is_tls) else { return dial(address).await };
        let (via, target) =
            (proxy.uri().clone(), Uri::try_from(format!("http://{address}")).map_err(io::Error::other)?);
        let stream = match via.scheme_str().unwrap_or_default() {
            scheme @ ("socks4" | "socks4a") => SocksV4::new(via.clone(), dialer)
                .local_dns(scheme == "socks4")
                .call(target)
                .await
                .map_err(io::Error::other),
            "socks5" | "socks5h" => {
                let mut socks = SocksV5::new(via, dialer);
                if let Some((user, password)) = proxy.raw_auth() {
                    socks = socks.with_auth(user.into(), password.into());
                }
                socks.call(target).await.map_err(io::Error::other)
            }
            _ => {
                let mut tunnel = Tunnel::new(via, dialer);
                if let Some(login) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                tunnel.call(target).await.map_err(io::Error::other)
            }
        };
        Ok(stream?.into_inner())
    }

    /// A connection for HTTP requests, and whom it reaches.
    pub async fn connect(&self, address: &Address, is_tls: bool) -> io::Result<(Stream, Peer)> {
        match self.proxies.choose(address, is_tls) {
            Some(proxy) if !is_tls && matches!(proxy.uri().scheme_str(), Some("http" | "https")) => {
                let stream = Dialer(self.tls.clone()).call(proxy.uri().clone()).await?.into_inner();
                Ok((stream, Peer::Proxy { login: proxy.basic_auth().cloned() }))
            }
            _ if is_tls => {
                Ok((secure(self.tls.clone(), address, self.tunnel(address, true).await?).await?, Peer::Server))
            }
            _ => Ok((self.tunnel(address, false).await?, Peer::Server)),
        }
    }
}

pub(super) enum Peer {
    Server,
    Proxy { login: Option<HeaderValue> },
}

async fn dial(address: &Address) -> io::Result<Stream> {
    let stream = time::timeout(CONNECT_LIMIT, TcpStream::connect((address.bare_host(), address.port))).await??;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}

async fn secure(tls: Arc<ClientConfig>, address: &Address, stream: Stream) -> io::Result<Stream> {
    let name = address.bare_host().to_owned().try_into().map_err(io::Error::other)?;
    Ok(Box::new(TlsConnector::from(tls).connect(name, stream).await?))
}

/// Connects to the user's proxy.
#[derive(Clone)]
struct Dialer(Arc<ClientConfig>);

impl Service<Uri> for Dialer {
    type Response = TokioIo<Stream>;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Self::Response>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, proxy: Uri) -> Self::Future {
        let (tls, usual_port) = match proxy.scheme_str() {
            Some("https") => (Some(self.0.clone()), 443),
            Some("http") => (None, 80),
            _ => (None, 1080),
        };
        let address = Address::new(proxy.host().unwrap_or_default(), proxy.port_u16().unwrap_or(usual_port));
        async move {
            let stream = dial(&address).await?;
            Ok(TokioIo::new(if let Some(tls) = tls { secure(tls, &address, stream).await? } else { stream }))
        }
        .boxed()
    }
}

/// An error and its causes, without the URL.
pub(super) fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    std::iter::successors(error.source(), |&cause| cause.source())
        .fold(error.to_string(), |text, cause| format!("{text}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_exceptions_go_around_their_proxy() {
        let cases = [
            ("", "api.corp.test", true),
            ("", "localhost", false),
            ("*", "api.corp.test", false),
            ("*", "10.1.2.3", false),
            ("other.test, corp.test", "api.corp.test", false),
            (".corp.test", "api.corp.test", false),
            ("*.corp.test", "api.corp.test", false),
            ("orp.test", "api.corp.test", true),
            ("api.corp.test:8443", "api.corp.test", false),
            ("api.corp.test:80", "api.corp.test", true),
            ("10.0.0.0/8", "10.1.2.3", false),
            ("10.0.0.0/8", "11.1.2.3", true),
        ];
        for (exceptions, host, is_proxied) in cases {
            let https = Some("http://proxy.test:3128".into());
            let proxies = Proxies { http: None, https, exceptions: exceptions.into() };
            assert_eq!(proxies.choose(&Address::new(host, 8443), true).is_some(), is_proxied, "{exceptions} {host}");
        }
    }
}
