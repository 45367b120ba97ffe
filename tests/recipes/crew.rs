//! Work for runners that records who does it, and notices an overlap or a token that goes back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use actix_zookeeper::recipes::{Hold, Partitions, Runner};
use parking_lot::Mutex;

use crate::common::until;

/// The worker and the token of each partition that is being worked on.
pub type Working = BTreeMap<u32, (String, i64)>;

#[derive(Clone, Default)]
pub struct Crew(Arc<Mutex<Log>>);

#[derive(Default)]
struct Log {
    working: Working,
    highest_tokens: BTreeMap<u32, i64>,
    starts: usize,
    /// A runner catches the panics of its work, so faults are kept for the test's own task.
    faults: Vec<String>,
}

/// The work on one partition, which lasts until this is dropped.
pub struct Shift(Crew, u32);

impl Drop for Shift {
    fn drop(&mut self) {
        self.0.0.lock().working.remove(&self.1);
    }
}

impl Crew {
    pub fn begin(&self, id: &str, partition: u32, hold: &Hold) -> Shift {
        let (mut log, token) = (self.0.lock(), hold.token());
        log.starts += 1;
        if let Some(other) = log.working.insert(partition, (id.to_owned(), token)) {
            log.faults.push(format!("{id} started on {partition} while {other:?} worked on it"));
        }
        if let Some(highest) = log.highest_tokens.insert(partition, token).filter(|highest| *highest > token)
        {
            log.faults.push(format!("{id} has token {token} for {partition}, after {highest}"));
        }
        Shift(self.clone(), partition)
    }

    pub async fn work(self, id: String, partition: u32, hold: Hold) {
        let _shift = self.begin(&id, partition, &hold);
        std::future::pending().await
    }

    pub fn join(&self, partitions: &Partitions, id: &str) -> Runner {
        let (crew, name) = (self.clone(), id.to_owned());
        partitions.run(id, async move |partition, hold| crew.work(name, partition, hold).await)
    }

    pub fn working(&self) -> Working {
        let log = self.0.lock();
        assert_eq!(log.faults, [""; 0]);
        log.working.clone()
    }

    pub fn starts(&self) -> usize {
        self.0.lock().starts
    }

    pub fn share_of(&self, id: &str) -> BTreeSet<u32> {
        self.working().into_iter().filter(|(_, (owner, _))| owner == id).map(|(number, _)| number).collect()
    }

    /// Waits until `ids`, and nobody else, work on even shares of `count` partitions.
    pub async fn settled(&self, count: usize, ids: &[impl AsRef<str>]) -> Working {
        let even = count / ids.len()..=count.div_ceil(ids.len());
        until(async || {
            let working = self.working();
            let size = |id: &str| working.values().filter(|(owner, _)| owner == id).count();
            let sizes = || ids.iter().map(|id| size(id.as_ref()));
            working.len() == count
                && sizes().all(|size| even.contains(&size))
                && sizes().sum::<usize>() == count
        })
        .await;
        self.working()
    }
}

/// The partitions whose worker or token differs.
pub fn moved(before: &Working, after: &Working) -> BTreeSet<u32> {
    after.iter().filter(|(number, now)| before.get(number) != Some(now)).map(|(number, _)| *number).collect()
}
