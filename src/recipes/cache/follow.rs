//! Keeps a mirror equal to the server: one persistent watch, a walk whenever events may be missing, and a read for
//! each event in between.
//!
//! Batched reads are answered in any order. That is safe, as each is made after the event that calls for it, and
//! whatever changes after that event causes another.

use std::{convert::Infallible, time::Duration};

use futures_util::StreamExt;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{
    CacheState,
    audit::Auditor,
    backlog::{Backlog, Change, Recovery},
    events::Subscribers,
    extent::Extent,
    key::Key,
    mirror::{Finding, Mirror, is_unreadable},
    reads_at_once,
    store::Store,
};
use crate::{
    Client, ErrorKind, EventKind, Result, SessionState, Watch, WatchEvent,
    recipes::{
        confirmation::Confirmation,
        error::closed,
        retry::{failure_backoff, is_permanent},
    },
    retry::Retry,
    tree,
    watch::SessionEvents,
};

/// Nodes of a walk that are applied as one, while readers wait.
const LOADED_AT_ONCE: usize = 1024;
/// The longest time between audits. Each wait is drawn from its upper half, so that a fleet spreads its audits.
const AUDIT_INTERVAL: Duration = Duration::from_secs(60);

/// Answered once the mirror shows all that the server had when this was sent.
pub(super) type Barrier = oneshot::Sender<()>;

pub(super) struct Follower {
    extent: Extent,
    store: Store,
    subscribers: Subscribers,
    confirmation: Confirmation,
    auditor: Auditor,
    barriers: mpsc::UnboundedReceiver<Barrier>,
    waiting: Vec<Barrier>,
    was_loaded: bool,
}

// The client's runtime can stop under the task.
impl Drop for Follower {
    fn drop(&mut self) {
        self.set_state(CacheState::Stopped(closed()));
    }
}

impl Follower {
    pub fn new(
        extent: Extent,
        store: Store,
        subscribers: Subscribers,
        barriers: mpsc::UnboundedReceiver<Barrier>,
    ) -> Self {
        let auditor = Auditor::new(extent.clone(), store.clone());
        let (confirmation, waiting) = Default::default();
        Self { extent, store, subscribers, confirmation, auditor, barriers, waiting, was_loaded: false }
    }

    pub fn confirmation(&self) -> &Confirmation {
        &self.confirmation
    }

    pub async fn run(mut self, zk: Client) {
        let (mut policy, mut backoff) = (Retry::forever(&zk).across_sessions(), failure_backoff());
        let mut last_refusal = None;
        loop {
            let Err(error) = self.follow_session(zk.session()).await;
            if self.subscribers.state() == CacheState::Current {
                backoff.reset();
                last_refusal = None;
            }
            self.set_state(CacheState::Stale);
            let Err(error) = policy.after(error).await else { continue };
            // Before the first load, the error goes to whoever waits for it.
            if !self.was_loaded || is_permanent(&zk, &error) {
                return self.set_state(CacheState::Stopped(error));
            }
            if last_refusal.replace(error.kind()) != Some(error.kind()) {
                tracing::warn!(%error, "a cache is not following its nodes");
            }
            tokio::time::sleep(backoff.next_pause()).await;
        }
    }

    fn set_state(&self, state: CacheState) {
        self.subscribers.set_state(state);
    }

    async fn follow_session(&mut self, zk: Client) -> Result<Infallible> {
        let mut changes = zk.events().await?;
        loop {
            zk.connected().await?;
            let add = if self.extent.depth == 0 { Client::watch } else { Client::watch_recursive };
            let mut watch = add(&zk, self.extent.path.clone()).await?;
            while let Recovery::Reload = self.follow_link(&zk, &mut changes, &mut watch).await? {}
        }
    }

    async fn follow_link(
        &mut self,
        zk: &Client,
        changes: &mut SessionEvents,
        watch: &mut Watch,
    ) -> Result<Recovery> {
        let state = zk.connected().await?.state;
        while changes.next_ready().is_some() {}
        let status = zk.status();
        if status.state != state {
            return Ok(Recovery::Reload);
        }
        self.confirmation.renew(&status);
        let recovery = tokio::select! {
            biased;
            _ = changes.next() => Recovery::Reload,
            recovery = self.follow_watch(zk, watch, state == SessionState::Connected) => recovery?,
        };
        self.set_state(CacheState::Stale);
        Ok(recovery)
    }

