//! What the processes do. To add a workload, implement [`Workload`] in a new module and list it in [`choose`].

mod backlog;
mod cache;
mod discovery;
mod election;
mod live;
mod mutex;
mod partitions;
mod persistent_node;
mod queue;
mod read_write_lock;
mod semaphore;
mod shutdown;

use std::rc::Rc;

use actix_zookeeper_testkit::model::Model;
use async_trait::async_trait;

use crate::{
    process::Process,
    world::{World, pick},
};

/// One use of the client, with its checks. All processes share one value, and any panic fails the schedule.
///
/// Take random numbers from `fastrand`, read time from tokio, and spawn only with `process.application.spawn`.
#[async_trait(?Send)]
pub trait Workload {
    /// Called before any process starts.
    fn new(world: &World) -> Self
    where
        Self: Sized;

    /// What each process does. It may be killed at any await, and then another with its index runs this afresh.
    ///
    /// It goes on until the world [is calm](World::is_calm), and returns once it has seen progress after that. From
    /// then on no process is killed, so all can meet at a barrier. It must leave no ephemeral node and no watch.
    async fn run(&self, process: &Process);

    /// Checks the ensemble's history, once every `run` has returned.
    fn check_history(&self, _model: &Model) {}
}

type Named = (&'static str, Rc<dyn Workload>);

fn start<W: Workload + 'static>(world: &World) -> Named {
    let name = std::any::type_name::<W>();
    world.note(format_args!("{name}"));
    (name, Rc::new(W::new(world)))
}

/// The workloads of one schedule.
pub fn choose(world: &World) -> Vec<Named> {
    let mut all: Vec<fn(&World) -> Named> = vec![
        start::<backlog::Backlog>,
        start::<cache::Caches>,
        start::<discovery::Instances>,
        start::<election::Candidates>,
        start::<live::Settings>,
        start::<mutex::Locking>,
        start::<partitions::Members>,
        start::<persistent_node::Nodes>,
        start::<queue::Jobs>,
        start::<read_write_lock::ReadersAndWriters>,
        start::<semaphore::Leases>,
        start::<shutdown::Shutdowns>,
    ];
    fastrand::shuffle(&mut all);
    all[..pick([1, 1, 2])].iter().map(|start| start(world)).collect()
}
