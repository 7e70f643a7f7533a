//! Passing on an HTTP request that is not the run's, and its answer, as they are.

use std::io;

use http_body_util::BodyExt;
use hyper::{
    Request, StatusCode,
    client::conn::http1::{Builder, SendRequest},
    header::PROXY_AUTHORIZATION,
    upgrade,
};
use hyper_util::rt::TokioIo;

use super::{
    gate::Connection,
    join::{join, released},
    outside::{Outside, Peer},
    reply::{Body, Reply},
    route::Origin,
};
use crate::store::lock;

/// A connection to a server, which lasts as long as the client keeps its own and stays with that server.
pub(super) struct Onward {
    origin: Origin,
    peer: Peer,
    sender: SendRequest<Body>,
}

impl Onward {
    async fn open(outside: &Outside, origin: Origin) -> io::Result<Self> {
        let (stream, peer) = outside.connect(&origin.address, origin.is_tls).await?;
        let handshake = Builder::new().preserve_header_case(true).handshake(TokioIo::new(stream));
        let (sender, connection) = handshake.await.map_err(io::Error::other)?;
        tokio::spawn(connection.with_upgrades());
        Ok(Self { origin, peer, sender })
    }

    async fn if_ready(mut self) -> Option<Self> {
        self.sender.ready().await.ok().map(|()| self)
    }
}

pub(super) async fn relay(
    connection: &Connection,
    outside: &Outside,
    origin: Origin,
    mut request: Request<Body>,
) -> io::Result<Reply> {
    let kept = lock(&connection.onward).take().filter(|onward| onward.origin == origin);
    let kept = if let Some(onward) = kept { onward.if_ready().await } else { None };
    let mut onward = if let Some(onward) = kept { onward } else { Onward::open(outside, origin).await? };

    let mut target = request.uri().path_and_query().map_or("/", |path| path.as_str()).to_owned();
    request.headers_mut().remove(PROXY_AUTHORIZATION);
    request.headers_mut().remove("proxy-connection");
    if let Peer::Proxy { login } = &onward.peer {
        target = format!("http://{}{target}", onward.origin.address.to_string().trim_end_matches(":80"));
        request.headers_mut().extend(login.clone().map(|login| (PROXY_AUTHORIZATION, login)));
    }
    *request.uri_mut() = target.try_into().map_err(io::Error::other)?;

    let client = upgrade::on(&mut request);
    let mut response = onward.sender.send_request(request).await.map_err(io::Error::other)?;
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let server = upgrade::on(&mut response);
        connection.then(async {
            if let Ok((client, server)) = tokio::try_join!(client, server) {
                join(released(client), released(server)).await;
            }
        });
    } else {
        *lock(&connection.onward) = Some(onward);
    }
    Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}
