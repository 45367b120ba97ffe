//! Turns the pairs of a comparison into changes. It writes nothing.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{Change, Rules, Summary, counters::Counters, ends::Destination};
use crate::{
    Acl, Error, ErrorKind, Outcome, Result, path,
    tree::{
        Differences, Entry, Pair, Sequence,
        approval::{Action, Gate},
        compare::is_same_data,
        delete_unchanged::Revision,
        error::ephemeral_in_the_way,
        sequence::counter,
    },
};

pub(super) struct Planner {
    prunes: bool,
    follows: bool,
    gate: Gate,
    counters: Option<Counters>,
    /// The latest node and those of its ancestors that were compared.
    branch: Vec<Open>,
    surplus: Vec<Surplus>,
    summary: Summary,
}

/// A node whose children may still come.
struct Open {
    path: String,
    fate: Fate,
}

enum Fate {
    /// The source has it. `counter` is the target's, with the children that are to be created.
    Stays { counter: u32 },
    /// The source lacks it. It is deleted if none of its `children` stays.
    Goes { seen: Seen, children: usize },
}

/// A node to delete.
pub(super) struct Surplus {
    pub path: String,
    pub seen: Seen,
}

/// The state in which a node of the target was compared.
#[derive(Hash)]
pub(super) enum Seen {
    Revision(Revision),
    Data(Option<Bytes>),
}

impl Seen {
    fn of(node: &Entry) -> Self {
        node.stat.map_or_else(|| Self::Data(node.data.clone()), |stat| Self::Revision(Revision::of(&stat)))
    }
}

/// What is left to do once both ends have been read.
pub(super) struct Remainder {
    /// Each node after its children.
    pub surplus: Vec<Surplus>,
    pub counters: BTreeMap<String, Sequence>,
    pub gate: Gate,
}

impl Planner {
    pub fn new(rules: &Rules, counters: Option<Counters>) -> Self {
        Self {
            prunes: rules.prune,
            follows: rules.follows,
            gate: Gate::new(rules.approval.clone(), rules.dry_run),
            counters,
            branch: Vec::new(),
            surplus: Vec::new(),
            summary: Summary::default(),
        }
    }

    pub fn summary(&self) -> Summary {
        self.summary
    }

    pub fn has_counter(&self, node: &Entry) -> bool {
        self.counters.as_ref().is_some_and(|counters| counters.has_counter(node))
    }

    /// Takes in the next pair, and returns the write that it needs.
    pub fn take(&mut self, pair: Pair, target: &mut Destination<'_>) -> Result<Option<Change>> {
        self.close_all_but_ancestors_of(pair.path());
        let (new, old) = match pair {
            Pair::From(new) => (Some(new), None),
            Pair::To(old) => (None, Some(old)),
            Pair::Both(new, old) => (Some(new), Some(old)),
        };
        self.summary.ephemeral += u64::from(new.as_ref().is_some_and(Entry::is_ephemeral));
        match (new.filter(|new| !new.is_ephemeral()), old) {
            (Some(new), old) => self.keep(new, old, target),
            (None, Some(old)) if old.path == "/" => Err(no_source()),
            (None, Some(old)) if !old.is_ephemeral() => self.give_up(old, target).map(|()| None),
            (None, _) => Ok(None),
        }
    }

    /// Decides on the nodes that are still open, once both ends have been read.
    pub fn close(&mut self) -> Summary {
        self.close_all_but_ancestors_of("");
        self.summary
    }

    /// Call [`close`](Self::close) first.
    pub fn finish(self) -> Remainder {
        let counters = self.counters.map(Counters::into_behind).unwrap_or_default();
        Remainder { surplus: self.surplus, counters, gate: self.gate }
    }

    fn keep(&mut self, new: Entry, old: Option<Entry>, target: &Destination<'_>) -> Result<Option<Change>> {
        let (stat, subtree) = (old.as_ref().and_then(|old| old.stat), target.subtree());
        if let Some((stat, end)) = stat.filter(|stat| stat.is_ephemeral()).zip(subtree) {
            return Err(
                ephemeral_in_the_way(stat.ephemeral_owner).during("write", Some(&end.below(&new.path)))
            );
        }
        if subtree.is_none() && new.acl.as_ref().is_some_and(|acl| *acl != [Acl::open()]) {
            self.summary.acls_left_out += 1;
        }
        if let Some(counters) = &mut self.counters {
            counters.note(&new);
        }
        if let (None, Some(Fate::Stays { counter })) = (&old, self.fate_of_parent(&new.path)) {
            *counter = counter.saturating_add(1);
        }
        // A dry run cannot know whether a follower comes after it.
        if self.follows || !self.gate.is_binding() {
            self.gate.approve(Action::Follow, &new.path, ());
        }
        let fate = Fate::Stays { counter: stat.as_ref().map_or(0, counter) };
        self.branch.push(Open { path: new.path.clone(), fate });
        let Some(mut old) = old else {
            self.summary.created += 1;
            return Ok(Some(Change::Create(new)));
        };
        let seen = Seen::of(&old);
        let is_root = new.path == "/" && subtree.is_some_and(|end| end.path == "/");
        if is_root && is_same_data(old.data.as_ref(), new.data.as_ref(), is_root) {
            old.data.clone_from(&new.data);
        }
        if Differences::between(&old, &new) == Differences::default()
            || !(self.follows || self.gate.admit(Action::Overwrite, &old.path, seen))
        {
            self.summary.unchanged += 1;
            return Ok(None);
        }
        self.summary.changed += 1;
        Ok(Some(Change::Update { old: Box::new(old), new }))
    }

    fn give_up(&mut self, old: Entry, target: &mut Destination<'_>) -> Result<()> {
        if !self.prunes {
            self.summary.extra += 1;
            return Ok(());
        }
        let children = target.count_children(&old)?;
        let seen = Seen::of(&old);
        self.branch.push(Open { path: old.path, fate: Fate::Goes { seen, children } });
        Ok(())
    }

    fn close_all_but_ancestors_of(&mut self, next: &str) {
        let is_complete = |open: &mut Open| next.is_empty() || path::strip_root(next, &open.path).is_none();
        while let Some(Open { path, fate }) = self.branch.pop_if(is_complete) {
            match fate {
                Fate::Stays { counter } => {
                    if let Some(counters) = &mut self.counters {
                        counters.settle(path, counter, &mut self.summary);
                    }
                }
                Fate::Goes { seen, children: 0 } if self.may_delete(&path, &seen) => {
                    if let Some(Fate::Goes { children, .. }) = self.fate_of_parent(&path) {
                        *children = children.saturating_sub(1);
                    }
                    self.summary.deleted += 1;
                    self.surplus.push(Surplus { path, seen });
                }
                Fate::Goes { .. } => self.summary.extra += 1,
            }
        }
    }

    fn may_delete(&mut self, path: &str, seen: &Seen) -> bool {
        self.follows && self.gate.is_approved(Action::Follow, path, ())
            || self.gate.admit(Action::Delete, path, seen)
    }

    fn fate_of_parent(&mut self, path: &str) -> Option<&mut Fate> {
        self.branch
            .last_mut()
            .filter(|open| path::parent(path) == Some(&open.path))
            .map(|open| &mut open.fate)
    }
}

pub(super) fn no_source() -> Error {
    Error::new(ErrorKind::NoNode, Outcome::Refused).because("the source has no persistent node at its root")
}
