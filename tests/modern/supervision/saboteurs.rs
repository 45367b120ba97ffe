//! A resolver, a transport and a waker that panic.

use std::{
    io,
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
};

use actix_zookeeper::{
    Resolver, SystemResolver,
    transports::{BoxedStream, Endpoint, Transport},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Resolve,
    Connect,
    Read,
    Write,
    Flush,
    Drop,
}

/// Resolves and connects as usual, but for the panics that it has been armed with.
#[derive(Clone, Default)]
pub struct Saboteur(Arc<Mutex<Vec<Place>>>);

impl Saboteur {
    pub fn arm(&self, place: Place, times: usize) {
        *self.0.lock() = vec![place; times];
    }

    pub fn is_spent(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Whether the client has let go of its resolver, transport and streams.
    pub fn is_unused(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    fn pass(&self, place: Place) {
        let armed = self.0.lock().pop_if(|armed| *armed == place);
        assert!(armed.is_none(), "sabotage at {place:?}");
    }
}

#[async_trait]
impl Resolver for Saboteur {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        self.pass(Place::Resolve);
        SystemResolver.resolve(host, port).await
    }
}

#[async_trait]
impl Transport for Saboteur {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        self.pass(Place::Connect);
        let stream = TcpStream::connect(endpoint.address).await?;
        stream.set_nodelay(true)?;
        Ok(Box::new(Sabotaged(stream, self.clone())))
    }
}

struct Sabotaged(TcpStream, Saboteur);

impl Sabotaged {
    fn at(self: Pin<&mut Self>, place: Place) -> Pin<&mut TcpStream> {
        self.1.pass(place);
        Pin::new(&mut self.get_mut().0)
    }
}

impl AsyncRead for Sabotaged {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.at(Place::Read).poll_read(cx, buf)
    }
}

impl AsyncWrite for Sabotaged {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        self.at(Place::Write).poll_write(cx, buf)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.at(Place::Flush).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

impl Drop for Sabotaged {
    fn drop(&mut self) {
        self.1.pass(Place::Drop);
    }
}

pub fn panicking_waker() -> Waker {
    struct Panics;
    impl Wake for Panics {
        fn wake(self: Arc<Self>) {
            panic!("sabotage in a waker");
        }
    }
    Waker::from(Arc::new(Panics))
}
