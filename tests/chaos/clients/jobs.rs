//! Producers and workers of one work queue, which is small enough to be full at times.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use actix_zookeeper::{
    Client, Outcome,
    recipes::{NewJob, Queue},
};
use fastrand::Rng;

use super::{
    load::{next_step, tally},
    record,
};
use crate::{
    checks::jobs::LIMIT,
    history::{JobStep, Record},
    protocol::QUEUE,
};

pub async fn produce(zk: Client, mut rng: Rng) {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let queue = Queue::new(&zk, QUEUE).limit(LIMIT);
    loop {
        let _step = next_step(&mut rng, 3000).await;
        let (data, delay) =
            (NEXT.fetch_add(1, Ordering::Relaxed).to_string(), rng.choice([0, 0, 500]).unwrap());
        let job = NewJob::new(&data).priority(rng.u8(..2)).delay(Duration::from_millis(delay));
        record(match queue.put(job).await {
            Ok(id) => Record::Job(JobStep::Put(data, id)),
            Err(error) if error.outcome() == Outcome::Unknown => Record::Tally("jobs perhaps put".into()),
            Err(_) => Record::Job(JobStep::NotPut(data)),
        });
    }
}

/// Gives up at any point of a take, fails some jobs, and requeues dead letters.
pub async fn work(zk: Client, mut rng: Rng) {
    let queue = Queue::new(&zk, QUEUE).max_attempts(2);
    loop {
        let _step = next_step(&mut rng, 1500).await;
        let longest_ms = rng.choice([20, 2000, 4000]).unwrap();
        let Some(job) = tally("takes", queue.take(Duration::from_millis(rng.u64(..longest_ms))).await) else {
            for letter in queue.dead_letters(1).await.unwrap_or_default() {
                tally("requeues", letter.requeue().await);
            }
            continue;
        };
        match rng.u8(..6) {
            0 => drop(job),
            1 => drop(tally("retries of jobs", job.retry(Duration::from_millis(300)).await)),
            _ => {
                record(Record::Job(JobStep::Done(String::from_utf8_lossy(job.data()).into_owned())));
                tally("acknowledgements of jobs", job.ack().await);
            }
        }
    }
}
