//! Proves until when the ensemble cannot have expired the session. T is the granted session timeout.
//!
//! # The proof
//!
//! Only the leader expires sessions, T after the last renewal that it knows of. Every request renews the session on
//! the connected server. But a follower reports its renewals only in answer to the leader's ping, and it goes on
//! answering the client while either direction of its link to the leader is dead. So replies alone prove nothing.
//!
//! The leader pings every half tick. T is at least two ticks, so that is at most T/4. The link between the two servers
//! keeps its order in each direction. Three requests on one connection then give a deadline:
//!
//! 1. Any request is sent at R, and answered. The follower holds a renewal from R or later.
//! 2. At least T/4 after that answer, a sync or a write is sent, and answered by the leader. The leader had pinged in
//!    that quarter, and its ping was ahead of its answer. So the follower has sent its report by now.
//! 3. After that, a write is sent, and succeeds. It followed the report, so the leader has renewed the session at R or
//!    later, and found it alive. It also had its quorum after R, and any later leader starts all timeouts afresh.
//!
//! The session therefore lives until R + T. A handshake renews the session on the leader itself, so it stands for the
//! first two steps. The application's own calls serve as steps too, and heartbeats are sent only for what is missing.
//!
//! The proof assumes that the leader's pings are on schedule, and that its clock runs at the rate of this one. An
//! observer that a follower feeds reports over two hops, so sessions on it need a timeout of at least four ticks.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use crate::session::link::Departure;

/// One renewal is remembered for each such part of T, and this many in all.
const SAMPLES: u32 = 32;

/// How far a request went before it was answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::session) enum Reach {
    /// The connected server may have answered by itself.
    Server,
    /// A sync.
    Leader,
    /// A write that found the session alive.
    Quorum,
}

/// A request that has completed the first step.
struct Renewal {
    sent: Instant,
    answered: Instant,
}

/// A renewal that has completed the second step.
struct Reported {
    renewed: Instant,
    /// The number of the first request that can be the third step.
    next_request: u64,
}

#[derive(Default)]
pub(in crate::session) struct Heartbeat {
    /// How many [`Heartbeat`](crate::Heartbeat) handles there are.
    holders: usize,
    timeout: Duration,
    renewals: VecDeque<Renewal>,
    reports: VecDeque<Reported>,
    /// R of the latest complete proof.
    proven: Option<Instant>,
    in_flight: bool,
}

impl Heartbeat {
    pub fn add_holder(&mut self) {
        self.holders += 1;
    }

    pub fn remove_holder(&mut self) {
        self.holders = self.holders.saturating_sub(1);
    }

    pub fn is_wanted(&self) -> bool {
        self.holders > 0
    }

    pub fn deadline(&self) -> Option<Instant> {
        Some(self.proven? + self.timeout)
    }

    /// A server has answered a handshake that was sent at `sent`, and granted `timeout`.
    pub fn handle_handshake(&mut self, sent: Instant, timeout: Duration) {
        // The leader's present timer may still run on the timeout that was granted before.
        self.proven = self.proven.filter(|_| timeout == self.timeout);
        (self.timeout, self.in_flight) = (timeout, false);
        self.renewals.clear();
        self.reports = [Reported { renewed: sent, next_request: 0 }].into();
    }

    pub fn end_session(&mut self) {
        *self = Self { holders: self.holders, ..Self::default() };
    }

    /// A request has been answered, at a time when `next_request` is the number that the next one will have.
    #[inline]
    pub fn handle_reply(&mut self, sent: Departure, reach: Reach, next_request: u64, now: Instant) {
        while reach == Reach::Quorum
            && let Some(report) = self.reports.pop_front_if(|report| report.next_request <= sent.number)
        {
            self.proven = self.proven.max(Some(report.renewed));
        }
        if reach >= Reach::Leader {
            let is_reported = |renewal: &mut Renewal| renewal.answered + self.timeout / 4 <= sent.at;
            if let Some(latest) = std::iter::from_fn(|| self.renewals.pop_front_if(is_reported)).last() {
                remember(&mut self.reports, Reported { renewed: latest.sent, next_request });
            }
        }
        if self.renewals.back().is_none_or(|latest| latest.answered + self.timeout / SAMPLES <= now) {
            remember(&mut self.renewals, Renewal { sent: sent.at, answered: now });
        }
    }

