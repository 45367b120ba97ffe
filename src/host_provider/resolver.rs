use std::{io, net::SocketAddr};

use async_trait::async_trait;

/// Turns host names into addresses. It is asked again for every attempt to connect.
#[async_trait]
pub trait Resolver: Send + Sync + 'static {
    /// Every address of `host`, which is a name or an IP address. It must not block the thread.
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>>;
}

/// The operating system's resolver.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemResolver;

#[async_trait]
impl Resolver for SystemResolver {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        Ok(tokio::net::lookup_host((host, port)).await?.collect())
    }
}
