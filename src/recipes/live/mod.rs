//! Typed values that follow their nodes.

mod follow;
mod values;

use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use futures_util::StreamExt;
use serde::{Serialize, de::DeserializeOwned};

use self::{follow::Source, values::Values};
use super::{
    CacheState, Changes,
    error::{check_name, check_path},
    shared_node,
    task::{Task, with_handle_timeout, with_timeout},
};
use crate::{Client, Error, ErrorKind, Outcome, Result, path, tree};

/// A node's JSON as a `T` that follows the server. Each change is parsed once, and reading takes no lock.
///
/// Data that does not parse leaves the last good value in place, and shows in [`errors`](Self::errors). Clones share
/// one value, which stops following when they and its streams are all dropped. It needs ZooKeeper 3.6.
///
/// ```
/// # use actix_zookeeper::{Client, Result, recipes::Live};
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let server = actix_zookeeper_testkit::MemoryServer::start();
/// # let zk = server.client().await?;
/// let limit = Live::<u32>::new(&zk, "/settings/limit", 100);
/// assert_eq!(*limit.get(), 100);
/// limit.set(&200).await?;
/// assert_eq!(*limit.get(), 200);
/// # Ok(()) }
/// ```
pub struct Live<T> {
    source: Arc<Source<T>>,
    _follower: Arc<Task>,
}

/// An item of [`Live::changes`] and [`LiveMap::changes`].
#[derive(Debug)]
#[non_exhaustive]
pub struct LiveView<T> {
    /// As from [`Live::get`].
    pub value: Arc<T>,
    /// As from [`Live::errors`].
    pub errors: Vec<Error>,
    /// As from [`Live::state`].
    pub state: CacheState,
}

impl<T> Clone for LiveView<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), errors: self.errors.clone(), state: self.state.clone() }
    }
}

impl<T: 'static> actix::Message for LiveView<T> {
    type Result = ();
}

impl<T: DeserializeOwned + Send + Sync + 'static> Live<T> {
    /// Starts following `path` and returns at once, even while ZooKeeper is down.
    ///
    /// The value is `default` until the first load, and whenever there is no node.
    pub fn new(zk: &Client, path: impl Into<String>, default: T) -> Self {
        let default = Arc::new(default);
        Self::start(zk, path.into(), 0, move |values: &Values<T>| {
            values.good().next().map_or(&default, |(_, value)| value).clone()
        })
    }

    /// Writes `value`, creating the node and its ancestors if they are missing.
    ///
    /// When it returns, [`get`](Self::get) shows this value or a later one.
    pub async fn set(&self, value: &T) -> Result<()>
    where
        T: Serialize,
    {
        self.write(self.path(), Some(encode(self.path(), value)?)).await
    }
}

impl<T: Send + Sync + 'static> Live<T> {
    fn start<V: DeserializeOwned + Send + Sync + 'static>(
        zk: &Client,
        path: String,
        depth: usize,
        assemble: impl Fn(&Values<V>) -> Arc<T> + Send + 'static,
    ) -> Self {
        let source = Source::new(zk.ordered(), path, depth, assemble);
        Self { _follower: Arc::new(Task::spawn(zk, source.follow())), source }
    }

    /// The last good value.
    pub fn get(&self) -> Arc<T> {
        self.source.value()
    }

    /// The path that it follows.
    pub fn path(&self) -> &str {
        self.source.path()
    }

    /// Why the server's present data is not in use: it does not parse, or cannot be read. Empty if all is well.
    pub fn errors(&self) -> Vec<Error> {
        self.source.views().borrow().errors.clone()
    }

    /// Whether it is following the server. It is [stale](CacheState::Stale) until the first load, and while its
    /// path cannot be read.
    pub fn state(&self) -> CacheState {
        self.source.state()
    }

    /// The value, the errors and the state, now and whenever one of them changes.
    pub fn changes(&self) -> Changes<LiveView<T>> {
        let views = Changes::new(self.source.views(), |view| matches!(view.state, CacheState::Stopped(_)));
        let live = self.clone();
        Changes::of(views.inspect(move |_| _ = &live))
    }

    /// Waits for the first load, for a program that must not run on the default.
    ///
    /// It fails with the first of the [`errors`](Self::errors), if there are any.
    pub async fn loaded(&self, timeout: Duration) -> Result<Arc<T>> {
        let source = self.source.clone();
        let load = async move { source.cache().await };
        with_timeout(self.source.client(), "load live value", self.path(), timeout, load).await?;
        self.errors().into_iter().next().map_or_else(|| Ok(self.get()), Err)
    }

    /// Waits, for at most the handle's timeout, until it shows every write that was complete before this call.
    pub async fn sync(&self) -> Result<()> {
        let source = self.source.clone();
        let sync = async move { source.sync().await };
        with_handle_timeout(self.source.client(), "sync live value", self.path(), sync).await
    }

    /// Sets the node at `path`, or deletes it if there is no `data`, and waits until that shows.
    async fn write(&self, path: &str, data: Option<Vec<u8>>) -> Result<()> {
        check_path(WRITE, path)?;
        let (source, node) = (self.source.clone(), path.to_owned());
        with_handle_timeout(self.source.client(), WRITE, path, async move {
            match data {
                Some(data) => shared_node::put(source.client(), &node, data.into()).await?,
                None => shared_node::remove(source.client(), &node).await?,
            }
            // The write was applied, so the error must not say that it was refused.
            source.sync().await.map_err(|error| error.with_outcome(Outcome::Unknown))
        })
        .await
    }
}

