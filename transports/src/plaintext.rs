use std::io;

use async_trait::async_trait;
use tokio::net::TcpStream;

use crate::{BoxedStream, Endpoint, Transport};

/// Plain TCP.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plaintext;

#[async_trait]
impl Transport for Plaintext {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        Ok(Box::new(open_tcp(endpoint).await?))
    }

    #[cfg(feature = "tls")]
    async fn explain_hangup(&self, endpoint: &Endpoint) -> Option<String> {
        let advice = "this port speaks TLS, but the client spoke plaintext to it: \
                      turn TLS on with a `[tls]` section, or use the server's plain port";
        crate::tls::answers_hello(endpoint).await.then(|| advice.to_owned())
    }
}

pub(crate) async fn open_tcp(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(endpoint.address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
