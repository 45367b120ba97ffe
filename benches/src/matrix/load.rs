//! One call, repeated by a number of callers.

use anyhow::{Result, ensure};

use crate::nodes::Nodes;
use crate::stage::Endpoint;
use crate::trials::{Sample, Trial};
use crate::worker::{CHILDREN, Call};

/// Sizes the jobs that visit each node once, so that they last about as long as the others.
const CALLS_A_SECOND: f64 = 20_000.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Site {
    Plain,
    /// The plain server, a millisecond further away.
    Delayed,
    /// A server with the heap for large values.
    Roomy,
    Tls,
    /// A follower in an ensemble of three.
    Ensemble,
}

#[derive(Clone, Copy)]
pub struct Load {
    pub call: Call,
    pub nodes: Nodes<'static>,
    pub callers: usize,
    pub site: Site,
}

impl Load {
    pub fn measure(self, trial: &mut Trial) -> Result<Sample> {
        let (stage, nodes) = (trial.stage, self.nodes);
        let endpoint = match self.site {
            Site::Plain => stage.plain(nodes)?,
            Site::Delayed => stage.delayed(nodes)?,
            Site::Roomy => stage.roomy(nodes)?,
            Site::Tls => stage.tls(nodes)?,
            Site::Ensemble => stage.follower(nodes)?,
        };
        match self.call.is_once() || self.call == Call::Ephemerals {
            true => self.on_new_nodes(trial, &endpoint),
            false => trial.rate(self.call, &endpoint, nodes, self.callers),
        }
    }

    fn on_new_nodes(self, trial: &mut Trial, endpoint: &Endpoint) -> Result<Sample> {
        let Self { call, callers, .. } = self;
        let is_listing = call == Call::Ephemerals;
        let count = if is_listing {
            CHILDREN
        } else {
            callers.max((CALLS_A_SECOND * trial.time.as_secs_f64()) as usize)
        };
        let nodes = Nodes { parent: "/scratch", count, ..self.nodes };
        trial.stage.renew(Nodes { count: if call.creates() || is_listing { 0 } else { count }, ..nodes })?;
        trial.open(endpoint)?;
        if is_listing {
            trial.repeat(Call::CreateEphemeral, nodes, 1)?;
        }
        let sample = trial.repeat(call, nodes, callers)?;
        let left = trial.stage.count_children(nodes.parent)?;
        ensure!(left == if call == Call::Delete { 0 } else { count }, "{left} of {count} nodes are there");
        trial.close().map(|()| sample)
    }
}
