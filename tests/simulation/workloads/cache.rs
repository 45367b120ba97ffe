//! Each process changes a small tree and mirrors a part of it, and keeps a second copy from the cache's events.

use std::collections::BTreeMap;

use actix_zookeeper::{
    Client, ErrorKind, Result,
    recipes::{Cache, CacheEvent, CacheEvents, CachedNode},
};
use actix_zookeeper_testkit::model::{Change, ChangeKind};
use async_trait::async_trait;
use futures_util::{FutureExt, StreamExt, future::join_all};
use tokio::sync::Barrier;

use super::Workload;
use crate::{
    process::Process,
    world::{World, expect_equal, one_in, pick},
};

/// The mirrored node, and what may be below it, in the order of a cache.
const PATHS: [&str; 6] = ["/tree", "/tree/a", "/tree/a/x", "/tree/a/y", "/tree/b", "/tree/b/x"];

pub struct Caches {
    everyone: Barrier,
}

#[async_trait(?Send)]
impl Workload for Caches {
    fn new(world: &World) -> Self {
        PATHS[..fastrand::usize(..5)]
            .iter()
            .for_each(|path| world.model(|model| model.create(path, "")).unwrap());
        Self { everyone: Barrier::new(world.processes) }
    }

    async fn run(&self, process: &Process) {
        let (world, depth) = (&process.world, pick([0, 1, usize::MAX, usize::MAX]));
        let cache = process.retry(async || Cache::with_depth(&process.zk, PATHS[0], depth).await).await;
        let mirrored =
            Vec::from_iter(PATHS.into_iter().filter(|path| path.matches('/').count() - 1 <= depth));
        let (nodes, mut events) = cache.nodes_and_events();
        let mut copy = BTreeMap::from_iter(nodes.into_iter().map(|node| (node.path.clone(), node)));
        while !world.is_calm() {
            world.pause_up_to(1.0).await;
            change_nodes(process).await;
            if one_in(2) {
                check_sync(process, &cache, &mirrored).await;
            }
        }
        self.everyone.wait().await;
        let has_converged = || {
            let stored = world.model(|model| {
                let node = |path: &&str| Some((path.to_string(), model.tree().node(path)?.clone()));
                Vec::from_iter(mirrored.iter().filter_map(node))
            });
            let stored = stored.iter().map(|(path, node)| (path, node.czxid, node.mzxid, node.bytes()));
            let nodes = cache.current().map_err(|error| error.to_string())?.nodes();
            let shown = nodes.iter().map(|node| (&node.path, node.czxid, node.mzxid, &node.data[..]));
            expect_equal("a cache's nodes", Vec::from_iter(shown), Vec::from_iter(stored))?;
            apply_events(&mut copy, &mut events);
            expect_equal("the sum of a cache's events", Vec::from_iter(copy.values().cloned()), nodes)
        };
        world.until(has_converged).await;
    }
}

async fn change_nodes(process: &Process) {
    let zk = if one_in(2) { process.zk.batched() } else { process.zk.clone() };
    for changed in join_all((0..fastrand::usize(1..=4)).map(|_| change_node(&zk, pick(PATHS)))).await {
        use ErrorKind::{NoNode, NodeExists, NotEmpty};
        match changed.as_ref().map_err(|error| error.kind()) {
            Err(NoNode | NodeExists | NotEmpty) => {}
            _ => _ = process.tolerate(changed),
        }
    }
}

async fn change_node(zk: &Client, path: &str) -> Result<()> {
    let data = vec![fastrand::u8(..)];
    match fastrand::u8(..3) {
        0 => zk.create(path, data).await.map(drop),
        1 => zk.set(path, data).await.map(drop),
        _ => zk.delete(path).await,
    }
}

/// After `sync`, each node must be as it was at some time since the call.
async fn check_sync(process: &Process, cache: &Cache, mirrored: &[&str]) {
    let called = process.world.model(|model| model.history().len());
    if process.tolerate(cache.sync().await).is_none() {
        return;
    }
    for path in mirrored {
        let state_after = |change: &Change| match change.kind {
            ChangeKind::Created | ChangeKind::DataSet if change.path == *path => Some(Some(change.zxid)),
            ChangeKind::Deleted if change.path == *path => Some(None),
            _ => None,
        };
        let allowed = process.world.model(|model| {
            let (before, since) = model.history().split_at(called);
            let at_the_call = before.iter().rev().find_map(state_after).flatten();
            Vec::from_iter(since.iter().filter_map(state_after).chain([at_the_call]))
        });
        let shown = cache.get(path).unwrap().map(|node| node.mzxid);
        assert!(
            allowed.contains(&shown),
            "after a sync, {path} is at {shown:x?}, and not one of {allowed:x?}"
        );
    }
}

fn apply_events(copy: &mut BTreeMap<String, CachedNode>, events: &mut CacheEvents) {
    while let Some(Some(event)) = events.next().now_or_never() {
        match event {
            CacheEvent::Created(node) => assert_eq!(copy.insert(node.path.clone(), node), None),
            CacheEvent::Changed { old, new } => {
                assert!(new.mzxid > old.mzxid, "{old:?} went back to {new:?}");
                assert_eq!(copy.insert(new.path.clone(), new), Some(old));
            }
            CacheEvent::Deleted(node) => assert_eq!(copy.remove(&node.path), Some(node)),
            CacheEvent::State(_) => {}
            event => panic!("a cache sent {event:?}"),
        }
    }
}
