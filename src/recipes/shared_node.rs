//! Writes to a persistent node that others write too.
//!
//! Repeating such a write after a lost reply could undo what someone did in between. So it is repeated only if the
//! server shows that it was not applied. All of these go on across sessions, and have no deadline of their own.

use super::{
    error::occupied,
    retry::{read_latest, retry_across_sessions},
};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Result, Stat,
    messages::{Create, Delete, Multi, SetData},
    path,
    retry::Retry,
    tree::{Parents, create_with_parents},
};

/// Creates an empty node, unless there is one.
pub(super) async fn ensure(zk: &Client, path: &str) -> Result<()> {
    let mut attempts = Attempts::new(zk);
    loop {
        let is_there = match look_with_parent(zk, path).await {
            Ok((None, parent)) => attempts.create(zk, path, &[], parent).await?,
            Err(error) if error.kind() != ErrorKind::NoAuth => return Err(error),
            _ => true,
        };
        if is_there {
            return Ok(());
        }
    }
}

/// Creates the node or replaces its data. An ephemeral node is someone else's, and is left alone.
pub(super) async fn put(zk: &Client, path: &str, data: &[u8]) -> Result<()> {
    let mut attempts = Attempts::new(zk);
    loop {
        let (node, parent) = look_with_parent(zk, path).await?;
        let is_done = match node {
            None => attempts.create(zk, path, data, parent).await?,
            Some(stat) if stat.is_ephemeral() && attempts.unanswered.is_none() => {
                return Err(occupied("publish", path, stat.ephemeral_owner));
            }
            Some(_) if attempts.unanswered.is_some() && holds(zk, path, data).await => true,
            Some(stat) => attempts.make(Some(stat.mzxid), set_if_persistent(zk, path, data)).await?,
        };
        if is_done {
            return Ok(());
        }
    }
}

/// Deletes the node that is there now, if any, and never one that follows it.
pub(super) async fn remove(zk: &Client, path: &str) -> Result<()> {
    let meant = match look(zk, path).await {
        Ok(None) => return Ok(()),
        // It cannot be told from one that follows it, so it gets one attempt.
        Err(error) if error.kind() == ErrorKind::NoAuth => None,
        meant => meant?,
    };
    let mut policy = Retry::forever(zk).across_sessions();
    loop {
        match zk.delete(path).await {
            Err(error) if meant.is_some() && policy.allows(&error) => _ = policy.pause().await,
            Err(error) if error.kind() != ErrorKind::NoNode => return Err(error),
            _ => return Ok(()),
        }
        if look(zk, path).await?.map(|stat| stat.czxid) != meant.map(|stat| stat.czxid) {
            return Ok(());
        }
    }
}

/// A node that came and went leaves its only trace in its parent's `pzxid`.
enum Parent {
    Missing,
    Unreadable,
    Present { pzxid: i64 },
}

struct Attempts {
    policy: Retry,
    /// The last one, if it got no answer, and the path's last change before it.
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
            // Someone came between the look and the write.
            ErrorKind::NodeExists => {}
            ErrorKind::NoChildrenForEphemerals if error.multi_index().is_some() => {}
            ErrorKind::NoNode if last_change.is_some() => {}
            _ if !self.policy.allows(&error) => return Err(error),
            _ => self.unanswered = (error.outcome() == Outcome::Unknown).then_some((error, last_change)),
        }
        self.policy.pause().await;
        Ok(false)
    }

    async fn create(&mut self, zk: &Client, path: &str, data: &[u8], parent: Parent) -> Result<bool> {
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
        self.make(last_change, async { zk.create(path, data).await.map(drop) }).await
    }
}

async fn look(zk: &Client, path: &str) -> Result<Option<Stat>> {
    retry_across_sessions(zk, || read_latest(zk, || zk.exists(path))).await
}

/// [`look`], and in the same round trip what a create has to know.
async fn look_with_parent(zk: &Client, path: &str) -> Result<(Option<Stat>, Parent)> {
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

async fn holds(zk: &Client, path: &str, data: &[u8]) -> bool {
    retry_across_sessions(zk, || zk.get(path)).await.is_ok_and(|(held, _)| held == data)
}

/// A version cannot tell a node from an ephemeral one that has just replaced it, but only one of them can have a
/// child. This child comes and goes within the transaction, so nobody can read it.
async fn set_if_persistent(zk: &Client, path: &str, data: &[u8]) -> Result<()> {
    let child = path::join(path, &uuid::Uuid::new_v4().to_string());
    let test = Multi::new().and(Create::new(&child, "").acl([Acl::open()])).and(Delete::new(child));
    match zk.send(test.and(SetData::new(path, data))).await {
        // An ACL or a quota may allow new data, and no child.
        Err(error) if matches!(error.kind(), ErrorKind::NoAuth | ErrorKind::QuotaExceeded) => {
            zk.set(path, data).await.map(drop)
        }
        result => result.map(drop),
    }
}
