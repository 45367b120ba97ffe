//! A session's exclusive right to work on a job, and the ways in which it ends.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use super::{
    layout::{CLAIMS, DEAD, JOBS, JobNode, Layout},
    transaction::Transaction,
};
use crate::{
    Client, Error, ErrorKind, Result,
    messages::{Create, Delete, SetData},
    path,
    recipes::{
        error::closed,
        owned_node::unique_id,
        retry::{children, if_present, patient},
    },
};

/// How a claim ends.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    /// The job is deleted.
    Done,
    /// The job is offered again after this delay, or becomes a dead letter if it has had all its attempts.
    Failed(Duration),
    /// No worker got to see the job, so the attempt does not count.
    Unused,
}

/// A job that was claimed. Dropping it ends the claim in the background.
#[derive(Debug)]
pub(super) struct Claim {
    attempt: Arc<Attempt>,
    on_drop: Option<Ending>,
}

#[derive(Debug)]
pub(super) struct Attempt {
    /// Pinned to the session that owns the claim.
    zk: Client,
    layout: Layout,
    pub job: JobNode,
    pub data: Bytes,
    /// The job's node has a child for each attempt. This is the path of ours, and the names of the earlier ones.
    own: String,
    earlier: Vec<String>,
    max_attempts: u32,
}

impl Claim {
    /// Claims `job` and reads it in one round trip. Returns `None` if it is taken or gone, or has had all its attempts.
    pub async fn new(zk: &Client, layout: &Layout, job: JobNode, max_attempts: u32) -> Result<Option<Self>> {
        let (zk, name) = (patient(zk), unique_id(zk).simple().to_string());
        let own = path::join(&job.path, &name);
        let claim = Transaction::new(Create::new(&own, ""))
            .and(Create::new(layout.child(CLAIMS, &job.id), "").ephemeral());
        let read = if_present(&zk, || zk.get(&job.path));
        let (claimed, node, names) = tokio::join!(biased; claim.commit(&zk), read, children(&zk, &job.path));
        match claimed {
            Err(error) if matches!(error.kind(), ErrorKind::NodeExists | ErrorKind::NoNode) => {
                return Ok(None);
            }
            claimed => claimed?,
        }
        let names = match names {
            // The claim had to be sent again, so the listing came before it.
            Ok(names) if !names.contains(&name) => children(&zk, &job.path).await,
            names => names,
        };
        let (data, earlier, failure) = match (node, names) {
            (Ok(node), Ok(mut names)) => {
                names.retain(|other| *other != name);
                (node.map(|(data, _)| data), names, None)
            }
            (Err(error), _) | (_, Err(error)) => (None, Vec::new(), Some(error)),
        };
        let (is_read, data, layout) = (data.is_some(), data.unwrap_or_default(), layout.clone());
        let attempt = Arc::new(Attempt { zk, layout, job, data, own, earlier, max_attempts });
        let claim = Self { attempt, on_drop: Some(Ending::Unused) };
        if !is_read {
            return failure.map_or(Ok(None), Err);
        }
        if claim.attempt.number() > max_attempts {
            let zk = claim.attempt.zk.clone();
            return match claim.end(Ending::Failed(Duration::ZERO)).await {
                // The end of the session must not fail the take, which comes to the job again in the next.
                Err(error) if !zk.status().is_final => Err(error),
                _ => Ok(None),
            };
        }
        Ok(Some(claim))
    }

    pub fn attempt(&self) -> &Attempt {
        &self.attempt
    }

    /// Makes the attempt count from now on.
    pub fn start(&mut self) {
        self.on_drop = Some(Ending::Failed(Duration::ZERO));
    }

    /// Ends the claim. The future waits for that, and it goes on without the future.
    pub fn end(mut self, ending: Ending) -> impl Future<Output = Result<()>> + use<> {
        self.on_drop = None;
        let ended = self.spawn_end(ending);
        async move { ended.await.unwrap_or_else(|_| Err(closed())) }
    }

    fn spawn_end(&self, ending: Ending) -> tokio::task::JoinHandle<Result<()>> {
        let attempt = self.attempt.clone();
        self.attempt.zk.spawn(async move { attempt.end(ending).await })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(ending) = self.on_drop {
            self.spawn_end(ending);
        }
    }
}

impl Attempt {
    /// Counted from 1.
    pub fn number(&self) -> u32 {
        self.earlier.len() as u32 + 1
    }

    async fn end(&self, ending: Ending) -> Result<()> {
        let Err(error) = self.commit(ending).await else { return Ok(()) };
        if error.kind() != ErrorKind::SessionExpired && !self.zk.status().is_final {
            tracing::warn!(%error, "a job could not be finished, and is given back");
            self.give_back().await;
        }
        Err(match error.kind() {
            ErrorKind::SessionExpired | ErrorKind::NoNode | ErrorKind::NotEmpty => {
                Error::new(ErrorKind::HoldLost, error.outcome()).with_source(error)
            }
            _ => error,
        })
    }

    async fn commit(&self, ending: Ending) -> Result<()> {
        let transaction = self.transaction(ending).await?;
        match transaction.commit(&self.zk).await {
            // The job is still there, so someone may have deleted a node of the queue's own, such as `dead`.
            Err(error) if error.kind() == ErrorKind::NoNode && error.multi_index() > Some(0) => {
                self.layout.create(&self.zk).await?;
                transaction.commit(&self.zk).await
            }
            result => result,
        }
    }

    /// Removes the claim, whatever has become of the job, unless it is another session's by now.
    async fn give_back(&self) {
        let claim = self.layout.child(CLAIMS, &self.job.id);
        if let Ok(Some((_, stat))) = if_present(&self.zk, || self.zk.get(&claim)).await
            && Some(stat.ephemeral_owner) == self.zk.status().session_id
        {
            let _ = self.zk.delete(claim).await;
        }
    }

    async fn transaction(&self, ending: Ending) -> Result<Transaction> {
        let Self { layout, job, .. } = self;
        let unclaim = Delete::new(layout.child(CLAIMS, &job.id));
        let unused = Transaction::new(Delete::new(&self.own)).and(unclaim.clone());
        let (top, due) = match ending {
            Ending::Unused => return Ok(unused),
            Ending::Done => {
                return Ok(self.delete_job(unused).and_all(layout.count_removal(self.data.len())));
            }
            Ending::Failed(_) if self.number() >= self.max_attempts => (DEAD, None),
            Ending::Failed(Duration::ZERO) => {
                return Ok(Transaction::new(SetData::new(&self.own, "").version(0)).and(unclaim));
            }
            Ending::Failed(delay) => (JOBS, layout.due(&self.zk, delay).await?),
        };
        let directories = layout.directories(top, job.priority, due, job.bucket);
        let moved = path::join(&directories[directories.len() - 1], path::name(&job.path));
        let attempts = if top == DEAD { 0 } else { self.number() };
        Ok(self
            .delete_job(unused)
            .and(Create::new(&moved, self.data.clone()))
            .and_all((0..attempts).map(|number| Create::new(format!("{moved}/{number}"), "")))
            .within(directories))
    }

    fn delete_job(&self, transaction: Transaction) -> Transaction {
        let earlier = self.earlier.iter().map(|name| Delete::new(path::join(&self.job.path, name)));
        transaction.and_all(earlier).and(Delete::new(&self.job.path))
    }
}
