//! Deletes a subtree.

use futures_util::StreamExt;

use super::{
    Entry, Incomplete, Progress,
    bulk::{JobRetry, answers, read_all},
    catch_up::{catch_up, last_zxid, node_id},
    progress::{Observer, job},
    system::refuse_system_path,
    walk,
    walk::ChildrenFirst,
};
use crate::{Client, Error, ErrorKind, Outcome, Result, messages::Delete};

/// How often it walks the subtree before it gives up on others who keep adding nodes.
const MOST_PASSES: u8 = 10;

/// Deletes `path` and all below it, children first. For `/`, deletes all below it but the server's `/zookeeper`.
///
/// It fails as [`NoNode`](ErrorKind::NoNode) if `path` is missing from the start. Nodes that others delete meanwhile
/// are passed over and nodes that they add are deleted too; if they keep adding, it gives up as
/// [`NotEmpty`](ErrorKind::NotEmpty).
pub fn delete<'a>(zk: &Client, path: impl Into<String>) -> DeleteTree<'a> {
    let path = path.into();
    DeleteTree { zk: zk.clone(), keep_root: path == "/", path, dry_run: false, observer: Box::new(drop) }
}

/// A recursive delete, which starts when it is awaited; see [`delete`].
#[must_use = "it does nothing until it is awaited"]
pub struct DeleteTree<'a> {
    zk: Client,
    path: String,
    keep_root: bool,
    dry_run: bool,
    observer: Observer<'a>,
}

job!(DeleteTree);

impl DeleteTree<'_> {
    /// Deletes only what lies below the path.
    pub fn keep_root(self) -> Self {
        Self { keep_root: true, ..self }
    }

    /// With `true`, only counts what would be deleted: the nodes, their bytes, and how many of them are ephemeral.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    async fn run(self) -> Result<Progress, Incomplete> {
        let mut run = Run { job: self, done: Progress::default(), refilled: None };
        let result = run.passes().await;
        (run.job.observer)(run.done);
        run.done.conclude(result)
    }
}

struct Run<'a> {
    job: DeleteTree<'a>,
    done: Progress,
    /// The first refusal in this pass of a node that had new children.
    refilled: Option<Error>,
}

impl Run<'_> {
    async fn passes(&mut self) -> Result<()> {
        refuse_system_path(&self.job.zk, &self.job.path)?;
        let root = node_id(&self.job.zk, &self.job.path).await?;
        let mut passes = 1;
        loop {
            match self.pass().await {
                Err(error) if passes > 1 && error.kind() == ErrorKind::NoNode => return Ok(()),
                result => result?,
            }
            match self.refilled.take() {
                None => return Ok(()),
                Some(error) if passes == MOST_PASSES => return Err(error),
                // The tree is gone, and what has its path now is someone's new one.
                Some(_) if node_id(&self.job.zk, &self.job.path).await? != root => return Ok(()),
                Some(_) => passes += 1,
            }
        }
    }

    async fn pass(&mut self) -> Result<()> {
        let nodes = walk(&self.job.zk, &self.job.path);
        let mut nodes =
            ChildrenFirst::new(&self.job.zk, if self.job.dry_run { nodes.with_stats() } else { nodes });
        while let Some(mut chunk) = nodes.next_chunk().await? {
            chunk.retain(|node| node.depth > 0 || !self.job.keep_root);
            // Children must go before their parents, and no other order matters.
            chunk.sort_by_key(|node| std::cmp::Reverse(node.depth));
            for level in chunk.chunk_by(|a, b| a.depth == b.depth) {
                if self.job.dry_run {
                    self.count(level)
                } else {
                    let deletes: Vec<_> = level.iter().map(|node| (node.path.as_str(), None)).collect();
                    let refilled = delete_level(&self.job.zk, &deletes, &mut self.done).await?;
                    self.refilled = self.refilled.take().or(refilled);
                }
                (self.job.observer)(self.done);
            }
        }
        Ok(())
    }

    fn count(&mut self, nodes: &[Entry]) {
        for stat in nodes.iter().filter_map(|node| node.stat) {
            self.done.nodes += 1;
            self.done.ephemeral += u64::from(stat.is_ephemeral());
            self.done.bytes += u64::try_from(stat.data_length).unwrap_or(0);
        }
    }
}

/// A node to delete, and the version that it must have.
pub(super) type Deletion<'p> = (&'p str, Option<i32>);

/// Deletes nodes of which none is another's ancestor. Returns the first refusal of a node that has children.
pub(super) async fn delete_level(
    zk: &Client,
    nodes: &[Deletion<'_>],
    done: &mut Progress,
) -> Result<Option<Error>> {
    let (zk, mut retry) = (zk.batched(), JobRetry::new(zk));
    let listed_by = last_zxid(&zk).await?;
    let (mut left, mut refilled) = (nodes.to_vec(), None);
    while !left.is_empty() {
        let send = |(path, version): Deletion<'_>| {
            zk.send(version.into_iter().fold(Delete::new(path), Delete::version))
        };
        let mut deletes = answers(left.drain(..).map(|node| (node, send(node))).collect::<Vec<_>>());
        let (mut in_doubt, mut failures) = (Vec::new(), Vec::new());
        while let Some((node, result)) = deletes.next().await {
            match result {
                Ok(()) => done.nodes += 1,
                Err(error) if error.kind() == ErrorKind::NoNode => {}
                Err(error) if error.kind() == ErrorKind::NotEmpty => _ = refilled.get_or_insert(error),
                Err(error) => {
                    if error.outcome() == Outcome::Unknown {
                        in_doubt.push(node)
                    } else {
                        left.push(node)
                    }
                    failures.push((error.is_transient(), node, error));
                    continue;
                }
            }
            retry.note_progress();
        }
        let Some((.., error)) =
            failures.into_iter().min_by_key(|(is_transient, node, _)| (*is_transient, *node))
        else {
            break;
        };
        done.uncertain = in_doubt.len() as u64;
        retry.after(error).await?;
        let remaining = remaining(&zk, &in_doubt, listed_by).await?;
        done.nodes += std::mem::take(&mut done.uncertain) - remaining.len() as u64;
        left.extend(remaining);
    }
    Ok(refilled)
}

/// The `nodes` whose unanswered deletes were not applied. A node that is newer than `zxid` has taken the place of a
/// deleted one, and a repeat must spare it.
async fn remaining<'p>(zk: &Client, nodes: &[Deletion<'p>], zxid: i64) -> Result<Vec<Deletion<'p>>> {
    catch_up(zk).await?;
    let is_old = |node: &Deletion<'p>, stat: Result<Option<crate::Stat>>| {
        Ok(stat?.filter(|it| it.czxid <= zxid).map(|_| *node))
    };
    Ok(read_all(zk, nodes, |(path, _)| zk.exists(path), is_old).await?.into_iter().flatten().collect())
}
