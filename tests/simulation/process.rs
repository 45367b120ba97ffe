//! One run of a program: a real client, and the three threads that it would have.

use std::{fmt::Arguments, rc::Rc, time::Duration};

use actix_zookeeper::{Client, ErrorKind, Result};
use actix_zookeeper_testkit::model::Machine;
use tokio::task::LocalSet;

use crate::{
    scheduler::Thread,
    world::{World, pick},
};

#[derive(Clone)]
pub struct Process {
    pub world: Rc<World>,
    /// Counted from 0. A process that is started in place of a dead one has the same index.
    pub index: usize,
    pub zk: Client,
    pub machine: Machine,
    /// Runs the workloads.
    pub application: Thread,
    /// Runs the client's actors.
    pub actors: Thread,
    /// Runs the recipes' background tasks.
    pub background: Thread,
}

impl Process {
    pub fn start(world: Rc<World>, index: usize) -> Self {
        let threads = std::array::from_fn(|_| world.scheduler.thread());
        let machine = world.server.new_machine();
        world.reset_distance(machine);
        Self::connect(world, index, machine, threads)
    }

    /// The same process with a further client, for a workload that closes its client.
    pub fn with_new_client(&self) -> Self {
        Self::connect(self.world.clone(), self.index, self.machine, self.threads().map(Thread::clone))
    }

    fn connect(world: Rc<World>, index: usize, machine: Machine, threads: [Thread; 3]) -> Self {
        let [application, actors, background] = threads;
        let mut config = world.server.config();
        config.session_timeout = world.timeout;
        config.connect_timeout = None;
        config.request_timeout = world.timeout * if world.has_faults { pick([1, 3]) } else { 5 };
        config.limits.calls_in_flight = pick([4, 1000]);

        let (local, gate) = (LocalSet::new(), background.clone());
        let zk = {
            let _entered = local.enter();
            world
                .server
                .builder(machine, config)
                .unwrap()
                .start_simulated(move |cx| gate.poll_turn(cx))
                .unwrap()
        };
        actors.spawn(local);
        Self { world, index, zk, machine, application, actors, background }
    }

    pub fn threads(&self) -> [&Thread; 3] {
        [&self.application, &self.actors, &self.background]
    }

    /// How long to wait for other clients: during the faults sometimes not at all, and afterwards for ever.
    pub fn patience(&self) -> Duration {
        if self.world.is_calm() { Duration::MAX } else { self.world.time_up_to(pick([0.05, 1.0, 3.0])) }
    }

    /// The value of a call that may fail because of a fault. Any other error fails the schedule.
    #[track_caller]
    pub fn tolerate<T>(&self, result: Result<T>) -> Option<T> {
        use ErrorKind::*;
        let error = match result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        self.note(format_args!("{error}"));
        let is_expected = match error.kind() {
            TimedOut => true,
            ConnectionLoss | SessionExpired | EarlierWriteFailed | HoldLost | RequestTimeout | Closed => {
                self.world.has_faults
            }
            _ => false,
        };
        assert!(is_expected, "process {} got an error that no fault explains: {error}", self.index);
        None
    }

    /// Repeats `attempt` until it succeeds.
    pub async fn retry<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T>) -> T {
        loop {
            match self.tolerate(attempt().await) {
                Some(value) => return value,
                None => self.world.pause_up_to(0.5).await,
            }
        }
    }

    /// Repeats `round` with pauses, until one that began after the last fault says that it has succeeded.
    pub async fn rounds(&self, mut round: impl AsyncFnMut() -> bool) {
        loop {
            self.world.pause_up_to(1.0).await;
            let was_calm = self.world.is_calm();
            if round().await && was_calm {
                return;
            }
        }
    }

    pub fn note(&self, note: Arguments) {
        self.world.note(format_args!("process {} ({:?}): {note}", self.index, self.machine));
    }
}
