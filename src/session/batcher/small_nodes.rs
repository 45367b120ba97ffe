//! Which nodes were small a moment ago.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::SMALL_VALUE;
use crate::session::call::NodeKey;

/// A size is known for no longer. To harm a server, many megabytes would have to be written in that time.
const MEMORY: Duration = Duration::from_secs(1);
/// As many as fill a table of 4 MiB.
const MOST_NODES: usize = 114_688;
/// If a node grows, each merged reply that holds it has a copy of its own.
const MOST_COPIES_IN_FLIGHT: u8 = 3;

struct Node {
    known_until: Instant,
    size: u32,
    copies_in_flight: u8,
}

#[derive(Default)]
pub(super) struct SmallNodes {
    nodes: HashMap<NodeKey, Node>,
    next_sweep: Option<Instant>,
    /// Nothing is learnt before this.
    distrust_until: Option<Instant>,
}

impl SmallNodes {
    #[inline]
    pub fn contains(&self, node: NodeKey, now: Instant) -> bool {
        self.nodes.get(&node).is_some_and(|node| now < node.known_until)
    }

    /// Counts one more copy in flight and returns its size, unless the node is unknown or has too many.
    #[inline]
    pub fn add_copy(&mut self, node: NodeKey, now: Instant) -> Option<u32> {
        let node = self.nodes.get_mut(&node)?;
        (now < node.known_until && node.copies_in_flight < MOST_COPIES_IN_FLIGHT).then(|| {
            node.copies_in_flight += 1;
            node.size
        })
    }

    /// A read of `node` has had a small result of `size` bytes. `was_copy` says that it was counted as a copy.
    #[inline]
    pub fn learn(&mut self, node: NodeKey, size: usize, was_copy: bool, now: Instant) {
        debug_assert!(size <= SMALL_VALUE);
        let fresh = Node { known_until: now + MEMORY, size: size as u32, copies_in_flight: 0 };
        if let Some(known) = self.nodes.get_mut(&node) {
            *known =
                Node { copies_in_flight: known.copies_in_flight.saturating_sub(was_copy.into()), ..fresh };
        } else if self.nodes.len() < MOST_NODES && self.distrust_until.is_none_or(|until| until <= now) {
            self.nodes.insert(node, fresh);
            self.next_sweep.get_or_insert(now + 2 * MEMORY);
        }
    }

    pub fn forget(&mut self, node: NodeKey) {
        self.nodes.remove(&node);
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn clear(&mut self) {
        *self = Self { distrust_until: self.distrust_until, ..Self::default() };
    }

    /// A node has grown by a leap behind this client's back. Whoever did that may be going on to its neighbours.
    pub fn distrust(&mut self, now: Instant) {
        *self = Self { distrust_until: Some(now + MEMORY), ..Self::default() };
    }

    /// Frees what is no longer known. It may be called at any time.
    #[inline]
    pub fn sweep(&mut self, now: Instant) {
        if self.next_sweep.take_if(|due| *due <= now).is_some() {
            self.nodes.retain(|_, node| now < node.known_until);
            self.nodes.shrink_to(2 * self.nodes.len());
            self.next_sweep = (!self.is_empty()).then_some(now + MEMORY);
        }
    }
}
