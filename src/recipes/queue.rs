//! Queueing behind a predecessor, which every lock and election comes down to.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::join};
use parking_lot::Mutex;

use super::{
    Guard,
    error::check_name,
    owned_node::{OwnedNode, SequentialNode},
    retry::{across_sessions, children, if_present},
    task::{with_handle_timeout, with_timeout},
};
use crate::{Client, Result, messages::GetData, path, tree::Parents};

/// The markers of Curator's mutex, and of kazoo's exclusive and shared locks.
pub(super) const LOCK_MARKERS: &[&str] = &["lock-", "__lock__", "__rlock__"];

/// One way to stand in line at a path.
#[derive(Clone, Debug)]
pub(super) struct Queue {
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

impl Queue {
    pub fn new(zk: &Client, path: String, marker: &str, rivals: &[&str]) -> Self {
        Self {
            zk: zk.clone(),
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
        with_timeout(&self.zk, operation, &self.path, timeout, async move { queue.win().await }).await
    }

    /// [`acquire`](Self::acquire) without a deadline, for work that is on the client's arbiter already.
    pub async fn win(&self) -> Result<Guard> {
        across_sessions(&self.zk, |zk| async move { self.reach_front(&zk).await.map(Guard::of) }).await
    }

    /// Leaves again unless nobody is ahead.
    pub async fn try_acquire(&self) -> Result<Option<Guard>> {
        let queue = self.clone();
        with_handle_timeout(&self.zk, "try to lock", &self.path, async move {
            across_sessions(&queue.zk, |zk| queue.try_in(zk)).await
        })
        .await
    }

    async fn try_in(&self, zk: Client) -> Result<Option<Guard>> {
        zk.connected().await?;
        loop {
            let (mut own, listed) = self.enter(&zk).await?;
            let Some(names) = self.look(&own, listed).await? else { continue };
            return match self.predecessor(&names, own.number) {
                None => Ok(Some(Guard::of(own))),
                // Waited for, so that our node cannot turn away whoever tries next.
                Some(_) => own.node.removed().await.map(|_| None),
            };
        }
    }

    /// Only a listing that has our node, and no rival before it, ends the wait. A watch just says when to list.
    pub async fn reach_front(&self, zk: &Client) -> Result<SequentialNode> {
        // An attempt that is given up in an outage would leave its clean-up waiting, and the client with it.
        zk.connected().await?;
        loop {
            let guess = self.last_in_line.lock().take();
            let (own, mut listed) = match guess {
                Some(last) => (self.wait_behind(zk, last).await?, None),
                None => self.enter(zk).await?,
            };
            while let Some(names) = self.look(&own, listed.take()).await? {
                let Some(predecessor) = self.predecessor(&names, own.number) else {
                    let last = self.contenders(&names).max().filter(|(number, _)| *number > own.number);
                    *self.last_in_line.lock() =
                        last.map(|(number, name)| (number, path::join(&self.path, name)));
                    return Ok(own);
                };
                // Unlike `exists`, this leaves no watch on a node that is gone already.
                if let Some((_, mut watch)) =
                    if_present(zk, || zk.send(GetData::new(&predecessor).watch())).await?
                {
                    watch.next().await;
                }
            }
        }
    }

    async fn enter(&self, zk: &Client) -> Result<(SequentialNode, Option<Vec<String>>)> {
        check_name("lock", &self.path, "marker", &self.marker)?;
        OwnedNode::sequential_among(zk, &self.path, &self.marker, &self.data, self.parents).await
    }

    /// Enters and watches `last` in one round trip, and waits if that turns out to be our predecessor.
    async fn wait_behind(&self, zk: &Client, (number, last): (i32, String)) -> Result<SequentialNode> {
        let entry = OwnedNode::sequential(zk, &self.path, &self.marker, &self.data, self.parents);
        let (own, watched) = join(entry, async { zk.send(GetData::new(last).watch()).await }).await;
        let own = own?;
        if let Ok((_, mut watch)) = watched
            && own.number - 1 == number
        {
            watch.next().await;
        }
        Ok(own)
    }

    /// The children of the path, or `None` if someone has deleted our node.
    async fn look(&self, own: &SequentialNode, listed: Option<Vec<String>>) -> Result<Option<Vec<String>>> {
        let names = match listed {
            Some(names) => names,
            None => children(&own.node.zk, &self.path).await?,
        };
        Ok(own.node.is_among(&names).then_some(names))
    }

    fn predecessor(&self, names: &[String], own: i32) -> Option<String> {
        let nearest = self.contenders(names).filter(|(number, _)| *number < own).max()?;
        Some(path::join(&self.path, nearest.1))
    }

    /// The rivals among `names`, each with its number.
    pub fn contenders<'a>(&self, names: &'a [String]) -> impl Iterator<Item = (i32, &'a str)> {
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
