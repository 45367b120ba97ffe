//! What all of a schedule shares: the ensemble, its timings and the phase.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    fmt::Arguments,
    time::Duration,
};

use actix_zookeeper_testkit::{
    MemoryServer, Version,
    model::{Machine, Model, Settings},
};
use tokio::time::{Instant, sleep};

use crate::{scheduler::Scheduler, trace::Trace};

/// How many session timeouts anything may take once the faults have stopped.
pub const PATIENCE: u32 = 30;

pub struct World {
    pub server: MemoryServer,
    pub scheduler: Scheduler,
    members: usize,
    /// How many processes run at a time.
    pub processes: usize,
    /// The session timeout of every client.
    pub timeout: Duration,
    /// Whether this schedule has any faults. Without them no call may fail, and no hold may come into doubt.
    pub has_faults: bool,
    /// The usual delay of each link.
    pub latency: Duration,
    is_calm: Cell<bool>,
    /// The sessions that were ended ahead of their time, against which no holder can guard itself.
    pub evicted: RefCell<BTreeSet<i64>>,
    pub trace: Option<RefCell<Trace>>,
}

impl World {
    pub fn new(scheduler: Scheduler, is_traced: bool) -> Self {
        let (members, tick) = (pick([1, 3, 3, 3, 3, 5]), Duration::from_millis(pick([500, 2000])));
        let settings = Settings::default()
            .members(members)
            .release(pick([Version::new(3, 8, 0), Version::new(3, 9, 3)]))
            .tick(tick)
            .sync_limit(pick([2, 5, 10]))
            .reap_interval(tick * pick([1, 30]))
            .record(true);
        let timeout = tick * pick([2, 2, 3, 5]);
        let has_faults = !one_in(10);
        // A write crosses six links. Holds are safe at any delay, and steady while that takes a thirtieth of the timeout.
        let latency = timeout / 1000 * pick([0, 0, 1, if has_faults { 10 } else { 5 }]);
        let world = Self {
            server: MemoryServer::start_with(settings.clone()),
            scheduler,
            members,
            processes: pick([2, 2, 3, 3, 4]),
            timeout,
            has_faults,
            latency,
            is_calm: Cell::new(false),
            evicted: RefCell::default(),
            trace: is_traced.then(RefCell::default),
        };
        world.note(format_args!("session timeout {timeout:?}, latency {:?}, {settings:?}", world.latency));
        world
    }

    /// Until this is called, the members have no delay between them, so that a write is committed at once.
    pub fn spread_members(&self) {
        (0..self.members).for_each(|member| self.reset_distance(Machine::Member(member)));
    }

    pub fn model<T>(&self, action: impl FnOnce(&mut Model) -> T) -> T {
        self.server.with(action)
    }

    pub fn reset_distance(&self, machine: Machine) {
        self.model(|model| model.set_distance(machine, self.latency));
    }

    /// Whether the faults have stopped for good. Their effects, such as a session's expiry, may still be to come.
    pub fn is_calm(&self) -> bool {
        self.is_calm.get()
    }

    pub fn calm_down(&self) {
        self.note(format_args!("the faults have stopped"));
        self.is_calm.set(true);
    }

    /// A random time of up to so many session timeouts, in whole milliseconds as tokio's timers have it.
    pub fn time_up_to(&self, timeouts: f64) -> Duration {
        Duration::from_millis(fastrand::u64(..=self.timeout.mul_f64(timeouts).as_millis() as u64))
    }

    pub async fn pause_up_to(&self, timeouts: f64) {
        sleep(self.time_up_to(timeouts)).await;
    }

    /// Waits until `condition` holds. If it never does, the schedule fails with the last reason that it gave.
    pub async fn until(&self, mut condition: impl FnMut() -> Result<(), String>) {
        let deadline = Instant::now() + self.timeout * PATIENCE / 2;
        while let Err(reason) = condition() {
            assert!(Instant::now() < deadline, "long after the last fault, {reason}");
            sleep(self.timeout / 4).await;
        }
    }

    /// Adds a line to the trace. It must not be called within [`model`](Self::model).
    pub fn note(&self, note: Arguments) {
        if let Some(trace) = &self.trace {
            self.model(|model| trace.borrow_mut().note(model, note));
        }
    }
}

pub fn pick<T>(choices: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> T {
    fastrand::choice(choices).expect("there is a choice")
}

pub fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

/// For [`World::until`].
pub fn expect_equal<T: PartialEq + std::fmt::Debug>(what: &str, found: T, expected: T) -> Result<(), String> {
    if found == expected { Ok(()) } else { Err(format!("{what}: {found:?} in place of {expected:?}")) }
}
