//! Merges neighbouring reads into one `multiRead`, and takes its reply apart as it arrives.

use std::time::{Duration, Instant};

use super::{
    Session,
    link::{Incoming, Purpose},
    loss::Flow,
};
use crate::{
    ServerVersion, Stat,
    connection::call::Call,
    messages::Role,
    wire::{self, Malformed, MultiHeader, Reader, ReplyHeader, Writer, opcode},
};

// The server builds each reply whole and without a bound, and past sizes do not predict the next.
const MOST_READS_IN_BATCH: usize = 64;
const MOST_MERGED_IN_FLIGHT: usize = 256;
/// A distant server gets as many more as it takes to send one this often, which beats unmerged reads.
const SLOWEST_MERGED_PACE: Duration = Duration::from_micros(10);
/// Enough to fill any TCP window. More would only wait in the server's heap.
const WANTED_BYTES_IN_FLIGHT: usize = 8 << 20;
const WANTED_REPLY_BYTES: usize = 128 * 1024;
const LARGE_VALUE: usize = WANTED_REPLY_BYTES / 8;
const LARGEST_REQUEST: usize = 64 * 1024;

/// Shrinks batches while values are large.
pub(super) struct BatchSizer {
    /// The size of the largest recent result. It fades with each smaller one.
    peak: usize,
    mean: usize,
}

// Nothing is known of the first values, so batches start small.
impl Default for BatchSizer {
    fn default() -> Self {
        Self { peak: LARGE_VALUE, mean: LARGE_VALUE }
    }
}

impl BatchSizer {
    pub fn observe(&mut self, size: usize) {
        self.peak = size.max(self.peak - self.peak / 8);
        self.mean = self.mean - self.mean.div_ceil(16) + size / 16;
    }

    pub fn values_are_large(&self) -> bool {
        self.peak > LARGE_VALUE
    }

    fn limit(&self) -> usize {
        (WANTED_REPLY_BYTES / self.peak.max(1)).clamp(1, MOST_READS_IN_BATCH)
    }
}

impl Session {
    /// Sends the read at the head of the queue, with those right behind it. Returns false if it has to wait.
    pub(super) fn send_reads(&mut self, now: Instant) -> bool {
        if self.link.calls.len().saturating_mul(self.batch_sizer.mean) >= WANTED_BYTES_IN_FLIGHT {
            return false;
        }
        let count = self.mergeable(now);
        // A request would only stand in the server's queue. Here later reads can still join it.
        let can_grow = count == self.waiting.len() && count < self.batch_sizer.limit();
        if can_grow && self.server_has_backlog() {
            return false;
        }
        if count < 2 {
            return self.send_call(Purpose::Call, now);
        }
        if self.link.merged_in_flight + count > self.most_merged_in_flight() {
            return false;
        }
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
        self.link.merged_in_flight += count;
        self.counters.calls_sent += count as u64;
        self.counters.reads_sent += count as u64;
        self.counters.reads_merged += count as u64;
        self.counters.merged_requests += 1;
        true
    }

    fn most_merged_in_flight(&self) -> usize {
        let distance = self.link.pacing.quickest_reply.unwrap_or_default();
        MOST_MERGED_IN_FLIGHT.max(distance.div_duration_f32(SLOWEST_MERGED_PACE) as usize)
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
        let room = self.batch_sizer.limit().min(limits.calls_in_flight - self.link.calls.len());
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
        self.link.merged_in_flight -= 1;
        match result {
            Part::Whole { code, body } => self.complete(code, body)?,
            Part::TooLarge(size) => self.fail_too_large(size),
        }
        Ok(used)
    }
}

enum Part<'a> {
    Whole { code: i32, body: &'a [u8] },
    TooLarge(usize),
}

/// Finds where each result ends, so that the reply limit holds for each read and the batch is never held whole.
pub(super) struct Splitter {
    frame_left: usize,
    results_left: usize,
    current: Option<Extent>,
}

/// What is known of the length of a result: some fields, each behind its length, and then `trailer` bytes.
struct Extent {
    measured: usize,
    fields_left: usize,
    trailer: usize,
    /// How much of a result that is too large has been thrown away.
    discarded: usize,
}

impl Splitter {
    pub fn new(frame_left: usize, results: usize) -> Self {
        Self { frame_left, results_left: results, current: None }
    }

    fn next<'a>(
        &mut self,
        input: &'a [u8],
        opcode: i32,
        limit: usize,
    ) -> Result<(usize, Option<Part<'a>>), Malformed> {
        const OVERRUN: Malformed = Malformed("a merged result runs past its frame");
        const SHORTEST: usize = MultiHeader::SIZE + 4;
        let mut extent = match self.current.take() {
            Some(extent) => extent,
            None if self.frame_left < SHORTEST => return Err(OVERRUN),
            None if input.len() < SHORTEST => return Ok((0, None)),
            None => {
                let mut reader = Reader::new(input);
                let (measured, fields_left, trailer) = match MultiHeader::decode(&mut reader)? {
                    opcode::ERROR => match reader.int()? {
                        0 => return Err(Malformed("a merged read failed without a cause")),
                        code => return Ok(self.finish(SHORTEST, SHORTEST, Part::Whole { code, body: &[] })),
                    },
                    found if found != opcode => return Err(Malformed("a merged result has the wrong type")),
                    opcode::GET_DATA => (MultiHeader::SIZE, 1, Stat::SIZE),
                    _ => (SHORTEST, reader.length()?.unwrap_or(0), 0),
                };
                Extent { measured, fields_left, trailer, discarded: 0 }
            }
        };
        while extent.fields_left > 0
            && extent.measured <= self.frame_left
            && let Some(length) =
                input.get(extent.measured - extent.discarded..).and_then(|rest| rest.get(..4))
        {
            extent.measured += 4 + Reader::new(length).length()?.unwrap_or(0);
            extent.fields_left -= 1;
        }
        let size = extent.measured.saturating_add(extent.trailer);
        if size.saturating_add(extent.fields_left.saturating_mul(4)) > self.frame_left {
            return Err(OVERRUN);
        }
        let size_alone = size - MultiHeader::SIZE + ReplyHeader::SIZE;
        let rest = size - extent.discarded;
        if extent.fields_left == 0 && rest <= input.len() {
            let part = match size_alone > limit {
                true => Part::TooLarge(size_alone),
                false => Part::Whole { code: 0, body: &input[MultiHeader::SIZE..size] },
            };
            return Ok(self.finish(size, rest, part));
        }
        let used = if size_alone > limit { input.len().min(extent.measured - extent.discarded) } else { 0 };
        extent.discarded += used;
        self.current = Some(extent);
        Ok((used, None))
    }

    fn finish<'a>(&mut self, size: usize, used: usize, part: Part<'a>) -> (usize, Option<Part<'a>>) {
        self.frame_left -= size;
        self.results_left -= 1;
        (used, Some(part))
    }
}
