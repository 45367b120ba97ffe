//! An ephemeral node that is put back whenever it goes.

mod keeper;
mod ownership;
mod updates;

use std::{sync::Weak, time::Duration};

use actix::Message;
use bytes::Bytes;
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
};

use self::{
    keeper::Keeper,
    updates::{Inbox, Update, Updates},
};
use super::{
    Changes, Probe,
    changes::Publisher,
    confirmation::Confirmation,
    error::{check_path, closed, occupied},
    task::{with_handle_timeout, with_timeout},
};
use crate::{Client, Error, Result, messages::IntoData, tree::Parents};

/// The state of a [`PersistentNode`].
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
    /// Someone else's node has its path, perhaps by replacing ours. Ours is created when that one goes.
    Occupied {
        /// The session that owns it, or 0 if it is not ephemeral.
        owner: i64,
    },
    /// The server refuses to create or show it, for example because of an ACL. It keeps trying.
    Refused(Error),
    /// Its client has stopped, or the session that it was pinned to has ended. This is final.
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

    /// Replaces a node that is in the way at the start, such as that of this program's last run, in one transaction.
    ///
    /// A node that gets in the way later is left alone. So of two programs with the same path the later one wins, and
    /// the earlier one turns [`Occupied`](NodeState::Occupied).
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
        self.start_as("start node", timeout).await
    }

    /// [`start`](Self::start), for a recipe whose errors name its own operation.
    pub(super) async fn start_as(self, operation: &'static str, timeout: Duration) -> Result<PersistentNode> {
        check_path(operation, &self.path)?;
        let (zk, path) = (self.zk.clone(), self.path.clone());
        let (publisher, states) = Publisher::new(NodeState::Pending, NodeState::Failed(closed()));
        let updates = Updates::default();
        let inbox = updates.inbox();
        let (alive, dropped) = oneshot::channel();
        let (started, created) = oneshot::channel();
        let keeper = Keeper::new(self, publisher, updates, started);
        let view = NodeView { states, confirmation: keeper.confirmation().clone() };
        let keeper = zk.spawn(keeper.run(dropped));

        let created = async { created.await.map_err(|_| closed()) };
        let created = with_timeout(&zk, operation, &path, timeout, created).await;
        let last = view.states.borrow().clone();
        match (created, last) {
            (Ok(path), _) => Ok(PersistentNode { zk, path, view, inbox, alive, keeper }),
            (Err(_), NodeState::Occupied { owner }) => Err(occupied(operation, &path, owner)),
            (Err(_), NodeState::Failed(error)) | (Err(error), _) => Err(error.during(operation, Some(&path))),
        }
    }
}

/// An ephemeral node that is created again after a deletion and in each new session, like Curator's `PersistentNode`.
///
/// It waits for someone else's node to go, unless it is told to [`replace`](PersistentNodeBuilder::replace) it. Data
/// that others write into the node stays. Dropping it deletes the node in the background.
#[derive(Debug)]
#[must_use = "dropping it deletes the node"]
pub struct PersistentNode {
    zk: Client,
    path: String,
    view: NodeView,
    inbox: Weak<Inbox>,
    alive: oneshot::Sender<()>,
    keeper: JoinHandle<Result<()>>,
}

impl PersistentNode {
    /// A node at `path` that holds `data`.
    pub fn builder(zk: &Client, path: impl Into<String>, data: impl IntoData) -> PersistentNodeBuilder {
        PersistentNodeBuilder {
            zk: zk.ordered(),
            path: path.into(),
            data: data.into_data(),
            parents: Parents::Container,
            sequential: false,
            replace: false,
        }
    }

    /// The node's path.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The node's state now.
    pub fn state(&self) -> NodeState {
        self.view.state(&self.zk)
    }

    /// The state now and whenever it changes.
    pub fn changes(&self) -> Changes<NodeState> {
        Changes::new(self.view.states.clone(), |state| {
            matches!(state, NodeState::Failed(_) | NodeState::Closed)
        })
    }

    pub(super) fn view(&self) -> NodeView {
        self.view.clone()
    }

    /// Replaces the data of the node and of its later incarnations, and waits until the server has it.
    ///
    /// It fails as [`TimedOut`](crate::ErrorKind::TimedOut) after the handle's timeout, and at once as
    /// [`Occupied`](crate::ErrorKind::Occupied) while someone else's node has the path. In both cases the data is kept,
    /// and written when that becomes possible. Data that the server refuses is dropped.
    pub async fn set_data(&self, data: impl IntoData) -> Result<()> {
        let (caller, outcome) = oneshot::channel();
        let update = Update { data: data.into_data(), caller: Some(caller) };
        match self.inbox.upgrade() {
            Some(inbox) => inbox.push(update),
            // The keeper has stopped, and its state says why.
            None => drop(update),
        }
        let states = self.view.states.clone();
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
    /// After the handle's timeout it stops waiting, and the deletion goes on.
    pub async fn close(self) -> Result<()> {
        let Self { zk, path, alive, keeper, .. } = self;
        drop(alive);
        with_handle_timeout(&zk, "close node", &path, async move { keeper.await.unwrap_or(Ok(())) }).await
    }
}

impl From<&PersistentNode> for Probe {
    fn from(node: &PersistentNode) -> Self {
        let (zk, view) = (node.zk.clone(), node.view());
        Self::of_node(move || view.state(&zk))
    }
}

/// The state of a [`PersistentNode`], without keeping the node.
#[derive(Clone, Debug)]
pub(super) struct NodeView {
    states: watch::Receiver<NodeState>,
    confirmation: Confirmation,
}

impl NodeView {
    pub fn state(&self, zk: &Client) -> NodeState {
        let is_confirmed = self.confirmation.is_current(&zk.status());
        match self.states.borrow().clone() {
            NodeState::Present { .. } if !is_confirmed => NodeState::Pending,
            state => state,
        }
    }
}
