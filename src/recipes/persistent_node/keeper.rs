//! The task behind a [`PersistentNode`](super::PersistentNode).

use std::{convert::Infallible, future::pending, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, future::OptionFuture};
use tokio::{sync::oneshot, time::sleep};

use super::{
    NodeState, PersistentNodeBuilder,
    ownership::{Found, Ownership},
    updates::Updates,
};
use crate::{
    Client, Error, ErrorKind, Result, SessionState, Stat, Watch,
    messages::{Create, Delete, Multi, SetData},
    path,
    recipes::{
        changes::Publisher, confirmation::Confirmation, error::occupied, owned_node::OwnedNode,
        retry::until_quorum, shared_node::create_with_version,
    },
    retry::{Backoff, Retry},
    tree::create_with_parents,
};

/// A node that is closed sooner than this costs the server no watch. The first look finds what happened meanwhile.
const WATCH_DELAY: Duration = Duration::from_millis(2);

/// Curator replaces a node with a delete and then a create. A freed path is left alone for this long, so that the
/// create gets through.
const TAKEOVER_GRACE: Duration = Duration::from_millis(500);

pub(super) struct Keeper {
    /// The options. The path gains its number, and the data is what the server last took.
    node: PersistentNodeBuilder,
    ownership: Ownership,
    updates: Updates,
    states: Publisher<NodeState>,
    confirmation: Confirmation,
    /// Tells `start` the path, once the node has been created and its state is known.
    started: Option<oneshot::Sender<String>>,
    /// Whether the node has been created before, in any session. From then on it replaces no other.
    has_existed: bool,
    /// Whether the last look in this session found a node, ours or another.
    was_taken: bool,
    /// Kept until the node is removed: it then fires, which saves the request that would remove it.
    watch: Option<Watch>,
}

impl Keeper {
    pub fn new(
        node: PersistentNodeBuilder,
        states: Publisher<NodeState>,
        updates: Updates,
        started: oneshot::Sender<String>,
    ) -> Self {
        Self {
            ownership: Ownership::new(&node.zk),
            node,
            updates,
            states,
            confirmation: Confirmation::default(),
            started: Some(started),
            has_existed: false,
            was_taken: false,
            watch: None,
        }
    }

    pub fn confirmation(&self) -> &Confirmation {
        &self.confirmation
    }

    /// Keeps the node until `dropped` ends or the node cannot be kept, and then removes it.
    pub async fn run(mut self, dropped: oneshot::Receiver<()>) -> Result<()> {
        let last = tokio::select! {
            biased;
            _ = dropped => NodeState::Closed,
            error = self.keep() => NodeState::Failed(error),
        };
        self.states.finish(last);
        self.started = None;
        match self.ownership.remove(&self.node.path).await {
            Err(error) if !self.ownership.session().status().is_final => {
                tracing::warn!(%error, "a node stays until its session ends");
                Err(error)
            }
            _ => Ok(()),
        }
    }

    async fn keep(&mut self) -> Error {
        let mut retry = Retry::forever(&self.node.zk).across_sessions();
        loop {
            let Err(error) = self.keep_in_session().await;
            if error.kind() != ErrorKind::SessionExpired || !retry.allows(&error) {
                return error;
            }
            self.states.publish(NodeState::Pending);
            retry.pause().await;
            (self.ownership, self.was_taken) = (Ownership::new(&self.node.zk), false);
        }
    }

    async fn keep_in_session(&mut self) -> Result<Infallible> {
        let zk = self.ownership.session().clone();
        // The path is most likely free, so the first create does not wait for a look.
        if !self.node.sequential && zk.status().state == SessionState::Connected {
            self.create();
        }
        let mut events = zk.events().await?;
        if self.node.sequential {
            until_quorum(&zk, &mut events, || ()).await?;
            self.create_sequential(&zk).await?;
        }
        let (policy, mut backoff, mut last_refusal) = (Retry::forever(&zk), Backoff::default(), None);
        loop {
            until_quorum(&zk, &mut events, || self.states.publish(NodeState::Pending)).await?;
            // A read waits out an outage, which must be announced meanwhile.
            let step = tokio::select! {
                biased;
                _ = events.next() => continue,
                step = self.step(&mut backoff) => step,
            };
            let Err(error) = step else { continue };
            if !policy.allows(&error) {
                let is_over = matches!(error.kind(), ErrorKind::SessionExpired | ErrorKind::Closed);
                if is_over || zk.status().is_final || self.started.is_some() {
                    return Err(error);
                }
                if last_refusal.replace(error.kind()) != Some(error.kind()) {
                    tracing::warn!(%error, "a node cannot be kept for now");
                }
                self.states.publish(NodeState::Refused(error));
            }
            sleep(backoff.next_pause()).await;
        }
    }

