//! The task that writes the nodes, a chunk at a time, and takes its key back from each subtree that is complete.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};

use super::{Input, Options, draft::Draft, key::Key, level};
use crate::{
    Acl, Client, Error, ErrorKind, Result, path,
    retry::Retry,
    tree::{
        Parents, Progress, Sequence,
        acl::{AclChange, set_acls},
        approval::Gate,
        bulk, depth,
        parents::create_ancestors,
        sequence,
    },
};

/// A node that waits for the writer.
pub(super) struct Queued {
    pub input: Input,
    pub has_children: bool,
    /// Its share of the bytes that may wait.
    pub _room: OwnedSemaphorePermit,
}

pub(super) struct Writer {
    caller: Client,
    /// The caller's handle, or else the session of the key.
    zk: Client,
    options: Options,
    gate: Gate,
    progress: watch::Sender<Progress>,
    /// The ACL of the latest node, which most nodes share.
    acl: Arc<[Acl]>,
    key: Option<Key>,
    /// The final ACLs of the nodes that still have the key.
    unlocked: Vec<AclChange>,
    /// The nodes with numbered children, or with a counter and no children. They keep the key until their counters are advanced.
    numbered: BTreeSet<String>,
    /// The first node, once it has turned out to be new. The nodes below it are created without a read first.
    new_root: Option<String>,
}

impl Writer {
    pub fn new(zk: Client, options: Options, progress: watch::Sender<Progress>) -> Self {
        let (unlocked, numbered) = Default::default();
        Self {
            caller: zk.clone(),
            zk,
            gate: Gate::new(options.approval.clone(), options.dry_run),
            options,
            progress,
            acl: Arc::new([]),
            key: None,
            unlocked,
            numbered,
            new_root: None,
        }
    }

    /// `sequences` comes after the last node, unless the input fails.
    pub async fn run(
        mut self,
        nodes: mpsc::Receiver<Queued>,
        sequences: oneshot::Receiver<BTreeMap<String, Sequence>>,
    ) -> Result<()> {
        let mut result = self.write_all(nodes).await;
        if result.is_ok()
            && !self.options.dry_run
            && let Ok(sequences) = sequences.await
        {
            let Options { numbering, skip_rate, .. } = self.options;
            let left_out = sequence::advance(&self.zk, &sequences, numbering, skip_rate).await;
            result = left_out.map(|count| self.progress.send_modify(|done| done.counters_left_out = count));
        }
        let locked = set_acls(&self.zk, self.unlocked, &mut Progress::default()).await;
        if let (Err(_), Err(error)) = (&result, &locked) {
            tracing::warn!(%error, "a node keeps an ACL entry for the client that wrote it");
        }
        if let Some(session) = self.key.and_then(|key| key.session) {
            // It owns no nodes, so nothing is lost if it is left to expire.
            let _ = session.close().await;
        }
        result.and(locked)
    }

    async fn write_all(&mut self, mut nodes: mpsc::Receiver<Queued>) -> Result<()> {
        // The first node goes alone: if it is in the way, nothing is written.
        let Some(first) = nodes.recv().await else { return Ok(()) };
        let root = first.input.node.path.clone();
        if let Some(parent) = path::parent(&root).filter(|parent| *parent != "/") {
            self.prepare(parent).await?;
        }
        self.write_chunk(vec![first]).await?;
        self.new_root = (self.progress.borrow().existing == 0).then_some(root);
        let mut chunk = Vec::new();
        while nodes.recv_many(&mut chunk, bulk::most_calls(&self.zk)).await > 0 {
            self.write_chunk(std::mem::take(&mut chunk)).await?;
        }
        Ok(())
    }

    async fn prepare(&mut self, parent: &str) -> Result<()> {
        let Options { create_parents, dry_run, .. } = self.options;
        if create_parents == dry_run {
            return Ok(());
        }
        match Retry::new(&self.zk).run(|zk| zk.get(parent)).await {
            Err(error) if error.kind() == ErrorKind::NoNode && dry_run => Err(error),
            Err(error) if error.kind() == ErrorKind::NoNode => {
                Retry::new(&self.zk).run(|_| create_ancestors(&self.zk, parent, Parents::Persistent)).await
            }
            _ => Ok(()),
        }
    }