    async fn follow_watch(&mut self, zk: &Client, watch: &mut Watch, has_quorum: bool) -> Result<Recovery> {
        self.accept_barriers();
        // The new server may lag. And after this round trip, the gap that a new link causes is in the watch.
        if has_quorum {
            zk.quorum_sync().await?;
        }
        while let Some(event) = watch.next_ready() {
            if let WatchEvent::Ended(_) = event {
                return Ok(Recovery::WatchAgain);
            }
        }
        let mut backlog = Backlog::new(watch, self.extent.clone(), zk.config().limits.watch_buffer);
        self.load(zk, &mut backlog).await?;
        let mut audit_at = next_audit();
        loop {
            if self.accept_barriers() || audit_at <= Instant::now() {
                let mut differing = Vec::new();
                match backlog.collect_during(self.auditor.run(zk, &mut differing)).await {
                    // No event is missing, and a reload would add to the load that made the audit fail.
                    Err(error) if error.is_transient() && self.waiting.is_empty() => {}
                    audited => audited?,
                }
                differing.into_iter().for_each(|path| backlog.recheck(path));
                audit_at = next_audit();
            }
            let mut changes = match backlog.take() {
                Ok(changes) => changes,
                Err(recovery) => return Ok(recovery),
            };
            for changes in changes.chunks_mut(reads_at_once(zk)) {
                if !backlog.collect_during(self.refresh(zk, changes)).await? {
                    return Ok(Recovery::Reload);
                }
                backlog.prune(|key| self.store.read().knows(key));
            }
            if has_quorum {
                self.set_state(CacheState::Current);
            }
            self.waiting.drain(..).for_each(|barrier| _ = barrier.send(()));
            tokio::select! {
                biased;
                () = backlog.filled() => {}
                Some(barrier) = self.barriers.recv() => {
                    self.waiting.push(barrier);
                    audit_at = Instant::now();
                }
                () = tokio::time::sleep_until(audit_at) => {}
            }
        }
    }

    /// Returns whether there were new barriers.
    fn accept_barriers(&mut self) -> bool {
        self.waiting.retain(|barrier| !barrier.is_closed());
        let before = self.waiting.len();
        self.waiting.extend(std::iter::from_fn(|| self.barriers.try_recv().ok()));
        self.waiting.len() > before
    }

    /// Reads the nodes of `changes` again. Returns false if one has children that may have caused no event.
    async fn refresh(&self, zk: &Client, changes: &mut [Change]) -> Result<bool> {
        changes.sort_by_cached_key(|(path, _)| Key::new(path));
        let zk = zk.batched();
        let reads: Vec<_> = changes.iter().map(|(path, _)| zk.get(path)).collect();
        let mut findings = Vec::with_capacity(changes.len());
        for ((path, kind), read) in changes.iter().zip(reads) {
            findings.push(match read.await {
                Ok((data, stat)) => {
                    // An ACL hid the node's creation from this client, and may have hidden that of its children.
                    if stat.num_children > 0
                        && *kind == EventKind::DataChanged
                        && self.extent.includes_children_of(path)
                        && self.store.read().would_add(path)
                    {
                        return Ok(false);
                    }
                    Finding::node(path, data, stat)
                }
                Err(error) if error.kind() == ErrorKind::NoNode => Finding::Absent(Key::new(path)),
                Err(error) if is_unreadable(&error) => Finding::Unreadable(Key::new(path), error),
                Err(error) => return Err(error),
            });
        }
        self.store.change(|mirror| mirror.apply(findings)).await.map(|()| true)
    }

    /// Walks the server's nodes beside the mirror's, which are in the same order, and applies the differences.
    async fn load(&mut self, zk: &Client, backlog: &mut Backlog<'_>) -> Result<()> {
        let root = Key::new(&self.extent.path);
        let walk = tree::walk(zk, &self.extent.path).with_data().max_depth(self.extent.depth);
        let (mut pages, mut unseen) = (walk.ready_chunks(LOADED_AT_ONCE), root.clone());
        while let Some(page) = backlog.collect_during(pages.next()).await {
            backlog.prune(|key| self.store.read().knows(key));
            let mut findings = Vec::with_capacity(page.len());
            for item in page {
                let finding = match item {
                    Ok(tree::Entry { path, data, stat, .. }) => {
                        Finding::node(&path, data.unwrap_or_default(), stat.unwrap_or_default())
                    }
                    Err(error) => match error.path().map(Key::new) {
                        Some(key) if error.kind() == ErrorKind::NoNode => Finding::Absent(key),
                        Some(key) if is_unreadable(&error) && (self.was_loaded || key != root) => {
                            Finding::Unreadable(key, error)
                        }
                        _ => return Err(error),
                    },
                };
                backlog.recheck_if_pruned(finding.key());
                findings.push(finding);
            }
            let apply = self.store.change(|mirror| mirror.apply_walked(unseen, findings));
            unseen = backlog.collect_during(apply).await?;
        }
        let remove_rest =
            self.store.change(move |mirror| mirror.remove_between(&unseen, &root.after_subtree()));
        backlog.collect_during(remove_rest).await?;
        if !self.was_loaded {
            backlog.collect_during(self.store.change(Mirror::compact)).await?;
        }
        self.was_loaded = true;
        Ok(())
    }
}

fn next_audit() -> Instant {
    Instant::now() + AUDIT_INTERVAL.mul_f32(0.5 + fastrand::f32() / 2.0)
}
