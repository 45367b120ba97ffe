//! Gets jobs for the takes that wait on one handle.
//!
//! The handle stands in line with one node, whose name says how many jobs it wants. It passes over as many free jobs as
//! those ahead of it want, so busy workers claim side by side and seldom collide. If that leaves none, it watches the two
//! before it, and only the first two in line watch the queue. The line only saves work: claims keep a job to one worker.
//! So anyone may overtake a first in line that does not come for its jobs.

use std::{pin::Pin, time::Duration};

use futures_util::{
    FutureExt,
    future::{join_all, maybe_done, try_join_all},
};
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{
    claim::{Claim, Ending},
    layout::{CLAIMS, JOBS, JobNode, LINE, Layout},
    scan::{Found, Scan, Wanted},
    takes::{Take, Takes},
};
use crate::{
    Client, ErrorKind, Result, Watch,
    messages::{Delete, GetData, Multi},
    path,
    recipes::{
        directory::Directory,
        error::closed,
        observe::{any_event, children_watched, data_watched},
        owned_node::{OwnedNode, SequentialNode},
        retry::{children, if_present, patient},
    },
    retry::Retry,
    tree::Parents,
};

/// The most jobs that are claimed in one turn.
const JOBS_AT_ONCE: usize = 64;
/// How many at the front of the line watch the queue. With one, its death would go unnoticed until its session expired.
const WATCHERS: usize = 2;
/// How long free jobs are left for the first in line.
const GRACE: Duration = Duration::from_secs(1);

/// The way to a handle's task, which ends when this is dropped.
#[derive(Debug)]
pub(super) struct Consumer(mpsc::UnboundedSender<Take>);

impl Consumer {
    pub fn start(zk: &Client, layout: Layout, max_attempts: u32) -> Self {
        let (sender, takes) = mpsc::unbounded_channel();
        zk.spawn(
            Dispatcher { layout, max_attempts, visited: Vec::new(), awaited: None }
                .run(patient(zk), Takes::new(takes)),
        );
        Self(sender)
    }

    pub fn take(&self) -> impl Future<Output = Result<Claim>> + use<> {
        let (take, claim) = oneshot::channel();
        let _ = self.0.send(take);
        async move { claim.await.map_err(|_| closed())? }
    }
}

struct Dispatcher {
    layout: Layout,
    max_attempts: u32,
    visited: Vec<String>,
    /// The first in line while jobs are left for it, and when its grace ends. This outlasts a turn.
    awaited: Option<(String, Instant)>,
}

/// The replies and requests that a [`View`] is made from.
struct Reads {
    line: Vec<String>,
    claims: Vec<String>,
    scan: Scan,
}

/// The line and the queue, as one look found them.
struct View {
    /// The paths of the nearest nodes before ours, at most [`WATCHERS`] of them.
    predecessors: Vec<String>,
    /// Its jobs are those that are left for us.
    found: Found,
}

impl Dispatcher {
    async fn run(mut self, zk: Client, mut takes: Takes) {
        while takes.any().await {
            if let Err(error) = self.turn(&zk.session(), &mut takes).await
                && let Err(error) = Retry::forever(&zk).across_sessions().after(error).await
            {
                takes.fail(&error);
            }
        }
    }

