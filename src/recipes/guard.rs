use std::ops::Deref;

use super::{
    Hold, HoldState, Loss, RecipeError, RecipeResult,
    claim::{Claim, Removal, Ticket},
    monitor::monitor,
    task::{Task, promptly},
};

/// A lock, a lease or leadership. Dropping it lets go in the background.
///
/// Through [`Hold`] it gives the fencing token, and says when it can no longer be relied on.
#[derive(Debug)]
#[must_use = "dropping a guard releases it"]
pub struct Guard {
    hold: Hold,
    pub(super) claim: Claim,
}

impl Guard {
    pub(super) fn new(mut claim: Claim, token: i64) -> Self {
        let hold = Hold::new(claim.zk.clone(), claim.path.clone(), token);
        claim.monitor = Some(Task::spawn(&claim.zk, monitor(claim.zk.clone(), hold.clone())));
        Self { hold, claim }
    }

    pub(super) fn of(ticket: Ticket) -> Self {
        Self::new(ticket.claim, ticket.stat.czxid)
    }

    /// A view that other tasks can keep.
    pub fn hold(&self) -> Hold {
        self.hold.clone()
    }

    /// Lets go, and waits until the node is gone or its session has ended.
    ///
    /// It fails as [`Lost`](RecipeError::Lost) if the hold is known to have ended earlier, so that work done under it
    /// may not have been protected. After `request_timeout` it stops waiting, and the deletion goes on.
    pub async fn release(mut self) -> RecipeResult<()> {
        let before = self.let_go();
        let removal = self.claim.removed();
        let removal = promptly(&self.claim.zk, self.path(), removal).await;
        match (before, removal) {
            (HoldState::Lost(cause), _) => Err(self.lost_by(cause)),
            (_, Ok(Removal::Forestalled)) => Err(self.lost_by(Loss::NodeDeleted)),
            (HoldState::InDoubt, Ok(_)) if self.claim.zk.status().is_final => {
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

    pub(super) fn lost_by(&self, cause: Loss) -> RecipeError {
        RecipeError::Lost { path: self.path().to_owned(), cause }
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
