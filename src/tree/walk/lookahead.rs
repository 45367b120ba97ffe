//! The nodes that a walk knows of and has not yet returned, in the order of the walk. No I/O.
//!
//! Reads are planned for whatever lies within a budget of the front. When a listing pushes nodes beyond it, they keep
//! what they have and the new ones are read first, so a deep tree is read in bulk as well as a wide one.

use slab::Slab;

use super::{
    Entry, Filter, Options,
    pacer::BUDGET,
    visit::{Answer, Read, Visit},
};
use crate::{ErrorKind, Result, path, tree::system::SYSTEM_ROOT};

/// Up to this many nodes in a burst are listed before their stats show whether they have children. That saves a
/// narrow level half of its round trips, which cost more than the listings of its leaves.
const EARLY_LISTINGS: usize = 1024;

pub(super) struct Lookahead {
    options: Options,
    excluded: Option<Filter>,
    links: Slab<Link>,
    front: Option<usize>,
    /// The bytes of the answers that the visits hold.
    held: usize,
    /// The depth of the latest node if it failed, so that what lies below it is left out.
    failed_at: Option<usize>,
}

struct Link {
    item: Item,
    next: Option<usize>,
}

enum Item {
    Node(Visit),
    /// Siblings that have no visit yet, the last first.
    Names {
        parent: String,
        depth: usize,
        names: Vec<String>,
    },
}

/// How large a burst may be.
pub(super) struct Allowance {
    pub reads: usize,
    /// How many nodes from the front it may go.
    pub nodes: usize,
    /// How many of the reads may be of ACLs.
    pub acls: usize,
    /// The bytes that an answer of unknown size is taken to have.
    pub expected: usize,
}

/// The reads to send together.
#[derive(Default)]
pub(super) struct Burst {
    pub reads: Vec<(usize, Read)>,
    /// How many nodes were looked at.
    pub scanned: usize,
    /// Whether known nodes were left for a later burst.
    pub is_partial: bool,
}

impl Lookahead {
    pub fn new(start: String, options: Options, excluded: Option<Filter>) -> Self {
        Self {
            excluded,
            ..Self::starting_with(Some(Item::Node(Visit::new(start, 0, true, options))), options)
        }
    }

    /// For a walk of these nodes alone.
    pub fn of_paths(mut paths: Vec<String>, options: Options) -> Self {
        paths.reverse();
        paths.iter_mut().for_each(|path| _ = path.remove(0));
        let has_any = !paths.is_empty();
        Self::starting_with(
            has_any.then(|| Item::Names { parent: "/".into(), depth: 1, names: paths }),
            options,
        )
    }

    fn starting_with(item: Option<Item>, options: Options) -> Self {
        let mut links = Slab::new();
        let front = item.map(|item| links.insert(Link { item, next: None }));
        Self { options, excluded: None, links, front, held: 0, failed_at: None }
    }

    pub fn is_finished(&self) -> bool {
        self.front.is_none()
    }

    /// Whether [`pop`](Self::pop) would get on.
    pub fn is_ready(&self) -> bool {
        self.front.and_then(|front| self.visit(front)).is_some_and(Visit::is_settled)
    }

    /// The path of a node that a [`Burst`] names.
    pub fn path(&self, key: usize) -> &str {
        self.visit(key).map_or("", Visit::path)
    }

    /// Removes the front node, which must be [ready](Self::is_ready). `None` if it is not to be shown.
    pub fn pop(&mut self) -> Option<Result<Entry>> {
        let front = self.front?;
        self.add_children(front);
        let Link { item: Item::Node(visit), next } = self.links.remove(front) else { return None };
        self.front = next;
        self.held -= visit.held();
        let depth = visit.depth();
        if self.failed_at.is_some_and(|failed_at| depth > failed_at) {
            return None;
        }
        let result = visit.into_result();
        self.failed_at = result.is_err().then_some(depth);
        match result.as_ref().map_err(|error| error.kind()) {
            Err(ErrorKind::NoNode) if depth > 0 => return None,
            Ok(_) | Err(ErrorKind::NoAuth | ErrorKind::ReplyTooLarge { .. }) => {}
            Err(_) => self.front = None,
        }
        Some(result)
    }

    pub fn hear(&mut self, key: usize, read: Read, answer: Result<Answer>) {
        let options = self.options;
        self.change(key, |visit| visit.hear(read, answer, options));
    }

    pub fn note_unanswered(&mut self, key: usize, read: Read) {
        self.change(key, |visit| visit.note_unanswered(read));
    }

