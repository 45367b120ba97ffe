//! Writes to a persistent node that others write too.
//!
//! Repeating such a write after a lost reply could undo what someone did in between. So it is repeated only if the
//! server shows that it was not applied. All of these go on across sessions, and have no deadline of their own.

use bytes::Bytes;

use super::{
    error::occupied,
    retry::{read_latest, retry_across_sessions},
};
use crate::{
    Client, Error, ErrorKind, Outcome, Result, Stat,
    messages::{Create, Delete, Multi, MultiResult, SetData},
    path,
    retry::Retry,
    tree::{Parents, create_with_parents},
};

/// Creates an empty node, unless there is one.
pub(super) async fn ensure(zk: &Client, path: &str) -> Result<()> {
    let mut attempts = Attempts::new(zk);
    loop {
        let is_there = match stat_with_parent(zk, path).await {
            Ok((None, parent)) => {
                attempts.create(zk, path, parent, async { zk.create(path, "").await.map(drop) }).await?
            }
            Err(error) if error.kind() != ErrorKind::NoAuth => return Err(error),
            _ => true,
        };
        if is_there {
            return Ok(());
        }
    }
}

/// Creates the node or replaces its data. An ephemeral node is someone else's, and is left alone.
///
/// A write can name only a version. So the node starts at version 1, which tells it from any new node in its place.
pub(super) async fn put(zk: &Client, path: &str, data: Bytes) -> Result<()> {
    let create = || async {
        create_with_version(zk, Multi::new(), path, |create| create, data.clone(), true).await.map(drop)
    };
    let mut attempts = Attempts::new(zk);
    loop {
        let (node, parent) = stat_with_parent(zk, path).await?;
        let is_done = match node {
            None => attempts.create(zk, path, parent, create()).await?,
            Some(stat) if stat.is_ephemeral() && attempts.unanswered.is_none() => {
                return Err(occupied("publish", path, stat.ephemeral_owner));
            }
            Some(_) if attempts.unanswered.is_some() && has_data(zk, path, &data).await => true,
            Some(stat) => attempts.make(Some(stat.mzxid), update(zk, path, &data, stat.version)).await?,
        };
        if is_done {
            return Ok(());
        }
    }
}

/// Deletes the node that is there now, if any, and never one that follows it.
pub(super) async fn remove(zk: &Client, path: &str) -> Result<()> {
    let mut meant = match latest_stat(zk, path).await {
        Ok(None) => return Ok(()),
        // An unreadable node cannot be told from its successor, so the delete is not repeated.
        Err(error) if error.kind() == ErrorKind::NoAuth => None,
        meant => meant?,
    };
    let mut policy = Retry::forever(zk).across_sessions();
    loop {
        let delete = Delete::new(path).version(meant.map_or(-1, |stat| stat.version));
        match zk.send(delete).await {
            Err(error) if error.kind() == ErrorKind::BadVersion => {}
            Err(error) if meant.is_some() && policy.allows(&error) => _ = policy.pause().await,
            Err(error) if error.kind() != ErrorKind::NoNode => return Err(error),
            _ => return Ok(()),
        }
        match latest_stat(zk, path).await? {
            Some(now) if meant.is_some_and(|stat| stat.czxid == now.czxid) => meant = Some(now),
            _ => return Ok(()),
        }
    }
}

/// A node that came and went leaves its only trace in its parent's `pzxid`.
enum Parent {
    Missing,
    Unreadable,
    Present { pzxid: i64 },
}

/// The attempts at one write, which is repeated only if nothing has changed since an unanswered one.
struct Attempts {
    policy: Retry,
    /// The error of the last write if it got no answer, and the zxid of the path's last change before that write.
    unanswered: Option<(Error, Option<i64>)>,
}

impl Attempts {
    fn new(zk: &Client) -> Self {
        Self { policy: Retry::forever(zk).across_sessions(), unanswered: None }
    }

