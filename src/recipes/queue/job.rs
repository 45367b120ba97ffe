//! Jobs as workers and operators get them.

use std::time::Duration;

use bytes::Bytes;

use super::{
    claim::{Claim, Ending},
    layout::{JOBS, JobNode, Layout},
    transaction::Transaction,
};
use crate::{
    Client, Result,
    messages::{Create, Delete},
    path,
    recipes::task::with_handle_timeout,
};

/// A job that is ours for as long as our session lives.
///
/// If it is dropped without [`ack`](Self::ack), or the session ends, the attempt has failed. The job is then offered
/// again in its old place, or becomes a dead letter.
#[derive(Debug)]
#[must_use = "a job that is dropped is offered again"]
pub struct Job {
    claim: Claim,
    /// The handle whose timeout applies.
    zk: Client,
}

impl Job {
    pub(super) fn start(zk: &Client, mut claim: Claim) -> Self {
        claim.start();
        Self { claim, zk: zk.clone() }
    }

    /// What was put.
    pub fn data(&self) -> &Bytes {
        &self.claim.attempt().data
    }

    /// The id that [`put`](super::Queue::put) returned. It is the same in every attempt, so a worker can tell a repeat.
    pub fn id(&self) -> &str {
        &self.claim.attempt().job.id
    }

    /// Its [priority](super::NewJob::priority).
    pub fn priority(&self) -> u8 {
        self.claim.attempt().job.priority
    }

    /// Which attempt this is, counted from 1.
    pub fn attempt(&self) -> u32 {
        self.claim.attempt().number()
    }

    /// Deletes the job, as it is done. After the handle's timeout it stops waiting, and the deletion goes on.
    ///
    /// It fails as [`HoldLost`](crate::ErrorKind::HoldLost) if the session ended first, so that the job is offered again.
    pub async fn ack(self) -> Result<()> {
        self.end("acknowledge job", Ending::Done).await
    }

    /// Ends this attempt as failed, and has the job offered again after `delay`. It fails like [`ack`](Self::ack).
    ///
    /// After its last attempt, the job becomes a dead letter at once.
    pub async fn retry(self, delay: Duration) -> Result<()> {
        self.end("retry job", Ending::Failed(delay)).await
    }

    async fn end(self, operation: &'static str, ending: Ending) -> Result<()> {
        let path = self.claim.attempt().job.path.clone();
        with_handle_timeout(&self.zk, operation, &path, self.claim.end(ending)).await
    }
}

/// A job that has had all its attempts. It counts towards the queue's limit until it is discarded.
#[derive(Clone, Debug)]
pub struct DeadLetter {
    pub(super) zk: Client,
    pub(super) layout: Layout,
    pub(super) job: JobNode,
    pub(super) data: Bytes,
}

impl DeadLetter {
    /// What was put.
    pub fn data(&self) -> &Bytes {
        &self.data
    }

    /// The id that [`put`](super::Queue::put) returned.
    pub fn id(&self) -> &str {
        &self.job.id
    }

    /// Its [priority](super::NewJob::priority).
    pub fn priority(&self) -> u8 {
        self.job.priority
    }

    /// Offers the job again, in its old place and with all its attempts. This works in a full queue too.
    ///
    /// It fails as [`NoNode`](crate::ErrorKind::NoNode) if someone else has requeued or discarded it.
    pub async fn requeue(self) -> Result<()> {
        let directories = self.layout.directories(JOBS, self.job.priority, None, self.job.bucket);
        let moved = path::join(&directories[directories.len() - 1], path::name(&self.job.path));
        let requeue = self.removal().and(Create::new(moved, self.data.clone())).and(self.layout.signal());
        self.commit("requeue job", requeue.within(directories)).await
    }

    /// Deletes it for good. It fails like [`requeue`](Self::requeue).
    pub async fn discard(self) -> Result<()> {
        self.commit("discard job", self.removal().and_all(self.layout.count_removal(self.data.len()))).await
    }

    fn removal(&self) -> Transaction {
        Transaction::new(Delete::new(&self.job.path))
    }

    async fn commit(&self, operation: &'static str, transaction: Transaction) -> Result<()> {
        let zk = self.zk.clone();
        with_handle_timeout(&self.zk, operation, &self.job.path, async move { transaction.commit(&zk).await })
            .await
    }
}
