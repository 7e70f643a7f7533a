//! `CONNECT`: reading what the client sends through it, or joining the client to its server.

use std::{io, sync::Arc, time::Duration};

use hyper::{Request, Response, StatusCode, body::Incoming, upgrade};
use rustls::server::Acceptor;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time,
};
use tokio_rustls::TlsAcceptor;

use super::{
    gate::Connection,
    hosts::Address,
    join::{join, released, rewound},
    outside::Stream,
    reply::{self, Reply},
    route::Origin,
    session::Session,
};
use crate::store::lock;

/// In some protocols the server speaks first, so a silent client is joined to it after this long.
const SILENCE: Duration = Duration::from_millis(200);
/// How long a silent client is waited for if its server cannot be reached. It may want a recording.
const PATIENCE: Duration = Duration::from_secs(5);
const METHODS: [&[u8]; 7] = [b"GET ", b"HEAD ", b"POST ", b"PUT ", b"PATCH ", b"DELETE ", b"OPTIONS "];

pub(super) async fn open(
    connection: Arc<Connection>,
    address: Address,
    request: Request<Incoming>,
) -> io::Result<Reply> {
    let tunnel = Tunnel { session: connection.session(|_| true), connection: connection.clone(), address };
    // On any other port it may be plain HTTP, which Node sends through a tunnel too.
    let server = match &tunnel.session {
        Some(session) if tunnel.address.port == 443 && !session.reads(&tunnel.address) => {
            if let Err(reason) = session.let_pass(&tunnel.address, false) {
                return Ok(reply::error(StatusCode::FORBIDDEN, reason));
            }
            Some(tunnel.dial().await?)
        }
        _ => None,
    };
    connection.then(async move {
        let Ok(client) = upgrade::on(request).await else { return };
        let client = released(client);
        match server {
            Some(server) => join(client, server).await,
            None => drop(tunnel.follow(client).await),
        }
    });
    Ok(Response::new(reply::whole("")))
}

struct Tunnel {
    connection: Arc<Connection>,
    session: Option<Arc<Session>>,
    address: Address,
}

impl Tunnel {
    async fn dial(&self) -> io::Result<Stream> {
        self.connection.outside(self.session.as_deref())?.tunnel(&self.address, true).await
    }

    fn reads(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.reads(&self.address))
    }

    fn let_pass(&self) -> io::Result<()> {
        let verdict = self.session.as_ref().map_or(Ok(()), |session| session.let_pass(&self.address, self.reads()));
        verdict.map_err(io::Error::other)
    }

    /// Tells from the first bytes what the tunnel is for.
    async fn follow(self, mut client: Stream) -> io::Result<()> {
        let (mut sent, mut greeting) = (Vec::with_capacity(4096), Vec::with_capacity(4096));
        let greeted = async {
            time::sleep(SILENCE).await;
            let may_dial = self
                .session
                .as_ref()
                .is_none_or(|it| it.run.mode().is_open() || self.address.is_loopback() || it.is_allowed(&self.address));
            if may_dial
                && let Ok(mut server) = self.dial().await
                && server.read_buf(&mut greeting).await.is_ok_and(|it| it > 0)
            {
                return Some(server);
            }
            time::sleep(PATIENCE).await;
            None
        };
        tokio::select! {
            read = client.read_buf(&mut sent) => if read? == 0 { return Ok(()) },
            server = greeted => {
                self.let_pass()?;
                let server = server.ok_or(io::ErrorKind::ConnectionRefused)?;
                join(client, rewound(greeting, server)).await;
                return Ok(());
            }
        }
        let is_http = METHODS.iter().any(|method| sent.starts_with(method));
        let name = if !is_http && self.reads() { self.readable_name(&mut client, &mut sent).await? } else { None };
        let client: Stream = match name {
            _ if is_http => rewound(sent, client),
            Some(name) => self.accept(&name, rewound(sent, client)).await?,
            None => {
                self.let_pass()?;
                let mut server = self.dial().await?;
                server.write_all(&sent).await?;
                join(client, server).await;
                return Ok(());
            }
        };
        self.connection.serve(client, Some(Origin { address: self.address, is_tls: !is_http })).await;
        Ok(())
    }

    /// The name that the client expects on the certificate, if it opens TLS for HTTP/1.1. gRPC does not.
    async fn readable_name(&self, client: &mut Stream, sent: &mut Vec<u8>) -> io::Result<Option<String>> {
        if sent[0] != 0x16 || self.session.as_ref().is_some_and(|it| lock(&it.distrusted).contains(&self.address)) {
            return Ok(None);
        }
        let (mut acceptor, mut fed) = (Acceptor::default(), 0);
        let accepted = loop {
            if fed == sent.len() && client.read_buf(sent).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            fed += acceptor.read_tls(&mut &sent[fed..])?;
            match acceptor.accept() {
                Ok(Some(accepted)) => break accepted,
                Ok(None) => {}
                Err(_) => return Ok(None),
            }
        };
        let hello = accepted.client_hello();
        let is_readable = hello.alpn().is_none_or(|mut protocols| protocols.any(|it| it == b"http/1.1"));
        Ok(is_readable.then(|| hello.server_name().unwrap_or(self.address.bare_host()).into()))
    }

    async fn accept(&self, name: &str, client: Stream) -> io::Result<Stream> {
        let accepted = TlsAcceptor::from(self.connection.gate.authority.server(name)?).accept(client).await;
        if let (Err(error), Some(session)) = (&accepted, &self.session) {
            // A client that only hangs up may have been cancelled. One that says why has its own roots,
            // and its retry passes unread.
            let has_said_why = error.get_ref().is_some_and(|cause| cause.is::<rustls::Error>());
            if has_said_why {
                lock(&session.distrusted).insert(self.address.clone());
                let _ = self.let_pass();
            }
            lock(&session.notes).add(format!(
                "a client {} the proxy's certificate for {}; one with roots of its own must also trust $SSL_CERT_FILE",
                if has_said_why { "rejected" } else { "hung up on" },
                self.address,
            ));
        }
        Ok(Box::new(accepted?))
    }
}
