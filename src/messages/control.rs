//! Messages that the client answers itself.

use std::time::Duration;

use actix::Message;

use super::SavedSession;
use crate::{ConnectString, Result, watch::SessionEvents};

/// Sends the calls that wait, ends the session and stops the client. Repeating it is harmless.
///
/// `Ok` means that the session's ephemeral nodes are gone. If no server confirms that in time, the client stops all
/// the same, and the error says that they stay until the session times out. That also holds for a client that had
/// stopped already, or was detached.
#[derive(Clone, Copy, Debug)]
pub struct Close;

impl Message for Close {
    type Result = Result<()>;
}

/// Finishes the calls that wait, and stops the client without ending its session.
#[derive(Clone, Copy, Debug)]
pub struct Detach;

impl Message for Detach {
    type Result = Result<SavedSession>;
}

/// Reads the session's id and password, and carries on. Two clients must not use one session at once.
#[derive(Clone, Copy, Debug)]
pub struct SaveSession;

impl Message for SaveSession {
    type Result = Result<SavedSession>;
}

/// Replaces the server list. Of a fleet that all do so, only as many clients move as an even load needs.
///
/// The chroot stays, and one that differs is refused.
#[derive(Clone, Debug)]
pub struct SetServers(pub ConnectString);

impl Message for SetServers {
    type Result = Result<()>;
}

/// Subscribes to the session's state changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subscribe {
    pub(crate) watch_events: bool,
}

impl Subscribe {
    /// State changes only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also every event that a watch of this client receives, like the Java client's default watcher.
    pub fn with_watch_events(self) -> Self {
        Self { watch_events: true }
    }
}

impl Message for Subscribe {
    type Result = Result<SessionEvents>;
}

/// Reads the client's [`Counters`].
#[derive(Clone, Copy, Debug)]
pub struct GetCounters;

impl Message for GetCounters {
    type Result = Result<Counters>;
}

/// What a client holds now, and what it has done since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls not yet sent.
    pub calls_waiting: usize,
    /// The encoded size of those calls.
    pub bytes_waiting: usize,
    /// Calls sent and not yet answered.
    pub calls_in_flight: usize,
    /// Watches that are set.
    pub watches: usize,
    /// Calls sent so far.
    pub calls_sent: u64,
    /// Those of them that were plain reads, which can be merged.
    pub reads_sent: u64,
    /// Those reads that shared a request with others.
    pub reads_merged: u64,
    /// The requests that carried them.
    pub merged_requests: u64,
    /// Notifications received.
    pub events: u64,
    /// Links opened after the first.
    pub reconnects: u64,
    /// Sessions that have expired.
    pub expirations: u64,
    /// Restarts of any of the three actors after a panic.
    pub restarts: u64,
    /// A moving average of the time from a request to its reply.
    pub round_trip: Option<Duration>,
}

impl Counters {
    /// The share of plain reads that were merged, from 0 to 1.
    pub fn merge_rate(&self) -> f64 {
        self.reads_merged as f64 / self.reads_sent.max(1) as f64
    }
}
