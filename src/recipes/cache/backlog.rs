//! The paths that a cache has yet to read again.
//!
//! It empties the watch while the cache waits for the server, so the watch's buffer does not overflow however long a
//! load takes. A path is noted once however often it is written, so the backlog grows with the tree, not the writes.

use std::{
    collections::HashMap,
    future::poll_fn,
    ops::RangeInclusive,
    pin::pin,
    task::{Context, Poll},
};

use futures_util::StreamExt;

use super::{extent::Extent, key::Key};
use crate::{EventKind, Watch, WatchEvent};

/// What must be done before following can go on.
#[derive(Clone, Copy)]
pub(super) enum Recovery {
    Reload,
    WatchAgain,
}

/// A path to read again, with its latest creation or deletion, or else `DataChanged`.
pub(super) type Change = (String, EventKind);

pub(super) struct Backlog<'a> {
    watch: &'a mut Watch,
    extent: Extent,
    /// Each with its place in line.
    changes: HashMap<String, (u64, EventKind)>,
    next_place: u64,
    /// So many paths are kept without a look at whether they matter.
    allowance: usize,
    left_by_pruning: usize,
    /// All paths that were pruned lie in here.
    pruned: Option<RangeInclusive<Key>>,
    recovery: Option<Recovery>,
}

impl<'a> Backlog<'a> {
    pub fn new(watch: &'a mut Watch, extent: Extent, allowance: usize) -> Self {
        let changes = HashMap::new();
        Self {
            watch,
            extent,
            changes,
            next_place: 0,
            allowance,
            left_by_pruning: 0,
            pruned: None,
            recovery: None,
        }
    }

    /// Takes in events for as long as `work` waits.
    pub async fn collect_during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            let poll = work.as_mut().poll(cx);
            if poll.is_pending() {
                self.collect(cx);
            }
            poll
        })
        .await
    }

    /// Waits until there is something to [`take`](Self::take).
    pub async fn filled(&mut self) {
        poll_fn(|cx| {
            self.collect(cx);
            if self.changes.is_empty() && self.recovery.is_none() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    /// All that the client has heard of by now. A node is created after its parent, and deleted before it.
    pub fn take(&mut self) -> Result<Vec<Change>, Recovery> {
        while self.recovery.is_none()
            && let Some(event) = self.watch.next_ready()
        {
            self.hear(Some(event));
        }
        self.recovery.map_or(Ok(()), Err)?;
        self.left_by_pruning = 0;
        let mut changes: Vec<_> = std::mem::take(&mut self.changes).into_iter().collect();
        changes.sort_unstable_by_key(|(_, (place, _))| *place);
        Ok(changes.into_iter().map(|(path, (_, kind))| (path, kind)).collect())
    }

    /// If it has grown, forgets the nodes that came and went without getting into the mirror.
    ///
    /// A read that was made before this may still bring one of them: see
    /// [`recheck_if_pruned`](Self::recheck_if_pruned).
    pub fn prune(&mut self, is_mirrored: impl Fn(&Key) -> bool) {
        if self.changes.len() < self.allowance.max(2 * self.left_by_pruning) {
            return;
        }
        self.changes.retain(|path, (_, kind)| {
            let deleted = (*kind == EventKind::Deleted).then(|| Key::new(path));
            let Some(key) = deleted.filter(|key| !is_mirrored(key)) else { return true };
            self.pruned = Some(match self.pruned.take().map(RangeInclusive::into_inner) {
                Some((first, last)) => first.min(key.clone())..=last.max(key),
                None => key.clone()..=key,
            });
            false
        });
        self.left_by_pruning = self.changes.len();
    }

    /// Has a node read again that a walk, which reads ahead, may have seen before its deletion was forgotten.
    pub fn recheck_if_pruned(&mut self, key: &Key) {
        if self.pruned.as_ref().is_some_and(|pruned| pruned.contains(key)) {
            self.recheck(key.to_path());
        }
    }

    /// Has a node read again for which no event came.
    pub fn recheck(&mut self, path: String) {
        self.note(path, EventKind::DataChanged);
    }

    fn collect(&mut self, cx: &mut Context<'_>) {
        while self.recovery.is_none()
            && let Poll::Ready(event) = self.watch.poll_next_unpin(cx)
        {
            self.hear(event);
        }
    }

    fn hear(&mut self, event: Option<WatchEvent>) {
        match event {
            Some(WatchEvent::Node(event)) => {
                if event.kind != EventKind::ChildrenChanged && self.extent.levels_below(&event.path).is_some()
                {
                    self.note(event.path, event.kind);
                }
            }
            Some(WatchEvent::Gap(_)) => self.recovery = Some(Recovery::Reload),
            Some(WatchEvent::Ended(_)) | None => self.recovery = Some(Recovery::WatchAgain),
        }
    }

    fn note(&mut self, path: String, kind: EventKind) {
        self.next_place += 1;
        let latest = (self.next_place, kind);
        let noted = self.changes.entry(path).or_insert(latest);
        // New data must not move a node behind the children that were created after it.
        if kind != EventKind::DataChanged {
            *noted = latest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::watch::WatchKind;

    #[test]
    fn it_grows_with_the_tree_and_keeps_parents_before_children() {
        use EventKind::{Created, DataChanged, Deleted};
        let (mut watch, _watcher) = Watch::new(WatchKind::Recursive, "/".into(), 0);
        let mut backlog = Backlog::new(&mut watch, Extent { path: "/".into(), depth: 2 }, 8);
        let story = [("/a/b", DataChanged), ("/a/b", Deleted), ("/a", Deleted), ("/old", Deleted)];
        for (path, kind) in story.into_iter().chain([("/a", Created), ("/a/b", Created)]) {
            backlog.note(path.into(), kind);
        }
        for number in 0..1000 {
            backlog.note("/a".into(), DataChanged);
            backlog.note(format!("/lock/{number}"), Created);
            backlog.note(format!("/lock/{number}"), Deleted);
            backlog.prune(|key| *key == Key::new("/old"));
            assert!(backlog.changes.len() < 8);
        }
        ["/lock/500", "/other"].iter().for_each(|path| backlog.recheck_if_pruned(&Key::new(path)));
        let expected = [("/old", Deleted), ("/a", Created), ("/a/b", Created), ("/lock/500", DataChanged)];
        assert_eq!(backlog.take().ok().unwrap(), expected.map(|(path, kind)| (path.to_owned(), kind)));
    }
}
