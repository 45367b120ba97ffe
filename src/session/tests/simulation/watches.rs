//! Checks a watch's events against the changes that it must report.

use actix_zookeeper_testkit::model::{Change, ChangeKind};

use crate::{
    EventKind, Watch, WatchEvent,
    watch::{EndReason, NodeEvent, WatchKind},
};

/// A caller cannot know at which zxid its watch began, or went on after a gap. So this follows every possibility.
pub struct Watched {
    watch: Watch,
    /// The number of the call that set it, and [`Actors::links`](crate::session::tests::actors::Actors::links) then.
    call: usize,
    link: u64,
    /// The changes that it hears, and how many of all changes have been looked through for those.
    heard: Vec<(EventKind, String, i64)>,
    changes_seen: usize,
    /// The places in `heard` at which it may stand, in rising order.
    places: Vec<usize>,
    pub end: Option<Option<EndReason>>,
    /// Its consumer reads only when it must, so its buffer can overflow.
    pub is_slow: bool,
}

impl Watched {
    /// The watch was set at one of the zxids in `starts`.
    pub fn new(watch: Watch, call: usize, link: u64, starts: &[i64], changes: &[Change]) -> Self {
        let (heard, places, is_slow) = (Vec::new(), Vec::new(), fastrand::u8(..4) == 0);
        let mut this = Self { watch, call, link, heard, changes_seen: 0, places, end: None, is_slow };
        this.hear(changes);
        this.places =
            starts.iter().map(|start| this.heard.partition_point(|(.., zxid)| zxid <= start)).collect();
        this.places.dedup();
        this
    }

    pub fn path(&self) -> &str {
        self.watch.path()
    }

    fn hear(&mut self, changes: &[Change]) {
        use EventKind::*;
        for change in &changes[std::mem::replace(&mut self.changes_seen, changes.len())..] {
            let kind = match change.kind {
                ChangeKind::Created => Created,
                ChangeKind::Deleted => Deleted,
                ChangeKind::DataSet => DataChanged,
                ChangeKind::ChildrenChanged => ChildrenChanged,
                ChangeKind::AclSet => continue,
            };
            let is_heard = match (self.watch.kind(), change.path.strip_prefix(self.path())) {
                (WatchKind::Data, Some("")) => matches!(kind, Deleted | DataChanged),
                (WatchKind::Creation, Some("")) => kind == Created,
                (WatchKind::Children, Some("")) => matches!(kind, Deleted | ChildrenChanged),
                (WatchKind::Persistent, Some("")) => true,
                (WatchKind::Recursive, Some(_)) => kind != ChildrenChanged,
                _ => false,
            };
            self.heard.extend(is_heard.then(|| (kind, change.path.clone(), change.zxid)));
        }
    }

    /// Reads the events that have come. `link` is the present one.
    pub fn read(&mut self, changes: &[Change], link: u64) {
        self.hear(changes);
        while let Some(event) = self.watch.next_ready() {
            super::trace(format_args!("the watch of call {}: {event:?}", self.call));
            assert!(self.end.is_none(), "{self} has ended, and got {event:?}");
            match event {
                WatchEvent::Node(event) => self.follow(&event, link),
                WatchEvent::Gap(_) => self.places = (self.places[0]..=self.heard.len()).collect(),
                WatchEvent::Ended(reason) => self.end = Some(Some(reason)),
            }
        }
    }

    fn follow(&mut self, event: &NodeEvent, link: u64) {
        let is_one_shot = !self.watch.kind().is_persistent();
        // On a new link, a server tells a one-shot watch how its node stands, which may be several changes later.
        let may_be_summary = is_one_shot && link != self.link && event.zxid.is_none();
        let matches = |(kind, path, zxid): &(EventKind, String, i64)| {
            *path == event.path
                && (may_be_summary || (*kind == event.kind && event.zxid.is_none_or(|own| own == *zxid)))
        };
        let next = self.places.iter().filter(|place| self.heard.get(**place).is_some_and(matches));
        let next = Vec::from_iter(next.map(|place| place + 1));
        assert!(!next.is_empty(), "{self} got {event:?}");
        (self.places, self.end) = (next, is_one_shot.then_some(None));
    }

    /// Every change up to `zxid` must have been reported, or lie behind a gap or the watch's end.
    pub fn expect_through(&mut self, zxid: i64) {
        let is_past = |place: &usize| self.heard.get(*place).is_none_or(|(.., next)| *next > zxid);
        if self.end.is_none() {
            let first = self.places.iter().position(is_past);
            let first = first.unwrap_or_else(|| panic!("a caller has seen zxid {zxid} before {self} has"));
            self.places.drain(..first);
        }
    }
}

impl std::fmt::Display for Watched {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let awaited = Vec::from_iter(self.places.iter().map(|place| self.heard.get(*place)));
        write!(f, "the {:?} watch of call {}, which awaits one of {awaited:?},", self.watch.kind(), self.call)
    }
}
