//! The task behind a [`PersistentNode`](super::PersistentNode).

use std::{convert::Infallible, future::pending};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{OptionFuture, try_join},
};
use tokio::sync::{mpsc, oneshot};

use super::{NodeState, PersistentNodeBuilder};
use crate::{
    Client, Error, ErrorKind, Outcome, Result, SessionState, Stat, Watch,
    messages::{Create, CreateWithStat, Delete, Exists, SaveSession, SetData},
    path,
    recipes::{
        changes::Publisher,
        monitor::BRIEF_HOLD,
        owned_node::OwnedNode,
        retry::{if_present, read_latest, until_quorum},
    },
    retry::Retry,
    tree::create_with_parents,
    watch::SessionEvents,
};

/// New data, and who waits for it to be written.
#[derive(Debug)]
pub(super) struct Update {
    pub data: Bytes,
    pub done: oneshot::Sender<Result<()>>,
}

/// How to tell our node from another at the same path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Own {
    Nothing,
    /// A create is unanswered, so a node that our session created after this zxid is ours.
    Perhaps {
        after: i64,
    },
    Created {
        czxid: i64,
    },
}

impl Own {
    fn from_create(created: &Result<(String, Stat)>, after: i64) -> Self {
        match created {
            Ok((_, stat)) => Self::Created { czxid: stat.czxid },
            Err(error) if error.outcome() == Outcome::Unknown => Self::Perhaps { after },
            Err(_) => Self::Nothing,
        }
    }
}

pub(super) struct Keeper {
    /// Follows the node: its path once it has a number, and the data that the server last took.
    node: PersistentNodeBuilder,
    session: Client,
    own: Own,
    states: Publisher<NodeState>,
    inbox: mpsc::UnboundedReceiver<Update>,
    /// Oldest first. Only the newest is written.
    unwritten: Vec<Update>,
    /// Kept until the node is removed: it then fires, which saves the request that would remove it.
    watch: Option<Watch>,
}

impl Keeper {
    pub fn new(
        node: PersistentNodeBuilder,
        states: Publisher<NodeState>,
        inbox: mpsc::UnboundedReceiver<Update>,
    ) -> Self {
        let session = node.zk.session();
        Self { session, node, own: Own::Nothing, states, inbox, unwritten: Vec::new(), watch: None }
    }

    pub async fn run(mut self, dropped: oneshot::Receiver<()>) -> Result<()> {
        // Not cut short by a drop, since only its reply tells for certain whose node is there.
        self.create_unseen().await;
        let last = tokio::select! {
            biased;
            _ = dropped => NodeState::Closed,
            error = self.keep() => NodeState::Failed(error),
        };
        self.states.finish(last);
        match self.remove().await {
            Err(error) if !self.session.status().is_final => {
                tracing::warn!(%error, "a node stays until its session ends");
                Err(error)
            }
            _ => Ok(()),
        }
    }

    /// The path is most likely free, so the first create goes without a look. Any failure is left to `reconcile`.
    async fn create_unseen(&mut self) {
        if self.node.sequential || self.session.status().state != SessionState::Connected {
            return;
        }
        // If the reply is lost, the last zxid seen tells our node from one that the session had there before. Until
        // a call is answered, that of a resumed session may be older than its nodes.
        if let Ok((counters, saved)) = try_join(self.session.counters(), self.session.send(SaveSession)).await
            && counters.calls_sent > counters.calls_in_flight as u64
            && saved.last_zxid() > 0
        {
            self.own = Own::from_create(&self.session.send(self.creation()).await, saved.last_zxid());
        }
    }

    async fn keep(&mut self) -> Error {
        let mut policy = Retry::forever(&self.node.zk).across_sessions();
        loop {
            let Err(error) = self.keep_in_session().await;
            if error.kind() != ErrorKind::SessionExpired || !policy.allows(&error) {
                return error;
            }
            self.states.publish(NodeState::Pending);
            policy.pause().await;
            (self.session, self.own) = (self.node.zk.session(), Own::Nothing);
        }
    }

    async fn keep_in_session(&mut self) -> Result<Infallible> {
        let zk = &self.session.clone();
        let mut events = zk.events().await?;
        if self.node.sequential {
            until_quorum(zk, &mut events, || ()).await?;
            self.take_number().await?;
        }
        if let Own::Created { czxid } = self.own {
            until_quorum(zk, &mut events, || ()).await?;
            self.announce(czxid);
            // The look that follows finds whatever happens meanwhile.
            self.rest(tokio::time::sleep(BRIEF_HOLD), &mut events).await;
        }
        let mut policy = Retry::forever(zk);
        loop {
            until_quorum(zk, &mut events, || self.states.publish(NodeState::Pending)).await?;
            // A read waits out an outage, which must be announced meanwhile.
            let step = tokio::select! {
                biased;
                _ = events.next() => continue,
                step = self.reconcile() => step,
            };
            self.watch = match step {
                Ok(Some(watch)) => Some(watch),
                Ok(None) => continue,
                Err(error) if policy.allows(&error) => {
                    policy.pause().await;
                    continue;
                }
                Err(error) => return Err(error),
            };
            policy = Retry::forever(zk);
            self.rest(pending(), &mut events).await;
        }
    }

