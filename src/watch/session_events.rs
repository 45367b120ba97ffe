use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use actix::Message;
use futures_util::Stream;

use super::{
    EventKind, GapCause, NodeEvent, SessionState, Status,
    feed::{Feed, Taken},
};
use crate::{ensemble::CONFIG_PATH, path, supervision::in_drop};

/// An item of [`SessionEvents`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionEvent {
    /// The state or the server changed. The first item is the status at the time of subscribing.
    State(Status),
    /// SASL has authenticated a new link.
    Authenticated,
    /// The ensemble is behind a transaction that this client has seen: its data was wiped or restored.
    /// Reads go back in time, and fencing tokens start afresh.
    DataReset,
    /// A watch of this client fired. Only for a subscription that asked for watch events.
    Node(NodeEvent),
    /// Events may be missing here.
    Gap(GapCause),
}

impl Message for SessionEvent {
    type Result = ();
}

/// A stream of a session's state changes. Its last item is a final [`Status`].
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct SessionEvents(Arc<Feed<SessionEvent>>, Taken<SessionEvent>);

impl SessionEvents {
    /// The two ends of a subscription that is pinned to `generation`, and gets the watch events below `root`.
    pub(crate) fn new(generation: Option<u64>, root: Option<String>) -> (Self, Subscriber) {
        let feed = Arc::new(Feed::new());
        (Self(feed.clone(), Taken::NONE), Subscriber { feed, generation, root })
    }

    /// The next item, if it is there already.
    pub fn next_ready(&mut self) -> Option<SessionEvent> {
        self.0.try_next(&mut self.1)
    }
}

impl Stream for SessionEvents {
    type Item = SessionEvent;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<SessionEvent>> {
        let Self(feed, taken) = self.get_mut();
        feed.poll_next(taken, cx)
    }
}

impl Drop for SessionEvents {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

/// The registry's end of [`SessionEvents`].
pub struct Subscriber {
    feed: Arc<Feed<SessionEvent>>,
    generation: Option<u64>,
    root: Option<String>,
}

impl Subscriber {
    pub(crate) fn has_ended(&self) -> bool {
        self.feed.has_ended()
    }

    pub(crate) fn wants_watch_events(&self) -> bool {
        self.root.is_some()
    }

    pub(crate) fn push(&self, event: SessionEvent, limit: usize) {
        self.feed.push([event], limit, SessionEvent::Gap(GapCause::Overflow));
    }

    pub(crate) fn announce(&self, status: &Status, limit: usize) {
        match status.seen_from(self.generation) {
            status if status.is_final => drop(self.feed.end(SessionEvent::State(status))),
            status => self.push(SessionEvent::State(status), limit),
        }
    }

    pub(crate) fn notify(&self, kind: EventKind, server_path: &str, zxid: Option<i64>, limit: usize) {
        let Some(root) = &self.root else { return };
        let local =
            if server_path == CONFIG_PATH { Some(server_path) } else { path::strip_root(server_path, root) };
        if let Some(path) = local {
            self.push(SessionEvent::Node(NodeEvent { kind, path: path.to_owned(), zxid }), limit);
        }
    }
}

// The client's arbiter can be stopped from outside.
impl Drop for Subscriber {
    fn drop(&mut self) {
        let closed = Status { state: SessionState::Closed, is_final: true, ..Status::default() };
        in_drop(|| drop(self.feed.end(SessionEvent::State(closed))));
    }
}
