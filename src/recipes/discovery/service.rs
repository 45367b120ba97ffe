//! The instances of one service, served from a cache.

use std::{
    collections::BTreeMap,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::{Stream, StreamExt, stream::ReadyChunks};
use parking_lot::{Mutex, MutexGuard};

use super::{ServiceInstance, pool::Pool};
use crate::{
    Result,
    recipes::{Cache, CacheEvents, CacheState, Snapshot, snapshot::view_state},
};

/// How many of the cache's events are answered with one view.
const EVENTS_AT_ONCE: usize = 1024;

/// The instances of one service, kept up to date by a [`Cache`]. Reading takes no round trip.
///
/// Clones share their turns and their reported failures. A node that does not hold an instance's JSON is
/// [left out](Self::left_out), with a warning in the log.
#[derive(Clone, Debug)]
pub struct Service {
    cache: Cache,
    pool: Arc<Mutex<Pool>>,
    failure_timeout: Duration,
}

impl Service {
    pub(super) fn new(cache: Cache) -> Self {
        Self { cache, pool: Arc::new(Mutex::new(Pool::new([]))), failure_timeout: Duration::from_secs(10) }
    }

    /// Leaves out the instance with this id, such as the caller's own.
    ///
    /// The result has turns and reported failures of its own, and earlier clones still have the instance.
    #[must_use]
    pub fn without(self, id: impl Into<String>) -> Self {
        let pool = Pool::new(self.pool.lock().excluded().cloned().chain([id.into()]));
        Self { pool: Arc::new(Mutex::new(pool)), ..self }
    }

    /// How long an instance is passed over after [`report_failure`](Self::report_failure). The default is 10 seconds.
    #[must_use]
    pub fn failure_timeout(self, failure_timeout: Duration) -> Self {
        Self { failure_timeout, ..self }
    }

    /// All instances, sorted by their nodes' names, including those that [`pick`](Self::pick) passes over.
    pub fn instances(&self) -> Snapshot<Arc<[Arc<ServiceInstance>]>> {
        Snapshot::of_children(&self.cache, |_| self.pool().instances())
    }

    /// The next of the [available](ServiceInstance::is_available) instances, which take turns.
    ///
    /// It passes over those that have [failed](Self::report_failure), unless all have. While the [state](Self::state)
    /// is not current it picks among the last known, so that an outage of ZooKeeper does not stop the service's calls.
    pub fn pick(&self) -> Option<Arc<ServiceInstance>> {
        self.pool().pick()
    }

    /// Reports that a call to `instance` failed, so that [`pick`](Self::pick) passes over it for a while.
    ///
    /// That ends after the [`failure_timeout`](Self::failure_timeout), or when the instance's registration changes.
    /// Nothing is written to ZooKeeper.
    pub fn report_failure(&self, instance: &ServiceInstance) {
        self.pool().pass_over(instance, self.failure_timeout);
    }

    /// The paths of the nodes that hold no usable instance, each with the reason.
    pub fn left_out(&self) -> BTreeMap<String, String> {
        let unreadable =
            self.cache.unreadable().into_iter().map(|path| (path, "it cannot be read".to_owned()));
        self.pool().unusable().chain(unreadable).collect()
    }

    /// Whether it is following the server. While it is not, it serves the instances that it last knew.
    ///
    /// It is also stale, and has no instances, while the service's own node may not be read.
    pub fn state(&self) -> CacheState {
        view_state(&self.cache)
    }

    /// Waits until it shows every registration that was complete before this call; see [`Cache::sync`].
    pub async fn sync(&self) -> Result<()> {
        self.cache.sync().await
    }

    /// The instances and the state, now and whenever they change.
    pub fn changes(&self) -> ServiceChanges {
        ServiceChanges {
            service: self.clone(),
            events: self.cache.wake_ups().ready_chunks(EVENTS_AT_ONCE),
            last: None,
        }
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        let mut pool = self.pool.lock();
        pool.refresh(&self.cache);
        pool
    }
}

/// An item of [`ServiceChanges`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServiceView {
    /// As from [`Service::instances`].
    pub instances: Arc<[Arc<ServiceInstance>]>,
    /// As from [`Service::state`].
    pub state: CacheState,
}

impl actix::Message for ServiceView {
    type Result = ();
}

/// A stream of the views of a [`Service`], which it keeps running. A consumer that falls behind skips to the newest.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct ServiceChanges {
    service: Service,
    events: ReadyChunks<CacheEvents>,
    last: Option<ServiceView>,
}

impl Stream for ServiceChanges {
    type Item = ServiceView;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<ServiceView>> {
        while std::task::ready!(self.events.poll_next_unpin(cx)).is_some() {
            let Snapshot { value: instances, state } = self.service.instances();
            let view = ServiceView { instances, state };
            if self.last.replace(view.clone()).is_none_or(|last| last != view) {
                return Poll::Ready(Some(view));
            }
        }
        Poll::Ready(None)
    }
}
