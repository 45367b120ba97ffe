//! Closing, detaching, and the final stop.

use std::time::{Duration, Instant};

use super::{Action, Session, Stage, link::Purpose};
use crate::{
    Error, ErrorKind, Outcome, Result,
    connection::call::ReplyTo,
    messages::SavedSession,
    watch::{EndReason, SessionState},
    watcher_registry::Update,
    wire::opcode,
};

/// Long enough for an election, short enough for a process that wants to exit.
const PATIENCE_WITHOUT_LINK: Duration = Duration::from_secs(3);

pub(super) enum Life {
    Running,
    Closing(Closing),
    Stopped { cause: Error, owed: Vec<Box<dyn FnOnce() + Send>>, released: bool },
}

pub(super) struct Closing {
    since: Instant,
    keep_session: bool,
    waiters: Vec<Farewell>,
}

/// Who waits for the client to stop.
pub(crate) enum Farewell {
    Close(ReplyTo<()>),
    Detach(ReplyTo<SavedSession>),
}

impl Farewell {
    fn answer(self, closed: Result<()>, saved: Result<SavedSession>) -> Box<dyn FnOnce() + Send> {
        Box::new(move || match self {
            Self::Close(Some(caller)) => {
                drop(caller.send(closed.map_err(|error| error.during("close", None))))
            }
            Self::Detach(Some(caller)) => {
                drop(caller.send(saved.map_err(|error| error.during("detach", None))))
            }
            Self::Close(None) | Self::Detach(None) => {}
        })
    }
}

impl Session {
    pub fn close(&mut self, waiter: Farewell, now: Instant) {
        match &mut self.life {
            Life::Running => {
                let keep_session = matches!(waiter, Farewell::Detach(_));
                self.life = Life::Closing(Closing { since: now, keep_session, waiters: vec![waiter] });
            }
            Life::Closing(closing) => closing.waiters.push(waiter),
            Life::Stopped { cause, owed, released } => {
                owed.push(waiter.answer(Ok(()), Err(cause.clone())));
                *released = true;
            }
        }
    }

    /// Once the client has stopped and every stream and call has ended, answers those who wait for that.
    /// Returns whether the actors are no longer needed.
    pub fn poll_finished(&mut self) -> bool {
        match &mut self.life {
            Life::Stopped { owed, released, .. } if self.outbox.is_settled() => {
                while let Some(answer) = owed.pop() {
                    answer();
                }
                *released
            }
            _ => false,
        }
    }

    /// When to stop sending the calls that wait, and when to give up.
    fn closing_deadlines(&self) -> Option<[Instant; 2]> {
        let Life::Closing(closing) = &self.life else { return None };
        let end = closing.since + self.timeout.min(self.config.request_timeout);
        let give_up = match self.link.stage {
            Stage::Down => end.min(closing.since.max(self.heard) + PATIENCE_WITHOUT_LINK),
            _ => end,
        };
        Some([closing.since + (end - closing.since) / 2, give_up])
    }

    pub(super) fn closing_deadline(&self) -> Option<Instant> {
        self.closing_deadlines()
            .map(|[flush, give_up]| if self.waiting.len() > 0 { flush.min(give_up) } else { give_up })
    }

    pub(super) fn continue_closing(&mut self, now: Instant) {
        let (Life::Closing(closing), Some([flush, give_up])) = (&self.life, self.closing_deadlines()) else {
            return;
        };
        let (keep_session, closed) = (closing.keep_session, Error::not_sent(ErrorKind::Closed));
        if now >= flush {
            self.fail_waiting(&closed, |_| true);
        }
        let flushed = self.waiting.len() == 0;
        let finished = match keep_session {
            true => self.link.stage < Stage::Open || (flushed && self.link.is_idle()),
            // A client that is closed right after it started still gets to send its calls.
            false => {
                self.identity.is_none()
                    && self.retired.is_none()
                    && (flushed || self.starting_since.is_none())
            }
        };
        if finished || now >= give_up {
            self.stop(SessionState::Closed, closed, now);
        } else if !keep_session && flushed && self.link.stage == Stage::Open && !self.link.is_reserved() {
            self.send_close(now);
        }
    }

    pub(super) fn send_close(&mut self, now: Instant) {
        self.link.stage = Stage::Closing;
        self.send(opcode::CLOSE_SESSION, Purpose::CloseSession, now, |_| {});
    }

    /// Ends every call and stream. Later calls fail with `cause`.
    pub(super) fn stop(&mut self, state: SessionState, cause: Error, now: Instant) {
        match state {
            SessionState::Closed if cause.kind() == ErrorKind::Closed => tracing::debug!("closed"),
            _ => tracing::error!(%cause, "the client has stopped"),
        }
        let (mut owed, mut released) = (Vec::new(), false);
        let saved = self.save();
        if let Life::Closing(closing) = std::mem::replace(&mut self.life, Life::Running) {
            let unconfirmed = !closing.keep_session && (self.identity.is_some() || self.retired.is_some());
            let closed = if unconfirmed { Err(self.unconfirmed_close()) } else { Ok(()) };
            let saved = if closing.keep_session { saved } else { Err(cause.clone()) };
            owed = closing
                .waiters
                .into_iter()
                .map(|waiter| waiter.answer(closed.clone(), saved.clone()))
                .collect();
            released = true;
        }
        self.life = Life::Stopped { cause: cause.clone(), owed, released };
        (self.identity, self.retired, self.confirmed, self.starting_since) = (None, None, None, None);
        self.status.is_final = true;
        self.announce(state, Some(cause.clone()));
        self.outbox.push(Update::EndAll(match state {
            SessionState::Expired => EndReason::SessionExpired,
            SessionState::AuthFailed => EndReason::AuthFailed,
            _ => EndReason::Closed,
        }));
        self.actions.retain(|action| matches!(action, Action::Fence(_)));
        self.actions.push_back(Action::Stop);
        for call in self.drop_link(now).calls {
            self.outbox.fail(call, cause.clone());
        }
        self.fail_waiting(&cause, |_| true);
    }

    fn unconfirmed_close(&self) -> Error {
        let outage = self.outage(ErrorKind::ConnectionLoss);
        let why = format!(
            "ephemeral nodes may stay until the session times out; {}",
            outage.detail().unwrap_or_default()
        );
        outage.because(why).with_outcome(Outcome::Unknown)
    }
}
