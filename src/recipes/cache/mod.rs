//! A live local mirror of a node, its children or a subtree.

mod backlog;
mod events;
mod follow;
mod key;
mod mirror;
mod node;
mod pages;

use std::{fmt, sync::Arc};

use parking_lot::RwLock;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

pub use self::{
    events::{CacheEvent, CacheEvents, CacheState},
    node::CachedNode,
};
use self::{follow::Follower, mirror::Mirror};
use super::{
    error::{check_path, closed},
    retry::retry_across_sessions,
    task::{Task, with_handle_timeout},
};
use crate::{Client, Error, ErrorKind, Result};

/// A live local mirror of a node, its children or a subtree. Reading it takes no round trip and works on any thread.
///
/// It follows the server through disconnections and new sessions, and serves what it has meanwhile. The mirrored node
/// need not exist. Clones share one mirror, which stops when they and its event streams are all dropped. It needs
/// ZooKeeper 3.6.
#[derive(Clone)]
pub struct Cache(Arc<Shared>);

struct Shared {
    zk: Client,
    path: String,
    mirror: Arc<RwLock<Mirror>>,
    barriers: mpsc::UnboundedSender<oneshot::Sender<()>>,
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
    /// It fails if the node may not be read, or if loading gets no further for a whole `request_timeout`.
    pub async fn with_depth(zk: &Client, path: impl Into<String>, depth: usize) -> Result<Self> {
        let path = path.into();
        check_path("load cache", &path)?;
        let mirror = Arc::new(RwLock::new(Mirror::new(&path, zk.config().limits.watch_buffer)));
        let (barriers, waiting) = mpsc::unbounded_channel();
        let _follower = Task::spawn(zk, Follower::new(&path, depth, mirror.clone(), waiting).run(zk.clone()));
        let cache = Self(Arc::new(Shared { zk: zk.clone(), path, mirror, barriers, _follower }));
        let mut loaded = 0;
        while let Err(error) = with_handle_timeout(zk, "load cache", cache.path(), cache.caught_up()).await {
            let before = std::mem::replace(&mut loaded, cache.len());
            if loaded == before || error.kind() != ErrorKind::TimedOut {
                return Err(cache.explain(error));
            }
        }
        Ok(cache)
    }

    /// The mirrored path.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// The node at `path`, which is a whole path as the client takes it.
    pub fn get(&self, path: &str) -> Option<CachedNode> {
        self.0.mirror.read().get(path)
    }

    /// The data of the node at `path`, parsed as JSON.
    pub fn get_json<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, crate::Error> {
        self.get(path).map(|node| node.json()).transpose()
    }

    /// The children of `path`, sorted by name.
    pub fn children_of(&self, path: &str) -> Vec<CachedNode> {
        self.0.mirror.read().children(path)
    }

    /// All nodes at one moment: each before its children, and siblings sorted by name.
    pub fn nodes(&self) -> Vec<CachedNode> {
        self.0.mirror.read().nodes()
    }

    /// How many nodes it holds.
    pub fn len(&self) -> usize {
        self.0.mirror.read().len()
    }

    /// Whether it holds no node, not even the mirrored one.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The paths that are left out, with all below them, because they were found and could not be read.
    pub fn unreadable(&self) -> Vec<String> {
        self.0.mirror.read().unreadable()
    }

    /// A number that grows with each change of the nodes, to tell whether what was derived from them still holds.
    pub fn revision(&self) -> u64 {
        self.0.mirror.read().revision()
    }

    /// Whether it is following the server.
    pub fn state(&self) -> CacheState {
        self.0.mirror.read().state()
    }

    /// Whether the state is [`CacheState::Current`].
    pub fn is_current(&self) -> bool {
        self.state() == CacheState::Current
    }

    /// The changes from now on. The first item is the present state.
    pub fn events(&self) -> CacheEvents {
        self.0.mirror.write().subscribe(self.clone())
    }

    /// [`nodes`](Self::nodes), and exactly the changes that follow them.
    pub fn nodes_and_events(&self) -> (Vec<CachedNode>, CacheEvents) {
        let mirror = self.0.mirror.upgradable_read();
        let nodes = mirror.nodes();
        (nodes, parking_lot::RwLockUpgradableReadGuard::upgrade(mirror).subscribe(self.clone()))
    }

    /// Waits, for at most `request_timeout`, until it shows every write that was complete before this call.
    pub async fn sync(&self) -> Result<()> {
        let cache = self.clone();
        let synced = async move {
            let zk = &cache.0.zk;
            retry_across_sessions(zk, || zk.sync(cache.path())).await?;
            cache.caught_up().await
        };
        with_handle_timeout(&self.0.zk, "sync cache", self.path(), synced)
            .await
            .map_err(|error| self.explain(error))
    }

    /// Ends once the events that the client has received by now are in the mirror.
    fn caught_up(&self) -> impl Future<Output = Result<()>> + use<> {
        let (barrier, passed) = oneshot::channel();
        let _ = self.0.barriers.send(barrier);
        async { passed.await.map_err(|_| closed()) }
    }

    fn explain(&self, error: Error) -> Error {
        match self.state() {
            CacheState::Stopped(cause) => cause,
            _ => error,
        }
    }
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
