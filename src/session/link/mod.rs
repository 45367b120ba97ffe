//! One connection to one server: how far it has come, its buffers, and the requests that it has in flight.
//!
//! Everything here ends with the connection, so nothing of an old one can act on the next.

mod incoming;
mod internal;
mod receive;
mod sent;
mod splitter;
mod timing;
mod watch_request;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

pub(super) use self::{
    incoming::{Body, Incoming, Reply},
    internal::Internal,
    sent::{Departure, Purpose},
    watch_request::{EMPTY_RESTORE_SIZE, WatchRequest, restore_size},
};
use self::{receive::Receiver, sent::Sent, timing::RoundTrip};
use crate::{
    messages::Credential,
    transports::Endpoint,
    wire::{self, ConnectRequest, Malformed, Writer, opcode, xid},
};

/// While this much is unwritten, calls stay in their queue, where they still count as not sent.
const OUTPUT_BACKLOG: usize = 256 * 1024;
const LONGEST_PING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Phase {
    Opening(Step),
    Open,
    /// It ends once nothing is in flight. This server, if there is one, is tried first.
    Leaving(Option<Endpoint>),
    /// The request to close the session is out.
    Closing,
}

/// The steps of opening a link, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    /// The link asks to open or resume a session.
    Handshake { deadline: Instant },
    /// The driver runs SASL and reads the configured credentials.
    Login,
    /// The credentials go first. Then some request must be answered, which shows that the server admits the client.
    Probing,
    /// The registry lists the watches, when it applies this batch of updates.
    Listing { batch: u64 },
    /// The requests that set those watches again are in flight.
    Restoring,
}

/// A point in the opening of a link at which the session has to act.
pub(super) enum Milestone {
    /// The server's features are known. Go on with [`Link::await_watches`].
    Probed,
    Open,
}

pub(super) struct Link {
    endpoint: Endpoint,
    phase: Phase,
    /// The opcodes that have yet to be probed, the last first.
    probes: Vec<i32>,
    is_read_only: bool,
    is_authenticated: bool,
    output: Vec<u8>,
    written: usize,
    receiver: Receiver,
    in_flight: VecDeque<Sent>,
    requests_sent: u64,
    last_sent: Instant,
    /// When the latest bytes came, and the latest reply.
    heard: Instant,
    answered: Instant,
    round_trip: RoundTrip,
}

