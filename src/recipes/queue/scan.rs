//! Finds the first jobs of a queue without listing the rest.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::{BoxFuture, FutureExt};

use super::layout::{JobNode, earliest_due, is_directory, parse_job};
use crate::{Client, Reply, Result, recipes::retry::children};

/// One pass over the directories below `top`, in the order of their names, which is that of their jobs.
pub(super) struct Scan {
    zk: Client,
    top: String,
    prefetched: BTreeMap<String, Reply<Vec<String>>>,
}

/// Which jobs a scan looks for.
pub(super) struct Wanted {
    pub count: usize,
    /// The ids of the jobs to pass over.
    pub claimed: BTreeSet<String>,
    /// The ensemble's time.
    pub now: i64,
}

#[derive(Default)]
pub(super) struct Found {
    pub jobs: Vec<JobNode>,
    /// No job that was passed over for its delay is due before this time.
    pub next_due: Option<i64>,
    /// The directories that were listed and may be needed again.
    needed: Vec<String>,
}

impl Scan {
    /// Asks at once for the directories that an earlier scan `visited`, so that a descent takes one round trip.
    pub fn start(zk: &Client, top: String, visited: &[String]) -> Self {
        let prefetched = visited.iter().map(|path| (path.clone(), zk.children(path))).collect();
        Self { zk: zk.clone(), top, prefetched }
    }

    pub async fn find(self, wanted: &Wanted) -> Result<Found> {
        self.find_noting(wanted, &mut Vec::new()).await
    }

    /// Keeps `visited` up to date for the next scan, also if this one is dropped. Otherwise takes that are too short for
    /// a whole descent would never get further.
    pub async fn find_noting(mut self, wanted: &Wanted, visited: &mut Vec<String>) -> Result<Found> {
        let mut found = Found::default();
        self.descend(self.top.clone(), true, wanted, &mut found, visited).await?;
        *visited = std::mem::take(&mut found.needed);
        // A bucket is listed after its parent, or jobs that it got before the next bucket began could be missed.
        visited.sort_unstable();
        Ok(found)
    }

    /// Returns whether the directory was empty and has been removed. The newest of a lane is kept for the next job.
    fn descend<'a>(
        &'a mut self,
        path: String,
        is_newest: bool,
        wanted: &'a Wanted,
        found: &'a mut Found,
        visited: &'a mut Vec<String>,
    ) -> BoxFuture<'a, Result<bool>> {
        async move {
            if !self.prefetched.contains_key(&path) {
                visited.push(path.clone());
            }
            let mut names = self.list(&path).await?;
            names.sort_by_cached_key(|name| {
                parse_job(name).map_or(name.as_str(), |(_, number)| number).to_owned()
            });
            let (is_top, mut left) = (path == self.top, names.len());
            for (index, name) in names.iter().enumerate() {
                if found.jobs.len() >= wanted.count {
                    break;
                }
                if !is_directory(name) {
                    let job =
                        path.get(self.top.len() + 1..).and_then(|at| JobNode::parse(&self.top, at, name));
                    found.jobs.extend(job.filter(|job| !wanted.claimed.contains(&job.id)));
                    continue;
                }
                let child = format!("{path}/{name}");
                let due = earliest_due(&child[self.top.len()..]);
                if due > wanted.now {
                    found.next_due = Some(found.next_due.map_or(due, |other| other.min(due)));
                    break;
                }
                let is_newest = is_top || (is_newest && index + 1 == names.len());
                left -= usize::from(self.descend(child, is_newest, wanted, found, visited).await?);
            }
            if left == 0 && !is_newest {
                // The server refuses this if a job has come meanwhile, and itself removes what we fail to.
                drop(self.zk.delete(path));
                return Ok(true);
            }
            found.needed.push(path);
            Ok(false)
        }
        .boxed()
    }

    async fn list(&mut self, path: &str) -> Result<Vec<String>> {
        if let Some(reply) = self.prefetched.remove(path)
            && let Ok(names) = reply.await
        {
            return Ok(names);
        }
        children(&self.zk, path).await
    }
}
