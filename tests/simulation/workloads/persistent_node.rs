//! Each process keeps a node, changes its data and sometimes starts it anew, while someone else deletes it.

use actix_zookeeper::{
    ErrorKind, Result,
    recipes::{NodeState, PersistentNode},
};
use async_trait::async_trait;

use super::Workload;
use crate::{
    process::Process,
    world::{World, expect_equal, one_in},
};

pub struct Nodes;

#[async_trait(?Send)]
impl Workload for Nodes {
    fn new(_: &World) -> Self {
        Self
    }

    async fn run(&self, process: &Process) {
        let (world, mut value) = (&process.world, 0);
        let mut node = start(process, value).await;
        while !world.is_calm() {
            world.pause_up_to(1.0).await;
            match fastrand::u8(..6) {
                0 => _ = world.model(|model| model.delete(node.path())),
                1 => {
                    process.tolerate(node.close().await);
                    node = start(process, value).await;
                }
                _ => {
                    value += 1;
                    tolerate_occupied(process, node.set_data(vec![value]).await);
                }
            }
        }
        let is_kept = || {
            let stored = world.model(|model| model.tree().node(node.path()).cloned());
            let stored =
                stored.ok_or_else(|| format!("{} is missing and {:?}", node.path(), node.state()))?;
            let present = NodeState::Present { path: node.path().into(), czxid: stored.czxid };
            expect_equal("a node's state", node.state(), present)?;
            expect_equal("a node's owner", stored.owner(), process.zk.status().session_id)?;
            expect_equal("a node's data", stored.bytes(), &[value])
        };
        world.until(is_kept).await;
    }
}

async fn start(process: &Process, value: u8) -> PersistentNode {
    loop {
        let node = PersistentNode::builder(&process.zk, format!("/nodes/{}", process.index), vec![value]);
        let node = if one_in(3) { node.sequential() } else { node };
        match tolerate_occupied(process, node.start(process.patience()).await) {
            Some(node) => return node,
            None => process.world.pause_up_to(0.5).await,
        }
    }
}

/// The node of an earlier session or process can be in the way.
pub fn tolerate_occupied<T>(process: &Process, result: Result<T>) -> Option<T> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::Occupied { .. }) => None,
        result => process.tolerate(result),
    }
}
