use serde::{Deserialize, Serialize};

use super::{Malformed, Reader};

/// What the server knows about a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stat {
    /// The transaction that created the node.
    pub czxid: i64,
    /// The transaction that last set its data.
    pub mzxid: i64,
    /// When it was created, in Unix milliseconds.
    pub ctime: i64,
    /// When its data was last set, in Unix milliseconds.
    pub mtime: i64,
    /// How often its data was set. It can wrap to negative numbers.
    pub version: i32,
    /// How often a child was added or removed.
    pub cversion: i32,
    /// How often its ACL was set.
    pub aversion: i32,
    /// The session that owns an ephemeral node; 0 for all others, container and TTL nodes too.
    pub ephemeral_owner: i64,
    /// The length of its data in bytes.
    pub data_length: i32,
    /// The number of its children.
    pub num_children: i32,
    /// The transaction that last added or removed a child.
    pub pzxid: i64,
}

impl Stat {
    pub(crate) const SIZE: usize = 68;

    /// Whether the node ends with a session.
    pub fn is_ephemeral(&self) -> bool {
        self.ephemeral_owner != 0
    }

    #[inline]
    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let reader = &mut Reader::new(reader.array::<{ Self::SIZE }>()?);
        Ok(Self {
            czxid: reader.long()?,
            mzxid: reader.long()?,
            ctime: reader.long()?,
            mtime: reader.long()?,
            version: reader.int()?,
            cversion: reader.int()?,
            aversion: reader.int()?,
            ephemeral_owner: reader.long()?,
            data_length: reader.int()?,
            num_children: reader.int()?,
            pzxid: reader.long()?,
        })
    }
}
