//! Deletes a subtree.

use std::collections::VecDeque;

use super::{
    Incomplete, Progress,
    batch::{self, Batcher, PIPELINE, Sent},
    catch_up::birth,
    error::{MOST_ATTEMPTS, is_passing},
    progress::{Observer, job},
    system::refuse_system_path,
    walk::ChildrenFirst,
};
use crate::{Client, Error, ErrorKind, Outcome, messages::Delete};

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

    /// With `true`, only counts what would be deleted.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    async fn run(self) -> Result<Progress, Incomplete> {
        let mut run =
            Run { job: self, sent: VecDeque::new(), done: Progress::default(), refilled: None, root: None };
        let result = run.passes().await;
        for (paths, reply) in std::mem::take(&mut run.sent) {
            match reply.await {
                Ok(()) => run.done.nodes += paths.len() as u64,
                Err(error) if error.outcome() == Outcome::Unknown => run.done.uncertain += paths.len() as u64,
                Err(_) => {}
            }
        }
        (run.job.observer)(run.done);
        run.done.conclude(result)
    }
}

struct Run<'a> {
    job: DeleteTree<'a>,
    sent: VecDeque<(Vec<String>, Sent)>,
    done: Progress,
    /// The first refusal in this pass of a node that had new children.
    refilled: Option<Error>,
    /// The birth of the root that is to go.
    root: Option<(i64, i64)>,
}

impl Run<'_> {
    async fn passes(&mut self) -> Result<(), Error> {
        refuse_system_path(&self.job.zk, &self.job.path)?;
        self.root = birth(&self.job.zk, &self.job.path).await?;
        let mut passes = 1;
        loop {
            match self.pass().await {
                Err(error) if passes > 1 && error.kind() == ErrorKind::NoNode => return Ok(()),
                result => result?,
            }
            match self.refilled.take() {
                None => return Ok(()),
                Some(error) if passes == MOST_ATTEMPTS => return Err(error.into()),
                Some(_) => passes += 1,
            }
        }
    }

    async fn pass(&mut self) -> Result<(), Error> {
        let mut paths = ChildrenFirst::new(&self.job.zk, &self.job.path);
        let mut batcher = Batcher::new(&self.job.zk);
        while let Some(path) = paths.next().await? {
            let bytes = path.len();
            if !(self.job.keep_root && path == self.job.path)
                && let Some(full) = batcher.push(path, bytes)
            {
                self.send(full);
                self.settle(PIPELINE - 1).await?;
            }
        }
        batcher.take().into_iter().for_each(|rest| self.send(rest));
        self.settle(0).await
    }

    fn send(&mut self, paths: Vec<String>) {
        let deletes = paths.iter().filter(|_| !self.job.dry_run).map(|path| Delete::new(path).into());
        let reply = batch::send(&self.job.zk, deletes);
        self.sent.push_back((paths, reply));
    }

    async fn settle(&mut self, leave: usize) -> Result<(), Error> {
        while self.sent.len() > leave
            && let Some((paths, reply)) = self.sent.pop_front()
        {
            match reply.await {
                Ok(()) => self.done.nodes += paths.len() as u64,
                Err(error) => self.one_by_one(paths, error).await?,
            }
            (self.job.observer)(self.done);
        }
        Ok(())
    }

    /// Repeats a batch that failed with `error`, so that each node gets an answer of its own.
    async fn one_by_one(&mut self, paths: Vec<String>, error: Error) -> Result<(), Error> {
        let in_doubt = error.outcome() == Outcome::Unknown;
        let mut left: Vec<_> = paths.into_iter().map(|path| (path, in_doubt)).collect();
        let is_overtaken = matches!(error.kind(), ErrorKind::NoNode | ErrorKind::NotEmpty);
        let mut failure = (!is_overtaken && !is_passing(&error)).then_some(error);
        let (zk, mut attempts) = (&self.job.zk, 0);
        while failure.is_none() && !left.is_empty() {
            let doubted = left.iter().filter(|(_, in_doubt)| *in_doubt).count() as u64;
            // If an unanswered request took the root, what has these paths now is someone's new tree.
            if doubted > 0
                && birth(zk, &self.job.path).await.inspect_err(|_| self.done.uncertain += doubted)?
                    != self.root
            {
                self.done.nodes += doubted;
                self.refilled = None;
                return Ok(());
            }
            attempts += 1;
            let results = batch::each(zk, &left, |(path, _)| zk.delete(path)).await;
            for ((path, in_doubt), result) in std::mem::take(&mut left).into_iter().zip(results) {
                match result {
                    Ok(()) => self.done.nodes += 1,
                    Err(error) if error.kind() == ErrorKind::NoNode => self.done.nodes += u64::from(in_doubt),
                    Err(error) if error.kind() == ErrorKind::NotEmpty => {
                        _ = self.refilled.get_or_insert(error)
                    }
                    Err(error) => {
                        left.push((path, in_doubt || error.outcome() == Outcome::Unknown));
                        if !is_passing(&error) || attempts == MOST_ATTEMPTS {
                            failure.get_or_insert(error);
                        }
                    }
                }
            }
        }
        self.done.uncertain += left.iter().filter(|(_, in_doubt)| *in_doubt).count() as u64;
        failure.map_or(Ok(()), Err)
    }
}
