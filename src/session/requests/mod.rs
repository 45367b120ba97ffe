//! Takes each call from its queue to the wire, and from its reply to the outbox.
//!
//! [`waiting`] has the calls that are not sent yet, and [`in_flight`] those that are. The link keeps the frames that carry
//! them, in the same order.

mod barrier;
mod context;
mod ephemerals;
mod in_flight;
#[cfg(test)]
mod tests;
mod waiting;
mod window;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub(super) use self::context::Context;
use self::{
    barrier::Blocks,
    ephemerals::{EphemeralBudget, Verdict},
    in_flight::InFlight,
    waiting::Waiting,
    window::{Refill, Window},
};
use super::{
    batcher::{Batch, Batcher, Conditions, Member},
    call::Call,
    features::Support,
    lifecycle::Reach,
    link::{Body, Internal, Link, Purpose, Reply},
    link_end::CutOff,
    outbox::Outbox,
};
use crate::{
    Config, Error, ErrorKind, EventKind, Result, ServerVersion,
    messages::{Counters, Credential, Role, Spec},
    wire::opcode,
};

/// A sweep looks at every call, so sweeps are kept this far apart for each call, and their cost stays bounded.
const SWEEP_SPACING_PER_CALL: Duration = Duration::from_nanos(100);

pub(super) struct Requests {
    config: Arc<Config>,
    waiting: Waiting,
    batcher: Batcher,
    /// Bursts of batched calls that have begun to arrive, and have not ended.
    open_bursts: usize,
    /// The request that is being put together. It is empty between calls of [`Requests::send_next`].
    batch: Batch,
    in_flight: InFlight,
    window: Window,
    refill: Refill,
    ephemerals: EphemeralBudget,
    /// A write on which the server hung up, and its error. The next link tells whether the server lacks its opcode.
    suspect: Option<(Call, Error)>,
    /// No later than the earliest deadline of a call.
    next_sweep: Option<Instant>,
    counters: Counters,
}

impl Requests {
    pub fn new(config: Arc<Config>, is_resumed: bool) -> Self {
        Self {
            waiting: Waiting::default(),
            batcher: Batcher::new(config.limits.request_size),
            open_bursts: 0,
            batch: Batch::default(),
            in_flight: InFlight::new(config.limits.reply_size),
            window: Window::default(),
            refill: Refill::new(config.limits.calls_in_flight),
            ephemerals: EphemeralBudget::new(config.limits.ephemeral_bytes, is_resumed),
            suspect: None,
            next_sweep: None,
            counters: Counters::default(),
            config,
        }
    }

    pub fn handle_burst(&mut self, is_open: bool) {
        self.open_bursts = if is_open { self.open_bursts + 1 } else { self.open_bursts.saturating_sub(1) };
    }

    #[inline]
    pub fn submit(&mut self, mut call: Call, outbox: &mut Outbox, now: Instant) {
        call.start_clock(now);
        self.next_sweep = self.next_sweep.into_iter().chain(call.deadline()).min();
        self.waiting.admit(call, outbox);
    }

    /// A write found no room, so those that were made after it may not be sent.
    pub fn handle_overflow(&mut self, mut write: Call, outbox: &mut Outbox) {
        write.scope().room.end_overflow();
        self.waiting.raise_barrier(Blocks::Writes, outbox);
        outbox.answer(&mut write);
    }

    /// The marker that is due to be posted to the mailbox; see [`barrier`].
    pub fn take_marker(&mut self) -> Option<u64> {
        self.waiting.take_marker()
    }

    pub fn handle_marker(&mut self, marker: u64) {
        self.waiting.handle_marker(marker);
    }

