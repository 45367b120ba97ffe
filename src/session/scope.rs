//! What a handle adds to each of its calls, and the room that all handles of a client share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::sync::Notify;

use super::refusals::Refusals;
use crate::{Acl, Config, Error, ErrorKind, Result, config::Limits, telemetry::Meter};

/// The settings of one handle, and what all handles of its client share. Each call carries its handle's scope.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The chroot; empty for none.
    pub(crate) root: String,
    pub(crate) default_acl: Vec<Acl>,
    pub(crate) timeout: Duration,
    /// The one session that may serve the calls, for a pinned handle. A client numbers its sessions by generation.
    pub(crate) generation: Option<u64>,
    /// Whether calls that are outstanding together may be applied in any order.
    pub(crate) batched: bool,
    pub(crate) room: Arc<Room>,
    pub(crate) meter: Meter,
    pub(crate) refusals: Arc<Refusals>,
}

impl Scope {
    pub(crate) fn new(config: &Config) -> Self {
        Self {
            root: config.servers.chroot.clone().filter(|root| root != "/").unwrap_or_default(),
            default_acl: config.default_acl.clone(),
            timeout: config.request_timeout,
            generation: None,
            batched: false,
            room: Arc::new(Room::new(config.limits.clone())),
            meter: Meter::default(),
            refusals: Arc::default(),
        }
    }
}

/// Counts the calls that are made and not yet sent. Callers take their place here, so the limits cover the mailbox too.
#[derive(Debug)]
pub(crate) struct Room {
    limits: Limits,
    calls: AtomicUsize,
    bytes: AtomicUsize,
    /// A write was refused, and the session has not yet heard of it.
    overflowed: AtomicBool,
    freed: Notify,
}

impl Room {
    fn new(limits: Limits) -> Self {
        let (calls, bytes, overflowed, freed) = Default::default();
        Self { limits, calls, bytes, overflowed, freed }
    }

    pub fn request_size(&self) -> usize {
        self.limits.request_size
    }

    pub fn bytes(&self) -> usize {
        self.bytes.load(SeqCst)
    }

    #[inline]
    pub fn take(&self, size: usize) -> Result<()> {
        let (calls, bytes) = (self.calls.fetch_add(1, SeqCst), self.bytes.fetch_add(size, SeqCst));
        let (setting, limit) = if calls >= self.limits.calls_waiting {
            ("calls_waiting", self.limits.calls_waiting)
        } else if bytes + size > self.limits.bytes_waiting {
            ("bytes_waiting", self.limits.bytes_waiting)
        } else {
            return Ok(());
        };
        self.give_back(size);
        Err(Error::not_sent(ErrorKind::QueueFull).because(format!("limits.{setting} is {limit}")))
    }

    #[inline]
    pub fn give_back(&self, size: usize) {
        let (calls, bytes) = (self.calls.fetch_sub(1, SeqCst), self.bytes.fetch_sub(size, SeqCst));
        let half = self.limits.bytes_waiting / 2;
        if calls - 1 == self.limits.calls_waiting / 2 || (bytes > half && bytes - size <= half) {
            self.freed.notify_waiters();
        }
    }

    /// Waits until at most half of the room is taken.
    pub async fn half_free(&self) {
        loop {
            let freed = self.freed.notified();
            if self.calls.load(SeqCst) <= self.limits.calls_waiting / 2
                && self.bytes() <= self.limits.bytes_waiting / 2
            {
                return;
            }
            freed.await;
        }
    }

    /// Notes a refused write. Returns true for the first of a run, which must be passed on to the session.
    pub fn begin_overflow(&self) -> bool {
        !self.overflowed.swap(true, SeqCst)
    }

    pub fn has_overflowed(&self) -> bool {
        self.overflowed.load(SeqCst)
    }

    pub fn end_overflow(&self) {
        self.overflowed.store(false, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_refusal_takes_no_room_and_a_producer_waits_for_half() {
        let room = Room::new(Limits { calls_waiting: 4, bytes_waiting: 100, ..Limits::default() });
        (0..3).for_each(|_| room.take(30).unwrap());
        assert_eq!(room.take(11).unwrap_err().detail(), Some("limits.bytes_waiting is 100"));
        room.take(10).unwrap();
        assert_eq!(room.take(0).unwrap_err().detail(), Some("limits.calls_waiting is 4"));

        let mut half_free = Box::pin(room.half_free());
        for size in [10, 30, 30] {
            assert!((&mut half_free).now_or_never().is_none());
            room.give_back(size);
        }
        assert!(half_free.now_or_never().is_some());
    }
}
