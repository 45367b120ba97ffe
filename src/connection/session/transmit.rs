//! From the queue to the wire.

use std::time::Instant;

use super::{Session, Stage, link::Purpose, loss::Break};
use crate::{Error, ErrorKind, ServerVersion, messages::Role, wire};

/// While this much is unwritten, calls stay in the queue, where they still count as not sent.
const OUTPUT_BACKLOG: usize = 256 * 1024;

impl Session {
    /// The bytes to write next. Follow it with [`handle_written`](Self::handle_written).
    pub fn poll_transmit(&mut self, now: Instant) -> &[u8] {
        if self.link.stage == Stage::Open {
            while self.link.leaving_for.is_none()
                && !self.link.is_reserved()
                && self.link.output.len() < OUTPUT_BACKLOG
                && self.send_next(now)
            {}
            if self.link.leaving_for.is_some() && self.link.is_idle() {
                self.end_link(Break::Leave, now);
            }
        }
        self.continue_closing(now);
        &self.link.output[self.link.written..]
    }

    pub fn handle_written(&mut self, count: usize) {
        let link = &mut self.link;
        link.written += count;
        if link.written >= link.output.len() {
            link.written = 0;
            link.output.clear();
            link.output.shrink_to(8 * OUTPUT_BACKLOG);
        }
    }

    /// Returns false if nothing can be done until the server answers.
    fn send_next(&mut self, now: Instant) -> bool {
        if self.renew_child_watch(now) {
            return true;
        }
        if self.link.watches.is_chore_due(self.waiting.front().map(|call| call.spec.opcode)) {
            return match self.supports(ServerVersion::V3_5, now) {
                Some(supported) => {
                    self.do_watch_chore(supported, now);
                    true
                }
                None => false,
            };
        }
        let Some(call) = self.waiting.front() else { return false };
        let spec = call.spec;
        if call.is_overdue(now) {
            self.sweep(now);
            return true;
        }
        if self.link.calls.len() >= self.config.limits.calls_in_flight {
            return false;
        }
        match (self.supports(spec.since, now), spec.role) {
            (None, _) => false,
            (Some(false), _) => self.refuse_next(ErrorKind::Unsupported { needs: spec.since }),
            // The server's own refusal could overtake the replies to earlier reads.
            (_, Role::Write | Role::Sync) if self.link.read_only => self.refuse_next(ErrorKind::NotReadOnly),
            (_, Role::Auth) => self.link.is_idle() && self.send_call(Purpose::LoneCall, now),
            (_, Role::Mergeable) => self.send_reads(now),
            _ => self.send_call(Purpose::Call, now),
        }
    }

    /// `None` means that a probe has to be answered first. It is sent once nothing else is in flight.
    pub(super) fn supports(&mut self, version: ServerVersion, now: Instant) -> Option<bool> {
        let answer = self.link.features.supports(version);
        if answer.is_none() && self.link.is_idle() {
            self.send_probe(version, now);
        }
        answer
    }

    fn refuse_next(&mut self, kind: ErrorKind) -> bool {
        self.waiting.pop_front().map(|call| self.outbox.fail(call, Error::not_sent(kind))).is_some()
    }

    pub(super) fn send_call(&mut self, purpose: Purpose, now: Instant) -> bool {
        let Some(mut call) = self.waiting.pop_front() else { return false };
        let mut watch = None;
        if let Some(path) = &call.watched {
            if self.link.watches.is_undecided(path) {
                self.waiting.push_front(call);
                return false;
            }
            match call.spec.role {
                Role::Watch(kind) => watch = self.link.watches.arm(path, kind),
                _ => self.link.watches.begin_change(path, true),
            }
        }
        // It may have been merged on an earlier link.
        call.stake = None;
        let xid = self.xid_for(call.spec.opcode);
        wire::request(&mut self.link.output, xid, call.spec.opcode, |output| {
            call.encode(output, &self.scope, watch)
        });
        self.counters.calls_sent += 1;
        self.counters.reads_sent += u64::from(call.spec.role == Role::Mergeable);
        self.link.expect(xid, purpose, now);
        self.link.calls.push_back(call);
        true
    }
}
