use std::ops::Deref;

use super::{
    Hold, HoldState, Loss,
    monitor::monitor,
    owned_node::{OwnedNode, Removal, SequentialNode},
    task::{Task, with_handle_timeout},
};
use crate::{Error, ErrorKind, Outcome, Result};

/// A lock, a lease or leadership. Dropping it lets go in the background.
///
/// Through [`Hold`] it gives the fencing token, and says when it can no longer be relied on.
#[derive(Debug)]
#[must_use = "dropping a guard releases it"]
pub struct Guard {
    hold: Hold,
    pub(super) node: OwnedNode,
}

impl Guard {
    pub(super) fn new(mut node: OwnedNode, token: i64) -> Self {
        let hold = Hold::new(node.zk.clone(), node.path.clone(), token);
        node.monitor = Some(Task::spawn(&node.zk, monitor(node.zk.clone(), hold.clone())));
        Self { hold, node }
    }

    pub(super) fn of(own: SequentialNode) -> Self {
        Self::new(own.node, own.stat.czxid)
    }

    /// A view that other tasks can keep.
    pub fn hold(&self) -> Hold {
        self.hold.clone()
    }

    /// Lets go, and waits until the node is gone or its session has ended.
    ///
    /// It fails as [`HoldLost`](ErrorKind::HoldLost) if the hold is known to have ended earlier, so that work done under it
    /// may not have been protected. After the handle's timeout it stops waiting, and the deletion goes on.
    pub async fn release(mut self) -> Result<()> {
        let before = self.let_go();
        let removal = self.node.removed();
        let removal = with_handle_timeout(&self.node.zk, "release", self.path(), removal).await;
        match (before, removal) {
            (HoldState::Lost(cause), _) => Err(self.lost_by(cause)),
            (_, Ok(Removal::Forestalled)) => Err(self.lost_by(Loss::NodeDeleted)),
            (HoldState::InDoubt, Ok(_)) if self.node.zk.status().is_final => {
                Err(self.lost_by(Loss::SessionEnded))
            }
            (_, removal) => removal.map(drop),
        }
    }

    /// Tells those who work under the hold, before anyone else can get it. Returns the state until now.
    pub(super) fn let_go(&self) -> HoldState {
        let before = self.hold.state();
        self.hold.announce(if let HoldState::Lost(_) = before {
            before
        } else {
            HoldState::Lost(Loss::Released)
        });
        before
    }

    pub(super) fn lost_by(&self, cause: Loss) -> Error {
        Error::new(ErrorKind::HoldLost, Outcome::Refused)
            .with_source(cause)
            .during("release", Some(self.path()))
    }
}

impl Deref for Guard {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.hold
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.let_go();
    }
}
