//! Makes a sync's changes in a subtree.

use std::collections::{BTreeMap, HashMap};

use super::{
    Change, Rules,
    plan::{Seen, Surplus},
};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Result, Stat,
    messages::GetAcl,
    path,
    retry::Retry,
    tree::{
        Differences, Entry, Node, Numbering, Parents, Progress, Sequence,
        acl::is_hidden,
        bulk::{self, read_all},
        delete_unchanged::delete_revisions,
        end::End,
        parents::create_ancestors,
        system::refuse_system_path,
        throttle::Throttle,
        write::{Feed, Found, Input, Options, Place},
    },
};

pub(super) struct SubtreeWriter {
    to: End,
    rules: Rules,
    throttle: Throttle,
    /// Started by the first write.
    feed: Option<Feed>,
    /// The latest new node and its new ancestors, with their ACLs.
    new_branch: Vec<(String, Vec<Acl>)>,
}

impl SubtreeWriter {
    pub fn new(to: &End, rules: &Rules) -> Self {
        let throttle = Throttle::new(&to.zk, rules.rate);
        Self { to: to.clone(), rules: rules.clone(), throttle, feed: None, new_branch: Vec::new() }
    }

    /// How many changes it should be given at once.
    pub fn chunk_size(&self) -> usize {
        self.throttle.step(bulk::most_calls(&self.to.zk))
    }

    /// Checks that `changes` may be made, and gives each new node an ACL.
    pub async fn prepare(&mut self, changes: &mut [Change]) -> Result<()> {
        let mut created = Vec::new();
        for change in changes {
            refuse_system_path(&self.to.zk, &self.to.below(change.path()))?;
            if let Change::Create(node) = change {
                created.push(node);
            }
        }
        if let Some(root) = created.first_mut().filter(|node| node.path == "/") {
            self.prepare_root(root).await?;
        }
        let inherited = self.read_parents(&created).await?;
        for node in created {
            let parent = path::parent(&node.path);
            while self.new_branch.pop_if(|(path, _)| path::strip_root(&node.path, path).is_none()).is_some() {
            }
            let acl = node.acl.get_or_insert_with(|| {
                let of_new_parent = self.new_branch.last().map(|(_, acl)| acl);
                let of_parent = of_new_parent.or(parent.and_then(|parent| inherited.get(parent)));
                of_parent
                    .filter(|_| inherits(&self.to.zk))
                    .map_or(self.to.zk.default_acl(), Vec::as_slice)
                    .to_vec()
            });
            self.new_branch.push((node.path.clone(), acl.clone()));
        }
        Ok(())
    }

    pub async fn write(&mut self, changes: Vec<Change>, has_counter: impl Fn(&Entry) -> bool) -> Result<()> {
        self.throttle.admit(changes.len()).await;
        for change in changes {
            let (new, place) = match change {
                Change::Create(new) => (new, Place::Free),
                Change::Update { old, mut new } => {
                    let differences = Differences::between(&old, &new);
                    new.acl.take_if(|_| !differences.acl);
                    (new, Place::Taken(Box::new(Found::compared(old.stat, old.acl, !differences.data))))
                }
                Change::Delete { .. } | Change::Advance { .. } => continue,
            };
            let has_counter = has_counter(&new);
            let node = Node { path: self.to.below(&new.path), data: new.data, acl: new.acl };
            if !self.feed().push(Input { node, place, has_counter }).await {
                // `finish` has the writer's own error.
                return Err(Error::not_sent(ErrorKind::EarlierWriteFailed));
            }
        }
        Ok(())
    }

    /// Waits for the writes, and then advances these counters.
    pub async fn finish(
        &mut self,
        counters: Option<BTreeMap<String, Sequence>>,
        done: &mut Progress,
    ) -> Result<()> {
        if counters.as_ref().is_some_and(|counters| !counters.is_empty()) {
            self.feed();
        }
        let Some(feed) = self.feed.take() else { return Ok(()) };
        let placed =
            counters.map(|all| all.into_iter().map(|(path, it)| (self.to.below(&path), it)).collect());
        let result;
        (*done, result) = feed.finish(placed).await;
        result
    }

