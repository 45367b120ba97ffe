use std::ops::Deref;

use super::{
    Hold, HoldState, Loss,
    monitor::monitor,
    owned_node::{OwnedNode, Removal},
    task::{Task, with_handle_timeout},
};
use crate::{Error, ErrorKind, Outcome, Result};

/// A lock, a lease or leadership. Dropping it lets go in the background.
///
/// Through [`Hold`] it gives the fencing token and the deadline, and says when it can no longer be relied on.
#[derive(Debug)]
#[must_use = "dropping a guard releases it"]
pub struct Guard {
    hold: Hold,
    pub(super) node: OwnedNode,
}

impl Guard {
    /// Makes a guard of a node whose turn has come. Returns `None` if someone deletes the node first.
    ///
    /// The turn was read from one server, which may be cut off from a leader that is about to expire the session. So
    /// this waits until the session's deadline covers the hold. After recent writes it already does.
    pub(super) async fn grant(mut node: OwnedNode, token: i64) -> Result<Option<Self>> {
        let hold = Hold::new(node.zk.clone(), node.path.clone(), token);
        node.monitor = Some(Task::spawn(&node.zk, monitor(node.zk.clone(), hold.clone())));
        let guard = Self { hold, node };
        match guard.until(|state| state != HoldState::InDoubt).await {
            HoldState::Lost(Loss::NodeDeleted) => Ok(None),
            HoldState::Lost(cause @ Loss::SessionEnded) => {
                // A call fails with the reason why the session is over.
                let reason = guard.node.zk.exists(guard.path()).await.err();
                Err(reason.unwrap_or_else(|| guard.lost_by("acquire", cause)))
            }
            HoldState::Lost(cause) => Err(guard.lost_by("acquire", cause)),
            _ => Ok(Some(guard)),
        }
    }

    /// A view that other tasks can keep.
    pub fn hold(&self) -> Hold {
        self.hold.clone()
    }

    /// Lets go, and waits until the node is gone or its session has ended.
    ///
    /// It fails as [`HoldLost`](ErrorKind::HoldLost) if the hold is known to have ended earlier, so that work done
    /// under it may not have been protected. After the handle's timeout it stops waiting, and the deletion goes on.
    pub async fn release(mut self) -> Result<()> {
        let before = self.let_go();
        let removal = self.node.removed();
        let removal = with_handle_timeout(&self.node.zk, "release", self.path(), removal).await;
        let cause = match (before, removal) {
            (HoldState::Lost(cause), _) => cause,
            (_, Ok(Removal::AlreadyGone)) => Loss::NodeDeleted,
            (HoldState::InDoubt, Ok(_)) if self.node.zk.status().is_final => Loss::SessionEnded,
            (_, removal) => return removal.map(drop),
        };
        Err(self.lost_by("release", cause))
    }

    /// Tells those who work under the hold that it is over, before anyone else can get it. Returns the state until now.
    pub(super) fn let_go(&self) -> HoldState {
        let before = self.hold.state();
        self.hold.lose(Loss::Released);
        before
    }

    pub(super) fn lost_by(&self, operation: &'static str, cause: Loss) -> Error {
        Error::new(ErrorKind::HoldLost, Outcome::Refused)
            .with_source(cause)
            .during(operation, Some(self.path()))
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
