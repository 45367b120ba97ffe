//! The parsed instances of a service, and whose turn it is.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use tokio::time::Instant;

use super::{ServiceInstance, json};
use crate::recipes::{Cache, CachedNode};

/// Stands in for a failure timeout that is too long to add to an instant.
const LONGEST_TIMEOUT: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(Debug)]
pub(super) struct Pool {
    excluded_ids: Vec<String>,
    /// The cache's revision that `nodes` stands for.
    revision: u64,
    nodes: BTreeMap<String, Node>,
    instances: Arc<[Arc<ServiceInstance>]>,
    /// The instances that take turns.
    rotation: Vec<Arc<ServiceInstance>>,
    /// When the first of the failed instances returns to the rotation.
    next_return: Option<Instant>,
    turn: usize,
}

#[derive(Debug)]
struct Node {
    data: Bytes,
    /// Or why the data is of no use.
    instance: Result<Arc<ServiceInstance>, String>,
    failed_until: Option<Instant>,
}

impl Pool {
    pub fn new(excluded_ids: impl IntoIterator<Item = String>) -> Self {
        Self {
            excluded_ids: excluded_ids.into_iter().collect(),
            revision: 0,
            nodes: BTreeMap::new(),
            instances: Arc::default(),
            rotation: Vec::new(),
            next_return: None,
            // Programs that start together would otherwise all begin with the same instance.
            turn: fastrand::usize(..),
        }
    }

    pub fn excluded(&self) -> impl Iterator<Item = &String> {
        self.excluded_ids.iter()
    }

    pub fn instances(&self) -> Arc<[Arc<ServiceInstance>]> {
        self.instances.clone()
    }

    /// The paths of the nodes that hold no instance, each with the reason.
    pub fn unusable(&self) -> impl Iterator<Item = (String, String)> {
        self.nodes.iter().filter_map(|(path, node)| Some((path.clone(), node.instance.clone().err()?)))
    }

    /// Catches up with `cache`. Only the nodes whose data has changed are parsed again.
    pub fn refresh(&mut self, cache: &Cache) {
        let revision = cache.revision();
        if std::mem::replace(&mut self.revision, revision) == revision {
            return;
        }
        let mut known = std::mem::take(&mut self.nodes);
        for cached in cache.children_of(cache.path()).unwrap_or_default() {
            let node = known.remove(&cached.path).filter(|node| node.data == cached.data);
            let node = node.unwrap_or_else(|| Node::parse(&cached));
            self.nodes.insert(cached.path, node);
        }
        self.instances = self.included().map(|(instance, _)| instance.clone()).collect();
        self.rebuild_rotation();
    }

    pub fn pick(&mut self) -> Option<Arc<ServiceInstance>> {
        if self.next_return.is_some_and(|due| due <= Instant::now()) {
            self.rebuild_rotation();
        }
        self.turn = self.turn.wrapping_add(1);
        self.rotation.get(self.turn.checked_rem(self.rotation.len())?).cloned()
    }

    pub fn pass_over(&mut self, failed: &ServiceInstance, timeout: Duration) {
        let until = Instant::now() + timeout.min(LONGEST_TIMEOUT);
        for node in self.nodes.values_mut().filter(|node| node.instance.as_deref() == Ok(failed)) {
            node.failed_until = Some(until);
        }
        self.rebuild_rotation();
    }

    /// The instances that are not excluded, each with the end of its last failure timeout.
    fn included(&self) -> impl Iterator<Item = (&Arc<ServiceInstance>, Option<Instant>)> {
        let all =
            self.nodes.values().filter_map(|node| Some((node.instance.as_ref().ok()?, node.failed_until)));
        all.filter(|(instance, _)| !self.excluded_ids.contains(&instance.id))
    }

    fn rebuild_rotation(&mut self) {
        let now = Some(Instant::now());
        let available = self.included().filter(|(instance, _)| instance.is_available());
        let (failed, healthy): (Vec<_>, Vec<_>) = available.partition(|&(_, until)| until > now);
        let next_return = failed.iter().filter_map(|&(_, until)| until).min();
        // An instance that may have recovered is better than none.
        let rotation = if healthy.is_empty() { failed } else { healthy };
        self.rotation = rotation.into_iter().map(|(instance, _)| instance.clone()).collect();
        self.next_return = next_return;
    }
}

impl Node {
    fn parse(cached: &CachedNode) -> Self {
        let instance = json::parse(&cached.data)
            .map_err(|error| error.to_string())
            .and_then(|instance| Ok(instance.check_uri().map(|()| Arc::new(instance))?))
            .inspect_err(|reason| tracing::warn!(path = ?cached.path, reason, "an instance is left out"));
        Self { data: cached.data.clone(), instance, failed_until: None }
    }
}
