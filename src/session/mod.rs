//! The session state machine. It does no I/O and reads no clock.
//!
//! Calls, bytes, the registry's reports and `now` go in. Bytes ([`Session::poll_transmit`]), actions for the driver
//! ([`Session::poll_action`]), updates for the registry ([`Session::poll_updates`]) and the next deadline
//! ([`Session::poll_timeout`]) come out, and any input may change all four. Callers are answered directly.
//!
//! [`Session`] passes each input to the parts that own the state. `docs/architecture.md` lists them, explains the terms,
//! and follows a read, a watch event and a reconnect through them.

mod action;
mod batcher;
mod call;
mod failures;
mod features;
mod lifecycle;
mod link;
mod link_end;
mod outbox;
mod refusals;
mod requests;
mod scope;
#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
mod watches;

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

pub(crate) use self::{
    action::{Action, LoginStep},
    call::{Call, ReplyTo},
    failures::{Explanation, Failure},
    lifecycle::CloseWaiter,
    refusals::UnseenRefusal,
    scope::{Room, Scope},
};
use self::{
    failures::Failures,
    features::Features,
    lifecycle::{CloseStep, Expiry, Greeting, Lifecycle, Reach},
    link::{Incoming, Internal, Link, Milestone, Purpose, Reply, Step},
    link_end::{CutOff, LinkEnd},
    outbox::Outbox,
    requests::{Context, Requests},
    watches::Watches,
};
use crate::{
    Config, Error, ErrorKind, Result,
    messages::{Counters, SavedSession},
    sasl::SaslError,
    transports::Endpoint,
    watch::{EndReason, SessionState, Subscriber},
    watcher_registry::{Report, Update},
    wire::{ConnectResponse, Reader, opcode},
};

pub(crate) struct Session {
    config: Arc<Config>,
    /// Whether each link needs a [`LoginStep`].
    logs_in: bool,
    lifecycle: Lifecycle,
    /// `None` while the driver dials.
    link: Option<Link>,
    requests: Requests,
    watches: Watches,
    outbox: Outbox,
    features: Features,
    failures: Failures,
    actions: VecDeque<Action>,
    /// The counters that [`Requests`] does not keep.
    counters: Counters,
}

impl Session {
    pub fn new(config: Arc<Config>, logs_in: bool, resume: Option<&SavedSession>, now: Instant) -> Self {
        Self {
            logs_in,
            lifecycle: Lifecycle::new(config.clone(), resume, now),
            link: None,
            requests: Requests::new(config.clone(), resume.is_some()),
            watches: Watches::default(),
            outbox: Outbox::default(),
            features: Features::default(),
            failures: Failures::default(),
            actions: VecDeque::from([Action::Dial { first: None }]),
            counters: Counters::default(),
            config,
        }
    }

    // What callers ask.

    #[inline]
    pub fn submit(&mut self, mut call: Call, now: Instant) {
        match self.lifecycle.check(call.scope()) {
            Ok(()) => self.requests.submit(call, &mut self.outbox, now),
            Err(error) => self.outbox.fail(&mut call, error),
        }
    }

    /// `write` has failed because too many calls wait.
    pub fn handle_overflow(&mut self, write: Call) {
        self.requests.handle_overflow(write, &mut self.outbox);
    }

    /// The marker of an [`Action::PostMarker`] has come through the mailbox.
    pub fn handle_marker(&mut self, marker: u64) {
        self.requests.handle_marker(marker);
    }

    pub fn subscribe(&mut self, subscriber: Subscriber) {
        self.outbox.push(Update::Subscribe(subscriber));
    }

    pub fn want_heartbeat(&mut self, is_wanted: bool) {
        self.lifecycle.want_heartbeat(is_wanted);
    }

    pub fn handle_burst(&mut self, is_open: bool) {
        self.requests.handle_burst(is_open);
    }

