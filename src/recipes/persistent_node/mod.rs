//! An ephemeral node that is put back whenever it goes.

mod keeper;

use std::time::Duration;

use actix::Message;
use bytes::Bytes;
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
};

use self::keeper::{Keeper, Update};
use super::{
    Changes,
    changes::Publisher,
    error::{check_path, closed, occupied},
    task::{with_handle_timeout, with_timeout},
};
use crate::{Client, Error, Result, tree::Parents};

/// Where a [`PersistentNode`] stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeState {
    /// The node exists, and is ours.
    Present {
        /// Its path.
        path: String,
        /// The zxid that created it, which tells one incarnation from the next.
        czxid: i64,
    },
    /// It is missing or no server with a quorum is answering. It is put back as soon as that is possible.
    Pending,
    /// Someone else's node has its path. Ours is created when that one goes.
    Occupied {
        /// The session that owns it, or 0 if it is not ephemeral.
        owner: i64,
    },
    /// It cannot be kept any longer. This is final.
    Failed(Error),
    /// It was closed or dropped. This is final.
    Closed,
}

impl Message for NodeState {
    type Result = ();
}

/// The options of a [`PersistentNode`].
#[derive(Clone, Debug)]
#[must_use = "nothing is created until `start`"]
pub struct PersistentNodeBuilder {
    zk: Client,
    path: String,
    data: Bytes,
    parents: Parents,
    sequential: bool,
    replace: bool,
}

impl PersistentNodeBuilder {
    /// Names the node `_c_<uuid>-<name><number>`, as Curator's protected sequential mode does. It keeps that name.
    pub fn sequential(self) -> Self {
        Self { sequential: true, ..self }
    }

    /// Deletes a node that is in the way at the start, such as that of this program's last run.
    ///
    /// One that gets in the way later is left alone, so two programs with the same path do not fight.
    pub fn replace(self) -> Self {
        Self { replace: true, ..self }
    }

    /// What missing ancestors are created as.
    pub fn parents(self, parents: Parents) -> Self {
        Self { parents, ..self }
    }

    /// Creates the node. If someone else's is in the way until `timeout`, it fails as
    /// [`Occupied`](crate::ErrorKind::Occupied). If it fails or is dropped, no node of ours is left.
    pub async fn start(self, timeout: Duration) -> Result<PersistentNode> {
        check_path("start node", &self.path)?;
        let (zk, path) = (self.zk.clone(), self.path.clone());
        let (publisher, states) = Publisher::new(NodeState::Pending, NodeState::Failed(closed()));
        let (updates, inbox) = mpsc::unbounded_channel();
        let (alive, dropped) = oneshot::channel();
        let keeper = zk.spawn(Keeper::new(self, publisher, inbox).run(dropped));

        let mut changes = states.clone();
        let created = with_timeout(&zk, "start node", &path, timeout, async move {
            loop {
                match &*changes.borrow_and_update() {
                    NodeState::Present { path, .. } => return Ok(path.clone()),
                    NodeState::Failed(error) => return Err(error.clone()),
                    _ => {}
                }
                changes.changed().await.map_err(|_| closed())?;
            }
        })
        .await;
        let last = states.borrow().clone();
        match (created, last) {
            (Ok(path), _) => Ok(PersistentNode { zk, path, states, updates, alive, keeper }),
            (Err(_), NodeState::Occupied { owner }) => Err(occupied("start node", &path, owner)),
            (Err(error), _) => Err(error),
        }
    }
}

/// An ephemeral node that is created again after a deletion and in each new session, like Curator's `PersistentNode`.
///
/// It does not take over a node that someone else created. Dropping it deletes the node in the background.
#[derive(Debug)]
#[must_use = "dropping it deletes the node"]
pub struct PersistentNode {
    zk: Client,
    path: String,
    states: watch::Receiver<NodeState>,
    updates: mpsc::UnboundedSender<Update>,
    alive: oneshot::Sender<()>,
    keeper: JoinHandle<Result<()>>,
}

impl PersistentNode {
    /// A node at `path` that holds `data`.
    pub fn builder(zk: &Client, path: impl Into<String>, data: impl AsRef<[u8]>) -> PersistentNodeBuilder {
        PersistentNodeBuilder {
            zk: zk.clone(),
            path: path.into(),
            data: Bytes::copy_from_slice(data.as_ref()),
            parents: Parents::Container,
            sequential: false,
            replace: false,
        }
    }

    /// The node's path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Where the node stands now.
    pub fn state(&self) -> NodeState {
        self.states.borrow().clone()
    }

    /// The state now and whenever it changes.
    pub fn changes(&self) -> Changes<NodeState> {
        Changes::new(self.states.clone(), |state| matches!(state, NodeState::Failed(_) | NodeState::Closed))
    }

    /// Replaces the data of the node and of its later incarnations, and waits until the server has it.
    ///
    /// After `request_timeout` it stops waiting, and the data is still written when that becomes possible. Data that
    /// the server refuses is dropped, and the node keeps what it had.
    pub async fn set_data(&self, data: impl AsRef<[u8]>) -> Result<()> {
        let (done, outcome) = oneshot::channel();
        // A keeper that has stopped drops the update, and its state says why.
        let _ = self.updates.send(Update { data: Bytes::copy_from_slice(data.as_ref()), done });
        let states = self.states.clone();
        with_handle_timeout(&self.zk, "set node data", &self.path, async move {
            outcome.await.unwrap_or_else(|_| match &*states.borrow() {
                NodeState::Failed(error) => Err(error.clone()),
                _ => Err(closed()),
            })
        })
        .await
    }

    /// Deletes the node, and waits until it is gone or its session has ended.
    ///
    /// After `request_timeout` it stops waiting, and the deletion goes on.
    pub async fn close(self) -> Result<()> {
        let Self { zk, path, alive, keeper, .. } = self;
        drop(alive);
        with_handle_timeout(&zk, "close node", &path, async move { keeper.await.unwrap_or(Ok(())) }).await
    }
}
