//! The nodes that a cache holds, and the events that changing them causes. No I/O.

use std::collections::BTreeSet;

use super::{
    Cache, CacheEvent, CacheEvents, CacheState, CachedNode, events::Subscriber, key::Key, pages::Pages,
};
use crate::{Error, path};

/// What a read of one path found.
pub(super) enum Finding {
    Node(CachedNode),
    Absent(Key),
    Unreadable(Key, Error),
}

/// Every node in it but the root has its parent in it.
pub(super) struct Mirror {
    root: String,
    nodes: Pages,
    unreadable: BTreeSet<Key>,
    revision: u64,
    state: CacheState,
    subscribers: Vec<Subscriber>,
    buffer_limit: usize,
}

impl Mirror {
    pub fn new(root: &str, buffer_limit: usize) -> Self {
        Self {
            root: root.to_owned(),
            nodes: Pages::default(),
            unreadable: BTreeSet::new(),
            revision: 0,
            state: CacheState::Stale,
            subscribers: Vec::new(),
            buffer_limit,
        }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn state(&self) -> CacheState {
        self.state.clone()
    }

    pub fn get(&self, path: &str) -> Option<CachedNode> {
        self.nodes.get(&Key::new(path))
    }

    pub fn nodes(&self) -> Vec<CachedNode> {
        self.nodes.nodes_from(&Key::default()).collect()
    }

    pub fn children(&self, parent: &str) -> Vec<CachedNode> {
        let mut children: Vec<CachedNode> = Vec::new();
        let mut start = Key::new(parent).next();
        // Runs of leaves are read in one go, and whatever lies below a child is jumped over.
        loop {
            let before = children.len();
            let is_child = |node: &CachedNode| path::parent(&node.path) == Some(parent);
            children.extend(self.nodes.nodes_from(&start).take_while(is_child));
            match children[before..].last() {
                Some(last) => start = Key::new(&last.path).after_subtree(),
                None => return children,
            }
        }
    }

    pub fn unreadable(&self) -> Vec<String> {
        self.unreadable.iter().cloned().map(Key::into_path).collect()
    }

    /// The keys of the nodes, readable or not, from `start` up to but without `end`: children before parents.
    pub fn keys_between(&self, start: &Key, end: &Key) -> Vec<Key> {
        let mut keys: Vec<_> = self.nodes.keys_from(start).take_while(|key| key < end).collect();
        keys.reverse();
        keys.extend(self.unreadable.range(start..).take_while(|key| *key < end).cloned());
        keys
    }

    pub fn subscribe(&mut self, cache: Cache) -> CacheEvents {
        let (mut subscriber, events) = Subscriber::new(cache);
        subscriber.tell(CacheEvent::State(self.state()), self.buffer_limit);
        self.subscribers.retain(Subscriber::is_listening);
        if !matches!(self.state, CacheState::Stopped(_)) {
            self.subscribers.push(subscriber);
        }
        events
    }

    pub fn set_state(&mut self, state: CacheState) {
        if self.state != state && !matches!(self.state, CacheState::Stopped(_)) {
            self.state = state.clone();
            self.tell(|| CacheEvent::State(state));
        }
        if matches!(self.state, CacheState::Stopped(_)) {
            self.subscribers.clear();
        }
    }

    /// Applies reads that were all made after the events that called for them.
    pub fn apply(&mut self, findings: Vec<Finding>) {
        let mut found = Vec::new();
        // Backwards, as the paths are sorted and children are to go first.
        for finding in findings.into_iter().rev() {
            match finding {
                Finding::Node(node) => {
                    let is_new = self.make_way(&Key::new(&node.path), &node).is_none();
                    found.push((if is_new { node.czxid } else { node.mzxid }, node));
                }
                Finding::Absent(key) => self.remove_subtree(&key),
                Finding::Unreadable(key, error) => self.leave_out(key, error),
            }
        }
        found.sort_by_key(|(zxid, node)| (*zxid, node.path.len()));
        for (_, node) in found {
            // Otherwise the parent is newer than its last read, so its event and this node's are still to come.
            if self.has_place_for(&node.path) {
                self.put(&Key::new(&node.path), node);
            }
        }
    }

    fn has_place_for(&self, path: &str) -> bool {
        path == self.root || path::parent(path).is_some_and(|parent| self.get(parent).is_some())
    }

    /// Whether it has the node, or has it down as unreadable.
    pub fn knows(&self, key: &Key) -> bool {
        self.nodes.get(key).is_some() || self.unreadable.contains(key)
    }

    /// Whether a node at `path` would be added.
    pub fn would_add(&self, path: &str) -> bool {
        self.get(path).is_none() && self.has_place_for(path)
    }

    pub fn is_replaced_by(&self, key: &Key, node: &CachedNode) -> bool {
        self.nodes.get(key).is_some_and(|old| old.birth() != node.birth())
    }

    /// Removes a node that `node` has replaced. Returns an earlier version of `node` itself.
    fn make_way(&mut self, key: &Key, node: &CachedNode) -> Option<CachedNode> {
        let old = self.nodes.get(key)?;
        if old.birth() != node.birth() {
            self.remove_subtree(key);
            return None;
        }
        Some(old)
    }

    /// The parent of `node` must be there.
    pub fn put(&mut self, key: &Key, node: CachedNode) {
        match self.make_way(key, &node) {
            Some(old) if old == node => {}
            Some(old) => {
                self.nodes.remove(key);
                self.nodes.insert(key, &node);
                self.note(|| CacheEvent::Changed { old, new: node });
            }
            None => self.add(key, node),
        }
    }

    /// [`put`](Self::put), for a node that is known to be missing.
    pub fn add(&mut self, key: &Key, node: CachedNode) {
        self.unreadable.remove(key);
        self.nodes.insert(key, &node);
        self.note(|| CacheEvent::Created(node));
    }

    pub fn leave_out(&mut self, key: Key, error: Error) {
        if !self.unreadable.contains(&key) {
            tracing::warn!(%error, "the cache leaves out a node");
            self.remove_subtree(&key);
            self.unreadable.insert(key);
            self.tell(|| CacheEvent::Unreadable(error));
        }
    }

    fn remove_subtree(&mut self, key: &Key) {
        self.keys_between(key, &key.after_subtree()).iter().for_each(|key| self.remove(key));
    }

    /// The node must have no children.
    pub fn remove(&mut self, key: &Key) {
        self.unreadable.remove(key);
        if let Some(node) = self.nodes.remove(key) {
            self.note(|| CacheEvent::Deleted(node));
        }
    }

    fn note(&mut self, change: impl FnOnce() -> CacheEvent) {
        self.revision += 1;
        self.tell(change);
    }

    fn tell(&mut self, event: impl FnOnce() -> CacheEvent) {
        self.subscribers.retain(Subscriber::is_listening);
        if let Some((last, others)) = self.subscribers.split_last_mut() {
            let event = event();
            others.iter_mut().for_each(|subscriber| subscriber.tell(event.clone(), self.buffer_limit));
            last.tell(event, self.buffer_limit);
        }
    }
}
