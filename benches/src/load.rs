//! One call, repeated by a number of callers.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::nodes::{Nodes, SMALL};
use crate::stage::Site;
use crate::trials::{Sample, Trial};
use crate::worker::{CHILDREN, Call};

/// Sizes the jobs that need new nodes, so that they last about as long as the others.
const CALLS_A_SECOND: f64 = 20_000.0;
/// No client makes first reads this fast, unless it merges them.
const FIRST_READS_A_SECOND: f64 = 100_000.0;

#[derive(Clone, Copy)]
pub struct Load {
    pub call: Call,
    pub nodes: Nodes<'static>,
    pub callers: usize,
    pub pace: Pace,
    pub site: Site,
    /// Whether our contenders call through `batched()`. Peers make their ordinary calls either way.
    pub is_batched: bool,
    /// Threads of another process that compute all the while.
    pub busy_threads: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// Round the nodes until the time is up.
    Timed,
    /// The same, after the session has visited each node once unmeasured. Peers learn nothing from that, and skip it.
    Again,
    /// Along the nodes until the time is up, which it is before they run out.
    First,
    /// Once on each node.
    Once,
}

impl Load {
    pub const BASE: Self = Self {
        call: Call::Get,
        nodes: SMALL,
        callers: 256,
        pace: Pace::Timed,
        site: Site::Plain,
        is_batched: false,
        busy_threads: 0,
    };

    pub fn measure(self, trial: &mut Trial) -> Result<Sample> {
        let Self { call, mut nodes, callers, pace, site, .. } = self;
        let (mut endpoint, is_listing) = (trial.stage.holding(site, nodes)?, call == Call::Ephemerals);
        let needs_new_nodes = call.is_once() || is_listing;
        if pace == Pace::First {
            // Making the paths of nodes that are never reached would count as the client's CPU time.
            nodes.count =
                nodes.count.min(callers + (FIRST_READS_A_SECOND * trial.time.as_secs_f64()) as usize);
        } else if needs_new_nodes {
            let count = callers.max((CALLS_A_SECOND * trial.time.as_secs_f64()) as usize);
            nodes = Nodes { parent: "/scratch", count: if is_listing { CHILDREN } else { count }, ..nodes };
            let count = if call.creates() || is_listing { 0 } else { count };
            trial.stage.renew(&endpoint, Nodes { count, ..nodes })?;
        }
        endpoint.options.extend(self.is_batched.then(|| "batched=on".into()));
        trial.open(&endpoint)?;
        if is_listing {
            trial.repeat(Call::CreateEphemeral, nodes, 1, Duration::ZERO)?;
        } else if pace == Pace::Again && !trial.variant.contender.is_peer {
            let read = if call.is_mix() { Call::Get } else { call };
            trial.repeat(read, nodes, nodes.count.min(Self::BASE.callers), Duration::ZERO)?;
        }
        let time = if call.is_once() || pace == Pace::Once { Duration::ZERO } else { trial.time };
        let sample = beside_busy_threads(self.busy_threads, || trial.repeat(call, nodes, callers, time))?;
        if needs_new_nodes {
            let left = trial.stage.count_children(&endpoint, nodes.parent)?;
            ensure!(left == if call == Call::Delete { 0 } else { nodes.count }, "{left} nodes are there");
        }
        trial.close().map(|()| sample)
    }
}

fn beside_busy_threads<T>(count: usize, work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| while !black_box(&is_done).load(Ordering::Relaxed) {});
        }
        let result = work();
        is_done.store(true, Ordering::Relaxed);
        result
    })
}
