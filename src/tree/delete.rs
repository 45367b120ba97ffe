//! Deletes a subtree.

use futures_util::StreamExt;

use super::{
    Entry, Incomplete, Progress,
    bulk::{JobRetry, answers, read_all},
    catch_up::{catch_up, node_id},
    progress::{Observer, job},
    system::refuse_system_path,
    walk,
    walk::ChildrenFirst,
};
use crate::{Client, Error, ErrorKind, Outcome, Result, messages::SaveSession, retry::Retry};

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
                    self.delete_level(level).await?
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

    async fn delete_level(&mut self, nodes: &[Entry]) -> Result<()> {
        let (zk, mut retry) = (self.job.zk.batched(), JobRetry::new(&self.job.zk));
        // Every node that the walk has found was created by this transaction or an earlier one.
        let listed_by = Retry::new(&zk).run(|zk| zk.send(SaveSession)).await?.last_zxid();
        let mut left: Vec<_> = nodes.iter().map(|node| node.path.as_str()).collect();
        while !left.is_empty() {
            let mut deletes = answers(left.drain(..).map(|path| (path, zk.delete(path))).collect::<Vec<_>>());
            let (mut in_doubt, mut failures) = (Vec::new(), Vec::new());
            while let Some((path, result)) = deletes.next().await {
                match result {
                    Ok(()) => self.done.nodes += 1,
                    Err(error) if error.kind() == ErrorKind::NoNode => {}
                    Err(error) if error.kind() == ErrorKind::NotEmpty => {
                        _ = self.refilled.get_or_insert(error)
                    }
                    Err(error) => {
                        if error.outcome() == Outcome::Unknown {
                            in_doubt.push(path)
                        } else {
                            left.push(path)
                        }
                        failures.push((error.is_transient(), path, error));
                        continue;
                    }
                }
                retry.note_progress();
            }
            let Some((.., error)) =
                failures.into_iter().min_by_key(|(is_transient, path, _)| (*is_transient, *path))
            else {
                break;
            };
            self.done.uncertain = in_doubt.len() as u64;
            retry.after(error).await?;
            let remaining = remaining(&zk, &in_doubt, listed_by).await?;
            self.done.nodes += std::mem::take(&mut self.done.uncertain) - remaining.len() as u64;
            left.extend(remaining);
        }
        Ok(())
    }
}

/// The `paths` whose unanswered deletes were not applied. A node that is newer than `zxid` has taken the place of a
/// deleted one, and a repeat must spare it.
async fn remaining<'p>(zk: &Client, paths: &[&'p str], zxid: i64) -> Result<Vec<&'p str>> {
    catch_up(zk).await?;
    let is_old = |path: &&'p str, stat: Result<Option<crate::Stat>>| {
        Ok(stat?.filter(|it| it.czxid <= zxid).map(|_| *path))
    };
    Ok(read_all(zk, paths, |path| zk.exists(path), is_old).await?.into_iter().flatten().collect())
}