impl Link {
    /// A link that starts with `request`, and gives the server until `deadline` to answer it.
    pub fn new(
        endpoint: Endpoint,
        request: &ConnectRequest<'_>,
        probes: Vec<i32>,
        deadline: Instant,
        now: Instant,
    ) -> Self {
        let mut output = Vec::new();
        wire::frame(&mut output, |output| request.encode(&mut Writer::new(output)));
        Self {
            endpoint,
            phase: Phase::Opening(Step::Handshake { deadline }),
            probes,
            is_read_only: false,
            is_authenticated: false,
            output,
            written: 0,
            receiver: Receiver::default(),
            in_flight: VecDeque::new(),
            requests_sent: 0,
            last_sent: now,
            heard: now,
            answered: now,
            round_trip: RoundTrip::default(),
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn is_opening(&self) -> bool {
        matches!(self.phase, Phase::Opening(_))
    }

    pub fn is_at(&self, step: Step) -> bool {
        self.phase == Phase::Opening(step)
    }

    pub fn awaits_handshake(&self) -> bool {
        matches!(self.phase, Phase::Opening(Step::Handshake { .. }))
    }

    /// Whether it serves calls, or did until it began to leave.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open | Phase::Leaving(_))
    }

    /// Whether the server has, or is being given, the client's watches.
    pub fn has_watches(&self) -> bool {
        self.is_open() || self.is_at(Step::Restoring)
    }

    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// Whether SASL has authenticated it.
    pub fn is_authenticated(&self) -> bool {
        self.is_authenticated
    }

    /// The server has accepted the handshake. Returns when that was sent.
    pub fn begin_login(&mut self, is_read_only: bool) -> Instant {
        (self.phase, self.is_read_only) = (Phase::Opening(Step::Login), is_read_only);
        self.last_sent
    }

    pub fn add_probes(&mut self, opcodes: Vec<i32>) {
        self.probes.splice(..0, opcodes);
    }

    /// Presents the credentials, and then sends `first`.
    pub fn finish_login(
        &mut self,
        is_authenticated: bool,
        credentials: impl Iterator<Item = Credential>,
        first: Option<Internal>,
        now: Instant,
    ) {
        (self.phase, self.is_authenticated) = (Phase::Opening(Step::Probing), is_authenticated);
        credentials.for_each(|credential| self.send(Internal::Credential(credential), now));
        match first {
            Some(Internal::CloseSession) => self.send_close(now),
            first => first.into_iter().for_each(|request| self.send(request, now)),
        }
    }

    /// Once nothing is in flight, sends the next probe, or ends the step `Probing` or `Restoring`.
    #[inline]
    pub fn next_milestone(&mut self, now: Instant) -> Option<Milestone> {
        match self.phase {
            _ if !self.is_idle() => None,
            Phase::Opening(Step::Probing) => {
                let Some(opcode) = self.probes.pop() else { return Some(Milestone::Probed) };
                self.send(Internal::Probe(opcode), now);
                None
            }
            Phase::Opening(Step::Restoring) => {
                self.phase = Phase::Open;
                Some(Milestone::Open)
            }
            _ => None,
        }
    }

    pub fn await_watches(&mut self, batch: u64) {
        self.phase = Phase::Opening(Step::Listing { batch });
    }

    pub fn restore(&mut self, requests: Vec<WatchRequest>, now: Instant) {
        self.phase = Phase::Opening(Step::Restoring);
        requests.into_iter().for_each(|request| self.send_for_watches(request, now));
    }

    /// Takes no more calls, so as to go to another server. Returns true if it is still opening, and so can end at once.
    pub fn leave(&mut self, first: Option<Endpoint>) -> bool {
        if self.is_open() {
            self.phase = Phase::Leaving(first);
        }
        self.is_opening()
    }

    /// Once a leaving link has nothing in flight: the server to try first, if there is one.
    pub fn ready_to_leave(&self) -> Option<Option<&Endpoint>> {
        if let Phase::Leaving(first) = &self.phase { self.is_idle().then_some(first.as_ref()) } else { None }
    }

    pub fn send_for_watches(&mut self, request: WatchRequest, now: Instant) {
        let xid = self.write(request.opcode(), |output| request.encode(&mut Writer::new(output)));
        self.expect(xid, Purpose::Watches(request), None, now);
    }

    pub fn send(&mut self, request: Internal, now: Instant) {
        let xid = self.write(request.opcode(), |output| request.encode(&mut Writer::new(output)));
        let trial = if let Internal::Probe(opcode) = request { Some(opcode) } else { None };
        self.expect(xid, Purpose::Internal(request), trial, now);
    }

    pub fn send_calls(
        &mut self,
        opcode: i32,
        purpose: Purpose,
        now: Instant,
        body: impl FnOnce(&mut Vec<u8>),
    ) {
        let xid = self.write(opcode, body);
        self.expect(xid, purpose, None, now);
    }

    /// Marks the request that was just sent on an idle link as a trial of `opcode`. The server may hang up on it, so
    /// nothing more is sent until it is answered.
    pub fn mark_trial(&mut self, opcode: i32) {
        self.in_flight.back_mut().into_iter().for_each(|sent| sent.trial = Some(opcode));
    }

    pub fn send_close(&mut self, now: Instant) {
        self.phase = Phase::Closing;
        self.send(Internal::CloseSession, now);
    }

    fn write(&mut self, opcode: i32, body: impl FnOnce(&mut Vec<u8>)) -> i32 {
        let xid = match opcode {
            opcode::PING => xid::PING,
            opcode::AUTH => xid::AUTH,
            opcode::SET_WATCHES | opcode::SET_WATCHES2 => xid::SET_WATCHES,
            // Negative ones are reserved.
            _ => (self.requests_sent % i32::MAX as u64) as i32 + 1,
        };
        wire::request(&mut self.output, xid, opcode, body);
        xid
    }

    fn expect(&mut self, xid: i32, purpose: Purpose, trial: Option<i32>, now: Instant) {
        let departure = Departure { at: now, number: self.requests_sent };
        self.in_flight.push_back(Sent { xid, departure, purpose, trial });
        self.requests_sent += 1;
        self.last_sent = now;
    }

    /// Makes the link skip the replies to all calls in flight, as those calls will be sent again.
    pub fn recall_calls(&mut self) {
        let for_calls = self.in_flight.iter_mut().filter(|sent| sent.purpose.calls() > 0);
        for_calls.for_each(|sent| sent.purpose = Purpose::Recalled);
    }

    /// The bytes to write next. Follow it with [`advance_output`](Self::advance_output).
    pub fn output(&self) -> &[u8] {
        &self.output[self.written..]
    }

    pub fn advance_output(&mut self, count: usize) {
        self.written += count;
        if self.written >= self.output.len() {
            self.written = 0;
            self.output.clear();
            self.output.shrink_to(8 * OUTPUT_BACKLOG);
        }
    }

    /// Reads the next thing from the start of `input`. Returns how much it used, which is 0 if more must come first.
    #[inline]
    pub fn receive<'a>(
        &mut self,
        input: &'a [u8],
        reply_limit: usize,
        now: Instant,
    ) -> Result<(usize, Option<Incoming<'a>>), Malformed> {
        self.heard = now;
        let (used, incoming) = match self.awaits_handshake() {
            true => Receiver::handshake(input)?,
            false => self.receiver.next(input, &mut self.in_flight, reply_limit)?,
        };
        match &incoming {
            // One sample for each read from the socket is enough.
            Some(Incoming::Reply(reply)) if self.answered != now || self.round_trip.average().is_none() => {
                self.round_trip.observe(now.saturating_duration_since(reply.sent.departure.at));
                self.answered = now;
            }
            Some(Incoming::Handshake(_)) => self.answered = now,
            _ => {}
        }
        Ok((used, incoming))
    }

