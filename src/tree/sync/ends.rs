//! What a sync reads from and writes to, and how each is read.

use std::{collections::BTreeMap, future::ready};

use bytes::Bytes;
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::Rules;
use crate::{
    Client, Error, ErrorKind, Result, path,
    tree::{Entry, Node, Sequence, Walk, end::End, walk},
};

/// A walk of chosen nodes holds a copy of their paths.
const PATHS_IN_A_WALK: usize = 1 << 16;

/// The nodes of one end, with paths that start from its root.
pub(super) type Nodes<'a> = BoxStream<'a, Result<Entry>>;

/// The tree that a [`sync`](super::sync()) reads.
pub struct Source<'a>(pub(super) Origin<'a>);

pub(super) enum Origin<'a> {
    Subtree(End),
    Nodes(BoxStream<'a, Result<Node>>, Option<BTreeMap<String, Sequence>>),
}

impl<'a> Source<'a> {
    /// The node at `path` and all below it.
    pub fn subtree(zk: &Client, path: impl Into<String>) -> Self {
        Self(Origin::Subtree(End { zk: zk.clone(), path: path.into() }))
    }

    /// These nodes, in [`walk_order`](crate::tree::walk_order). The first is `/`, and each other one has its parent.
    ///
    /// `sequences` has their counters, as a [`SequenceScan`](crate::tree::SequenceScan) found them. Without it, each is
    /// guessed from the highest number among the node's children. A stream that is cut short must end in an error.
    pub fn nodes(
        nodes: impl Stream<Item = Result<Node>> + Send + 'a,
        sequences: Option<BTreeMap<String, Sequence>>,
    ) -> Self {
        Self(Origin::Nodes(nodes.boxed(), sequences))
    }
}

/// The tree that a [`sync`](super::sync()) changes.
pub struct Target<'a>(pub(super) Destination<'a>);

pub(super) enum Destination<'a> {
    Subtree(End),
    Store(Box<dyn Store + 'a>),
}

impl<'a> Target<'a> {
    /// The node at `path` and all below it. It need not exist.
    pub fn subtree(zk: &Client, path: impl Into<String>) -> Self {
        Self(Destination::Subtree(End { zk: zk.clone(), path: path.into() }))
    }

    /// A tree outside ZooKeeper.
    pub fn store(store: impl Store + 'a) -> Self {
        Self(Destination::Store(Box::new(store)))
    }
}

/// A tree outside ZooKeeper, such as a directory, that keeps paths and data. Its root has the path `/`.
///
/// Its methods are called on the task that runs the sync. A write should fail as
/// [`BadVersion`](ErrorKind::BadVersion) if the node is no longer as it was read.
pub trait Store: Send {
    /// All nodes in [`walk_order`](crate::tree::walk_order), or none if the root is missing. While the iterator is in
    /// use, nodes are written only at paths that it has passed.
    fn nodes(&mut self) -> Box<dyn Iterator<Item = Result<Node>> + Send>;

    /// The node at `path`, if there is one.
    fn get(&mut self, path: &str) -> Result<Option<Node>>;

    /// How many things lie directly below a node. It is deleted only if they are all nodes that are deleted too.
    fn count_children(&mut self, path: &str) -> Result<usize>;

    /// Creates `new`, whose parent exists, or gives its data to `old`.
    fn put(&mut self, old: Option<&Entry>, new: &Entry) -> Result<()>;

    /// Deletes a node that has this data, and whose children have been deleted.
    fn delete(&mut self, path: &str, data: Option<&Bytes>) -> Result<()>;
}

/// Which nodes of an end to read.
#[derive(Clone, Copy)]
pub(super) enum Part<'p> {
    All,
    /// These, which are in the order of a walk.
    Only(&'p [String]),
}

/// A walk of the nodes of `end` that `rules` do not exclude.
pub(super) fn walk_of(end: &End, rules: &Rules) -> Walk {
    let (nodes, root) = (walk(&end.zk, &end.path).rate(rules.rate), end.path.clone());
    match rules.excluded.clone() {
        Some(is_excluded) => {
            nodes.exclude(move |path| path::strip_root(path, &root).is_some_and(&*is_excluded))
        }
        None => nodes,
    }
}

pub(super) fn read_subtree<'p>(end: &End, part: Part<'p>, rules: &Rules) -> Nodes<'p> {
    let (end, root, rules) = (end.clone(), end.path.clone(), rules.clone());
    let read = move |paths: Option<&[String]>| {
        let nodes = walk_of(&end, &rules).with_data();
        let nodes = if rules.ignores_acls { nodes } else { nodes.with_acls() };
        match paths {
            None => nodes,
            Some(paths) => nodes.only(paths.iter().map(|path| end.below(path)).collect()),
        }
    };
    let walks = match part {
        Part::All => vec![None],
        Part::Only(paths) => paths.chunks(PATHS_IN_A_WALK).map(Some).collect(),
    };
    stream::iter(walks.into_iter().map(read)).flatten().map_ok(move |node| node.relative_to(&root)).boxed()
}

/// Checks that `nodes` make a tree, and leaves out what `rules` say.
pub(super) fn read_nodes<'a>(
    nodes: impl Stream<Item = Result<Node>> + Send + 'a,
    rules: &Rules,
) -> Nodes<'a> {
    let (rules, mut latest) = (rules.clone(), None::<String>);
    let mut admit = move |node: Node| {
        let refuse = |kind| Error::not_sent(kind).during("sync", Some(&node.path));
        path::validate(&node.path).map_err(|fault| refuse(ErrorKind::InvalidPath(fault)))?;
        let previous = latest.replace(node.path.clone());
        if path::parent(&node.path).is_some_and(|parent| {
            previous.is_none_or(|previous| path::strip_root(&previous, parent).is_none())
        }) {
            return Err(refuse(ErrorKind::Input).because("its parent must come before it"));
        }
        let is_wanted = !Rules::excludes(rules.excluded.as_ref(), &node.path);
        Ok(is_wanted.then(|| Node { acl: node.acl.filter(|_| !rules.ignores_acls), ..node }.into()))
    };
    nodes.try_filter_map(move |node| ready(admit(node))).boxed()
}

impl Destination<'_> {
    pub fn subtree(&self) -> Option<&End> {
        if let Self::Subtree(end) = self { Some(end) } else { None }
    }

    pub fn read<'p>(&mut self, part: Part<'p>, rules: &Rules) -> Nodes<'p> {
        match (self, part) {
            // Only a missing root fails a walk in this way.
            (Self::Subtree(end), _) => read_subtree(end, part, rules)
                .filter(|node| ready(!node.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoNode)))
                .boxed(),
            (Self::Store(store), Part::All) => read_nodes(stream::iter(store.nodes()), rules),
            (Self::Store(store), Part::Only(paths)) => {
                let nodes: Vec<_> = paths.iter().filter_map(|path| store.get(path).transpose()).collect();
                stream::iter(nodes).map_ok(Entry::from).boxed()
            }
        }
    }

    /// How many things lie directly below one of its nodes.
    pub fn count_children(&mut self, node: &Entry) -> Result<usize> {
        match self {
            Self::Subtree(_) => Ok(node.stat.map_or(0, |stat| stat.num_children.try_into().unwrap_or(0))),
            Self::Store(store) => store.count_children(&node.path),
        }
    }
}
