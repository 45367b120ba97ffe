//! Sets ACLs, on a subtree or on one node, and compares them with what the server shows.

use std::{collections::VecDeque, sync::Arc};

use super::{
    Incomplete, Progress, batch, catch_up,
    error::{MOST_ATTEMPTS, is_passing},
    progress::{Observer, job},
    system::refuse_system_path,
    walk::ChildrenFirst,
};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Reply, Stat,
    messages::{GetAcl, SetAcl},
};

/// Gives `path` and all below it this ACL. Children come first, so the ACL may lock the caller out.
pub fn set_acl<'a>(
    zk: &Client,
    path: impl Into<String>,
    acl: impl IntoIterator<Item = Acl>,
) -> SetAclTree<'a> {
    SetAclTree { zk: zk.clone(), path: path.into(), acl: acl.into_iter().collect(), observer: Box::new(drop) }
}

/// A recursive change of ACLs, which starts when it is awaited; see [`set_acl`].
#[must_use = "it does nothing until it is awaited"]
pub struct SetAclTree<'a> {
    zk: Client,
    path: String,
    acl: Arc<[Acl]>,
    observer: Observer<'a>,
}

job!(SetAclTree);

impl SetAclTree<'_> {
    async fn run(mut self) -> Result<Progress, Incomplete> {
        let mut changes = AclChanges::new(&self.zk);
        let result = self.change_all(&mut changes).await;
        let rest = changes.finish().await;
        (self.observer)(changes.done);
        changes.done.conclude(result.and(rest))
    }

    async fn change_all(&mut self, changes: &mut AclChanges) -> Result<(), Error> {
        refuse_system_path(&self.zk, &self.path)?;
        catch_up(&self.zk).await?;
        let mut paths = ChildrenFirst::new(&self.zk, &self.path);
        while let Some(path) = paths.next().await? {
            changes.push(path, self.acl.clone()).await?;
            (self.observer)(changes.done);
        }
        Ok(())
    }
}

/// A pipeline of ACL changes, which a `multi` cannot carry. It passes over nodes that are gone.
pub(super) struct AclChanges {
    zk: Client,
    sent: VecDeque<Change>,
    pub done: Progress,
    /// After that nothing is repeated: without a link, each change would wait for a deadline of its own.
    timed_out: bool,
}

struct Change {
    path: String,
    acl: Arc<[Acl]>,
    reply: Reply<Stat>,
}

impl AclChanges {
    pub fn new(zk: &Client) -> Self {
        Self { zk: zk.clone(), sent: VecDeque::new(), done: Progress::default(), timed_out: false }
    }

    /// Sends this change. An error is that of an earlier one.
    pub async fn push(&mut self, path: String, acl: Arc<[Acl]>) -> Result<(), Error> {
        let reply = self.zk.send(SetAcl::new(&path, acl.iter().cloned()));
        self.sent.push_back(Change { path, acl, reply });
        if self.sent.len() >= batch::window(&self.zk) { self.settle_oldest().await } else { Ok(()) }
    }

    /// Waits for all changes, and returns the first error.
    pub async fn finish(&mut self) -> Result<(), Error> {
        let mut result = Ok(());
        while !self.sent.is_empty() {
            result = result.and(self.settle_oldest().await);
        }
        result
    }

    async fn settle_oldest(&mut self) -> Result<(), Error> {
        let Some(Change { path, acl, mut reply }) = self.sent.pop_front() else { return Ok(()) };
        let (mut attempts, mut in_doubt) = (1, false);
        while let Err(error) = reply.await {
            in_doubt |= error.outcome() == Outcome::Unknown;
            self.timed_out |= error.kind() == ErrorKind::RequestTimeout;
            match error.kind() {
                ErrorKind::NoNode => return Ok(()),
                ErrorKind::NoAuth if in_doubt && self.has_locked_us_out(&path, &acl).await => break,
                _ if is_passing(&error) && attempts < MOST_ATTEMPTS && !self.timed_out => attempts += 1,
                _ => {
                    self.done.uncertain += u64::from(in_doubt);
                    return Err(error);
                }
            }
            reply = self.zk.send(SetAcl::new(&path, acl.iter().cloned()));
        }
        self.done.nodes += 1;
        Ok(())
    }

    /// Whether a change whose reply was lost did take effect. The node could be read before it.
    async fn has_locked_us_out(&self, path: &str, acl: &[Acl]) -> bool {
        match self.zk.send(GetAcl::new(path)).await {
            Ok((shown, _)) => could_be(&shown, acl),
            Err(error) => error.kind() == ErrorKind::NoAuth,
        }
    }
}

/// Whether the server has replaced the entry's password hash, as it does for those without ADMIN.
pub(super) fn is_hidden(entry: &Acl) -> bool {
    entry.scheme == "digest" && entry.id.ends_with(":x")
}

/// Whether the two have the same entries.
pub(super) fn is_same(shown: &[Acl], set: &[Acl]) -> bool {
    shown.iter().all(|entry| set.contains(entry)) && set.iter().all(|entry| shown.contains(entry))
}

/// Whether the server may show an ACL that was `set` in this way: with hashes hidden and `auth` filled in.
pub(super) fn could_be(shown: &[Acl], set: &[Acl]) -> bool {
    let fits = |shown: &Acl, set: &Acl| {
        let same_user = || set.id.split(':').next() == shown.id.split(':').next();
        shown.perms == set.perms
            && match set.scheme.as_str() {
                "auth" => !matches!(shown.scheme.as_str(), "world" | "ip"),
                scheme => scheme == shown.scheme && (shown.id == set.id || is_hidden(shown) && same_user()),
            }
    };
    shown.iter().all(|shown| set.iter().any(|set| fits(shown, set)))
        && set.iter().all(|set| shown.iter().any(|shown| fits(shown, set)))
}
