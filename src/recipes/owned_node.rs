//! An ephemeral node that is ours alone: created so that a lost reply cannot orphan it, and deleted on drop.

use std::sync::Arc;

use tokio::task::JoinHandle;
use uuid::{Builder, Uuid};

use super::{
    directory::Directory,
    retry::{if_present, patient, retry},
    task::Task,
};
use crate::{
    Client, Error, ErrorKind, IntoData, Outcome, Reply, Result, Stat,
    messages::{Create, CreateWithStat},
    path,
    retry::Retry,
    tree::{Parents, create_with_parents},
};

/// A node that is deleted when this value is dropped, unless its session has ended.
#[derive(Debug)]
pub(super) struct OwnedNode {
    /// Pinned, so that a node of an earlier session is never taken for ours.
    pub zk: Client,
    pub path: String,
    is_owned: bool,
    /// Kept until the node is gone: its watch then fires, which saves the request that would remove it.
    pub monitor: Option<Task>,
}

/// A new sequential node.
pub(super) struct SequentialNode {
    pub node: OwnedNode,
    pub stat: Stat,
    pub number: i32,
}

/// What a deletion found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Removal {
    Done,
    /// Someone else had deleted the node.
    AlreadyGone,
}

/// Curator's protection: a prefix by which a creator knows its node.
pub(super) fn protected(zk: &Client, name: &str) -> String {
    format!("_c_{}-{name}", unique_id(zk))
}

/// An id that no other client has. `fastrand` serves only in a simulation, since two programs may seed it alike.
pub(super) fn unique_id(zk: &Client) -> Uuid {
    match zk.is_simulated() {
        true => Builder::from_random_bytes(fastrand::u128(..).to_be_bytes()).into_uuid(),
        false => Uuid::new_v4(),
    }
}

impl OwnedNode {
    /// Takes charge of `path`, which nobody else would create, whether it exists yet or not.
    pub fn new(zk: &Client, path: String) -> Self {
        Self { zk: zk.clone(), path, is_owned: true, monitor: None }
    }

    /// Creates exactly one child of `parent`, named `_c_<uuid>-<name><number>`.
    pub async fn sequential(
        zk: &Client,
        parent: &str,
        name: &str,
        data: impl IntoData,
        parents: Parents,
    ) -> Result<SequentialNode> {
        let (directory, prefix) = (Directory::of(zk, parent), path::join(parent, &protected(zk, name)));
        let create = Create::new(&prefix, data).ephemeral().sequential().with_stat();
        let attempt = || create_once(zk.clone(), directory.clone(), prefix.clone(), create.clone(), parents);
        let (node, stat) = retry(zk, || directory.finish(attempt())).await?;
        let number = node.path.strip_prefix(&prefix).and_then(|suffix| suffix.parse().ok());
        let Some(number) = number.filter(|number| (0..i32::MAX).contains(number)) else {
            return Err(
                Error::new(ErrorKind::SequenceExhausted, Outcome::Refused).during("create", Some(parent))
            );
        };
        Ok(SequentialNode { node, stat, number })
    }

    /// Keeps the node from being deleted: it is gone, or someone else is in charge of it now.
    pub fn forget(&mut self) {
        self.is_owned = false;
    }

    /// Queues the delete before it returns, and repeats it as needed whether or not anyone waits.
    fn remove(&mut self) -> Option<JoinHandle<Result<Removal>>> {
        if !std::mem::take(&mut self.is_owned) {
            return None;
        }
        let (zk, path, monitor) = (patient(&self.zk), self.path.clone(), self.monitor.take());
        let first = zk.delete(&path);
        Some(self.zk.spawn(async move {
            let removal = finish_delete(&zk, &path, first).await;
            drop(monitor);
            match removal {
                Err(error) if error.kind() == ErrorKind::SessionExpired || zk.status().is_final => {
                    Ok(Removal::Done)
                }
                result => {
                    result.inspect_err(|error| tracing::warn!(%error, "a node stays until its session ends"))
                }
            }
        }))
    }

    /// Deletes the node. The future waits for that, and the deletion goes on without it.
    pub fn removed(&mut self) -> impl Future<Output = Result<Removal>> + use<> {
        let removal = self.remove();
        async move {
            let Some(removal) = removal else { return Ok(Removal::Done) };
            // If the task was stopped, so was the client, and the session with it.
            removal.await.unwrap_or(Ok(Removal::Done))
        }
    }
}

impl Drop for OwnedNode {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Sends `create`, and looks for its node by `prefix` if the reply is lost. After an error there is no such node.
async fn create_once(
    zk: Client,
    directory: Arc<Directory>,
    prefix: String,
    create: CreateWithStat,
    parents: Parents,
) -> Result<(OwnedNode, Stat)> {
    let error = match create_with_parents(&patient(&zk), create, parents).await {
        Ok((path, stat)) => return Ok((OwnedNode::new(&zk, path), stat)),
        Err(error) if error.outcome() == Outcome::Unknown => error,
        Err(error) => return Err(error),
    };
    retry(&zk, || zk.quorum_sync()).await?;
    let (listing, start) = (directory.list().await?, path::name(&prefix));
    let Some(number) = listing.names().iter().find_map(|name| name.strip_prefix(start)) else {
        return Err(error);
    };
    let node = OwnedNode::new(&zk, format!("{prefix}{number}"));
    let stat = retry(&zk, || zk.exists(&node.path)).await?.ok_or(error)?;
    Ok((node, stat))
}

async fn finish_delete(zk: &Client, path: &str, first: Reply<()>) -> Result<Removal> {
    match first.await {
        Ok(()) => return Ok(Removal::Done),
        Err(error) if error.kind() == ErrorKind::NoNode => return Ok(Removal::AlreadyGone),
        Err(error) => Retry::forever(zk).after(error).await?,
    }
    zk.connected().await?;
    // The first attempt may be why the node is missing now.
    if_present(zk, || zk.delete(path)).await.map(|_| Removal::Done)
}
