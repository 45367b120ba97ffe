//! What the classic and the modern tests share.

// Each binary uses its own part.
#![allow(dead_code)]

use actix_zookeeper::{Client, Config, Error, ErrorKind, Result, Watch, WatchEvent};
use actix_zookeeper_testkit::{Proxy, Server};

use crate::common::{config, connect, new_root};

pub const NOTHING: [&str; 0] = [];

/// A client behind a proxy, and another that reaches the same root directly.
pub struct Rig {
    pub zk: Client,
    pub other: Client,
    pub proxy: Proxy,
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub async fn with(adjust: impl FnOnce(&mut Config)) -> Self {
        let (server, root) = (Server::shared(), new_root().await);
        let proxy = Proxy::start(server.address()).unwrap();
        let mut config = config(&(proxy.connect_string() + &root));
        adjust(&mut config);
        let zk = Client::connect(config).await.unwrap();
        Self { zk, other: connect(&(server.connect_string() + &root)).await, proxy }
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

pub async fn create_all(zk: &Client, paths: &[&str]) {
    for reply in paths.iter().map(|path| zk.create(*path, "")).collect::<Vec<_>>() {
        reply.await.unwrap();
    }
}

/// An event as text, without the zxid that only some servers send.
pub fn describe(event: WatchEvent) -> String {
    match event {
        WatchEvent::Node(node) => format!("{:?} {}", node.kind, node.path),
        other => format!("{other:?}"),
    }
}

/// Takes the events that are there already.
pub fn seen(watch: &mut Watch) -> Vec<String> {
    std::iter::from_fn(|| watch.next_ready()).map(describe).collect()
}

#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind) -> Error {
    let error = result.err().unwrap_or_else(|| panic!("it succeeded, where {kind:?} was due"));
    assert_eq!(error.kind(), kind, "{error}");
    error
}

pub fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort();
    names
}
