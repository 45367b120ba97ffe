//! Servers that all work, and all take longer than their share of the session timeout.

use std::{io, net::SocketAddr, time::Duration};

use actix_zookeeper::{
    Client, Resolver,
    transports::{BoxedStream, Endpoint, Plaintext, Transport, async_trait},
};
use actix_zookeeper_testkit::{Proxy, Server};
use tokio::time::sleep;

use crate::common::{config, soon};

const SERVERS: u16 = 16;
const SESSION_TIMEOUT: Duration = Duration::from_secs(2);
/// More than twice a server's share.
const SLOW: Duration = Duration::from_millis(300);

/// Leads from any name and any address to one proxy, after a delay.
struct Detour(SocketAddr, Duration);

#[async_trait]
impl Resolver for Detour {
    async fn resolve(&self, _: &str, _: u16) -> io::Result<Vec<SocketAddr>> {
        sleep(self.1).await;
        Ok(vec![self.0])
    }
}

#[async_trait]
impl Transport for Detour {
    async fn connect(&self, endpoint: &Endpoint) -> io::Result<BoxedStream> {
        sleep(self.1).await;
        Plaintext.connect(&Endpoint { address: self.0, ..endpoint.clone() }).await
    }
}

async fn reaches_a_server(lookup: Duration, connect: Duration, round_trip: Duration) {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    proxy.delay(round_trip / 2);
    let names: Vec<_> = (0..SERVERS).map(|index| format!("zk{index}")).collect();
    let mut settings = config(&names.join(","));
    (settings.session_timeout, settings.connect_timeout) = (SESSION_TIMEOUT, None);
    let builder = Client::builder(settings).resolver(Detour(proxy.address(), lookup));
    let zk = soon(builder.transport(Detour(proxy.address(), connect)).connect()).await.unwrap();
    assert_eq!(zk.status().timeout, Some(SESSION_TIMEOUT));
}

#[tokio::test]
async fn slow_lookups_connects_and_handshakes_get_through_in_the_end() {
    tokio::join!(
        reaches_a_server(SLOW, Duration::ZERO, Duration::ZERO),
        reaches_a_server(Duration::ZERO, SLOW, Duration::ZERO),
        reaches_a_server(Duration::ZERO, Duration::ZERO, SLOW),
        reaches_a_server(Duration::ZERO, SESSION_TIMEOUT + SLOW, Duration::ZERO),
    );
}
