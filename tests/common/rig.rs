//! A client behind a proxy, and another that sees the truth.

use actix_zookeeper::{Client, Config};
use actix_zookeeper_testkit::{Proxy, Server};

use super::{config, connect, sandbox};

/// Two sessions on the shared server, below one root of their own.
pub struct Rig {
    /// Goes through the proxy.
    pub zk: Client,
    /// Goes straight to the server.
    pub other: Client,
    pub proxy: Proxy,
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(change: impl FnOnce(&mut Config)) -> Self {
        let (other, proxy) = (sandbox().await, Proxy::start(Server::shared().address()).unwrap());
        let mut config = config(&(proxy.connect_string() + other.root()));
        change(&mut config);
        Self { zk: Client::connect(config).await.unwrap(), other, proxy }
    }

    /// Another session through the same proxy.
    pub async fn twin(&self) -> Client {
        connect(&(self.proxy.connect_string() + self.other.root())).await
    }

    /// Takes the link away until `proxy.accept()`.
    pub fn unplug(&self) {
        self.proxy.refuse();
        self.proxy.cut();
    }

    /// Runs `changes` where `zk` cannot hear of them, and waits until it has a new link.
    pub async fn outage(&self, changes: impl AsyncFnOnce(&Client)) {
        self.proxy.stall_both();
        changes(&self.other).await;
        self.proxy.cut();
        self.proxy.resume_both();
        self.zk.exists("/").await.unwrap();
    }
}
