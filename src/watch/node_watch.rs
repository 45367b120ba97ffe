use std::{
    fmt,
    pin::Pin,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Context, Poll},
};

use actix::Message;
use futures_util::Stream;

use super::{
    EndReason, EventKind, GapCause, NodeEvent, WatchEvent, WatchKind,
    feed::{Feed, Taken, Wake},
};
use crate::supervision::in_drop;

/// Whom a dropped watch tells. The box keeps the pointer that each watch holds thin.
pub(crate) type WatchOwner = Arc<Box<dyn Fn(WatchDropped) + Send + Sync>>;

/// A [`WatchEvent`] as it waits. The watch's own path is filled in by the consumer, whose thread also frees it.
#[derive(PartialEq)]
enum Buffered {
    Node { kind: EventKind, descendant: Option<Box<str>>, zxid: Option<i64> },
    Gap(GapCause),
    Ended(EndReason),
}

/// The slot of a watcher that the registry does not have.
const NO_SLOT: usize = usize::MAX;

struct Shared {
    feed: Feed<Buffered>,
    server_path: Arc<str>,
    root_length: u32,
    kind: WatchKind,
    /// The place among the watchers of the same path and kind, so that removing one is no search.
    slot: AtomicUsize,
    owner: OnceLock<WatchOwner>,
}

impl Shared {
    fn local<'a>(&self, server_path: &'a str) -> &'a str {
        server_path.get(self.root_length as usize..).filter(|path| !path.is_empty()).unwrap_or("/")
    }
}

/// A stream of the events of one watch. Dropping it removes the watch.
///
/// It never just stops: its last item is a one-shot watch's event or [`WatchEvent::Ended`].
#[must_use = "dropping a watch removes it"]
pub struct Watch(Arc<Shared>, Taken<Buffered>);

impl Watch {
    /// The two ends of a new watch on `server_path`, whose first `root_length` bytes are a chroot.
    pub(crate) fn new(kind: WatchKind, server_path: Arc<str>, root_length: usize) -> (Self, Watcher) {
        let shared = Arc::new(Shared {
            feed: Feed::new(),
            server_path,
            root_length: root_length.try_into().unwrap_or(u32::MAX),
            kind,
            slot: AtomicUsize::new(NO_SLOT),
            owner: OnceLock::new(),
        });
        (Self(shared.clone(), Taken::NONE), Watcher(shared))
    }

    /// The watched path.
    pub fn path(&self) -> &str {
        self.0.local(&self.0.server_path)
    }

    /// What it listens for.
    pub fn kind(&self) -> WatchKind {
        self.0.kind
    }

    /// The next item, if it is there already. An event is here before any reply that shows its change.
    pub fn next_ready(&mut self) -> Option<WatchEvent> {
        self.0.feed.try_next(&mut self.1).map(|item| self.unpack(item))
    }

    #[inline]
    fn unpack(&self, item: Buffered) -> WatchEvent {
        match item {
            Buffered::Node { kind, descendant, zxid } => {
                let path = descendant.map_or_else(|| self.path().to_owned(), String::from);
                WatchEvent::Node(NodeEvent { kind, path, zxid })
            }
            Buffered::Gap(cause) => WatchEvent::Gap(cause),
            Buffered::Ended(reason) => WatchEvent::Ended(reason),
        }
    }
}

impl Stream for Watch {
    type Item = WatchEvent;

    #[inline]
    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<WatchEvent>> {
        let watch = self.get_mut();
        watch.0.feed.poll_next(&mut watch.1, cx).map(|item| item.map(|item| watch.unpack(item)))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if self.0.feed.abandon()
            && let Some(owner) = self.0.owner.get()
        {
            owner(WatchDropped(self.0.clone()));
        }
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("path", &self.path()).field("kind", &self.kind()).finish()
    }
}

/// The registry's end of a [`Watch`].
pub struct Watcher(Arc<Shared>);

impl Watcher {
    pub(crate) fn kind(&self) -> WatchKind {
        self.0.kind
    }

    pub(crate) fn server_path(&self) -> &Arc<str> {
        &self.0.server_path
    }

    /// Returns false if the watch was dropped before `owner` could be told.
    pub(crate) fn adopt(&self, owner: &WatchOwner) -> bool {
        self.0.owner.get_or_init(|| owner.clone());
        !self.0.feed.has_ended()
    }

    pub(crate) fn set_slot(&self, slot: usize) {
        self.0.slot.store(slot, Ordering::Relaxed);
    }

    /// Tells of one event for each of `zxids`, or a one-shot watch of the first.
    pub(crate) fn notify(
        &self,
        kind: EventKind,
        server_path: &str,
        zxids: &[Option<i64>],
        limit: usize,
    ) -> Wake {
        let descendant = (server_path.len() > self.0.server_path.len()).then(|| self.0.local(server_path));
        let event = |zxid| Buffered::Node { kind, descendant: descendant.map(Box::from), zxid };
        match self.kind().is_persistent() {
            true => self.push(zxids.iter().copied().map(event), limit),
            false => self.0.feed.end(event(zxids.first().copied().flatten())),
        }
    }

    pub(crate) fn mark_gap(&self, cause: GapCause, limit: usize) {
        self.push([Buffered::Gap(cause)], limit);
    }

    pub(crate) fn end(&self, reason: EndReason) -> Wake {
        self.0.feed.end(Buffered::Ended(reason))
    }

    #[inline]
    fn push(&self, events: impl IntoIterator<Item = Buffered>, limit: usize) -> Wake {
        self.0.feed.push(events, limit, Buffered::Gap(GapCause::Overflow))
    }
}

// However the registry loses a watcher, its consumer is told.
impl Drop for Watcher {
    fn drop(&mut self) {
        self.set_slot(NO_SLOT);
        let reason = if std::thread::panicking() { EndReason::Restarted } else { EndReason::Closed };
        in_drop(|| drop(self.end(reason)));
    }
}

/// A [`Watch`] was dropped while it was still set.
pub(crate) struct WatchDropped(Arc<Shared>);

impl WatchDropped {
    pub fn kind(&self) -> WatchKind {
        self.0.kind
    }

    pub fn server_path(&self) -> &Arc<str> {
        &self.0.server_path
    }

    /// Its watcher's place in the registry, unless that has fired or ended in the meantime.
    pub fn slot(&self) -> Option<usize> {
        Some(self.0.slot.load(Ordering::Relaxed)).filter(|slot| *slot != NO_SLOT)
    }
}

impl Message for WatchDropped {
    type Result = ();
}
