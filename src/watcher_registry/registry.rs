use std::sync::Arc;

use tokio::sync::watch;

use super::{Report, Update, tables::Tables};
use crate::{
    path,
    watch::{
        EndReason, EventKind, GapCause, SessionEvent, Status, Subscriber, Wake, WatchDropped, WatchKind,
        WatchOwner,
    },
};

/// Routes events to watches and subscribers. No I/O.
pub(crate) struct Registry {
    tables: Tables,
    subscribers: Vec<Subscriber>,
    status: watch::Sender<Status>,
    owner: WatchOwner,
    buffer_limit: usize,
    /// The path for which the last notification made up a children event, or empty; see [`Registry::notify`].
    told_parent: String,
    /// What the server replays for one-shot watches is neither complete nor in order, so persistent ones skip it.
    restoring: bool,
    /// The consumers to wake after the present run of notifications. Dropping a [`Wake`] wakes its consumer.
    wakes: Vec<Wake>,
    /// What the actor has yet to send to the Connection.
    pub reports: Vec<Report>,
}

impl Registry {
    pub fn new(status: watch::Sender<Status>, owner: WatchOwner, buffer_limit: usize) -> Self {
        Self {
            tables: Tables::default(),
            subscribers: Vec::new(),
            status,
            owner,
            buffer_limit,
            told_parent: String::new(),
            restoring: false,
            wakes: Vec::new(),
            reports: Vec::new(),
        }
    }

