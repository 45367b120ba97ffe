use std::time::Duration;

use super::{
    Guard,
    wait_queue::{LOCK_MARKERS, WaitQueue},
};
use crate::{Client, IntoData, Result, tree::Parents};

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
/// if let Err(state) = guard.run(migrate(guard.token())).await {
///     eprintln!("stopped early: {state:?}");
/// }
/// guard.release().await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Mutex(WaitQueue);

impl Mutex {
    /// The lock at `path`. Nothing is sent until it is taken.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        Self(WaitQueue::new(zk, path.into(), "lock-", LOCK_MARKERS))
    }

    /// Stores `data` in our node, to tell others who we are. It is empty by default.
    pub fn data(mut self, data: impl IntoData) -> Self {
        self.0.data = data.into_data();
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
    /// It returns once the session's [deadline](super::Hold::deadline) covers the hold. If it fails or is dropped, its
    /// node is removed.
    pub async fn lock(&self, timeout: Duration) -> Result<Guard> {
        self.0.acquire("lock", timeout).await
    }

    /// Takes the lock only if nobody holds it or waits for it.
    pub async fn try_lock(&self) -> Result<Option<Guard>> {
        self.0.try_acquire().await
    }
}
