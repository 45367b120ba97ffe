use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Cache, CacheState, Changes, NodeState, Observed, PersistentNode, PersistentNodeBuilder, Probe, Snapshot,
    changes::Publisher,
    error::{check_name, closed},
    persistent_node::NodeView,
    snapshot::view_state,
    task::{Task, with_timeout},
};
use crate::{Client, Result, messages::IntoData, path};

const JOIN: &str = "join group";

/// The payload of each member of a [`Group`], by id.
pub type Members = BTreeMap<String, Bytes>;

/// The live members at a path, which shares its nodes with Curator's `GroupMember`. It needs ZooKeeper 3.6.
///
/// A program can join the group, or only follow it.
#[derive(Clone, Debug)]
pub struct Group {
    zk: Client,
    cache: Cache,
    /// The state of each member that joined through this group or a clone, by id.
    joined: Arc<Mutex<BTreeMap<String, NodeView>>>,
}

impl Group {
    /// Starts to follow the group at `path`, which need not exist, and waits for its members.
    pub async fn open(zk: &Client, path: impl Into<String>) -> Result<Self> {
        Ok(Self { zk: zk.ordered(), cache: Cache::children(zk, path).await?, joined: Arc::default() })
    }

    /// Adds a member, which stays in this session and the following until the returned node is closed or dropped.
    ///
    /// If another member has this `id` until `timeout`, it fails as [`Occupied`](crate::ErrorKind::Occupied).
    pub async fn join(
        &self,
        id: impl AsRef<str>,
        payload: impl IntoData,
        timeout: Duration,
    ) -> Result<PersistentNode> {
        self.start(self.member(id.as_ref(), payload)?, timeout).await
    }

    /// Like [`join`](Self::join), and takes the place of a member with this `id` at once.
    ///
    /// A program that restarts after a crash then need not wait for its last session to expire. If the other member
    /// is alive after all, its node turns [`Occupied`](NodeState::Occupied) until ours is gone.
    pub async fn join_replacing(
        &self,
        id: impl AsRef<str>,
        payload: impl IntoData,
        timeout: Duration,
    ) -> Result<PersistentNode> {
        self.start(self.member(id.as_ref(), payload)?.replace(), timeout).await
    }

    fn member(&self, id: &str, payload: impl IntoData) -> Result<PersistentNodeBuilder> {
        check_name(JOIN, self.cache.path(), "id", id)?;
        Ok(PersistentNode::builder(&self.zk, path::join(self.cache.path(), id), payload))
    }

    async fn start(&self, member: PersistentNodeBuilder, timeout: Duration) -> Result<PersistentNode> {
        let (cache, started) = (self.cache.clone(), Instant::now());
        let node = member.start_as(JOIN, timeout).await?;
        let left = timeout.saturating_sub(started.elapsed());
        with_timeout(&self.zk, JOIN, node.path(), left, async move { cache.sync().await }).await?;

        let mut joined = self.joined.lock();
        joined.retain(|_, node| node.state(&self.zk) != NodeState::Closed);
        joined.insert(path::name(node.path()).to_owned(), node.view());
        Ok(node)
    }

    /// The members as last heard of, without a round trip, and whether that list [is current](Snapshot::is_current).
    ///
    /// A member that is cut off goes missing from its own list, since the others may have dropped it already.
    pub fn members(&self) -> Snapshot<Members> {
        Snapshot::of_children(&self.cache, |state| self.list(state))
    }

    fn list(&self, state: &CacheState) -> Members {
        let nodes = self.cache.children_of(self.cache.path()).unwrap_or_default();
        let mut members: Members =
            nodes.into_iter().map(|node| (node.name().to_owned(), node.data)).collect();
        if *state != CacheState::Current {
            for (id, node) in &*self.joined.lock() {
                if !matches!(node.state(&self.zk), NodeState::Present { .. }) {
                    members.remove(id);
                }
            }
        }
        members
    }

    /// The members now, and whenever one comes, goes or changes its payload.
    pub fn changes(&self) -> Changes<Observed<Members>> {
        let (mut publisher, states) = Publisher::new(None, Some(Observed::Failed(closed())));
        let (group, mut events) = (self.clone(), self.cache.wake_ups());
        let source = Task::spawn(&self.zk, async move {
            while events.next().await.is_some() {
                // One list serves for a whole burst.
                while let Some(Some(_)) = events.next().now_or_never() {}
                let Snapshot { value: members, state } = group.members();
                match state {
                    CacheState::Current => publisher.publish(Some(Observed::Current(members))),
                    CacheState::Stale => {
                        let refusal = group.cache.get(group.cache.path()).err();
                        publisher.publish(Some(refusal.map_or(Observed::Disconnected, Observed::Failed)));
                    }
                    CacheState::Stopped(cause) => return publisher.finish(Some(Observed::Failed(cause))),
                }
            }
        });
        Changes::fed_by(source, states)
    }
}

impl From<&Group> for Probe {
    fn from(group: &Group) -> Self {
        let cache = group.cache.clone();
        Self::of_cache(move || view_state(&cache))
    }
}
