//! A live local mirror of a node, its children or a subtree.

mod audit;
mod backlog;
mod events;
mod extent;
mod follow;
mod key;
mod mirror;
mod node;
mod store;

use std::{fmt, sync::Arc};

use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use self::{
    events::Subscribers,
    extent::Extent,
    follow::{Barrier, Follower},
    key::Key,
    mirror::Mirror,
    store::Store,
};
pub use self::{
    events::{CacheEvent, CacheEvents, CacheState},
    node::CachedNode,
};
use super::{
    confirmation::Confirmation,
    error::{check_path, closed, invalid},
    retry::retry_across_sessions,
    task::{Task, with_handle_timeout},
};
use crate::{Client, Error, ErrorKind, Outcome, Result, tree::bulk::most_calls};

/// A live local mirror of a node, its children or a subtree. Reading it takes no round trip and works on any thread.
///
/// It follows the server through disconnections and new sessions, and serves what it has meanwhile. The mirrored node
/// need not exist. Clones share one mirror, which stops when they and its event streams are all dropped. It needs
/// ZooKeeper 3.6.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    zk: Client,
    extent: Extent,
    store: Store,
    subscribers: Subscribers,
    confirmation: Confirmation,
    barriers: mpsc::UnboundedSender<Barrier>,
    _follower: Task,
}

impl Cache {
    /// Mirrors one node, and waits until it is loaded.
    pub async fn node(zk: &Client, path: impl Into<String>) -> Result<Self> {
        Self::with_depth(zk, path, 0).await
    }

    /// Mirrors a node and its children, and waits until they are loaded.
    pub async fn children(zk: &Client, path: impl Into<String>) -> Result<Self> {
        Self::with_depth(zk, path, 1).await
    }

    /// Mirrors a node and all below it, and waits until they are loaded.
    pub async fn tree(zk: &Client, path: impl Into<String>) -> Result<Self> {
        Self::with_depth(zk, path, usize::MAX).await
    }

    /// Mirrors a node and `depth` levels below it, and waits until they are loaded.
    ///
    /// It fails if the node may not be read, or if loading gets no further for the whole of the handle's timeout.
    pub async fn with_depth(zk: &Client, path: impl Into<String>, depth: usize) -> Result<Self> {
        let path = path.into();
        check_path("load cache", &path)?;
        let (extent, subscribers) =
            (Extent { path, depth }, Subscribers::new(zk.config().limits.watch_buffer, zk.tally()));
        let store = Store::new(Mirror::new(extent.clone(), subscribers.clone()), zk.tally());
        let (barriers, waiting) = mpsc::unbounded_channel();
        // It is sent before the load starts, so that the load is all that it waits for.
        let mut is_loaded = caught_up(&barriers);
        let follower = Follower::new(extent.clone(), store.clone(), subscribers.clone(), waiting);
        let confirmation = follower.confirmation().clone();
        let _follower = Task::spawn(zk, follower.run(zk.ordered()));
        let cache = Self(Arc::new(Shared {
            zk: zk.ordered(),
            extent,
            store,
            subscribers,
            confirmation,
            barriers,
            _follower,
        }));
        let mut loaded = 0;
        while let Err(error) = with_handle_timeout(zk, "load cache", cache.path(), is_loaded).await {
            is_loaded = caught_up(&cache.0.barriers);
            let before = std::mem::replace(&mut loaded, cache.len());
            if loaded == before || error.kind() != ErrorKind::TimedOut {
                return Err(cache.explain(error));
            }
        }
        Ok(cache)
    }

    /// The mirrored path.
    pub fn path(&self) -> &str {
        &self.0.extent.path
    }

    /// The node at `path`, which is a whole path as the client takes it. `None` if there is no such node.
    ///
    /// It fails if the cache cannot know: the path is not valid, is not mirrored, or [cannot be
    /// read](Self::unreadable).
    pub fn get(&self, path: impl AsRef<str>) -> Result<Option<CachedNode>> {
        let (key, is_stale) = (self.key(path.as_ref(), 0)?, !self.is_current());
        let mirror = self.0.store.read();
        mirror.check_readable(&key)?;
        Ok(mirror.get(&key).map(|node| CachedNode { is_stale, ..node.at(&key) }))
    }

    /// The data of the node at `path`, parsed as JSON. It also fails where [`get`](Self::get) does.
    pub fn get_json<T: DeserializeOwned>(&self, path: impl AsRef<str>) -> Result<Option<T>> {
        self.get(path)?.map(|node| node.json()).transpose()
    }

    /// The children of `path`, sorted by name. It fails where [`get`](Self::get) would for a child.
    pub fn children_of(&self, path: impl AsRef<str>) -> Result<Vec<CachedNode>> {
        let (key, is_stale) = (self.key(path.as_ref(), 1)?, !self.is_current());
        self.0.store.read_long(|mirror| {
            mirror.check_readable(&key)?;
            Ok(mirror.children(&key).map(|(key, node)| CachedNode { is_stale, ..node.at(key) }).collect())
        })
    }

