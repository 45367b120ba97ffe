use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};

use super::{
    Cache, CacheState, Changes, Observed, PersistentNode,
    changes::Publisher,
    error::{check_name, closed},
    task::{Task, with_timeout},
};
use crate::{Client, Result, path};

/// The payload of each member of a [`Group`], by id.
pub type Members = BTreeMap<String, Bytes>;

/// The live members at a path, which shares its nodes with Curator's `GroupMember`. It needs ZooKeeper 3.6.
///
/// One can join it, or only look on. It lists exactly the nodes that exist, so a member that is cut off goes missing
/// from its own list too.
#[derive(Clone, Debug)]
pub struct Group {
    zk: Client,
    cache: Cache,
}

impl Group {
    /// Starts to follow the group at `path`, which need not exist, and waits for its members.
    pub async fn open(zk: &Client, path: impl Into<String>) -> Result<Self> {
        Ok(Self { zk: zk.clone(), cache: Cache::children(zk, path).await? })
    }

    /// Is a member, in this session and the following, until the returned node is closed or dropped.
    ///
    /// If another member has this `id` until `timeout`, it fails as [`Occupied`](crate::ErrorKind::Occupied).
    pub async fn join(
        &self,
        id: &str,
        payload: impl AsRef<[u8]>,
        timeout: Duration,
    ) -> Result<PersistentNode> {
        let (cache, started) = (self.cache.clone(), Instant::now());
        check_name("join group", cache.path(), "id", id)?;
        let node =
            PersistentNode::builder(&self.zk, path::join(cache.path(), id), payload).start(timeout).await?;
        let left = timeout.saturating_sub(started.elapsed());
        with_timeout(&self.zk, "join group", node.path(), left, async move { cache.sync().await }).await?;
        Ok(node)
    }

    /// The members as last heard of, without a round trip.
    pub fn members(&self) -> Members {
        let nodes = self.cache.children_of(self.cache.path());
        nodes.into_iter().map(|node| (node.name().to_owned(), node.data)).collect()
    }

    /// The members now, and whenever one comes, goes or changes its payload.
    pub fn changes(&self) -> Changes<Observed<Members>> {
        let (mut publisher, states) = Publisher::new(None, Some(Observed::Failed(closed())));
        let (group, mut events) = (self.clone(), self.cache.events());
        let source = Task::spawn(&self.zk, async move {
            while events.next().await.is_some() {
                // One list serves for a whole burst.
                while let Some(Some(_)) = events.next().now_or_never() {}
                match group.cache.state() {
                    CacheState::Current => publisher.publish(Some(Observed::Current(group.members()))),
                    CacheState::Stale => publisher.publish(Some(Observed::Disconnected)),
                    CacheState::Stopped(cause) => return publisher.finish(Some(Observed::Failed(cause))),
                }
            }
        });
        Changes::fed_by(source, states)
    }
}
