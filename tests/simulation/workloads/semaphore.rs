//! More contenders than a semaphore has leases.

use actix_zookeeper::recipes::Semaphore;
use async_trait::async_trait;

use super::Workload;
use crate::{
    holders::{Access, Holders},
    process::Process,
    world::World,
};

pub struct Leases {
    limit: usize,
    holders: Holders,
}

#[async_trait(?Send)]
impl Workload for Leases {
    fn new(world: &World) -> Self {
        let limit = fastrand::usize(1..world.processes);
        Self { limit, holders: Holders::new(limit) }
    }

    async fn run(&self, process: &Process) {
        let semaphore = Semaphore::new(&process.zk, "/locks/semaphore", self.limit);
        // A lease's token fences only if the limit is 1.
        let access = if self.limit == 1 { Access::Exclusive } else { Access::Shared };
        let round = async || match process.tolerate(semaphore.acquire(process.patience()).await) {
            Some(lease) => self.holders.work(process, &lease, access).await,
            None => false,
        };
        process.rounds(round).await;
    }
}
