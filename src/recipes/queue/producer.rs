//! Puts jobs into a queue.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use tokio::sync::Semaphore;

use super::{
    gate::Gate,
    layout::{GATE, JOBS, Layout, RECEIPTS, job_prefix, weight},
    transaction::Transaction,
};
use crate::{
    Client, ErrorKind, IntoData, Outcome, Result,
    messages::Create,
    recipes::{
        error::{check_path, closed, invalid},
        owned_node::{OwnedNode, unique_id},
        retry::across_sessions,
        task::with_handle_timeout,
    },
};

const PUT: &str = "put job";
const LARGEST_JOB: usize = 256 * 1024;
/// Each put in flight has an ephemeral node, and all of them fail when a round is used up.
const PUTS_AT_ONCE: usize = 64;

/// A job for [`Queue::put`](super::Queue::put), with a priority or a delay. Plain data converts into one.
#[derive(Clone, Debug)]
pub struct NewJob {
    data: Bytes,
    priority: u8,
    delay: Duration,
}

impl NewJob {
    /// A job with at most 256 KiB of `data`.
    pub fn new(data: impl IntoData) -> Self {
        Self { data: data.into_data(), priority: 100, delay: Duration::ZERO }
    }

    /// Jobs with lower numbers are offered first. The default is 100.
    #[must_use]
    pub fn priority(self, priority: u8) -> Self {
        Self { priority, ..self }
    }

    /// Keeps the job back for this long, by the clock of the ensemble's leader and rounded up to a tenth of a second.
    ///
    /// Once it is due, it goes before the jobs of its priority that had no delay.
    #[must_use]
    pub fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

impl<D: IntoData> From<D> for NewJob {
    fn from(data: D) -> Self {
        Self::new(data)
    }
}

/// What the puts of one handle and its clones share.
#[derive(Debug)]
pub(super) struct Producer {
    layout: Layout,
    limit: u32,
    gate: Gate,
    turns: Semaphore,
}

impl Producer {
    pub fn new(layout: Layout, limit: u32) -> Arc<Self> {
        Arc::new(Self { layout, limit, gate: Gate::default(), turns: Semaphore::new(PUTS_AT_ONCE) })
    }

    /// Returns the job's id.
    pub async fn put(self: &Arc<Self>, zk: &Client, job: NewJob) -> Result<String> {
        let path = self.layout.path();
        check_path(PUT, path)?;
        if job.data.len() > LARGEST_JOB {
            let sizes = format!("the job has {} bytes, and may have {LARGEST_JOB}", job.data.len());
            return Err(invalid(PUT, path, sizes));
        }
        let is_in_doubt = Arc::new(AtomicBool::new(false));
        let (this, client, doubt) = (self.clone(), zk.clone(), is_in_doubt.clone());
        let put = async move {
            let _turn = this.turns.acquire().await.map_err(|_| closed())?;
            let id = unique_id(&client).simple().to_string();
            across_sessions(&client, |zk| this.put_in(zk, &id, &job, &doubt)).await?;
            Ok(id)
        };
        with_handle_timeout(zk, PUT, path, put).await.map_err(|error| match error.outcome() {
            _ if is_in_doubt.load(Ordering::Relaxed) => error.with_outcome(Outcome::Unknown),
            Outcome::Unknown => error.with_outcome(Outcome::NotSent),
            _ => error,
        })
    }

    /// A receipt is created with the job. It tells a repeat that the job was put, even if a worker has finished it.
    async fn put_in(&self, zk: Client, id: &str, job: &NewJob, is_in_doubt: &AtomicBool) -> Result<()> {
        let (layout, weight, mut refused) = (&self.layout, weight(job.data.len()), None);
        zk.connected().await?;
        let due = layout.due(&zk, job.delay).await?;
        loop {
            let admission = self.gate.admit(&zk, layout, self.limit, weight, refused).await?;
            let directories = layout.directories(JOBS, job.priority, due, admission.bucket());
            let node = format!("{}/{}", directories[directories.len() - 1], job_prefix(id));
            let mut receipt =
                OwnedNode::new(&zk, layout.child(RECEIPTS, &unique_id(&zk).simple().to_string()));
            let put = Transaction::new(Create::new(&receipt.path, "").ephemeral())
                .and_all(admission.places(layout, weight))
                .and(Create::new(node, job.data.clone()).sequential())
                .and(layout.signal())
                .within(directories);
            let Err(error) = put.commit_noting(&zk, is_in_doubt).await else { return Ok(()) };
            if error.outcome() != Outcome::Unknown {
                receipt.forget();
            }
            let is_at_gate = error.path().is_some_and(|path| path.starts_with(&layout.node(GATE)));
            match error.kind() {
                ErrorKind::NodeExists | ErrorKind::NoNode if is_at_gate => refused = Some(admission),
                ErrorKind::NoNode => layout.create(&zk).await?,
                _ => return Err(error),
            }
        }
    }
}
