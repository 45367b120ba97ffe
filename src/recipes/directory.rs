//! What all contenders of one session share at a path, so that their number does not multiply the server's work.
//!
//! A listing costs the server as much as the line is long. If each attempt listed for itself, a long line would make
//! attempts time out, and their nodes would make the line longer still. So a session has one listing of a path in
//! flight at a time, and adds no node there until it can delete those that it has given up on.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use futures_util::future::{BoxFuture, FutureExt, join};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::retry::{patient, retry};
use crate::{Client, ErrorKind, Reply, Result, path};

/// The session's generation, the handle's root, and the path.
type Key = (u64, String, String);
type Directories = Mutex<BTreeMap<Key, Weak<Directory>>>;

/// The parent of a recipe's sequential nodes.
pub(super) struct Directory {
    zk: Client,
    key: Key,
    listings_sent: AtomicU64,
    listings: tokio::sync::Mutex<Listings>,
    /// The creates that nobody waits for any longer, and whose nodes are not known yet.
    abandoned: TaskTracker,
}

#[derive(Default)]
struct Listings {
    /// It is kept here so that the next caller takes it over if the one who sent it gives up.
    in_flight: Option<Reply<Vec<String>>>,
    /// The latest answer, and how many there have been.
    answered: Option<(u64, Result<Arc<Listing>>)>,
}

impl Directory {
    /// `zk` must be pinned to its session.
    pub fn of(zk: &Client, path: &str) -> Arc<Self> {
        let key = (zk.status().generation, zk.root().to_owned(), path.to_owned());
        let directories = zk.extension::<Directories>();
        let mut directories = directories.lock();
        directories.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let directory = Arc::new(Self {
                zk: patient(zk),
                key: key.clone(),
                listings_sent: AtomicU64::new(0),
                listings: Default::default(),
                abandoned: TaskTracker::new(),
            });
            // Only a closed tracker tells when it is empty. It still takes new tasks.
            directory.abandoned.close();
            directories.insert(key, Arc::downgrade(&directory));
            directory
        })
    }

    /// The children, from a request that is sent after this future is first polled. A missing node has none.
    pub async fn list(&self) -> Result<Arc<Listing>> {
        retry(&self.zk, || self.next_listing()).await
    }

    async fn next_listing(&self) -> Result<Arc<Listing>> {
        let too_old = self.listings_sent.load(Ordering::SeqCst);
        let mut listings = self.listings.lock().await;
        loop {
            if let Some((_, listing)) = listings.answered.as_ref().filter(|(count, _)| *count > too_old) {
                return listing.clone();
            }
            let reply = listings.in_flight.get_or_insert_with(|| {
                self.listings_sent.fetch_add(1, Ordering::SeqCst);
                self.zk.children(&self.key.2)
            });
            let names = match reply.await {
                Err(error) if error.kind() == ErrorKind::NoNode => Ok(Vec::new()),
                names => names,
            };
            let answered = (self.listings_sent.load(Ordering::SeqCst), names.map(Listing::new));
            *listings = Listings { in_flight: None, answered: Some(answered) };
        }
    }

    /// Runs `create` once the abandoned nodes' deletes are queued, with `read` behind it in the same round trip.
    pub async fn create_then<C, R>(
        &self,
        create: impl Future<Output = Result<C>>,
        read: impl Future<Output = R>,
    ) -> Result<(C, R)> {
        self.abandoned.wait().await;
        let (created, read) = join(create, read).await;
        Ok((created?, read))
    }

    /// Runs `create` to its end even if this future is dropped. Its output is then dropped, which must delete the node.
    ///
    /// The reply to a create names the node, so waiting for it saves the listing that would have to find the node.
    pub async fn finish<T: Send + 'static>(
        self: &Arc<Self>,
        create: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let mut pending = Pending { directory: self, create: create.boxed(), is_done: false };
        let output = (&mut pending.create).await;
        pending.is_done = true;
        output
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        let directories = self.zk.extension::<Directories>();
        let mut directories = directories.lock();
        if directories.get(&self.key).is_some_and(|entry| entry.strong_count() == 0) {
            directories.remove(&self.key);
        }
    }
}

/// Moves a create to the background if it is dropped before its end.
struct Pending<'a, T: Send + 'static> {
    directory: &'a Arc<Directory>,
    create: BoxFuture<'static, T>,
    is_done: bool,
}

impl<T: Send + 'static> Drop for Pending<'_, T> {
    fn drop(&mut self) {
        if !self.is_done {
            let create = std::mem::replace(&mut self.create, std::future::pending().boxed());
            let directory = self.directory.clone();
            self.directory.zk.spawn(self.directory.abandoned.track_future(async move {
                drop(create.await);
                drop(directory);
            }));
        }
    }
}

/// The names of a directory's children, sorted by the sequence numbers at their ends.
pub(super) struct Listing(Vec<String>);

impl Listing {
    fn new(mut names: Vec<String>) -> Arc<Self> {
        names.sort_unstable_by(|a, b| sort_key(a).cmp(&sort_key(b)));
        Arc::new(Self(names))
    }

    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// The names before and after that of `node`, or `None` if it is not among them.
    pub fn around(&self, node: &str) -> Option<(&[String], &[String])> {
        let place = self.0.binary_search_by_key(&sort_key(path::name(node)), |name| sort_key(name)).ok()?;
        Some((&self.0[..place], &self.0[place + 1..]))
    }
}

/// The server pads its numbers to ten digits.
fn sort_key(name: &str) -> (&[u8], &str) {
    (&name.as_bytes()[name.len().saturating_sub(10)..], name)
}
