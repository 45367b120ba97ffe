//! The lifecycle of a client and its sessions, across links.
//!
//! ```text
//! Starting ──▶ Live ◀──▶ Replacing
//!     └─────────┴───────────┴──▶ Closing ──▶ Stopped
//! ```

mod closing;
mod heartbeat;
mod identity;
#[cfg(test)]
mod tests;
mod zxid;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use self::closing::CloseWaiter;
pub(super) use self::heartbeat::Reach;
use self::{
    closing::Closing,
    heartbeat::Heartbeat,
    identity::{Identities, Identity, Origin},
    zxid::LastZxid,
};
use super::{
    Scope,
    call::Answer,
    link::{Internal, Link, Purpose, Reply},
    link_end::LinkEnd,
    outbox::Outbox,
};
use crate::{
    Config, Error, ErrorKind, Outcome, Result,
    config::OnExpiry,
    messages::{QuorumSync, SavedSession},
    watch::{EndReason, SessionEvent, SessionState, Status},
    watcher_registry::Update,
    wire::{ConnectRequest, ConnectResponse, Reader},
};

enum Phase {
    /// No link has been open yet.
    Starting {
        since: Instant,
    },
    Live,
    /// The session has expired, and no link has been open for the next one yet.
    Replacing,
    Closing(Closing),
    /// `closed` is the answer to a close. Once anyone has asked for it, the actors are no longer needed.
    Stopped {
        cause: Error,
        closed: Result<()>,
        is_released: bool,
    },
}

/// What the server's answer to a handshake means.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Greeting {
    Accepted,
    /// The server has opened another session, so the one that the link was to resume has ended.
    OtherSession,
}

/// What a closing client does next.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum CloseStep {
    Wait,
    FailWaitingCalls,
    SendClose,
    Stop,
}

/// What follows the end of a session.
pub(super) enum Expiry {
    /// No caller knew of the session, or the client is closing anyway.
    Unnoticed,
    /// A new session will follow.
    Replaced(Error),
    /// The caller asked for that very session, or for no second one.
    Final(Error),
}

pub(super) struct Lifecycle {
    config: Arc<Config>,
    phase: Phase,
    status: Status,
    identities: Identities,
    /// As granted; until then, as configured.
    timeout: Duration,
    /// When an open link was last heard. A link that never opens does not count, although its handshake renews the
    /// session: a client that cannot get through its login must not hold its locks for ever.
    heard: Instant,
    last_zxid: LastZxid,
    heartbeat: Heartbeat,
}

impl Lifecycle {
    pub fn new(config: Arc<Config>, resume: Option<&SavedSession>, now: Instant) -> Self {
        Self {
            phase: Phase::Starting { since: now },
            status: Status::default(),
            identities: Identities::new(resume),
            timeout: config.session_timeout,
            heard: now,
            last_zxid: LastZxid::new(resume.map_or(0, SavedSession::last_zxid)),
            heartbeat: Heartbeat::default(),
            config,
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn last_zxid(&self) -> i64 {
        self.last_zxid.get()
    }

    pub fn want_heartbeat(&mut self, is_wanted: bool) {
        if is_wanted { self.heartbeat.add_holder() } else { self.heartbeat.remove_holder() }
    }

    pub fn has_heartbeat(&self) -> bool {
        self.heartbeat.is_wanted()
    }

    /// The session's generation, and until when it must live.
    pub fn proof(&self) -> Option<(u64, Instant)> {
        Some((
            self.status.generation,
            self.heartbeat.deadline().filter(|_| matches!(self.phase, Phase::Live))?,
        ))
    }

    pub fn is_starting(&self) -> bool {
        matches!(self.phase, Phase::Starting { .. })
    }

    pub fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Starting { .. } | Phase::Live | Phase::Replacing)
    }

