//! The instances of one service, served from a cache.

use std::{
    collections::{BTreeMap, HashMap},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::{Stream, StreamExt, stream::ReadyChunks};
use parking_lot::Mutex;

use super::{ServiceInstance, json};
use crate::{
    Result,
    recipes::{Cache, CacheEvents, CacheState, CachedNode},
};

/// Events that are answered with one view.
const EVENTS_AT_ONCE: usize = 1024;

/// The instances of one service, kept up to date by a [`Cache`]. Reading takes no round trip. Clones share all.
///
/// A node that does not hold an instance's JSON is [left out](Self::left_out), with a warning in the log.
#[derive(Clone, Debug)]
pub struct Service {
    cache: Cache,
    parsed: Arc<Mutex<Parsed>>,
}

#[derive(Debug, Default)]
struct Parsed {
    revision: u64,
    by_path: HashMap<String, (CachedNode, Result<Arc<ServiceInstance>, String>)>,
    all: Arc<[Arc<ServiceInstance>]>,
    available: Vec<Arc<ServiceInstance>>,
    turn: usize,
}

impl Service {
    pub(super) fn new(cache: Cache) -> Self {
        // Programs that start together would otherwise all begin with the same instance.
        let parsed = Parsed { turn: fastrand::usize(..), ..Parsed::default() };
        Self { cache, parsed: Arc::new(Mutex::new(parsed)) }
    }

    /// All instances, also those that are not [available](ServiceInstance::is_available), sorted by their nodes' names.
    pub fn instances(&self) -> Arc<[Arc<ServiceInstance>]> {
        self.parsed.lock().refreshed(&self.cache).all.clone()
    }

    /// The next of the [available](ServiceInstance::is_available) instances, which take turns.
    pub fn pick(&self) -> Option<Arc<ServiceInstance>> {
        let mut parsed = self.parsed.lock();
        let Parsed { available, turn, .. } = parsed.refreshed(&self.cache);
        *turn = turn.wrapping_add(1);
        available.get(turn.checked_rem(available.len())?).cloned()
    }

    /// The paths of the nodes that are not among the [instances](Self::instances), each with the reason.
    pub fn left_out(&self) -> BTreeMap<String, String> {
        let mut parsed = self.parsed.lock();
        let nodes = parsed.refreshed(&self.cache).by_path.iter();
        let unusable =
            nodes.filter_map(|(path, (_, instance))| Some((path.clone(), instance.clone().err()?)));
        let unreadable =
            self.cache.unreadable().into_iter().map(|path| (path, "it cannot be read".to_owned()));
        unusable.chain(unreadable).collect()
    }

    /// Whether it is following the server. While it is not, it serves the instances that it last knew.
    pub fn state(&self) -> CacheState {
        self.cache.state()
    }

    /// Waits until it shows every registration that was complete before this call; see [`Cache::sync`].
    pub async fn sync(&self) -> Result<()> {
        self.cache.sync().await
    }

    /// The instances and the state, now and whenever they change.
    pub fn changes(&self) -> ServiceChanges {
        ServiceChanges {
            service: self.clone(),
            events: self.cache.events().ready_chunks(EVENTS_AT_ONCE),
            last: None,
        }
    }
}

impl Parsed {
    fn refreshed(&mut self, cache: &Cache) -> &mut Self {
        let revision = cache.revision();
        if std::mem::replace(&mut self.revision, revision) != revision {
            let mut known = std::mem::take(&mut self.by_path);
            let mut all = Vec::new();
            for node in cache.children_of(cache.path()) {
                let instance = match known.remove(&node.path) {
                    Some((old, instance)) if old.data == node.data => instance,
                    _ => parse(&node),
                };
                all.extend(instance.iter().cloned());
                self.by_path.insert(node.path.clone(), (node, instance));
            }
            self.available = all.iter().filter(|instance| instance.is_available()).cloned().collect();
            self.all = all.into();
        }
        self
    }
}

fn parse(node: &CachedNode) -> Result<Arc<ServiceInstance>, String> {
    let checked = |instance: ServiceInstance| match instance.check_uri() {
        Ok(()) => Ok(Arc::new(instance)),
        Err(fault) => Err(format!("{:?}: {fault}", node.path)),
    };
    let parsed =
        json::parse(&node.data).map_err(|error| format!("{:?}: {error}", node.path)).and_then(checked);
    parsed.inspect_err(|error| tracing::warn!(%error, "an instance is left out"))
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
            // The state first, so that instances from before a reload are never called current.
            let view = ServiceView { state: self.service.state(), instances: self.service.instances() };
            if self.last.replace(view.clone()).is_none_or(|last| last != view) {
                return Poll::Ready(Some(view));
            }
        }
        Poll::Ready(None)
    }
}