    /// All nodes at one moment: each before its children, and siblings sorted by name.
    ///
    /// This cache applies no change while they are copied. Nothing else waits.
    pub fn nodes(&self) -> Vec<CachedNode> {
        let is_stale = !self.is_current();
        self.0.store.read_long(|mirror| mirror.nodes(is_stale))
    }

    /// How many nodes it holds.
    pub fn len(&self) -> usize {
        self.0.store.read().len()
    }

    /// Whether it holds no node, not even the mirrored one.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The paths that are left out, with all below them, because they were found and could not be read.
    pub fn unreadable(&self) -> Vec<String> {
        self.0.store.read().unreadable().keys().map(Key::to_path).collect()
    }

    /// A number that grows with each change of the nodes, to tell whether what was derived from them still holds.
    pub fn revision(&self) -> u64 {
        self.0.store.read().revision()
    }

    /// Whether it is following the server.
    pub fn state(&self) -> CacheState {
        // The confirmation is read first, because the follower renews it only while the state is stale.
        let is_confirmed = self.0.confirmation.is_current(&self.0.zk.status());
        match self.0.subscribers.state() {
            CacheState::Current if !is_confirmed => CacheState::Stale,
            state => state,
        }
    }

    /// Whether the state is [`CacheState::Current`].
    pub fn is_current(&self) -> bool {
        self.state() == CacheState::Current
    }

    /// The cache itself if it is current, for reads that must not be stale: `cache.current()?.get_json(path)`.
    ///
    /// Otherwise it fails as [`Stale`](ErrorKind::Stale), or with the reason why the cache has stopped.
    pub fn current(&self) -> Result<&Self> {
        let stale = match self.state() {
            CacheState::Current => return Ok(self),
            CacheState::Stopped(cause) => return Err(cause),
            CacheState::Stale => Error::new(ErrorKind::Stale, Outcome::Refused),
        };
        let stale = self.0.zk.status().cause.into_iter().fold(stale, Error::with_source);
        Err(stale.during("read cache", Some(self.path())))
    }

    /// The changes from now on. The first item is the present state.
    pub fn events(&self) -> CacheEvents {
        self.0.subscribers.add(self.clone(), false)
    }

    /// [`events`](Self::events) for a view that reads the cache again after each. One also comes when an unreadable
    /// node has gone.
    pub(super) fn wake_ups(&self) -> CacheEvents {
        self.0.subscribers.add(self.clone(), true)
    }

    /// [`nodes`](Self::nodes), and exactly the changes that follow them.
    pub fn nodes_and_events(&self) -> (Vec<CachedNode>, CacheEvents) {
        let is_stale = !self.is_current();
        self.0.store.read_long(|mirror| (mirror.nodes(is_stale), self.events()))
    }

    /// Waits, for at most the handle's timeout, until it shows every write that was complete before this call.
    ///
    /// It also looks for changes that cause no event, which takes a batched read of each node that has children.
    pub async fn sync(&self) -> Result<()> {
        let cache = self.clone();
        let synced = async move {
            let zk = &cache.0.zk;
            retry_across_sessions(zk, || zk.quorum_sync()).await?;
            caught_up(&cache.0.barriers).await
        };
        with_handle_timeout(&self.0.zk, "sync cache", self.path(), synced)
            .await
            .map_err(|error| self.explain(error))
    }

    /// The key of `path`, if it is mirrored with so many `levels` below it.
    fn key(&self, path: &str, levels: usize) -> Result<Key> {
        check_path("read cache", path)?;
        let Extent { path: root, depth } = &self.0.extent;
        match self.0.extent.levels_below(path) {
            Some(mirrored) if mirrored >= levels => Ok(Key::new(path)),
            _ if *depth == usize::MAX => {
                Err(invalid("read cache", path, format_args!("it lies outside {root:?}")))
            }
            _ => Err(invalid(
                "read cache",
                path,
                format_args!("the cache mirrors only {root:?}, to a depth of {depth}"),
            )),
        }
    }

    fn explain(&self, error: Error) -> Error {
        match self.state() {
            CacheState::Stopped(cause) => cause,
            _ => error,
        }
    }
}

/// Ends once the mirror shows what the server has now.
fn caught_up(barriers: &mpsc::UnboundedSender<Barrier>) -> impl Future<Output = Result<()>> + use<> {
    let (barrier, passed) = oneshot::channel();
    let _ = barriers.send(barrier);
    async { passed.await.map_err(|_| closed()) }
}

/// How many reads a cache makes in one burst.
fn reads_at_once(zk: &Client) -> usize {
    most_calls(zk).min(4096)
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("path", &self.path())
            .field("len", &self.len())
            .field("state", &self.state())
            .finish()
    }
}
