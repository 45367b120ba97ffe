//! Each process raises a setting of its own, spoils it at times, and follows those of all.

use std::{cell::Cell, collections::BTreeMap};

use actix_zookeeper::recipes::{CacheState, Live, LiveMap};
use async_trait::async_trait;
use tokio::sync::Barrier;

use super::Workload;
use crate::{
    process::Process,
    world::{World, expect_equal, one_in},
};

const PATH: &str = "/settings";

pub struct Settings {
    last_value: Cell<u32>,
    everyone: Barrier,
}

#[async_trait(?Send)]
impl Workload for Settings {
    fn new(world: &World) -> Self {
        Self { last_value: Cell::new(0), everyone: Barrier::new(world.processes) }
    }

    async fn run(&self, process: &Process) {
        let (world, path) = (&process.world, format!("{PATH}/{}", process.index));
        let (own, all) = (Live::new(&process.zk, &path, 0), LiveMap::<u32>::new(&process.zk, PATH));
        let round = async || {
            let value = self.last_value.get() + 1;
            self.last_value.set(value);
            if process.tolerate(own.set(&value).await).is_none() {
                return false;
            }
            // A write that was given up earlier may land later, and is then the later value.
            let position = |wanted: u32| {
                let is_write = |data: &[u8]| data == wanted.to_string().as_bytes();
                world.model(|model| {
                    model.history().iter().rposition(|it| it.path == path && is_write(it.node.bytes()))
                })
            };
            assert!(
                position(value).is_some() && position(*own.get()) >= position(value),
                "a write does not show"
            );
            if one_in(3) && !world.is_calm() {
                process.tolerate(process.zk.set(&path, "spoilt").await);
                world.pause_up_to(0.5).await;
                assert_ne!(*own.get(), 0, "the last good value is gone");
                return false;
            }
            true
        };
        process.rounds(round).await;
        self.everyone.wait().await;
        let has_converged = || {
            let stored = world.model(|model| {
                let value = |name: &str| {
                    serde_json::from_slice(model.tree().node(&format!("{PATH}/{name}")).unwrap().bytes()).ok()
                };
                BTreeMap::from_iter(model.tree().children(PATH).map(|name| (name.to_owned(), value(name))))
            });
            let is_bad =
                |name: &str| all.errors().iter().any(|it| it.path() == Some(&format!("{PATH}/{name}")));
            let values = all.get();
            let shown = values.iter().map(|(name, value)| (name.clone(), (!is_bad(name)).then_some(**value)));
            expect_equal("a map's state", all.state(), CacheState::Current)?;
            expect_equal(
                "a value",
                own.errors().is_empty().then(|| *own.get()),
                stored[&process.index.to_string()],
            )?;
            expect_equal("a map", shown.collect(), stored)
        };
        world.until(has_converged).await;
    }
}
