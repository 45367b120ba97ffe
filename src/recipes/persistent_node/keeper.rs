//! The task behind a [`PersistentNode`](super::PersistentNode).

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::sync::{mpsc, oneshot};

use super::{NodeState, PersistentNodeBuilder};
use crate::{
    Client, Error, ErrorKind, Outcome, Result, Stat,
    messages::{Create, Delete, Exists, SetData},
    path,
    recipes::{
        RecipeError, RecipeResult,
        changes::Publisher,
        claim::Claim,
        retry::{Backoff, caught_up, has_successor, if_present, may_pass, until_quorum},
    },
    tree::create_with_parents,
};

/// New data, and who waits for it to be written.
#[derive(Debug)]
pub(super) struct Update {
    pub data: Bytes,
    pub done: oneshot::Sender<RecipeResult<()>>,
}

/// How to tell our node from another at the same path.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Own {
    Nothing,
    /// A create is unanswered, so a node of our session is ours.
    Perhaps,
    Created {
        czxid: i64,
    },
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
}

impl Keeper {
    pub fn new(
        node: PersistentNodeBuilder,
        states: Publisher<NodeState>,
        inbox: mpsc::UnboundedReceiver<Update>,
    ) -> Self {
        Self { session: node.zk.session(), node, own: Own::Nothing, states, inbox, unwritten: Vec::new() }
    }

    pub async fn run(mut self, dropped: oneshot::Receiver<()>) -> RecipeResult<()> {
        let last = tokio::select! {
            biased;
            _ = dropped => NodeState::Closed,
            error = self.keep() => NodeState::Failed(error),
        };
        self.states.finish(last);
        match self.remove().await {
            Err(error) if !self.session.status().is_final => {
                tracing::warn!(%error, "a node stays until its session ends");
                Err(error.into())
            }
            _ => Ok(()),
        }
    }

    async fn keep(&mut self) -> RecipeError {
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.keep_in_session().await;
            if !has_successor(&self.node.zk, &error) {
                return error;
            }
            self.states.publish(NodeState::Pending);
            backoff.pause().await;
            (self.session, self.own) = (self.node.zk.session(), Own::Nothing);
        }
    }

    async fn keep_in_session(&mut self) -> RecipeResult<Infallible> {
        let zk = &self.session.clone();
        let mut events = zk.events().await?;
        if self.node.sequential {
            until_quorum(zk, &mut events, || ()).await?;
            self.take_number().await?;
        }
        let mut backoff = Backoff::default();
        loop {
            until_quorum(zk, &mut events, || self.states.publish(NodeState::Pending)).await?;
            // A read waits out an outage, which must be announced meanwhile.
            let step = tokio::select! {
                biased;
                _ = events.next() => continue,
                step = self.reconcile() => step,
            };
            let mut watch = match step {
                Ok(Some(watch)) => watch,
                Ok(None) => continue,
                Err(error) if may_pass(&error) => {
                    backoff.pause().await;
                    continue;
                }
                Err(error) => return Err(error.into()),
            };
            backoff = Backoff::default();
            tokio::select! {
                _ = watch.next() => {}
                _ = events.next() => {}
                Some(update) = self.inbox.recv() => self.unwritten.push(update),
            }
        }
    }

    async fn take_number(&mut self) -> RecipeResult<()> {
        let PersistentNodeBuilder { path, data, parents, .. } = &self.node;
        let directory = path::parent(path).unwrap_or("/");
        let mut ticket =
            Claim::sequential(&self.session, directory, path::name(path), data, *parents).await?;
        ticket.claim.forget();
        (self.node.path, self.node.sequential) = (ticket.claim.path.clone(), false);
        self.own = Own::Created { czxid: ticket.stat.czxid };
        Ok(())
    }

    /// Takes one step towards the node as it should be. Returns a watch once there is nothing more to do.
    async fn reconcile(&mut self) -> Result<Option<crate::Watch>> {
        let (zk, path) = (self.session.clone(), self.node.path.clone());
        if self.own == Own::Perhaps {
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
                (self.own, self.node.replace) = (Own::Created { czxid: stat.czxid }, false);
                self.states.publish(NodeState::Present { path: path.clone(), czxid: stat.czxid });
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

    async fn create(&mut self) -> Result<()> {
        self.states.publish(NodeState::Pending);
        let data = self.unwritten.last().map_or(&self.node.data, |update| &update.data);
        let create = Create::new(&self.node.path, data).ephemeral().with_stat();
        self.own = Own::Perhaps;
        let created = create_with_parents(&self.session, create, self.node.parents).await;
        self.own = match &created {
            Ok((_, stat)) => Own::Created { czxid: stat.czxid },
            Err(error) if error.outcome() == Outcome::Unknown => Own::Perhaps,
            Err(_) => Own::Nothing,
        };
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
            Err(error) if may_pass(&error) || error.kind() == ErrorKind::SessionExpired => Err(error),
            // New data that is refused must not cost the node.
            Err(error) => {
                let refused = self.unwritten.pop().ok_or_else(|| error.clone())?;
                let _ = refused.done.send(Err(error.into()));
                Ok(())
            }
        }
    }

    fn is_own(&self, stat: &Stat) -> bool {
        match self.own {
            Own::Nothing => false,
            Own::Perhaps => Some(stat.ephemeral_owner) == self.session.status().session_id,
            Own::Created { czxid } => stat.czxid == czxid,
        }
    }

    /// Looks before each attempt, since the path may be someone else's by then.
    async fn remove(&self) -> Result<()> {
        if self.own == Own::Nothing {
            return Ok(());
        }
        let (zk, path) = (&self.session, &self.node.path);
        let attempt = || async {
            match caught_up(zk, path, || zk.exists(path)).await? {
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