    pub fn requests_sent(&self) -> u64 {
        self.requests_sent
    }

    pub fn requests_in_flight(&self) -> usize {
        self.in_flight.len()
    }

    /// The opcode in flight on which a server that lacks it would have hung up.
    pub fn risky_opcode(&self) -> Option<i32> {
        let restores = |sent: &Sent| matches!(&sent.purpose, Purpose::Watches(request) if request.opcode() == opcode::SET_WATCHES2);
        self.trial().or_else(|| self.in_flight.iter().any(restores).then_some(opcode::SET_WATCHES2))
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.is_empty() && !self.receiver.is_splitting()
    }

    /// The opcode of the request in flight, if that is a [trial](Self::mark_trial).
    pub fn trial(&self) -> Option<i32> {
        self.in_flight.front()?.trial
    }

    /// Whether another call may be sent now.
    pub fn takes_calls(&self) -> bool {
        self.phase == Phase::Open && self.trial().is_none() && self.output.len() < OUTPUT_BACKLOG
    }

    pub fn heard(&self) -> Instant {
        self.heard
    }

    pub fn round_trip(&self) -> RoundTrip {
        self.round_trip
    }

    pub fn next_deadline(&self, session_timeout: Duration, request_timeout: Duration) -> Instant {
        let silence = self.silence_deadline(session_timeout, request_timeout);
        self.ping_deadline(session_timeout).map_or(silence, |ping| ping.min(silence))
    }

    /// What to say of the server, if it has been silent for too long.
    pub fn silence(
        &self,
        session_timeout: Duration,
        request_timeout: Duration,
        now: Instant,
    ) -> Option<String> {
        (self.silence_deadline(session_timeout, request_timeout) <= now).then(|| match self.phase {
            Phase::Opening(Step::Handshake { .. }) => "did not answer the handshake in time".into(),
            Phase::Opening(Step::Login) => "the login did not finish in time".into(),
            _ => format!("gave no reply for {:.1?}", now - self.answered),
        })
    }

    pub fn ping_if_due(&mut self, session_timeout: Duration, now: Instant) {
        if self.ping_deadline(session_timeout).is_some_and(|due| due <= now) {
            self.send(Internal::Ping, now);
        }
    }

    fn silence_deadline(&self, session_timeout: Duration, request_timeout: Duration) -> Instant {
        match self.phase {
            Phase::Opening(Step::Handshake { deadline }) => deadline,
            // Bytes alone are not enough: a frame with a false length would swallow replies for ever.
            _ => {
                (self.heard + session_timeout * 2 / 3).min(self.answered + session_timeout + request_timeout)
            }
        }
    }

    fn ping_deadline(&self, session_timeout: Duration) -> Option<Instant> {
        let may_ping = self.has_watches() && self.trial().is_none();
        may_ping.then(|| self.last_sent + LONGEST_PING_INTERVAL.min(session_timeout / 3))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::wire::Reader;

    pub fn open_link() -> Link {
        let endpoint = Endpoint { host: "zk".into(), address: ([127, 0, 0, 1], 1).into() };
        let request =
            ConnectRequest { last_zxid: 0, timeout: Duration::ZERO, session: None, allow_read_only: false };
        let mut link = Link::new(endpoint, &request, Vec::new(), Instant::now(), Instant::now());
        link.advance_output(link.output().len());
        link.phase = Phase::Open;
        link
    }

    fn reply(xid: i32, code: i32) -> Vec<u8> {
        [&16_i32.to_be_bytes()[..], &xid.to_be_bytes(), &[0; 8], &code.to_be_bytes()].concat()
    }

    #[test]
    fn xids_wrap_to_one() {
        let mut link = open_link();
        link.requests_sent = i32::MAX as u64 - 2;
        (0..4).for_each(|_| link.send(Internal::HeartbeatSync, Instant::now()));
        let mut output = Reader::new(link.output());
        let xids = [(); 4].map(|()| Reader::new(output.buffer().unwrap().unwrap()).int().unwrap());
        assert_eq!(xids, [i32::MAX - 1, i32::MAX, 1, 2]);
    }

    #[test]
    fn only_a_refusal_may_come_out_of_turn() {
        let (mut link, now) = (open_link(), Instant::now());
        link.send_calls(opcode::MULTI, Purpose::Writes { calls: 5 }, now, |_| {});
        link.send_calls(opcode::DELETE, Purpose::Single { calls: 1 }, now, |_| {});
        assert!(link.receive(&reply(2, 0), 100, now).is_err());
        let refusal = reply(2, -102);
        let Ok((_, Some(Incoming::Reply(reply)))) = link.receive(&refusal, 100, now) else { panic!() };
        assert_eq!((reply.calls_ahead, link.requests_in_flight()), (5, 1));
    }
}
