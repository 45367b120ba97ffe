//! When a walk sends its next burst of reads, and how large it expects the answers to be. No I/O.
//!
//! The session merges the reads of a burst in stages, which take a few round trips however large the burst is. So
//! bursts are few and large. Answers are assumed to be small. If they turn out large, the walk cancels the reads that
//! are outstanding and goes on with a small burst, which then at most doubles each time.

use super::{lookahead::Burst, visit::NODE_WEIGHT};

/// How far a walk reads ahead, in bytes.
pub(in crate::tree) const BUDGET: usize = 16 << 20;
/// Fewer bytes or answers than these may be an exception, such as one long list of children.
const TELLING_BYTES: usize = BUDGET / 4;
const TELLING_ANSWERS: usize = 4;

#[derive(Default)]
pub(super) struct Pacer {
    expected: usize,
    /// The answers since the latest burst, and their bytes.
    answers: usize,
    bytes: usize,
    /// The next burst waits until no more than this many reads are outstanding.
    low_water: usize,
    /// It also waits for this many answers and returned nodes, so that it is worth its scan.
    steps_left: usize,
}

impl Pacer {
    /// Whether to plan a burst now. `is_stuck` says that the front node needs reads.
    pub fn is_due(&self, outstanding: usize, is_stuck: bool) -> bool {
        outstanding <= self.low_water && self.steps_left == 0 || outstanding == 0 && is_stuck
    }

    /// The bytes to expect of each answer in the burst that is about to be planned.
    pub fn start_burst(&mut self) -> usize {
        if let Some(mean) = self.bytes.checked_div(self.answers) {
            let believed = if self.is_telling() { mean } else { mean.min(self.expected) };
            self.expected = believed.max(self.expected / 2);
        }
        (self.answers, self.bytes) = (0, 0);
        if self.expected < NODE_WEIGHT { 0 } else { self.expected }
    }

    pub fn note_burst(&mut self, burst: &Burst) {
        let half = burst.reads.len() / 2;
        self.low_water = if burst.is_partial { half } else { 0 };
        self.steps_left = half.max(burst.scanned / 16).max(1);
    }

    /// Counts an answer, with its size if that can be large, or a node that was returned.
    pub fn note_step(&mut self, size: Option<usize>) {
        self.steps_left = self.steps_left.saturating_sub(1);
        if let Some(size) = size {
            (self.answers, self.bytes) = (self.answers + 1, self.bytes + size);
        }
    }

    /// Whether the outstanding reads are to be cancelled, as their answers would be far beyond the budget.
    pub fn must_cancel(&mut self, outstanding: usize) -> bool {
        let to_come = (self.bytes / self.answers.max(1)).saturating_mul(outstanding);
        let must = self.is_telling()
            && outstanding > TELLING_ANSWERS
            && to_come > (2 * BUDGET).saturating_sub(self.bytes);
        if must {
            // Halved again by `start_burst`. Each cancellation makes the next burst smaller, whatever the mean is.
            self.expected = (4 * self.expected).clamp(4 * NODE_WEIGHT, 2 * BUDGET);
            self.steps_left = 0;
        }
        must
    }

    fn is_telling(&self) -> bool {
        self.bytes >= TELLING_BYTES && self.answers >= TELLING_ANSWERS
    }
}