    /// Stands in line once, and serves as many of `takes` as it then can.
    async fn turn(&mut self, zk: &Client, takes: &mut Takes) -> Result<()> {
        let count = takes.count(JOBS_AT_ONCE);
        let found = tokio::select! {
            biased;
            () = takes.none() => None,
            found = self.wait_for_jobs(zk, count) => found?,
        };
        let Some((place, mut jobs)) = found else { return Ok(()) };
        jobs.truncate(takes.count(count));
        let claim = |job| Claim::new(zk, &self.layout, job, self.max_attempts).boxed();
        let mut claims: Vec<_> = jobs.into_iter().map(claim).map(maybe_done).collect();
        // The first poll sends a claim. The place is given up behind them, so that the next in line sees them.
        claims.iter_mut().for_each(|claim| _ = claim.now_or_never());
        drop(place);
        join_all(&mut claims).await;
        let claims = claims.iter_mut().filter_map(|claim| Pin::new(claim).take_output());
        let (mut outcome, mut unwanted) = (Ok(()), Vec::new());
        for claim in claims {
            match claim {
                Ok(Some(claim)) => unwanted.extend(takes.hand_over(claim)),
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        }
        // The next turn would pass over these jobs while they are claimed.
        join_all(unwanted.into_iter().map(|claim| claim.end(Ending::Unused))).await;
        outcome
    }

    /// Returns our node in the line and the jobs that are ours to claim, or `None` if we must enter the line again.
    async fn wait_for_jobs(
        &mut self,
        zk: &Client,
        count: usize,
    ) -> Result<Option<(OwnedNode, Vec<JobNode>)>> {
        zk.connected().await?;
        let (line, name) = (self.layout.node(LINE), format!("{count}-"));
        let enter = OwnedNode::sequential(zk, &line, &name, "", Parents::Persistent);
        // A node from a turn that was given up must go first, or we would leave the first jobs for it.
        let entered = Directory::of(zk, &line).create_then(enter, self.read(zk)).await;
        let (SequentialNode { node, stat, .. }, mut reads) = match entered {
            Err(error) if error.kind() == ErrorKind::SequenceExhausted => {
                return restart_line(zk, &line).await.map(|()| None);
            }
            entered => entered?,
        };
        let (mut now, mut watches, mut is_first_look) = (stat.ctime, Vec::new(), true);
        loop {
            match self.view(reads?, &node, count, now).await? {
                // The node may have been created only at a second attempt, after the line was listed.
                None if is_first_look => {}
                None => return Ok(None),
                Some(View { found, .. }) if !found.jobs.is_empty() => return Ok(Some((node, found.jobs))),
                Some(View { predecessors, .. }) if predecessors.len() == WATCHERS => {
                    self.wait(zk, &predecessors, &mut Vec::new(), Duration::MAX).await?;
                    now = self.layout.now(zk).await?;
                }
                // A job may come before the watches are set, so the queue is read once more behind them.
                Some(_) if watches.is_empty() => watches = self.watch_queue(zk).await?,
                Some(View { predecessors, found }) => {
                    let until_due = |due: i64| Duration::from_millis(due.abs_diff(now));
                    let wait = found.next_due.map_or(Duration::MAX, until_due);
                    self.wait(zk, &predecessors, &mut watches, wait).await?;
                    (now, watches) = tokio::try_join!(biased; self.layout.now(zk), self.watch_queue(zk))?;
                }
            }
            (reads, is_first_look) = (self.read(zk).await, false);
        }
    }

    /// Waits until one of `predecessors` leaves, one of `watches` fires, the grace ends, or `longest` has passed.
    async fn wait(
        &self,
        zk: &Client,
        predecessors: &[String],
        watches: &mut Vec<Watch>,
        longest: Duration,
    ) -> Result<()> {
        let watch = |node| if_present(zk, move || zk.send(GetData::new(node).watch()));
        for watched in try_join_all(predecessors.iter().map(watch)).await? {
            let Some((_, watch)) = watched else { return Ok(()) };
            watches.push(watch);
        }
        let grace =
            self.awaited.as_ref().map_or(Duration::MAX, |(_, end)| end.duration_since(Instant::now()));
        let _ = tokio::time::timeout(longest.min(grace), any_event(watches)).await;
        Ok(())
    }

    /// The line, the claims and the start of a scan, from one round trip.
    async fn read(&self, zk: &Client) -> Result<Reads> {
        let (line, claims) = (self.layout.node(LINE), self.layout.node(CLAIMS));
        let scan = async { Scan::start(zk, self.layout.node(JOBS), &self.visited) };
        let (line, claims, scan) =
            tokio::join!(biased; children(zk, &line), if_present(zk, || zk.children(&claims)), scan);
        let claims = claims?;
        if claims.is_none() {
            self.layout.create(zk).await?;
        }
        Ok(Reads { line: line?, claims: claims.unwrap_or_default(), scan })
    }

    /// Returns `None` if our node is not in the line.
    async fn view(
        &mut self,
        Reads { line, claims, scan }: Reads,
        own: &OwnedNode,
        count: usize,
        now: i64,
    ) -> Result<Option<View>> {
        let mut line: Vec<_> = line.iter().filter_map(|name| parse_place(name)).collect();
        line.sort_unstable();
        let Some(place) = line.iter().position(|(.., name)| *name == path::name(&own.path)) else {
            return Ok(None);
        };
        let ahead: usize = line[..place].iter().map(|(_, count, _)| count).sum();
        let wanted = Wanted { count: ahead + count, claimed: claims.into_iter().collect(), now };
        let mut found = scan.find_noting(&wanted, &mut self.visited).await?;
        let mut before = line[..place].iter().map(|(.., name)| self.layout.child(LINE, name));
        let predecessors = before.clone().rev().take(WATCHERS).collect();
        let first = before.next().filter(|_| !found.jobs.is_empty());
        match self.overdue(first) {
            // If its worker is only slow, it enters the line again.
            Some(first) => drop(own.zk.delete(first)),
            None => drop(found.jobs.drain(..ahead.min(found.jobs.len()))),
        }
        Ok(Some(View { predecessors, found }))
    }

    /// Notes for which first in line jobs are left now, and returns it if its grace has ended.
    fn overdue(&mut self, first: Option<String>) -> Option<String> {
        if self.awaited.as_ref().map(|(node, _)| node) != first.as_ref() {
            self.awaited = first.map(|node| (node, Instant::now() + GRACE));
        }
        self.awaited.take_if(|(_, end)| *end <= Instant::now()).map(|(node, _)| node)
    }

    /// Watches for a new job, and for the end of a claim.
    async fn watch_queue(&self, zk: &Client) -> Result<Vec<Watch>> {
        let (jobs, claims) = (self.layout.node(JOBS), self.layout.node(CLAIMS));
        let ((_, jobs), (_, claims)) =
            tokio::try_join!(biased; data_watched(zk, &jobs), children_watched(zk, &claims))?;
        Ok(vec![jobs, claims])
    }
}

/// The sequence number of a node in the line, how many jobs it wants, and its name.
fn parse_place(name: &str) -> Option<(u32, usize, &str)> {
    let mut parts = name.rsplit('-');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse::<usize>().ok()?.min(JOBS_AT_ONCE), name))
}

/// Deletes a line whose sequence numbers are used up, which makes everyone enter a new one.
async fn restart_line(zk: &Client, line: &str) -> Result<()> {
    let places = children(zk, line).await?.into_iter().map(|name| Delete::new(format!("{line}/{name}")));
    match zk.send(Multi::from_iter(places).and(Delete::new(line))).await {
        Err(error) if !matches!(error.kind(), ErrorKind::NoNode | ErrorKind::NotEmpty) => Err(error),
        _ => Ok(()),
    }
}
