use std::{collections::HashMap, sync::Arc};

use foldhash::fast::FixedState;
use smallvec::SmallVec;

use super::{Interest, Snapshot};
use crate::{
    path,
    watch::{EndReason, EventKind, Wake, WatchDropped, WatchKind, Watcher},
};

/// Its order decides whose consumer is woken first, so it is the same in every run.
type Table = HashMap<Arc<str>, SmallVec<[Watcher; 1]>, FixedState>;

/// The watchers by kind and server path.
#[derive(Default)]
pub(super) struct Tables {
    by_kind: [Table; WatchKind::ALL.len()],
    count: usize,
}

impl Tables {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn insert(&mut self, watcher: Watcher) {
        let watchers =
            self.by_kind[watcher.kind() as usize].entry(watcher.server_path().clone()).or_default();
        watcher.set_slot(watchers.len());
        watchers.push(watcher);
        self.count += 1;
    }

    /// Returns whether it was the last of its kind on its path.
    pub fn remove(&mut self, dropped: &WatchDropped) -> bool {
        let Some(watchers) = self.by_kind[dropped.kind() as usize].get_mut(dropped.server_path()) else {
            return false;
        };
        let Some(slot) = dropped.slot() else { return false };
        watchers.swap_remove(slot);
        self.count -= 1;
        if let Some(moved) = watchers.get(slot) {
            moved.set_slot(slot);
        }
        watchers.is_empty() && self.take(dropped.kind(), dropped.server_path()).is_empty()
    }

    pub fn take(&mut self, kind: WatchKind, path: &str) -> SmallVec<[Watcher; 1]> {
        let table = &mut self.by_kind[kind as usize];
        if table.is_empty() {
            return SmallVec::new();
        }
        let watchers = table.remove(path).unwrap_or_default();
        if table.capacity() > 1024 && table.len() < table.capacity() / 8 {
            table.shrink_to(table.len() * 2);
        }
        self.count -= watchers.len();
        watchers
    }

    pub fn end_kind(&mut self, kind: WatchKind, reason: EndReason, wakes: &mut Vec<Wake>) {
        let table = std::mem::take(&mut self.by_kind[kind as usize]);
        self.count = self.by_kind.iter().flat_map(Table::values).map(SmallVec::len).sum();
        wakes.extend(table.values().flatten().map(|watcher| watcher.end(reason)).filter(Wake::is_needed));
    }

    /// Calls `deliver` for each watcher that hears the event, and uses up the one-shot ones.
    pub fn fire(&mut self, event: EventKind, path: &str, mut deliver: impl FnMut(&Watcher)) {
        for kind in WatchKind::ALL.into_iter().filter(|kind| kind.hears(event)) {
            let table = &self.by_kind[kind as usize];
            match kind {
                _ if table.is_empty() => {}
                WatchKind::Recursive => std::iter::successors(Some(path), |path| path::parent(path))
                    .filter_map(|path| table.get(path))
                    .flatten()
                    .for_each(&mut deliver),
                WatchKind::Persistent => table.get(path).into_iter().flatten().for_each(&mut deliver),
                _ => self.take(kind, path).iter().for_each(&mut deliver),
            }
        }
    }

    pub fn of_kind(&self, kind: WatchKind) -> impl Iterator<Item = &Watcher> {
        self.by_kind[kind as usize].values().flatten()
    }

    pub fn interest(&self, path: &str) -> Interest {
        Interest(self.by_kind.each_ref().map(|table| table.contains_key(path)))
    }

    /// Sorted, since a server sets the watches of neighbouring paths much faster than scattered ones.
    pub fn snapshot(&self) -> Snapshot {
        self.by_kind.each_ref().map(|table| {
            let mut paths: Vec<_> = table.keys().cloned().collect();
            paths.sort_unstable();
            paths
        })
    }
}
