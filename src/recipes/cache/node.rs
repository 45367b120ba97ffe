//! A node as a cache shows it.

use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::{Stat, path, tree};

/// A node in a [`Cache`](super::Cache).
///
/// It has only those parts of a [`Stat`] that a watch keeps current: the counts of children and of ACL changes move
/// without an event.
#[derive(Clone, Debug, PartialEq, Eq)]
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
}

impl CachedNode {
    pub(super) fn new(path: String, data: Bytes, stat: &Stat) -> Self {
        let Stat { czxid, mzxid, ctime, mtime, version, ephemeral_owner, .. } = *stat;
        Self { path, data, czxid, mzxid, ctime, mtime, version, ephemeral_owner }
    }

    /// The last segment of its path.
    pub fn name(&self) -> &str {
        path::name(&self.path)
    }

    /// Its data, parsed as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, crate::Error> {
        tree::from_json(&self.path, &self.data)
    }

    /// Tells a node from one that took its place. The time counts too, as a wiped ensemble uses its zxids again.
    pub(super) fn birth(&self) -> (i64, i64) {
        (self.czxid, self.ctime)
    }
}
