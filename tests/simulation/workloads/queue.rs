//! Each process puts jobs into a small queue, and takes, fails, finishes and requeues those of all.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use actix_zookeeper::{
    ErrorKind, Outcome, path,
    recipes::{Job, NewJob, Queue},
};
use actix_zookeeper_testkit::model::{Change, ChangeKind, Model};
use async_trait::async_trait;
use futures_util::future::join_all;
use tokio::{sync::Barrier, time::Instant};

use super::Workload;
use crate::{
    process::Process,
    world::{World, expect_equal, one_in, pick},
};

const MAX_ATTEMPTS: u32 = 3;

pub struct Jobs {
    limit: u32,
    /// A job's data is its index here.
    jobs: RefCell<Vec<Fate>>,
    everyone: Barrier,
}

struct Fate {
    due: Instant,
    /// What the producer was told, if it was told for sure.
    was_put: Option<bool>,
    is_done: bool,
}

fn index(data: &[u8]) -> usize {
    usize::from_be_bytes(data.try_into().unwrap())
}

fn is_job(path: &str) -> bool {
    path.starts_with("/queue/") && path::name(path).starts_with("job-")
}

#[async_trait(?Send)]
impl Workload for Jobs {
    fn new(world: &World) -> Self {
        Self { limit: pick([2, 5, 1000]), jobs: RefCell::default(), everyone: Barrier::new(world.processes) }
    }

    async fn run(&self, process: &Process) {
        let world = &process.world;
        let queue = Queue::new(&process.zk, "/queue").limit(self.limit).max_attempts(MAX_ATTEMPTS);
        while !world.is_calm() {
            world.pause_up_to(1.0).await;
            let puts = join_all((0..fastrand::usize(..3)).map(|_| self.put(process, &queue)));
            let takes = join_all((0..fastrand::usize(..3)).map(|_| self.try_job(process, &queue)));
            tokio::join!(biased; puts, takes);
            if one_in(3) {
                for letter in process.tolerate(queue.dead_letters(2).await).unwrap_or_default() {
                    match letter.requeue().await {
                        Err(error) if error.kind() == ErrorKind::NoNode => {}
                        requeued => _ = process.tolerate(requeued),
                    }
                }
            }
        }
        self.everyone.wait().await;
        let count = |below: &str| {
            world.model(|model| {
                model.tree().nodes().keys().filter(|it| it.starts_with(below) && is_job(it)).count()
            })
        };
        let work = async {
            loop {
                let job = queue.take(Duration::MAX).await.unwrap();
                self.check(&job);
                self.finish(process, job).await;
            }
        };
        tokio::select! {
            biased;
            () = world.until(|| expect_equal("the jobs that are left", count("/queue/jobs/"), 0)) => {}
            () = work => {}
        }
        let (before, size) = (count("/"), process.retry(async || queue.size().await).await);
        assert!(size as usize == before || count("/") != before, "the size is {size}, with {before} jobs");
    }

    fn check_history(&self, model: &Model) {
        let (jobs, mut size, mut putters) = (self.jobs.borrow(), 0, BTreeMap::<_, BTreeSet<_>>::new());
        let is_of_job = |change: &&Change| change.kind != ChangeKind::ChildrenChanged && is_job(&change.path);
        let changes = Vec::from_iter(model.history().iter().filter(is_of_job));
        for transaction in changes.chunk_by(|a, b| a.zxid == b.zxid) {
            // Two changes in one transaction move a job.
            let [Change { kind, node, session, .. }] = transaction else { continue };
            let job = index(node.bytes());
            if *kind == ChangeKind::Created {
                size += 1;
                assert!(size <= self.limit, "job {job} was put beyond the limit");
                assert!(putters.entry(job).or_default().insert(session), "a session put job {job} twice");
            } else {
                size -= 1;
                assert!(jobs[job].is_done, "job {job} was deleted without being done");
            }
        }
        for (job, fate) in jobs.iter().enumerate() {
            let is_true = fate.was_put.is_none_or(|was_put| was_put == putters.contains_key(&job));
            assert!(is_true, "the put of job {job} was reported wrongly");
        }
    }
}

impl Jobs {
    async fn put(&self, process: &Process, queue: &Queue) {
        let delay = if one_in(3) { process.world.time_up_to(2.0) } else { Duration::ZERO };
        let job = self.jobs.borrow().len();
        self.jobs.borrow_mut().push(Fate { due: Instant::now() + delay, was_put: None, is_done: false });
        let put = queue.put(NewJob::new(job.to_be_bytes()).priority(pick([1, 2])).delay(delay)).await;
        self.jobs.borrow_mut()[job].was_put = match &put {
            Ok(_) => Some(true),
            Err(error) => (error.outcome() != Outcome::Unknown).then_some(false),
        };
        if put.as_ref().is_err_and(|error| error.kind() != ErrorKind::Full) {
            process.tolerate(put);
        }
    }

    async fn try_job(&self, process: &Process, queue: &Queue) {
        let timeout = process.world.time_up_to(pick([0.05, 1.0]));
        let Some(job) = process.tolerate(queue.take(timeout).await) else { return };
        self.check(&job);
        process.world.pause_up_to(0.3).await;
        match fastrand::u8(..4) {
            0 => drop(job),
            1 => _ = process.tolerate(job.retry(process.world.time_up_to(1.0)).await),
            _ => self.finish(process, job).await,
        }
    }

    fn check(&self, job: &Job) {
        assert!(job.attempt() <= MAX_ATTEMPTS, "{job:?} has had too many attempts");
        assert!(self.jobs.borrow()[index(job.data())].due <= Instant::now(), "{job:?} is early");
    }

    async fn finish(&self, process: &Process, job: Job) {
        self.jobs.borrow_mut()[index(job.data())].is_done = true;
        process.tolerate(job.ack().await);
    }
}
