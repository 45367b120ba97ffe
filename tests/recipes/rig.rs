//! A client behind a proxy, and another that sees the truth.

use actix_zookeeper::{Client, Config, ErrorKind};
use actix_zookeeper_testkit::{Proxy, Server};
use futures_util::Stream;

use crate::common::{config, connect, next, sandbox, until};

pub struct Rig {
    /// Goes through the proxy.
    pub zk: Client,
    /// Another session, which goes straight to the server.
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
}

/// The children of `path` in the order of their numbers. A missing node has none.
pub async fn line(zk: &Client, path: &str) -> Vec<String> {
    let mut names = match zk.children(path).await {
        Err(error) if error.kind() == ErrorKind::NoNode => Vec::new(),
        names => names.unwrap(),
    };
    names.sort_by_key(|name| name[name.len().saturating_sub(10)..].to_owned());
    names
}

pub async fn until_children(zk: &Client, path: &str, count: usize) {
    until(async || line(zk, path).await.len() == count).await;
}

pub async fn until_watches(zk: &Client, count: usize) {
    until(async || zk.counters().await.unwrap().watches == count).await;
}

/// Passes over items until one is `wanted`.
pub async fn until_item<S: Stream + Unpin>(stream: &mut S, wanted: impl Fn(&S::Item) -> bool) -> S::Item {
    loop {
        let item = next(stream).await;
        if wanted(&item) {
            return item;
        }
    }
}
