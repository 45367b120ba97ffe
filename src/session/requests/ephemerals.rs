//! Keeps a session's ephemeral nodes few enough for the ensemble to end it.
//!
//! Since 3.6, the transaction that ends a session lists the paths of all its ephemeral nodes. No server checks its size
//! when it writes it, and none can read one of more than twice `jute.maxbuffer`. The followers then lose their leader,
//! and no member starts again from its log.
//!
//! Other clients can delete these nodes too, so only the server knows how many are left. The budget adds up what was
//! created, and has the server count when that sum reaches the limit.

use std::time::{Duration, Instant};

/// Creates that keep being refused have the server count no more often than this, unless the client deletes in between.
const COUNT_LIFETIME: Duration = Duration::from_secs(1);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Allowed,
    /// Follow it with [`EphemeralBudget::begin_count`].
    NeedsCount,
    Refused,
}

pub(super) struct EphemeralBudget {
    limit: usize,
    /// The session's paths take no more bytes than this.
    most_used: usize,
    /// What was allowed since the latest count was asked for, and so is not in it.
    uncounted: usize,
    /// When the server counted, if this client has created or deleted nothing since.
    counted: Option<Instant>,
}

impl EphemeralBudget {
    /// A session that `is_resumed` from another process may own any number of nodes.
    pub fn new(limit: usize, is_resumed: bool) -> Self {
        Self { limit, most_used: if is_resumed { limit } else { 0 }, uncounted: 0, counted: None }
    }

    /// Whether a call may create ephemeral nodes whose paths take `bytes`.
    #[inline]
    pub fn check(&self, bytes: usize, now: Instant) -> Verdict {
        if bytes == 0 || self.most_used.saturating_add(bytes) <= self.limit {
            Verdict::Allowed
        } else if bytes > self.limit || self.counted.is_some_and(|at| now < at + COUNT_LIFETIME) {
            Verdict::Refused
        } else {
            Verdict::NeedsCount
        }
    }

    /// A write is on its way to the server, with `bytes` of ephemeral paths.
    #[inline]
    pub fn handle_write(&mut self, bytes: usize, may_delete: bool) {
        self.most_used = self.most_used.saturating_add(bytes);
        self.uncounted = self.uncounted.saturating_add(bytes);
        self.counted = self.counted.filter(|_| bytes == 0 && !may_delete);
    }

    /// The server is being asked to count, with no write outstanding.
    pub fn begin_count(&mut self) {
        self.uncounted = 0;
    }

    /// The server has found `bytes` of paths.
    pub fn handle_count(&mut self, bytes: usize, now: Instant) {
        (self.most_used, self.counted) = (bytes.saturating_add(self.uncounted), Some(now));
    }

    /// The next link may serve another session.
    pub fn handle_link_end(&mut self) {
        self.counted = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fresh_count_refuses() {
        let (mut budget, now) = (EphemeralBudget::new(100, false), Instant::now());
        budget.handle_write(90, false);
        assert_eq!(
            [0, 10, 11].map(|bytes| budget.check(bytes, now)),
            [Verdict::Allowed, Verdict::Allowed, Verdict::NeedsCount]
        );
        budget.begin_count();
        budget.handle_write(5, false);
        budget.handle_count(75, now);
        budget.handle_write(0, false);
        assert_eq!([20, 21].map(|bytes| budget.check(bytes, now)), [Verdict::Allowed, Verdict::Refused]);
        assert_eq!(budget.check(21, now + COUNT_LIFETIME), Verdict::NeedsCount);
        budget.handle_write(0, true);
        assert_eq!(budget.check(21, now), Verdict::NeedsCount);
    }

    #[test]
    fn a_resumed_session_is_counted_before_it_grows() {
        assert_eq!(EphemeralBudget::new(100, true).check(1, Instant::now()), Verdict::NeedsCount);
    }
}
