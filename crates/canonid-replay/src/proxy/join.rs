//! Moving bytes both ways between two connections.

use std::io::Cursor;

use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, copy_bidirectional_with_sizes};

use super::outside::Stream;

const BUFFER_BYTES: usize = 256 << 10;

/// Ends when both sides have finished, or either fails.
pub(super) async fn join(mut client: Stream, mut server: Stream) {
    #[cfg(target_os = "linux")]
    if spliced::join(&mut *client, &mut *server).await.is_some() {
        return;
    }
    let _ = copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER_BYTES, BUFFER_BYTES).await;
}

/// The connection that HTTP is done with.
pub(super) fn released(upgraded: Upgraded) -> Stream {
    match upgraded.downcast::<TokioIo<Stream>>() {
        Ok(parts) if parts.read_buf.is_empty() => parts.io.into_inner(),
        Ok(parts) => rewound(parts.read_buf.into(), parts.io.into_inner()),
        Err(upgraded) => Box::new(TokioIo::new(upgraded)),
    }
}

/// A stream that gives again what has been read from it.
pub(super) fn rewound(read: Vec<u8>, stream: Stream) -> Stream {
    let (reader, writer) = tokio::io::split(stream);
    Box::new(tokio::io::join(Cursor::new(read).chain(reader), writer))
}

/// Between two bare sockets, the kernel passes a download on without a copy.
#[cfg(target_os = "linux")]
mod spliced {
    use std::{any::Any, io, os::fd::AsFd};

    use nix::fcntl::{FcntlArg, SpliceFFlags, fcntl, splice};
    use tokio::{
        io::{AsyncWriteExt, Interest},
        net::{
            TcpStream,
            tcp::{ReadHalf, WriteHalf},
        },
    };

    use super::{super::outside::Duplex, BUFFER_BYTES};

    /// Nothing, if they are not bare sockets.
    pub async fn join(client: &mut dyn Duplex, server: &mut dyn Duplex) -> Option<()> {
        let (from_client, to_client) = (client as &mut dyn Any).downcast_mut::<TcpStream>()?.split();
        let (from_server, to_server) = (server as &mut dyn Any).downcast_mut::<TcpStream>()?.split();
        let _ = tokio::try_join!(pump(from_client, to_server), pump(from_server, to_client));
        Some(())
    }

    async fn pump(from: ReadHalf<'_>, mut to: WriteHalf<'_>) -> io::Result<()> {
        let (outlet, inlet) = io::pipe()?;
        let _ = fcntl(&inlet, FcntlArg::F_SETPIPE_SZ(BUFFER_BYTES as i32));
        let (source, sink) = (from.as_ref(), to.as_ref());
        while let mut held @ 1.. = source.async_io(Interest::READABLE, || shift(source, &inlet)).await? {
            while held > 0 {
                held -= sink.async_io(Interest::WRITABLE, || shift(&outlet, sink)).await?;
            }
        }
        to.shutdown().await
    }

    fn shift(from: impl AsFd, to: impl AsFd) -> io::Result<usize> {
        Ok(splice(from, None, to, None, BUFFER_BYTES, SpliceFFlags::SPLICE_F_NONBLOCK)?)
    }
}
