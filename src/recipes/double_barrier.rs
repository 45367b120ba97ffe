use std::time::Duration;

use futures_util::{StreamExt, future::try_join_all};

use super::{
    error::{check_path, invalid},
    owned_node::{OwnedNode, unique_id},
    retry::{across_sessions, children, if_present, read_latest, retry},
    task::with_timeout,
};
use crate::{
    Client, ErrorKind, EventKind, Result, Stat, WatchEvent,
    messages::{Create, Delete, Exists, GetData},
    path,
    retry::Retry,
    tree::{Parents, create_with_parents},
};

const READY: &str = "ready";

/// Has a number of members start together and finish together. It shares its nodes with Curator's
/// `DistributedDoubleBarrier`.
///
/// Give each round a path of its own: one who enters while others are still leaving counts as a latecomer to their round.
#[derive(Clone, Debug)]
pub struct DoubleBarrier {
    zk: Client,
    path: String,
    members: usize,
}

/// A member that is inside a [`DoubleBarrier`]. Dropping it leaves without waiting for the others.
#[derive(Debug)]
#[must_use = "dropping it leaves the barrier"]
pub struct Entered {
    barrier: DoubleBarrier,
    node: OwnedNode,
    has_left: bool,
}

// `ready` is persistent, so the last member to go takes it along, however that member goes.
impl Drop for Entered {
    fn drop(&mut self) {
        if self.has_left {
            return;
        }
        let (barrier, zk) = (self.barrier.clone(), self.barrier.zk.session());
        let removed = self.node.removed();
        self.barrier.zk.spawn(async move {
            if removed.await.is_ok() {
                // A `ready` that stays lets nobody in. The timeout lets a dropped client end.
                let clear = retry(&zk, || barrier.clear_if_deserted(&zk));
                let _ = tokio::time::timeout(zk.timeout(), clear).await;
            }
        });
    }
}

impl DoubleBarrier {
    /// The barrier at `path`, which opens for this many `members`. Nothing is sent yet.
    pub fn new(zk: &Client, path: impl Into<String>, members: usize) -> Self {
        Self { zk: zk.ordered(), path: path.into(), members }
    }

    /// Waits until enough members have come. If it fails or is dropped, we no longer count.
    pub async fn enter(&self, timeout: Duration) -> Result<Entered> {
        check_path("enter barrier", &self.path)?;
        if self.members == 0 {
            return Err(invalid("enter barrier", &self.path, "a double barrier needs at least 1 member"));
        }
        let barrier = self.clone();
        with_timeout(&self.zk, "enter barrier", &self.path, timeout, async move {
            across_sessions(&barrier.zk, |zk| barrier.enter_in(zk)).await
        })
        .await
    }

    async fn enter_in(&self, zk: Client) -> Result<Entered> {
        zk.connected().await?;
        let node = OwnedNode::new(&zk, path::join(&self.path, &unique_id(&zk).to_string()));
        let entered = Entered { barrier: self.clone(), node, has_left: false };
        let (node, ready) = (&entered.node, path::join(&self.path, READY));
        loop {
            create(&zk, Create::new(&node.path, "").ephemeral()).await?;
            let (signal, mut signalled) = retry(&zk, || zk.send(Exists::new(&ready).watch())).await?;
            let members = self.present(&zk).await?;
            if members.len() >= self.members {
                // Writing an old `ready` makes it count for this round.
                if !create(&zk, Create::new(&ready, "")).await?
                    && !self.is_open(&zk, signal, &members).await?
                {
                    if_present(&zk, || zk.set(&ready, "")).await?;
                }
                return Ok(entered);
            }
            if self.is_open(&zk, signal, &members).await? {
                return Ok(entered);
            }
            // A member whose node is deleted would wait without being counted.
            let own = if_present(&zk, || zk.send(GetData::new(&node.path).watch())).await?;
            let Some((_, mut removed)) = own else { continue };
            tokio::select! {
                biased;
                event = signalled.next() => {
                    if matches!(event, Some(WatchEvent::Node(event)) if event.kind == EventKind::Created) {
                        return Ok(entered);
                    }
                }
                _ = removed.next() => {}
            }
        }
    }

    /// A `ready` that is older than every member was left by a round that crashed, and must let nobody in.
    async fn is_open(&self, zk: &Client, signal: Option<Stat>, members: &[String]) -> Result<bool> {
        let Some(signal) = signal else { return Ok(false) };
        let stats = try_join_all(members.iter().map(|member| retry(zk, move || zk.exists(member)))).await?;
        Ok(stats.iter().flatten().any(|member| member.czxid < signal.mzxid))
    }

    /// Deletes `ready` if no member is left. Its version spares one that a new round has written meanwhile.
    async fn clear_if_deserted(&self, zk: &Client) -> Result<()> {
        let ready = path::join(&self.path, READY);
        if let Some(signal) = read_latest(zk, || zk.exists(&ready)).await?
            && self.present(zk).await?.is_empty()
            && let Err(error) = zk.send(Delete::new(ready).version(signal.version)).await
            && !matches!(error.kind(), ErrorKind::NoNode | ErrorKind::BadVersion)
        {
            return Err(error);
        }
        Ok(())
    }

    /// The members' paths, sorted.
    async fn present(&self, zk: &Client) -> Result<Vec<String>> {
        let mut names = children(zk, &self.path).await?;
        names.sort_unstable();
        Ok(names.iter().filter(|name| *name != READY).map(|name| path::join(&self.path, name)).collect())
    }
}

/// Returns whether the node was missing.
async fn create(zk: &Client, node: Create) -> Result<bool> {
    match retry(zk, || create_with_parents(zk, node.clone(), Parents::Container)).await {
        Err(error) if error.kind() == ErrorKind::NodeExists => Ok(false),
        result => result.map(|_| true),
    }
}

impl Entered {
    /// Waits until every member has left or lost its session. If it fails or is dropped, we have left all the same.
    pub async fn leave(self, timeout: Duration) -> Result<()> {
        let (zk, path) = (self.barrier.zk.clone(), self.barrier.path.clone());
        with_timeout(&zk, "leave barrier", &path, timeout, async move {
            let mut member = self;
            let Self { barrier, node, has_left } = &mut member;
            let mut policy = Retry::forever(&barrier.zk).across_sessions();
            loop {
                match leave_in(barrier, &barrier.zk.session(), node).await {
                    Ok(()) => break,
                    Err(error) => policy.after(error).await?,
                }
            }
            *has_left = true;
            Ok(())
        })
        .await
    }
}

/// The lowest member stays to the end and watches the highest; the others go and watch the lowest. So only the last
/// departure wakes more than one.
async fn leave_in(barrier: &DoubleBarrier, zk: &Client, node: &mut OwnedNode) -> Result<()> {
    // A server that lags may not have a latecomer yet.
    retry(zk, || zk.quorum_sync()).await?;
    loop {
        let members = barrier.present(zk).await?;
        let awaited = match &members[..] {
            [lowest, .., highest] if *lowest == node.path => highest,
            members => {
                node.removed().await?;
                match members.first() {
                    Some(lowest) if *lowest != node.path => lowest,
                    _ => break,
                }
            }
        };
        if let Some((_, mut watch)) = if_present(zk, || zk.send(GetData::new(awaited).watch())).await? {
            watch.next().await;
        }
    }
    retry(zk, || barrier.clear_if_deserted(zk)).await
}
