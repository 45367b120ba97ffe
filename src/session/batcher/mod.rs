//! Decides which calls share a request.
//!
//! A server's cost is per request, hardly per node. But it builds the reply to a `multiRead` whole, with a copy of the
//! value for each read and no limit, whereas lone replies share one copy. Any node may hold a megabyte. So the batcher
//! keeps one rule: **whatever the layout of large nodes, merging costs the server on average no more than three large
//! values for each client.**
//!
//! | Calls | What is done |
//! |---|---|
//! | Identical reads that wait side by side | One read serves them all |
//! | Reads of nodes that were small a moment ago | Merged, in order; see [`small_nodes`] |
//! | Other reads on an ordinary handle | Sent alone, at once |
//! | Other reads on a batched handle | Merged in random order; see [`stages`] |
//! | Writes on a batched handle | Grouped into transactions; see [`writes`] |
//!
//! Ordinary calls stay in the session's queue. Batched ones need no order, so they wait here.

mod batch;
mod small_nodes;
mod stages;
#[cfg(test)]
mod tests;
mod writes;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use fastrand::Rng;

pub(super) use self::batch::{Batch, Member};
use self::{
    batch::Reason,
    small_nodes::SmallNodes,
    stages::{Permit, Stages},
    writes::WriteSizing,
};
use super::call::{Call, NodeKey};
use crate::{EventKind, messages::Role, path, wire::opcode};

/// A result above this size is large.
const SMALL_VALUE: usize = 16 * 1024;
/// A small node does not reach this size by ordinary growth.
const LEAP: usize = 4 * SMALL_VALUE;
/// What the merged replies in flight are expected to hold at most: once for known sizes, and once for unknown ones.
const MERGED_BYTES: usize = 512 * 1024;
/// Lone replies beyond this would only wait in the server's heap. It fills any TCP window.
const LONE_BYTES: usize = 8 << 20;
const MOST_READS_IN_REQUEST: usize = 128;
const MOST_BYTES_IN_REQUEST: usize = 256 * 1024;
/// A write of this client that is no larger cannot make a small node large.
const HARMLESS_WRITE: usize = 1024;
/// About how long a quick server takes for a lone request.
const SERVICE_TIME: Duration = Duration::from_micros(25);

/// What the batcher needs to know of the link.
#[derive(Clone, Copy)]
pub(super) struct Conditions {
    /// The quickest round trip.
    pub distance: Duration,
    pub requests_in_flight: usize,
    pub can_merge_reads: bool,
    /// Whether the rest of a burst of calls is still to arrive.
    pub expects_calls: bool,
    pub now: Instant,
}

impl Conditions {
    /// How many lone requests keep the server busy for a whole round trip.
    fn lone_window(&self) -> usize {
        ((self.distance.as_micros() / SERVICE_TIME.as_micros()) as usize).clamp(8, 512)
    }
}

/// When calls had better wait for company.
///
/// A near server is best served by few large requests. At a distance, a call that waits may lose a whole round trip, so
/// only a small share of them does.
struct Gathering {
    /// Into how many requests the calls in flight may be split: this many, or one for each such time of distance.
    fewest_requests: usize,
    spacing: Duration,
}

const READS: Gathering = Gathering { fewest_requests: 1, spacing: Duration::from_micros(200) };
/// A transaction costs every member of the ensemble, and several in flight share the wait for the disk.
const WRITES: Gathering = Gathering { fewest_requests: 2, spacing: Duration::from_millis(2) };

impl Gathering {
    fn holds_back(&self, waiting: usize, in_flight: usize, distance: Duration) -> bool {
        let requests = (distance.as_micros() / self.spacing.as_micros()) as usize;
        waiting.saturating_mul(requests.max(self.fewest_requests)) < in_flight
    }
}

/// What became of a call in flight.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fate {
    /// It has a result of this size.
    Answered { size: usize, succeeded: bool },
    /// Its request had no effect, and it goes again.
    Returned { was_refused: bool },
}

/// It ends with its link: what one server has shown says nothing about the next.
pub(super) struct Batcher {
    most_bytes: usize,
    small_nodes: SmallNodes,
    /// Results of requests before the one with this number may be older than a large write of this client.
    outdated_before: u64,
    /// Reads of small nodes that are out, and the size of their copies.
    small_in_flight: usize,
    small_bytes_in_flight: usize,
    /// The other reads that are out and could have been merged, and a moving average of the size of all results.
    other_reads_in_flight: usize,
    mean_size: usize,
    small_reads: VecDeque<Call>,
    unknown_reads: Stages<Call>,
    writes: VecDeque<Call>,
    write_sizing: WriteSizing,
}

impl Batcher {
    /// `request_size` is the server's limit.
    pub fn new(request_size: usize) -> Self {
        Self {
            most_bytes: MOST_BYTES_IN_REQUEST.min(request_size / 2),
            small_nodes: SmallNodes::default(),
            outdated_before: 0,
            small_in_flight: 0,
            small_bytes_in_flight: 0,
            other_reads_in_flight: 0,
            mean_size: 0,
            small_reads: VecDeque::new(),
            unknown_reads: Stages::new(Rng::new()),
            writes: VecDeque::new(),
            write_sizing: WriteSizing::default(),
        }
    }

