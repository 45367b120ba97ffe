//! Tells a busy server from a distant one, by how much later its replies are than they can be.

use std::time::{Duration, Instant};

use super::Session;
use crate::config::ArbiterChoice;

/// With this many requests queued, the server does not run dry while the client holds one back.
const BACKLOG_FOR_GATHERING: u128 = 1;
const BACKLOG_FOR_NAPPING: u128 = 32;
/// A nap adds at most this share to the time that a request already waits at the server.
const NAP_SHARE: u32 = 16;
const NAPS: std::ops::RangeInclusive<Duration> = Duration::from_micros(100)..=Duration::from_millis(1);

/// Nearer than this, the merged reads that a server can bear are more than it could serve as lone ones.
const DISTANT: Duration = Duration::from_millis(1);
/// No server answers lone requests faster.
const QUICKEST_SERVICE: Duration = Duration::from_micros(10);

/// About what a request of its own would have cost the client for each merged read.
const VIGIL_PER_READ: Duration = Duration::from_micros(20);
/// With more, the processors are the limit and not the round trip.
const MOST_READS_FOR_VIGIL: usize = 32;
const LONGEST_VIGIL: Duration = Duration::from_micros(300);
/// About how long a caller on another thread takes to wake and make its next call.
const CALLER_TURNAROUND: Duration = Duration::from_micros(50);

/// What the actor does once it has nothing left to do.
pub(crate) enum Rest {
    /// Look for work again at once.
    StayAwake,
    /// Sleep this long, whatever comes meanwhile.
    Nap(Duration),
    UntilWoken,
}

#[derive(Default)]
pub(super) struct Pacing {
    pub quickest_reply: Option<Duration>,
    replies_since_nap: usize,
    answered_lone_call: bool,
}

impl Session {
    /// Call it once at the end of each turn. `has_all_input` says that no byte is left unhandled.
    pub fn poll_rest(&mut self, has_all_input: bool, now: Instant) -> Rest {
        // On the caller's arbiter there is no thread hop to save, and a nap would hold the application up.
        let own_thread = self.config.arbiter == ArbiterChoice::Own;
        if self.keeps_vigil(now) || (own_thread && self.expects_next_call(now)) {
            return Rest::StayAwake;
        }
        if !own_thread || !has_all_input {
            return Rest::UntilWoken;
        }
        self.take_nap().map_or(Rest::UntilWoken, Rest::Nap)
    }

    pub(super) fn time_reply(&mut self, sent: Instant, now: Instant) {
        let link = &mut self.link;
        link.pacing.replies_since_nap += 1;
        link.pacing.answered_lone_call = link.calls.len() == 1;
        // One sample for each read is enough.
        if link.last_reply != now || self.counters.round_trip.is_none() {
            let sample = now.saturating_duration_since(sent);
            link.pacing.quickest_reply =
                Some(link.pacing.quickest_reply.map_or(sample, |best| best.min(sample)));
            let average = self.counters.round_trip.get_or_insert(sample);
            *average = (*average * 7 + sample) / 8;
        }
    }

    /// How long requests wait at the server, if more than `requests` of them do. The share of those in flight
    /// that waits is the share of the round trip that is spent waiting.
    fn backlog_beyond(&self, requests: u128) -> Option<Duration> {
        let usual = self.counters.round_trip?;
        let wait = usual.saturating_sub(self.link.pacing.quickest_reply?);
        (wait.as_nanos() * self.link.sent.len() as u128 > usual.as_nanos() * requests).then_some(wait)
    }

    pub(super) fn server_has_backlog(&self) -> bool {
        self.backlog_beyond(BACKLOG_FOR_GATHERING).is_some()
    }

    /// Whether the server could serve more than is in flight, so that a read had better go alone than wait.
    pub(super) fn distance_is_the_limit(&self) -> bool {
        let served = QUICKEST_SERVICE * u32::try_from(self.link.sent.len()).unwrap_or(u32::MAX);
        self.link.pacing.quickest_reply.is_some_and(|distance| distance >= DISTANT && served < distance)
            && !self.server_has_backlog()
    }

    /// Whether to look for the reply again at once. When a few merged reads are all that callers wait for, and the
    /// server is very near, going to sleep and being woken would be much of the round trip.
    fn keeps_vigil(&self, now: Instant) -> bool {
        let (Some(oldest), 1..=2) = (self.link.sent.front(), self.link.sent.len()) else { return false };
        let reads = self.link.exposure.merged_in_flight();
        if reads > MOST_READS_FOR_VIGIL {
            return false;
        }
        let limit = LONGEST_VIGIL.min(VIGIL_PER_READ * reads as u32);
        self.counters.round_trip.is_some_and(|usual| usual < limit) && now < oldest.at + limit
    }

    /// Whether the actors' own thread should stay awake a moment for the caller that it has just answered.
    fn expects_next_call(&self, now: Instant) -> bool {
        self.link.pacing.answered_lone_call
            && self.link.is_idle()
            && now < self.link.last_reply + CALLER_TURNAROUND
            && self.counters.round_trip.is_some_and(|usual| usual < LONGEST_VIGIL)
    }

    /// How long the actors' own thread should sleep now. A swamped server sends its replies in a trickle, and
    /// waking for each would take the processor that the server and the callers need.
    fn take_nap(&mut self) -> Option<Duration> {
        // Large replies would fill the socket's buffer meanwhile, and hold the server up.
        if !self.outbox.is_settled() || self.value_sizes.are_large() {
            return None;
        }
        let replies = std::mem::take(&mut self.link.pacing.replies_since_nap);
        let wait = self
            .backlog_beyond(BACKLOG_FOR_NAPPING)
            .filter(|_| (1..self.link.sent.len() / 4).contains(&replies))?;
        Some((wait / NAP_SHARE).min(*NAPS.end())).filter(|nap| NAPS.contains(nap))
    }
}
