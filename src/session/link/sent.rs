//! What a link remembers of a request until its reply comes.

use std::time::Instant;

use super::{internal::Internal, watch_request::WatchRequest};

/// What a request in flight is for.
#[derive(Debug, PartialEq)]
pub(in crate::session) enum Purpose {
    /// The session's own, such as a ping.
    Internal(Internal),
    /// The session's own, to restore or remove watches. A call that sets a watch is a `Single`.
    Watches(WatchRequest),
    /// One operation, for this many calls. There are more than one where reads are identical.
    Single { calls: usize },
    /// A `multiRead` with so many results, for so many calls.
    Reads { results: usize, calls: usize },
    /// A `multi` that is made of this many calls.
    Writes { calls: usize },
    /// Its calls were taken back, so nobody reads its reply.
    Recalled,
}

impl Purpose {
    pub fn calls(&self) -> usize {
        match self {
            Self::Single { calls } | Self::Reads { calls, .. } | Self::Writes { calls } => *calls,
            Self::Internal(_) | Self::Watches(_) | Self::Recalled => 0,
        }
    }
}

/// When a request was sent, and how many were sent before it on its link.
#[derive(Clone, Copy, Debug)]
pub(in crate::session) struct Departure {
    pub at: Instant,
    pub number: u64,
}

/// A request in flight.
#[derive(Debug)]
pub(in crate::session) struct Sent {
    pub(super) xid: i32,
    pub departure: Departure,
    pub purpose: Purpose,
    /// The opcode that it tries out, if the server may lack it. Nothing may follow such a request.
    pub trial: Option<i32>,
}
