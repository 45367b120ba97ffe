//! Keeps replies behind the events that came before them.

use std::collections::VecDeque;

use crate::{
    Error, EventKind,
    connection::call::{Call, Job},
    watcher_registry::Update,
};

#[derive(Default)]
pub(super) struct Outbox {
    updates: Vec<Update>,
    issued: u64,
    acknowledged: u64,
    /// Finished jobs, and the batch that each waits for. The registry acknowledges every batch, also across a restart.
    held: VecDeque<(u64, Box<dyn Job>)>,
}

impl Outbox {
    pub fn push(&mut self, update: Update) {
        self.updates.push(update);
    }

    pub fn notify(&mut self, kind: EventKind, path: &str, zxid: Option<i64>) {
        if !matches!(self.updates.last(), Some(Update::Notify(_))) {
            self.updates.push(Update::Notify(Box::default()));
        }
        if let Some(Update::Notify(run)) = self.updates.last_mut() {
            run.push(kind, path, zxid);
        }
    }

    /// The batch that holds the latest update.
    #[inline]
    pub fn latest_batch(&self) -> u64 {
        self.issued + u64::from(!self.updates.is_empty())
    }

    #[inline]
    pub fn is_settled(&self) -> bool {
        self.latest_batch() == self.acknowledged && self.held.is_empty()
    }

    /// Answers a finished call, as soon as the registry has applied all updates so far.
    #[inline]
    pub fn release(&mut self, mut call: Call) {
        if self.is_settled() {
            call.job.answer();
        } else {
            self.held.push_back((self.latest_batch(), call.job));
        }
    }

    pub fn fail(&mut self, mut call: Call, error: Error) {
        call.job.fail(error);
        self.release(call);
    }

    pub fn take_batch(&mut self) -> Option<Vec<Update>> {
        if self.updates.is_empty() {
            return None;
        }
        self.issued += 1;
        self.updates.push(Update::Acknowledge(self.issued));
        Some(std::mem::take(&mut self.updates))
    }

    pub fn acknowledge(&mut self, batch: u64) {
        self.acknowledged = batch;
        while let Some((_, mut job)) = self.held.pop_front_if(|(awaited, _)| *awaited <= batch) {
            job.answer();
        }
        if self.held.is_empty() {
            self.held.shrink_to(4096);
        }
    }
}
