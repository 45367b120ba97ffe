//! The changes of a followed tree that have not been dealt with.

use std::{
    collections::HashMap,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::StreamExt;
use tokio::time::Instant;

use super::Rules;
use crate::{
    Watch, WatchEvent, path,
    tree::{end::End, system::refuse_system_path, walk::Filter, walk_order},
    watch::EventKind,
};

/// The memory that paths may take. Beyond it they are forgotten, and the whole tree is compared.
const MOST_BYTES: usize = 128 << 20;
/// What a path counts for, beside its length.
const PATH_OVERHEAD: usize = 80;

pub(super) struct Backlog {
    end: End,
    excluded: Option<Filter>,
    watch: Option<Watch>,
    /// Each changed node, with whether only its data was set.
    paths: HashMap<Box<str>, bool>,
    bytes: usize,
    /// Why changes may be missing from `paths`.
    gap: Option<&'static str>,
    /// When the oldest change came that waits, and the oldest that is being written.
    waiting_since: Option<Instant>,
    taken_since: Option<Instant>,
}

/// Changed nodes, in the order of a walk.
#[derive(Default)]
pub(super) struct Batch {
    /// Those whose data was set, and nothing else.
    pub set: Vec<String>,
    pub others: Vec<String>,
}

impl Backlog {
    pub fn new(end: &End, rules: &Rules) -> Self {
        Self {
            end: end.clone(),
            excluded: rules.excluded.clone(),
            watch: None,
            paths: HashMap::new(),
            bytes: 0,
            gap: None,
            waiting_since: None,
            taken_since: None,
        }
    }

    pub fn has_watch(&self) -> bool {
        self.watch.is_some()
    }

    pub fn listen(&mut self, watch: Watch) {
        self.watch = Some(watch);
    }

    /// Takes in the events that have come, and is ready if there is work.
    pub fn poll_work(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(Poll::Ready(Some(event))) = self.watch.as_mut().map(|watch| watch.poll_next_unpin(cx))
        {
            self.hear(event);
        }
        if self.has_work() { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Whether anything has changed, up to the latest reply that the client got.
    pub fn has_work(&mut self) -> bool {
        while let Some(event) = self.watch.as_mut().and_then(Watch::next_ready) {
            self.hear(event);
        }
        self.gap.is_some() || !self.paths.is_empty()
    }

    pub fn gap(&self) -> Option<&'static str> {
        self.gap
    }

    pub fn note_gap(&mut self, cause: &'static str) {
        self.gap.get_or_insert(cause);
        self.waiting_since.get_or_insert_with(Instant::now);
        (self.paths, self.bytes) = (HashMap::new(), 0);
    }

    /// Hands out all that waits. It counts towards the lag until [`note_written`](Self::note_written).
    pub fn take(&mut self) -> Batch {
        self.has_work();
        self.taken_since = self.taken_since.or(std::mem::take(&mut self.waiting_since));
        (self.gap, self.bytes) = (None, 0);
        let mut batch = Batch::default();
        for (path, is_set) in std::mem::take(&mut self.paths) {
            if is_set { &mut batch.set } else { &mut batch.others }.push(path.into());
        }
        batch.sort();
        batch
    }

    /// Takes back a batch that was not written in full.
    pub fn put_back(&mut self, batch: Batch) {
        batch.set.into_iter().chain(batch.others).for_each(|path| self.add(path, false));
    }

    pub fn note_written(&mut self) {
        self.taken_since = None;
    }

    /// The age of the oldest change that has not been written. Without a connection, changes may be going unheard.
    pub fn lag(&mut self) -> Duration {
        if !self.end.zk.status().state.is_connected() {
            self.waiting_since.get_or_insert_with(Instant::now);
        }
        self.taken_since.or(self.waiting_since).map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn hear(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Node(event) => {
                let is_system =
                    self.end.path == "/" && refuse_system_path(&self.end.zk, &event.path).is_err();
                if let Some(path) = path::strip_root(&event.path, &self.end.path)
                    && !is_system
                    && !Rules::excludes(self.excluded.as_ref(), path)
                {
                    self.add(path.to_owned(), event.kind == EventKind::DataChanged);
                }
            }
            WatchEvent::Gap(_) => self.note_gap("events of the source may have been missed"),
            WatchEvent::Ended(_) => {
                self.watch = None;
                self.note_gap("the watch on the source has ended");
            }
        }
    }

    fn add(&mut self, path: String, is_set: bool) {
        self.waiting_since.get_or_insert_with(Instant::now);
        if self.gap.is_some() {
            return;
        }
        let (bytes, known) = (path.len() + PATH_OVERHEAD, self.paths.len());
        *self.paths.entry(path.into()).or_insert(true) &= is_set;
        self.bytes += bytes * (self.paths.len() - known);
        if self.bytes > MOST_BYTES {
            self.note_gap("too many nodes have changed to remember them");
        }
    }
}

impl Batch {
    pub fn sort(&mut self) {
        for paths in [&mut self.set, &mut self.others] {
            paths.sort_unstable_by(|one, other| walk_order(one, other));
        }
    }

    /// Makes all of them `others`.
    pub fn into_paths(mut self) -> Vec<String> {
        self.others.append(&mut self.set);
        self.sort();
        self.others
    }
}
