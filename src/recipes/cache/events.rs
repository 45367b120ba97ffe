//! What a cache tells its subscribers.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll, ready},
};

use futures_util::Stream;
use tokio::sync::mpsc;

use super::{Cache, CachedNode};
use crate::Error;

/// Whether a [`Cache`] is following the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheState {
    /// It lacks only the changes that are on their way to it.
    Current,
    /// It may lack changes: no server with a quorum is answering, or it is reading its nodes again.
    Stale,
    /// It will not change again, for this reason. Its nodes can still be read.
    Stopped(Error),
}

/// An item of [`CacheEvents`]. The cache shows a change before its event is sent.
///
/// Changes of one node that follow each other closely may come as one. A node is created after its parent and
/// deleted before it, and one that was replaced is deleted and created.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheEvent {
    /// A node has come.
    Created(CachedNode),
    /// A node's data was set.
    Changed {
        /// The node as it was.
        old: CachedNode,
        /// The node as it is.
        new: CachedNode,
    },
    /// A node has gone, and this is how it last was.
    Deleted(CachedNode),
    /// A node cannot be read, and is left out with all below it.
    Unreadable(Error),
    /// The state has changed. [`CacheState::Stopped`] is the last item.
    State(CacheState),
    /// The consumer fell too far behind, and events are missing here. The cache itself is right: read it again.
    Gap,
}

impl actix::Message for CacheEvent {
    type Result = ();
}

impl CacheEvent {
    /// How many places of a buffer it takes.
    fn weight(&self) -> usize {
        let bytes = match self {
            Self::Created(node) | Self::Deleted(node) => node.data.len(),
            Self::Changed { old, new } => old.data.len() + new.data.len(),
            Self::Gap => return 0,
            Self::Unreadable(_) | Self::State(_) => 0,
        };
        1 + bytes / 1024
    }
}

/// A stream of the changes of a [`Cache`], which it keeps running.
///
/// It buffers `limits.watch_buffer` events, where each KiB of data counts as one more.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct CacheEvents {
    events: mpsc::UnboundedReceiver<CacheEvent>,
    buffered: Arc<AtomicUsize>,
    _cache: Cache,
}

impl Stream for CacheEvents {
    type Item = CacheEvent;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<CacheEvent>> {
        let event = ready!(self.events.poll_recv(cx));
        self.buffered.fetch_sub(event.as_ref().map_or(0, CacheEvent::weight), Ordering::SeqCst);
        Poll::Ready(event)
    }
}

/// The cache's end of [`CacheEvents`].
pub(super) struct Subscriber {
    events: mpsc::UnboundedSender<CacheEvent>,
    buffered: Arc<AtomicUsize>,
    ends_in_gap: bool,
}

impl Subscriber {
    pub fn new(cache: Cache) -> (Self, CacheEvents) {
        let (sender, events) = mpsc::unbounded_channel();
        let buffered = Arc::<AtomicUsize>::default();
        let subscriber = Self { events: sender, buffered: buffered.clone(), ends_in_gap: false };
        (subscriber, CacheEvents { events, buffered, _cache: cache })
    }

    pub fn is_listening(&self) -> bool {
        !self.events.is_closed()
    }

    pub fn tell(&mut self, event: CacheEvent, limit: usize) {
        let is_last = matches!(event, CacheEvent::State(CacheState::Stopped(_)));
        let is_full = !is_last && self.buffered.load(Ordering::SeqCst) >= limit;
        if !(std::mem::replace(&mut self.ends_in_gap, is_full) && is_full) {
            let event = if is_full { CacheEvent::Gap } else { event };
            self.buffered.fetch_add(event.weight(), Ordering::SeqCst);
            let _ = self.events.send(event);
        }
    }
}
