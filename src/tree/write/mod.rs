//! Writes a stream of nodes in batches.

mod draft;
mod feed;
mod key;
mod level;
mod writer;

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU32,
};

use bytes::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, future::join, stream::BoxStream};

pub(super) use self::{
    draft::Found,
    feed::{Feed, Input, Place},
};
use super::{
    Approval, Incomplete, Numbering, Progress, Sequence, SequenceScan, catch_up,
    error::before_any_write,
    progress::{Observer, job},
    sequence,
    system::refuse_system_path,
};
use crate::{Acl, Client, Error, Result, Stat};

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

impl Node {
    pub(super) fn bytes(&self) -> usize {
        self.path.len() + self.data.as_ref().map_or(0, Bytes::len)
    }
}

/// Creates the `nodes`, many to a request, in bounded memory. They must come in the order of a
/// [`walk`](super::walk): each node directly before those below it, siblings in any order.
///
/// It stops at the first node that exists, unless told to [overwrite](WriteTree::overwrite). Only a `/` that is
/// already as it should be is passed over. If the stream fails, the nodes before the error are written. Make an error
/// of your own the [source](Error::with_source) of one of the kind [`Input`](crate::ErrorKind::Input).
///
/// A node whose ACL might keep the caller from creating its children has one more entry until they are there. The entry
/// names the caller's own identities or, lacking any, its IPv4 address. If the server gives neither, the job goes on in
/// a second session with a random password, and the entry names that. The entry is also taken back when the job fails
/// or its future is dropped, provided that the server can be reached.
///
/// Sequential nodes that are created later are numbered above the written ones; see [`Numbering`].
pub fn write<'a>(zk: &Client, nodes: impl Stream<Item = Result<Node, Error>> + Send + 'a) -> WriteTree<'a> {
    let nodes = nodes.map_ok(|node| (node, None)).boxed();
    WriteTree {
        zk: zk.clone(),
        nodes,
        sequences: None,
        options: Options::default(),
        observer: Box::new(drop),
    }
}

/// The writing of a stream of nodes, which starts when it is awaited; see [`write()`].
#[must_use = "it does nothing until it is awaited"]
pub struct WriteTree<'a> {
    pub(super) zk: Client,
    /// Each with its stat at the source, in a copy.
    pub(super) nodes: BoxStream<'a, Result<(Node, Option<Stat>)>>,
    /// The source's sequences, as far as they are known beforehand.
    pub(super) sequences: Option<BTreeMap<String, Sequence>>,
    pub(super) options: Options,
    pub(super) observer: Observer<'a>,
}

#[derive(Clone, Default)]
pub(super) struct Options {
    pub overwrite: bool,
    pub create_parents: bool,
    pub dry_run: bool,
    pub approval: Option<Approval>,
    pub numbering: Numbering,
    /// The limit on the sequence numbers that are skipped in a second.
    pub skip_rate: Option<NonZeroU32>,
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

            /// Says what to do about the counters of nodes whose children are numbered, or all gone.
            pub fn numbering(mut self, numbering: $crate::tree::Numbering) -> Self {
                self.options.numbering = numbering;
                self
            }

            /// With `true`, writes nothing, but counts, and fails at a node that is in the way.
            pub fn dry_run(mut self, dry_run: bool) -> Self {
                self.options.dry_run = dry_run;
                self
            }

            /// A dry run fills `approval`, and any other run stops at a node that it would overwrite and that is not
            /// in it.
            pub fn approval(mut self, approval: impl Into<Option<$crate::tree::Approval>>) -> Self {
                self.options.approval = approval.into();
                self
            }
        }
    };
}
pub(super) use write_options;

job!(WriteTree);
write_options!(WriteTree);

impl WriteTree<'_> {
    /// Gives the counters that a [`SequenceScan`] found at the source, by the paths that are to be written. Without
    /// them, each is guessed from the highest number among the node's children.
    pub fn sequences(self, sequences: BTreeMap<String, Sequence>) -> Self {
        Self { sequences: Some(sequences), ..self }
    }

    async fn run(self) -> Result<Progress, Incomplete> {
        let Self { zk, nodes, sequences, options, mut observer } = self;
        let numbering = options.numbering;
        let left_out = prepare(&zk, sequences.as_ref(), numbering).await.map_err(before_any_write)?;
        let mut feed = Feed::start(&zk, options);
        let mut progress = feed.progress();
        let write = async move {
            let scanned = feed_nodes(&zk, nodes, sequences.as_ref(), numbering, &mut feed).await;
            let fed = scanned.as_ref().map(drop).map_err(Error::clone);
            let mut sequences = scanned.ok().map(|scanned| scanned.settle(sequences, numbering));
            let counters_left_out =
                left_out.iter().filter_map(|path| sequences.as_mut()?.remove(path)).count() as u64;
            let (done, written) = feed.finish(sequences).await;
            (
                Progress { counters_left_out: done.counters_left_out + counters_left_out, ..done },
                written.and(fed),
            )
        };
        let observe = async {
            while progress.changed().await.is_ok() {
                let done = *progress.borrow_and_update();
                observer(done);
            }
        };
        let ((done, result), ()) = join(write, observe).await;
        observer(done);
        done.conclude(result)
    }
}

/// Returns the nodes whose counters are to be left as they are.
async fn prepare(
    zk: &Client,
    sequences: Option<&BTreeMap<String, Sequence>>,
    numbering: Numbering,
) -> Result<BTreeSet<String>> {
    catch_up(zk).await?;
    match sequences {
        Some(sequences) if numbering == Numbering::Auto => sequence::counters_to_leave(zk, sequences).await,
        _ => Ok(BTreeSet::new()),
    }
}

/// Queues the nodes for the writer, and looks for sequences among them.
async fn feed_nodes(
    zk: &Client,
    mut nodes: BoxStream<'_, Result<(Node, Option<Stat>)>>,
    known: Option<&BTreeMap<String, Sequence>>,
    numbering: Numbering,
    feed: &mut Feed,
) -> Result<Scanned> {
    let mut scanned = Scanned::default();
    loop {
        // If the writer has stopped, it has the error to tell.
        let next = tokio::select! {
            biased;
            () = feed.stopped() => None,
            next = nodes.try_next() => next?,
        };
        let Some((node, stat)) = next else { return Ok(scanned) };
        refuse_system_path(zk, &node.path)?;
        let counter = sequence::source_counter(&node.path, stat.as_ref(), known);
        scanned.scan.note_with_counter(&node.path, stat.as_ref(), counter);
        scanned.has_stats = stat.is_some();
        let has_counter = counter > 0 && numbering != Numbering::Restart;
        feed.push(Input { node, place: Place::NotCompared, has_counter }).await;
    }
}

#[derive(Default)]
struct Scanned {
    scan: SequenceScan,
    has_stats: bool,
}

impl Scanned {
    /// The sequences to continue. Stats are newer than what was `known` beforehand, and names are only a guess.
    fn settle(
        self,
        known: Option<BTreeMap<String, Sequence>>,
        numbering: Numbering,
    ) -> BTreeMap<String, Sequence> {
        let mut found = self.scan.finish();
        match known {
            _ if numbering == Numbering::Restart => found.clear(),
            _ if self.has_stats => {}
            Some(known) => {
                found
                    .iter_mut()
                    .for_each(|(path, found)| found.next = known.get(path).map_or(0, |it| it.next));
            }
            None if numbering == Numbering::Auto => sequence::drop_long_gaps(&mut found),
            None => {}
        }
        found
    }
}
