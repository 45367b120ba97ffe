//! One copy of the data: the nodes and the sessions, as of one transaction.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::Duration,
};

use super::{
    AclEntry, ConnectionId,
    acl::{ALL, READ},
    code::Answer,
    jute::Writer,
    release::Release,
};

/// What ends a node's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    /// Only a delete.
    Persistent,
    /// The end of the session with this id.
    Ephemeral(i64),
    /// The loss of its last child.
    Container,
    /// So long a time without a change, if it has no children.
    Ttl(Duration),
}

/// A node, with the fields of its stat.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Node {
    /// Its data. ZooKeeper tells null from empty.
    pub data: Option<Arc<[u8]>>,
    /// Its ACL.
    pub acl: Arc<[AclEntry]>,
    /// Its kind, with the owner if it is ephemeral.
    pub kind: NodeKind,
    /// The transaction that created it.
    pub czxid: i64,
    /// The transaction that last set its data.
    pub mzxid: i64,
    /// The transaction that last added or removed a child.
    pub pzxid: i64,
    /// When it was created, in Unix milliseconds.
    pub ctime: i64,
    /// When its data was last set, in Unix milliseconds.
    pub mtime: i64,
    /// How often its data has been set.
    pub version: i32,
    /// How often its ACL has been set.
    pub aversion: i32,
    /// How many children it has.
    pub num_children: i32,
    /// How many children were ever created under it, which is the next sequence number.
    pub children_created: i32,
}

impl Node {
    pub(super) fn new(
        data: Option<Arc<[u8]>>,
        acl: Arc<[AclEntry]>,
        kind: NodeKind,
        zxid: i64,
        time: i64,
    ) -> Self {
        Self {
            data,
            acl,
            kind,
            czxid: zxid,
            mzxid: zxid,
            pzxid: zxid,
            ctime: time,
            mtime: time,
            version: 0,
            aversion: 0,
            num_children: 0,
            children_created: 0,
        }
    }

    /// Its data, with null as empty.
    pub fn bytes(&self) -> &[u8] {
        self.data.as_deref().unwrap_or_default()
    }

    /// The session that owns it, if it is ephemeral.
    pub fn owner(&self) -> Option<i64> {
        match self.kind {
            NodeKind::Ephemeral(session) => Some(session),
            _ => None,
        }
    }

    pub(super) fn encode_stat(&self, out: &mut Writer) {
        let cversion = self.children_created.wrapping_mul(2).wrapping_sub(self.num_children);
        out.long(self.czxid).long(self.mzxid).long(self.ctime).long(self.mtime);
        out.int(self.version).int(cversion).int(self.aversion).long(self.owner().unwrap_or(0));
        out.int(self.bytes().len() as i32).int(self.num_children).long(self.pzxid);
    }
}

/// What a [`Change`] did to its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// It was created.
    Created,
    /// It was deleted.
    Deleted,
    /// Its data was set.
    DataSet,
    /// Its ACL was set.
    AclSet,
    /// A child was created or deleted. This follows the child's own change.
    ChildrenChanged,
}

/// One step of a transaction.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// The transaction.
    pub zxid: i64,
    /// The session that wrote, or whose end deleted the node. It is 0 for the server's own writes and the test's.
    pub session: i64,
    /// What happened.
    pub kind: ChangeKind,
    /// The node's path.
    pub path: String,
    /// The node after the change, or just before it was deleted.
    pub node: Node,
}

#[derive(Clone, Copy)]
pub(super) enum SessionChange {
    Opened(i64, Duration),
    Closed(i64),
}

/// A write that the leader has checked and numbered. One that failed has no changes, and uses up a zxid.
pub(super) struct Transaction {
    pub zxid: i64,
    pub changes: Vec<Change>,
    pub session: Option<SessionChange>,
    /// The connection that waits for `answer`.
    pub origin: Option<ConnectionId>,
    pub answer: Answer,
}

/// The nodes and sessions of one member.
#[derive(Clone, Default)]
pub struct Tree {
    zxid: i64,
    nodes: BTreeMap<String, Node>,
    /// Ordered by a hash of the name: a real server's listings are unsorted, and tests should notice.
    children: BTreeMap<String, BTreeSet<(u64, String)>>,
    sessions: BTreeMap<i64, Duration>,
    ephemerals: BTreeSet<(i64, String)>,
    reapable: BTreeSet<String>,
}