    /// Looks at the path, and then makes one write or waits for a change. It can be dropped at any point.
    async fn step(&mut self, backoff: &mut Backoff) -> Result<()> {
        self.finish_create().await?;
        let (found, watch) = self.ownership.look(&self.node.path).await?;
        self.watch = Some(watch);
        self.updates.collect();
        match found {
            Found::Nothing if std::mem::take(&mut self.was_taken) => self.yield_to_takeover().await,
            Found::Nothing => self.create(),
            Found::Foreign(stat) if self.node.replace && !self.has_existed => self.take_over(&stat),
            Found::Foreign(Stat { ephemeral_owner: owner, .. }) => {
                backoff.reset();
                self.announce(NodeState::Occupied { owner });
                self.updates.postpone(|| occupied("set node data", &self.node.path, owner));
                self.wait(pending()).await;
            }
            Found::Ours(stat) => {
                self.announce_present(stat.czxid);
                match self.updates.newest() {
                    Some(data) => self.write(data.clone(), stat.version).await?,
                    None => {
                        backoff.reset();
                        self.wait(pending()).await;
                    }
                }
            }
        }
        Ok(())
    }

    /// Waits for the watch, for new data or for `timer`.
    async fn wait(&mut self, timer: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            Some(_) = OptionFuture::from(self.watch.as_mut().map(Watch::next)) => {}
            () = self.updates.receive() => {}
            () = timer => {}
        }
        self.watch = None;
    }

    async fn yield_to_takeover(&mut self) {
        self.states.publish(NodeState::Pending);
        if self.has_existed
            && let Some(watch) = &mut self.watch
        {
            let _ = tokio::time::timeout(TAKEOVER_GRACE, watch.next()).await;
        }
    }

    fn announce_present(&mut self, czxid: i64) {
        self.has_existed = true;
        self.confirmation.renew(&self.ownership.session().status());
        self.announce(NodeState::Present { path: self.node.path.clone(), czxid });
    }

    /// Publishes whose node is at the path.
    fn announce(&mut self, state: NodeState) {
        self.was_taken = true;
        self.states.publish(state);
        if let Some(started) = self.started.take_if(|_| self.has_existed) {
            let _ = started.send(self.node.path.clone());
        }
    }

    /// The data that a new node gets.
    fn data(&self) -> Bytes {
        self.updates.newest().unwrap_or(&self.node.data).clone()
    }

    fn create(&mut self) {
        let (zk, parents) = (self.ownership.session().clone(), self.node.parents);
        let create = Create::new(&self.node.path, self.data()).ephemeral().with_stat();
        self.ownership.begin_create(self.data(), async move {
            create_with_parents(&zk, create, parents).await.map(|(_, stat)| Some(stat))
        });
    }

    fn take_over(&mut self, old: &Stat) {
        let zk = self.ownership.session().clone();
        self.ownership
            .begin_create(self.data(), replace(zk, self.node.path.clone(), self.data(), old.version));
    }

    async fn create_sequential(&mut self, zk: &Client) -> Result<()> {
        let PersistentNodeBuilder { path, data, parents, .. } = &self.node;
        let directory = path::parent(path).unwrap_or("/");
        let mut own = OwnedNode::sequential(zk, directory, path::name(path), data, *parents).await?;
        own.node.forget();
        (self.node.path, self.node.sequential) = (own.node.path.clone(), false);
        self.ownership.adopt(&own.stat);
        self.announce_present(own.stat.czxid);
        Ok(())
    }

    async fn finish_create(&mut self) -> Result<()> {
        let Some(created) = self.ownership.finish_create().await else { return Ok(()) };
        self.has_existed |= created.is_ok();
        match created {
            // Unlike a takeover that finds the path free, a create that misses the handle's root will do so again.
            Err(error) if error.kind() == ErrorKind::NoNode && error.multi_index().is_none() => {
                return Err(error);
            }
            // The parent's ACL is no reason to drop new data that was promised to be kept.
            Err(error) if error.kind() == ErrorKind::NoAuth && !self.updates.is_awaited() => {
                return Err(error);
            }
            created => self.settle(created)?,
        }
        if let Some(czxid) = self.ownership.czxid() {
            self.announce_present(czxid);
            self.wait(sleep(WATCH_DELAY)).await;
        }
        Ok(())
    }

    async fn write(&mut self, data: Bytes, version: i32) -> Result<()> {
        let written =
            self.ownership.session().send(SetData::new(&self.node.path, data).version(version)).await;
        self.settle(written.map(drop))
    }

    /// Tells those who wait how the write of the newest data went, if that is certain.
    fn settle(&mut self, written: Result<()>) -> Result<()> {
        let Err(error) = written else {
            self.node.data = self.data();
            self.updates.confirm();
            return Ok(());
        };
        match error.kind() {
            // Someone changed the node between the look and the write.
            ErrorKind::NoNode | ErrorKind::NodeExists | ErrorKind::BadVersion => Ok(()),
            _ if Retry::forever(&self.node.zk).across_sessions().allows(&error) => Err(error),
            // New data that is refused must not cost the node.
            _ => self.updates.refuse(error),
        }
    }
}

/// Puts our node in place of another in one transaction, so that the path is never free.
///
/// Ours gets another version than the old node has. A `set_data` or a `close` that the old owner has already sent
/// names that version, and so cannot hit ours.
async fn replace(zk: Client, path: String, data: Bytes, old_version: i32) -> Result<Option<Stat>> {
    // A version above 0 never returns to 0, so an owner who keeps writing cannot hold the takeover up.
    let delete = if old_version == 0 { Delete::new(&path).version(0) } else { Delete::new(&path) };
    create_with_version(&zk, Multi::new().and(delete), &path, Create::ephemeral, data, old_version == 0).await
}
