use std::{fmt, io, net::SocketAddr};

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};

/// Where to connect: a name as it was configured, and one address that it resolved to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    /// The configured host name or IP address, without brackets. TLS verifies against it.
    pub host: String,
    /// The address to dial.
    pub address: SocketAddr,
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.host.parse() == Ok(self.address.ip()) {
            self.address.fmt(f)
        } else {
            write!(f, "{} ({})", self.host, self.address)
        }
    }
}

/// An ordered, reliable stream of bytes in both directions.
pub trait ByteStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> ByteStream for T {}

/// What a [`Transport`] opens. It is boxed once for each link.
pub type BoxedStream = Box<dyn ByteStream>;

/// Opens byte streams.
#[async_trait]
pub trait Transport: Send + Sync + 'static {
    /// Opens a stream to `endpoint`.
    ///
    /// The caller sets the time limit, may drop the future at any point, and may run several at once.
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream>;

    /// Looks for the reason why `endpoint` took a stream, then closed it or answered with nonsense.
    ///
    /// It may open a connection of its own to find out. The caller sets the time limit, and takes a reason to be one
    /// that trying again does not cure.
    async fn explain_hangup(&self, _endpoint: &Endpoint) -> Option<String> {
        None
    }

    /// Whether the streams are encrypted, for choosing between a server's plain and secure ports.
    fn is_encrypted(&self) -> bool {
        false
    }
}
