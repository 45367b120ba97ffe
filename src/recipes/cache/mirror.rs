//! The nodes that a cache holds, and the events that changing them causes. No I/O.

use std::collections::{BTreeMap, btree_map::Entry};

use super::{CacheEvent, CachedNode, events::Subscribers, extent::Extent, key::Key, node::Stored};
use crate::{Error, ErrorKind, Result, Stat, path};

/// What a read of one path found.
pub(super) enum Finding {
    Node(Key, Stored, Stat),
    Absent(Key),
    Unreadable(Key, Error),
}

impl Finding {
    pub fn node(path: &str, data: bytes::Bytes, stat: Stat) -> Self {
        Self::Node(Key::new(path), Stored::new(data, &stat), stat)
    }

    pub fn key(&self) -> &Key {
        let (Self::Node(key, ..) | Self::Absent(key) | Self::Unreadable(key, _)) = self;
        key
    }
}

/// Every node in it but the root has its parent in it.
pub(super) struct Mirror {
    extent: Extent,
    nodes: BTreeMap<Key, Stored>,
    unreadable: BTreeMap<Key, Error>,
    /// The nodes that have had children, each with its `pzxid` from before they were last listed, or else 0.
    parents: BTreeMap<Key, i64>,
    revision: u64,
    subscribers: Subscribers,
}

