//! The leader's session timers.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Code, settings::round_up};

struct Timer {
    expiry: Duration,
    /// The member that the session last connected to under this leader.
    owner: Option<usize>,
}

pub(super) struct Sessions {
    tick: Duration,
    timers: BTreeMap<i64, Timer>,
    by_expiry: BTreeSet<(Duration, i64)>,
}

impl Sessions {
    pub fn new(tick: Duration) -> Self {
        Self { tick, timers: BTreeMap::new(), by_expiry: BTreeSet::new() }
    }

    pub fn open(&mut self, session: i64, timeout: Duration, owner: Option<usize>, now: Duration) {
        let expiry = round_up(now + timeout, self.tick);
        self.close(session);
        self.timers.insert(session, Timer { expiry, owner });
        self.by_expiry.insert((expiry, session));
    }

    /// Restarts a session's timer, and says whether the session lives.
    pub fn touch(&mut self, session: i64, timeout: Duration, now: Duration) -> bool {
        let Some(&Timer { owner, expiry }) = self.timers.get(&session) else { return false };
        if expiry != round_up(now + timeout, self.tick) {
            self.open(session, timeout, owner, now);
        }
        true
    }

    pub fn close(&mut self, session: i64) {
        if let Some(timer) = self.timers.remove(&session) {
            self.by_expiry.remove(&(timer.expiry, session));
        }
    }

    /// Whether a request that came through `member` may act for the session.
    pub fn check(&self, session: i64, member: usize) -> Result<(), Code> {
        match self.timers.get(&session) {
            None => Err(Code::SessionExpired),
            Some(timer) if timer.owner.is_some_and(|owner| owner != member) => Err(Code::SessionMoved),
            Some(_) => Ok(()),
        }
    }

    pub fn expiry(&self, session: i64) -> Option<Duration> {
        self.timers.get(&session).map(|timer| timer.expiry)
    }

    /// The session that expires first, after its time.
    pub fn next_expiry(&self) -> Option<(Duration, i64)> {
        self.by_expiry.first().copied()
    }
}
