use std::time::Duration;

use bytes::Bytes;

use super::{
    Guard,
    queue::{LOCK_MARKERS, Queue},
};
use crate::{Client, Result, tree::Parents};

/// A fair lock across processes, which shares its nodes with Curator's `InterProcessMutex`.
///
/// It is not re-entrant: every call of [`lock`](Self::lock) is a contender of its own.
///
/// ```
/// # use std::time::Duration;
/// # use actix_zookeeper::{Client, Result, recipes::Mutex};
/// # async fn migrate(token: i64) {}
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let servers = actix_zookeeper_testkit::Server::shared().connect_string();
/// # let zk = Client::connect(servers.parse().unwrap()).await.unwrap();
/// let guard = Mutex::new(&zk, "/locks/schema").lock(Duration::from_secs(60)).await?;
/// tokio::select! {
///     () = migrate(guard.token()) => {}
///     state = guard.interrupted() => eprintln!("stopped early: {state:?}"),
/// }
/// guard.release().await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Mutex(Queue);

impl Mutex {
    /// The lock at `path`. Nothing is sent until it is taken.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        Self(Queue::new(zk, path.into(), "lock-", LOCK_MARKERS))
    }

    /// Stores `data` in our node, to tell others who we are. It is empty by default.
    pub fn data(mut self, data: impl AsRef<[u8]>) -> Self {
        self.0.data = Bytes::copy_from_slice(data.as_ref());
        self
    }

    /// Puts `marker` before our node's number. Curator waits for `lock-`, the default, and kazoo for `__lock__`.
    pub fn marker(mut self, marker: impl Into<String>) -> Self {
        self.0.marker = marker.into();
        self.0.rivals.push(self.0.marker.clone());
        self
    }

    /// What the lock's path and its ancestors are created as. kazoo needs them [persistent](Parents::Persistent).
    pub fn parents(mut self, parents: Parents) -> Self {
        self.0.parents = parents;
        self
    }

    /// Waits for the lock, through lost links and expired sessions. `Duration::MAX` waits for ever.
    ///
    /// If it fails or is dropped, its node is removed.
    pub async fn lock(&self, timeout: Duration) -> Result<Guard> {
        self.0.acquire("lock", timeout).await
    }

    /// Takes the lock only if nobody holds it or waits for it.
    pub async fn try_lock(&self) -> Result<Option<Guard>> {
        self.0.try_acquire().await
    }
}
