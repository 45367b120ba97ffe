//! The seeded order of faults. Each ends by itself, so after a round all is whole again.

mod links;
mod servers;

use std::{
    collections::BTreeMap,
    ops::Range,
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;

use self::{links::LinkFault, servers::ServerFault};
use crate::{remote::Remote, rivals, stage::Stage};

const LINK_FAULTS_IN_A_ROUND: usize = 3;

pub struct Schedule {
    rng: Rng,
    server_deck: Vec<ServerFault>,
    link_deck: Vec<LinkFault>,
    injected: BTreeMap<String, usize>,
    start: Instant,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        let (rng, start) = (Rng::with_seed(seed), Instant::now());
        Self { rng, server_deck: Vec::new(), link_deck: Vec::new(), injected: BTreeMap::new(), start }
    }

    pub fn injected(&self) -> &BTreeMap<String, usize> {
        &self.injected
    }

    /// One fault of the servers, and meanwhile several of the links.
    pub fn play_round(&mut self, stage: &Stage, remote: &Remote) {
        let server_fault = draw(&mut self.server_deck, ServerFault::ALL, &mut self.rng);
        let link_faults: [_; LINK_FAULTS_IN_A_ROUND] =
            std::array::from_fn(|_| draw(&mut self.link_deck, LinkFault::ALL, &mut self.rng));
        println!("{:>7.1?}  {server_fault:?} with {link_faults:?}", self.start.elapsed());

        let (mut server_rng, mut link_rng) = (self.rng.fork(), self.rng.fork());
        let mut count = |fault: String, times: usize| *self.injected.entry(fault).or_default() += times;
        thread::scope(|scope| {
            let servers = scope.spawn(|| {
                wait(&mut server_rng, 200..2000);
                server_fault.inject(&stage.ensemble, &mut server_rng).unwrap();
            });
            let links = scope.spawn(|| {
                for fault in link_faults {
                    wait(&mut link_rng, 200..1000);
                    count(format!("{fault:?}"), fault.inject(stage, remote, &mut link_rng).into());
                }
            });
            rivals::contend(&stage.ensemble, remote, &mut self.rng.fork(), || {
                !(servers.is_finished() && links.is_finished())
            });
        });
        count(format!("{server_fault:?}"), 1);
        stage.ensemble.wait_for_quorum().unwrap();
    }
}

/// Every kind comes once before any comes again, so a short run has variety.
fn draw<T: Copy>(deck: &mut Vec<T>, all: &[T], rng: &mut Rng) -> T {
    if deck.is_empty() {
        deck.extend(all);
    }
    deck.swap_remove(rng.usize(..deck.len()))
}

fn wait(rng: &mut Rng, milliseconds: Range<u64>) {
    thread::sleep(Duration::from_millis(rng.u64(milliseconds)));
}