    pub fn watch_count(&self) -> usize {
        self.tables.count()
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::Register(watcher) => {
                self.told_parent.clear();
                if watcher.adopt(&self.owner) {
                    self.tables.insert(watcher);
                } else {
                    self.review(watcher.server_path().clone());
                }
            }
            Update::Notify(run) => {
                run.iter().for_each(|(kind, path, zxids)| self.notify(kind, path, zxids));
                self.wakes.clear();
            }
            Update::Remove { path, kind } => {
                for kind in WatchKind::ALL.into_iter().filter(|each| kind.is_none_or(|kind| kind == *each)) {
                    self.tables
                        .take(kind, &path)
                        .iter()
                        .for_each(|watcher| drop(watcher.end(EndReason::Removed)));
                }
                if kind.is_some() {
                    self.review(path);
                }
            }
            Update::Rearmed => self.told_parent.clear(),
            Update::Review(path) => self.review(path),
            Update::ListWatches(batch) => {
                self.restoring = true;
                self.reports.push(Report::Snapshot { batch, watches: Box::new(self.tables.snapshot()) });
            }
            // A node that came and went while the link was down leaves nothing for the server to replay.
            Update::Restored => {
                self.restoring = false;
                self.mark_gap(&[WatchKind::Creation, WatchKind::Persistent, WatchKind::Recursive]);
            }
            Update::EndSession(reason, status) => {
                self.status.send_modify(|published| {
                    WatchKind::ALL
                        .into_iter()
                        .for_each(|kind| self.tables.end_kind(kind, reason, &mut self.wakes));
                    *published = *status;
                });
                self.announce_status();
                self.wakes.clear();
            }
            Update::EndPersistent(reason) => self.end(&[WatchKind::Persistent, WatchKind::Recursive], reason),
            Update::Status(status) => self.publish(*status),
            Update::Announce(event) => self.broadcast(&event),
            Update::Subscribe(subscriber) => {
                // Sweeping only when the list would grow keeps the cost of subscribing constant.
                if self.subscribers.len() == self.subscribers.capacity() {
                    self.subscribers.retain(|subscriber| !subscriber.has_ended());
                    self.subscribers.reserve(self.subscribers.len());
                }
                subscriber.announce(&self.status.borrow(), self.buffer_limit);
                self.subscribers.push(subscriber);
            }
            Update::HoldAnswers => {}
            Update::Acknowledge(batch) => self.reports.push(Report::Applied(batch)),
        }
    }

    /// A caller has dropped a watch.
    pub fn remove(&mut self, dropped: &WatchDropped) {
        if self.tables.remove(dropped) {
            self.review(dropped.server_path().clone());
        }
    }

    /// After a panic nobody knows which watch missed an event, so all end.
    pub fn recover(&mut self) {
        self.reports.push(Report::Restarted);
        self.wakes.clear();
        self.end(&WatchKind::ALL, EndReason::Restarted);
        self.broadcast(&SessionEvent::Gap(GapCause::Restarted));
        self.announce_status();
    }

    /// Up to 3.8 a recursive watch silences the children events of its own path. So the parent's event is
    /// derived from the child's, and the server's own, which follows at once if it comes at all, is dropped.
    fn notify(&mut self, kind: EventKind, path: &str, zxids: &[Option<i64>]) {
        let repeated = kind == EventKind::ChildrenChanged && self.told_parent == path;
        self.told_parent.clear();
        if !repeated {
            self.fire(kind, path, zxids);
        }
        if matches!(kind, EventKind::Created | EventKind::Deleted)
            && let Some(parent) = path::parent(path)
        {
            self.fire(EventKind::ChildrenChanged, parent, zxids);
            self.told_parent.push_str(parent);
        }
    }

    /// Gives the event to its watchers, and to the subscribers that want watch events if any watcher heard it.
    fn fire(&mut self, kind: EventKind, path: &str, zxids: &[Option<i64>]) {
        let mut heard = 0;
        self.tables.fire(kind, path, |watcher| {
            if !(self.restoring && watcher.kind().is_persistent()) {
                heard = if watcher.kind().is_persistent() { zxids.len() } else { heard.max(1) };
                let wake = watcher.notify(kind, path, zxids, self.buffer_limit);
                if wake.is_needed() {
                    self.wakes.push(wake);
                }
            }
        });
        if heard == 0 {
            return;
        }
        for subscriber in self.subscribers.iter().filter(|subscriber| subscriber.wants_watch_events()) {
            zxids[..heard].iter().for_each(|zxid| subscriber.notify(kind, path, *zxid, self.buffer_limit));
        }
    }

    /// Reports what callers still hold on `path`.
    fn review(&mut self, path: Arc<str>) {
        let left = self.tables.interest(&path);
        self.reports.push(Report::Interest { path, left });
    }

    fn mark_gap(&self, kinds: &[WatchKind]) {
        let mut watchers = kinds.iter().flat_map(|kind| self.tables.of_kind(*kind)).peekable();
        if watchers.peek().is_some() {
            for subscriber in self.subscribers.iter().filter(|subscriber| subscriber.wants_watch_events()) {
                subscriber.push(SessionEvent::Gap(GapCause::Reconnected), self.buffer_limit);
            }
        }
        watchers.for_each(|watcher| watcher.mark_gap(GapCause::Reconnected, self.buffer_limit));
    }

    fn end(&mut self, kinds: &[WatchKind], reason: EndReason) {
        kinds.iter().for_each(|kind| self.tables.end_kind(*kind, reason, &mut self.wakes));
        self.wakes.clear();
    }

    /// A newer cause alone is no event: a long outage would flood the subscribers.
    fn publish(&mut self, status: Status) {
        let cause = status.cause.clone();
        let before = self.status.send_replace(status);
        if *self.status.borrow() != (Status { cause, ..before }) {
            self.announce_status();
        }
    }

    fn announce_status(&mut self) {
        let status = self.status.borrow().clone();
        self.subscribers.iter().for_each(|subscriber| subscriber.announce(&status, self.buffer_limit));
        self.subscribers.retain(|subscriber| !subscriber.has_ended());
    }

    fn broadcast(&self, event: &SessionEvent) {
        self.subscribers.iter().for_each(|subscriber| subscriber.push(event.clone(), self.buffer_limit));
    }
}
