//! The newest transaction that the client has seen, which keeps its reads from going back in time.

/// A new leader reports such a zxid until its first transaction, while its followers, which have the same data,
/// go on reporting the last one before. So it cannot show that a server is behind.
fn begins_epoch(zxid: i64) -> bool {
    zxid > 0 && zxid as u32 == 0
}

pub(in crate::session) struct LastZxid {
    /// Every watch has had its events up to this one.
    seen: i64,
    /// The newest one that names a transaction.
    transaction: i64,
    /// Whether the session's server is known not to be behind `seen`.
    is_checked: bool,
}

impl LastZxid {
    pub fn new(seen: i64) -> Self {
        Self { seen, transaction: 0, is_checked: true }
    }

    pub fn get(&self) -> i64 {
        self.seen
    }

    /// Whether a server can be left to refuse the handshake if it is behind. If not, the link begins with a sync.
    pub fn suits_handshake(&self) -> bool {
        self.is_checked && !begins_epoch(self.seen)
    }

    /// A new session starts from zxid 0: after a wipe every server is behind, and would hang up for ever.
    pub fn begin_session(&mut self) {
        self.is_checked = self.seen == 0;
    }

    /// Only the reply to a call proves that every watch is set and has had its events up to its zxid.
    #[inline]
    pub fn handle_reply(&mut self, zxid: i64, is_for_call: bool) {
        if !begins_epoch(zxid) {
            self.transaction = self.transaction.max(zxid);
        }
        if is_for_call {
            self.seen = self.seen.max(zxid);
        }
    }

    pub fn is_ahead_of(&self, server: i64) -> bool {
        server < if begins_epoch(self.seen) { self.transaction } else { self.seen }
    }

    /// A server that has all of the leader's data is at `zxid`.
    pub fn handle_catch_up(&mut self, zxid: i64) {
        // A resumed session restores its watches from the zxid that it had.
        if self.is_ahead_of(zxid) {
            *self = Self::new(zxid.max(0));
        } else if !std::mem::replace(&mut self.is_checked, true) {
            self.seen = zxid.max(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_zxid_of_an_epoch_puts_no_server_behind() {
        let mut last = LastZxid::new(0);
        [(1 << 32) + 5, 2 << 32].into_iter().for_each(|zxid| last.handle_reply(zxid, true));
        assert!(
            !last.suits_handshake() && !last.is_ahead_of((1 << 32) + 5) && last.is_ahead_of((1 << 32) + 4)
        );
    }
}
