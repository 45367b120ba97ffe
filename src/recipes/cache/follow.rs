//! Keeps a mirror equal to the server: one standing watch, a walk whenever events may be missing, and a read for
//! each event in between.

use std::{convert::Infallible, sync::Arc};

use futures_util::{StreamExt, future::join_all};
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot};

use super::{
    CacheState, CachedNode,
    key::Key,
    mirror::{Finding, Mirror},
};
use crate::{
    Client, Error, ErrorKind, EventKind, Result, SessionState, Watch, WatchEvent, path,
    recipes::{
        RecipeError,
        retry::{Backoff, has_successor, may_pass},
    },
    tree::{self, TreeError},
    watch::{NodeEvent, SessionEvents},
};

/// Events that are read together, and applied as one.
const EVENTS_AT_ONCE: usize = 256;
/// Removals between two chances for the connection, which shares the thread, to do its work.
const REMOVALS_AT_ONCE: usize = 1024;

pub(super) struct Follower {
    path: String,
    depth: usize,
    mirror: Arc<RwLock<Mirror>>,
    barriers: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    waiting: Vec<oneshot::Sender<()>>,
    was_loaded: bool,
}

// The client's arbiter can stop under the task.
impl Drop for Follower {
    fn drop(&mut self) {
        self.set_state(CacheState::Stopped(RecipeError::closed()));
    }
}

/// What must be done before following can go on.
enum Setback {
    Reload,
    WatchAgain,
}

impl Follower {
    pub fn new(
        path: &str,
        depth: usize,
        mirror: Arc<RwLock<Mirror>>,
        barriers: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    ) -> Self {
        Self { path: path.to_owned(), depth, mirror, barriers, waiting: Vec::new(), was_loaded: false }
    }

    pub async fn run(mut self, zk: Client) {
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.follow_session(zk.session()).await;
            self.set_state(CacheState::Stale);
            if !may_pass(&error) && !has_successor(&zk, &error.clone().into()) {
                return self.set_state(CacheState::Stopped(error.into()));
            }
            backoff.pause().await;
        }
    }

    fn set_state(&self, state: CacheState) {
        self.mirror.write().set_state(state);
    }

    async fn follow_session(&mut self, zk: Client) -> Result<Infallible> {
        let mut changes = zk.events().await?;
        loop {
            zk.connected().await?;
            let add = if self.depth == 0 { Client::watch } else { Client::watch_recursive };
            let mut watch = add(&zk, self.path.clone()).await?;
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
            zk.sync(&self.path).await?;
        }
        while let Some(event) = watch.next_ready() {
            if let WatchEvent::Ended(_) = event {
                return Ok(Setback::WatchAgain);
            }
        }
        self.load(zk).await?;
        let mut first = None;
        loop {
            self.waiting.retain(|barrier| !barrier.is_closed());
            self.waiting.extend(std::iter::from_fn(|| self.barriers.try_recv().ok()));
            let mut events = Vec::new();
            for event in first.take().into_iter().chain(std::iter::from_fn(|| watch.next_ready())) {
                match event {
                    WatchEvent::Node(event) if self.concerns(&event) => events.push(event),
                    WatchEvent::Node(_) => {}
                    WatchEvent::Gap(_) => return Ok(Setback::Reload),
                    WatchEvent::Ended(_) => return Ok(Setback::WatchAgain),
                }
            }
            for events in events.chunks_mut(EVENTS_AT_ONCE) {
                if !self.refresh(zk, events).await? {
                    return Ok(Setback::Reload);
                }
            }
            if has_quorum {
                self.set_state(CacheState::Current);
            }
            self.waiting.drain(..).for_each(|barrier| _ = barrier.send(()));
            tokio::select! {
                event = watch.next() => match event {
                    Some(event) => first = Some(event),
                    None => return Ok(Setback::WatchAgain),
                },
                Some(barrier) = self.barriers.recv() => self.waiting.push(barrier),
            }
        }
    }

    fn depth_of(&self, path: &str) -> Option<usize> {
        path::strip_root(path, &self.path)
            .map(|below| if below == "/" { 0 } else { below.matches('/').count() })
    }

    fn concerns(&self, event: &NodeEvent) -> bool {
        event.kind != EventKind::ChildrenChanged
            && self.depth_of(&event.path).is_some_and(|depth| depth <= self.depth)
    }

    /// Reads the nodes of `events` again. Returns false if one has children that may have caused no event.
    async fn refresh(&self, zk: &Client, events: &mut [NodeEvent]) -> Result<bool> {
        events.sort_by_cached_key(|event| Key::new(&event.path));
        let nodes: Vec<_> = events.chunk_by(|a, b| a.path == b.path).collect();
        let reads = join_all(nodes.iter().map(|events| zk.get(&events[0].path))).await;
        let mut mirror = self.mirror.write();
        let mut findings = Vec::with_capacity(nodes.len());
        for (events, read) in nodes.into_iter().zip(reads) {
            let path = &events[0].path;
            findings.push(match read {
                Ok((data, stat)) => {
                    // It was hidden by its ACL when it was created.
                    if stat.num_children > 0
                        && events.iter().all(|event| event.kind == EventKind::DataChanged)
                        && self.depth_of(path) != Some(self.depth)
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
    async fn load(&mut self, zk: &Client) -> Result<()> {
        let root = Key::new(&self.path);
        let is_blank = self.mirror.read().keys_between(&root, &root.next()).is_empty();
        let mut walk = tree::walk(zk, &self.path).with_data().max_depth(self.depth);
        let mut unseen = root.clone();
        while let Some(item) = walk.next().await {
            let (key, node) = match item {
                Ok(entry) => {
                    let (data, stat) = (entry.data.unwrap_or_default(), entry.stat.unwrap_or_default());
                    (Key::new(&entry.path), Ok(CachedNode::new(entry.path, data, &stat)))
                }
                Err(TreeError::Call(error)) => match error.path().map(Key::new) {
                    _ if error.kind() == ErrorKind::NoNode => break,
                    Some(key) if is_unreadable(&error) && (self.was_loaded || key != root) => {
                        (key, Err(error))
                    }
                    _ => return Err(error),
                },
                Err(error) => unreachable!("only calls can fail a walk without ACLs: {error}"),
            };
            if !is_blank {
                self.remove_between(&unseen, &key).await;
                unseen = key.next();
                if node.as_ref().is_ok_and(|node| self.mirror.read().is_replaced_by(&key, node)) {
                    self.remove_between(&key, &key.after_subtree()).await;
                }
            }
            match node {
                Ok(node) if is_blank => self.mirror.write().add(&key, node),
                Ok(node) => self.mirror.write().put(&key, node),
                Err(error) => self.mirror.write().leave_out(key, error),
            }
        }
        if !is_blank {
            self.remove_between(&unseen, &root.after_subtree()).await;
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
