//! The nodes that a walk knows of and has not yet returned, in the order of the walk.
//!
//! Reads go out for whatever lies within a budget of the front. When a listing pushes nodes beyond it, they keep
//! what they have and the new ones are read first, so a deep tree is pipelined as well as a wide one.

use std::{
    collections::VecDeque,
    task::{Context, Poll},
};

use slab::Slab;

use super::{
    Entry, Options,
    visit::{Question, State, Step, Visit},
};
use crate::{
    Client, Error, ErrorKind, path,
    tree::{batch, system::SYSTEM_ROOT},
};

/// How far ahead to read, in bytes.
const BUDGET: usize = 8 << 20;
/// What a node counts for beside its path and data. It keeps the look ahead, and so each scan, short.
const NODE_WEIGHT: usize = 1024;
/// Once this much is held, also beyond the budget, the budget shrinks.
const CROWDED: usize = 8 * BUDGET;

pub(super) struct Lookahead {
    zk: Client,
    start: Option<String>,
    links: Slab<Link>,
    front: Option<usize>,
    /// Answers come in this order.
    asked: VecDeque<(usize, Question)>,
    held: usize,
    /// The weight of the heaviest recent answer, which stands in for those to come.
    expected: usize,
    /// Answers and returned nodes until the next scan pays.
    until_scan: usize,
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

fn weight(entry: &Entry) -> usize {
    NODE_WEIGHT + entry.path.len() + entry.data.as_ref().map_or(0, |data| data.len())
}

impl Lookahead {
    pub fn new(zk: Client, start: String) -> Self {
        Self {
            zk,
            start: Some(start),
            links: Slab::new(),
            front: None,
            asked: VecDeque::new(),
            held: 0,
            expected: BUDGET / 32,
            until_scan: 0,
        }
    }

    pub fn poll_next(
        &mut self,
        options: Options,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Entry, Error>>> {
        if let Some(start) = self.start.take() {
            let visit = Visit::new(start, 0, true, options);
            self.held = weight(&visit.entry);
            self.front = Some(self.links.insert(Link { item: Item::Node(visit), next: None }));
        }
        loop {
            self.take_answers(options, cx);
            if self.until_scan == 0 {
                self.scan(options);
                continue;
            }
            let Some(front) = self.front else { return Poll::Ready(None) };
            match &self.links[front].item {
                Item::Node(Visit { state: State::Read | State::Gone | State::Failed(_), .. }) => {
                    if let Some(item) = self.pop(front) {
                        return Poll::Ready(Some(item));
                    }
                }
                _ if self.asked.is_empty() => self.until_scan = 0,
                _ => return Poll::Pending,
            }
        }
    }

    fn pop(&mut self, front: usize) -> Option<Result<Entry, Error>> {
        let Link { item: Item::Node(Visit { entry, state, .. }), next } = self.links.remove(front) else {
            return None;
        };
        self.front = next;
        self.held -= weight(&entry);
        self.until_scan -= 1;
        match state {
            State::Read => Some(Ok(entry)),
            State::Failed(error) => {
                if !matches!(error.kind(), ErrorKind::NoAuth | ErrorKind::ReplyTooLarge { .. }) {
                    self.front = None;
                    self.links.clear();
                    self.asked.clear();
                }
                Some(Err(*error))
            }
            _ => None,
        }
    }

    fn take_answers(&mut self, options: Options, cx: &mut Context<'_>) {
        while let Some((key, question)) = self.asked.front_mut()
            && let Poll::Ready(answer) = question.poll(cx)
        {
            let key = *key;
            self.asked.pop_front();
            self.until_scan = self.until_scan.saturating_sub(1);
            let Link { item: Item::Node(visit), next } = &mut self.links[key] else { continue };
            let before = weight(&visit.entry);
            let mut names = visit.hear(answer, options);
            let after = weight(&visit.entry);
            self.held = self.held + after - before;
            // With a stat, the length of a listing is known beforehand.
            let unforeseen = if visit.entry.stat.is_some() { 0 } else { names.len() * NODE_WEIGHT };
            let answered = (after.saturating_sub(before) + unforeseen).min(BUDGET / 8);
            self.expected = answered.max(self.expected - self.expected.div_ceil(8));
            if !options.system && visit.entry.path == "/" && self.zk.root() == "/" {
                names.retain(|name| name != path::name(SYSTEM_ROOT));
            }
            if !names.is_empty() {
                names.sort_unstable_by(|a, b| b.cmp(a));
                let item =
                    Item::Names { parent: visit.entry.path.clone(), depth: visit.entry.depth + 1, names };
                let next = *next;
                self.links[key].next = Some(self.links.insert(Link { item, next }));
            }
        }
    }

    /// Sends the reads that are due within the budget.
    fn scan(&mut self, options: Options) {
        let budget = if self.held > CROWDED { BUDGET / 16 } else { BUDGET };
        let mut room = batch::window(&self.zk).saturating_sub(self.asked.len());
        let (mut cursor, mut ahead, mut passed) = (self.front, 0, 0);
        let mut acls = Vec::new();
        while let Some(key) = cursor.filter(|_| ahead < budget && room > 0) {
            self.open_first_name(key, options);
            let Link { item: Item::Node(visit), next } = &mut self.links[key] else { break };
            ahead += weight(&visit.entry);
            if let State::Due(step) | State::Asked(step) = visit.state {
                ahead += match visit.entry.stat {
                    Some(stat) => usize::try_from(stat.num_children).unwrap_or(0) * NODE_WEIGHT,
                    None => self.expected,
                };
                if matches!(visit.state, State::Due(_)) {
                    room -= 1;
                    match step {
                        Step::Acl => acls.push(key),
                        _ => self.asked.push_back((key, visit.ask(step, &self.zk))),
                    }
                }
            }
            cursor = *next;
            passed += 1;
        }
        // These cannot be merged, and between the others they would keep those apart too.
        for key in acls {
            if let Item::Node(visit) = &mut self.links[key].item {
                self.asked.push_back((key, visit.ask(Step::Acl, &self.zk)));
            }
        }
        self.until_scan = (passed / 16).max(self.asked.len() / 4).max(1);
    }

    /// If `key` holds names, puts a visit of the first in its place, and the rest behind that.
    fn open_first_name(&mut self, key: usize, options: Options) {
        let link = &mut self.links[key];
        let Item::Names { parent, depth, names } = &mut link.item else { return };
        let Some(name) = names.pop() else { return };
        let is_last = names.is_empty();
        let visit = Visit::new(path::join(parent, &name), *depth, is_last, options);
        self.held += weight(&visit.entry);
        let rest = Link { item: std::mem::replace(&mut link.item, Item::Node(visit)), next: link.next };
        if !is_last {
            self.links[key].next = Some(self.links.insert(rest));
        }
    }
}
