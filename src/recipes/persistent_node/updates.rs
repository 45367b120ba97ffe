//! The calls of [`set_data`](super::PersistentNode::set_data) that are not written yet.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::{Error, Result};

/// New data, and who waits for it to be written.
#[derive(Debug)]
pub(super) struct Update {
    pub data: Bytes,
    pub caller: Option<oneshot::Sender<Result<()>>>,
}

impl Update {
    fn is_awaited(&self) -> bool {
        self.caller.as_ref().is_some_and(|caller| !caller.is_closed())
    }

    fn answer(&mut self, result: Result<()>) {
        if let Some(caller) = self.caller.take() {
            let _ = caller.send(result);
        }
    }
}

/// The updates that the keeper has not taken in, which it does not do in an outage.
#[derive(Debug, Default)]
pub(super) struct Inbox {
    /// Oldest first.
    updates: Mutex<VecDeque<Update>>,
    arrived: Notify,
}

impl Inbox {
    /// Adds `update`, and forgets the earlier ones whose callers have given up.
    pub fn push(&self, update: Update) {
        let mut updates = self.updates.lock();
        while updates.pop_front_if(|earlier| !earlier.is_awaited()).is_some() {}
        updates.push_back(update);
        self.arrived.notify_one();
    }
}

#[derive(Default)]
pub(super) struct Updates {
    inbox: Arc<Inbox>,
    /// Oldest first. Only the newest is written, which answers for all.
    unwritten: Vec<Update>,
}

impl Updates {
    /// The inbox goes with the keeper, and so do the updates in it.
    pub fn inbox(&self) -> Weak<Inbox> {
        Arc::downgrade(&self.inbox)
    }

    /// Waits for more, and takes them in.
    pub async fn receive(&mut self) {
        while self.inbox.updates.lock().is_empty() {
            self.inbox.arrived.notified().await;
        }
        self.collect();
    }

    /// Takes in those that have arrived, and forgets the outdated ones that nobody waits for.
    pub fn collect(&mut self) {
        self.unwritten.extend(std::mem::take(&mut *self.inbox.updates.lock()));
        let newest = self.unwritten.pop();
        self.unwritten.retain(Update::is_awaited);
        self.unwritten.extend(newest);
    }

    /// The data to write next.
    pub fn newest(&self) -> Option<&Bytes> {
        self.unwritten.last().map(|update| &update.data)
    }

    /// Whether a caller waits for the newest data.
    pub fn is_awaited(&self) -> bool {
        self.unwritten.last().is_some_and(Update::is_awaited)
    }

    /// The server has the newest data.
    pub fn confirm(&mut self) {
        self.unwritten.drain(..).for_each(|mut update| update.answer(Ok(())));
    }

    /// Tells the callers why their data cannot be written now, and keeps it for later.
    pub fn postpone(&mut self, reason: impl Fn() -> Error) {
        self.unwritten.iter_mut().for_each(|update| update.answer(Err(reason())));
    }

    /// Drops the newest data, and tells its caller why. Gives `error` back if there is no such data.
    pub fn refuse(&mut self, error: Error) -> Result<()> {
        self.unwritten.pop().ok_or_else(|| error.clone())?.answer(Err(error));
        Ok(())
    }
}
