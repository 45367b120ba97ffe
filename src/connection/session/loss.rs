//! What happens when a link or a session ends.

use std::time::Instant;

use super::{Action, Life, Link, Session, Stage, admission::Blocked, is_lasting};
use crate::{
    Error, ErrorKind,
    config::OnExpiry,
    connection::call::Call,
    transports::Endpoint,
    watch::{EndReason, SessionState},
    watcher_registry::Update,
    wire::Malformed,
};

/// A name that keeps resolving to new addresses must not fill memory.
const MOST_FAILURES_KEPT: usize = 64;

/// Why a link ends.
#[derive(Debug)]
pub(super) enum Break {
    Lost(String),
    /// Lost for a cause that trying this server again does not cure.
    Rejected(String),
    /// The server's bytes make no sense.
    Garbled(Error),
    /// An expected hang-up. The same server is tried again, and nobody is told unless that fails.
    Reconnect,
    /// As planned in [`Link::leaving_for`].
    Leave,
    /// The server says that the session is closed or unknown.
    SessionGone,
    /// The server does not admit this client.
    Refused(Error),
}

pub(super) type Flow<T = ()> = Result<T, Break>;

impl From<Malformed> for Break {
    fn from(fault: Malformed) -> Self {
        Self::Garbled(fault.into())
    }
}

impl Session {
    /// The stream has failed or, with `None`, the server has closed it.
    pub fn handle_stream_end(&mut self, error: Option<std::io::Error>, now: Instant) {
        // The session may have left the link a moment ago. Ending it again would have a stopped client dial.
        if self.link.stage == Stage::Down {
            return;
        }
        let refused = error.as_ref().is_some_and(is_lasting);
        let cause = match (error, self.link.stage) {
            (Some(error), _) => error.to_string(),
            (None, Stage::Handshake) => {
                "closed the connection before the handshake (it may lack a quorum, be behind, or have too many clients)".into()
            }
            (None, _) => "closed the connection".into(),
        };
        let cause = match refused {
            true => Break::Rejected(cause),
            false => self.explanation().map_or(Break::Lost(cause), Break::Rejected),
        };
        self.end_link(cause, now);
    }

    /// What the transport has found out about a server that fails first handshakes. It is asked once.
    fn explanation(&mut self) -> Option<String> {
        let first_handshake = self.link.stage == Stage::Handshake && self.starting_since.is_some();
        let endpoint = self.link.endpoint.clone().filter(|_| first_handshake)?;
        let known = self.explanations.entry(endpoint).or_insert_with_key(|endpoint| {
            self.actions.push_back(Action::Explain(endpoint.clone()));
            None
        });
        known.clone()
    }

    pub fn handle_explanation(&mut self, endpoint: Endpoint, cause: String) {
        if self.starting_since.is_some() {
            self.handle_failure(endpoint.to_string(), cause.clone());
            self.explanations.insert(endpoint, Some(cause));
        }
    }

    /// The transport found no answer in time.
    pub fn ask_again_about(&mut self, endpoint: &Endpoint) {
        self.explanations.remove(endpoint);
    }

    /// An attempt to reach `server` has failed.
    pub fn handle_failure(&mut self, server: String, cause: String) {
        if self.failures.get(&server) != Some(&cause) {
            tracing::warn!(%server, %cause, "no link to the server");
            if self.failures.len() >= MOST_FAILURES_KEPT {
                self.failures.pop_first();
            }
            self.failures.insert(server, cause);
        }
        if !self.status.is_final && self.link.stage != Stage::Open {
            let waiting = self.status.state == SessionState::Connecting;
            let state = if waiting { SessionState::Connecting } else { SessionState::Disconnected };
            self.announce(state, Some(self.outage(ErrorKind::ConnectionLoss)));
        }
    }

    /// An error that lists why each server failed.
    pub(super) fn outage(&self, kind: ErrorKind) -> Error {
        let mut causes: Vec<_> =
            self.failures.iter().map(|(server, cause)| format!("{server}: {cause}")).collect();
        if matches!(self.link.stage, Stage::Handshake | Stage::Login)
            && !self.failures.contains_key(&self.link.server_name())
        {
            causes.push(format!("{}: has not finished the handshake", self.link.server_name()));
        }
        Error::not_sent(kind).because(if causes.is_empty() {
            "no server has answered".into()
        } else {
            causes.join("; ")
        })
    }

    /// Goes to another server, `first` if given, once nothing is in flight.
    pub fn move_on(&mut self, first: Option<Endpoint>, now: Instant) {
        match self.link.stage {
            Stage::Open => self.link.leaving_for = Some(first),
            Stage::Down | Stage::Closing => {}
            _ => self.end_link(Break::Leave, now),
        }
    }

    /// After a panic nothing of the link can be trusted, and actions may have been lost.
    pub fn recover(&mut self, cause: String, now: Instant) {
        self.counters.restarts += 1;
        self.actions.clear();
        self.raise_fence(Blocked::Writes);
        self.fail_waiting(&Error::not_sent(ErrorKind::EarlierWriteFailed), Call::is_write);
        self.sweep_by(Some(now));
        match self.life {
            Life::Stopped { .. } => self.actions.push_back(Action::Stop),
            _ => self.end_link(Break::Lost(cause), now),
        }
    }

