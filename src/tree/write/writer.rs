//! Sends batches of creates, and takes the lent rights back once a subtree is complete.

use std::{collections::VecDeque, sync::Arc};

use tokio::sync::{mpsc, watch};

use super::{Options, draft::Draft, reconcile::Reconciler};
use crate::{
    Acl, Client, Error, ErrorKind, Outcome, Result, path,
    retry::Retry,
    tree::{
        Parents, Progress,
        acl::AclChanges,
        batch::{self, PIPELINE, Sent},
        catch_up,
        parents::create_ancestors,
    },
};

pub(super) struct Writer {
    zk: Client,
    options: Options,
    progress: watch::Sender<Progress>,
    /// Batches with the answer to their creates, if they were sent without a look at what is there.
    sent: VecDeque<(Vec<Draft>, Option<Sent>)>,
    /// The nodes that still have the writer's key, with their final ACLs.
    unlocked: Vec<(String, Arc<[Acl]>)>,
    locking: AclChanges,
    /// The first node, once it has turned out to be new. Nothing below it is likely to be in the way.
    new_root: Option<String>,
}

impl Writer {
    pub fn new(zk: Client, options: Options, progress: watch::Sender<Progress>) -> Self {
        let locking = AclChanges::new(&zk);
        Self { zk, options, progress, sent: VecDeque::new(), unlocked: Vec::new(), locking, new_root: None }
    }

    pub async fn run(mut self, inbox: mpsc::Receiver<Vec<Draft>>) -> Result<(), Error> {
        let mut result = self.write_all(inbox).await;
        for (drafts, reply) in std::mem::take(&mut self.sent) {
            let Some(reply) = reply else { continue };
            match reply.await {
                Ok(()) => result = result.and(self.confirm(created(drafts)).await),
                Err(error) if error.outcome() == Outcome::Unknown => self.doubt(drafts.len()),
                Err(_) => {}
            }
        }
        let mut locked = Ok(());
        while let Some((path, acl)) = self.unlocked.pop() {
            locked = locked.and(self.locking.push(path, acl).await);
        }
        locked = locked.and(self.locking.finish().await);
        if let (Err(_), Err(error)) = (&result, &locked) {
            tracing::warn!(%error, "a node keeps an ACL entry for the client that wrote it");
        }
        result.and(locked)
    }

    async fn write_all(&mut self, mut inbox: mpsc::Receiver<Vec<Draft>>) -> Result<(), Error> {
        let Some(first) = inbox.recv().await else { return Ok(()) };
        let Some(root) = first.first().map(|draft| draft.node.path.clone()) else { return Ok(()) };
        catch_up(&self.zk).await?;
        if let Some(parent) = path::parent(&root).filter(|parent| *parent != "/") {
            self.prepare(parent).await?;
        }
        self.sent.push_back((first, None));
        self.settle(0).await?;
        self.new_root = (self.progress.borrow().existing == 0 && !self.options.dry_run).then_some(root);
        loop {
            // While the input is slow, what is on its way is still counted and locked.
            if inbox.is_empty() && !self.sent.is_empty() {
                self.settle(self.sent.len() - 1).await?;
                continue;
            }
            let Some(drafts) = inbox.recv().await else { return self.settle(0).await };
            let is_plain = |draft: &Draft| {
                let root = self.new_root.as_ref();
                !draft.takes_two_steps
                    && root.is_some_and(|root| path::strip_root(&draft.node.path, root).is_some())
            };
            let reply = (drafts.iter().all(is_plain))
                .then(|| batch::send(&self.zk, drafts.iter().map(|draft| draft.create().into())));
            let leave = if reply.is_some() { PIPELINE - 1 } else { 0 };
            self.sent.push_back((drafts, reply));
            self.settle(leave).await?;
        }
    }

    async fn prepare(&mut self, parent: &str) -> Result<()> {
        let Options { create_parents, dry_run, .. } = self.options;
        if create_parents == dry_run {
            return Ok(());
        }
        let zk = &self.zk;
        match Retry::new(zk).run(|zk| zk.get(parent)).await {
            Err(error) if error.kind() == ErrorKind::NoNode && dry_run => Err(error),
            Err(error) if error.kind() == ErrorKind::NoNode => {
                create_ancestors(zk, parent, Parents::Persistent).await
            }
            _ => Ok(()),
        }
    }

    async fn settle(&mut self, leave: usize) -> Result<(), Error> {
        while self.sent.len() > leave
            && let Some((drafts, reply)) = self.sent.pop_front()
        {
            let failure = match reply {
                Some(reply) => match reply.await {
                    Ok(()) => {
                        self.confirm(created(drafts)).await?;
                        continue;
                    }
                    Err(error) => Some(error),
                },
                None => None,
            };
            let outcome = Reconciler::new(&self.zk, self.options, drafts).run(failure).await;
            self.doubt(outcome.uncertain);
            let confirmed = self.confirm(outcome.written).await;
            let keyed = outcome.unwritten.into_iter().filter(|draft| draft.holds_key);
            self.unlocked.extend(keyed.map(|draft| (draft.node.path, draft.acl)));
            outcome.result?;
            confirmed?;
        }
        Ok(())
    }

    fn doubt(&self, nodes: usize) {
        self.progress.send_modify(|done| done.uncertain += nodes as u64);
    }

    async fn confirm(&mut self, drafts: Vec<Draft>) -> Result<()> {
        self.progress.send_modify(|done| {
            for draft in &drafts {
                done.nodes += 1;
                done.existing += u64::from(draft.existed);
                done.bytes += draft.node.data.as_ref().map_or(0, |data| data.len() as u64);
            }
        });
        let mut result = Ok(());
        for draft in drafts {
            while let Some((path, acl)) =
                self.unlocked.pop_if(|(path, _)| path::strip_root(&draft.node.path, path).is_none())
            {
                result = result.and(self.locking.push(path, acl).await);
            }
            if draft.holds_key {
                self.unlocked.push((draft.node.path, draft.acl));
            }
        }
        result
    }
}

fn created(mut drafts: Vec<Draft>) -> Vec<Draft> {
    drafts.iter_mut().for_each(|draft| draft.holds_key = draft.needs_key);
    drafts
}
