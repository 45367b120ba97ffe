//! Each process registers an instance and follows the service. In half of the schedules, two use the same id.

use actix_zookeeper::recipes::{Discovery, NodeState, Registration, Service, ServiceInstance};
use actix_zookeeper_testkit::model::{ChangeKind, Model};
use async_trait::async_trait;
use tokio::sync::Barrier;

use super::{Workload, persistent_node::tolerate_occupied};
use crate::{
    process::Process,
    world::{World, expect_equal, one_in},
};

const SERVICE: &str = "/services/orders";

pub struct Instances {
    ids: usize,
    everyone: Barrier,
}

#[async_trait(?Send)]
impl Workload for Instances {
    fn new(world: &World) -> Self {
        Self { ids: world.processes - usize::from(one_in(2)), everyone: Barrier::new(world.processes) }
    }

    async fn run(&self, process: &Process) {
        let (world, discovery) = (&process.world, Discovery::new(&process.zk, "/services"));
        let service = process.retry(async || discovery.service("orders").await).await;
        let mut instance = ServiceInstance::new("orders", process.index.to_string(), 0);
        (instance.id, instance.registration_time) = ((process.index % self.ids).to_string(), 0);
        let mut registration = loop {
            world.pause_up_to(1.0).await;
            let registered = discovery.register(instance.clone(), world.timeout * 5).await;
            assert!(registered.is_ok() || world.has_faults, "without any fault: {registered:?}");
            if let Some(registration) = tolerate_occupied(process, registered) {
                break registration;
            }
        };
        while !world.is_calm() {
            world.pause_up_to(2.0).await;
            let port = Some(fastrand::u16(..));
            tolerate_occupied(process, registration.update(|instance| instance.port = port).await);
        }
        self.everyone.wait().await;
        world.until(|| self.has_converged(process, &registration, &service)).await;
        self.everyone.wait().await;
    }

    /// A takeover must never leave the id free, or the earlier owner would register again.
    fn check_history(&self, model: &Model) {
        let changes = || model.history().iter().filter(|change| change.path.starts_with(SERVICE));
        for deletion in changes().filter(|change| change.kind == ChangeKind::Deleted) {
            let is_replaced = changes().any(|change| {
                (change.kind, change.zxid, &change.path)
                    == (ChangeKind::Created, deletion.zxid, &deletion.path)
            });
            let is_own = deletion.node.owner().is_none_or(|owner| owner == deletion.session);
            assert!(
                is_own || is_replaced,
                "{} was deleted by another session, and not replaced",
                deletion.path
            );
        }
    }
}

impl Instances {
    fn has_converged(&self, process: &Process, own: &Registration, service: &Service) -> Result<(), String> {
        let mut stored = Vec::new();
        for id in 0..self.ids {
            let path = format!("{SERVICE}/{id}");
            let node = process.world.model(|model| model.tree().node(&path).cloned());
            let node = node.ok_or_else(|| format!("{path} is missing"))?;
            let instance: ServiceInstance = serde_json::from_slice(node.bytes()).unwrap();
            if instance.id == own.instance().id && node.owner() == process.zk.status().session_id {
                expect_equal("a registration", own.state(), NodeState::Present { path, czxid: node.czxid })?;
                expect_equal("an instance", &instance, own.instance())?;
            } else if instance.id == own.instance().id {
                expect_equal(
                    "a registration",
                    own.state(),
                    NodeState::Occupied { owner: node.owner().unwrap() },
                )?;
            }
            stored.push(instance);
        }
        let seen = service.instances();
        expect_equal("whether a service is current", seen.is_current(), true)?;
        expect_equal(
            "the instances",
            Vec::from_iter(seen.iter().map(|seen| &**seen)),
            Vec::from_iter(&stored),
        )
    }
}
