//! How much may be in flight.

use std::time::Duration;

use crate::session::link::Departure;

/// Each request counts as one, and as one more for each so many bytes.
const BYTES_PER_UNIT: usize = 16 * 1024;
const FIRST: usize = 32;
const SMALLEST: usize = 4;

/// Keeps the work in flight short enough for a heartbeat to get through in time.
///
/// A heartbeat passes the calls that wait, but not those that were sent. So while a hold depends on it, the load in
/// flight starts small, grows as long as replies are prompt, and is halved when they are late.
pub(super) struct Window {
    size: usize,
    /// Requests before the one with this number were sent before the window was last halved.
    halved_at: u64,
}

impl Default for Window {
    fn default() -> Self {
        Self { size: FIRST, halved_at: 0 }
    }
}

pub(super) fn load(requests: usize, bytes: usize) -> usize {
    requests + bytes / BYTES_PER_UNIT
}

impl Window {
    pub fn has_room(&self, load: usize) -> bool {
        load < self.size
    }

    /// A request has waited for `delay` beyond the distance, and `load` was in flight with it.
    pub fn handle_reply(
        &mut self,
        sent: Departure,
        delay: Duration,
        load: usize,
        next_request: u64,
        timeout: Duration,
    ) {
        if delay <= timeout / 32 {
            // A window that is not used shows nothing about a larger one.
            self.size += usize::from(2 * load >= self.size);
        } else if sent.number >= self.halved_at {
            (self.size, self.halved_at) = ((self.size / 2).max(SMALLEST), next_request);
        }
    }
}

/// Keeps the requests in flight within their limit.
///
/// At the limit, a new request for each reply would cost both sides a system call each. So room is used in portions.
pub(super) struct Refill {
    limit: usize,
    /// The limit was reached, and too few requests have been answered since.
    is_draining: bool,
}

impl Refill {
    pub fn new(limit: usize) -> Self {
        Self { limit, is_draining: false }
    }

    pub fn update(&mut self, in_flight: usize) {
        self.is_draining =
            in_flight >= self.limit || (self.is_draining && in_flight > self.limit - self.limit / 8);
    }

    pub fn has_room(&self, in_flight: usize) -> bool {
        !self.is_draining && in_flight < self.limit
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn it_grows_only_in_use_and_halves_once_for_each_late_round() {
        let (mut window, timeout) = (Window::default(), Duration::from_secs(32));
        let mut reply = |number, seconds, load| {
            let sent = Departure { at: Instant::now(), number };
            window.handle_reply(sent, Duration::from_secs(seconds), load, number + 10, timeout);
            window.size
        };
        assert_eq!(
            [reply(0, 0, 1), reply(1, 1, 32), reply(2, 2, 32), reply(3, 2, 32), reply(12, 2, 16)],
            [32, 33, 16, 16, 8]
        );
    }

    #[test]
    fn at_the_limit_room_opens_only_once_an_eighth_is_free() {
        let mut refill = Refill::new(16);
        let room = [15, 16, 15, 14, 15].map(|in_flight| {
            refill.update(in_flight);
            refill.has_room(in_flight)
        });
        assert_eq!(room, [true, false, false, true, true]);
    }
}
