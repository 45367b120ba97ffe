//! The session state machine. It does no I/O and reads no clock.
//!
//! Calls, bytes, the registry's reports and `now` go in. Bytes ([`Session::poll_transmit`]), actions for the driver
//! ([`Session::poll_action`]), updates for the registry ([`Session::poll_updates`]) and the next deadline
//! ([`Session::poll_timeout`]) come out, and any input may change all four. Callers are answered directly.
//!
//! [`Session`] only routes. Its parts own the state:
//!
//! | Part | Owns |
//! |---|---|
//! | [`lifecycle`] | Starting, live, replacing, closing or stopped; the identity, the last zxid and the heartbeat |
//! | [`link`] | One connection: its step of opening, its buffers, its xids and the requests in flight |
//! | [`requests`] | The calls that wait or are in flight, their deadlines, and the write barrier |
//! | [`batcher`] | Which calls share a request |
//! | [`watches`] | For each path, what the server watches and what it should |
//! | [`outbox`] | Updates for the registry, and the answers that wait for them |
//! | [`features`] | Which opcodes each server takes |
//! | [`failures`] | Why each server last failed |

mod batcher;
mod call;
mod failures;
mod features;
mod lifecycle;
mod link;
mod link_end;
mod outbox;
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
    call::{Call, ReplyTo},
    failures::{Explanation, Failure},
    lifecycle::CloseWaiter,
    scope::{Room, Scope},
};
use self::{
    failures::Failures,
    features::{Features, Support},
    lifecycle::{CloseStep, Expiry, Greeting, Lifecycle, Reach},
    link::{Incoming, Internal, Link, Phase, Purpose, Reply, Step},
    link_end::LinkEnd,
    outbox::Outbox,
    requests::{Context, CutOff, Requests},
    watches::Watches,
};
use crate::{
    Config, Error, ErrorKind, Result, ServerVersion, Stat,
    messages::{Counters, Credential, QuorumSync, SavedSession},
    sasl::SaslError,
    transports::Endpoint,
    watch::{EndReason, EventKind, SessionEvent, SessionState, Subscriber},
    watcher_registry::{Report, Snapshot, Update},
    wire::{ConnectResponse, Malformed, Reader, ReplyHeader, opcode},
};

/// What the driver must do, in order, before it moves more bytes.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Drop the stream, if there is one, and open another.
    Dial { first: Option<Endpoint> },
    /// The link is ready for calls.
    Opened(Endpoint),
    /// This server closed the link or talked nonsense in place of a first handshake. Find out why, and answer with
    /// [`Session::handle_explanation`].
    Explain(Endpoint),
    /// Start the login, and answer with [`Session::handle_login`].
    Login(Endpoint),
    /// Answer the server's SASL token with [`Session::handle_login`].
    Challenge(Option<Vec<u8>>),
    /// Look for a writable server, and then call [`Session::move_on`].
    SeekWritable,
    /// Call [`Session::handle_marker`] once every call that is in the mailbox now has been handed over.
    PostMarker(u64),
    /// Drop the stream, and open no other.
    Stop,
}

/// The driver's answer to [`Action::Login`] and [`Action::Challenge`].
pub(crate) enum LoginStep {
    Token(Vec<u8>),
    /// SASL, if there is any, is over. These credentials are from the settings.
    Done {
        sasl: bool,
        credentials: Vec<Credential>,
    },
}

/// `Err` ends the link.
type Flow = Result<(), LinkEnd>;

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
    /// Those that [`Requests`] does not keep.
    counters: Counters,
}

