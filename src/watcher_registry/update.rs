//! What the Connection and the registry tell each other. Both directions keep their order.

use std::{ops::Range, sync::Arc};

use actix::Message;

use crate::watch::{EndReason, EventKind, SessionEvent, Status, Subscriber, WatchKind, Watcher};

/// Something that happened, in wire order.
pub(crate) enum Update {
    Register(Watcher),
    Notify(Box<Notifications>),
    /// Ends the watches on a path, of one kind or all.
    Remove {
        path: Arc<str>,
        kind: Option<WatchKind>,
    },
    /// The server has set watches that no call asked for, so it may send events that it did not before.
    Rearmed,
    /// Asks for a [`Report::Vacated`] again.
    Review(Arc<str>),
    /// Asks for a [`Report::Snapshot`] for the link with this number.
    Restore(u64),
    /// The server has replayed what it could.
    Restored,
    EndAll(EndReason),
    EndStanding(EndReason),
    Status(Box<Status>),
    Announce(Box<SessionEvent>),
    Subscribe(Subscriber),
    /// Does nothing, but replies wait for it.
    Barrier,
    /// Ends each batch, and asks for a [`Report::Applied`].
    Acknowledge(u64),
}

/// Notifications that came in a row. Their paths share one allocation.
#[derive(Default)]
pub(crate) struct Notifications {
    paths: String,
    events: Vec<(EventKind, Range<usize>, Option<i64>)>,
}

impl Notifications {
    pub fn push(&mut self, kind: EventKind, path: &str, zxid: Option<i64>) {
        let start = self.paths.len();
        self.paths.push_str(path);
        self.events.push((kind, start..self.paths.len(), zxid));
    }

    pub fn iter(&self) -> impl Iterator<Item = (EventKind, &str, Option<i64>)> {
        self.events.iter().map(|(kind, path, zxid)| (*kind, &self.paths[path.clone()], *zxid))
    }
}

pub(crate) struct Batch(pub Vec<Update>);

impl Message for Batch {
    type Result = ();
}

/// The kinds of watch that a path has.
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

pub(crate) enum Report {
    /// Every event up to the end of this batch is in its watch's buffer.
    Applied(u64),
    /// A path lost the last watch of some kind, so the server may hold more than is `left`.
    Vacated {
        path: Arc<str>,
        left: Interest,
    },
    Snapshot {
        link: u64,
        watches: Box<Snapshot>,
    },
    /// The registry panicked and has ended every watch.
    Restarted,
}

pub(crate) struct Reports(pub Vec<Report>);

impl Message for Reports {
    type Result = ();
}
