//! Fits batches, and the reads in flight, to the size of the recent results.

const MOST_READS_IN_BATCH: usize = 64;
const WANTED_REPLY_BYTES: usize = 128 * 1024;
/// Enough to fill any TCP window. More would only wait in the server's heap.
const WANTED_BYTES_IN_FLIGHT: usize = 8 << 20;
pub(super) const LARGE_VALUE: usize = WANTED_REPLY_BYTES / 8;

#[derive(Default)]
pub(super) struct ValueSizes {
    /// It fades with each smaller result.
    peak: usize,
    mean: usize,
}

impl ValueSizes {
    pub fn observe(&mut self, size: usize) {
        self.peak = size.max(self.peak - self.peak / 8);
        self.mean = self.mean - self.mean.div_ceil(16) + size / 16;
    }

    pub fn are_large(&self) -> bool {
        self.peak > LARGE_VALUE
    }

    pub fn reads_in_batch(&self) -> usize {
        (WANTED_REPLY_BYTES / self.peak.max(1)).clamp(1, MOST_READS_IN_BATCH)
    }

    pub fn have_room_behind(&self, calls_in_flight: usize) -> bool {
        calls_in_flight.saturating_mul(self.mean) < WANTED_BYTES_IN_FLIGHT
    }
}