const WRITE: &str = "write live value";

/// Refuses a value that no reader could use, such as a float that is not a number.
fn encode<T: Serialize + DeserializeOwned>(path: &str, value: &T) -> Result<Vec<u8>> {
    let data = tree::to_json(path, value)?;
    match serde_json::from_slice::<T>(&data) {
        Ok(_) => Ok(data),
        Err(error) => Err(Error::not_sent(ErrorKind::InvalidData)
            .because("its JSON cannot be read back")
            .with_source(error)
            .during(WRITE, Some(path))),
    }
}

impl<T> Clone for Live<T> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), _follower: self._follower.clone() }
    }
}

// The value is left out, as settings may hold secrets.
impl<T> fmt::Debug for Live<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Live").field("path", &self.source.path()).finish_non_exhaustive()
    }
}

/// The children of a node as a map from their names to their JSON, each kept like a [`Live`] value.
///
/// A change parses only the child that changed. A child that has never had a good value is left out of the map.
pub struct LiveMap<T>(Live<BTreeMap<String, Arc<T>>>);

impl<T: DeserializeOwned + Send + Sync + 'static> LiveMap<T> {
    /// Starts following the children of `path`, which need not exist. The map is empty until the first load.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        Self(Live::start(zk, path.into(), 1, |values: &Values<T>| {
            Arc::new(values.good().map(|(name, value)| (name.to_owned(), value.clone())).collect())
        }))
    }

    /// The last good value of each child. It takes no lock and copies nothing.
    pub fn get(&self) -> Arc<BTreeMap<String, Arc<T>>> {
        self.0.get()
    }

    /// Writes the child `name`; see [`Live::set`].
    pub async fn set(&self, name: impl AsRef<str>, value: &T) -> Result<()>
    where
        T: Serialize,
    {
        let child = self.child(name.as_ref())?;
        self.0.write(&child, Some(encode(&child, value)?)).await
    }

    /// Deletes the child `name` if there is one, and waits until [`get`](Self::get) shows that.
    pub async fn remove(&self, name: impl AsRef<str>) -> Result<()> {
        self.0.write(&self.child(name.as_ref())?, None).await
    }

    /// The path whose children it follows.
    pub fn path(&self) -> &str {
        self.0.path()
    }

    /// An error for each node whose present data is not in use; see [`Live::errors`].
    pub fn errors(&self) -> Vec<Error> {
        self.0.errors()
    }

    /// See [`Live::state`].
    pub fn state(&self) -> CacheState {
        self.0.state()
    }

    /// See [`Live::changes`].
    pub fn changes(&self) -> Changes<LiveView<BTreeMap<String, Arc<T>>>> {
        self.0.changes()
    }

    /// See [`Live::loaded`].
    pub async fn loaded(&self, timeout: Duration) -> Result<Arc<BTreeMap<String, Arc<T>>>> {
        self.0.loaded(timeout).await
    }

    /// See [`Live::sync`].
    pub async fn sync(&self) -> Result<()> {
        self.0.sync().await
    }

    fn child(&self, name: &str) -> Result<String> {
        check_name(WRITE, self.path(), "name", name)?;
        Ok(path::join(self.path(), name))
    }
}

impl<T> Clone for LiveMap<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for LiveMap<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("LiveMap").field(&self.0).finish()
    }
}