    /// Sends at most one request for the batcher's calls, and one for the front of the queue. Returns false if nothing can
    /// be done until the server answers.
    ///
    /// `has_heartbeat` says that a heartbeat must be able to get through in time.
    pub fn send_next(&mut self, cx: &mut Context<'_>, has_heartbeat: bool) -> bool {
        let requests_in_flight = cx.link.requests_in_flight();
        let can_merge_reads = self.config.merge_reads
            && cx.features.support(cx.link.endpoint(), opcode::MULTI_READ, ServerVersion::V3_6)
                == Support::Yes;
        // Calls on a batched handle move from the queue to the batcher.
        let is_unordered = |call: &Call| {
            (call.is_groupable() && !cx.link.is_read_only())
                || (call.scope().batched && call.is_mergeable() && can_merge_reads)
        };
        while let Some(call) = self.waiting.queue_mut().pop_front_if(|call| {
            is_unordered(call) && self.ephemerals.check(call.ephemeral_bytes(), cx.now) == Verdict::Allowed
        }) {
            if call.is_write() {
                self.ephemerals.handle_write(call.ephemeral_bytes(), call.may_delete());
            }
            self.batcher.push(call, cx.now);
        }
        self.refill.update(requests_in_flight);
        let has_room = |requests: &Self, link: &Link| {
            let load = window::load(link.requests_in_flight(), requests.in_flight.bytes());
            link.takes_calls()
                && requests.refill.has_room(link.requests_in_flight())
                && (!has_heartbeat || requests.window.has_room(load))
        };
        if !has_room(self, cx.link) {
            return false;
        }
        let distance = cx.link.round_trip().distance();
        let conditions = Conditions {
            distance,
            requests_in_flight,
            can_merge_reads,
            expects_calls: self.open_bursts > 0,
            now: cx.now,
        };
        // The batcher's calls go first, as they were made before those in the queue, and their number in flight is small.
        if self.batcher.len() > 0 && !self.front_needs_idle_link(cx) {
            self.batcher.take_unordered(&mut self.batch, conditions);
            if self.send_batch(cx) && !has_room(self, cx.link) {
                return false;
            }
        }
        let sent_unordered = cx.link.requests_in_flight() > requests_in_flight;
        self.send_front(cx, conditions) || sent_unordered
    }

    fn front_needs_idle_link(&self, cx: &Context<'_>) -> bool {
        self.waiting.queue().front().map(Call::spec).is_some_and(|spec| {
            spec.role == Role::Auth || matches!(support(spec, cx), Support::Untried | Support::Probe(_))
        })
    }

    /// Returns false if the call at the front of the queue has to wait.
    fn send_front(&mut self, cx: &mut Context<'_>, conditions: Conditions) -> bool {
        let Some(call) = self.waiting.queue().front() else { return false };
        let (spec, verdict) = (call.spec(), self.ephemerals.check(call.ephemeral_bytes(), cx.now));
        if call.is_overdue(cx.now) {
            if call.is_ordered_write() {
                self.waiting.fail_overdue(&Error::not_sent(ErrorKind::RequestTimeout), cx.outbox, cx.now);
                return true;
            }
            return self.refuse_front(ErrorKind::RequestTimeout, cx.outbox);
        }
        match (support(spec, cx), spec.role) {
            (_, Role::Empty) => self.answer_empty(cx.outbox),
            (Support::No, _) => self.refuse_front(ErrorKind::Unsupported { needs: spec.since }, cx.outbox),
            // The server's own refusal could overtake the replies to earlier reads.
            (_, Role::Write | Role::Sync) if cx.link.is_read_only() => {
                self.refuse_front(ErrorKind::NotReadOnly, cx.outbox)
            }
            _ if verdict == Verdict::NeedsCount => self.count_ephemerals(cx),
            _ if verdict == Verdict::Refused => {
                let limit = self.config.limits.ephemeral_bytes;
                self.refuse_front(ErrorKind::TooManyEphemerals { limit }, cx.outbox)
            }
            (Support::Probe(_) | Support::Untried, _) | (_, Role::Auth) if !cx.link.is_idle() => false,
            (Support::Probe(opcode), _) => {
                cx.link.send(Internal::Probe(opcode), cx.now);
                true
            }
            // The reply to a credential overtakes others, and a refusal of it costs the link.
            (Support::Untried, _) | (_, Role::Auth) => {
                let is_sent = self.send_alone(cx);
                cx.link.mark_trial(spec.feature);
                is_sent
            }
            (_, Role::Mergeable) => {
                self.batcher.take_ordered(self.waiting.queue_mut(), &mut self.batch, conditions);
                self.send_batch(cx)
            }
            _ => self.send_alone(cx),
        }
    }

    /// Takes the next step towards a count of the session's ephemeral nodes. Returns false if that has to wait.
    fn count_ephemerals(&mut self, cx: &mut Context<'_>) -> bool {
        match cx.features.support(cx.link.endpoint(), opcode::GET_EPHEMERALS, ServerVersion::V3_6) {
            // A server that cannot list them does not put them into one transaction either.
            Support::No => self.ephemerals = EphemeralBudget::new(self.config.limits.ephemeral_bytes, false),
            _ if !cx.link.is_idle() || self.batcher.len() > 0 => return false,
            Support::Probe(opcode) => cx.link.send(Internal::Probe(opcode), cx.now),
            Support::Yes | Support::Untried => {
                self.ephemerals.begin_count();
                cx.link.send(Internal::CountEphemerals, cx.now);
                cx.link.mark_trial(opcode::GET_EPHEMERALS);
            }
        }
        true
    }

