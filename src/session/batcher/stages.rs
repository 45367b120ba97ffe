//! Merges reads of unknown size, in random order and in stages.
//!
//! In a fixed order, small values say nothing about the next one. In a random order they are a fair sample. So the reads
//! that wait are taken as one group, and shuffled. The first go alone. Each later stage begins when the one before has
//! come back, and is at most four times what has come back small from this group. Whatever the layout, the stage that
//! first meets large values then holds 2.5 of them on average. From there on, the sizes seen so far keep the merged
//! replies in flight near [`MERGED_BYTES`].

use fastrand::Rng;

use super::{MERGED_BYTES, SMALL_VALUE};

const GROWTH: usize = 4;

/// How the next reads of a group may go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Permit {
    Alone,
    /// At most so many in one request.
    Merged(usize),
}

/// What has been sent of one group, and what has come back. It says nothing about any other group.
#[derive(Default)]
struct Evidence {
    sent: usize,
    answered: usize,
    small: usize,
    bytes: usize,
    /// How many reads will have been sent when the present stage is out.
    stage_end: usize,
}

pub(super) struct Stages<T> {
    /// The reads for the next group.
    waiting: Vec<T>,
    /// The unsent rest of the present group, in random order.
    group: Vec<T>,
    number: u32,
    evidence: Evidence,
    alone_in_flight: usize,
    random: Rng,
}

impl<T> Stages<T> {
    pub fn new(random: Rng) -> Self {
        let (waiting, group, evidence) = Default::default();
        Self { waiting, group, number: 0, evidence, alone_in_flight: 0, random }
    }

    pub fn push(&mut self, read: T) {
        self.waiting.push(read);
    }

    pub fn len(&self) -> usize {
        self.waiting.len() + self.group.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.group.iter().chain(&self.waiting)
    }

    pub fn extract(&mut self, mut pick: impl FnMut(&T) -> bool, taken: &mut Vec<T>) {
        for reads in [&mut self.group, &mut self.waiting] {
            taken.extend(reads.extract_if(.., |read| pick(read)));
        }
    }

    /// How reads may go now, if any may. `lone_window` is how many lone reads fill the round trip.
    pub fn permit(&mut self, lone_window: usize) -> Option<Permit> {
        let has_lone_room = self.alone_in_flight < lone_window;
        if self.group.is_empty() {
            if self.waiting.is_empty() || !has_lone_room {
                return None;
            }
            // Replies come in order, so the merged reads of the last group are back before this one merges any.
            self.group = std::mem::take(&mut self.waiting);
            self.random.shuffle(&mut self.group);
            (self.number, self.evidence) = (self.number.wrapping_add(1), Evidence::default());
        }
        let Evidence { sent, answered, small, bytes, stage_end } = &mut self.evidence;
        if *sent < lone_window {
            return has_lone_room.then_some(Permit::Alone);
        }
        let in_flight = *sent - *answered;
        let window = MERGED_BYTES.saturating_mul(*answered) / (*bytes).max(1);
        if *answered > 0 && (window < lone_window || 2 * *small < *answered) {
            // Values are so large that merging would gain nothing.
            *stage_end = 0;
            return Some(Permit::Alone);
        }
        if in_flight == 0 {
            *stage_end = *sent + GROWTH * *small;
        }
        // Two requests share the window, so that the server works on one while the other is answered.
        let count =
            stage_end.saturating_sub(*sent).min(window.saturating_sub(in_flight)).min(window.div_ceil(2));
        (count > 0).then_some(Permit::Merged(count))
    }

    /// Whether a group has been formed, and is not all sent.
    pub fn has_group(&self) -> bool {
        !self.group.is_empty()
    }

    pub fn peek(&self) -> Option<&T> {
        self.group.last()
    }

    /// Takes the next read of the group, to send it. Also returns the group's number.
    pub fn pop(&mut self, is_merged: bool) -> Option<(T, u32)> {
        let read = self.group.pop()?;
        self.evidence.sent += 1;
        self.alone_in_flight += usize::from(!is_merged);
        Some((read, self.number))
    }

    /// Takes the next read of the group, which will not be sent.
    pub fn skip(&mut self) -> Option<T> {
        self.group.pop()
    }

    /// A read is back with a result of `size` bytes, or with none.
    pub fn handle_result(&mut self, group: u32, was_merged: bool, size: Option<usize>) {
        self.alone_in_flight -= usize::from(!was_merged);
        if group == self.number {
            self.evidence.answered += 1;
            self.evidence.small += usize::from(size.is_some_and(|size| size <= SMALL_VALUE));
            self.evidence.bytes += size.unwrap_or(SMALL_VALUE);
        }
    }
}
