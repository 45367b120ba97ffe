//! A transaction that is applied once, however many of its replies are lost.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::try_join_all;

use crate::{
    Client, Error, ErrorKind, Outcome, Result,
    messages::{Create, Multi, MultiOp},
    path,
    recipes::retry::retry,
    retry::Retry,
};

/// The first step is one that nobody else makes and that cannot succeed twice. So if it fails after a lost reply, the
/// transaction was applied.
pub(super) struct Transaction {
    steps: Vec<MultiOp>,
    /// Those that are missing are created in the transaction, since a worker removes an empty one at any time.
    directories: Vec<String>,
}

impl Transaction {
    pub fn new(first: impl Into<MultiOp>) -> Self {
        Self { steps: vec![first.into()], directories: Vec::new() }
    }

    pub fn and(self, step: impl Into<MultiOp>) -> Self {
        self.and_all([step])
    }

    pub fn and_all(mut self, steps: impl IntoIterator<Item = impl Into<MultiOp>>) -> Self {
        self.steps.extend(steps.into_iter().map(Into::into));
        self
    }

    /// Names the directories, each inside the one before, that a step creates a node in.
    pub fn within(self, directories: Vec<String>) -> Self {
        Self { directories, ..self }
    }

    pub async fn commit(&self, zk: &Client) -> Result<()> {
        self.commit_noting(zk, &AtomicBool::new(false)).await
    }

    /// [`commit`](Self::commit), with `is_in_doubt` set for as long as it may have been applied.
    pub async fn commit_noting(&self, zk: &Client, is_in_doubt: &AtomicBool) -> Result<()> {
        let (mut policy, mut missing) = (Retry::forever(zk), &self.directories[..0]);
        let doubted_before = is_in_doubt.load(Ordering::Relaxed);
        let mut was_unanswered = false;
        loop {
            is_in_doubt.store(true, Ordering::Relaxed);
            let Err(error) = zk.send(self.multi(missing)).await else { return Ok(()) };
            match error.multi_index() {
                Some(0) if was_unanswered && self.is_repeat(error.kind()) => return Ok(()),
                Some(1..) if error.outcome() == Outcome::Refused => was_unanswered = false,
                _ => was_unanswered |= error.outcome() == Outcome::Unknown,
            }
            is_in_doubt.store(doubted_before || was_unanswered, Ordering::Relaxed);
            let recovery = async {
                if self.is_about_directories(&error) {
                    missing = self.missing_directories(zk).await?;
                    return Ok(());
                }
                policy.after(error).await?;
                zk.connected().await.map(drop)
            };
            if let Err(error) = recovery.await {
                return Err(if was_unanswered { error.with_outcome(Outcome::Unknown) } else { error });
            }
        }
    }

    fn multi(&self, missing: &[String]) -> Multi {
        let directories = missing.iter().map(|path| Create::new(path, "").container().into());
        let (first, rest) = self.steps.split_at(1);
        first.iter().cloned().chain(directories).chain(rest.iter().cloned()).collect()
    }

    /// Whether the first step fails with `kind` when it is made a second time.
    fn is_repeat(&self, kind: ErrorKind) -> bool {
        match self.steps[0] {
            MultiOp::Create(_) => kind == ErrorKind::NodeExists,
            _ => matches!(kind, ErrorKind::NoNode | ErrorKind::BadVersion),
        }
    }

    /// Whether a directory was there after all, or was missing. The parent of the first is not ours to create.
    fn is_about_directories(&self, error: &Error) -> bool {
        let is_directory = |path: &str| self.directories.iter().any(|directory| directory == path);
        error.operation() == "create"
            && match error.kind() {
                ErrorKind::NodeExists => error.path().is_some_and(is_directory),
                ErrorKind::NoNode => error.path().and_then(path::parent).is_some_and(is_directory),
                _ => false,
            }
    }

    async fn missing_directories(&self, zk: &Client) -> Result<&[String]> {
        let stats =
            try_join_all(self.directories.iter().map(|path| retry(zk, move || zk.exists(path)))).await?;
        Ok(&self.directories[stats.iter().take_while(|stat| stat.is_some()).count()..])
    }
}
