//! A node as a cache shows it.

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

/// A value up to this size is copied for each reader, which costs hardly more than sharing it.
const MOST_COPIED: usize = 512;

/// A node's data. Plain `Bytes` is twice as wide, and keeps a second block from the first time that it is cloned.
#[derive(PartialEq, Eq)]
enum Data {
    Copied(Box<[u8]>),
    Shared(Box<Bytes>),
}

impl Data {
    fn new(data: Bytes) -> Self {
        if data.len() <= MOST_COPIED {
            Self::Copied(Vec::from(data).into())
        } else {
            Self::Shared(data.into())
        }
    }

    fn to_bytes(&self) -> Bytes {
        match self {
            Self::Copied(data) => Bytes::copy_from_slice(data),
            Self::Shared(data) => Bytes::clone(data),
        }
    }
}

/// A node without its path, as the mirror keeps it.
#[derive(PartialEq, Eq)]
pub(super) struct Stored {
    data: Data,
    czxid: i64,
    mzxid: i64,
    ctime: i64,
    mtime: i64,
    version: i32,
    ephemeral_owner: i64,
}

impl Stored {
    pub fn new(data: Bytes, stat: &Stat) -> Self {
        let data = Data::new(data);
        let Stat { czxid, mzxid, ctime, mtime, version, ephemeral_owner, .. } = *stat;
        Self { data, czxid, mzxid, ctime, mtime, version, ephemeral_owner }
    }

    pub fn at(&self, key: &Key) -> CachedNode {
        let Self { czxid, mzxid, ctime, mtime, version, ephemeral_owner, .. } = *self;
        let (path, data) = (key.to_path(), self.data.to_bytes());
        CachedNode { path, data, czxid, mzxid, ctime, mtime, version, ephemeral_owner, is_stale: false }
    }

    pub fn data_length(&self) -> usize {
        match &self.data {
            Data::Copied(data) => data.len(),
            Data::Shared(data) => data.len(),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_come_back_whole_and_only_large_ones_are_shared() {
        for length in [0, 1, MOST_COPIED, MOST_COPIED + 1] {
            let value = Bytes::from_iter((0..length).map(|index| index as u8));
            let stored = Stored::new(value.clone(), &Stat::default());
            let read = stored.at(&Key::new("/node")).data;
            assert_eq!((&read, stored.data_length()), (&value, length));
            assert!(length == 0 || (read.as_ptr() == value.as_ptr()) == (length > MOST_COPIED));
        }
    }
}