    /// Waits until it is time to look at the node.
    async fn rest(&mut self, at_most: impl Future<Output = ()>, events: &mut SessionEvents) {
        tokio::select! {
            () = at_most => {}
            Some(_) = OptionFuture::from(self.watch.as_mut().map(Watch::next)) => {}
            _ = events.next() => {}
            Some(update) = self.inbox.recv() => self.unwritten.push(update),
        }
        self.watch = None;
    }

    fn announce(&mut self, czxid: i64) {
        (self.own, self.node.replace) = (Own::Created { czxid }, false);
        self.states.publish(NodeState::Present { path: self.node.path.clone(), czxid });
    }

    async fn take_number(&mut self) -> Result<()> {
        let PersistentNodeBuilder { path, data, parents, .. } = &self.node;
        let directory = path::parent(path).unwrap_or("/");
        let mut own =
            OwnedNode::sequential(&self.session, directory, path::name(path), data, *parents).await?;
        own.node.forget();
        (self.node.path, self.node.sequential) = (own.node.path.clone(), false);
        self.own = Own::Created { czxid: own.stat.czxid };
        Ok(())
    }

    /// Takes one step towards the node as it should be. Returns a watch once there is nothing more to do.
    async fn reconcile(&mut self) -> Result<Option<Watch>> {
        let (zk, path) = (self.session.clone(), self.node.path.clone());
        if let Own::Perhaps { .. } = self.own {
            zk.sync(&path).await?;
        }
        let (stat, watch) = zk.send(Exists::new(&path).watch()).await?;
        self.unwritten.extend(std::iter::from_fn(|| self.inbox.try_recv().ok()));
        // Those that are both outdated and given up on would pile up for as long as the path is occupied.
        let newest = self.unwritten.pop();
        self.unwritten.retain(|update| !update.done.is_closed());
        self.unwritten.extend(newest);

        match stat {
            None => self.create().await?,
            Some(stat) if self.is_own(&stat) => {
                self.announce(stat.czxid);
                let Some(update) = self.unwritten.last() else { return Ok(Some(watch)) };
                let written = zk.send(SetData::new(path, &update.data).version(stat.version)).await;
                self.settle(written.map(drop))?;
            }
            Some(stat) if self.node.replace => match zk.send(Delete::new(path).version(stat.version)).await {
                Err(error) if !is_race(&error) => return Err(error),
                _ => {}
            },
            Some(stat) => {
                self.own = Own::Nothing;
                self.states.publish(NodeState::Occupied { owner: stat.ephemeral_owner });
                return Ok(Some(watch));
            }
        }
        Ok(None)
    }

    fn creation(&self) -> CreateWithStat {
        let data = self.unwritten.last().map_or(&self.node.data, |update| &update.data);
        Create::new(&self.node.path, data).ephemeral().with_stat()
    }

    /// Follows a look that found no node.
    async fn create(&mut self) -> Result<()> {
        self.states.publish(NodeState::Pending);
        self.own = Own::Perhaps { after: 0 };
        let created = create_with_parents(&self.session, self.creation(), self.node.parents).await;
        self.own = Own::from_create(&created, 0);
        match created {
            // Unlike a lost race, it comes again: the handle's root is missing.
            Err(error) if error.kind() == ErrorKind::NoNode => Err(error),
            created => self.settle(created.map(drop)),
        }
    }

    /// Tells those who wait how the write of the newest data went, once that is certain.
    fn settle(&mut self, written: Result<()>) -> Result<()> {
        match written {
            Ok(()) => {
                for Update { data, done } in self.unwritten.drain(..) {
                    self.node.data = data;
                    let _ = done.send(Ok(()));
                }
                Ok(())
            }
            Err(error) if is_race(&error) => Ok(()),
            Err(error)
                if Retry::forever(&self.session).allows(&error)
                    || error.kind() == ErrorKind::SessionExpired =>
            {
                Err(error)
            }
            // New data that is refused must not cost the node.
            Err(error) => {
                let refused = self.unwritten.pop().ok_or_else(|| error.clone())?;
                let _ = refused.done.send(Err(error));
                Ok(())
            }
        }
    }

    fn is_own(&self, stat: &Stat) -> bool {
        match self.own {
            Own::Nothing => false,
            Own::Perhaps { after } => {
                stat.czxid > after && Some(stat.ephemeral_owner) == self.session.status().session_id
            }
            Own::Created { czxid } => stat.czxid == czxid,
        }
    }

    /// Looks before each attempt, since the path may be someone else's by then. A watch that has not fired is no
    /// proof: its event may be held up.
    async fn remove(&self) -> Result<()> {
        if self.own == Own::Nothing {
            return Ok(());
        }
        let (zk, path) = (&self.session, &self.node.path);
        let attempt = || async {
            match read_latest(zk, || zk.exists(path)).await? {
                Some(stat) if self.is_own(&stat) => zk.delete(path).await,
                _ => Ok(()),
            }
        };
        if_present(zk, attempt).await.map(drop)
    }
}

/// Someone changed the node between our look and our write.
fn is_race(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NoNode | ErrorKind::NodeExists | ErrorKind::BadVersion)
}
