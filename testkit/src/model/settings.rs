use std::time::Duration;

use crate::Version;

/// How an in-memory ensemble is set up. The timings default to those of ZooKeeper's sample configuration.
#[derive(Clone, Debug)]
#[must_use]
pub struct Settings {
    pub(super) members: usize,
    pub(super) release: Version,
    pub(super) tick: Duration,
    sync_limit: u32,
    session_timeouts: Option<(Duration, Duration)>,
    pub(super) reap_interval: Duration,
    pub(super) max_request: usize,
    pub(super) unix_time: Duration,
    pub(super) record: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            members: 1,
            release: Version::new(3, 9, 3),
            tick: Duration::from_secs(2),
            sync_limit: 5,
            session_timeouts: None,
            reap_interval: Duration::from_secs(60),
            max_request: 0xf_ffff,
            unix_time: Duration::from_secs(1_700_000_000),
            record: false,
        }
    }
}

const SHORTEST: Duration = Duration::from_millis(1);

impl Settings {
    /// The size of the ensemble. Members are numbered from 0, and the last one leads first. Default: 1.
    ///
    /// # Panics
    /// Unless it is from 1 to 255.
    pub fn members(self, members: usize) -> Self {
        assert!((1..=255).contains(&members), "an ensemble has 1 to 255 members, not {members}");
        Self { members, ..self }
    }

    /// The release to act as, with its opcodes and its rules for watches. Default: 3.9.3.
    pub fn release(self, release: Version) -> Self {
        Self { release, ..self }
    }

    /// `tickTime`. Sessions expire on a tick, and the leader pings twice in each. Default: 2 s.
    ///
    /// # Panics
    /// If it is under a millisecond.
    pub fn tick(self, tick: Duration) -> Self {
        assert!(tick >= SHORTEST, "a tick lasts at least 1 ms, not {tick:?}");
        Self { tick, ..self }
    }

    /// `syncLimit`: the ticks of silence after which a leader and a follower give each other up. Default: 5.
    ///
    /// # Panics
    /// If it is 0.
    pub fn sync_limit(self, ticks: u32) -> Self {
        assert!(ticks > 0, "the sync limit is at least one tick");
        Self { sync_limit: ticks, ..self }
    }

    /// The shortest and the longest session timeout that is granted. Default: 2 and 20 ticks.
    ///
    /// # Panics
    /// If the shortest is under a millisecond, or above the longest.
    pub fn session_timeouts(self, shortest: Duration, longest: Duration) -> Self {
        assert!(
            (SHORTEST..=longest).contains(&shortest),
            "the shortest session timeout must be from 1 ms to the longest ({longest:?}), not {shortest:?}"
        );
        Self { session_timeouts: Some((shortest, longest)), ..self }
    }

    /// How often emptied containers and outdated TTL nodes are deleted. Default: 60 s.
    ///
    /// # Panics
    /// If it is under a millisecond.
    pub fn reap_interval(self, interval: Duration) -> Self {
        assert!(interval >= SHORTEST, "the reap interval is at least 1 ms, not {interval:?}");
        Self { reap_interval: interval, ..self }
    }

    /// `jute.maxbuffer`: a larger request closes its connection. Default: 1,048,575 bytes.
    pub fn max_request(self, bytes: usize) -> Self {
        Self { max_request: bytes, ..self }
    }

    /// The Unix time at the start, from which the times in stats count. Default: a fixed day in 2023.
    pub fn unix_time(self, since_epoch: Duration) -> Self {
        Self { unix_time: since_epoch, ..self }
    }

    /// Whether to keep [`requests`](super::Model::requests) and [`history`](super::Model::history). Default: no.
    pub fn record(self, record: bool) -> Self {
        Self { record, ..self }
    }

    pub(super) fn quorum(&self) -> usize {
        self.members / 2 + 1
    }

    pub(super) fn sync_timeout(&self) -> Duration {
        self.tick * self.sync_limit
    }

    pub(super) fn negotiate(&self, asked_millis: i32) -> Duration {
        let (shortest, longest) = self.session_timeouts.unwrap_or((self.tick * 2, self.tick * 20));
        Duration::from_millis(asked_millis.try_into().unwrap_or(0)).clamp(shortest, longest)
    }
}

/// The first multiple of `interval` after `time`.
pub(super) fn round_up(time: Duration, interval: Duration) -> Duration {
    time + interval - Duration::from_nanos((time.as_nanos() % interval.as_nanos()) as u64)
}
