//! An ephemeral node that is ours alone: created so that a lost reply cannot orphan it, and deleted on drop.

use futures_util::future::join;
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::{
    retry::{if_present, read_latest, retry},
    task::Task,
};
use crate::{
    Client, Error, ErrorKind, Outcome, Reply, Result, Stat,
    messages::Create,
    path,
    retry::Retry,
    tree::{Parents, create_with_parents},
};

/// Answers for a node from before its create is sent until it is deleted or its session ends.
#[derive(Debug)]
pub(super) struct OwnedNode {
    /// Pinned, so that a node of an earlier session is never taken for ours.
    pub zk: Client,
    pub path: String,
    trace: Trace,
    /// Kept until the node is gone: its watch then fires, which saves the request that would remove it.
    pub monitor: Option<Task>,
}

/// What may be on the server.
#[derive(Clone, Copy, Debug)]
enum Trace {
    Nothing,
    /// A node whose path starts with the node's.
    Prefix,
    Node,
}

/// A new sequential node.
pub(super) struct SequentialNode {
    pub node: OwnedNode,
    pub stat: Stat,
    pub number: i32,
}

/// What a deletion came upon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Removal {
    Done,
    /// Someone else had deleted the node.
    Forestalled,
}

/// Curator's protection: a prefix by which a creator knows its node.
pub(super) fn protected(name: &str) -> String {
    format!("_c_{}-{name}", Uuid::new_v4())
}

impl OwnedNode {
    /// Takes charge of `path`, which nobody else would create, whether it exists yet or not.
    pub fn new(zk: &Client, path: String) -> Self {
        Self { zk: zk.clone(), path, trace: Trace::Node, monitor: None }
    }

    /// Creates exactly one child of `directory`, named `_c_<uuid>-<name><number>`.
    pub async fn sequential(
        zk: &Client,
        directory: &str,
        name: &str,
        data: &[u8],
        parents: Parents,
    ) -> Result<SequentialNode> {
        let prefix = path::join(directory, &protected(name));
        let mut node = Self::new(zk, prefix.clone());
        let mut policy = Retry::forever(zk);
        let (path, stat) = loop {
            node.trace = Trace::Prefix;
            let create = Create::new(&prefix, data).ephemeral().sequential().with_stat();
            let error = match create_with_parents(zk, create, parents).await {
                Ok(created) => break created,
                Err(error) => error,
            };
            if error.outcome() == Outcome::Unknown
                && let Some(path) = find(zk, &prefix).await?
                && let Some(stat) = retry(zk, || zk.exists(&path)).await?
            {
                break (path, stat);
            }
            node.trace = Trace::Nothing;
            policy.after(error).await?;
            zk.connected().await?;
        };
        (node.path, node.trace) = (path, Trace::Node);

        let number = node.path.strip_prefix(&prefix).and_then(|suffix| suffix.parse().ok());
        let Some(number) = number.filter(|number| (0..i32::MAX).contains(number)) else {
            return Err(
                Error::new(ErrorKind::SequenceExhausted, Outcome::Refused).during("create", Some(directory))
            );
        };
        Ok(SequentialNode { node, stat, number })
    }

    /// [`sequential`](Self::sequential), and the children of `directory` if they came in the same round trip.
    pub async fn sequential_among(
        zk: &Client,
        directory: &str,
        name: &str,
        data: &[u8],
        parents: Parents,
    ) -> Result<(SequentialNode, Option<Vec<String>>)> {
        // The block is lazy, which puts the listing behind the create.
        let listing = async { zk.children(directory).await.ok() };
        let (own, names) = join(Self::sequential(zk, directory, name, data, parents), listing).await;
        let own = own?;
        let names = names.filter(|names| own.node.is_among(names));
        Ok((own, names))
    }

    pub fn is_among(&self, names: &[String]) -> bool {
        let own = path::name(&self.path);
        names.iter().any(|name| name == own)
    }

    /// The node is gone, or someone else answers for it now.
    pub fn forget(&mut self) {
        self.trace = Trace::Nothing;
    }

    /// Queues the delete before it returns, and sees it through whether or not anyone waits.
    pub fn remove(&mut self) -> Option<JoinHandle<Result<Removal>>> {
        let first = match std::mem::replace(&mut self.trace, Trace::Nothing) {
            Trace::Nothing => return None,
            Trace::Prefix => None,
            Trace::Node => Some(self.zk.delete(&self.path)),
        };
        let (zk, path, monitor) = (self.zk.clone(), self.path.clone(), self.monitor.take());
        Some(self.zk.spawn(async move {
            let removal = see_through(&zk, &path, first).await;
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

    /// [`remove`](Self::remove), and waits for it.
    pub fn removed(&mut self) -> impl Future<Output = Result<Removal>> + use<> {
        let removal = self.remove();
        async move {
            let Some(removal) = removal else { return Ok(Removal::Done) };
            // The arbiter has stopped, and the session with it.
            removal.await.unwrap_or(Ok(Removal::Done))
        }
    }
}

impl Drop for OwnedNode {
    fn drop(&mut self) {
        self.remove();
    }
}

/// Without a `first` delete, `path` is only the start of the node's.
async fn see_through(zk: &Client, path: &str, first: Option<Reply<()>>) -> Result<Removal> {
    let node = match first {
        None => find(zk, path).await?,
        Some(first) => match first.await {
            Ok(()) => None,
            Err(error) if error.kind() == ErrorKind::NoNode => return Ok(Removal::Forestalled),
            Err(error) if Retry::forever(zk).allows(&error) => {
                zk.connected().await.map(|_| Some(path.to_owned()))?
            }
            Err(error) => return Err(error),
        },
    };
    if let Some(node) = node {
        if_present(zk, || zk.delete(&node)).await?;
    }
    Ok(Removal::Done)
}

/// Looks for the node of a create whose reply never came.
async fn find(zk: &Client, prefix: &str) -> Result<Option<String>> {
    let (directory, start) = (path::parent(prefix).unwrap_or("/"), path::name(prefix));
    let names = if_present(zk, || read_latest(zk, || zk.children(directory))).await?;
    Ok(names.iter().flatten().find(|name| name.starts_with(start)).map(|name| path::join(directory, name)))
}
