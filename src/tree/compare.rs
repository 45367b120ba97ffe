//! Compares two trees in one pass, and says when two nodes count as equal.

use std::{cmp::Ordering, collections::HashSet};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::Entry;
use crate::{Acl, Error, ErrorKind, Result};

/// The nodes that two trees have at one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pair {
    /// Only the first tree has one.
    From(Entry),
    /// Only the second tree has one.
    To(Entry),
    /// Both have one. [`Differences::between`] tells whether they are equal.
    Both(Entry, Entry),
}

impl Pair {
    /// The path of its nodes.
    pub fn path(&self) -> &str {
        let (Self::From(node) | Self::To(node) | Self::Both(node, _)) = self;
        &node.path
    }

    /// The node of the first tree, and that of the second.
    pub fn sides(&self) -> (Option<&Entry>, Option<&Entry>) {
        match self {
            Self::From(from) => (Some(from), None),
            Self::To(to) => (None, Some(to)),
            Self::Both(from, to) => (Some(from), Some(to)),
        }
    }
}

/// In what two nodes differ.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Differences {
    /// Their data. Null data differs from empty data.
    pub data: bool,
    /// The entries of their ACLs, in whatever order. An ACL that was not read differs from none.
    pub acl: bool,
    /// One is ephemeral, and the other is not.
    pub ephemeral: bool,
}

impl Differences {
    /// Compares two nodes.
    pub fn between(one: &Entry, other: &Entry) -> Self {
        Self {
            data: !is_same_data(one.data.as_ref(), other.data.as_ref(), false),
            acl: one
                .acl
                .as_ref()
                .zip(other.acl.as_ref())
                .is_some_and(|(one, other)| !is_same_acl(one, other)),
            ephemeral: one.is_ephemeral() != other.is_ephemeral(),
        }
    }

    /// The names of the fields that are set.
    pub fn names(self) -> Vec<&'static str> {
        let fields = [("data", self.data), ("acl", self.acl), ("ephemeral", self.ephemeral)];
        fields.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect()
    }
}

/// The server's root has empty data, and a node that was made to stand for it may have none. So a target that
/// `is_root` need not be written to turn one into the other.
pub(super) fn is_same_data(one: Option<&Bytes>, other: Option<&Bytes>, is_root: bool) -> bool {
    one == other || is_root && one.into_iter().chain(other).all(Bytes::is_empty)
}

pub(super) fn is_same_acl(one: &[Acl], other: &[Acl]) -> bool {
    one == other || one.iter().collect::<HashSet<_>>() == other.iter().collect()
}

/// The order in which a [`walk`](super::walk) comes to two paths.
pub fn walk_order(one: &str, other: &str) -> Ordering {
    // No name holds a zero byte, so a node's subtree sorts before its next sibling.
    let rank = |byte| if byte == b'/' { 0 } else { byte };
    one.bytes().map(rank).cmp(other.bytes().map(rank))
}

/// Pairs the nodes of two trees by their paths, which should be [relative](Entry::relative_to) to their roots.
///
/// Both must come in [`walk_order`], or it fails as [`Input`](ErrorKind::Input). An error of either is its last item.
pub fn compare<'a>(
    from: impl Stream<Item = Result<Entry>> + Send + 'a,
    to: impl Stream<Item = Result<Entry>> + Send + 'a,
) -> impl Stream<Item = Result<Pair>> + Send + Unpin + 'a {
    let pairs = stream::try_unfold((Side::new(from), Side::new(to)), |(mut from, mut to)| async move {
        futures_util::future::try_join(from.fill(), to.fill()).await?;
        let order = match (&from.next, &to.next) {
            (Some(from), Some(to)) => walk_order(&from.path, &to.path),
            _ => Ordering::Equal,
        };
        let pair = match (from.next.take_if(|_| order.is_le()), to.next.take_if(|_| order.is_ge())) {
            (None, None) => return Ok(None),
            (Some(from), None) => Pair::From(from),
            (None, Some(to)) => Pair::To(to),
            (Some(from), Some(to)) => Pair::Both(from, to),
        };
        Ok(Some((pair, (from, to))))
    });
    Box::pin(pairs)
}

struct Side<'a> {
    nodes: stream::BoxStream<'a, Result<Entry>>,
    next: Option<Entry>,
    latest: String,
}

impl<'a> Side<'a> {
    fn new(nodes: impl Stream<Item = Result<Entry>> + Send + 'a) -> Self {
        Self { nodes: Box::pin(nodes.fuse()), next: None, latest: String::new() }
    }

    async fn fill(&mut self) -> Result<()> {
        if self.next.is_none()
            && let Some(node) = self.nodes.try_next().await?
        {
            if walk_order(&self.latest, &node.path).is_ge() {
                let cause = format!("it must not come after {:?}", self.latest);
                return Err(Error::not_sent(ErrorKind::Input)
                    .because(cause)
                    .during("compare", Some(&node.path)));
            }
            self.latest.clone_from(&node.path);
            self.next = Some(node);
        }
        Ok(())
    }
}
