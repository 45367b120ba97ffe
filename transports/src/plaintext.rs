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
}

pub(crate) async fn open_tcp(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(endpoint.address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