    pub(super) fn end_link(&mut self, cause: Break, now: Instant) {
        let garbled = matches!(cause, Break::Garbled(_));
        let cause = garbled.then(|| self.explanation()).flatten().map_or(cause, Break::Rejected);
        let server = self.link.server_name();
        self.note_refusal(&server, matches!(cause, Break::Rejected(_)));
        let lost = |why: &str| Error::not_sent(ErrorKind::ConnectionLoss).because(format!("{server}: {why}"));
        let error = match &cause {
            Break::Lost(why) | Break::Rejected(why) => lost(why),
            Break::Garbled(error) | Break::Refused(error) => error.clone(),
            Break::Reconnect | Break::Leave | Break::SessionGone => lost("the client left it"),
        };
        let link = self.drop_link(now);
        // Each handshake renews the session on the server. A client that cannot log in must not hold its locks for ever.
        if link.stage == Stage::Login {
            self.heard = link.heard_before;
            self.retired.take_if(|_| link.retiring);
        }
        let first = match &cause {
            Break::Reconnect => link.endpoint.clone(),
            Break::Leave => link.leaving_for.clone().flatten(),
            Break::SessionGone => link.endpoint.clone(),
            // A read-only server hangs up on any attempt to resume, but may open a new session.
            Break::Lost(_)
                if link.retiring && self.config.allow_read_only && matches!(self.life, Life::Running) =>
            {
                self.skip_retired = true;
                link.endpoint.clone()
            }
            _ => None,
        };
        self.actions.push_back(Action::Dial { first });
        let read_only_session_ends = self.identity.as_ref().is_some_and(|identity| identity.born_read_only)
            && !matches!(cause, Break::Reconnect);
        let session_is_gone = matches!(cause, Break::SessionGone);

        // The status goes first, so that a caller who gets an error finds the state that explains it.
        match cause {
            Break::Lost(why) | Break::Rejected(why) => self.handle_failure(server, why),
            Break::Garbled(error) => self.handle_failure(server, error.to_string()),
            Break::Refused(error) => self.stop(SessionState::AuthFailed, error, now),
            Break::SessionGone if link.retiring => self.retired = None,
            Break::SessionGone => self.expire("the server has ended it", now),
            Break::Reconnect | Break::Leave => {}
        }
        self.cut_off(link.calls.into(), &error, !garbled);
        if read_only_session_ends && self.identity.is_some() && !self.status.is_final {
            self.expire("it was opened on a read-only server, and no other knows it", now);
        }
        // A close that is complete takes the dial back.
        if session_is_gone {
            self.continue_closing(now);
        }
    }

    pub(super) fn drop_link(&mut self, now: Instant) -> Link {
        let next = Link::down(self.link.number + 1, now);
        std::mem::replace(&mut self.link, next)
    }

    /// A write is never sent again, and neither is a read that would then see a later write.
    fn cut_off(&mut self, mut calls: Vec<Call>, error: &Error, may_resend: bool) {
        let last_write = calls.iter().rposition(Call::is_write);
        if last_write.is_some() {
            self.raise_fence(Blocked::Writes);
        }
        let resend = match may_resend && !self.status.is_final {
            true => calls.split_off(last_write.map_or(0, |index| index + 1)),
            false => Vec::new(),
        };
        for mut call in resend.into_iter().rev().filter(|call| call.deadline.is_some()) {
            call.job.mark_sent(false);
            self.waiting.push_front(call);
        }
        let held_back = if last_write.is_some() { self.waiting.extract(Call::is_write) } else { Vec::new() };
        calls.into_iter().for_each(|call| self.outbox.fail(call, error.clone()));
        held_back
            .into_iter()
            .for_each(|call| self.outbox.fail(call, Error::not_sent(ErrorKind::EarlierWriteFailed)));
    }

    /// The session is over. No link may be past its handshake.
    pub(super) fn expire(&mut self, why: &str, now: Instant) {
        let Some(identity) = self.identity.take().filter(|identity| identity.announced) else { return };
        self.confirmed = None;
        self.heartbeat.end_session();
        if matches!(self.life, Life::Closing(_)) {
            return;
        }
        tracing::warn!(session = format_args!("{:#x}", identity.id), "the session has expired: {why}");
        self.counters.expirations += 1;
        let error = Error::not_sent(ErrorKind::SessionExpired).because(why);
        // The caller asked for that very session, or for no second one.
        if self.starting_since.is_some()
            || (self.config.on_expiry == OnExpiry::Stop && !identity.born_read_only)
        {
            return self.stop(SessionState::Expired, error, now);
        }
        self.raise_fence(Blocked::Everything);
        self.announce(SessionState::Expired, Some(error.clone()));
        self.outbox.push(Update::EndAll(EndReason::SessionExpired));
        self.status.generation += 1;
        self.status.session_id = None;
        self.status.timeout = None;
        self.timeout = self.config.session_timeout;
        self.announce(SessionState::Connecting, None);
        self.fail_waiting(&error, |_| true);
    }
}