/// The parent's path and the node's name.
pub(super) fn split(path: &str) -> Option<(&str, &str)> {
    path.rsplit_once('/').map(|(parent, name)| (if parent.is_empty() { "/" } else { parent }, name))
}

fn child_key(name: &str) -> (u64, String) {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    (hasher.finish(), name.to_owned())
}

impl Tree {
    pub(super) fn new(release: Release) -> Self {
        let node = |perms, num_children| Node {
            num_children,
            ..Node::new(Some([].into()), [AclEntry::anyone(perms)].into(), NodeKind::Persistent, 0, 0)
        };
        let mut tree = Self::default();
        tree.nodes.insert("/".into(), node(ALL, 1));
        tree.insert("/zookeeper", node(ALL, 1 + i32::from(release.has_config_node())));
        tree.insert("/zookeeper/quota", node(ALL, 0));
        if release.has_config_node() {
            tree.insert("/zookeeper/config", Node { aversion: -1, ..node(READ, 0) });
        }
        tree
    }

    /// The last transaction that it has applied.
    pub fn zxid(&self) -> i64 {
        self.zxid
    }

    /// The node at `path`.
    pub fn node(&self, path: &str) -> Option<&Node> {
        self.nodes.get(if path.is_empty() { "/" } else { path })
    }

    /// Every node, by path.
    pub fn nodes(&self) -> &BTreeMap<String, Node> {
        &self.nodes
    }

    /// The names of a node's children, unsorted as a client gets them.
    pub fn children(&self, path: &str) -> impl Iterator<Item = &str> {
        let names = self.children.get(if path.is_empty() { "/" } else { path });
        names.into_iter().flatten().map(|(_, name)| name.as_str())
    }

    /// The live sessions, by id, with the timeout that each was first granted.
    pub fn sessions(&self) -> &BTreeMap<i64, Duration> {
        &self.sessions
    }

    /// The paths of a session's ephemeral nodes.
    pub fn ephemerals(&self, session: i64) -> impl Iterator<Item = &str> {
        let owned = self.ephemerals.range((session, String::new())..);
        owned.take_while(move |(owner, _)| *owner == session).map(|(_, path)| path.as_str())
    }

    pub(super) fn count_descendants(&self, path: &str) -> usize {
        let prefix = format!("{}/", path.trim_end_matches('/'));
        let below = self.nodes.range(prefix.clone()..).take_while(|(path, _)| path.starts_with(&prefix));
        below.filter(|(found, _)| *found != path).count()
    }

    /// The containers and TTL nodes.
    pub(super) fn reapable(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.reapable.iter().filter_map(|path| Some((path.as_str(), self.nodes.get(path)?)))
    }

    pub(super) fn start_epoch(&mut self, epoch: i64) {
        self.zxid = epoch << 32;
    }

    pub(super) fn apply(&mut self, transaction: &Transaction) {
        self.zxid = transaction.zxid;
        for Change { kind, path, node, .. } in &transaction.changes {
            match kind {
                ChangeKind::Created => self.insert(path, node.clone()),
                ChangeKind::Deleted => self.remove(path, node),
                _ => drop(self.nodes.insert(path.clone(), node.clone())),
            }
        }
        match transaction.session {
            Some(SessionChange::Opened(session, timeout)) => self.sessions.insert(session, timeout),
            Some(SessionChange::Closed(session)) => self.sessions.remove(&session),
            None => None,
        };
    }

    fn insert(&mut self, path: &str, node: Node) {
        match node.kind {
            NodeKind::Persistent => false,
            NodeKind::Ephemeral(session) => self.ephemerals.insert((session, path.into())),
            NodeKind::Container | NodeKind::Ttl(_) => self.reapable.insert(path.into()),
        };
        if let Some((parent, name)) = split(path) {
            self.children.entry(parent.into()).or_default().insert(child_key(name));
        }
        self.nodes.insert(path.into(), node);
    }

    fn remove(&mut self, path: &str, node: &Node) {
        if let Some(session) = node.owner() {
            self.ephemerals.remove(&(session, path.into()));
        }
        if let Some((parent, name)) = split(path)
            && let Some(siblings) = self.children.get_mut(parent)
        {
            siblings.remove(&child_key(name));
        }
        self.reapable.remove(path);
        self.children.remove(path);
        self.nodes.remove(path);
    }
}
