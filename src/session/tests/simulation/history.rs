//! The states that a small tree has been in, and what a call would have got in each.

use std::sync::Arc;

use actix_zookeeper_testkit::model::{Change, ChangeKind};

use crate::{ErrorKind, path};

/// The first is never deleted, so a write to it cannot be refused.
pub const PATHS: [&str; 6] = ["/a", "/a/x", "/a/x/deep", "/a/y", "/b", "/b/x"];

/// What a caller has learnt of the tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen {
    Data { data: Arc<[u8]>, mzxid: i64 },
    Exists { mzxid: Option<i64> },
    Children(Vec<String>),
    Refusal(ErrorKind),
}

/// The tree after one transaction: the data and the `mzxid` of each path.
#[derive(Clone, Default)]
pub struct State {
    pub zxid: i64,
    nodes: [Option<(Arc<[u8]>, i64)>; PATHS.len()],
}

fn place(path: &str) -> Option<usize> {
    PATHS.iter().position(|known| *known == path)
}

impl State {
    fn node(&self, path: &str) -> Option<&(Arc<[u8]>, i64)> {
        self.nodes[place(path)?].as_ref()
    }

    fn names_below(&self, parent: &str) -> Vec<String> {
        let below =
            PATHS.iter().filter(|child| self.node(child).is_some() && path::parent(child) == Some(parent));
        below.map(|child| path::name(child).to_owned()).collect()
    }

    /// Whether a call on `path` can have seen this here.
    pub fn shows(&self, path: &str, seen: &Seen, is_create: bool) -> bool {
        let node = self.node(path);
        match seen {
            Seen::Data { data, mzxid } => node.is_some_and(|node| node.1 == *mzxid && node.0 == *data),
            Seen::Exists { mzxid } => node.map(|node| node.1) == *mzxid,
            Seen::Children(names) => node.is_some() && self.names_below(path) == *names,
            Seen::Refusal(ErrorKind::NoNode) if is_create => {
                path::parent(path).is_some_and(|parent| parent != "/" && self.node(parent).is_none())
            }
            Seen::Refusal(ErrorKind::NoNode) => node.is_none(),
            Seen::Refusal(ErrorKind::NodeExists) => is_create && node.is_some(),
            Seen::Refusal(ErrorKind::NotEmpty) => !self.names_below(path).is_empty(),
            Seen::Refusal(_) => false,
        }
    }
}

#[derive(Default)]
pub struct History {
    states: Vec<State>,
    changes_seen: usize,
}

impl History {
    pub fn update(&mut self, changes: &[Change]) {
        let new = &changes[std::mem::replace(&mut self.changes_seen, changes.len())..];
        for transaction in new.chunk_by(|a, b| a.zxid == b.zxid) {
            let mut state =
                State { zxid: transaction[0].zxid, ..self.states.last().cloned().unwrap_or_default() };
            for Change { kind, path, node, .. } in transaction {
                if let Some(place) = place(path) {
                    let data = node.data.clone().unwrap_or_default();
                    state.nodes[place] = (*kind != ChangeKind::Deleted).then_some((data, node.mzxid));
                }
            }
            self.states.push(state);
        }
    }

    /// The state at `zxid`, and all later ones.
    pub fn since(&self, zxid: i64) -> &[State] {
        &self.states[self.states.partition_point(|state| state.zxid <= zxid).saturating_sub(1)..]
    }
}
