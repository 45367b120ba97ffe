use actix::Message;

/// What happened to a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EventKind {
    /// It was created.
    Created,
    /// It was deleted.
    Deleted,
    /// Its data was set.
    DataChanged,
    /// One of its children was created or deleted.
    ChildrenChanged,
}

impl EventKind {
    pub(crate) fn from_wire(number: i32) -> Option<Self> {
        match number {
            1 => Some(Self::Created),
            2 => Some(Self::Deleted),
            3 => Some(Self::DataChanged),
            4 => Some(Self::ChildrenChanged),
            _ => None,
        }
    }
}

/// A change of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeEvent {
    /// What happened.
    pub kind: EventKind,
    /// The node, as the handle that set the watch names it.
    pub path: String,
    /// The transaction that did it. Servers say so from 3.9 on, and not for a change found on reconnecting.
    pub zxid: Option<i64>,
}

/// Why events may be missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GapCause {
    /// The link was down, and the server does not replay what happened meanwhile.
    Reconnected,
    /// The consumer fell more than `limits.watch_buffer` events behind.
    Overflow,
    /// The Watcher registry restarted after a panic.
    Restarted,
}

/// Why a watch will see no more events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EndReason {
    /// The session that held it has expired.
    #[error("the session has expired")]
    SessionExpired,
    /// The server refused the client's credentials.
    #[error("authentication failed")]
    AuthFailed,
    /// The client was closed or dropped.
    #[error("the client is closed")]
    Closed,
    /// [`RemoveWatches`](crate::messages::RemoveWatches) removed it.
    #[error("the watch was removed")]
    Removed,
    /// The session moved to a server that cannot hold this kind of watch.
    #[error("the server does not support this kind of watch")]
    Unsupported,
    /// An actor restarted after a panic. The session lives: set the watch again.
    #[error("an actor of the client restarted")]
    Restarted,
}

/// An item of a [`Watch`](super::Watch).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WatchEvent {
    /// A node changed. It is the last item of a one-shot watch.
    Node(NodeEvent),
    /// Events may be missing here, so read again. The watch goes on.
    Gap(GapCause),
    /// The watch has ended. It is the last item.
    Ended(EndReason),
}

impl Message for WatchEvent {
    type Result = ();
}

/// What a watch listens for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WatchKind {
    /// Once: the node is set or deleted.
    Data,
    /// Once: the node, which is absent, is created.
    Creation,
    /// Once: a child comes or goes, or the node is deleted.
    Children,
    /// Every event of the node.
    Persistent,
    /// Every creation, change and deletion of the node and all below it.
    Recursive,
}

impl WatchKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Data, Self::Creation, Self::Children, Self::Persistent, Self::Recursive];

    /// Whether it stays after an event.
    pub(crate) fn is_persistent(self) -> bool {
        matches!(self, Self::Persistent | Self::Recursive)
    }

    pub(crate) fn hears(self, event: EventKind) -> bool {
        match self {
            Self::Data | Self::Creation | Self::Recursive => event != EventKind::ChildrenChanged,
            Self::Children => matches!(event, EventKind::ChildrenChanged | EventKind::Deleted),
            Self::Persistent => true,
        }
    }
}
