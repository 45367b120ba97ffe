//! Copies a subtree, within a cluster or to another.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering},
};

use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::{
    Incomplete, Node, Numbering, Progress, Sequence, SequenceScan, catch_up,
    end::{End, refuse_overlap},
    error::before_any_write,
    progress::{Observer, job},
    walk,
    write::{Options, WriteTree, write_options},
};
use crate::{Client, Error, ErrorKind, Stat};

/// A node with its path at the target, and its stat at the source.
type Copied = Result<(Node, Option<Stat>), Error>;

/// Copies `from` and all below it, with data and ACLs, so that `to` becomes the copy of `from`.
///
/// `source` and `target` may be the same client. Ephemeral nodes are left out and counted; container and TTL nodes
/// become persistent ones, as the server does not show the difference. The nodes are written as by
/// [`write`](super::write). It refuses ends of which one lies inside the other.
pub fn copy<'a>(
    source: &Client,
    from: impl Into<String>,
    target: &Client,
    to: impl Into<String>,
) -> CopyTree<'a> {
    CopyTree {
        from: End { zk: source.clone(), path: from.into() },
        to: End { zk: target.clone(), path: to.into() },
        acls: true,
        options: Options::default(),
        observer: Box::new(drop),
    }
}

/// A copy, which starts when it is awaited; see [`copy`].
#[must_use = "it does nothing until it is awaited"]
pub struct CopyTree<'a> {
    from: End,
    to: End,
    acls: bool,
    options: Options,
    observer: Observer<'a>,
}

job!(CopyTree);
write_options!(CopyTree);

impl CopyTree<'_> {
    /// Gives new nodes the target handle's default ACL, and leaves the ACLs of existing ones. It is many times
    /// faster, as reading ACLs takes a request a node.
    pub fn without_acls(self) -> Self {
        Self { acls: false, ..self }
    }

    async fn run(self) -> Result<Progress, Incomplete> {
        let Self { from, to, acls, options, mut observer } = self;
        Progress::default().conclude(prepare(&from, &to).await)?;
        let ephemeral = AtomicU64::new(0);
        let counted = |done| Progress { ephemeral: ephemeral.load(Ordering::Relaxed), ..done };
        let entries = walk(&from.zk, &from.path).with_data();
        let nodes = if acls { entries.with_acls() } else { entries }.try_filter_map(|entry| {
            let is_ephemeral = entry.is_ephemeral();
            ephemeral.fetch_add(is_ephemeral.into(), Ordering::Relaxed);
            let node = Node { path: to.place(&entry.path, &from), data: entry.data, acl: entry.acl };
            std::future::ready(Ok((!is_ephemeral).then_some((node, entry.stat))))
        });
        let (mut nodes, mut first, mut sequences) = (nodes.boxed(), Vec::new(), None);
        // Counters that would take too long must be known before any write.
        if options.numbering == Numbering::Auto {
            sequences = Some(match read_ahead(&mut nodes, &mut first).await {
                Some(sequences) => sequences,
                None => find_sequences(&from, &to).await.map_err(before_any_write)?,
            });
        }
        let nodes = stream::iter(first).chain(nodes).boxed();
        let observer = Box::new(|done| observer(counted(done)));
        let result = WriteTree { zk: to.zk.clone(), nodes, sequences, options, observer }.await;
        result.map(counted).map_err(|stop| Incomplete { done: counted(stop.done), ..stop })
    }
}

async fn prepare(from: &End, to: &End) -> Result<(), Error> {
    // These check the paths.
    from.zk.chroot(&from.path)?;
    to.zk.chroot(&to.path)?;
    catch_up(&from.zk).await?;
    refuse_overlap("copy", from, to).await
}

/// Moves up to a walk's budget of `nodes` into `first`. Returns their sequences if they are all that will be copied.
async fn read_ahead(
    nodes: &mut (impl Stream<Item = Copied> + Unpin),
    first: &mut Vec<Copied>,
) -> Option<BTreeMap<String, Sequence>> {
    let (mut scan, mut room) = (SequenceScan::default(), walk::BUDGET);
    while let Some(item) = nodes.next().await {
        first.push(item);
        let Some(Ok((node, stat))) = first.last() else { break };
        scan.note(&node.path, stat.as_ref());
        room = room.checked_sub(walk::NODE_WEIGHT + node.bytes())?;
    }
    Some(scan.finish())
}

/// Finds the sequences of a source that is too large to hold, in a walk of their own.
async fn find_sequences(from: &End, to: &End) -> Result<BTreeMap<String, Sequence>, Error> {
    let (mut entries, mut scan) = (walk(&from.zk, &from.path).with_stats(), SequenceScan::default());
    while let Some(entry) = entries.next().await {
        match entry {
            Ok(entry) => scan.note(&entry.path, entry.stat.as_ref()),
            // The copy stops when it gets there.
            Err(error) if error.kind() == ErrorKind::NoAuth => break,
            Err(error) => return Err(error),
        }
    }
    Ok(scan.finish().into_iter().map(|(path, sequence)| (to.place(&path, from), sequence)).collect())
}
