//! Deletes nodes in batches, each only if it is still as the search saw it.

use actix_zookeeper::{Client, Error, ErrorKind, Outcome, Stat, messages::Delete, retry::Retry, tree};
use futures_util::{FutureExt, future::join_all};

use super::plan::Match;
use crate::{
    failure::{Exit, Failure, Result, refusal},
    output::{Meter, Output, counted},
};

/// A small batch keeps the time short between a node's last check and its delete.
const LARGEST_BATCH: usize = 1024;
/// Up to this size, a merged read of a node's data is a cheaper way to its stat than a request of its own.
const SMALL_VALUE: i32 = 1024;

pub struct Deletion {
    zk: Client,
    meter: Meter,
    deleted: u64,
    spared: u64,
    has_written: bool,
}

/// A node, and whether a delete of it has gone unanswered.
type Attempt<'a> = (&'a Match, bool);

impl Deletion {
    pub fn new(zk: &Client, nodes: usize) -> Self {
        let meter = Meter::new("deleting", Some(nodes as u64));
        Self { zk: zk.batched(), meter, deleted: 0, spared: 0, has_written: false }
    }

    /// Reports each node that has changed or may not be deleted, and goes on.
    pub async fn run(&mut self, out: &mut Output, mut nodes: Vec<Match>) -> Result {
        // Children must go before their parents, and no other order matters.
        nodes.sort_by_key(|node| std::cmp::Reverse(node.depth));
        let size = (self.zk.config().limits.calls_waiting / 4).clamp(1, LARGEST_BATCH);
        for batch in nodes.chunk_by(|a, b| a.depth == b.depth).flat_map(|level| level.chunks(size)) {
            let (mut left, mut retry) =
                (batch.iter().map(|node| (node, false)).collect(), Retry::new(&self.zk));
            while let Err(error) = self.attempt(out, &mut left).await {
                retry.after(error).await?;
            }
            self.meter.set(self.deleted);
        }
        Ok(())
    }

    /// The numbers of nodes that were deleted and spared, or a failure that says how far the work came.
    pub fn finish(self, ended: Result) -> Result<(u64, u64)> {
        let Err(mut failure) = ended else { return Ok((self.deleted, self.spared)) };
        match failure.exit {
            Exit::Signal(_) => failure = failure.and("interrupted"),
            Exit::Unreachable if self.has_written => failure.exit = Exit::InDoubt,
            _ => {}
        }
        Err(failure.and(format!("at least {} deleted", counted(self.deleted, "node"))))
    }

    /// After an error, `left` holds the nodes to try again.
    async fn attempt(&mut self, out: &mut Output, left: &mut Vec<Attempt<'_>>) -> Result<(), Error> {
        tree::catch_up(&self.zk).await?;
        // A version cannot tell a node from a new one at its path, and the user may have taken long to answer.
        let stats = join_all(left.iter().map(|(node, _)| self.stat(node))).await;
        let (mut unchanged, mut failure) = (Vec::new(), None);
        for ((node, is_in_doubt), stat) in std::mem::take(left).into_iter().zip(stats) {
            match stat {
                Ok(Some(now)) if now.mzxid == node.stat.mzxid && now.czxid == node.stat.czxid => {
                    match now.num_children {
                        0 => unchanged.push((node, is_in_doubt)),
                        _ => self.spare(out, refusal(&node.path, ErrorKind::NotEmpty)),
                    }
                }
                Ok(Some(now)) if !is_in_doubt || now.czxid == node.stat.czxid => {
                    self.spare(out, changed(node))
                }
                Ok(_) => self.deleted += u64::from(is_in_doubt),
                Err(error) if error.kind() == ErrorKind::NoAuth => self.spare(out, error.into()),
                Err(error) => {
                    left.push((node, is_in_doubt));
                    failure = Some(error);
                }
            }
        }
        self.has_written |= !unchanged.is_empty();
        let deletes = unchanged
            .iter()
            .map(|(node, _)| self.zk.send(Delete::new(&node.path).version(node.stat.version)));
        let results = join_all(deletes).await;
        for ((node, is_in_doubt), result) in unchanged.into_iter().zip(results) {
            let Err(error) = result else {
                self.deleted += 1;
                continue;
            };
            match error.kind() {
                ErrorKind::NoNode => self.deleted += u64::from(is_in_doubt),
                ErrorKind::BadVersion => self.spare(out, changed(node)),
                ErrorKind::NotEmpty | ErrorKind::NoAuth => self.spare(out, error.into()),
                _ => {
                    left.push((node, is_in_doubt || error.outcome() == Outcome::Unknown));
                    failure = Some(error);
                }
            }
        }
        failure.map_or(Ok(()), Err)
    }

    async fn stat(&self, node: &Match) -> Result<Option<Stat>, Error> {
        if node.stat.data_length > SMALL_VALUE {
            return self.zk.exists(&node.path).await;
        }
        match self.zk.get(&node.path).map(|read| read.map(|(_, stat)| Some(stat))).await {
            Err(error) if error.kind() == ErrorKind::NoNode => Ok(None),
            stat => stat,
        }
    }

    fn spare(&mut self, out: &mut Output, why: Failure) {
        self.spared += 1;
        out.report(why);
    }
}

fn changed(node: &Match) -> Failure {
    let message = format!("{:?}: the node has changed since the search, so it stays", node.path);
    Failure { message, ..refusal(&node.path, ErrorKind::BadVersion) }
}
