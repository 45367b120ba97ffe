use std::time::Duration;

use futures_util::StreamExt;

use super::{
    retry::{read_latest, retry_across_sessions},
    shared_node,
    task::{with_handle_timeout, with_timeout},
};
use crate::{Client, EventKind, Result, WatchEvent, messages::Exists};

/// Holds everyone back while a node exists, as Curator's `DistributedBarrier` and kazoo's `Barrier` do.
///
/// The node is persistent: the barrier stays up when the one who set it is gone.
#[derive(Clone, Debug)]
pub struct Barrier {
    zk: Client,
    path: String,
}

impl Barrier {
    /// The barrier at `path`. Nothing is sent yet.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        Self { zk: zk.ordered(), path: path.into() }
    }

    /// Puts the barrier up, unless it is up.
    ///
    /// If a reply is lost, and the barrier may have been up and been taken down meanwhile, it is left down and the
    /// error's [outcome](crate::Error::outcome) is `Unknown`.
    pub async fn set(&self) -> Result<()> {
        let Self { zk, path } = self.clone();
        with_handle_timeout(&self.zk, "set barrier", &self.path, async move {
            shared_node::ensure(&zk, &path).await
        })
        .await
    }

    /// Takes the barrier down, if it is up.
    pub async fn remove(&self) -> Result<()> {
        let Self { zk, path } = self.clone();
        with_handle_timeout(&self.zk, "remove barrier", &self.path, async move {
            shared_node::remove(&zk, &path).await
        })
        .await
    }

    /// Waits until the barrier is down, or has been down since the call, however briefly.
    pub async fn wait(&self, timeout: Duration) -> Result<()> {
        let Self { zk, path } = self.clone();
        with_timeout(&self.zk, "wait at barrier", &self.path, timeout, async move {
let read = || zk.send(Exists::new(&path).watch());
// Only the first read must pass the quorum, since later ones never go back in time.
let (first, mut watch) = retry_across_sessions(&zk, || read_latest(&zk, read)).await?;
let Some(first) = first else { return Ok(()) };
loop {
    if matches!(watch.next().await, Some(WatchEvent::Node(event)) if event.kind == EventKind::Deleted) {
        return Ok(());
    }
    watch = match retry_across_sessions(&zk, read).await? {
        (Some(stat), watch) if stat.czxid == first.czxid => watch,
        _ => return Ok(()),
    };
}
        })
        .await
    }
}
