use std::time::Duration;

use futures_util::StreamExt;

use super::{
    RecipeResult,
    retry::{across_sessions, caught_up, if_present, retry},
    task::{promptly, within},
};
use crate::{
    Client, ErrorKind, EventKind, WatchEvent,
    messages::{Create, Exists},
    tree::{Parents, create_with_parents},
};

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
        Self { zk: zk.clone(), path: path.into() }
    }

    /// Puts the barrier up, unless it is up.
    pub async fn set(&self) -> RecipeResult<()> {
        let Self { zk, path } = self.clone();
        promptly(&self.zk, &self.path, async move {
            match retry(&zk, || create_with_parents(&zk, Create::new(&path, ""), Parents::Container)).await {
                Err(error) if error.kind() != ErrorKind::NodeExists => Err(error.into()),
                _ => Ok(()),
            }
        })
        .await
    }

    /// Takes the barrier down, if it is up.
    pub async fn remove(&self) -> RecipeResult<()> {
        let Self { zk, path } = self.clone();
        promptly(&self.zk, &self.path, async move {
            let look = || caught_up(&zk, &path, || zk.exists(&path));
            let Some(meant) = retry(&zk, look).await? else { return Ok(()) };
            // After a lost reply, the barrier that stands may be a new one.
            let attempt = || async {
                match look().await? {
                    Some(stat) if stat.czxid == meant.czxid => zk.delete(&path).await,
                    _ => Ok(()),
                }
            };
            Ok(if_present(&zk, attempt).await.map(drop)?)
        })
        .await
    }

    /// Waits until the barrier is down, or has been down since the call, however briefly.
    pub async fn wait(&self, timeout: Duration) -> RecipeResult<()> {
        let this = self.clone();
        within(&self.zk, &self.path, timeout, async move {
            // A server that lags may not have the barrier yet.
            let look = || {
                across_sessions(&this.zk, |zk| {
                    let path = &this.path;
                    async move { Ok(retry(&zk, || caught_up(&zk, path, || zk.send(Exists::new(path).watch()))).await?) }
                })
            };
            let mut first = None;
            while let (Some(stat), mut watch) = look().await? {
                if *first.get_or_insert(stat.czxid) != stat.czxid
                    || matches!(watch.next().await, Some(WatchEvent::Node(event)) if event.kind == EventKind::Deleted)
                {
                    break;
                }
            }
            Ok(())
        })
        .await
    }
}
