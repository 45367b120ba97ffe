//! The calls that have not been sent, in order, and the rule that no write goes on behind one that has failed.

use std::{collections::VecDeque, time::Instant};

use super::barrier::{Barrier, Blocks};
use crate::{
    Error, ErrorKind,
    session::{
        batcher::{extract, release_if_empty},
        call::Call,
        outbox::Outbox,
    },
    watcher_registry::Update,
};

#[derive(Default)]
pub(super) struct Waiting {
    queue: VecDeque<Call>,
    barrier: Barrier,
}

impl Waiting {
    pub fn queue(&self) -> &VecDeque<Call> {
        &self.queue
    }

    pub fn queue_mut(&mut self) -> &mut VecDeque<Call> {
        &mut self.queue
    }

    /// Queues the call, unless the barrier is up for it.
    #[inline]
    pub fn admit(&mut self, mut call: Call, outbox: &mut Outbox) {
        let kind = match self.barrier.blocks() {
            Blocks::Everything => ErrorKind::SessionExpired,
            Blocks::Writes if call.is_ordered_write() => ErrorKind::EarlierWriteFailed,
            _ => return self.queue.push_back(call),
        };
        outbox.fail(&mut call, Error::not_sent(kind));
    }

    /// Puts calls that had no effect back at the front, in their order. Those that are answered already are left out.
    pub fn put_back(&mut self, calls: Vec<Call>) {
        calls
            .into_iter()
            .rev()
            .filter(|call| !call.is_answered())
            .for_each(|call| self.queue.push_front(call));
    }

    /// Call it before failing the calls that are its reason. Their answers are then held until the barrier is lifted, so
    /// a caller who tries again at once gets through.
    pub fn raise_barrier(&mut self, blocks: Blocks, outbox: &mut Outbox) {
        self.barrier.raise(blocks);
        outbox.push(Update::HoldAnswers);
    }

    pub fn take_marker(&mut self) -> Option<u64> {
        self.barrier.take_marker()
    }

    pub fn handle_marker(&mut self, marker: u64) {
        self.barrier.handle_marker(marker);
    }

    pub fn fail(&mut self, error: &Error, outbox: &mut Outbox, pick: impl FnMut(&Call) -> bool) {
        outbox.fail_all(extract(&mut self.queue, pick), error);
    }

    /// An earlier write has failed, so none of those that were made after it may be sent.
    pub fn fail_writes(&mut self, outbox: &mut Outbox) {
        self.raise_barrier(Blocks::Writes, outbox);
        self.fail(&Error::not_sent(ErrorKind::EarlierWriteFailed), outbox, Call::is_ordered_write);
    }

    /// Fails the calls that are overdue, and the writes behind an overdue write.
    pub fn fail_overdue(&mut self, error: &Error, outbox: &mut Outbox, now: Instant) {
        let mut has_hole = false;
        let failed = extract(&mut self.queue, |call| {
            has_hole |= call.is_ordered_write() && call.is_overdue(now);
            call.is_overdue(now) || (has_hole && call.is_ordered_write())
        });
        if has_hole {
            self.raise_barrier(Blocks::Writes, outbox);
        }
        for mut call in failed {
            let held_back = || Error::not_sent(ErrorKind::EarlierWriteFailed);
            let error = if call.is_overdue(now) { error.clone() } else { held_back() };
            outbox.fail(&mut call, error);
        }
    }

    pub fn tidy(&mut self) {
        release_if_empty(&mut self.queue);
    }
}