    /// Returns whether `write` was applied. `last_change` is a zxid that any write at its path moves, if one is known.
    async fn make(
        &mut self,
        last_change: Option<i64>,
        write: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        if let Some((error, before)) = self.unanswered.take()
            && (before.is_none() || before != last_change)
        {
            return Err(error);
        }
        let Err(error) = write.await else { return Ok(true) };
        match error.kind() {
            // Someone else wrote between our read and our write.
            ErrorKind::NodeExists | ErrorKind::BadVersion => {}
            ErrorKind::NoNode if last_change.is_some() => {}
            _ if !self.policy.allows(&error) => return Err(error),
            _ => self.unanswered = (error.outcome() == Outcome::Unknown).then_some((error, last_change)),
        }
        self.policy.pause().await;
        Ok(false)
    }

    async fn create(
        &mut self,
        zk: &Client,
        path: &str,
        parent: Parent,
        create: impl Future<Output = Result<()>>,
    ) -> Result<bool> {
        let directory = path::parent(path).unwrap_or("/");
        let last_change = match parent {
            Parent::Missing if directory != "/" && self.unanswered.is_none() => {
                let container = Create::new(directory, "").container();
                return match retry_across_sessions(zk, || {
                    create_with_parents(zk, container.clone(), Parents::Container)
                })
                .await
                {
                    Err(error) if error.kind() != ErrorKind::NodeExists => Err(error),
                    _ => Ok(false),
                };
            }
            Parent::Missing | Parent::Unreadable => None,
            Parent::Present { pzxid } => Some(pzxid),
        };
        self.make(last_change, create).await
    }
}

async fn latest_stat(zk: &Client, path: &str) -> Result<Option<Stat>> {
    retry_across_sessions(zk, || read_latest(zk, || zk.exists(path))).await
}

/// [`latest_stat`] of the node, and the state of its parent from the same round trip.
async fn stat_with_parent(zk: &Client, path: &str) -> Result<(Option<Stat>, Parent)> {
    let directory = path::parent(path).unwrap_or("/");
    retry_across_sessions(zk, || async {
        let (synced, node, parent) = (zk.quorum_sync(), zk.exists(path), zk.exists(directory));
        synced.await?;
        let node = node.await?;
        let parent = match parent.await {
            Err(error) if error.kind() == ErrorKind::NoAuth => Parent::Unreadable,
            parent => parent?.map_or(Parent::Missing, |stat| Parent::Present { pzxid: stat.pzxid }),
        };
        Ok((node, parent))
    })
    .await
}

async fn has_data(zk: &Client, path: &str, data: &[u8]) -> bool {
    retry_across_sessions(zk, || zk.get(path)).await.is_ok_and(|(held, _)| held == data)
}

async fn update(zk: &Client, path: &str, data: &Bytes, version: i32) -> Result<()> {
    match zk.send(SetData::new(path, data.clone()).version(version)).await? {
        stat if stat.is_ephemeral() => Err(occupied("publish", path, stat.ephemeral_owner)
            .because("it took the published node's place with the same version, and was overwritten")
            .with_outcome(Outcome::Unknown)),
        _ => Ok(()),
    }
}

/// Sends `steps` and the creation of a node of some `kind` as one transaction. Returns the node's stat if it is told.
///
/// With `version_one`, the data is set in a step of its own, which gives the node version 1 if its ACL allows writes.
pub(super) async fn create_with_version(
    zk: &Client,
    steps: Multi,
    path: &str,
    kind: fn(Create) -> Create,
    data: Bytes,
    version_one: bool,
) -> Result<Option<Stat>> {
    if version_one {
        let steps = steps.clone().and(kind(Create::new(path, ""))).and(SetData::new(path, data.clone()));
        match zk.send(steps).await.map(|mut results| results.pop()) {
            Ok(Some(MultiResult::Set(stat))) => return Ok(Some(stat)),
            Err(error) if error.kind() == ErrorKind::NoAuth => {}
            other => return other.map(|_| None),
        }
    }
    zk.send(steps.and(kind(Create::new(path, data)))).await.map(|_| None)
}
