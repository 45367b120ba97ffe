//! Evidence that the ensemble's leader still hears of a session.
//!
//! A follower that is cut off from the leader goes on answering pings and reads, while the leader lets the session
//! expire and hands its locks on. Only a write shows that the way to the leader is open.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;

use super::task::Task;
use crate::{
    Client, Outcome,
    messages::{Check, Multi},
};

/// A client, known by the address of its settings, and one of its sessions.
type Key = (usize, u64);

/// One pulse serves all holds of a session, however many they are.
static PULSES: Mutex<BTreeMap<Key, Weak<Pulse>>> = Mutex::new(BTreeMap::new());

/// Sends a write that changes nothing, four times in each session timeout.
pub(super) struct Pulse {
    key: Key,
    answered: Arc<Mutex<Option<Instant>>>,
    /// Keeps the client alive, so that no other can have the same key.
    _zk: Client,
    _beating: Task,
}

impl Pulse {
    /// `zk` must be pinned.
    pub fn of(zk: &Client) -> Arc<Self> {
        let key = (std::ptr::from_ref(zk.config()).addr(), zk.status().generation);
        let mut pulses = PULSES.lock();
        pulses.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let answered = Arc::default();
            let _beating = Task::spawn(zk, beat(zk.clone(), Arc::clone(&answered)));
            let pulse = Arc::new(Self { key, answered, _zk: zk.clone(), _beating });
            pulses.insert(key, Arc::downgrade(&pulse));
            pulse
        })
    }

    /// When the latest write was sent that has been answered.
    pub fn last_answered(&self) -> Option<Instant> {
        *self.answered.lock()
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        let mut pulses = PULSES.lock();
        if pulses.get(&self.key).is_some_and(|pulse| pulse.strong_count() == 0) {
            pulses.remove(&self.key);
        }
    }
}

async fn beat(zk: Client, answered: Arc<Mutex<Option<Instant>>>) {
    let mut sent = Instant::now();
    loop {
        let timeout = zk.status().timeout.unwrap_or(zk.config().session_timeout);
        tokio::time::sleep_until((sent + timeout / 4).into()).await;
        if zk.connected().await.is_err() {
            return;
        }
        sent = Instant::now();
        // A refusal of the check itself comes from the leader too.
        let reply = zk.with_timeout(timeout).send(Multi::new().and(Check::new("/"))).await;
        if reply
            .err()
            .is_none_or(|error| error.outcome() == Outcome::Refused && error.multi_index().is_some())
        {
            *answered.lock() = Some(sent);
        }
    }
}