    /// Handles the reply to [`Internal::CountEphemerals`], which lists the paths as the session's end would.
    pub fn handle_ephemerals(&mut self, reply: &Reply<'_>, now: Instant) {
        let bytes = match reply.body {
            Body::Whole(paths) if reply.header.code == 0 => paths.len().saturating_sub(size_of::<i32>()),
            Body::TooLarge(size) => size,
            // A server that will not count gives no reason to think that there is room.
            Body::Whole(_) => usize::MAX,
        };
        self.ephemerals.handle_count(bytes, now);
    }

    fn refuse_front(&mut self, kind: ErrorKind, outbox: &mut Outbox) -> bool {
        if let Some(mut call) = self.waiting.queue_mut().pop_front() {
            outbox.fail(&mut call, Error::not_sent(kind));
        }
        true
    }

    fn answer_empty(&mut self, outbox: &mut Outbox) -> bool {
        if let Some(mut call) = self.waiting.queue_mut().pop_front() {
            match call.decode(0, &[]) {
                Ok(_) => outbox.answer(&mut call),
                Err(error) => outbox.fail(&mut call, error),
            }
        }
        true
    }

    fn send_alone(&mut self, cx: &mut Context<'_>) -> bool {
        let may_go = |call: &mut Call| call.watched().is_none_or(|path| !cx.watches.is_undecided(path));
        let Some(call) = self.waiting.queue_mut().pop_front_if(may_go) else { return false };
        let watch = call.watched().and_then(|path| cx.watches.begin_call(path, call.spec().role));
        let request = cx.link.requests_sent();
        cx.link.send_calls(call.spec().opcode, Purpose::Single { calls: 1 }, cx.now, |output| {
            call.encode(output, watch)
        });
        if call.is_write() {
            self.ephemerals.handle_write(call.ephemeral_bytes(), call.may_delete());
            self.batcher.handle_write(&call, request);
        }
        self.counters.calls_sent += 1;
        self.in_flight.push(Member::alone(call));
        true
    }

    /// Returns false if the batch is empty.
    fn send_batch(&mut self, cx: &mut Context<'_>) -> bool {
        let Some((opcode, purpose)) = self.batch.request() else { return false };
        let (request, calls) = (cx.link.requests_sent(), purpose.calls() as u64);
        cx.link.send_calls(opcode, purpose, cx.now, |output| self.batch.encode(output));
        self.counters.calls_sent += calls;
        if !opcode::is_write(opcode) {
            self.counters.reads_sent += calls;
            self.counters.reads_merged += if calls > 1 { calls } else { 0 };
            self.counters.merged_requests += u64::from(calls > 1);
        }
        for member in self.batch.drain() {
            if member.call.is_write() {
                self.batcher.handle_write(&member.call, request);
            }
            self.in_flight.push(member);
        }
        true
    }

    /// Handles the reply to a request that carries calls. Returns how far that request is known to have come.
    #[inline]
    pub fn handle_reply(
        &mut self,
        reply: &Reply<'_>,
        cx: &mut Context<'_>,
        timeout: Duration,
    ) -> Result<Reach> {
        let departure = reply.sent.departure;
        let delay =
            cx.now.saturating_duration_since(departure.at).saturating_sub(cx.link.round_trip().distance());
        let load = window::load(cx.link.requests_in_flight() + 1, self.in_flight.bytes());
        self.window.handle_reply(departure, delay, load, cx.link.requests_sent(), timeout);
        let (reach, again) = self.in_flight.handle_reply(reply, &mut self.batcher, cx)?;
        self.waiting.put_back(again);
        Ok(reach)
    }

    /// Handles the next result of a merged reply. `opcode` is its type, unless it is a failure.
    #[inline]
    pub fn handle_result(
        &mut self,
        opcode: Option<i32>,
        code: i32,
        body: Body<'_>,
        cx: &mut Context<'_>,
    ) -> Result<()> {
        self.in_flight.handle_result(opcode, code, body, &mut self.batcher, cx)
    }

    pub fn handle_event(&mut self, kind: EventKind, path: &str) {
        self.batcher.handle_event(kind, path);
    }

