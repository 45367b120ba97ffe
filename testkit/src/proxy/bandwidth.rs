//! The capacity that all links of a proxy share.

use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use super::Direction;
use crate::wait::lock;

/// The longest turn that one link gets. A thread that overslept may also catch up by this much.
const TURN: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Bandwidth(Mutex<Schedule>);

#[derive(Default)]
struct Schedule {
    /// 0 is no limit.
    bytes_per_second: u64,
    /// For each direction, when the bytes that have had their turn will have passed.
    busy_until: [Option<Instant>; 2],
}

impl Bandwidth {
    pub(super) fn set(&self, bytes_per_second: u64) {
        *lock(&self.0) = Schedule { bytes_per_second, ..Schedule::default() };
    }

    /// Blocks for one turn, and returns how many of `bytes` passed in it.
    pub(super) fn take_turn(&self, direction: Direction, bytes: usize) -> usize {
        let mut schedule = lock(&self.0);
        if schedule.bytes_per_second == 0 {
            return bytes;
        }
        let (rate, now) = (schedule.bytes_per_second as f64, Instant::now());
        let passed = bytes.min((rate * TURN.as_secs_f64()).ceil() as usize);
        let busy_until = &mut schedule.busy_until[direction as usize];
        let start = busy_until.map_or(now, |until| until.max(now - TURN));
        let end = *busy_until.insert(start + Duration::from_secs_f64(passed as f64 / rate));
        drop(schedule);
        thread::sleep(end.saturating_duration_since(now));
        passed
    }
}