    async fn write_chunk(&mut self, chunk: Vec<Queued>) -> Result<()> {
        // The key's session must not outlast a handle that is pinned to the session of a lock.
        if self.caller.status().is_final {
            self.caller.connected().await?;
        }
        let Options { overwrite, dry_run, .. } = self.options;
        let mut drafts: Vec<_> = chunk.into_iter().map(|queued| self.draft(queued)).collect();
        let is_new =
            |path: &str| self.new_root.as_ref().is_some_and(|root| path::strip_root(path, root).is_some());
        let mut unknown: Vec<_> =
            drafts.iter_mut().filter(|draft| !draft.is_compared() && !is_new(&draft.node.path)).collect();
        level::look(&self.zk, &mut unknown, overwrite).await?;
        let obstacle = drafts.iter_mut().enumerate().find_map(|(index, draft)| {
            Some((index, draft.check_way(overwrite).and_then(|()| draft.pass(&mut self.gate)).err()?))
        });
        drafts.truncate(obstacle.as_ref().map_or(drafts.len(), |(index, _)| *index));

        let written = if dry_run { Ok(()) } else { self.write_levels(&mut drafts).await };
        self.count(&drafts);
        let complete = self.take_complete(drafts);
        let locked = set_acls(&self.zk, complete, &mut Progress::default()).await;
        written.and(obstacle.map_or(Ok(()), |(_, error)| Err(error))).and(locked)
    }

    fn draft(&mut self, Queued { input, has_children, .. }: Queued) -> Draft {
        let Input { node, place, has_counter } = input;
        let wanted = node.acl.as_deref().unwrap_or(self.zk.default_acl());
        if *self.acl != *wanted {
            self.acl = wanted.into();
        }
        if has_counter && !has_children {
            self.numbered.insert(node.path.clone());
        }
        Draft::new(&self.zk, node, self.acl.clone(), has_children || has_counter).at(place)
    }

    /// Parents must come before their children, and no other order matters.
    async fn write_levels(&mut self, drafts: &mut [Draft]) -> Result<()> {
        self.hand_out_keys(drafts).await?;
        let mut levels = BTreeMap::<_, Vec<_>>::new();
        drafts.iter_mut().for_each(|draft| levels.entry(depth(&draft.node.path)).or_default().push(draft));
        for mut drafts in levels.into_values() {
            level::write(&self.zk, &mut drafts, self.options.overwrite).await?;
        }
        Ok(())
    }

    async fn hand_out_keys(&mut self, drafts: &mut [Draft]) -> Result<()> {
        let overwrite = self.options.overwrite;
        if self.key.is_none()
            && drafts.iter().any(|draft| draft.next_step().is_some() && draft.needs_key(overwrite))
        {
            let key = self.key.insert(Key::find(&self.zk).await?);
            self.zk = key.session.as_ref().unwrap_or(&self.zk).clone();
        }
        let Some(key) = &self.key else { return Ok(()) };
        for draft in drafts {
            // In the writer's own session, `auth` would stand for its random password.
            if key.session.is_some() && draft.acl().iter().any(|entry| entry.scheme == "auth") {
                let error =
                    Error::not_sent(ErrorKind::InvalidAcl).because("the client has no identity for `auth`");
                return Err(error.during("write", Some(&draft.node.path)));
            }
            draft.key = draft.needs_key(overwrite).then(|| key.entry.clone());
        }
        Ok(())
    }

    fn count(&self, drafts: &[Draft]) {
        self.progress.send_modify(|done| {
            for draft in drafts {
                done.uncertain += u64::from(draft.is_in_doubt());
                if self.options.dry_run || draft.next_step().is_none() && !draft.is_in_doubt() {
                    done.nodes += 1;
                    done.existing += u64::from(draft.existed());
                    done.bytes += draft.node.data.as_ref().map_or(0, |data| data.len() as u64);
                }
            }
        });
    }

    /// Notes which of `drafts` have the key, and returns the final ACLs of the nodes that need it no longer.
    fn take_complete(&mut self, drafts: Vec<Draft>) -> Vec<AclChange> {
        let Some(latest) = drafts.last().map(|draft| draft.node.path.clone()) else { return Vec::new() };
        for draft in drafts {
            let path = &draft.node.path;
            if !self.unlocked.is_empty() && sequence::number_of(path).is_some() {
                self.numbered.extend(path::parent(path).map(str::to_owned));
            }
            self.unlocked.extend(draft.into_final_acl());
        }
        let is_complete = |change: &mut AclChange| {
            path::strip_root(&latest, &change.path).is_none() && !self.numbered.contains(&change.path)
        };
        self.unlocked.extract_if(.., is_complete).collect()
    }
}
