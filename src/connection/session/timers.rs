//! Deadlines of calls, links and sessions. T is the granted session timeout.

use std::time::{Duration, Instant};

use super::{Session, Stage, admission::Blocked, link::Purpose, loss::Break};
use crate::{
    Error, ErrorKind, messages::QuorumSync, session::heartbeat::Reach, watch::SessionState, wire::opcode,
};

const LONGEST_PING_INTERVAL: Duration = Duration::from_secs(10);
/// A sweep looks at every call, so sweeps are kept this far apart for each call, and their cost stays bounded.
const SWEEP_SPACING_PER_CALL: Duration = Duration::from_nanos(100);

impl Session {
    /// When to call [`handle_timeout`](Self::handle_timeout) next.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let link = [
            self.silence_deadline(),
            self.ping_deadline(),
            self.doubt_deadline(),
            self.next_beat().map(|beat| beat.0),
        ];
        let session = [self.first_session_deadline(), self.expiry_deadline(), self.closing_deadline()];
        link.into_iter().chain(session).chain([self.next_sweep]).flatten().min()
    }

    /// May be called at any time. It must come before input that may have lain in a buffer while the thread stood still.
    pub fn handle_timeout(&mut self, now: Instant) {
        let due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        if due(self.first_session_deadline()) {
            return self.stop(SessionState::Closed, self.outage(ErrorKind::ConnectFailed), now);
        }
        if due(self.silence_deadline()) {
            let cause = match self.link.stage {
                Stage::Handshake => "did not answer the handshake in time".into(),
                Stage::Login => "the login did not finish in time".into(),
                _ => format!("gave no reply for {:.1?}", now - self.link.last_reply),
            };
            self.end_link(Break::Lost(cause), now);
        }
        if due(self.doubt_deadline()) {
            self.announce(SessionState::Disconnected, Some(self.outage(ErrorKind::ConnectionLoss)));
        }
        if due(self.expiry_deadline()) {
            if self.link.stage == Stage::Handshake {
                self.end_link(Break::Leave, now);
            }
            self.retired = self.identity.clone();
            self.expire(&format!("no server was heard for {:.1?}", now - self.heard), now);
        }
        if let Some((_, reach)) = self.next_beat().filter(|beat| beat.0 <= now) {
            self.heartbeat.beat_sent();
            match reach {
                Reach::Quorum => {
                    self.send(opcode::MULTI, Purpose::Heartbeat(reach), now, QuorumSync::write_body)
                }
                _ => self.send(opcode::SYNC, Purpose::Heartbeat(reach), now, |out| out.str("/")),
            }
        }
        if due(self.ping_deadline()) {
            self.send(opcode::PING, Purpose::Ping, now, |_| {});
        }
        if due(self.next_sweep) {
            self.sweep(now);
        }
        self.continue_closing(now);
    }

    pub(super) fn first_session_deadline(&self) -> Option<Instant> {
        self.starting_since?.checked_add(self.config.connect_timeout?)
    }

    fn silence_deadline(&self) -> Option<Instant> {
        match self.link.stage {
            Stage::Down => None,
            Stage::Handshake => Some(self.link.handshake_deadline),
            // Bytes alone are not enough: a frame with a false length would swallow replies for ever.
            _ => Some(
                (self.heard + self.timeout * 2 / 3)
                    .min(self.link.last_reply + self.timeout + self.config.request_timeout),
            ),
        }
    }

    /// A planned reconnect is no event, unless it takes as long as a silent link is given.
    fn doubt_deadline(&self) -> Option<Instant> {
        let unreported = self.status.state.is_connected() && self.link.stage < Stage::Open;
        unreported.then(|| self.confirmed.unwrap_or(self.heard) + self.timeout * 2 / 3)
    }

    fn expiry_deadline(&self) -> Option<Instant> {
        let at_risk = self.identity.as_ref().is_some_and(|identity| identity.announced)
            && self.starting_since.is_none()
            && self.link.stage <= Stage::Handshake;
        at_risk.then(|| self.heard + self.timeout * 4 / 3)
    }

    fn next_beat(&self) -> Option<(Instant, Reach)> {
        let link = &self.link;
        self.heartbeat
            .next_beat()
            .filter(|_| link.stage == Stage::Open && !link.read_only && !link.is_reserved())
    }

    fn ping_deadline(&self) -> Option<Instant> {
        let may_ping = matches!(self.link.stage, Stage::Restoring | Stage::Open) && !self.link.is_reserved();
        may_ping.then(|| self.link.last_sent + LONGEST_PING_INTERVAL.min(self.timeout / 3))
    }

    pub(super) fn sweep_by(&mut self, deadline: Option<Instant>) {
        self.next_sweep = self.next_sweep.into_iter().chain(deadline).min();
    }

    /// Ends the calls that are overdue. One in flight keeps its place until its reply has come.
    pub(super) fn sweep(&mut self, now: Instant) {
        let timed_out = match self.link.stage {
            Stage::Open | Stage::Closing => Error::not_sent(ErrorKind::RequestTimeout),
            _ => self.outage(ErrorKind::RequestTimeout),
        };
        let mut hole = false;
        let failed = self.waiting.extract(|call| {
            hole |= call.is_write() && call.is_overdue(now);
            call.is_overdue(now) || (hole && call.is_write())
        });
        if hole {
            self.raise_fence(Blocked::Writes);
        }
        for call in failed {
            let error = if call.is_overdue(now) {
                timed_out.clone()
            } else {
                Error::not_sent(ErrorKind::EarlierWriteFailed)
            };
            self.outbox.fail(call, error);
        }
        for call in self.link.calls.iter_mut().filter(|call| call.is_overdue(now)) {
            call.deadline = None;
            call.job.fail(timed_out.clone());
            call.job.answer();
        }
        let earliest = self.waiting.iter().chain(&self.link.calls).filter_map(|call| call.deadline).min();
        let spacing = SWEEP_SPACING_PER_CALL * u32::try_from(self.waiting.len()).unwrap_or(u32::MAX);
        self.next_sweep = earliest.map(|earliest| earliest.max(now + spacing));
    }
}