    /// Deletes `nodes`, in which each comes after its children.
    pub async fn delete(&mut self, nodes: &[Surplus], done: &mut Progress) -> Result<()> {
        self.throttle.admit(nodes.len()).await;
        let nodes = nodes.iter().filter_map(|node| match node.seen {
            Seen::Revision(revision) => Some((self.to.below(&node.path), revision)),
            Seen::Data(_) => None,
        });
        let nodes = nodes.collect();
        delete_revisions(&self.to.zk, nodes, done, Err, drop).await
    }

    fn feed(&mut self) -> &mut Feed {
        // The plan has chosen the counters, and the trees are not equal if one of them is left.
        let numbering = Numbering::Continue;
        let options =
            Options { overwrite: true, numbering, skip_rate: self.rules.rate, ..Options::default() };
        self.feed.get_or_insert_with(|| Feed::start(&self.to.zk, options))
    }

    /// Makes sure that a new root has its parent, and an ACL.
    async fn prepare_root(&self, root: &mut Entry) -> Result<()> {
        let zk = &self.to.zk;
        let Some(parent) = path::parent(&self.to.path) else { return Ok(()) };
        let nearest = nearest_ancestor(zk, parent, &self.rules).await?;
        if root.acl.is_some() && nearest == parent {
            return Ok(());
        }
        let acl = match inherits(zk) {
            true => usable_acl(nearest, Retry::new(zk).run(|zk| zk.send(GetAcl::new(nearest))).await)?,
            false => zk.default_acl().to_vec(),
        };
        if nearest != parent && !self.rules.dry_run {
            let zk = zk.with_default_acl(acl.clone());
            Retry::new(&zk).run(|_| create_ancestors(&zk, parent, Parents::Persistent)).await?;
        }
        root.acl.get_or_insert(acl);
        Ok(())
    }

    /// The ACLs of the existing nodes from which one of the `created` nodes inherits.
    async fn read_parents(&mut self, created: &[&mut Entry]) -> Result<HashMap<String, Vec<Acl>>> {
        let (zk, mut parents) = (&self.to.zk, Vec::new());
        let mut top = self.new_branch.first().map(|(path, _)| path.as_str());
        for node in created.iter().filter(|_| inherits(zk)) {
            if top.is_none_or(|top| path::strip_root(&node.path, top).is_none()) {
                top = Some(&node.path);
                parents.extend(path::parent(&node.path).filter(|_| node.acl.is_none()));
            }
        }
        parents.dedup();
        let read = |parent: &&str| zk.send(GetAcl::new(self.to.below(parent)));
        let keep =
            |parent: &&str, read| Ok(((*parent).to_owned(), usable_acl(&self.to.below(parent), read)?));
        Ok(read_all(zk, &parents, read, keep).await?.into_iter().collect())
    }
}

/// The target's `parent` or, if that is missing and may be created, the nearest node above it.
pub(super) async fn nearest_ancestor<'p>(zk: &Client, parent: &'p str, rules: &Rules) -> Result<&'p str> {
    let mut nearest = parent;
    while let Err(error) = Retry::new(zk).run(|zk| zk.get(nearest)).await {
        match (error.kind(), path::parent(nearest)) {
            (ErrorKind::NoAuth, _) => break,
            (ErrorKind::NoNode, Some(above)) if rules.create_parents => nearest = above,
            (ErrorKind::NoNode, _) => return Err(error.because("it is the parent of the target")),
            _ => return Err(error),
        }
    }
    Ok(nearest)
}

/// Whether a new node without an ACL gets its parent's. The open default would make it writable by all.
fn inherits(zk: &Client) -> bool {
    zk.default_acl() == [Acl::open()]
}

/// The ACL that was read from the node at `path`, if a child can be given it.
fn usable_acl(path: &str, read: Result<(Vec<Acl>, Stat)>) -> Result<Vec<Acl>> {
    match read {
        Ok((acl, _)) if !acl.iter().any(is_hidden) => Ok(acl),
        Err(error) if error.kind() != ErrorKind::NoAuth => Err(error),
        _ => Err(Error::new(ErrorKind::NoAuth, Outcome::Refused)
            .because(
                "a new child is to get this node's ACL, and reading that takes the ADMIN permission; \
                 `default_acl` gives new nodes another",
            )
            .during("get ACL", Some(path))),
    }
}
