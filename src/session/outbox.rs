//! What goes out to the registry and to callers. Every call that the session has taken on is answered here.
//!
//! ZooKeeper promises that a watch has its event before any reply shows the change. The registry delivers the events,
//! so an answer is held for as long as the registry has earlier updates to apply.

use std::collections::VecDeque;

use super::call::{Answer, Call};
use crate::{Error, EventKind, watcher_registry::Update};

/// An emptied queue larger than this gives its memory back.
const KEPT_CAPACITY: usize = 4096;

#[derive(Default)]
pub(super) struct Outbox {
    updates: Vec<Update>,
    /// The numbers of the latest batch of updates that was handed to the registry, and that it has applied.
    issued: u64,
    applied: u64,
    /// Answers, and the batch that each waits for. The registry acknowledges every batch, also across a restart.
    held: VecDeque<(u64, Answer)>,
}

impl Outbox {
    pub fn push(&mut self, update: Update) {
        self.updates.push(update);
    }

    /// Pushes an update that names its own batch, and returns the number of that.
    pub fn push_with_batch(&mut self, update: fn(u64) -> Update) -> u64 {
        self.push(update(self.issued + 1));
        self.issued + 1
    }

    pub fn notify(&mut self, kind: EventKind, path: &str, zxid: Option<i64>) {
        if !matches!(self.updates.last(), Some(Update::Notify(_))) {
            self.updates.push(Update::Notify(Box::default()));
        }
        if let Some(Update::Notify(run)) = self.updates.last_mut() {
            run.push(kind, path, zxid);
        }
    }

    /// The number of the batch that holds the latest update.
    #[inline]
    pub fn latest_batch(&self) -> u64 {
        self.issued + u64::from(!self.updates.is_empty())
    }

    /// Whether the registry has applied everything, and no answer is held.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.latest_batch() == self.applied && self.held.is_empty()
    }

    /// Answers a call that has its result, as soon as the registry has applied all updates so far.
    #[inline]
    pub fn answer(&mut self, call: &mut Call) {
        if self.is_settled() { call.answer() } else { self.send(call.answer_later()) }
    }

    pub fn fail(&mut self, call: &mut Call, error: Error) {
        call.fail(error);
        self.answer(call);
    }

    pub fn fail_all(&mut self, calls: Vec<Call>, error: &Error) {
        for mut call in calls {
            self.fail(&mut call, error.clone());
        }
    }

    /// Like [`answer`](Self::answer), for a result that is no call's. Dropping an [`Answer`] delivers it.
    pub fn send(&mut self, answer: Answer) {
        if self.is_settled() {
            drop(answer);
        } else {
            self.held.push_back((self.latest_batch(), answer));
        }
    }

    /// The updates so far, as the next batch.
    pub fn take_batch(&mut self) -> Option<Vec<Update>> {
        if self.updates.is_empty() {
            return None;
        }
        self.issued += 1;
        self.updates.push(Update::Acknowledge(self.issued));
        Some(std::mem::take(&mut self.updates))
    }

    /// The registry has applied `batch`, so the answers that waited for it are delivered.
    pub fn acknowledge(&mut self, batch: u64) {
        self.applied = self.applied.max(batch);
        while self.held.pop_front_if(|(awaited, _)| *awaited <= self.applied).is_some() {}
        if self.held.is_empty() {
            self.held.shrink_to(KEPT_CAPACITY);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[test]
    fn an_answer_waits_for_the_events_before_it_and_for_no_later_ones() {
        let mut outbox = Outbox::default();
        let send = |outbox: &mut Outbox| {
            let (caller, answer) = oneshot::channel();
            outbox.send(Answer::new(Some(caller), Ok(())));
            answer
        };
        assert!(send(&mut outbox).try_recv().is_ok());
        outbox.notify(EventKind::Created, "/a", None);
        let mut held = send(&mut outbox);
        outbox.take_batch().unwrap();
        outbox.notify(EventKind::Deleted, "/a", None);
        assert!(held.try_recv().is_err());
        outbox.acknowledge(1);
        assert!(held.try_recv().is_ok() && !outbox.is_settled());
    }
}
