//! A work queue.

mod claim;
mod consumer;
mod gate;
mod job;
mod layout;
mod producer;
mod scan;
mod takes;
mod transaction;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt, stream};

use self::{
    consumer::Consumer,
    layout::{DEAD, Layout},
    producer::Producer,
    scan::{Scan, Wanted},
};
pub use self::{
    job::{DeadLetter, Job},
    producer::NewJob,
};
use super::{
    error::{check_path, invalid},
    retry::{across_sessions, if_present, retry},
    task::{with_handle_timeout, with_timeout},
};
use crate::{Client, Result};

/// A job's node has a child for each attempt, and one transaction deletes them all.
const MOST_ATTEMPTS: u32 = 1000;
/// How many dead letters are read at a time.
const READS_AT_ONCE: usize = 64;

/// A work queue: each job is handed to one worker at a time until one acknowledges it, so at least once.
///
/// Jobs are offered by priority, and within a priority in the order in which they were put. Clones share their place in
/// the line of workers and what they know of the queue, so make one and clone it.
///
/// ```
/// # use std::time::Duration;
/// # use actix_zookeeper::{Client, Result, recipes::Queue};
/// # #[tokio::main] async fn main() -> Result<()> {
/// # let server = actix_zookeeper_testkit::MemoryServer::start();
/// # let zk = server.client().await?;
/// let queue = Queue::new(&zk, "/jobs");
/// queue.put("payload").await?;
/// let job = queue.take(Duration::from_secs(30)).await?;
/// assert_eq!(job.data(), "payload");
/// job.ack().await
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Queue {
    zk: Client,
    layout: Layout,
    max_attempts: u32,
    producer: Arc<Producer>,
    consumer: Arc<OnceLock<Consumer>>,
}

impl Queue {
    /// The queue at `path`. Its nodes are created when it is first used.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        let layout = Layout::new(path.into());
        let producer = Producer::new(layout.clone(), 100_000);
        Self { zk: zk.ordered(), layout, max_attempts: 5, producer, consumer: Arc::default() }
    }

    /// How many jobs the queue may hold before [`put`](Self::put) is refused. The default is 100,000.
    ///
    /// Jobs that are delayed, in progress or dead count too, and each full 2 KiB of a job's data counts as one more job.
    /// All producers of a queue should name the same limit: with several, the highest is the one that always holds.
    #[must_use]
    pub fn limit(self, limit: u32) -> Self {
        Self { producer: Producer::new(self.layout.clone(), limit), ..self }
    }

    /// After how many failed attempts this worker makes a job a dead letter, from 1 to 1,000. The default is 5.
    #[must_use]
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts, consumer: Arc::default(), ..self }
    }

    /// The queue's path.
    pub fn path(&self) -> &str {
        self.layout.path()
    }

    /// Adds a job, which is plain data or a [`NewJob`], and returns its id. At the limit it fails as
    /// [`Full`](crate::ErrorKind::Full).
    ///
    /// It rides out lost links for the handle's timeout, and adds the job once even if a reply is lost. If the session
    /// expires before that reply is made up for, it adds the job again under the same id. After an error the job is not
    /// in the queue, unless the [outcome](crate::Error::outcome) is `Unknown`.
    pub async fn put(&self, job: impl Into<NewJob>) -> Result<String> {
        self.producer.put(&self.zk, job.into()).await
    }

    /// Waits for the next job, through lost links and expired sessions. `Duration::MAX` waits for ever.
    ///
    /// If none comes in time it fails as [`TimedOut`](crate::ErrorKind::TimedOut). A take that fails or is dropped
    /// costs no job an attempt.
    pub async fn take(&self, timeout: Duration) -> Result<Job> {
        const TAKE: &str = "take job";
        check_path(TAKE, self.path())?;
        if !(1..=MOST_ATTEMPTS).contains(&self.max_attempts) {
            let reason =
                format!("max_attempts is {}, and must be from 1 to {MOST_ATTEMPTS}", self.max_attempts);
            return Err(invalid(TAKE, self.path(), reason));
        }
        let consumer =
            self.consumer.get_or_init(|| Consumer::start(&self.zk, self.layout.clone(), self.max_attempts));
        let claim = with_timeout(&self.zk, TAKE, self.path(), timeout, consumer.take()).await?;
        Ok(Job::start(&self.zk, claim))
    }

    /// How much of its [limit](Self::limit) the queue uses.
    pub async fn size(&self) -> Result<u32> {
        self.read("read queue size", |zk, layout| async move { gate::size(&zk, &layout).await }).await
    }

    /// The first `count` jobs that have had all their attempts, by priority and then by age.
    pub async fn dead_letters(&self, count: usize) -> Result<Vec<DeadLetter>> {
        let jobs = self.read("list dead letters", move |zk, layout| async move {
            retry(&zk, || zk.quorum_sync()).await?;
            let wanted = Wanted { count, claimed: Default::default(), now: i64::MAX };
            let jobs = Scan::start(&zk, layout.node(DEAD), &[]).find(&wanted).await?.jobs;
            let zk = &zk;
            let read = |job: layout::JobNode| async move {
                Ok(if_present(zk, || zk.get(&job.path)).await?.map(|(data, _)| (job, data)))
            };
            stream::iter(jobs).map(read).buffered(READS_AT_ONCE).try_collect::<Vec<_>>().await
        });
        let letter = |(job, data)| DeadLetter { zk: self.zk.clone(), layout: self.layout.clone(), job, data };
        Ok(jobs.await?.into_iter().flatten().map(letter).collect())
    }

    async fn read<T: Send + 'static, F: Future<Output = Result<T>> + Send>(
        &self,
        operation: &'static str,
        read: impl Fn(Client, Layout) -> F + Send + Sync + 'static,
    ) -> Result<T> {
        check_path(operation, self.path())?;
        let (zk, layout) = (self.zk.clone(), self.layout.clone());
        let read = async move { across_sessions(&zk, |zk| read(zk, layout.clone())).await };
        with_handle_timeout(&self.zk, operation, self.path(), read).await
    }
}
