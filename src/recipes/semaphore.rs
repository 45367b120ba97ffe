use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    Guard,
    counter::decode,
    directory::{Directory, Listing},
    error::{check_path, invalid},
    observe::{any_event, children_watched, data_watched},
    owned_node::{OwnedNode, SequentialNode},
    retry::across_sessions,
    task::with_timeout,
    wait_queue::{LOCK_MARKERS, WaitQueue, number_of},
};
use crate::{Client, IntoData, Result, Watch, path, tree::Parents};

const LEASE: &str = "lease-";

/// Lets a limited number of holders in at once, in the order that they came. It shares its nodes with Curator's
/// `InterProcessSemaphoreV2`.
#[derive(Clone, Debug)]
pub struct Semaphore {
    path: String,
    /// Only the first in this line watches the leases, so waiters wake one at a time.
    mutex: WaitQueue,
    limit: Limit,
    data: Bytes,
}

#[derive(Clone, Debug)]
enum Limit {
    Fixed(usize),
    Shared { path: String },
}

impl Semaphore {
    /// The semaphore at `path`. The limit is stored nowhere, so all who use the path must give the same.
    pub fn new(zk: &Client, path: impl Into<String>, limit: usize) -> Self {
        Self::limited(zk, path.into(), Limit::Fixed(limit))
    }

    /// Takes the limit from the [`SharedCount`](super::SharedCount) at `count_path`. Raising it lets waiters in;
    /// lowering it takes no lease away. While the count is missing, nobody gets in.
    pub fn with_shared_limit(zk: &Client, path: impl Into<String>, count_path: impl Into<String>) -> Self {
        Self::limited(zk, path.into(), Limit::Shared { path: count_path.into() })
    }

    fn limited(zk: &Client, path: String, limit: Limit) -> Self {
        let mutex = WaitQueue::new(zk, path::join(&path, "locks"), "lock-", LOCK_MARKERS);
        Self { path, mutex, limit, data: Bytes::new() }
    }

    /// Stores `data` in our leases, to tell others who we are. It is empty by default.
    pub fn data(self, data: impl IntoData) -> Self {
        Self { data: data.into_data(), ..self }
    }

    /// Waits for a lease, as [`Mutex::lock`](super::Mutex::lock) does for the lock.
    ///
    /// Holders overlap, so the token fences only if the limit is 1.
    pub async fn acquire(&self, timeout: Duration) -> Result<Guard> {
        check_path("acquire lease", &self.path)?;
        if let Limit::Fixed(0) = self.limit {
            return Err(invalid("acquire lease", &self.path, "a semaphore's limit must be at least 1"));
        }
        let this = self.clone();
        with_timeout(&self.mutex.zk, "acquire lease", &self.path, timeout, async move {
            across_sessions(&this.mutex.zk, |zk| this.acquire_in(zk)).await
        })
        .await
    }

    async fn acquire_in(&self, zk: Client) -> Result<Guard> {
        let _mutex = self.mutex.reach_front(&zk, || ()).await?;
        let leases = path::join(&self.path, "leases");
        let directory = Directory::of(&zk, &leases);
        loop {
            let create = OwnedNode::sequential(&zk, &leases, LEASE, self.data.clone(), Parents::Container);
            let (lease, listing) = directory.create_then(create, directory.list()).await?;
            if self.until_room(&leases, &lease, listing.ok()).await?
                && let Some(guard) = Guard::grant(lease.node, lease.stat.czxid).await?
            {
                return Ok(guard);
            }
        }
    }

    /// Returns false if someone has deleted the lease meanwhile.
    async fn until_room(
        &self,
        leases: &str,
        lease: &SequentialNode,
        listing: Option<Arc<Listing>>,
    ) -> Result<bool> {
        let (zk, own) = (&lease.node.zk, lease.number);
        // Later leases do not count, so two waiters that both got the mutex cannot block each other.
        let ahead = |names: &[String]| {
            names.iter().filter_map(|name| number_of(name, &[LEASE])).filter(|number| *number < own).count()
        };
        if let (Limit::Fixed(limit), Some(listing)) = (&self.limit, listing)
            && let Some((before, _)) = listing.around(&lease.node.path)
            && ahead(before) < *limit
        {
            return Ok(true);
        }
        loop {
            let (limit, limit_watch) = self.limit(zk).await?;
            let (names, watch) = children_watched(zk, leases).await?;
            let is_ours = names.iter().any(|name| name == path::name(&lease.node.path));
            if !is_ours || ahead(&names) < limit {
                return Ok(is_ours);
            }
            any_event(&mut limit_watch.into_iter().chain([watch]).collect::<Vec<_>>()).await;
        }
    }

    async fn limit(&self, zk: &Client) -> Result<(usize, Option<Watch>)> {
        match &self.limit {
            Limit::Fixed(limit) => Ok((*limit, None)),
            Limit::Shared { path } => {
                let (node, watch) = data_watched(zk, path).await?;
                let count: i32 = decode(path, &node.unwrap_or_default().0)?;
                Ok((count.try_into().unwrap_or(0), Some(watch)))
            }
        }
    }
}
