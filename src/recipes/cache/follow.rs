//! Keeps a mirror equal to the server: one standing watch, a walk whenever events may be missing, and a read for
//! each event in between.

use std::{convert::Infallible, sync::Arc};

use futures_util::{StreamExt, future::join_all};
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot};

use super::{
    CacheState, CachedNode,
    backlog::{Backlog, Change, Extent, Setback},
    key::Key,
    mirror::{Finding, Mirror},
};
use crate::{
    Client, Error, ErrorKind, EventKind, Result, SessionState, Watch, WatchEvent, recipes::error::closed,
    retry::Retry, tree, watch::SessionEvents,
};

/// Changed nodes that are read together, and applied as one.
const CHANGES_AT_ONCE: usize = 256;
/// Removals between two chances for the connection, which shares the thread, to do its work.
const REMOVALS_AT_ONCE: usize = 1024;

pub(super) struct Follower {
    extent: Extent,
    mirror: Arc<RwLock<Mirror>>,
    barriers: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    waiting: Vec<oneshot::Sender<()>>,
    was_loaded: bool,
}

// The client's arbiter can stop under the task.
impl Drop for Follower {
    fn drop(&mut self) {
        self.set_state(CacheState::Stopped(closed()));
    }
}

impl Follower {
    pub fn new(
        path: &str,
        depth: usize,
        mirror: Arc<RwLock<Mirror>>,
        barriers: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    ) -> Self {
        let extent = Extent { path: path.to_owned(), depth };
        Self { extent, mirror, barriers, waiting: Vec::new(), was_loaded: false }
    }

    pub async fn run(mut self, zk: Client) {
        let mut policy = Retry::forever(&zk).across_sessions();
        loop {
            let Err(error) = self.follow_session(zk.session()).await;
            self.set_state(CacheState::Stale);
            if let Err(error) = policy.after(error).await {
                return self.set_state(CacheState::Stopped(error));
            }
        }
    }

    fn set_state(&self, state: CacheState) {
        self.mirror.write().set_state(state);
    }

    async fn follow_session(&mut self, zk: Client) -> Result<Infallible> {
        let mut changes = zk.events().await?;
        loop {
            zk.connected().await?;
            let add = if self.extent.depth == 0 { Client::watch } else { Client::watch_recursive };
            let mut watch = add(&zk, self.extent.path.clone()).await?;
            while let Setback::Reload = self.follow_link(&zk, &mut changes, &mut watch).await? {}
        }
    }

    async fn follow_link(
        &mut self,
        zk: &Client,
        changes: &mut SessionEvents,
        watch: &mut Watch,
    ) -> Result<Setback> {
        let state = zk.connected().await?.state;
        while changes.next_ready().is_some() {}
        if zk.status().state != state {
            return Ok(Setback::Reload);
        }
        let setback = tokio::select! {
            biased;
            _ = changes.next() => Setback::Reload,
            setback = self.follow_watch(zk, watch, state == SessionState::Connected) => setback?,
        };
        self.set_state(CacheState::Stale);
        Ok(setback)
    }

    async fn follow_watch(&mut self, zk: &Client, watch: &mut Watch, has_quorum: bool) -> Result<Setback> {
        // The new server may lag. And after this round trip, the gap that a new link causes is in the watch.
        if has_quorum {
            zk.sync(&self.extent.path).await?;
        }
        while let Some(event) = watch.next_ready() {
            if let WatchEvent::Ended(_) = event {
                return Ok(Setback::WatchAgain);
            }
        }
        let mut backlog = Backlog::new(watch, self.extent.clone(), zk.config().limits.watch_buffer);
        self.load(zk, &mut backlog).await?;
        loop {
            self.waiting.retain(|barrier| !barrier.is_closed());
            self.waiting.extend(std::iter::from_fn(|| self.barriers.try_recv().ok()));
            let mut changes = match backlog.take() {
                Ok(changes) => changes,
                Err(setback) => return Ok(setback),
            };
            for changes in changes.chunks_mut(CHANGES_AT_ONCE) {
                if !backlog.collect_during(self.refresh(zk, changes)).await? {
                    return Ok(Setback::Reload);
                }
                backlog.prune(|key| self.mirror.read().knows(key));
            }
            if has_quorum {
                self.set_state(CacheState::Current);
            }
            self.waiting.drain(..).for_each(|barrier| _ = barrier.send(()));
            tokio::select! {
                () = backlog.filled() => {}
                Some(barrier) = self.barriers.recv() => self.waiting.push(barrier),
            }
        }
    }

