//! Merges neighbouring reads into one `multiRead`.

use std::time::Instant;

use super::{
    Session,
    link::{Incoming, Purpose},
    loss::Flow,
    splitter::Part,
};
use crate::{
    ServerVersion,
    connection::call::Call,
    messages::Role,
    wire::{self, MultiHeader, Writer, opcode},
};

const LARGEST_REQUEST: usize = 64 * 1024;

impl Session {
    /// Sends the read at the head of the queue, with those right behind it. Returns false if it has to wait.
    pub(super) fn send_reads(&mut self, now: Instant) -> bool {
        if !self.value_sizes.have_room_behind(self.link.calls.len()) {
            return false;
        }
        if !self.link.exposure.allows_batch() {
            return self.distance_is_the_limit() && self.send_call(Purpose::Call, now);
        }
        let mergeable = self.mergeable(now);
        // A request would only stand in the server's queue. Here later reads can still join it.
        let can_grow = mergeable == self.waiting.len() && mergeable < self.value_sizes.reads_in_batch();
        if can_grow && self.server_has_backlog() {
            return false;
        }
        if mergeable < 2 {
            return self.send_call(Purpose::Call, now);
        }
        let count = self.link.exposure.admit(self.waiting.iter_mut().take(mergeable), &self.scope, now);
        let xid = self.take_xid();
        wire::request(&mut self.link.output, xid, opcode::MULTI_READ, |output| {
            for mut call in std::iter::from_fn(|| self.waiting.pop_front()).take(count) {
                MultiHeader::encode(Some(call.spec.opcode), &mut Writer::new(output));
                call.encode(output, &self.scope, None);
                self.link.calls.push_back(call);
            }
            MultiHeader::encode(None, &mut Writer::new(output));
        });
        self.link.expect(xid, Purpose::Merged(count), now);
        self.counters.calls_sent += count as u64;
        self.counters.reads_sent += count as u64;
        self.counters.reads_merged += count as u64;
        self.counters.merged_requests += 1;
        true
    }

    fn mergeable(&self, now: Instant) -> usize {
        if !self.config.merge_reads || self.link.features.supports(ServerVersion::V3_6) != Some(true) {
            return 0;
        }
        let limits = &self.config.limits;
        // Each read swaps its request header for a multi header, which is a byte longer.
        let mut size = 8 + MultiHeader::SIZE;
        let fits = |call: &&Call| {
            size += call.size + 1;
            call.spec.role == Role::Mergeable
                && !call.is_overdue(now)
                && size <= LARGEST_REQUEST.min(limits.request_size)
        };
        let room = self.value_sizes.reads_in_batch().min(limits.calls_in_flight - self.link.calls.len());
        self.waiting.iter().take(room).take_while(fits).count()
    }

    /// Handles at most one result of a merged reply, and returns how much of `input` it used.
    pub(super) fn receive_merged(&mut self, input: &[u8]) -> Flow<usize> {
        let Incoming::Merged(splitter) = &mut self.link.incoming else { return Ok(0) };
        let opcode = self.link.calls.front().map_or(opcode::ERROR, |call| call.spec.opcode);
        let (used, result) = splitter.next(input, opcode, self.config.limits.reply_size)?;
        let Some(result) = result else { return Ok(used) };
        if splitter.results_left == 0 {
            self.link.incoming = Incoming::Skip(splitter.frame_left);
        }
        match result {
            Part::Whole { code, body } => self.complete(code, body)?,
            Part::TooLarge(size) => self.fail_too_large(size),
        }
        Ok(used)
    }
}
