//! What a sync changes, and its counts.

use bytes::Bytes;

use crate::tree::Entry;

/// One change of a sync's target. In its paths, `/` is the root of either end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The target lacks this node.
    Create(Entry),
    /// The target's node has other data or another ACL.
    Update {
        /// The target's node.
        old: Box<Entry>,
        /// The source's node.
        new: Entry,
    },
    /// The source lacks this node. Its children are deleted before it.
    Delete {
        /// The node's path.
        path: String,
    },
    /// The target's node would give lower numbers to sequential children than the source's.
    Advance {
        /// The node's path.
        path: String,
        /// Its next number in the target, once it has its children.
        old: u32,
        /// Its next number in the source.
        new: u32,
    },
}

impl Change {
    /// The path of the node.
    pub fn path(&self) -> &str {
        match self {
            Self::Create(node) | Self::Update { new: node, .. } => &node.path,
            Self::Delete { path } | Self::Advance { path, .. } => path,
        }
    }

    /// The memory that its paths and data take.
    pub(super) fn bytes(&self) -> usize {
        let data = |node: &Entry| node.data.as_ref().map_or(0, Bytes::len);
        self.path().len()
            + match self {
                Self::Create(node) => data(node),
                Self::Update { old, new } => data(old) + data(new),
                Self::Delete { .. } | Self::Advance { .. } => 0,
            }
    }
}

/// What a sync has done or, in a dry run, would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Nodes that were created.
    pub created: u64,
    /// Nodes whose data or ACL was set.
    pub changed: u64,
    /// Nodes that were deleted.
    pub deleted: u64,
    /// Nodes that were equal, and were not written.
    pub unchanged: u64,
    /// Persistent nodes that only the target has, and that stay.
    pub extra: u64,
    /// Ephemeral nodes of the source, which are left out.
    pub ephemeral: u64,
    /// Nodes whose ACL is not the open one, if the target is a [`Store`](super::Store).
    pub acls_left_out: u64,
    /// Sequence counters that were equal.
    pub counters_equal: u64,
    /// Sequence counters that were advanced.
    pub counters_advanced: u64,
    /// Sequence counters that are higher in the target. No call lowers one, and new nodes still sort last.
    pub counters_ahead: u64,
    /// Sequence counters that stay too low: the target is a [`Store`](super::Store), or the counter is only guessed
    /// from names and would take too long to reach.
    pub counters_left_out: u64,
}

impl Summary {
    /// The number of [`Change`]s.
    pub fn changes(&self) -> u64 {
        self.created + self.changed + self.deleted + self.counters_advanced
    }

    /// The number of the source's persistent nodes that were compared.
    pub fn nodes(&self) -> u64 {
        self.created + self.changed + self.unchanged
    }
}