    pub fn is_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped { .. })
    }

    /// What the close was answered with, once the client has stopped and was asked to.
    pub fn close_result(&self) -> Option<Result<()>> {
        let Phase::Stopped { closed, is_released: true, .. } = &self.phase else { return None };
        Some(closed.clone().map_err(|error| error.during("close", None)))
    }

    /// Why a handle with this scope can make no call, if it cannot.
    #[inline]
    pub fn check(&self, scope: &Scope) -> Result<()> {
        match &self.phase {
            _ if scope.generation.is_some_and(|pinned| pinned < self.status.generation) => {
                Err(Error::not_sent(ErrorKind::SessionExpired))
            }
            Phase::Stopped { cause, .. } => Err(cause.clone()),
            Phase::Closing(_) => Err(Error::not_sent(ErrorKind::Closed)),
            _ => Ok(()),
        }
    }

    pub fn save(&self) -> Result<SavedSession> {
        let missing = || Error::not_sent(ErrorKind::ConnectionLoss).because("there is no session yet");
        let Identity { id, password, .. } = self.identities.present().ok_or_else(missing)?;
        Ok(SavedSession::new(*id, &**password, self.timeout, self.last_zxid.get()))
    }

    /// The handshake for a new link.
    pub fn connect_request(&mut self) -> ConnectRequest<'_> {
        self.identities.begin_link();
        let trusted = self.identities.present().is_some() && self.last_zxid.suits_handshake();
        ConnectRequest {
            last_zxid: if trusted { self.last_zxid.get() } else { 0 },
            timeout: self.config.session_timeout,
            session: self.identities.of_link().map(|identity| (identity.id, &*identity.password)),
            allow_read_only: self.config.allow_read_only && !self.identities.link_closes_abandoned(),
        }
    }

    pub fn handle_handshake(
        &mut self,
        response: &ConnectResponse<'_>,
        link: &mut Link,
    ) -> Result<Greeting, LinkEnd> {
        self.timeout = match (response.timeout, self.identities.of_link()) {
            (None, None) => return Err(LinkEnd::lost("refused to open a session")),
            (None, Some(_)) => return Err(LinkEnd::SessionGone),
            _ if response.read_only && !self.config.allow_read_only => {
                return Err(LinkEnd::lost("is read-only, and allow_read_only is off"));
            }
            (_, Some(ours)) if ours.id != response.session_id => {
                return if self.is_running() {
                    Ok(Greeting::OtherSession)
                } else {
                    Err(LinkEnd::SessionGone)
                };
            }
            (Some(timeout), Some(_)) => timeout,
            (Some(timeout), None) => {
                self.identities.open(response);
                self.last_zxid.begin_session();
                timeout
            }
        };
        self.heartbeat.handle_handshake(link.begin_login(response.read_only), self.timeout);
        Ok(Greeting::Accepted)
    }

    /// What a link must send right after its credentials.
    pub fn first_request(&self, link: &Link) -> Option<Internal> {
        match self.identities.link_closes_abandoned() {
            true => Some(Internal::CloseSession),
            false => (!self.last_zxid.suits_handshake())
                .then_some(Internal::CatchUp { read_only: link.is_read_only() }),
        }
    }

    /// Handles the reply to one of the session's own requests, and returns how far that is known to have come.
    pub fn handle_internal_reply(
        &mut self,
        request: &Internal,
        reply: &Reply<'_>,
        outbox: &mut Outbox,
    ) -> Result<Reach, LinkEnd> {
        let (zxid, is_ok) = (reply.header.zxid, reply.header.code == 0);
        match request {
            Internal::HeartbeatSync => {
                return Ok(self.heartbeat.beat_answered(is_ok.then_some(Reach::Leader)));
            }
            Internal::HeartbeatWrite => {
                let passed = is_ok && QuorumSync::read_reply(&mut Reader::new(reply.body.bytes())).is_ok();
                return Ok(self.heartbeat.beat_answered(passed.then_some(Reach::Quorum)));
            }
            Internal::CloseSession => return Err(LinkEnd::SessionGone),
            Internal::CatchUp { read_only: true } if self.last_zxid.is_ahead_of(zxid) => {
                return Err(LinkEnd::lost("is read-only, and behind what this client has seen"));
            }
            // After a sync the server has all that the leader has, so if it is still behind, the data is gone.
            Internal::CatchUp { .. } => {
                if self.last_zxid.is_ahead_of(zxid) {
                    tracing::error!(
                        seen = self.last_zxid.get(),
                        found = zxid,
                        "the ensemble's data was wiped or restored"
                    );
                    outbox.push(Update::Announce(Box::new(SessionEvent::DataReset)));
                }
                self.last_zxid.handle_catch_up(zxid);
            }
            Internal::Ping
            | Internal::Probe(_)
            | Internal::Sasl(_)
            | Internal::Credential(_)
            | Internal::CountEphemerals => {}
        }
        Ok(Reach::Server)
    }

    /// Takes from any reply what it proves. `next_request` is the number that the link's next request will have.
    #[inline]
    pub fn handle_reply(&mut self, reply: &Reply<'_>, reach: Reach, next_request: u64, now: Instant) {
        let is_for_call = !matches!(reply.sent.purpose, Purpose::Internal(_) | Purpose::Watches(_));
        self.last_zxid.handle_reply(reply.header.zxid, is_for_call && reply.calls_ahead == 0);
        self.heartbeat.handle_reply(reply.sent.departure, reach, next_request, now);
    }

    pub fn beat_if_due(&mut self, link: &mut Link, now: Instant) {
        if let Some((_, reach)) = self.next_beat(link).filter(|(due, _)| *due <= now) {
            self.heartbeat.beat_sent();
            link.send(
                if reach == Reach::Quorum { Internal::HeartbeatWrite } else { Internal::HeartbeatSync },
                now,
            );
        }
    }

    fn next_beat(&self, link: &Link) -> Option<(Instant, Reach)> {
        self.heartbeat
            .next_beat()
            .filter(|_| link.is_open() && !link.is_read_only() && link.trial().is_none())
    }

    /// A link is ready for calls. Returns whether it is the client's first.
    pub fn handle_open(&mut self, link: &Link, outbox: &mut Outbox) -> bool {
        let is_first = match &mut self.phase {
            Phase::Closing(closing) => std::mem::take(&mut closing.awaits_first_session),
            phase => matches!(std::mem::replace(phase, Phase::Live), Phase::Starting { .. }),
        };
        // An abandoned session that no link could close will expire, now that there is a quorum.
        if !link.is_read_only() {
            self.identities.leave_abandoned(link.heard() + 2 * self.timeout);
        }
        let state = if link.is_read_only() { SessionState::ReadOnly } else { SessionState::Connected };
        let id = self.identities.present().map_or(0, |identity| identity.id);
        tracing::info!(server = %link.endpoint(), session = format_args!("{id:#x}"), timeout = ?self.timeout, "{state}");
        self.status.session_id = Some(id);
        self.status.timeout = Some(self.timeout);
        self.status.server = Some(link.endpoint().clone());
        self.status.authenticated = link.is_authenticated();
        // A link that ended without an announcement, as after a probe, must not change the status.
        self.status.times_connected += u64::from(self.status.state != state);
        if link.is_authenticated() {
            outbox.push(Update::Announce(Box::new(SessionEvent::Authenticated)));
        }
        outbox.push(Update::Status(self.set_status(state, None)));
        is_first
    }

    /// A link has ended. `was_refused` says that its login failed. Returns whether to try the same server again.
    pub fn handle_link_end(&mut self, link: &Link, was_refused: bool, now: Instant) -> bool {
        if link.is_open() {
            self.heard = link.heard();
        }
        let closed_abandoned = self.identities.link_closes_abandoned();
        if closed_abandoned && was_refused {
            self.identities.leave_abandoned(now + 2 * self.timeout);
        }
        // A read-only server hangs up on any attempt to resume, but may open a new session.
        let skips = closed_abandoned && !was_refused && self.config.allow_read_only && self.is_running();
        self.identities.postpone_close(skips);
        skips
    }

    /// Whether the session cannot outlive its link.
    pub fn is_bound_to_link(&self) -> bool {
        self.identities.present().is_some_and(|identity| identity.origin == Origin::ReadOnly)
    }

    /// Tells callers that no server is answering, and why.
    pub fn announce_outage(&mut self, cause: Error, outbox: &mut Outbox) {
        if !self.status.is_final {
            let is_waiting = self.status.state == SessionState::Connecting;
            let state = if is_waiting { SessionState::Connecting } else { SessionState::Disconnected };
            outbox.push(Update::Status(self.set_status(state, Some(cause))));
        }
    }

    fn set_status(&mut self, state: SessionState, cause: Option<Error>) -> Box<Status> {
        (self.status.state, self.status.cause) = (state, cause);
        self.status.authenticated &= state.is_connected();
        Box::new(self.status.clone())
    }

    /// Gives the session up by this client's clock. Follow it with [`expire`](Self::expire).
    pub fn abandon(&mut self, now: Instant) -> String {
        self.identities.abandon();
        format!("no server was heard for {:.1?}", now - self.heard)
    }

    /// The session that the present link is for has ended. If a new one follows, this ends the watches of the old one.
    pub fn expire(&mut self, why: &str, outbox: &mut Outbox) -> Expiry {
        let Some(identity) = self.identities.end() else { return Expiry::Unnoticed };
        self.heartbeat.end_session();
        let is_final = match self.phase {
            Phase::Starting { .. } if identity.origin == Origin::Resumed => true,
            Phase::Live => self.config.on_expiry == OnExpiry::Stop && identity.origin != Origin::ReadOnly,
            _ => return Expiry::Unnoticed,
        };
        tracing::warn!(session = format_args!("{:#x}", identity.id), "the session has expired: {why}");
        let error = Error::not_sent(ErrorKind::SessionExpired).because(why);
        if is_final {
            return Expiry::Final(error);
        }
        let expired = self.set_status(SessionState::Expired, Some(error.clone()));
        outbox.push(Update::EndSession(EndReason::SessionExpired, expired));
        self.status = Status {
            generation: self.status.generation + 1,
            times_connected: self.status.times_connected,
            server: self.status.server.take(),
            ..Status::default()
        };
        (self.phase, self.timeout) = (Phase::Replacing, self.config.session_timeout);
        outbox.push(Update::Status(Box::new(self.status.clone())));
        Expiry::Replaced(error)
    }

    /// Begins to close. Returns true if a client that had stopped needs a link again, to close the session that it abandoned.
    pub fn close(&mut self, waiter: CloseWaiter, outbox: &mut Outbox, now: Instant) -> bool {
        let keeps_session = matches!(waiter, CloseWaiter::Detach(_));
        let has_more_to_close = self.identities.has_abandoned() && !keeps_session;
        match &mut self.phase {
            Phase::Closing(closing) => closing.waiters.push(waiter),
            Phase::Stopped { cause, closed, is_released } if *is_released || !has_more_to_close => {
                outbox.send(waiter.answer(closed, &Err(cause.clone())));
                *is_released = true;
            }
            _ => {
                let (was_stopped, awaits_first_session) = (self.is_stopped(), self.is_starting());
                let limit = self.timeout.min(self.config.request_timeout);
                self.phase = Phase::Closing(Closing {
                    since: now,
                    limit,
                    keeps_session,
                    awaits_first_session,
                    waiters: vec![waiter],
                });
                return was_stopped;
            }
        }
        false
    }

    /// `calls_waiting` says that calls have yet to be sent, and `is_flushed` that none can have to be sent again either.
    pub fn close_step(
        &self,
        link: Option<&Link>,
        calls_waiting: bool,
        is_flushed: bool,
        now: Instant,
    ) -> CloseStep {
        let Phase::Closing(closing) = &self.phase else { return CloseStep::Wait };
        let open_link = link.filter(|link| link.is_open());
        let is_finished = match closing.keeps_session {
            true => open_link.is_none_or(|link| is_flushed && link.is_idle()),
            false => {
                self.identities.present().is_none()
                    && !self.identities.has_abandoned()
                    && (is_flushed || !closing.awaits_first_session)
            }
        };
        if calls_waiting && now >= closing.flush_deadline() {
            CloseStep::FailWaitingCalls
        } else if is_finished || now >= closing.deadline(link.is_none().then_some(self.heard)) {
            CloseStep::Stop
        } else if !closing.keeps_session && is_flushed && open_link.is_some_and(|link| link.trial().is_none())
        {
            CloseStep::SendClose
        } else {
            CloseStep::Wait
        }
    }

    /// Ends every stream. Later calls fail with `cause`. `outage` says why no server could be reached.
    ///
    /// Returns the answers to those who wait for this. They are due once every call has been answered.
    pub fn stop(
        &mut self,
        state: SessionState,
        cause: Error,
        outage: Error,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Vec<Answer> {
        let has_nodes = |identity: &Identity| identity.origin == Origin::Resumed || !self.is_starting();
        let may_leave_nodes =
            self.identities.abandoned_may_live(now) || self.identities.present().is_some_and(has_nodes);
        let (saved, mut waiters, mut is_detached) = (self.save(), Vec::new(), false);
        if let Phase::Closing(closing) = &mut self.phase {
            (waiters, is_detached) = (std::mem::take(&mut closing.waiters), closing.keeps_session);
        }
        let failure =
            if is_detached { Error::not_sent(ErrorKind::Closed).because("it was detached") } else { outage };
        let why = failure.detail().unwrap_or_default();
        let detail = format!("ephemeral nodes may stay until the session times out; {why}");
        let closed = if may_leave_nodes {
            Err(failure.because(detail).with_outcome(Outcome::Unknown))
        } else {
            Ok(())
        };
        let saved = if is_detached { saved } else { Err(cause.clone()) };

        if !std::mem::replace(&mut self.status.is_final, true) {
            let reason = match state {
                SessionState::Expired => EndReason::SessionExpired,
                SessionState::AuthFailed => EndReason::AuthFailed,
                _ => EndReason::Closed,
            };
            match cause.kind() {
                ErrorKind::Closed => tracing::debug!("closed"),
                _ => tracing::error!(%cause, "the client has stopped"),
            }
            outbox.push(Update::EndSession(reason, self.set_status(state, Some(cause))));
        }
        let (cause, is_released) =
            (self.status.cause.clone().unwrap_or(Error::not_sent(ErrorKind::Closed)), !waiters.is_empty());
        let answers = waiters.into_iter().map(|waiter| waiter.answer(&closed, &saved)).collect();
        self.identities.forget_present();
        self.phase = Phase::Stopped { cause, closed, is_released };
        answers
    }

    pub fn next_deadline(&self, link: Option<&Link>, calls_waiting: bool) -> Option<Instant> {
        let beat = link.and_then(|link| self.next_beat(link)).map(|(due, _)| due);
        let session = [self.connect_deadline(), self.disconnect_deadline(link), self.expiry_deadline(link)];
        session.into_iter().chain([self.close_deadline(link, calls_waiting), beat]).flatten().min()
    }

    #[cfg(feature = "metrics")]
    pub fn state(&self) -> SessionState {
        self.status.state
    }

    /// When the first session is overdue.
    pub fn connect_deadline(&self) -> Option<Instant> {
        let Phase::Starting { since } = self.phase else { return None };
        since.checked_add(self.config.connect_timeout?)
    }

    /// When to announce an outage during a planned reconnect. Callers hear of one only if it takes as long as a silent
    /// link is given.
    pub fn disconnect_deadline(&self, link: Option<&Link>) -> Option<Instant> {
        let is_opening = link.is_none_or(Link::is_opening);
        (self.status.state.is_connected() && is_opening).then(|| self.heard + self.timeout * 2 / 3)
    }

    /// When to give the session up. A link that is past its handshake will tell by itself.
    pub fn expiry_deadline(&self, link: Option<&Link>) -> Option<Instant> {
        let is_at_risk = matches!(self.phase, Phase::Live) && link.is_none_or(Link::awaits_handshake);
        is_at_risk.then(|| self.heard + self.timeout * 4 / 3)
    }

    fn close_deadline(&self, link: Option<&Link>, calls_waiting: bool) -> Option<Instant> {
        let Phase::Closing(closing) = &self.phase else { return None };
        let end = closing.deadline(link.is_none().then_some(self.heard));
        Some(if calls_waiting { end.min(closing.flush_deadline()) } else { end })
    }
}
