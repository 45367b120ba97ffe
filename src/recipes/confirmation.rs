//! Lets the readers of a recipe's state notice an outage that its task has not seen, as when its thread is blocked.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use crate::{SessionState, Status};

/// The connection on which a recipe's task last checked its nodes. Clones share it.
#[derive(Clone, Debug, Default)]
pub(super) struct Confirmation {
    times_connected: Arc<AtomicU64>,
}

impl Confirmation {
    /// Notes that the nodes are checked on the connection of `status`.
    pub fn renew(&self, status: &Status) {
        self.times_connected.store(status.times_connected, Ordering::SeqCst);
    }

    /// Whether the client has reconnected since.
    pub fn is_outdated(&self, status: &Status) -> bool {
        status.times_connected > self.times_connected.load(Ordering::SeqCst)
    }

    /// Whether that connection still serves, with a quorum.
    pub fn is_current(&self, status: &Status) -> bool {
        status.state == SessionState::Connected && !self.is_outdated(status)
    }
}
