//! The one deadline of a hold, and how much of it must be left.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;

use crate::{Client, Heartbeat, SessionState, Status};

/// A smaller difference between the two clocks is taken for drift.
const SHORTEST_SUSPENSION: Duration = Duration::from_secs(1);

/// The instant before which the ensemble cannot expire a session. It is kept moving for as long as this value lives.
#[derive(Debug)]
pub(super) struct Deadline {
    heartbeat: Heartbeat,
    /// `None` in a simulation, whose course must not depend on the machine's clocks.
    suspensions: Option<Arc<Mutex<Suspensions>>>,
}

impl Deadline {
    pub fn new(zk: &Client) -> Self {
        Self { heartbeat: zk.heartbeat(), suspensions: (!zk.is_simulated()).then(|| zk.extension()) }
    }

    /// The heartbeat's deadline, brought forward by any time for which the machine was suspended.
    pub fn get(&self, status: &Status) -> Option<Instant> {
        let (proven, timeout) = (self.heartbeat.deadline()?, status.timeout?);
        let Some(suspensions) = &self.suspensions else { return Some(proven) };
        let mut suspensions = suspensions.lock();
        // Not `now()`: a paused tokio clock also stands still, and that is no suspension.
        suspensions.observe((Instant::now(), SystemTime::now()), now(), timeout);
        proven.checked_sub(suspensions.behind(proven, timeout))
    }

    /// How much longer a hold may be relied on. The last quarter of the session timeout is kept for work to stop in.
    pub fn sure_for(&self, status: &Status) -> Option<Duration> {
        self.time_left(status)?.checked_sub(status.timeout? / 4).filter(|left| !left.is_zero())
    }

    /// Whether a hold may begin or resume. This asks for more than `sure_for`, so that the two round trips of
    /// the next proof end before a doubt. An idle session can prove five twelfths of its timeout without a wait.
    pub fn allows_work_to_start(&self, status: &Status) -> bool {
        self.time_left(status).zip(status.timeout).is_some_and(|(left, timeout)| left > timeout * 2 / 5)
    }

    pub async fn changed(&mut self) {
        self.heartbeat.changed().await;
    }

    fn time_left(&self, status: &Status) -> Option<Duration> {
        let deadline = self.get(status).filter(|_| status.state == SessionState::Connected)?;
        deadline.checked_duration_since(now())
    }
}

fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// Finds out when the machine was suspended. The steady clock stands still meanwhile, and the wall clock goes on.
#[derive(Debug, Default)]
struct Suspensions {
    last_reading: Option<(Instant, SystemTime)>,
    /// When the latest suspension was noticed, and its length together with those shortly before it.
    noticed: Option<(Instant, Duration)>,
}

impl Suspensions {
    fn observe(&mut self, (steady, wall): (Instant, SystemTime), now: Instant, timeout: Duration) {
        let Some((last_steady, last_wall)) = self.last_reading.replace((steady, wall)) else { return };
        let length = wall.duration_since(last_wall).unwrap_or_default().saturating_sub(steady - last_steady);
        if length >= SHORTEST_SUSPENSION {
            self.noticed = Some((now, length + self.behind(now, timeout)));
        }
    }

    /// How late `deadline` may be, because the renewal that it is counted from came before a suspension.
    fn behind(&self, deadline: Instant, timeout: Duration) -> Duration {
        self.noticed.filter(|(at, _)| deadline <= *at + timeout).map_or(Duration::ZERO, |(_, length)| length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspension_shortens_the_deadlines_that_were_proven_before_it() {
        let (start, seconds) = (now(), Duration::from_secs);
        let (mut suspensions, timeout) = (Suspensions::default(), seconds(10));
        let mut behind = |steady, wall, deadline| {
            let now = start + seconds(steady);
            suspensions.observe((now, SystemTime::UNIX_EPOCH + seconds(wall)), now, timeout);
            suspensions.behind(start + seconds(deadline), timeout).as_secs()
        };
        assert_eq!([behind(0, 100, 10), behind(1, 101, 10)], [0, 0]);
        assert_eq!([behind(2, 105, 10), behind(3, 108, 10)], [3, 5]);
        assert_eq!(behind(7, 112, 14), 0);
        // Setting the wall clock back is no suspension.
        assert_eq!(behind(8, 50, 14), 0);
    }
}
