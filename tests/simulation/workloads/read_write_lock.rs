//! Readers, writers, and writers who become readers.

use actix_zookeeper::recipes::ReadWriteLock;
use async_trait::async_trait;

use super::Workload;
use crate::{
    holders::{Access, Holders},
    process::Process,
    world::{World, one_in},
};

pub struct ReadersAndWriters(Holders);

#[async_trait(?Send)]
impl Workload for ReadersAndWriters {
    fn new(_: &World) -> Self {
        Self(Holders::new(usize::MAX))
    }

    async fn run(&self, process: &Process) {
        let lock = ReadWriteLock::new(&process.zk, "/locks/read-write");
        process.rounds(async || self.round(process, &lock).await.unwrap_or(false)).await;
    }
}

impl ReadersAndWriters {
    async fn round(&self, process: &Process, lock: &ReadWriteLock) -> Option<bool> {
        let reader = if one_in(2) {
            lock.read(process.patience()).await
        } else {
            let writer = process.tolerate(lock.write(process.patience()).await)?;
            let worked = self.0.work(process, &writer, Access::Exclusive).await;
            if one_in(2) {
                return process.tolerate(writer.release().await).map(|()| worked);
            }
            writer.downgrade().await
        };
        let reader = process.tolerate(reader)?;
        Some(self.0.work(process, &reader, Access::Shared).await)
    }
}