    /// Reads the nodes of `changes` again. Returns false if one has children that may have caused no event.
    async fn refresh(&self, zk: &Client, changes: &mut [Change]) -> Result<bool> {
        changes.sort_by_cached_key(|(path, _)| Key::new(path));
        let reads = join_all(changes.iter().map(|(path, _)| zk.get(path))).await;
        let mut mirror = self.mirror.write();
        let mut findings = Vec::with_capacity(changes.len());
        for ((path, kind), read) in changes.iter().zip(reads) {
            findings.push(match read {
                Ok((data, stat)) => {
                    // It was hidden by its ACL when it was created.
                    if stat.num_children > 0
                        && *kind == EventKind::DataChanged
                        && self.extent.levels_below(path) != Some(0)
                        && mirror.would_add(path)
                    {
                        return Ok(false);
                    }
                    Finding::Node(CachedNode::new(path.clone(), data, &stat))
                }
                Err(error) if error.kind() == ErrorKind::NoNode => Finding::Absent(Key::new(path)),
                Err(error) if is_unreadable(&error) => Finding::Unreadable(Key::new(path), error),
                Err(error) => return Err(error),
            });
        }
        mirror.apply(findings);
        Ok(true)
    }

    /// Walks the server's nodes beside the mirror's, which are in the same order, and applies the differences.
    async fn load(&mut self, zk: &Client, backlog: &mut Backlog<'_>) -> Result<()> {
        let root = Key::new(&self.extent.path);
        let is_blank = self.mirror.read().keys_between(&root, &root.next()).is_empty();
        let mut walk = tree::walk(zk, &self.extent.path).with_data().max_depth(self.extent.depth);
        let mut unseen = root.clone();
        while let Some(item) = backlog.collect_during(walk.next()).await {
            let (key, node) = match item {
                Ok(entry) => {
                    let (data, stat) = (entry.data.unwrap_or_default(), entry.stat.unwrap_or_default());
                    (Key::new(&entry.path), Ok(CachedNode::new(entry.path, data, &stat)))
                }
                Err(error) => match error.path().map(Key::new) {
                    _ if error.kind() == ErrorKind::NoNode => break,
                    Some(key) if is_unreadable(&error) && (self.was_loaded || key != root) => {
                        (key, Err(error))
                    }
                    _ => return Err(error),
                },
            };
            backlog.prune(|key| self.mirror.read().knows(key));
            backlog.recheck_if_pruned(&key);
            if !is_blank {
                backlog.collect_during(self.remove_between(&unseen, &key)).await;
                unseen = key.next();
                if node.as_ref().is_ok_and(|node| self.mirror.read().is_replaced_by(&key, node)) {
                    backlog.collect_during(self.remove_between(&key, &key.after_subtree())).await;
                }
            }
            match node {
                Ok(node) if is_blank => self.mirror.write().add(&key, node),
                Ok(node) => self.mirror.write().put(&key, node),
                Err(error) => self.mirror.write().leave_out(key, error),
            }
        }
        if !is_blank {
            backlog.collect_during(self.remove_between(&unseen, &root.after_subtree())).await;
        }
        self.was_loaded = true;
        Ok(())
    }

    async fn remove_between(&self, start: &Key, end: &Key) {
        let keys = self.mirror.read().keys_between(start, end);
        for keys in keys.chunks(REMOVALS_AT_ONCE) {
            keys.iter().for_each(|key| self.mirror.write().remove(key));
            if keys.len() == REMOVALS_AT_ONCE {
                tokio::task::yield_now().await;
            }
        }
    }
}

fn is_unreadable(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoAuth | ErrorKind::ReplyTooLarge { .. })
}
