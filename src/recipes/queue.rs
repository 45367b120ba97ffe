//! Queueing behind a predecessor, which every lock and election comes down to.

use std::time::Duration;

use bytes::Bytes;
use futures_util::StreamExt;

use super::{
    Guard, RecipeResult,
    claim::{Claim, Ticket},
    error::check_name,
    retry::{across_sessions, children, if_present},
    task::{promptly, within},
};
use crate::{Client, messages::GetData, path, tree::Parents};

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
        }
    }

    /// Waits for our turn, in as many sessions as it takes.
    pub async fn acquire(&self, timeout: Duration) -> RecipeResult<Guard> {
        let queue = self.clone();
        within(&self.zk, &self.path, timeout, async move { queue.win().await }).await
    }

    /// [`acquire`](Self::acquire) without a deadline, for work that is on the client's arbiter already.
    pub async fn win(&self) -> RecipeResult<Guard> {
        across_sessions(&self.zk, |zk| async move { self.reach_front(&zk).await.map(Guard::of) }).await
    }

    /// Leaves again unless nobody is ahead.
    pub async fn try_acquire(&self) -> RecipeResult<Option<Guard>> {
        let queue = self.clone();
        let attempt = async move {
            let queue = &queue;
            across_sessions(&queue.zk, |zk| async move {
                let (mut ticket, ahead) = queue.enter(&zk).await?;
                match ahead {
                    None => Ok(Some(Guard::of(ticket))),
                    // Waited for, so that our node cannot turn away whoever tries next.
                    Some(_) => ticket.claim.removed().await.map(|_| None),
                }
            })
            .await
        };
        promptly(&self.zk, &self.path, attempt).await
    }

    pub async fn reach_front(&self, zk: &Client) -> RecipeResult<Ticket> {
        let (mut ticket, mut ahead) = self.enter(zk).await?;
        while let Some(predecessor) = ahead {
            // Unlike `exists`, this leaves no watch on a node that is gone already.
            let watched = if_present(zk, || zk.send(GetData::new(&predecessor).watch())).await?;
            if let Some((_, mut watch)) = watched {
                watch.next().await;
            }
            let names = children(zk, &self.path).await?;
            if ticket.claim.is_among(&names) {
                ahead = self.predecessor(&names, ticket.number);
            } else {
                ticket.claim.forget();
                (ticket, ahead) = self.enter(zk).await?;
            }
        }
        Ok(ticket)
    }

    /// Joins at the back. Returns the node to wait for, if there is one.
    async fn enter(&self, zk: &Client) -> RecipeResult<(Ticket, Option<String>)> {
        check_name(&self.path, "marker", &self.marker)?;
        loop {
            let mut ticket =
                Claim::sequential(zk, &self.path, &self.marker, &self.data, self.parents).await?;
            let names = match ticket.siblings.take() {
                Some(names) => names,
                None => children(zk, &self.path).await?,
            };
            if ticket.claim.is_among(&names) {
                let ahead = self.predecessor(&names, ticket.number);
                return Ok((ticket, ahead));
            }
        }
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
