use std::sync::Arc;

use crate::{
    session::link::WatchRequest, watch::WatchKind, watcher_registry::Interest, wire::opcode::watcher_type,
};

/// All that the link knows of one path. A path with only a plain data watch needs no entry.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Entry {
    /// The strongest persistent or recursive mode that the server has.
    pub mode: Option<WatchKind>,
    /// Callers hold both a persistent and a recursive watch.
    pub has_both_modes: bool,
    /// Callers hold only one-shot watches, so the server's `mode` must go when those have fired.
    pub serves_one_shots: bool,
    /// A server from 3.9 on still has a recursive watch that a persistent one has replaced.
    pub may_have_old_recursive: bool,
    /// A caller's one-shot child watch has not fired.
    pub has_child_watch: bool,
    /// The child watch must be set again.
    pub needs_child_watch: bool,
    /// The zxid from which the children went unwatched, unless an event has told of a change since.
    pub unwatched_since: Option<i64>,
    /// Calls that set or remove watches, from when they are sent until the registry knows their effect.
    pub calls: u32,
    /// One of those calls may change `mode`.
    pub is_undecided: bool,
    /// The registry must be asked again what callers hold, once those calls are over.
    pub needs_review: bool,
    /// The server may hold too much, and this is what callers still hold.
    pub pending_removal: Option<Interest>,
}

impl Entry {
    /// Returns whether the path has come to have both modes.
    pub fn add_mode(&mut self, kind: WatchKind) -> bool {
        let is_mixed = self.mode.is_some_and(|mode| mode != kind);
        self.mode = self.mode.max(Some(kind));
        self.serves_one_shots = false;
        self.may_have_old_recursive &= kind != WatchKind::Recursive;
        is_mixed && !std::mem::replace(&mut self.has_both_modes, true)
    }

    /// A recursive watch, if that is the mode, has silenced the child watch at `zxid`.
    pub fn note_silenced(&mut self, zxid: i64, is_needed: bool) {
        if is_needed && self.mode == Some(WatchKind::Recursive) {
            self.needs_child_watch = true;
            self.unwatched_since.get_or_insert(zxid);
        }
    }

    pub fn restore(&mut self, kind: WatchKind, zxid: i64) {
        if kind == WatchKind::Children {
            self.has_child_watch = true;
        } else {
            self.add_mode(kind);
            self.note_silenced(zxid, self.has_child_watch);
            // A persistent watch has a gap marker for what it has missed.
            self.needs_child_watch |= self.has_both_modes;
        }
    }

    /// The request that leaves the server with no more than callers need.
    pub fn reduce_to(
        &mut self,
        left: Interest,
        path: &Arc<str>,
        keeps_modes_apart: bool,
    ) -> Option<WatchRequest> {
        let remove = |watcher_type| Some(WatchRequest::Remove { path: path.clone(), watcher_type });
        if left.is_empty() {
            *self = Self::default();
            return remove(watcher_type::ANY);
        }
        self.serves_one_shots =
            self.mode.is_some() && !left.has(WatchKind::Persistent) && !left.has(WatchKind::Recursive);
        match self.mode {
            // A persistent watch takes over, so that those who are left miss nothing.
            Some(WatchKind::Recursive) if !left.has(WatchKind::Recursive) => {
                (self.mode, self.may_have_old_recursive) = (Some(WatchKind::Persistent), true);
                Some(WatchRequest::AddPersistent(path.clone()))
            }
            Some(_) if keeps_modes_apart && std::mem::take(&mut self.may_have_old_recursive) => {
                remove(watcher_type::RECURSIVE)
            }
            None if !left.has(WatchKind::Children) => remove(watcher_type::CHILDREN),
            None if !left.has(WatchKind::Data) && !left.has(WatchKind::Creation) => {
                remove(watcher_type::DATA)
            }
            _ => None,
        }
    }
}
