//! The write barrier. It keeps holes out of pipelined writes: a hole is a failed write with an applied one behind it.
//!
//! When a write fails unsent or is cut off, the writes behind it must fail too. Some of those are still in the actor's
//! mailbox. So the barrier stays up until a marker, which the driver posts to that mailbox, has come through.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::session) enum Blocks {
    #[default]
    Nothing,
    Writes,
    /// The calls were meant for a session that has expired.
    Everything,
}

#[derive(Default)]
pub(super) struct Barrier {
    blocks: Blocks,
    /// The number of the latest marker that is needed, and of the latest that was posted.
    needed: u64,
    posted: u64,
}

impl Barrier {
    pub fn blocks(&self) -> Blocks {
        self.blocks
    }

    pub fn raise(&mut self, blocks: Blocks) {
        self.blocks = self.blocks.max(blocks);
        self.needed += 1;
    }

    /// The marker to post, if one is due.
    pub fn take_marker(&mut self) -> Option<u64> {
        (std::mem::replace(&mut self.posted, self.needed) != self.needed).then_some(self.needed)
    }

    pub fn handle_marker(&mut self, marker: u64) {
        if marker == self.needed {
            self.blocks = Blocks::Nothing;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_marker_lifts_it() {
        let mut barrier = Barrier::default();
        barrier.raise(Blocks::Everything);
        let first = barrier.take_marker().unwrap();
        barrier.raise(Blocks::Writes);
        barrier.handle_marker(first);
        assert_eq!(barrier.blocks(), Blocks::Everything);
        let second = barrier.take_marker().unwrap();
        barrier.handle_marker(second);
        assert_eq!((barrier.blocks(), barrier.take_marker()), (Blocks::Nothing, None));
    }
}