impl Mirror {
    pub fn new(extent: Extent, subscribers: Subscribers) -> Self {
        let (nodes, unreadable, parents) = Default::default();
        Self { extent, nodes, unreadable, parents, revision: 0, subscribers }
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn revision(&self) -> u64 {
        self.revision
    }

    pub fn get(&self, key: &Key) -> Option<&Stored> {
        self.nodes.get(key)
    }

    pub fn nodes(&self, is_stale: bool) -> Vec<CachedNode> {
        self.nodes.iter().map(|(key, node)| CachedNode { is_stale, ..node.at(key) }).collect()
    }

    pub fn keys_from(&self, start: &Key) -> impl Iterator<Item = &Key> {
        self.nodes.range(start..).map(|(key, _)| key)
    }

    pub fn children(&self, parent: &Key) -> impl Iterator<Item = (&Key, &Stored)> {
        let mut rest = self.nodes.range(parent.next()..);
        let mut latest: Option<&Key> = None;
        std::iter::from_fn(move || {
            loop {
                let (key, node) = rest.next()?;
                if parent.levels_to(key)? == 1 {
                    latest = Some(key);
                    return Some((key, node));
                }
                rest = self.nodes.range(latest?.after_subtree()..);
            }
        })
    }

    pub fn unreadable(&self) -> &BTreeMap<Key, Error> {
        &self.unreadable
    }

    /// Fails with the cause if `key` is left out, or lies below a node that is.
    pub fn check_readable(&self, key: &Key) -> Result<()> {
        match self.unreadable.range(..=key).next_back() {
            Some((hidden, error)) if hidden.levels_to(key).is_some() => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub fn parents(&self) -> &BTreeMap<Key, i64> {
        &self.parents
    }

    /// Notes that the children of a node were listed when it had this `pzxid`.
    pub fn note_listed(&mut self, key: Key, pzxid: i64) {
        if self.nodes.contains_key(&key) {
            self.parents.insert(key, pzxid);
        }
    }

    /// Whether it has the node, or has it down as unreadable.
    pub fn knows(&self, key: &Key) -> bool {
        self.nodes.contains_key(key) || self.unreadable.contains_key(key)
    }

    /// Whether a node at `path` would be added.
    pub fn would_add(&self, path: &str) -> bool {
        !self.nodes.contains_key(&Key::new(path))
            && (path == self.extent.path || self.parent_of(path).is_some())
    }

    /// Applies reads that were all made after the events that called for them. They are in the order of their keys.
    pub fn apply(&mut self, findings: Vec<Finding>) {
        let mut found = Vec::new();
        // Backwards, so that children go first.
        for finding in findings.into_iter().rev() {
            match finding {
                Finding::Node(key, node, stat) => {
                    self.remove_if_replaced(&key, &node);
                    found.push((
                        if self.nodes.contains_key(&key) { stat.mzxid } else { stat.czxid },
                        key,
                        node,
                    ));
                }
                Finding::Absent(key) => self.remove_between(&key, &key.after_subtree()),
                Finding::Unreadable(key, error) => self.leave_out(key, error),
            }
        }
        found.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
        for (_, key, node) in found {
            let path = key.to_path();
            match self.parent_of(&path) {
                _ if path == self.extent.path => {}
                Some(parent) => _ = self.parents.entry(parent).or_insert(0),
                // The parent is newer than its last read, so its event and this node's are still to come.
                None => continue,
            }
            self.put(key, node);
        }
    }

    /// Applies the next nodes of a walk, and removes those that it has passed over.
    ///
    /// `unseen` is the least key that the walk had not reached, and the result is that key now.
    pub fn apply_walked(&mut self, mut unseen: Key, findings: Vec<Finding>) -> Key {
        let has_rest = self.keys_from(&unseen).next().is_some() || !self.unreadable.is_empty();
        for finding in findings {
            let key = finding.key();
            if has_rest {
                self.remove_between(&unseen, key);
            }
            unseen = key.next();
            match finding {
                Finding::Node(key, node, stat) => {
                    if has_rest {
                        self.remove_if_replaced(&key, &node);
                    }
                    if stat.num_children > 0 && self.extent.includes_children_of(&key.to_path()) {
                        self.parents.insert(key.clone(), stat.pzxid);
                    }
                    self.put(key, node);
                }
                Finding::Absent(key) => self.remove_between(&key, &key.after_subtree()),
                Finding::Unreadable(key, error) => self.leave_out(key, error),
            }
        }
        unseen
    }

    /// Removes the nodes, readable or not, from `start` up to but without `end`: children before parents.
    pub fn remove_between(&mut self, start: &Key, end: &Key) {
        while let Some(key) = self.unreadable.range(start..end).next().map(|(key, _)| key.clone()) {
            self.unreadable.remove(&key);
            self.revision += 1;
            self.subscribers.wake_views();
        }
        while let Some(key) = self.nodes.range(start..end).next_back().map(|(key, _)| key.clone())
            && let Some(node) = self.nodes.remove(&key)
        {
            self.parents.remove(&key);
            self.revision += 1;
            self.subscribers.tell(|| CacheEvent::Deleted(node.at(&key)));
        }
    }

    /// A map that is filled in order leaves half of its slots empty, and one that is collected leaves none.
    pub fn compact(&mut self) {
        self.nodes = std::mem::take(&mut self.nodes).into_iter().collect();
        self.parents = std::mem::take(&mut self.parents).into_iter().collect();
    }

    fn parent_of(&self, path: &str) -> Option<Key> {
        path::parent(path).map(Key::new).filter(|parent| self.nodes.contains_key(parent))
    }

    fn remove_if_replaced(&mut self, key: &Key, node: &Stored) {
        if self.get(key).is_some_and(|old| !old.is_same_node(node)) {
            self.remove_between(key, &key.after_subtree());
        }
    }

    /// The parent of `node` must be there, and a node that it replaced must be gone.
    fn put(&mut self, key: Key, node: Stored) {
        self.unreadable.remove(&key);
        match self.nodes.entry(key) {
            Entry::Occupied(entry) if *entry.get() == node => return,
            Entry::Occupied(mut entry) => {
                let (key, old) = (entry.key(), entry.get());
                self.subscribers.tell(|| CacheEvent::Changed { old: old.at(key), new: node.at(key) });
                *entry.get_mut() = node;
            }
            Entry::Vacant(entry) => {
                self.subscribers.tell(|| CacheEvent::Created(node.at(entry.key())));
                entry.insert(node);
            }
        }
        self.revision += 1;
    }

    fn leave_out(&mut self, key: Key, error: Error) {
        let path = key.to_path();
        let is_placed = path == self.extent.path || self.parent_of(&path).is_some();
        if is_placed && !self.unreadable.contains_key(&key) {
            tracing::warn!(%error, "the cache leaves out a node");
            self.remove_between(&key, &key.after_subtree());
            self.unreadable.insert(key, error.clone());
            self.revision += 1;
            self.subscribers.tell(|| CacheEvent::Unreadable(error));
        }
    }
}

/// Whether `error` leaves one node out of the mirror, and does not stop the cache.
pub(super) fn is_unreadable(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoAuth | ErrorKind::ReplyTooLarge { .. })
}
