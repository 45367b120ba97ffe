//! What the Connection and the registry tell each other. Both directions keep their order.

use std::{ops::Range, sync::Arc};

use actix::Message;

use crate::watch::{EndReason, EventKind, SessionEvent, Status, Subscriber, WatchKind, Watcher};

/// Something that happened, in wire order.
pub(crate) enum Update {
    /// The server has set a watch for a caller.
    Register(Watcher),
    Notify(Box<Notifications>),
    /// Ends the watches on a path, of one kind or all. All of them are gone from the server already.
    Remove {
        path: Arc<str>,
        kind: Option<WatchKind>,
    },
    /// The server has set watches that no call asked for, so it may send events that it did not before.
    Rearmed,
    /// Asks for a [`Report::Interest`] on this path.
    Review(Arc<str>),
    /// A new link is about to restore the watches. Asks for a [`Report::Snapshot`], which repeats this batch number.
    ListWatches(u64),
    /// The watches are restored, and the server has replayed what it could of the events that they missed.
    Restored,
    /// Ends every watch and publishes the status, in one step for whoever looks at both.
    EndSession(EndReason, Box<Status>),
    /// Ends the persistent and recursive watches.
    EndPersistent(EndReason),
    /// Publishes the status to the handles and the subscribers.
    Status(Box<Status>),
    /// Tells the subscribers of an event that is not a change of status.
    Announce(Box<SessionEvent>),
    Subscribe(Subscriber),
    /// The registry does nothing with it. It only makes the outbox hold later answers until its batch is applied.
    HoldAnswers,
    /// Ends each batch, and asks for a [`Report::Applied`].
    Acknowledge(u64),
}

/// Notifications that came in a row. Their paths share one allocation.
#[derive(Default)]
pub(crate) struct Notifications {
    paths: String,
    zxids: Vec<Option<i64>>,
    /// What happened where, and its places in `zxids`: one, or more for a node that is set again and again.
    changes: Vec<(EventKind, Range<usize>, Range<usize>)>,
}

impl Notifications {
    pub fn push(&mut self, kind: EventKind, path: &str, zxid: Option<i64>) {
        let (start, place) = (self.paths.len(), self.zxids.len());
        self.zxids.push(zxid);
        match self.changes.last_mut() {
            Some((EventKind::DataChanged, last, places))
                if kind == EventKind::DataChanged && self.paths[last.clone()] == *path =>
            {
                places.end += 1
            }
            _ => {
                self.paths.push_str(path);
                self.changes.push((kind, start..self.paths.len(), place..place + 1));
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (EventKind, &str, &[Option<i64>])> {
        self.changes
            .iter()
            .map(|(kind, path, places)| (*kind, &self.paths[path.clone()], &self.zxids[places.clone()]))
    }
}

/// One batch: the updates from one turn of the Connection.
pub(crate) struct Updates(pub Vec<Update>);

impl Message for Updates {
    type Result = ();
}

/// The kinds of watch that callers hold on a path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Interest(pub [bool; WatchKind::ALL.len()]);

impl Interest {
    pub fn has(self, kind: WatchKind) -> bool {
        self.0[kind as usize]
    }

    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

/// The watched server paths, by kind.
pub(crate) type Snapshot = [Vec<Arc<str>>; WatchKind::ALL.len()];

/// What the registry tells the session.
pub(crate) enum Report {
    /// Every event up to the end of this batch is in its watch's buffer.
    Applied(u64),
    /// A path lost the last watch of some kind, so the server may hold more than is `left`.
    Interest { path: Arc<str>, left: Interest },
    /// The answer to [`Update::ListWatches`].
    Snapshot { batch: u64, watches: Box<Snapshot> },
    /// The registry panicked and has ended every watch.
    Restarted,
}

pub struct Reports(pub(crate) Vec<Report>);

impl Message for Reports {
    type Result = ();
}
