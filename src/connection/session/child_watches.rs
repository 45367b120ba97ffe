//! Keeps a real child watch on the server where a recursive watch stands in its way.
//!
//! A recursive watch tells of a child only if the client may read that child. So where it has silenced a child watch,
//! or serves a persistent one, a one-shot child watch is set over it, again after each event. That goes before any
//! call, so whoever reads after an event sees every change that the server's watch was not there for.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Instant,
};

use foldhash::{HashMap, HashSet};

use super::{Session, link::Purpose, loss::Flow};
use crate::{
    Stat, path,
    watch::{EventKind, WatchKind},
    watcher_registry::Interest,
    wire::{Reader, opcode},
};

#[derive(Default)]
pub(super) struct ChildWatches {
    /// Paths with a one-shot child watch that has not fired.
    pub one_shot: HashSet<Arc<str>>,
    /// Paths with both a persistent and a recursive watch.
    pub shadowed: HashSet<Arc<str>>,
    due: BTreeSet<Arc<str>>,
    /// The zxid from which a path's children went unwatched, unless an event has told of a change since.
    unwatched_since: HashMap<Arc<str>, i64>,
    /// The paths of the [`Purpose::ChildrenCheck`]s in flight.
    checks: VecDeque<Arc<str>>,
}

impl ChildWatches {
    /// A recursive watch was set on `path` at `zxid`.
    pub fn silenced(&mut self, path: &Arc<str>, zxid: i64) {
        if self.one_shot.contains(path) || self.shadowed.contains(path) {
            self.due.insert(path.clone());
            self.unwatched_since.entry(path.clone()).or_insert(zxid);
        }
    }

    /// Like [`silenced`](Self::silenced), but a persistent watch has a gap marker for what it has missed.
    pub fn restored(&mut self, path: &Arc<str>, zxid: i64) {
        if self.one_shot.contains(path) {
            self.silenced(path, zxid);
        }
        self.due.extend(self.shadowed.get(path).cloned());
    }

    pub fn heard(&mut self, kind: EventKind, path: &str) {
        if kind == EventKind::DataChanged {
            return;
        }
        if kind != EventKind::Created && !self.one_shot.is_empty() {
            self.one_shot.remove(path);
        }
        if kind != EventKind::Deleted && !self.shadowed.is_empty() {
            self.due.extend(self.shadowed.get(path).cloned());
        }
        if !self.unwatched_since.is_empty() {
            self.unwatched_since.remove(path);
            if let Some(parent) = path::parent(path).filter(|_| kind != EventKind::ChildrenChanged) {
                self.unwatched_since.remove(parent);
            }
        }
    }

    pub fn vacated(&mut self, path: &str, left: Interest) {
        if !left.has(WatchKind::Children) {
            self.one_shot.remove(path);
        }
        if !(left.has(WatchKind::Persistent) && left.has(WatchKind::Recursive)) {
            self.shadowed.remove(path);
        }
    }
}

impl Session {
    /// Sets one child watch that is due. Returns false if there is none.
    pub(super) fn renew_child_watch(&mut self, now: Instant) -> bool {
        let Some(path) = self.link.watches.children.due.pop_first() else { return false };
        // Up to 3.8 it would overwrite a persistent watch that has taken over.
        if !self.link.watches.is_recursive(&path) {
            self.link.watches.children.unwatched_since.remove(&path);
            return true;
        }
        let read = |session: &mut Self, opcode, purpose, watch| {
            session.send(opcode, purpose, now, |out| {
                out.str(&path);
                out.bool(watch);
            })
        };
        read(self, opcode::GET_CHILDREN, Purpose::ChildWatch, true);
        if self.link.watches.children.unwatched_since.contains_key(&path) {
            read(self, opcode::EXISTS, Purpose::ChildrenCheck, false);
            self.link.watches.children.checks.push_back(path);
        }
        true
    }

    /// Makes up the event for a change that fell between the recursive watch and the child watch.
    pub(super) fn handle_children_check(&mut self, code: i32, body: &[u8]) -> Flow {
        let children = &mut self.link.watches.children;
        if let Some(path) = children.checks.pop_front()
            && let Some(since) = children.unwatched_since.remove(&path)
            && code == 0
            && Stat::decode(&mut Reader::new(body))?.pzxid > since
        {
            children.one_shot.remove(&path);
            self.outbox.notify(EventKind::ChildrenChanged, &path, None);
        }
        Ok(())
    }
}