    /// Takes on a batched call that is mergeable or groupable.
    pub fn push(&mut self, call: Call, now: Instant) {
        if call.is_write() {
            self.writes.push_back(call);
        } else if self.small_nodes.contains(call.node(), now) {
            self.small_reads.push_back(call);
        } else {
            self.unknown_reads.push(call);
        }
    }

    /// Takes back a write that was rolled back with another. It goes before those that wait.
    pub fn push_again(&mut self, write: Call) {
        self.writes.push_front(write);
    }

    /// How many calls wait here.
    pub fn len(&self) -> usize {
        self.small_reads.len() + self.unknown_reads.len() + self.writes.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.small_reads.iter().chain(self.unknown_reads.iter()).chain(&self.writes)
    }

    /// Takes out the waiting calls that `pick` picks.
    pub fn extract(&mut self, mut pick: impl FnMut(&Call) -> bool) -> Vec<Call> {
        let mut taken = extract(&mut self.writes, &mut pick);
        taken.extend(extract(&mut self.small_reads, &mut pick));
        self.unknown_reads.extract(pick, &mut taken);
        taken
    }

    /// Whether writes are out that may have to go again.
    pub fn has_writes_in_flight(&self) -> bool {
        self.write_sizing.in_flight() > 0
    }

    /// Fills `batch` with the read at the front of `queue`, and those right behind it that may join it. It stays empty
    /// if that read has to wait for a reply.
    pub fn take_ordered(&mut self, queue: &mut VecDeque<Call>, batch: &mut Batch, link: Conditions) {
        let Some(first) = queue.front() else { return };
        if link.can_merge_reads && first.is_mergeable() && self.small_nodes.contains(first.node(), link.now) {
            self.take_small(queue, batch, link);
        } else if self.has_room_for_lone_read() {
            batch.push(queue.pop_front().expect("the queue has a front"), Reason::Plain);
            while let Some(read) =
                queue.pop_front_if(|read| link.can_merge_reads && read.is_mergeable() && batch.covers(read))
            {
                batch.push(read, Reason::Plain);
            }
            self.other_reads_in_flight += 1;
        }
    }

    /// Fills `batch` with calls that wait here, if any may go now.
    pub fn take_unordered(&mut self, batch: &mut Batch, link: Conditions) {
        self.take_writes(batch, link);
        if batch.is_empty() && !self.small_reads.is_empty() {
            let mut reads = std::mem::take(&mut self.small_reads);
            while let Some(read) =
                reads.pop_front_if(|read| !self.small_nodes.contains(read.node(), link.now))
            {
                self.unknown_reads.push(read);
            }
            self.take_small(&mut reads, batch, link);
            self.small_reads = reads;
        }
        while batch.is_empty() && self.take_unknown(batch, link) {}
    }

    /// The first of `queue`, if there is any, must read a node that is known to be small.
    fn take_small(&mut self, queue: &mut VecDeque<Call>, batch: &mut Batch, link: Conditions) {
        let is_small = |read: &Call| read.is_mergeable() && self.small_nodes.contains(read.node(), link.now);
        if queue.len() < MOST_READS_IN_REQUEST
            && READS.holds_back(queue.len(), self.small_in_flight, link.distance)
            && queue.iter().all(is_small)
        {
            return;
        }
        while let Some(read) = queue.front().filter(|read| read.is_mergeable()) {
            let mut copy = None;
            if !batch.covers(read) {
                let has_room = batch.operations() < MOST_READS_IN_REQUEST
                    && self.small_bytes_in_flight < MERGED_BYTES
                    && batch.fits(read, self.most_bytes);
                copy = has_room.then(|| self.small_nodes.add_copy(read.node(), link.now)).flatten();
                if copy.is_none() {
                    break;
                }
            }
            self.small_bytes_in_flight += copy.unwrap_or(0) as usize;
            batch.push(queue.pop_front().expect("the queue has a front"), Reason::Small { copy });
        }
        // A read that may not be merged just now goes alone, unless the server has enough to do anyway.
        if batch.is_empty() && link.requests_in_flight < link.lone_window() {
            while let Some(read) =
                queue.pop_front_if(|read| batch.is_empty() || read.is_mergeable() && batch.covers(read))
            {
                batch.push(read, Reason::Small { copy: None });
            }
        }
        self.small_in_flight += batch.calls();
    }

