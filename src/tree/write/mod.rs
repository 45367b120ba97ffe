//! Writes a stream of nodes in batches.

mod draft;
mod reconcile;
mod writer;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream::BoxStream};
use tokio::sync::{mpsc, watch};

use self::{draft::Drafter, writer::Writer};
use super::{
    Incomplete, Progress,
    batch::Batcher,
    progress::{Observer, job},
    system::refuse_system_path,
};
use crate::{Acl, Client, Error, path};

/// A persistent node for [`write()`] to make.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// Its path.
    pub path: String,
    /// Its data; `None` for null.
    pub data: Option<Bytes>,
    /// Its ACL. With `None`, a new node gets the handle's default ACL and an existing one keeps its own.
    pub acl: Option<Vec<Acl>>,
}

/// Creates the `nodes`, many to a request, in bounded memory. They must come in the order of a
/// [`walk`](super::walk): each node directly before those below it, siblings in any order.
///
/// It stops at the first node that exists, unless told to [overwrite](WriteTree::overwrite). Only a `/` that is
/// already as it should be is passed over. If the stream fails, the nodes before the error are written; an error
/// of your own becomes the source of an [`Input`](crate::ErrorKind::Input) error.
///
/// A node whose ACL might keep the caller from creating its children has one more entry until they are there, for
/// the caller's own identities or, lacking any, its IP address. That entry is also taken back when the job fails or
/// its future is dropped, provided that the server can be reached.
pub fn write<'a>(zk: &Client, nodes: impl Stream<Item = Result<Node, Error>> + Send + 'a) -> WriteTree<'a> {
    WriteTree { zk: zk.clone(), nodes: nodes.boxed(), options: Options::default(), observer: Box::new(drop) }
}

/// The writing of a stream of nodes, which starts when it is awaited; see [`write()`].
#[must_use = "it does nothing until it is awaited"]
pub struct WriteTree<'a> {
    pub(super) zk: Client,
    pub(super) nodes: BoxStream<'a, Result<Node, Error>>,
    pub(super) options: Options,
    pub(super) observer: Observer<'a>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Options {
    pub overwrite: bool,
    pub create_parents: bool,
    pub dry_run: bool,
}

/// Gives a job the setters of its `options` field.
macro_rules! write_options {
    ($name:ident) => {
        impl $name<'_> {
            /// With `true`, gives nodes that exist the new data and ACL, where these differ. No node is deleted.
            /// An ephemeral node still stops the job, as [`Occupied`](crate::ErrorKind::Occupied).
            pub fn overwrite(mut self, overwrite: bool) -> Self {
                self.options.overwrite = overwrite;
                self
            }

            /// With `true`, creates the missing ancestors of the first node, as persistent nodes.
            pub fn create_parents(mut self, create_parents: bool) -> Self {
                self.options.create_parents = create_parents;
                self
            }

            /// With `true`, writes nothing, but counts, and fails at a node that is in the way.
            pub fn dry_run(mut self, dry_run: bool) -> Self {
                self.options.dry_run = dry_run;
                self
            }
        }
    };
}
pub(super) use write_options;

job!(WriteTree);
write_options!(WriteTree);

impl WriteTree<'_> {
    async fn run(mut self) -> Result<Progress, Incomplete> {
        let (batches, inbox) = mpsc::channel(1);
        let (reporter, progress) = watch::channel(Progress::default());
        // A task of its own, so that it puts the ACLs right even if this future is dropped.
        let writer = self.zk.spawn(Writer::new(self.zk.clone(), self.options, reporter).run(inbox));
        let fed = self.feed(batches, &progress).await;
        let written = writer.await.unwrap_or_else(|_| Err(Error::from(actix::MailboxError::Closed).into()));
        let done = *progress.borrow();
        (self.observer)(done);
        done.conclude(written.and(fed))
    }

    async fn feed(
        &mut self,
        batches: mpsc::Sender<Vec<draft::Draft>>,
        progress: &watch::Receiver<Progress>,
    ) -> Result<(), Error> {
        let mut batcher = Batcher::new(&self.zk);
        let mut drafter = Drafter::new(&self.zk);
        let mut upcoming = self.next_node().await;
        let mut is_first = true;
        let result = loop {
            let node = match upcoming {
                Ok(Some(node)) => node,
                end => break end.map(drop),
            };
            upcoming = self.next_node().await;
            let has_children =
                matches!(&upcoming, Ok(Some(next)) if path::parent(&next.path) == Some(&node.path));
            let draft = match drafter.draft(node, has_children).await {
                Ok(draft) => draft,
                Err(error) => break Err(error.into()),
            };
            let bytes = draft.bytes;
            // The first goes alone: if it is in the way, nothing is written.
            let full = batcher.push(draft, bytes).or_else(|| is_first.then(|| batcher.take()).flatten());
            is_first = false;
            if let Some(full) = full {
                if batches.send(full).await.is_err() {
                    return Ok(());
                }
                let done = *progress.borrow();
                (self.observer)(done);
            }
        };
        if let Some(rest) = batcher.take() {
            // If the writer has stopped, it has the error to tell.
            let _ = batches.send(rest).await;
        }
        result
    }

    async fn next_node(&mut self) -> Result<Option<Node>, Error> {
        let node = self.nodes.try_next().await?;
        node.as_ref().map_or(Ok(()), |node| refuse_system_path(&self.zk, &node.path))?;
        Ok(node)
    }
}
