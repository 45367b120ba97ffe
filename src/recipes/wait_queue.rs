//! Queueing behind a predecessor, which every lock and election comes down to.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;

use super::{
    Guard,
    directory::{Directory, Listing},
    error::check_name,
    owned_node::{OwnedNode, SequentialNode},
    retry::{across_sessions, if_present},
    task::{with_handle_timeout, with_timeout},
};
use crate::{Client, Result, messages::GetData, path, tree::Parents};

/// The markers of Curator's mutex, and of kazoo's exclusive and shared locks.
pub(super) const LOCK_MARKERS: &[&str] = &["lock-", "__lock__", "__rlock__"];

/// One way to stand in line at a path.
#[derive(Clone, Debug)]
pub(super) struct WaitQueue {
    pub zk: Client,
    pub path: String,
    /// What our node has before its number.
    pub marker: String,
    /// The markers of the nodes that we wait for, if they came first.
    pub rivals: Vec<String>,
    pub data: Bytes,
    pub parents: Parents,
    /// Who was last in line when we last won. On a busy lock, that is who we queue behind next.
    pub last_in_line: Arc<Mutex<Option<(i32, String)>>>,
}

impl WaitQueue {
    pub fn new(zk: &Client, path: String, marker: &str, rivals: &[&str]) -> Self {
        Self {
            zk: zk.ordered(),
            path,
            marker: marker.to_owned(),
            rivals: rivals.iter().map(|&rival| rival.to_owned()).collect(),
            data: Bytes::new(),
            parents: Parents::Container,
            last_in_line: Arc::default(),
        }
    }

    /// Waits for our turn, in as many sessions as it takes.
    pub async fn acquire(&self, operation: &'static str, timeout: Duration) -> Result<Guard> {
        let queue = self.clone();
        with_timeout(&self.zk, operation, &self.path, timeout, async move { queue.win(|| ()).await }).await
    }

    /// [`acquire`](Self::acquire) without a timeout. It calls `on_wait` whenever it finds someone ahead.
    pub async fn win(&self, on_wait: impl Fn()) -> Result<Guard> {
        let on_wait = &on_wait;
        across_sessions(&self.zk, |zk| async move {
            loop {
                let own = self.reach_front(&zk, on_wait).await?;
                if let Some(guard) = Guard::grant(own.node, own.stat.czxid).await? {
                    return Ok(guard);
                }
            }
        })
        .await
    }

    /// Leaves again unless nobody is ahead.
    pub async fn try_acquire(&self) -> Result<Option<Guard>> {
        let queue = self.clone();
        let work = async move { across_sessions(&queue.zk, |zk| queue.try_in(zk)).await };
        with_handle_timeout(&self.zk, "try to lock", &self.path, work).await
    }

    async fn try_in(&self, zk: Client) -> Result<Option<Guard>> {
        let directory = self.directory(&zk).await?;
        loop {
            let (mut own, listing) = self.enter(&zk, &directory).await?;
            let Some((before, _)) = listing.around(&own.node.path) else { continue };
            if self.predecessor(before, &own).is_some() {
                // Waited for, so that our node cannot turn away whoever tries next.
                return own.node.removed().await.map(|_| None);
            }
            if let Some(guard) = Guard::grant(own.node, own.stat.czxid).await? {
                return Ok(Some(guard));
            }
        }
    }

    /// Only a listing that has our node, and no rival before it, ends the wait. A watch just says when to list.
    pub async fn reach_front(&self, zk: &Client, on_wait: impl Fn()) -> Result<SequentialNode> {
        let directory = self.directory(zk).await?;
        loop {
            let guess = self.last_in_line.lock().take();
            let (own, mut listing) = match guess {
                Some(last) => self.enter_behind(zk, &directory, last, &on_wait).await?,
                None => self.enter(zk, &directory).await?,
            };
            // If someone has deleted our node, we enter again.
            while let Some((before, after)) = listing.around(&own.node.path) {
                let Some(predecessor) = self.predecessor(before, &own) else {
                    let last = self.contenders(after).next_back();
                    *self.last_in_line.lock() =
                        last.map(|(number, name)| (number, path::join(&self.path, name)));
                    return Ok(own);
                };
                // Unlike `exists`, this leaves no watch on a node that is gone already.
                if let Some((_, mut watch)) =
                    if_present(zk, || zk.send(GetData::new(&predecessor).watch())).await?
                {
                    on_wait();
                    watch.next().await;
                }
                listing = directory.list().await?;
            }
        }
    }

    async fn directory(&self, zk: &Client) -> Result<Arc<Directory>> {
        check_name("lock", &self.path, "marker", &self.marker)?;
        // An attempt that is given up in an outage would leave its clean-up waiting, and the client with it.
        zk.connected().await?;
        Ok(Directory::of(zk, &self.path))
    }

    async fn create(&self, zk: &Client) -> Result<SequentialNode> {
        OwnedNode::sequential(zk, &self.path, &self.marker, self.data.clone(), self.parents).await
    }

    /// Creates our node, and lists the path after that. Unless something fails, the two share a round trip.
    async fn enter(&self, zk: &Client, directory: &Directory) -> Result<(SequentialNode, Arc<Listing>)> {
        match directory.create_then(self.create(zk), directory.list()).await? {
            (own, Ok(listing)) if listing.around(&own.node.path).is_some() => Ok((own, listing)),
            (own, _) => Ok((own, directory.list().await?)),
        }
    }

    /// Creates our node and watches `last` in one round trip. If that is our predecessor, it waits before it lists.
    async fn enter_behind(
        &self,
        zk: &Client,
        directory: &Directory,
        (number, last): (i32, String),
        on_wait: impl Fn(),
    ) -> Result<(SequentialNode, Arc<Listing>)> {
        let watch = async { zk.send(GetData::new(last).watch()).await };
        let (own, watched) = directory.create_then(self.create(zk), watch).await?;
        if let Ok((_, mut watch)) = watched
            && own.number - 1 == number
        {
            on_wait();
            watch.next().await;
        }
        Ok((own, directory.list().await?))
    }

    fn predecessor(&self, before: &[String], own: &SequentialNode) -> Option<String> {
        let (_, nearest) = self.contenders(before).rfind(|(number, _)| *number < own.number)?;
        Some(path::join(&self.path, nearest))
    }

    /// The rivals among `names`, each with its number.
    pub fn contenders<'a>(&self, names: &'a [String]) -> impl DoubleEndedIterator<Item = (i32, &'a str)> {
        names.iter().filter_map(|name| Some((number_of(name, &self.rivals)?, name.as_str())))
    }
}

/// The server writes the number as `%010d`, so a negative one may take eleven characters.
pub(super) fn number_of(name: &str, markers: &[impl AsRef<str>]) -> Option<i32> {
    [10, 11].into_iter().find_map(|width| {
        let (start, number) = name.split_at_checked(name.len().checked_sub(width)?)?;
        markers.iter().any(|marker| start.ends_with(marker.as_ref())).then(|| number.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_marker_and_a_number_make_a_contender() {
        for (name, number) in [
            ("_c_x-lock-0000000007", Some(7)),
            ("abc__lock__0000000012", Some(12)),
            ("abc__rlock__2147483647", Some(i32::MAX)),
            ("_c_x-lock--000000001", Some(-1)),
            ("_c_x-lock--2147483648", Some(i32::MIN)),
            ("_c_x-latch-0000000007", None),
            ("0000000001", None),
            ("lock-7", None),
            ("日本語日本語", None),
            ("", None),
        ] {
            assert_eq!(number_of(name, LOCK_MARKERS), number, "{name}");
        }
    }
}