    /// Returns false if no read of unknown size may go now.
    fn take_unknown(&mut self, batch: &mut Batch, link: Conditions) -> bool {
        // Each group pays for its own lone reads and stages, so a burst is not split.
        if link.expects_calls && !self.unknown_reads.has_group() {
            return false;
        }
        let (most, is_merged) = match self.unknown_reads.permit(link.lone_window()) {
            Some(Permit::Merged(most)) => (most.min(MOST_READS_IN_REQUEST), true),
            Some(Permit::Alone) if self.has_room_for_lone_read() => (1, false),
            _ => return false,
        };
        while batch.calls() < most
            && let Some(read) = self.unknown_reads.peek().filter(|read| batch.fits(read, self.most_bytes))
        {
            // A read changes nothing, so one that nobody waits for need not be sent.
            if !read.is_awaited() {
                self.unknown_reads.skip();
            } else if let Some((read, group)) = self.unknown_reads.pop(is_merged) {
                batch.push(read, Reason::Staged { group, is_merged });
                self.other_reads_in_flight += usize::from(!is_merged);
            }
        }
        true
    }

    fn take_writes(&mut self, batch: &mut Batch, link: Conditions) {
        let most = self.write_sizing.transaction();
        // Several transactions in flight share the wait for the disk.
        if self.writes.len() < most
            && (link.expects_calls
                || WRITES.holds_back(self.writes.len(), self.write_sizing.in_flight(), link.distance))
        {
            return;
        }
        while batch.calls() < most
            && let Some(write) = self.writes.pop_front_if(|write| batch.fits(write, self.most_bytes))
        {
            self.write_sizing.sent();
            batch.push(write, Reason::Grouped);
        }
    }

    fn has_room_for_lone_read(&self) -> bool {
        self.other_reads_in_flight.saturating_mul(self.mean_size) < LONE_BYTES
    }

    /// A write is being sent as the request with this number, whichever way it goes.
    pub fn handle_write(&mut self, write: &Call, request: u64) {
        if write.size() > HARMLESS_WRITE {
            self.small_nodes.clear();
            self.outdated_before = request;
        }
    }

    /// The server threw an exception for this call. In a merged request, that would fail its neighbours too.
    pub fn handle_exception(&mut self, call: &Call) {
        self.small_nodes.forget(call.node());
    }

    pub fn handle_event(&mut self, kind: EventKind, path: &str) {
        if self.small_nodes.is_empty() {
            return;
        }
        self.small_nodes.forget(NodeKey::new(opcode::GET_DATA, path));
        if kind != EventKind::DataChanged {
            for path in [Some(path), path::parent(path)].into_iter().flatten() {
                self.small_nodes.forget(NodeKey::new(opcode::GET_CHILDREN, path));
            }
        }
    }

    /// A call of the request with this number is no longer in flight.
    #[inline]
    pub fn handle_fate(&mut self, member: &Member, fate: Fate, request: u64, now: Instant) {
        let (size, succeeded) = match fate {
            Fate::Answered { size, succeeded } => (Some(size), Some(succeeded)),
            Fate::Returned { was_refused } => (None, was_refused.then_some(false)),
        };
        let is_read = member.call.spec().role == Role::Mergeable && !member.is_duplicate;
        match member.reason {
            Reason::Plain => self.other_reads_in_flight -= usize::from(is_read),
            Reason::Small { copy } => {
                self.small_in_flight -= 1;
                self.small_bytes_in_flight -= copy.unwrap_or(0) as usize;
            }
            Reason::Staged { group, is_merged } => {
                self.other_reads_in_flight -= usize::from(!is_merged);
                self.unknown_reads.handle_result(group, is_merged, size);
            }
            Reason::Grouped => self.write_sizing.handle_result(succeeded),
        }
        if is_read {
            self.learn(member, size.filter(|_| request >= self.outdated_before), now);
            self.mean_size = self.mean_size - self.mean_size.div_ceil(16) + size.unwrap_or(0) / 16;
        }
    }

    #[inline]
    fn learn(&mut self, member: &Member, size: Option<usize>, now: Instant) {
        let node = member.call.node();
        match size {
            Some(size @ ..=SMALL_VALUE) => self.small_nodes.learn(
                node,
                size,
                matches!(member.reason, Reason::Small { copy: Some(_) }),
                now,
            ),
            Some(LEAP..) if matches!(member.reason, Reason::Small { .. }) => self.small_nodes.distrust(now),
            _ => self.small_nodes.forget(node),
        }
    }

    /// Gives back the memory that is no longer needed. It may be called at any time.
    pub fn tidy(&mut self, now: Instant) {
        self.small_nodes.sweep(now);
        release_if_empty(&mut self.small_reads);
        release_if_empty(&mut self.writes);
    }
}

/// Takes out the calls that `pick` picks, which sees all of them in order.
pub(super) fn extract(queue: &mut VecDeque<Call>, mut pick: impl FnMut(&Call) -> bool) -> Vec<Call> {
    let mut calls = Vec::from(std::mem::take(queue));
    let taken = calls.extract_if(.., |call| pick(call)).collect();
    *queue = calls.into();
    taken
}

/// Lets an emptied queue give back what a burst made it take.
pub(super) fn release_if_empty<T>(queue: &mut VecDeque<T>) {
    const KEPT_CAPACITY: usize = 16 * 1024;
    if queue.is_empty() {
        queue.shrink_to(KEPT_CAPACITY);
    }
}
