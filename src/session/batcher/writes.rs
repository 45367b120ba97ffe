//! How many batched writes share a transaction.

/// A transaction holds up every other client's writes for as long as it takes.
const MOST_IN_TRANSACTION: usize = 1000;
/// Enough to keep a distant ensemble busy.
const MOST_IN_FLIGHT: usize = 4 * MOST_IN_TRANSACTION;
/// A refusal fails its whole transaction, so a transaction is this many times shorter than the runs between refusals.
const CAUTION: usize = 4;

pub(super) struct WriteSizing {
    /// About how many writes succeed in a row.
    run: usize,
    in_flight: usize,
}

impl Default for WriteSizing {
    fn default() -> Self {
        Self { run: CAUTION * MOST_IN_TRANSACTION, in_flight: 0 }
    }
}

impl WriteSizing {
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// How many writes the next transaction should hold, or 0 if there are enough in flight.
    pub fn transaction(&self) -> usize {
        let size = (self.run / CAUTION).max(1);
        if self.in_flight + size <= MOST_IN_FLIGHT { size } else { 0 }
    }

    pub fn sent(&mut self) {
        self.in_flight += 1;
    }

    /// A write is back. `succeeded` is `None` if it was only rolled back with another.
    pub fn handle_result(&mut self, succeeded: Option<bool>) {
        self.in_flight -= 1;
        match succeeded {
            Some(true) => self.run = (self.run + 1).min(CAUTION * MOST_IN_TRANSACTION),
            Some(false) => self.run /= 2,
            None => {}
        }
    }
}
