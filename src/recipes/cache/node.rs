//! A node as a cache shows it.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::key::Key;
use crate::{Result, Stat, path, tree};

/// A node in a [`Cache`](super::Cache).
///
/// It has only those parts of a [`Stat`] that a watch keeps current: the counts of children and of ACL changes move
/// without an event.
#[derive(Clone, Debug, Eq)]
#[non_exhaustive]
pub struct CachedNode {
    /// Its path.
    pub path: String,
    /// Its data. Null data reads as empty.
    pub data: Bytes,
    /// The transaction that created it.
    pub czxid: i64,
    /// The transaction that last set its data.
    pub mzxid: i64,
    /// When it was created, in Unix milliseconds.
    pub ctime: i64,
    /// When its data was last set, in Unix milliseconds.
    pub mtime: i64,
    /// How often its data was set.
    pub version: i32,
    /// The session that owns it if it is ephemeral, and otherwise 0.
    pub ephemeral_owner: i64,
    /// Whether the cache was not [current](super::CacheState::Current) when this was read from it, so that the server
    /// may have something else. It is false in events, whose stream reports the state itself. `==` ignores it.
    pub is_stale: bool,
}

impl PartialEq for CachedNode {
    fn eq(&self, other: &Self) -> bool {
        let stat = |it: &Self| (it.czxid, it.mzxid, it.ctime, it.mtime, it.version, it.ephemeral_owner);
        stat(self) == stat(other) && self.path == other.path && self.data == other.data
    }
}

impl CachedNode {
    /// The last segment of its path.
    pub fn name(&self) -> &str {
        path::name(&self.path)
    }

    /// Its data, parsed as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        tree::from_json(&self.path, &self.data)
    }
}

/// A node without its path, as the mirror keeps it.
#[derive(PartialEq, Eq)]
pub(super) struct Stored {
    /// `Bytes` is twice as wide, and keeps a second block from the first time that it is cloned.
    data: Arc<[u8]>,
    czxid: i64,
    mzxid: i64,
    ctime: i64,
    mtime: i64,
    version: i32,
    ephemeral_owner: i64,
}

impl Stored {
    pub fn new(data: &[u8], stat: &Stat) -> Self {
        // The default takes no allocation.
        let data = if data.is_empty() { Arc::default() } else { data.into() };
        let Stat { czxid, mzxid, ctime, mtime, version, ephemeral_owner, .. } = *stat;
        Self { data, czxid, mzxid, ctime, mtime, version, ephemeral_owner }
    }

    pub fn at(&self, key: &Key) -> CachedNode {
        let Self { czxid, mzxid, ctime, mtime, version, ephemeral_owner, .. } = *self;
        let (path, data) = (key.to_path(), Bytes::from_owner(self.data.clone()));
        CachedNode { path, data, czxid, mzxid, ctime, mtime, version, ephemeral_owner, is_stale: false }
    }

    pub fn data_length(&self) -> usize {
        self.data.len()
    }

    /// Tells a node from one that took its place. The time counts too, as a wiped ensemble uses its zxids again.
    pub fn is_same_node(&self, other: &Self) -> bool {
        (self.czxid, self.ctime) == (other.czxid, other.ctime)
    }

    /// Whether this is the version of the node that `stat` describes.
    pub fn has_stat(&self, stat: &Stat) -> bool {
        (self.czxid, self.mzxid) == (stat.czxid, stat.mzxid)
    }
}
