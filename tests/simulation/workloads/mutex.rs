//! Contenders for a mutex, who also write their tokens to a node under its fence.

use actix_zookeeper::{
    ErrorKind,
    messages::{Multi, SetData},
    recipes::{Hold, Mutex},
};
use actix_zookeeper_testkit::model::{ChangeKind, Model};
use async_trait::async_trait;
use futures_util::future::join_all;

use super::Workload;
use crate::{
    holders::{Access, Holders},
    process::Process,
    world::{World, one_in, pick},
};

const FENCED: &str = "/fenced";

pub struct Locking(Holders);

#[async_trait(?Send)]
impl Workload for Locking {
    fn new(world: &World) -> Self {
        world.model(|model| model.create(FENCED, "")).unwrap();
        Self(Holders::new(1))
    }

    async fn run(&self, process: &Process) {
        let mutex = Mutex::new(&process.zk, "/locks/mutex");
        join_all((0..pick([1, 1, 2])).map(|_| process.rounds(async || self.round(process, &mutex).await)))
            .await;
    }

    fn check_history(&self, model: &Model) {
        let writes = model
            .history()
            .iter()
            .filter(|change| change.path == FENCED && change.kind == ChangeKind::DataSet);
        let tokens =
            Vec::from_iter(writes.map(|write| i64::from_be_bytes(write.node.bytes().try_into().unwrap())));
        assert!(tokens.is_sorted_by(|a, b| a < b), "the fenced writes had the tokens {tokens:x?}");
    }
}

impl Locking {
    async fn round(&self, process: &Process, mutex: &Mutex) -> bool {
        let granted =
            if one_in(5) { mutex.try_lock().await } else { mutex.lock(process.patience()).await.map(Some) };
        let Some(guard) = process.tolerate(granted).flatten() else { return false };
        let worked = self.0.work(process, &guard, Access::Exclusive).await;
        if one_in(2) {
            write_fenced(process, &guard).await;
        }
        if one_in(2) {
            process.tolerate(guard.release().await);
        }
        worked
    }
}

/// It is sent whatever the hold's state, since only the server's check is to protect it.
async fn write_fenced(process: &Process, hold: &Hold) {
    let write = Multi::new().and(hold.check()).and(SetData::new(FENCED, hold.token().to_be_bytes().to_vec()));
    match process.zk.send(write).await {
        Err(error) if error.kind() == ErrorKind::Fenced && process.world.has_faults => {}
        written => _ = process.tolerate(written),
    }
}