    /// The link has ended with `error`. Calls that may be sent again go back to the queue, and the others fail.
    pub fn cut_off(&mut self, error: &Error, cause: CutOff, outbox: &mut Outbox) {
        let mut batcher = std::mem::replace(&mut self.batcher, Batcher::new(self.config.limits.request_size));
        self.waiting.put_back(batcher.extract(|_| true));
        self.waiting.put_back(self.batch.drain().map(|member| member.call).collect());
        self.window = Window::default();
        self.ephemerals.handle_link_end();
        let (again, mut lost) = self.in_flight.cut_off(cause != CutOff::Final);
        self.waiting.put_back(again);
        let has_hole = lost.iter().any(Call::is_ordered_write);
        if has_hole {
            self.waiting.raise_barrier(Blocks::Writes, outbox);
        }
        if cause == CutOff::OnTrial && self.suspect.is_none() {
            self.suspect = lost.pop().map(|write| (write, error.clone()));
        }
        outbox.fail_all(lost, error);
        if has_hole {
            self.waiting.fail_writes(outbox);
        }
    }

    /// The opcode of the write on which a server hung up, if it is not yet known why.
    pub fn suspect(&self) -> Option<i32> {
        self.suspect.as_ref().map(|(call, _)| call.spec().feature)
    }

    /// Fails the write on which a server hung up, if there is one: as unsupported, or else as cut off.
    pub fn fail_suspect(&mut self, is_unsupported: bool, outbox: &mut Outbox) {
        if let Some((mut call, lost)) = self.suspect.take() {
            let unsupported = Error::not_sent(ErrorKind::Unsupported { needs: call.spec().since });
            outbox.fail(&mut call, if is_unsupported { unsupported } else { lost });
        }
    }

    /// The session has expired, so the calls that were meant for it fail, also those still in the mailbox.
    pub fn expire(&mut self, error: &Error, outbox: &mut Outbox) {
        self.waiting.raise_barrier(Blocks::Everything, outbox);
        self.fail_waiting(error, outbox);
    }

    /// A panic may have lost a write, and the deadline of the next sweep.
    pub fn recover(&mut self, outbox: &mut Outbox, now: Instant) {
        self.waiting.fail_writes(outbox);
        self.next_sweep = Some(now);
    }

    pub fn fail_waiting(&mut self, error: &Error, outbox: &mut Outbox) {
        self.fail_suspect(false, outbox);
        outbox.fail_all(self.batcher.extract(|_| true), error);
        self.waiting.fail(error, outbox, |_| true);
    }

    pub fn next_sweep(&self) -> Option<Instant> {
        self.next_sweep
    }

    /// Fails the calls that are overdue with `error`.
    pub fn sweep(&mut self, error: &Error, outbox: &mut Outbox, now: Instant) {
        if self.suspect.as_ref().is_some_and(|(call, _)| call.is_overdue(now)) {
            self.fail_suspect(false, outbox);
        }
        self.waiting.fail_overdue(error, outbox, now);
        outbox.fail_all(self.batcher.extract(|call| call.is_overdue(now)), error);
        self.in_flight.fail_overdue(error, outbox, now);
        let suspect = self.suspect.iter().map(|(call, _)| call);
        let calls = self
            .waiting
            .queue()
            .iter()
            .chain(self.batcher.iter())
            .chain(self.in_flight.calls())
            .chain(suspect);
        let spacing = SWEEP_SPACING_PER_CALL * u32::try_from(self.calls_waiting()).unwrap_or(u32::MAX);
        self.next_sweep = calls.filter_map(Call::deadline).min().map(|earliest| earliest.max(now + spacing));
    }

    /// Gives back the memory that is no longer needed. It may be called at any time.
    pub fn tidy(&mut self, now: Instant) {
        self.waiting.tidy();
        self.batcher.tidy(now);
    }

    pub fn calls_waiting(&self) -> usize {
        self.waiting.queue().len() + self.batcher.len()
    }

    /// Whether every call has been sent for the last time.
    pub fn is_flushed(&self) -> bool {
        self.calls_waiting() == 0 && !self.batcher.has_writes_in_flight()
    }

    pub fn next_opcode(&self) -> Option<i32> {
        self.waiting.queue().front().map(|call| call.spec().opcode)
    }

    pub fn credentials(&self) -> &[Credential] {
        self.in_flight.credentials()
    }

    /// The counters that concern calls.
    pub fn counters(&self) -> Counters {
        Counters {
            calls_waiting: self.calls_waiting(),
            calls_in_flight: self.in_flight.len(),
            ..self.counters
        }
    }
}

#[inline]
fn support(spec: Spec, cx: &Context<'_>) -> Support {
    cx.features.support(cx.link.endpoint(), spec.feature, spec.since)
}
