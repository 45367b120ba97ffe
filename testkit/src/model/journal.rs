//! What the ensemble has been asked and has done, for a test to look at.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Change, ConnectionId, tree::Transaction};

/// A request that a member has read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RequestRecord {
    /// When it was read.
    pub time: Duration,
    /// The connection that it came on.
    pub connection: ConnectionId,
    /// The connection's session.
    pub session: i64,
    /// Its xid.
    pub xid: i32,
    /// Its [`opcode`](crate::opcode).
    pub opcode: i32,
    /// The length of its frame, without the length prefix.
    pub size: usize,
}

#[derive(Default)]
pub(super) struct Journal {
    pub record: bool,
    pub counts: BTreeMap<i32, u64>,
    pub requests: Vec<RequestRecord>,
    pub history: Vec<Change>,
    pub refusals: Vec<&'static str>,
    /// The sessions that a member has refused to resume.
    pub called_expired: BTreeSet<i64>,
}

impl Journal {
    pub fn request(&mut self, request: RequestRecord) {
        *self.counts.entry(request.opcode).or_default() += 1;
        if self.record {
            self.requests.push(request);
        }
    }

    /// Every member reports each commit, and only the first report is kept.
    pub fn committed(&mut self, transaction: &Transaction) {
        if self.record && self.history.last().is_none_or(|last| last.zxid < transaction.zxid) {
            self.history.extend_from_slice(&transaction.changes);
        }
    }

    pub fn refused(&mut self, feature: &'static str) {
        if !self.refusals.contains(&feature) {
            self.refusals.push(feature);
        }
    }
}
