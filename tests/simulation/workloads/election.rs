//! Candidates who lead for some terms and leave, and observers who ask who leads.

use actix_zookeeper::recipes::{Election, Leadership};
use actix_zookeeper_testkit::model::{ChangeKind, Model};
use async_trait::async_trait;
use futures_util::StreamExt;
use tokio::time::timeout;

use super::Workload;
use crate::{
    holders::{Access, Holders},
    process::Process,
    world::{World, one_in},
};

pub struct Candidates(Holders);

#[async_trait(?Send)]
impl Workload for Candidates {
    fn new(_: &World) -> Self {
        Self(Holders::new(1))
    }

    async fn run(&self, process: &Process) {
        let election = Election::latch(&process.zk, "/election");
        let observe = process.rounds(async || ask_who_leads(process, &election).await);
        tokio::join!(biased; process.rounds(async || self.stand(process, &election).await), observe);
    }
}

impl Candidates {
    /// Stays a candidate until it has completed the work of a term, or has lost patience.
    async fn stand(&self, process: &Process, election: &Election) -> bool {
        let candidate = election.join(process.index.to_string());
        let (mut changes, mut has_led) = (candidate.changes(), false);
        while !has_led && let Ok(Some(change)) = timeout(process.patience(), changes.next()).await {
            match change {
                Leadership::Leader(term) => has_led = self.0.work(process, &term, Access::Exclusive).await,
                Leadership::Follower => {}
                Leadership::Failed(error) => _ = process.tolerate::<()>(Err(error)),
            }
        }
        if one_in(2) {
            process.tolerate(candidate.leave().await);
        }
        has_led
    }
}

/// The answer must not be someone who had left before the question, whichever member gives it.
async fn ask_who_leads(process: &Process, election: &Election) -> bool {
    let asked = process.world.model(|model| model.history().len());
    let Some(leader) = process.tolerate(election.leader().await) else { return false };
    if let Some(leader) = leader {
        let had_left = |model: &mut Model| {
            let mut earlier = model.history()[..asked].iter();
            earlier.any(|change| change.kind == ChangeKind::Deleted && change.path == leader.path)
        };
        assert!(!process.world.model(had_left), "{} had left when it was named as the leader", leader.path);
    }
    true
}
