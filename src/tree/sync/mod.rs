//! Makes a tree equal to another, once or for as long as the source changes.

mod backlog;
mod change;
mod counters;
mod ends;
mod follow;
mod pass;
mod plan;
mod subtree_writer;

use std::{num::NonZeroU32, sync::Arc};

use futures_util::{Stream, future::BoxFuture};

use self::pass::Engine;
pub use self::{
    change::{Change, Summary},
    ends::{Source, Store, Target},
    follow::FollowEvent,
};
use super::{Approval, Incomplete, Numbering, error::before_any_write, walk::Filter};
use crate::{Result, path};

/// Makes `target` equal to `source`: it creates the nodes that are missing, and sets the data and ACLs that differ.
///
/// Each write is conditional on what was compared. If someone else has changed the target since, their change stays and
/// the sync fails. Ephemeral nodes are neither copied, overwritten nor deleted.
///
/// A source node without an ACL leaves the ACL of an existing node as it is. A new node then gets the ACL of its parent,
/// or the target handle's default ACL if that is not the open one.
pub fn sync<'a>(source: Source<'a>, target: Target<'a>) -> SyncTree<'a> {
    SyncTree { source, engine: Engine::new(target) }
}

/// A sync, which starts when it is awaited or [followed](Self::follow); see [`sync()`].
#[must_use = "it does nothing until it is awaited"]
pub struct SyncTree<'a> {
    source: Source<'a>,
    engine: Engine<'a>,
}

#[derive(Clone, Default)]
struct Rules {
    prune: bool,
    allows_empty_source: bool,
    ignores_acls: bool,
    create_parents: bool,
    dry_run: bool,
    follows: bool,
    approval: Option<Approval>,
    numbering: Numbering,
    excluded: Option<Filter>,
    rate: Option<NonZeroU32>,
}

impl Rules {
    /// Whether the node at a relative path is excluded, by itself or with an ancestor.
    fn excludes(excluded: Option<&Filter>, path: &str) -> bool {
        let mut lineage = std::iter::successors(Some(path), |path| path::parent(path));
        excluded.is_some_and(|is_excluded| lineage.any(|path| path != "/" && is_excluded(path)))
    }
}

impl<'a> SyncTree<'a> {
    /// With `true`, deletes the nodes that the source lacks, once it has been read to its end. A node stays if an
    /// ephemeral or excluded node lies below it.
    ///
    /// If the source has no node below its root and nodes would be deleted, the sync fails as
    /// [`InvalidData`](crate::ErrorKind::InvalidData) before it writes.
    pub fn prune(mut self, prune: bool) -> Self {
        self.engine.rules.prune = prune;
        self
    }

    /// With `true`, [prunes](Self::prune) even if the source has no node below its root.
    pub fn allow_empty_source(mut self, allow: bool) -> Self {
        self.engine.rules.allows_empty_source = allow;
        self
    }

    /// Leaves out, at both ends, each node whose path `is_excluded` picks, with its subtree. In these paths, `/` is the
    /// root of either end.
    pub fn exclude(mut self, is_excluded: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.engine.rules.excluded = Some(Arc::new(is_excluded));
        self
    }

    /// Reads at most this many nodes a second from each cluster, and writes at most as many. `None` is no limit.
    pub fn rate(mut self, nodes_a_second: impl Into<Option<NonZeroU32>>) -> Self {
        self.engine.rules.rate = nodes_a_second.into();
        self
    }

    /// Treats the source as one without ACLs. It is many times faster, as reading ACLs takes a request a node.
    pub fn without_acls(mut self) -> Self {
        self.engine.rules.ignores_acls = true;
        self
    }

    /// With `true`, creates the missing ancestors of the target. They get an ACL as a source node without one does.
    pub fn create_parents(mut self, create_parents: bool) -> Self {
        self.engine.rules.create_parents = create_parents;
        self
    }

    /// Says what to do about sequence counters. Those of a subtree include the counters of nodes that have had
    /// children and have no persistent one now, such as an empty queue.
    pub fn numbering(mut self, numbering: Numbering) -> Self {
        self.engine.rules.numbering = numbering;
        self
    }

    /// With `true`, writes nothing, but counts and reports the changes.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.engine.rules.dry_run = dry_run;
        self
    }

    /// A dry run fills `approval`, and any other run deletes and overwrites only its nodes. It makes its other changes,
    /// and fails at its end if it has spared a node.
    ///
    /// A [followed](Self::follow) sync is held to it only in what its first comparison deletes. Even that may delete a
    /// node which the source had in the dry run.
    pub fn approval(mut self, approval: impl Into<Option<Approval>>) -> Self {
        self.engine.rules.approval = approval.into();
        self
    }

    /// Calls `observer` with each change before it is made. An error that it returns stops the sync.
    pub fn on_change(mut self, observer: impl FnMut(&Change) -> Result<()> + Send + 'a) -> Self {
        self.engine.on_change = Box::new(observer);
        self
    }

    /// Calls `observer` with what the comparison has found so far. The writes may still be under way.
    pub fn on_progress(mut self, observer: impl FnMut(Summary) + Send + 'a) -> Self {
        self.engine.on_progress = Box::new(observer);
        self
    }

    /// Syncs, and then keeps the target up to date for as long as the stream is polled. It goes on after lost
    /// connections and expired sessions. Any other error is the last item.
    ///
    /// The source must be a subtree, and the servers need ZooKeeper 3.6. It fails as
    /// [`BadVersion`](crate::ErrorKind::BadVersion) if someone else changes a subtree that is verified equal, since
    /// that may be a client which has moved.
    pub fn follow(self) -> impl Stream<Item = Result<FollowEvent>> + Send + Unpin + 'a {
        follow::follow(self.source, self.engine)
    }
}

impl<'a> IntoFuture for SyncTree<'a> {
    type Output = Result<Summary, Incomplete>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(mut self) -> Self::IntoFuture {
        Box::pin(async move {
            self.engine.check(&self.source).await.map_err(before_any_write)?;
            self.engine.sync_all(self.source, || Ok(())).await
        })
    }
}
