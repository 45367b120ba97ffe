//! A holder whose own calls queue up for longer than a session timeout. They must not cost it the lock, nor fail.

use actix_zookeeper::recipes::Mutex;
use async_trait::async_trait;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::Workload;
use crate::{
    holders::{Access, Holders},
    process::Process,
    world::{World, one_in},
};

const PATH: &str = "/backlog";

pub struct Backlog(Holders);

#[async_trait(?Send)]
impl Workload for Backlog {
    fn new(world: &World) -> Self {
        world.model(|model| model.create(PATH, "")).unwrap();
        Self(Holders::new(1))
    }

    async fn run(&self, process: &Process) {
        let (world, zk) = (&process.world, &process.zk);
        if process.index > 0 {
            return;
        }
        let guard = process.retry(async || Mutex::new(zk, "/locks/backlog").lock(world.timeout).await).await;
        // With four calls in flight, a write takes a sixteenth of the timeout, and the backlog one and a half.
        world.model(|model| model.set_distance(process.machine, world.timeout / 32 - world.latency * 2));
        let calls = async {
            let done = match one_in(2) {
                true => try_join_all((0..96).map(|_| zk.set(PATH, "value"))).await.map(drop),
                false => {
                    try_join_all((0..96).map(|number| zk.exists(format!("{PATH}/{number}")))).await.map(drop)
                }
            };
            process.tolerate(done);
        };
        let work = async {
            loop {
                self.0.act(process, &guard, Access::Exclusive);
                sleep(world.timeout / 2).await;
            }
        };
        let interrupted = guard
            .run(async {
                tokio::select! { biased; () = calls => {}, () = work => {} }
            })
            .await;
        assert!(
            interrupted.is_ok() || world.has_faults,
            "a backlog on a healthy link made a hold {interrupted:?}"
        );
        world.reset_distance(process.machine);
    }
}