    /// Makes every read that was sent due again.
    pub fn cancel_all(&mut self) {
        for (_, link) in &mut self.links {
            if let Item::Node(visit) = &mut link.item {
                [Read::Data, Read::Acl, Read::Children]
                    .into_iter()
                    .for_each(|read| visit.note_unanswered(read));
            }
        }
    }

    /// Chooses the reads to send now. They take at most half of the budget, so that two bursts can overlap.
    pub fn plan(&mut self, mut allowed: Allowance) -> Burst {
        let (mut burst, mut cursor) = (Burst::default(), self.front);
        let (mut ahead, mut planned) = (0_usize, 0_usize);
        while let Some(key) = cursor.filter(|_| ahead < BUDGET && burst.scanned < allowed.nodes) {
            self.open_first_name(key);
            self.add_children(key);
            let Link { item: Item::Node(visit), next } = &mut self.links[key] else { break };
            let weight = visit.weight(allowed.expected);
            match visit.due() {
                Some(Read::Acl) if allowed.acls == 0 => burst.is_partial = true,
                Some(_) if planned >= BUDGET / 2 || burst.reads.len() == allowed.reads => break,
                Some(read) => {
                    allowed.acls -= usize::from(read == Read::Acl);
                    planned = planned.saturating_add(weight);
                    visit.note_sent(read);
                    burst.reads.push((key, read));
                }
                None => {}
            }
            (cursor, ahead) = (*next, ahead.saturating_add(weight));
            burst.scanned += 1;
        }
        burst.is_partial |= cursor.is_some();
        if !burst.is_partial
            && burst.reads.len() <= EARLY_LISTINGS.min(allowed.reads / 2)
            && allowed.expected == 0
        {
            self.list_early(&mut burst.reads);
        }
        if self.held > 2 * BUDGET {
            self.evict_from(cursor);
        }
        burst
    }

    fn list_early(&mut self, reads: &mut Vec<(usize, Read)>) {
        for index in 0..reads.len() {
            if let (key, Read::Data) = reads[index]
                && let Item::Node(visit) = &mut self.links[key].item
                && visit.is_unlisted()
            {
                visit.note_sent(Read::Children);
                reads.push((key, Read::Children));
            }
        }
    }

    fn evict_from(&mut self, mut cursor: Option<usize>) {
        while let Some(key) = cursor {
            self.change(key, Visit::evict);
            cursor = self.links[key].next;
        }
    }

    /// Puts the children that the node at `key` has listed behind it.
    fn add_children(&mut self, key: usize) {
        let Some(mut names) = self.change(key, Visit::take_names).filter(|names| !names.is_empty()) else {
            return;
        };
        let Link { item: Item::Node(visit), next } = &self.links[key] else { return };
        if !self.options.system && visit.path() == "/" {
            names.retain(|name| name != path::name(SYSTEM_ROOT));
        }
        if let Some(is_excluded) = &self.excluded {
            names.retain(|name| !is_excluded(&path::join(visit.path(), name)));
        }
        if !names.is_empty() {
            names.sort_unstable_by(|a, b| b.cmp(a));
            let item = Item::Names { parent: visit.path().to_owned(), depth: visit.depth() + 1, names };
            let link = Link { item, next: *next };
            self.links[key].next = Some(self.links.insert(link));
        }
    }

    /// If `key` holds names, puts a visit of the first in its place, and the rest behind that.
    fn open_first_name(&mut self, key: usize) {
        let link = &mut self.links[key];
        let Item::Names { parent, depth, names } = &mut link.item else { return };
        let Some(name) = names.pop() else { return };
        let is_last = names.is_empty();
        let visit = Visit::new(path::join(parent, &name), *depth, is_last, self.options);
        let rest = Link { item: std::mem::replace(&mut link.item, Item::Node(visit)), next: link.next };
        if !is_last {
            self.links[key].next = Some(self.links.insert(rest));
        }
    }

    fn visit(&self, key: usize) -> Option<&Visit> {
        match &self.links[key].item {
            Item::Node(visit) => Some(visit),
            Item::Names { .. } => None,
        }
    }

    /// Changes a visit, and keeps the count of the bytes that are held.
    fn change<T>(&mut self, key: usize, change: impl FnOnce(&mut Visit) -> T) -> Option<T> {
        let Item::Node(visit) = &mut self.links[key].item else { return None };
        self.held -= visit.held();
        let result = change(visit);
        self.held += visit.held();
        Some(result)
    }
}