    /// Why a handle with this scope can make no call, if it cannot.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        self.lifecycle.check(scope)
    }

    pub fn save(&self) -> Result<SavedSession> {
        self.lifecycle.save()
    }

    pub fn close(&mut self, waiter: CloseWaiter, now: Instant) {
        if self.lifecycle.close(waiter, &mut self.outbox, now) {
            self.actions.push_back(Action::Dial { first: None });
        }
    }

    /// Goes to another server, `first` if given, once nothing is in flight.
    pub fn move_on(&mut self, first: Option<Endpoint>, now: Instant) {
        if self.link.as_mut().is_some_and(|link| link.leave(first)) {
            self.end_link(LinkEnd::Planned { next: None }, now);
        }
    }

    // Sending.

    /// The bytes to write next. Follow it with [`handle_written`](Self::handle_written).
    pub fn poll_transmit(&mut self, now: Instant) -> &[u8] {
        let has_heartbeat = self.lifecycle.has_heartbeat();
        if let Some((requests, cx)) = self.requests_in_context(now).as_mut() {
            // Changes to the server's watches go before the calls.
            while cx.link.takes_calls() {
                let made_progress = cx
                    .watches
                    .send_next(cx.link, cx.features, requests.next_opcode(), cx.outbox, now)
                    .unwrap_or_else(|| requests.send_next(cx, has_heartbeat));
                if !made_progress {
                    break;
                }
            }
        }
        if let Some(next) = self.link.as_ref().and_then(Link::ready_to_leave) {
            self.end_link(LinkEnd::Planned { next: next.cloned() }, now);
        }
        self.continue_closing(now);
        self.requests.tidy(now);
        self.link.as_ref().map_or(&[], Link::output)
    }

    pub fn handle_written(&mut self, count: usize) {
        self.link.iter_mut().for_each(|link| link.advance_output(count));
    }

    fn requests_in_context(&mut self, now: Instant) -> Option<(&mut Requests, Context<'_>)> {
        let Self { requests, link, features, watches, outbox, .. } = self;
        Some((requests, Context { link: link.as_mut()?, features, watches, outbox, now }))
    }

    // Receiving.

    /// Handles the start of `input`, and returns how much that was. The rest must be offered again.
    pub fn handle_input(&mut self, input: &[u8], now: Instant) -> usize {
        let mut used = 0;
        while used < input.len() {
            let Some(link) = &mut self.link else { return input.len() };
            let handled = match link.receive(&input[used..], self.config.limits.reply_size, now) {
                Ok((0, None)) => break,
                Ok((count, incoming)) => {
                    used += count;
                    incoming.map_or(Ok(()), |incoming| self.handle_incoming(incoming, now))
                }
                Err(fault) => Err(fault.into()),
            };
            if let Err(end) = handled {
                self.end_link(end, now);
            }
        }
        used
    }

    #[inline]
    fn handle_incoming(&mut self, incoming: Incoming<'_>, now: Instant) -> Result<(), LinkEnd> {
        match incoming {
            Incoming::Handshake(response) => self.handle_handshake(&response, now)?,
            Incoming::RefusedHandshake(kind) => return Err(LinkEnd::refused_handshake(kind)),
            Incoming::Reply(reply) => self.handle_reply(&reply, now)?,
            Incoming::Result { opcode, code, body } => {
                let Some((requests, mut cx)) = self.requests_in_context(now) else { return Ok(()) };
                requests.handle_result(opcode, code, body, &mut cx)?;
            }
            Incoming::Notification { kind, path, zxid } => {
                self.counters.events += 1;
                self.requests.handle_event(kind, path);
                self.watches.handle_event(kind, path, zxid, &mut self.outbox);
            }
        }
        Ok(())
    }

    /// Passes a reply to the part that sent its request. Fails if the link must end.
    #[inline]
    fn handle_reply(&mut self, reply: &Reply<'_>, now: Instant) -> Result<(), LinkEnd> {
        let Self { link: Some(link), lifecycle, features, watches, outbox, .. } = self else { return Ok(()) };
        LinkEnd::check_reply(reply)?;
        features.handle_reply(link.endpoint(), reply, now)?;
        let reach = match &reply.sent.purpose {
            Purpose::Watches(request) => {
                watches.handle_reply(request, reply, outbox).map(|()| Reach::Server)?
            }
            Purpose::Internal(Internal::Sasl(_)) => {
                self.actions.push_back(Action::Challenge(
                    Reader::new(reply.body.bytes()).buffer()?.map(<[u8]>::to_vec),
                ));
                Reach::Server
            }
            Purpose::Internal(Internal::CountEphemerals) => {
                self.requests.handle_ephemerals(reply, now);
                Reach::Server
            }
            Purpose::Internal(request) => lifecycle.handle_internal_reply(request, reply, outbox)?,
            Purpose::Single { .. } | Purpose::Reads { .. } | Purpose::Writes { .. } | Purpose::Recalled => {
                let cx = &mut Context { link, features, watches, outbox, now };
                self.requests.handle_reply(reply, cx, lifecycle.timeout())?
            }
        };
        lifecycle.handle_reply(reply, reach, link.requests_sent(), now);
        LinkEnd::check_aftermath(reply, link.endpoint())?;
        self.continue_opening(now);
        Ok(())
    }

    /// Handles a report from the registry. One that was meant for an earlier link is ignored.
    pub fn handle_report(&mut self, report: Report, now: Instant) {
        match (report, &mut self.link) {
            (Report::Applied(batch), _) => {
                self.watches.handle_applied(batch, &mut self.outbox);
                self.outbox.acknowledge(batch);
            }
            (Report::Interest { path, left }, Some(link)) if link.has_watches() => {
                self.watches.handle_interest(&path, left)
            }
            (Report::Snapshot { batch, watches }, Some(link)) if link.is_at(Step::Listing { batch }) => {
                link.restore(
                    self.watches.restore(
                        *watches,
                        self.lifecycle.last_zxid(),
                        self.config.limits.request_size,
                    ),
                    now,
                );
                self.continue_opening(now);
            }
            (Report::Interest { .. } | Report::Snapshot { .. }, _) => {}
            // A new link rids the server of the watches that have ended.
            (Report::Restarted, _) => {
                self.counters.restarts += 1;
                self.move_on(self.link.as_ref().map(|link| link.endpoint().clone()), now);
            }
        }
    }

    // Opening a link, in the order of `link::Step`.

    /// A stream is open, and the server has `patience` to answer on it.
    pub fn handle_stream(&mut self, endpoint: Endpoint, patience: Duration, now: Instant) {
        let probes =
            self.features.begin_link(&endpoint, self.config.merge_reads, self.requests.suspect(), now);
        self.link = Some(Link::new(endpoint, &self.lifecycle.connect_request(), probes, now + patience, now));
    }

    fn handle_handshake(&mut self, response: &ConnectResponse<'_>, now: Instant) -> Result<(), LinkEnd> {
        let Some(link) = &mut self.link else { return Ok(()) };
        match self.lifecycle.handle_handshake(response, link)? {
            Greeting::Accepted if self.logs_in => {
                self.actions.push_back(Action::Login(link.endpoint().clone()))
            }
            Greeting::Accepted => {
                self.handle_login(Ok(LoginStep::Done { sasl: false, credentials: Vec::new() }), now)
            }
            Greeting::OtherSession => {
                // Here a hang-up costs the session, so doubts are settled before anyone relies on the new one.
                link.add_probes(self.features.doubted(link.endpoint()));
                self.expire("the server has opened another in its place", now);
                return self.handle_handshake(response, now);
            }
        }
        Ok(())
    }

    pub fn handle_login(&mut self, step: Result<LoginStep, SaslError>, now: Instant) {
        let Some(link) = self.link.as_mut().filter(|link| link.is_at(Step::Login)) else { return };
        match step {
            Ok(LoginStep::Token(token)) => link.send(Internal::Sasl(token), now),
            Ok(LoginStep::Done { sasl, credentials }) => {
                let credentials = credentials.into_iter().chain(self.requests.credentials().iter().cloned());
                link.finish_login(sasl, credentials, self.lifecycle.first_request(link), now);
                self.continue_opening(now);
            }
            Err(error) => self.end_link(error.into(), now),
        }
    }

    /// Goes on from the steps `Probing` and `Restoring`, once their requests are answered. At any other time it does nothing.
    #[inline]
    fn continue_opening(&mut self, now: Instant) {
        let Some(link) = &mut self.link else { return };
        match link.next_milestone(now) {
            None => {}
            Some(Milestone::Probed) => {
                let lacks = |opcode| self.features.lacks(link.endpoint(), opcode);
                self.requests.fail_suspect(self.requests.suspect().is_some_and(lacks), &mut self.outbox);
                if lacks(opcode::SET_WATCHES2) {
                    self.outbox.push(Update::EndPersistent(EndReason::Unsupported));
                }
                link.await_watches(self.outbox.push_with_batch(Update::ListWatches));
            }
            Some(Milestone::Open) => {
                self.failures.clear();
                self.actions.push_back(Action::Opened(link.endpoint().clone()));
                self.outbox.push(Update::Restored);
                self.counters.reconnects += u64::from(!self.lifecycle.handle_open(link, &mut self.outbox));
                if link.is_read_only() && self.lifecycle.is_running() {
                    self.actions.push_back(Action::SeekWritable);
                }
            }
        }
    }

    // Losing a link, a session, or the client.

    /// The stream has failed or, with `None`, the server has closed it.
    pub fn handle_stream_end(&mut self, error: Option<std::io::Error>, now: Instant) {
        let Some(link) = &self.link else { return };
        let end = match error {
            Some(error) => LinkEnd::Lost(error.into()),
            None if self.features.handle_hangup_of(link, now) => LinkEnd::OnTrial,
            None => LinkEnd::hangup(link.awaits_handshake()),
        };
        let end = self.explain(end);
        self.end_link(end, now);
    }

    /// Puts the transport's finding in place of a failed first handshake. The transport is asked once for each server.
    fn explain(&mut self, end: LinkEnd) -> LinkEnd {
        let link = self.link.as_ref().filter(|link| link.awaits_handshake() && self.lifecycle.is_starting());
        let Some(endpoint) = link.map(Link::endpoint).filter(|_| !end.is_permanent()) else { return end };
        match self.failures.seek_explanation(endpoint) {
            Explanation::Missing => self.actions.push_back(Action::Explain(endpoint.clone())),
            Explanation::Asked => {}
            Explanation::Found(cause) => return LinkEnd::Lost(Failure { cause, is_permanent: true }),
        }
        end
    }

    pub fn handle_explanation(&mut self, endpoint: &Endpoint, explanation: Explanation) {
        if let Explanation::Found(cause) = &explanation
            && self.lifecycle.is_starting()
        {
            self.handle_failure(endpoint.to_string(), Failure::retryable(cause));
        }
        self.failures.set_explanation(endpoint, explanation);
    }

    /// An attempt to reach `server`, or the link to it, has failed. This is where callers are told of an outage.
    pub fn handle_failure(&mut self, server: String, failure: Failure) {
        self.failures.record(server, failure);
        if !self.link.as_ref().is_some_and(Link::is_open) {
            self.lifecycle.announce_outage(self.outage(ErrorKind::ConnectionLoss), &mut self.outbox);
            self.requests.fail_suspect(false, &mut self.outbox);
        }
    }

    /// Stops a first connect if every name keeps refusing at each of its addresses. Returns whether it did.
    pub fn give_up_on<'a>(&mut self, names: impl Iterator<Item = &'a [Endpoint]>, now: Instant) -> bool {
        let is_hopeless = self.lifecycle.connect_deadline().is_some() && self.failures.all_refuse(names);
        if is_hopeless {
            self.stop(SessionState::Closed, self.outage(ErrorKind::ConnectFailed), now);
        }
        is_hopeless
    }

    /// After a panic nothing of the link can be trusted, and actions may have been lost.
    pub fn recover(&mut self, cause: String, now: Instant) {
        self.counters.restarts += 1;
        self.actions.clear();
        // This acknowledges nothing new, but releases the answers that were due when the panic came.
        self.outbox.acknowledge(0);
        self.requests.recover(&mut self.outbox, now);
        match &self.link {
            Some(_) => self.end_link(LinkEnd::lost(cause), now),
            None if self.lifecycle.is_stopped() => self.actions.push_back(Action::Stop),
            None => {
                self.actions.push_back(Action::Dial { first: None });
                self.handle_failure("client".into(), Failure::retryable(cause));
            }
        }
    }

    /// Drops the link, asks for the next one, tells callers why, and settles the calls that were in flight.
    fn end_link(&mut self, end: LinkEnd, now: Instant) {
        let end = if matches!(end, LinkEnd::Garbled(_)) { self.explain(end) } else { end };
        let Some(link) = self.link.take() else { return };
        // A server's watches end with the connection. The registry still has those that callers hold.
        self.watches = Watches::default();
        let (server, error) = (link.endpoint(), end.error(link.endpoint()));
        let was_refused = link.is_at(Step::Login) || matches!(end, LinkEnd::Refused(_));
        let is_gone = matches!(end, LinkEnd::SessionGone);
        let first = end.next_server(server);
        let skips_abandoned = !is_gone && self.lifecycle.handle_link_end(&link, was_refused, now);
        let stays = first.as_ref() == Some(server);
        self.actions.push_back(Action::Dial { first: first.or(skips_abandoned.then(|| server.clone())) });

        // The status goes first, so that a caller who gets an error finds the state that explains it.
        let cut_off = end.cut_off();
        match end {
            LinkEnd::Refused(error) if self.lifecycle.is_starting() => {
                self.stop(SessionState::AuthFailed, error, now)
            }
            // A client that has logged in before keeps trying, as its secret may be on its way to being replaced.
            LinkEnd::Refused(error) | LinkEnd::Garbled(error) => {
                self.handle_failure(server.to_string(), Failure::retryable(error))
            }
            LinkEnd::Lost(failure) => self.handle_failure(server.to_string(), failure),
            LinkEnd::SessionGone | LinkEnd::OnTrial | LinkEnd::Planned { .. } => {}
        }
        if is_gone {
            self.expire("the server has ended it", now);
        }
        self.requests.cut_off(&error, cut_off, &mut self.outbox);
        if !stays && self.lifecycle.is_bound_to_link() {
            self.expire("it was opened on a read-only server, and no other knows it", now);
        }
        // If the client was closing the session, it now stops, which also drops the `Dial` above.
        if is_gone {
            self.continue_closing(now);
        }
    }

    /// The session has ended. A new one follows, or the client stops.
    fn expire(&mut self, why: &str, now: Instant) {
        let expiry = self.lifecycle.expire(why, &mut self.outbox);
        self.counters.expirations += u64::from(!matches!(expiry, Expiry::Unnoticed));
        match expiry {
            Expiry::Unnoticed => {}
            Expiry::Replaced(error) => self.requests.expire(&error, &mut self.outbox),
            Expiry::Final(error) => self.stop(SessionState::Expired, error, now),
        }
    }

    fn continue_closing(&mut self, now: Instant) {
        let closed = || Error::not_sent(ErrorKind::Closed);
        while !self.lifecycle.is_running() {
            let (is_waiting, is_flushed) = (self.requests.calls_waiting() > 0, self.requests.is_flushed());
            match self.lifecycle.close_step(self.link.as_ref(), is_waiting, is_flushed, now) {
                CloseStep::Wait => return,
                CloseStep::FailWaitingCalls => self.requests.fail_waiting(&closed(), &mut self.outbox),
                CloseStep::SendClose => self.link.iter_mut().for_each(|link| link.send_close(now)),
                CloseStep::Stop => self.stop(SessionState::Closed, closed(), now),
            }
        }
    }

    /// Ends every call and stream. Later calls fail with `cause`.
    fn stop(&mut self, state: SessionState, cause: Error, now: Instant) {
        let outage = self.outage(ErrorKind::ConnectionLoss);
        let answers = self.lifecycle.stop(state, cause.clone(), outage, &mut self.outbox, now);
        (self.link, self.watches, self.actions) = (None, Watches::default(), [Action::Stop].into());
        self.requests.cut_off(&cause, CutOff::Final, &mut self.outbox);
        self.requests.fail_waiting(&cause, &mut self.outbox);
        answers.into_iter().for_each(|answer| self.outbox.send(answer));
    }

    /// An error that lists why each server failed.
    fn outage(&self, kind: ErrorKind) -> Error {
        let pending = self.link.as_ref().filter(|link| link.awaits_handshake() || link.is_at(Step::Login));
        self.failures.outage(kind, pending.map(Link::endpoint))
    }

    // Timers.

    /// When to call [`handle_timeout`](Self::handle_timeout) next.
    pub fn poll_timeout(&self) -> Option<Instant> {
        let (lifecycle, link) = (&self.lifecycle, self.link.as_ref());
        let deadlines = [
            lifecycle.next_deadline(link, self.requests.calls_waiting() > 0),
            link.map(|link| link.next_deadline(lifecycle.timeout(), self.config.request_timeout)),
            self.requests.next_sweep(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// May be called at any time. It must come before input that may have lain in a buffer while the thread stood still.
    pub fn handle_timeout(&mut self, now: Instant) {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|due| due <= now);
        let (timeout, request_timeout) = (self.lifecycle.timeout(), self.config.request_timeout);
        if is_due(self.lifecycle.connect_deadline()) {
            return self.stop(SessionState::Closed, self.outage(ErrorKind::ConnectFailed), now);
        }
        if let Some(cause) = self.link.as_ref().and_then(|link| link.silence(timeout, request_timeout, now)) {
            self.end_link(LinkEnd::lost(cause), now);
        }
        if is_due(self.lifecycle.disconnect_deadline(self.link.as_ref())) {
            self.lifecycle.announce_outage(self.outage(ErrorKind::ConnectionLoss), &mut self.outbox);
        }
        if is_due(self.lifecycle.expiry_deadline(self.link.as_ref())) {
            self.end_link(LinkEnd::Planned { next: None }, now);
            let why = self.lifecycle.abandon(now);
            self.expire(&why, now);
        }
        // The heartbeat and the ping pass the calls that wait.
        if let Some(link) = &mut self.link {
            self.lifecycle.beat_if_due(link, now);
            link.ping_if_due(timeout, now);
        }
        if is_due(self.requests.next_sweep()) {
            let error = match self.link.as_ref().is_none_or(Link::is_opening) {
                true => self.outage(ErrorKind::RequestTimeout),
                false => Error::not_sent(ErrorKind::RequestTimeout),
            };
            self.requests.sweep(&error, &mut self.outbox, now);
        }
        self.continue_closing(now);
    }

    // What the driver asks.

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front().or_else(|| self.requests.take_marker().map(Action::PostMarker))
    }

    /// The next batch for the registry. Call it after the actions are done: the write barrier's marker has to be in the
    /// mailbox before the registry's report releases the answers that the batch holds back.
    pub fn poll_updates(&mut self) -> Option<Vec<Update>> {
        self.outbox.take_batch()
    }

    /// The result of the close, once nothing is owed to anyone and the actors are no longer needed.
    pub fn final_result(&self) -> Option<Result<()>> {
        self.lifecycle.close_result().filter(|_| self.outbox.is_settled())
    }

    pub fn timeout(&self) -> Duration {
        self.lifecycle.timeout()
    }

    /// How long one pass over all servers may take.
    pub fn round_budget(&self) -> Duration {
        let limit = self.config.connect_timeout.filter(|_| self.lifecycle.is_starting());
        limit.map_or(self.timeout(), |limit| limit.min(self.timeout()))
    }

    /// The session's generation, and until when it must live.
    pub fn proof(&self) -> Option<(u64, Instant)> {
        self.lifecycle.proof()
    }

    #[cfg(feature = "metrics")]
    pub fn state(&self) -> SessionState {
        self.lifecycle.state()
    }

    /// All but the watches and the bytes that wait.
    pub fn counters(&self) -> Counters {
        let Counters { events, reconnects, expirations, restarts, .. } = self.counters;
        let round_trip = self.link.as_ref().and_then(|link| link.round_trip().average());
        Counters { events, reconnects, expirations, restarts, round_trip, ..self.requests.counters() }
    }
}
