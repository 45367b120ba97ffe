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
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{Cache, CachedNode};
use crate::{
    Error,
    telemetry::{Level, Tally},
};

/// Whether a [`Cache`] is following the server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CacheState {
    /// It lacks only the changes that are on their way to it.
    Current,
    /// It may lack changes: no server with a quorum is answering, the server fails its reads, or it is reading
    /// its nodes again.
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

/// A cache's state and those who listen to it. Its lock is never held for long, unlike the mirror's.
#[derive(Clone)]
pub(super) struct Subscribers(Arc<Mutex<Audience>>);

struct Audience {
    state: CacheState,
    subscribers: Vec<Subscriber>,
    buffer_limit: usize,
    tally: Tally,
}

impl Subscribers {
    pub fn new(buffer_limit: usize, tally: Tally) -> Self {
        tally.set(Level::CachesStale, 1);
        Self(Arc::new(Mutex::new(Audience {
            state: CacheState::Stale,
            subscribers: Vec::new(),
            buffer_limit,
            tally,
        })))
    }

    pub fn state(&self) -> CacheState {
        self.0.lock().state.clone()
    }

    pub fn set_state(&self, state: CacheState) {
        let mut audience = self.0.lock();
        if audience.state != state && !audience.is_stopped() {
            let level = match state {
                CacheState::Current => Level::CachesCurrent,
                CacheState::Stale => Level::CachesStale,
                CacheState::Stopped(_) => Level::CachesStopped,
            };
            audience.tally.set(level, 1);
            audience.state = state.clone();
            audience.tell(|| CacheEvent::State(state));
        }
        if audience.is_stopped() {
            audience.subscribers.clear();
        }
    }

    pub fn add(&self, cache: Cache, is_view: bool) -> CacheEvents {
        let (mut subscriber, events) = Subscriber::new(cache, is_view);
        let mut audience = self.0.lock();
        subscriber.tell(CacheEvent::State(audience.state.clone()), audience.buffer_limit);
        audience.subscribers.retain(Subscriber::is_listening);
        if !audience.is_stopped() {
            audience.subscribers.push(subscriber);
        }
        events
    }

    /// Sends an event, which is only built if someone listens.
    pub fn tell(&self, event: impl FnOnce() -> CacheEvent) {
        self.0.lock().tell(event);
    }

    /// Has the views read the cache again, after a change that has no event.
    pub fn wake_views(&self) {
        let Audience { subscribers, buffer_limit, .. } = &mut *self.0.lock();
        let views = subscribers.iter_mut().filter(|subscriber| subscriber.is_view);
        views.for_each(|view| view.tell(CacheEvent::Gap, *buffer_limit));
    }
}

impl Audience {
    fn is_stopped(&self) -> bool {
        matches!(self.state, CacheState::Stopped(_))
    }

    fn tell(&mut self, event: impl FnOnce() -> CacheEvent) {
        self.subscribers.retain(Subscriber::is_listening);
        if let Some((last, others)) = self.subscribers.split_last_mut() {
            let event = event();
            others.iter_mut().for_each(|subscriber| subscriber.tell(event.clone(), self.buffer_limit));
            last.tell(event, self.buffer_limit);
        }
    }
}

/// The cache's end of [`CacheEvents`].
struct Subscriber {
    events: mpsc::UnboundedSender<CacheEvent>,
    buffered: Arc<AtomicUsize>,
    ends_in_gap: bool,
    /// It comes from [`Cache::wake_ups`].
    is_view: bool,
}

impl Subscriber {
    fn new(cache: Cache, is_view: bool) -> (Self, CacheEvents) {
        let (sender, events) = mpsc::unbounded_channel();
        let buffered = Arc::<AtomicUsize>::default();
        let subscriber = Self { events: sender, buffered: buffered.clone(), ends_in_gap: false, is_view };
        (subscriber, CacheEvents { events, buffered, _cache: cache })
    }

    fn is_listening(&self) -> bool {
        !self.events.is_closed()
    }

    fn tell(&mut self, event: CacheEvent, limit: usize) {
        let is_last = matches!(event, CacheEvent::State(CacheState::Stopped(_)));
        let is_full = !is_last && self.buffered.load(Ordering::SeqCst) >= limit;
        if !(std::mem::replace(&mut self.ends_in_gap, is_full) && is_full) {
            let event = if is_full { CacheEvent::Gap } else { event };
            self.buffered.fetch_add(event.weight(), Ordering::SeqCst);
            let _ = self.events.send(event);
        }
    }
}