    /// When the next heartbeat is due, and how far it must reach. The aim is a deadline that stays T/2 away.
    pub fn next_beat(&self) -> Option<(Instant, Reach)> {
        if !self.is_wanted() || self.in_flight {
            return None;
        }
        let (earliest, reach) = match (self.reports.back(), self.renewals.front()) {
            (Some(report), _) => (report.renewed, Reach::Quorum),
            (None, renewal) => (renewal?.answered + self.timeout / 4, Reach::Leader),
        };
        Some((self.proven.map_or(earliest, |proven| earliest.max(proven + self.timeout / 2)), reach))
    }

    pub fn beat_sent(&mut self) {
        self.in_flight = true;
    }

    /// A beat that was refused is not repeated at once: its proof starts over.
    pub fn beat_answered(&mut self, reached: Option<Reach>) -> Reach {
        self.in_flight = false;
        if reached.is_none() {
            self.reports.clear();
            self.renewals.clear();
        }
        reached.unwrap_or(Reach::Server)
    }
}

/// Forgetting a step can only shorten the deadline.
fn remember<T>(steps: &mut VecDeque<T>, step: T) {
    if steps.len() == SAMPLES as usize {
        steps.pop_front();
    }
    steps.push_back(step);
}

#[cfg(test)]
mod tests {
    use super::*;

    const T: Duration = Duration::from_secs(8);

    /// A link on which each request is answered at once. Times are in seconds.
    struct Trial {
        heartbeat: Heartbeat,
        start: Instant,
        sent: u64,
    }

    impl Trial {
        fn new() -> Self {
            let (mut heartbeat, start) = (Heartbeat::default(), Instant::now());
            heartbeat.handle_handshake(start, T);
            Self { heartbeat, start, sent: 0 }
        }

        fn exchange(&mut self, second: u64, reach: Reach) {
            let at = self.start + Duration::from_secs(second);
            self.sent += 1;
            self.heartbeat.handle_reply(Departure { at, number: self.sent - 1 }, reach, self.sent, at);
        }

        fn deadline(&self) -> Option<u64> {
            self.heartbeat.deadline().map(|deadline| (deadline - self.start).as_secs())
        }
    }

    #[test]
    fn local_replies_and_syncs_prove_nothing() {
        let mut trial = Trial::new();
        (0..100)
            .for_each(|second| trial.exchange(second, [Reach::Server, Reach::Leader][second as usize % 2]));
        assert_eq!(trial.deadline(), None);
    }

    #[test]
    fn a_write_proves_only_what_was_reported_before_it_was_sent() {
        let mut trial = Trial::new();
        trial.exchange(1, Reach::Quorum);
        assert_eq!(trial.deadline(), Some(8));
        [20, 22, 24].into_iter().for_each(|second| trial.exchange(second, Reach::Server));
        trial.exchange(25, Reach::Quorum);
        assert_eq!(trial.deadline(), Some(8));
        let pipelined = Departure { at: trial.start + Duration::from_secs(25), number: trial.sent - 1 };
        trial.heartbeat.handle_reply(pipelined, Reach::Quorum, trial.sent, pipelined.at);
        assert_eq!(trial.deadline(), Some(8));
        trial.exchange(25, Reach::Quorum);
        assert_eq!(trial.deadline(), Some(22 + 8));
    }

    #[test]
    fn beats_keep_the_deadline_half_a_timeout_away_with_four_writes_in_each() {
        let mut trial = Trial::new();
        assert!(trial.heartbeat.next_beat().is_none());
        trial.heartbeat.add_holder();
        trial.exchange(0, Reach::Quorum);
        trial.exchange(2, Reach::Server);
        let (mut second, mut writes) = (2, 0);
        while second < 80 {
            let (due, reach) = trial.heartbeat.next_beat().unwrap();
            second = second.max((due - trial.start).as_secs());
            assert!(trial.deadline().unwrap() >= second + 4, "at {second} s");
            trial.exchange(second, reach);
            writes += u32::from(reach == Reach::Quorum);
        }
        assert!((36..=40).contains(&writes), "{writes}");
    }

    #[test]
    fn nothing_is_proven_of_the_next_session() {
        let mut trial = Trial::new();
        trial.exchange(0, Reach::Quorum);
        trial.heartbeat.end_session();
        assert_eq!(trial.deadline(), None);
    }
}
