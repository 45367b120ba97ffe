//! Sets ACLs, on a subtree or on one node, and compares them with what the server shows.

use std::sync::Arc;

use futures_util::StreamExt;

use super::{
    Approval, Incomplete, Progress,
    approval::{Action, Gate},
    bulk::{self, JobRetry, answers, read_all},
    catch_up,
    error::overtaken,
    progress::{Observer, job},
    system::refuse_system_path,
    walk,
    walk::ChildrenFirst,
};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Result,
    messages::{GetAcl, SetAcl},
};

/// Gives `path` and all below it this ACL. Children come first, so the ACL may lock the caller out.
pub fn set_acl<'a>(
    zk: &Client,
    path: impl Into<String>,
    acl: impl IntoIterator<Item = Acl>,
) -> SetAclTree<'a> {
    SetAclTree {
        zk: zk.clone(),
        path: path.into(),
        acl: acl.into_iter().collect(),
        dry_run: false,
        approval: None,
        observer: Box::new(drop),
    }
}

/// A recursive change of ACLs, which starts when it is awaited; see [`set_acl`].
#[must_use = "it does nothing until it is awaited"]
pub struct SetAclTree<'a> {
    zk: Client,
    path: String,
    acl: Arc<[Acl]>,
    dry_run: bool,
    approval: Option<Approval>,
    observer: Observer<'a>,
}

job!(SetAclTree);

impl SetAclTree<'_> {
    /// With `true`, only counts the nodes.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// A dry run fills `approval`, and any other run changes only its nodes. A change of their data does not matter.
    pub fn approval(self, approval: impl Into<Option<Approval>>) -> Self {
        Self { approval: approval.into(), ..self }
    }

    async fn run(mut self) -> Result<Progress, Incomplete> {
        let mut done = Progress::default();
        let result = self.change_all(&mut done).await;
        (self.observer)(done);
        done.conclude(result)
    }

    async fn change_all(&mut self, done: &mut Progress) -> Result<()> {
        refuse_system_path(&self.zk, &self.path)?;
        catch_up(&self.zk).await?;
        let mut nodes = ChildrenFirst::new(&self.zk, walk(&self.zk, &self.path).with_stats());
        let mut gate = Gate::new(self.approval.take(), self.dry_run);
        while let Some(mut chunk) = nodes.next_chunk().await? {
            chunk.retain(|node| {
                gate.admit(Action::Overwrite, &node.path, node.stat.map(|it| (it.czxid, it.aversion)))
            });
            for nodes in chunk.chunks(bulk::UNBATCHED) {
                let changes = nodes.iter().map(|node| AclChange {
                    path: node.path.clone(),
                    acl: self.acl.clone(),
                    aversion: node.stat.unwrap_or_default().aversion,
                });
                if self.dry_run {
                    done.nodes += nodes.len() as u64;
                } else {
                    set_acls(&self.zk, changes.collect(), done).await?;
                }
                (self.observer)(*done);
            }
        }
        gate.check("set ACL", None)
    }
}

/// A new ACL for a node whose present one has `aversion`.
pub(super) struct AclChange {
    pub path: String,
    pub acl: Arc<[Acl]>,
    pub aversion: i32,
}

/// Makes the changes, which a `multi` cannot carry, and counts them. It passes over nodes that are gone.
///
/// A refusal of one change does not keep the others from being made. The first such error is returned.
pub(super) async fn set_acls(zk: &Client, changes: Vec<AclChange>, done: &mut Progress) -> Result<()> {
    let (mut retry, mut refusal) = (JobRetry::new(zk), None);
    for changes in changes.chunks(bulk::most_calls(zk).min(bulk::UNBATCHED)) {
        // Each with whether it has been sent without an answer. Its repeat must then not undo a later change.
        let mut left: Vec<_> = changes.iter().map(|change| (change, false)).collect();
        while !left.is_empty() {
            let sent = left.drain(..).map(|(change, in_doubt)| {
                let set = SetAcl::new(&change.path, change.acl.iter().cloned());
                ((change, in_doubt), zk.send(if in_doubt { set.version(change.aversion) } else { set }))
            });
            let (mut sent, mut changed, mut failure) = (answers(sent.collect::<Vec<_>>()), Vec::new(), None);
            while let Some(((change, in_doubt), result)) = sent.next().await {
                match result {
                    Ok(_) => {
                        done.nodes += 1;
                        retry.note_progress();
                    }
                    Err(error) => match error.kind() {
                        ErrorKind::NoNode => {}
                        ErrorKind::BadVersion | ErrorKind::NoAuth if in_doubt => changed.push(change),
                        _ if error.outcome() == Outcome::Refused && !error.is_transient() => {
                            _ = refusal.get_or_insert(error)
                        }
                        _ => {
                            left.push((change, in_doubt || error.outcome() == Outcome::Unknown));
                            failure = failure.filter(|first: &Error| !first.is_transient()).or(Some(error));
                        }
                    },
                }
            }
            let earlier = done.uncertain;
            done.uncertain += (changed.len() + left.iter().filter(|(_, in_doubt)| *in_doubt).count()) as u64;
            if let Some(error) = failure {
                retry.after(error).await?;
            }
            let applied =
                read_all(zk, &changed, |change| zk.send(GetAcl::new(&change.path)), was_applied).await?;
            done.uncertain = earlier;
            for (change, is_applied) in changed.into_iter().zip(applied) {
                *(if is_applied { &mut done.nodes } else { &mut done.uncertain }) += 1;
                refusal = refusal.or_else(|| (!is_applied).then(|| overtaken("set ACL", &change.path)));
            }
        }
    }
    refusal.map_or(Ok(()), Err)
}

/// Whether a change whose reply was lost took effect. The node could be read before it, so it may have locked us out.
fn was_applied(change: &&AclChange, shown: Result<(Vec<Acl>, crate::Stat)>) -> Result<bool> {
    match shown {
        Ok((shown, _)) => Ok(could_be(&shown, &change.acl)),
        Err(error) if matches!(error.kind(), ErrorKind::NoAuth | ErrorKind::NoNode) => Ok(true),
        Err(error) => Err(error),
    }
}

/// Whether the server has replaced the entry's password hash, as it does for those without ADMIN.
pub(super) fn is_hidden(entry: &Acl) -> bool {
    entry.scheme == "digest" && entry.id.ends_with(":x")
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
