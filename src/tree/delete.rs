//! Deletes a subtree.

use futures_util::StreamExt;

use super::{
    Approval, Entry, Incomplete, Progress,
    approval::{Action, Gate},
    bulk::{JobRetry, answers, read_all},
    catch_up::{catch_up, last_zxid, node_id},
    delete_unchanged::{Revision, delete_revisions},
    progress::{Observer, job},
    system::refuse_system_path,
    walk,
    walk::ChildrenFirst,
};
use crate::{Client, Error, ErrorKind, Outcome, Result, Stat, messages::Delete};

/// How often it walks the subtree before it gives up on others who keep adding nodes.
const MOST_PASSES: u8 = 10;

/// Deletes `path` and all below it, children first. For `/`, deletes all below it but the server's `/zookeeper`.
///
/// It fails as [`NoNode`](ErrorKind::NoNode) if `path` is missing from the start. Nodes that others delete meanwhile
/// are passed over and nodes that they add are deleted too; if they keep adding, it gives up as
/// [`NotEmpty`](ErrorKind::NotEmpty).
pub fn delete<'a>(zk: &Client, path: impl Into<String>) -> DeleteTree<'a> {
    let path = path.into();
    DeleteTree {
        zk: zk.clone(),
        keep_root: path == "/",
        path,
        dry_run: false,
        approval: None,
        observer: Box::new(drop),
    }
}

/// A recursive delete, which starts when it is awaited; see [`delete`].
#[must_use = "it does nothing until it is awaited"]
pub struct DeleteTree<'a> {
    zk: Client,
    path: String,
    keep_root: bool,
    dry_run: bool,
    approval: Option<Approval>,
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

    /// A dry run fills `approval`, and any other run deletes only its nodes. Nodes that others add or change then stay,
    /// with their ancestors.
    pub fn approval(self, approval: impl Into<Option<Approval>>) -> Self {
        Self { approval: approval.into(), ..self }
    }

    async fn run(mut self) -> Result<Progress, Incomplete> {
        let gate = Gate::new(self.approval.take(), self.dry_run);
        let mut run = Run { job: self, gate, done: Progress::default(), refilled: None };
        let result = run.passes().await;
        (run.job.observer)(run.done);
        run.done.conclude(result)
    }
}

struct Run<'a> {
    job: DeleteTree<'a>,
    gate: Gate,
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
                None => return self.gate.check("delete", None),
                Some(error) if passes == MOST_PASSES => return Err(error),
                // The tree is gone, and what has its path now is someone's new one.
                Some(_) if node_id(&self.job.zk, &self.job.path).await? != root => return Ok(()),
                Some(_) => passes += 1,
            }
        }
    }

    async fn pass(&mut self) -> Result<()> {
        let nodes = walk(&self.job.zk, &self.job.path);
        let needs_stats = self.job.dry_run || self.gate.is_binding();
        let mut nodes =
            ChildrenFirst::new(&self.job.zk, if needs_stats { nodes.with_stats() } else { nodes });
        while let Some(mut chunk) = nodes.next_chunk().await? {
            chunk.retain(|node| node.depth > 0 || !self.job.keep_root);
            chunk.retain(|node| {
                self.gate.admit(Action::Delete, &node.path, node.stat.as_ref().map(Revision::of))
            });
            if self.job.dry_run {
                self.count(&chunk);
            } else if self.gate.is_binding() {
                self.delete_approved(chunk).await?;
            } else {
                self.delete(chunk).await?;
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
        (self.job.observer)(self.done);
    }

    async fn delete_approved(&mut self, nodes: Vec<Entry>) -> Result<()> {
        let nodes =
            nodes.into_iter().filter_map(|node| Some((node.path, Revision::of(&node.stat?)))).collect();
        let spare = |error: Error| match error.kind() {
            ErrorKind::NoAuth => Err(error),
            _ => {
                self.gate.spare(error.path().unwrap_or_default());
                Ok(())
            }
        };
        delete_revisions(&self.job.zk, nodes, &mut self.done, spare, &mut self.job.observer).await
    }

    async fn delete(&mut self, mut nodes: Vec<Entry>) -> Result<()> {
        // Children must go before their parents, and no other order matters.
        nodes.sort_by_key(|node| std::cmp::Reverse(node.depth));
        for level in nodes.chunk_by(|a, b| a.depth == b.depth) {
            let deletes: Vec<_> = level.iter().map(|node| (node.path.as_str(), None)).collect();
            for error in delete_level(&self.job.zk, &deletes, &mut self.done).await? {
                if error.kind() != ErrorKind::NotEmpty {
                    return Err(error);
                }
                self.refilled.get_or_insert(error);
            }
            (self.job.observer)(self.done);
        }
        Ok(())
    }
}

/// A node to delete, and the version that it must have.
pub(super) type Deletion<'p> = (&'p str, Option<i32>);

/// Deletes nodes of which none is another's ancestor. Returns the errors of those that have children, have another
/// version or may not be deleted, in the order of their paths.
pub(super) async fn delete_level(
    zk: &Client,
    nodes: &[Deletion<'_>],
    done: &mut Progress,
) -> Result<Vec<Error>> {
    let (zk, mut retry) = (zk.batched(), JobRetry::new(zk));
    let listed_by = last_zxid(&zk).await?;
    let (mut left, mut refused) = (nodes.to_vec(), Vec::new());
    while !left.is_empty() {
        let send = |(path, version): Deletion<'_>| {
            zk.send(version.into_iter().fold(Delete::new(path), Delete::version))
        };
        let mut deletes =
            answers(zk.burst(|| left.drain(..).map(|node| (node, send(node))).collect::<Vec<_>>()));
        let (mut in_doubt, mut failures) = (Vec::new(), Vec::new());
        while let Some((node, result)) = deletes.next().await {
            match result {
                Ok(()) => done.nodes += 1,
                Err(error) if error.kind() == ErrorKind::NoNode => {}
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NotEmpty | ErrorKind::BadVersion | ErrorKind::NoAuth
                    ) =>
                {
                    refused.push(error)
                }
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
        catch_up(&zk).await?;
        // A repeat must spare a node that has taken the place of the one that was meant.
        let is_replaced = |stat: &Stat| stat.czxid > listed_by;
        let (unsent, unconditional): (Vec<_>, _) =
            left.into_iter().partition(|(_, version)| version.is_some());
        left = unconditional;
        for (node, stat) in unsent.iter().zip(stats(&zk, &unsent).await?) {
            match stat {
                Some(stat) if is_replaced(&stat) => refused.push(refusal(ErrorKind::BadVersion, node.0)),
                _ => left.push(*node),
            }
        }
        for (node, stat) in in_doubt.iter().zip(stats(&zk, &in_doubt).await?) {
            match stat {
                Some(stat) if !is_replaced(&stat) => left.push(*node),
                _ => done.nodes += 1,
            }
        }
        done.uncertain = 0;
    }
    refused.sort_by(|one, other| one.path().cmp(&other.path()));
    Ok(refused)
}

async fn stats(zk: &Client, nodes: &[Deletion<'_>]) -> Result<Vec<Option<Stat>>> {
    read_all(zk, nodes, |(path, _)| zk.exists(path), |_, stat| stat).await
}

/// The error of a delete that is refused in the server's place.
pub(super) fn refusal(kind: ErrorKind, path: &str) -> Error {
    Error::new(kind, Outcome::Refused).during("delete", Some(path))
}
