//! A client on its way to stopping: whom it owes an answer, and how long it tries.

use std::time::{Duration, Instant};

use crate::{
    Result,
    messages::SavedSession,
    session::call::{Answer, ReplyTo},
};

/// Long enough for an election, short enough for a process that wants to exit.
const PATIENCE_WITHOUT_LINK: Duration = Duration::from_secs(3);

/// Who waits for the client to stop.
pub enum CloseWaiter {
    Close(ReplyTo<()>),
    Detach(ReplyTo<SavedSession>),
}

impl CloseWaiter {
    pub(super) fn answer(self, closed: &Result<()>, saved: &Result<SavedSession>) -> Answer {
        match self {
            Self::Close(caller) => {
                Answer::new(caller, closed.clone().map_err(|error| error.during("close", None)))
            }
            Self::Detach(caller) => {
                Answer::new(caller, saved.clone().map_err(|error| error.during("detach", None)))
            }
        }
    }
}

pub(super) struct Closing {
    pub since: Instant,
    pub limit: Duration,
    /// It was asked to detach, and not to close.
    pub keeps_session: bool,
    /// It was closed right after it started, and still gets to send its calls.
    pub awaits_first_session: bool,
    pub waiters: Vec<CloseWaiter>,
}

impl Closing {
    /// When to stop sending the calls that wait.
    pub fn flush_deadline(&self) -> Instant {
        self.since + self.limit / 2
    }

    /// When to give up. `without_link_since` is when a server was last heard, if there is no link now.
    pub fn deadline(&self, without_link_since: Option<Instant>) -> Instant {
        let end = self.since + self.limit;
        without_link_since.map_or(end, |heard| end.min(self.since.max(heard) + PATIENCE_WITHOUT_LINK))
    }
}