impl Session {
    pub fn new(config: Arc<Config>, logs_in: bool, resume: Option<&SavedSession>, now: Instant) -> Self {
        Self {
            logs_in,
            lifecycle: Lifecycle::new(config.clone(), resume, now),
            link: None,
            requests: Requests::new(config.clone()),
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

    /// `write` has failed for want of room.
    pub fn handle_overflow(&mut self, write: Call) {
        self.requests.handle_overflow(write, &mut self.outbox);
    }

    pub fn handle_marker(&mut self, marker: u64) {
        self.requests.handle_marker(marker);
    }

    pub fn subscribe(&mut self, subscriber: Subscriber) {
        self.outbox.push(Update::Subscribe(subscriber));
    }

    pub fn want_heartbeat(&mut self, is_wanted: bool) {
        let heartbeat = self.lifecycle.heartbeat_mut();
        if is_wanted { heartbeat.add_holder() } else { heartbeat.remove_holder() }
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
        match &mut self.link {
            Some(link) if link.is_open() => link.enter(Phase::Leaving(first)),
            Some(link) if *link.phase() != Phase::Closing => {
                self.end_link(LinkEnd::Planned { next: None }, now)
            }
            _ => {}
        }
    }

    // Sending.

    /// The bytes to write next. Follow it with [`handle_written`](Self::handle_written).
    pub fn poll_transmit(&mut self, now: Instant) -> &[u8] {
        while self.send_next(now) {}
        if let Some(link) = self.link.as_ref().filter(|link| link.is_idle())
            && let Phase::Leaving(next) = link.phase()
        {
            self.end_link(LinkEnd::Planned { next: next.clone() }, now);
        }
        self.continue_closing(now);
        self.requests.tidy(now);
        self.link.as_ref().map_or(&[], Link::output)
    }

    pub fn handle_written(&mut self, count: usize) {
        self.link.iter_mut().for_each(|link| link.advance_output(count));
    }

    /// Returns false if nothing can be done until the server answers.
    fn send_next(&mut self, now: Instant) -> bool {
        let Some(link) = self.link.as_mut().filter(|link| link.takes_calls()) else { return false };
        if let Some(renewal) = self.watches.take_renewal() {
            renewal.into_iter().for_each(|request| link.send(request, now));
            return true;
        }
        if self.watches.is_removal_due(self.requests.next_opcode()) {
            match self.features.support(link.endpoint(), opcode::REMOVE_WATCHES, ServerVersion::V3_5) {
                Support::Probe(_) | Support::Untried if !link.is_idle() => return false,
                Support::Probe(opcode) => link.send(Internal::Probe(opcode), now),
                support => match self.watches.take_removal(support != Support::No, &mut self.outbox) {
                    Some(request) if support == Support::Untried => link.send_trial(request, now),
                    Some(request) => link.send(request, now),
                    None => {}
                },
            }
            return true;
        }
        let cx = &mut Context {
            link,
            features: &self.features,
            watches: &mut self.watches,
            outbox: &mut self.outbox,
            now,
        };
        self.requests.send_next(cx, self.lifecycle.heartbeat().is_wanted())
    }

    // Receiving.

    /// Handles the start of `input`, and returns how much that was. The rest must be offered again.
    pub fn handle_input(&mut self, input: &[u8], now: Instant) -> usize {
        let mut used = 0;
        while used < input.len() {
            let Some(link) = &mut self.link else { return input.len() };
            let flow = match link.receive(&input[used..], self.config.limits.reply_size, now) {
                Ok((0, None)) => break,
                Ok((count, incoming)) => {
                    used += count;
                    incoming.map_or(Ok(()), |incoming| self.handle_incoming(incoming, now))
                }
                Err(fault) => Err(fault.into()),
            };
            if let Err(end) = flow {
                self.end_link(end, now);
            }
        }
        used
    }

    #[inline]
    fn handle_incoming(&mut self, incoming: Incoming<'_>, now: Instant) -> Flow {
        let Some(link) = &mut self.link else { return Ok(()) };
        let cx = &mut Context {
            link,
            features: &self.features,
            watches: &mut self.watches,
            outbox: &mut self.outbox,
            now,
        };
        match incoming {
            Incoming::Handshake(frame) => self.handle_handshake(frame, now),
            Incoming::Reply(reply) => self.handle_reply(reply, now),
            Incoming::Result { opcode, code, body } => {
                Ok(self.requests.handle_result(opcode, code, body, cx)?)
            }
            Incoming::Notification { zxid, body } => {
                let mut reader = Reader::new(body);
                let (number, _state, path) = (reader.int()?, reader.int()?, reader.str()?);
                // A new link marks a gap, which an event that is passed over would not.
                let kind =
                    EventKind::from_wire(number).ok_or(Malformed("a notification has an unknown type"))?;
                self.counters.events += 1;
                self.requests.handle_event(kind, path);
                self.watches.handle_event(kind, path, (zxid > 0).then_some(zxid), &mut self.outbox);
                Ok(())
            }
        }
    }

    #[inline]
    fn handle_reply(&mut self, reply: Reply<'_>, now: Instant) -> Flow {
        let Some(link) = &mut self.link else { return Ok(()) };
        let Reply { sent, header, .. } = &reply;
        LinkEnd::check_reply(&sent.purpose, header.code)?;
        if let Some(opcode) = sent.trial {
            // A server also gives this code for a write that its settings forbid.
            let is_plain = !opcode::is_write(opcode) && !opcode::is_classic(opcode);
            if is_plain && ErrorKind::from_code(header.code) == ErrorKind::Unimplemented {
                self.features.handle_refusal(link.endpoint(), opcode, now);
                return Err(LinkEnd::Planned { next: Some(link.endpoint().clone()) });
            }
            self.features.handle_answer(opcode);
        }
        let reach = match &sent.purpose {
            Purpose::Internal(request) => self.handle_internal_reply(request, *header, reply.body.bytes())?,
            _ => {
                self.lifecycle.last_zxid().handle_reply(header.zxid, reply.calls_ahead == 0);
                let cx = &mut Context {
                    link,
                    features: &self.features,
                    watches: &mut self.watches,
                    outbox: &mut self.outbox,
                    now,
                };
                self.requests.handle_reply(&reply, cx, self.lifecycle.timeout())?
            }
        };
        let Some(link) = &self.link else { return Ok(()) };
        self.lifecycle.heartbeat_mut().handle_reply(sent.departure, reach, link.requests_sent(), now);
        // The server hangs up after refusing a credential.
        if sent.trial == Some(opcode::AUTH) && header.code != 0 {
            return Err(LinkEnd::Planned { next: Some(link.endpoint().clone()) });
        }
        self.continue_opening(now);
        Ok(())
    }

    fn handle_internal_reply(
        &mut self,
        request: &Internal,
        header: ReplyHeader,
        body: &[u8],
    ) -> Result<Reach, LinkEnd> {
        let (body, is_ok) = (&mut Reader::new(body), header.code == 0);
        match request {
            Internal::HeartbeatSync | Internal::HeartbeatWrite => {
                let is_write = *request == Internal::HeartbeatWrite;
                let passed = is_ok && (!is_write || QuorumSync::read_reply(body).is_ok());
                self.lifecycle.heartbeat_mut().beat_answered(passed);
                return Ok(if !passed {
                    Reach::Server
                } else if is_write {
                    Reach::Quorum
                } else {
                    Reach::Leader
                });
            }
            Internal::Ping | Internal::Probe(_) => {
                self.lifecycle.last_zxid().handle_reply(header.zxid, false)
            }
            Internal::RemoveWatches { .. } => self.watches.handle_removed(),
            Internal::WatchChildren(_) if !is_ok => {}
            Internal::CheckChildren(path) => {
                let pzxid = is_ok.then(|| Stat::decode(body)).transpose()?.map(|stat| stat.pzxid);
                self.watches.handle_children_check(path, pzxid, &mut self.outbox);
            }
            // A watch that the server does not hold must not look alive.
            Internal::RestoreWatches { .. } | Internal::AddPersistentWatch(_) if !is_ok => {
                let kind = ErrorKind::from_code(header.code);
                if request.opcode() != opcode::SET_WATCHES
                    && matches!(kind, ErrorKind::Unimplemented | ErrorKind::MarshallingError)
                {
                    self.outbox.push(Update::EndPersistent(EndReason::Unsupported));
                }
                return Err(LinkEnd::lost(format_args!("could not restore the watches: {kind}")));
            }
            _ if !is_ok => return Err(LinkEnd::lost(ErrorKind::from_code(header.code))),
            Internal::RestoreWatches { .. }
            | Internal::AddPersistentWatch(_)
            | Internal::WatchChildren(_) => {
                self.features.handle_answer(request.opcode());
                self.outbox.push(Update::Rearmed);
            }
            Internal::Sasl(_) => {
                self.actions.push_back(Action::Challenge(body.buffer()?.map(<[u8]>::to_vec)))
            }
            Internal::Credential(_) => {}
            Internal::CatchUp { read_only } => self.handle_catch_up(header.zxid, *read_only)?,
            Internal::CloseSession => return Err(LinkEnd::SessionGone),
        }
        Ok(Reach::Server)
    }

    pub fn handle_report(&mut self, report: Report, now: Instant) {
        let link = self.link.as_ref();
        match report {
            Report::Applied(batch) => {
                self.watches.handle_applied(batch, &mut self.outbox);
                self.outbox.acknowledge(batch);
            }
            Report::Interest { path, left }
                if link.is_some_and(|link| link.is_open() || link.is_at(Step::Restoring)) =>
            {
                self.watches.handle_interest(&path, left);
            }
            Report::Snapshot { batch, watches }
                if link.is_some_and(|link| link.is_at(Step::Listing { batch })) =>
            {
                self.restore_watches(*watches, now);
            }
            Report::Interest { .. } | Report::Snapshot { .. } => {}
            // A new link rids the server of the watches that have ended.
            Report::Restarted => {
                self.counters.restarts += 1;
                self.move_on(link.map(|link| link.endpoint().clone()), now);
            }
        }
    }

    // Opening a link: the handshake, the login, credentials, a probe, the watches, and only then calls.

    /// A stream is open, and the server has `patience` to answer on it.
    pub fn handle_stream(&mut self, endpoint: Endpoint, patience: Duration, now: Instant) {
        self.features.begin_link(now);
        self.link = Some(Link::new(endpoint, &self.lifecycle.connect_request(), now + patience, now));
    }

    fn handle_handshake(&mut self, frame: &[u8], now: Instant) -> Flow {
        if frame.len() == ReplyHeader::SIZE {
            let kind = ErrorKind::from_code(ReplyHeader::decode(&mut Reader::new(frame))?.code);
            return Err(LinkEnd::lost(format_args!(
                "refused the handshake: {kind} (read-only mode needs local sessions)"
            )));
        }
        let response = ConnectResponse::decode(&mut Reader::new(frame))?;
        match self.lifecycle.handle_handshake(&response) {
            Greeting::Accepted => {}
            Greeting::Unusable(why) => return Err(LinkEnd::lost(why)),
            Greeting::SessionGone { has_replacement } if has_replacement && self.lifecycle.is_running() => {
                self.expire("the server has opened another in its place", now);
                return if self.lifecycle.is_stopped() { Ok(()) } else { self.handle_handshake(frame, now) };
            }
            Greeting::SessionGone { .. } => return Err(LinkEnd::SessionGone),
        }
        let Some(link) = &mut self.link else { return Ok(()) };
        let (sent, timeout) = (link.begin_login(response.read_only), self.lifecycle.timeout());
        self.lifecycle.heartbeat_mut().handle_handshake(sent, timeout);
        match self.logs_in {
            true => self.actions.push_back(Action::Login(link.endpoint().clone())),
            false => self.handle_login(Ok(LoginStep::Done { sasl: false, credentials: Vec::new() }), now),
        }
        Ok(())
    }

    pub fn handle_login(&mut self, step: Result<LoginStep, SaslError>, now: Instant) {
        let Some(link) = self.link.as_mut().filter(|link| link.is_at(Step::Login)) else { return };
        match step {
            Ok(LoginStep::Token(token)) => link.send(Internal::Sasl(token), now),
            Ok(LoginStep::Done { sasl, credentials }) => {
                link.end_login(sasl);
                let credentials = credentials.into_iter().chain(self.requests.credentials().iter().cloned());
                credentials.for_each(|credential| link.send(Internal::Credential(credential), now));
                if self.lifecycle.closes_abandoned() {
                    link.send_close(now);
                } else if !self.lifecycle.last_zxid().suits_handshake() {
                    link.send(Internal::CatchUp { read_only: link.is_read_only() }, now);
                }
                self.continue_opening(now);
            }
            Err(SaslError::Refused(why)) => self.end_link(LinkEnd::refused(ErrorKind::AuthFailed, &why), now),
            Err(error) => self.end_link(LinkEnd::lost(error), now),
        }
    }

    /// After a sync the server has all that the leader has, so if it is still behind, the data is gone.
    fn handle_catch_up(&mut self, zxid: i64, read_only: bool) -> Flow {
        let last_zxid = self.lifecycle.last_zxid();
        if last_zxid.is_ahead_of(zxid) {
            if read_only {
                return Err(LinkEnd::lost("is read-only, and behind what this client has seen"));
            }
            tracing::error!(
                seen = last_zxid.get(),
                found = zxid,
                "the ensemble's data was wiped or restored"
            );
            self.outbox.push(Update::Announce(Box::new(SessionEvent::DataReset)));
        }
        last_zxid.handle_catch_up(zxid);
        Ok(())
    }

    /// Begins the next step of opening, if the present one is over.
    #[inline]
    fn continue_opening(&mut self, now: Instant) {
        let Some(link) = self.link.as_mut().filter(|link| link.is_idle()) else { return };
        match link.phase() {
            // Some request must be answered before the link counts as open: it shows that the server admits us.
            Phase::Opening(Step::Credentials) => {
                let probes = self.config.merge_reads
                    && self.features.support(link.endpoint(), opcode::MULTI_READ, ServerVersion::V3_6)
                        != Support::No;
                link.enter(Phase::Opening(Step::Probing));
                link.send(Internal::Probe(if probes { opcode::MULTI_READ } else { opcode::PING }), now);
            }
            Phase::Opening(Step::Probing) => {
                let (server, suspect) = (link.endpoint(), self.requests.suspect());
                let mut doubted = suspect.into_iter().chain([opcode::SET_WATCHES2]);
                if let Some(opcode) = doubted.find(|opcode| self.features.doubts(server, *opcode)) {
                    return link.send(Internal::Probe(opcode), now);
                }
                self.requests.fail_suspect(
                    suspect.is_some_and(|opcode| self.features.lacks(server, opcode)),
                    &mut self.outbox,
                );
                if self.features.lacks(server, opcode::SET_WATCHES2) {
                    self.outbox.push(Update::EndPersistent(EndReason::Unsupported));
                }
                link.enter(Phase::Opening(Step::Listing {
                    batch: self.outbox.push_with_batch(Update::Restore),
                }));
            }
            Phase::Opening(Step::Restoring) => {
                link.enter(Phase::Open);
                self.failures.clear();
                self.actions.push_back(Action::Opened(link.endpoint().clone()));
                self.outbox.push(Update::Restored);
                self.counters.reconnects += u64::from(!self.lifecycle.handle_open(link, &mut self.outbox));
                if link.is_read_only() && self.lifecycle.is_running() {
                    self.actions.push_back(Action::SeekWritable);
                }
            }
            _ => {}
        }
    }

    fn restore_watches(&mut self, snapshot: Snapshot, now: Instant) {
        let Some(link) = &mut self.link else { return };
        link.enter(Phase::Opening(Step::Restoring));
        let requests =
            self.watches.restore(snapshot, self.lifecycle.last_zxid().get(), self.config.limits.request_size);
        requests.into_iter().for_each(|request| link.send(request, now));
        self.continue_opening(now);
    }

    // Losing a link, a session, or the client.

    /// The stream has failed or, with `None`, the server has closed it.
    pub fn handle_stream_end(&mut self, error: Option<std::io::Error>, now: Instant) {
        let Some(link) = &self.link else { return };
        let untried =
            link.risky_opcode().filter(|opcode| error.is_none() && self.features.is_untried(*opcode));
        let end = match (error, untried) {
            (_, Some(opcode)) => {
                self.features.handle_hangup(link.endpoint(), opcode, now);
                LinkEnd::OnTrial
            }
            (Some(error), _) => LinkEnd::Lost(error.into()),
            (None, _) if link.awaits_handshake() => LinkEnd::lost(
                "closed the connection before the handshake (it may lack a quorum, be behind, or have too many clients)",
            ),
            (None, _) => LinkEnd::lost("closed the connection"),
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

    /// An attempt to reach `server` has failed.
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

    fn end_link(&mut self, end: LinkEnd, now: Instant) {
        let end = if matches!(end, LinkEnd::Garbled(_)) { self.explain(end) } else { end };
        let Some(link) = self.link.take() else { return };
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
        // A close that is complete takes the dial back.
        if is_gone {
            self.continue_closing(now);
        }
    }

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
            lifecycle.connect_deadline(),
            lifecycle.disconnect_deadline(link),
            lifecycle.expiry_deadline(link),
            lifecycle.close_deadline(link, self.requests.calls_waiting() > 0),
            link.map(|link| link.silence_deadline(lifecycle.timeout(), self.config.request_timeout)),
            link.and_then(|link| link.ping_deadline(lifecycle.timeout())),
            self.next_heartbeat().map(|(due, _)| due),
            self.requests.next_sweep(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// May be called at any time. It must come before input that may have lain in a buffer while the thread stood still.
    pub fn handle_timeout(&mut self, now: Instant) {
        let (is_due, timeout) =
            (|deadline: Option<Instant>| deadline.is_some_and(|due| due <= now), self.lifecycle.timeout());
        if is_due(self.lifecycle.connect_deadline()) {
            return self.stop(SessionState::Closed, self.outage(ErrorKind::ConnectFailed), now);
        }
        if let Some(link) = self
            .link
            .as_ref()
            .filter(|link| link.silence_deadline(timeout, self.config.request_timeout) <= now)
        {
            self.end_link(LinkEnd::lost(link.describe_silence(now)), now);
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
        if let Some(((_, reach), link)) =
            self.next_heartbeat().filter(|(due, _)| *due <= now).zip(self.link.as_mut())
        {
            self.lifecycle.heartbeat_mut().beat_sent();
            link.send(
                if reach == Reach::Quorum { Internal::HeartbeatWrite } else { Internal::HeartbeatSync },
                now,
            );
        }
        if let Some(link) = self.link.as_mut().filter(|link| is_due(link.ping_deadline(timeout))) {
            link.send(Internal::Ping, now);
        }
        if is_due(self.requests.next_sweep()) {
            let has_link = self.link.as_ref().is_some_and(|link| !matches!(link.phase(), Phase::Opening(_)));
            let error = if has_link {
                Error::not_sent(ErrorKind::RequestTimeout)
            } else {
                self.outage(ErrorKind::RequestTimeout)
            };
            self.requests.sweep(&error, &mut self.outbox, now);
        }
        self.continue_closing(now);
    }

    fn next_heartbeat(&self) -> Option<(Instant, Reach)> {
        let beat = self.lifecycle.heartbeat().next_beat()?;
        let can_write = |link: &&Link| link.is_open() && !link.is_read_only() && link.trial().is_none();
        self.link.as_ref().filter(can_write).map(|_| beat)
    }

    // What the driver asks.

    pub fn poll_action(&mut self) -> Option<Action> {
        self.actions.pop_front().or_else(|| self.requests.take_marker().map(Action::PostMarker))
    }

    /// Must be called after the actions are done: a marker has to be in the mailbox before these are acknowledged.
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

    /// All but the watches and the bytes that wait.
    pub fn counters(&self) -> Counters {
        let Counters { events, reconnects, expirations, restarts, .. } = self.counters;
        let round_trip = self.link.as_ref().and_then(|link| link.round_trip().average());
        Counters { events, reconnects, expirations, restarts, round_trip, ..self.requests.counters() }
    }
}
