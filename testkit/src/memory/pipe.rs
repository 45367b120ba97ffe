//! A client's way to the model: its byte stream, its transport and its resolver.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use actix_zookeeper::{
    Resolver,
    config::Host,
    transports::{BoxedStream, Endpoint, Transport},
};
use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::clock::{Interest, RunningModel};
use crate::model::{ConnectionId, Machine, Received};

const LARGEST_WRITE: usize = 64 * 1024;

/// A member's name. No real resolver knows it, so a client without the in-memory transport dials nothing.
pub(super) fn host(member: usize) -> Host {
    Host::new(format!("member-{member}.in-memory.invalid"), 2181)
}

pub(super) fn member(host: &str) -> Option<u8> {
    host.strip_prefix("member-")?.strip_suffix(".in-memory.invalid")?.parse().ok()
}

pub(super) struct MemberResolver;

#[async_trait]
impl Resolver for MemberResolver {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        let member =
            member(host).ok_or_else(|| io::Error::other("it is no member of the in-memory server"))?;
        Ok(vec![([127, 0, 1, member], port).into()])
    }
}

pub(super) struct PipeTransport {
    pub model: Arc<RunningModel>,
    pub client: Machine,
}

#[async_trait]
impl Transport for PipeTransport {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        let pipe =
            member(&endpoint.host).and_then(|member| Pipe::open(&self.model, self.client, member.into()));
        Ok(Box::new(pipe.ok_or(io::ErrorKind::ConnectionRefused)?))
    }
}

pub(super) struct Pipe {
    model: Arc<RunningModel>,
    connection: ConnectionId,
}

impl Pipe {
    pub fn open(model: &Arc<RunningModel>, client: Machine, member: usize) -> Option<Self> {
        let connection =
            model.with(|model| (member < model.members()).then(|| model.connect(client, member)))??;
        Some(Self { model: model.clone(), connection })
    }
}

impl AsyncRead for Pipe {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.model.when_ready(Interest::Read(self.connection), cx.waker(), |model| {
            if let Received::Bytes(bytes) = model.receive(self.connection, buffer.remaining()) {
                buffer.put_slice(&bytes);
            }
        });
        read.map_or(Poll::Pending, |()| Poll::Ready(Ok(())))
    }
}

impl AsyncWrite for Pipe {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let bytes = &bytes[..bytes.len().min(LARGEST_WRITE)];
        let interest = Interest::Write(self.connection);
        let sent = self.model.when_ready(interest, cx.waker(), |model| model.send(self.connection, bytes));
        sent.map_or(Poll::Pending, |()| Poll::Ready(Ok(bytes.len())))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.model.disconnect(self.connection);
    }
}
