//! Members that come and go, and run work for their partitions and, while they lead, for an election.

use std::{cell::Cell, rc::Rc};

use actix_zookeeper::recipes::{Election, Hold, Partitions, Runner};
use async_trait::async_trait;
use tokio::{sync::Barrier, task::LocalSet};

use super::Workload;
use crate::{
    holders::{Access, Holders},
    process::Process,
    world::{World, expect_equal, one_in, pick},
};

pub struct Members {
    partitions: Vec<Rc<Duty>>,
    leadership: Rc<Duty>,
    /// In session timeouts.
    return_delay: u32,
    all_arrive: Barrier,
}

/// One partition, or the leadership.
struct Duty {
    holders: Holders,
    /// The index and the token of the process that took it up last, until its work is dropped.
    worker: Cell<Option<(usize, i64)>>,
}

struct OnDuty<'a>(&'a Duty, (usize, i64));

impl Drop for OnDuty<'_> {
    fn drop(&mut self) {
        self.0.worker.update(|worker| worker.filter(|worker| *worker != self.1));
    }
}

impl Duty {
    fn new() -> Rc<Self> {
        Rc::new(Self { holders: Holders::new(1), worker: Cell::new(None) })
    }

    async fn serve(&self, process: &Process, hold: Hold) {
        let (world, on_duty) = (&process.world, OnDuty(self, (process.index, hold.token())));
        process.note(format_args!("works under {}", hold.path()));
        // A fault can keep the last worker from being dropped, though not from having stopped.
        let last = self.worker.replace(Some(on_duty.1));
        assert!(last.is_none() || world.has_faults, "{} was taken over from work that goes on", hold.path());
        while world.is_calm() || !one_in(20) {
            self.holders.act(process, &hold, Access::Exclusive);
            self.worker.set(Some(on_duty.1));
            world.pause_up_to(1.0).await;
        }
    }
}

#[async_trait(?Send)]
impl Workload for Members {
    fn new(world: &World) -> Self {
        Self {
            partitions: (0..pick([1, 3, 5])).map(|_| Duty::new()).collect(),
            leadership: Duty::new(),
            return_delay: pick([0, 0, 2]),
            all_arrive: Barrier::new(world.processes),
        }
    }

    async fn run(&self, process: &Process) {
        // The runners' tasks then run only when the application's thread does.
        LocalSet::new().run_until(self.take_part(process)).await
    }
}

impl Members {
    async fn take_part(&self, process: &Process) {
        let world = &process.world;
        while !world.is_calm() {
            let runners = self.start(process);
            world.pause_up_to(pick([0.05, 1.0, 5.0])).await;
            for runner in runners.into_iter().filter(|_| one_in(2)) {
                process.tolerate(runner.close().await);
            }
            world.pause_up_to(1.0).await;
        }
        let runners = self.start(process);
        self.all_arrive.wait().await;
        world.until(|| self.is_settled(world)).await;
        self.all_arrive.wait().await;
        for runner in runners {
            assert_eq!(runner.error(), None);
            process.tolerate(runner.close().await);
        }
    }

    fn start(&self, process: &Process) -> [Runner; 2] {
        let (id, duties, own) = (process.index.to_string(), self.partitions.clone(), process.clone());
        let partitions = Partitions::new(&process.zk, "/partitions", duties.len() as u32)
            .return_delay(process.world.timeout * self.return_delay)
            .run_local(&id, async move |partition, hold| duties[partition as usize].serve(&own, hold).await);
        let (duty, own) = (self.leadership.clone(), process.clone());
        let election = Election::latch(&process.zk, "/leadership");
        [partitions, election.run_local(&id, async move |hold| duty.serve(&own, hold).await)]
    }

    fn is_settled(&self, world: &World) -> Result<(), String> {
        expect_equal("whether anyone leads", self.leadership.worker.get().is_some(), true)?;
        let works_on = |index, duty: &Duty| duty.worker.get().is_some_and(|(worker, _)| worker == index);
        let share = |index| self.partitions.iter().filter(|duty| works_on(index, duty)).count();
        let mut shares = Vec::from_iter((0..world.processes).map(share));
        shares.sort_unstable();
        let even = (0..world.processes).map(|rank| (self.partitions.len() + rank) / world.processes);
        expect_equal("the sizes of the shares", shares, even.collect())
    }
}
