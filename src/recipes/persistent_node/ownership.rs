//! Tells our node from any other at the same path, within one session.

use std::{collections::BTreeSet, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::{
    Client, Error, ErrorKind, Outcome, Result, Stat, Watch,
    messages::{Delete, Exists, GetEphemerals},
    retry::Retry,
};

/// What is at the path.
pub(super) enum Found {
    Nothing,
    Ours(Stat),
    Foreign(Stat),
}

/// What one session has created at a path. Its futures can be dropped at any point without losing track of the node.
pub(super) struct Ownership {
    session: Client,
    state: State,
}

enum State {
    NoNode,
    /// A create is under way. It is never cut short, as its reply is the surest sign of whose node is there.
    Creating {
        task: JoinHandle<Result<Option<Stat>>>,
        data: Bytes,
    },
    /// A node with this data may have been created, and no reply has told its creation zxid.
    Unconfirmed {
        data: Bytes,
    },
    Created(Entry),
}

/// The session and creation zxid of each node that some `Ownership` of a client knows as its own.
#[derive(Default)]
struct OwnedNodes(Mutex<BTreeSet<(i64, i64)>>);

/// A node's place in [`OwnedNodes`], which it leaves on drop.
struct Entry {
    owned: Arc<OwnedNodes>,
    session_id: i64,
    czxid: i64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.owned.0.lock().remove(&(self.session_id, self.czxid));
    }
}

impl Ownership {
    pub fn new(zk: &Client) -> Self {
        Self { session: zk.session(), state: State::NoNode }
    }

    /// The handle, which is pinned to the session.
    pub fn session(&self) -> &Client {
        &self.session
    }

    /// The creation zxid of our node, if it is known.
    pub fn czxid(&self) -> Option<i64> {
        if let State::Created(entry) = &self.state { Some(entry.czxid) } else { None }
    }

    /// Takes a node of this session as ours, unless another `Ownership` has it.
    pub fn adopt(&mut self, stat: &Stat) {
        let (owned, session_id, czxid) =
            (self.session.extension::<OwnedNodes>(), stat.ephemeral_owner, stat.czxid);
        let is_free = owned.0.lock().insert((session_id, czxid));
        self.state = if is_free { State::Created(Entry { owned, session_id, czxid }) } else { State::NoNode };
    }

    /// Starts `create`, which makes a node that holds `data`, and gives its stat if the server tells it.
    pub fn begin_create(
        &mut self,
        data: Bytes,
        create: impl Future<Output = Result<Option<Stat>>> + Send + 'static,
    ) {
        self.state = State::Creating { task: self.session.spawn(create), data };
    }

    /// Waits for the create that is under way, if there is one.
    pub async fn finish_create(&mut self) -> Option<Result<()>> {
        let State::Creating { task, data } = &mut self.state else { return None };
        let created = task.await.unwrap_or_else(|_| Err(Error::new(ErrorKind::Closed, Outcome::Unknown)));
        match &created {
            Ok(Some(stat)) => self.adopt(stat),
            Err(error) if error.outcome() != Outcome::Unknown => self.state = State::NoNode,
            _ => self.state = State::Unconfirmed { data: std::mem::take(data) },
        }
        Some(created.map(drop))
    }

    /// Looks at the path, and watches it.
    pub async fn look(&mut self, path: &str) -> Result<(Found, Watch)> {
        self.confirm(path).await?;
        let (stat, watch) = self.session.send(Exists::new(path).watch()).await?;
        match stat {
            Some(stat) if Some(stat.czxid) == self.czxid() => Ok((Found::Ours(stat), watch)),
            other => {
                self.state = State::NoNode;
                Ok((other.map_or(Found::Nothing, Found::Foreign), watch))
            }
        }
    }

    /// Deletes our node and no other, and keeps trying for as long as the session lives.
    pub async fn remove(&mut self, path: &str) -> Result<()> {
        self.finish_create().await;
        let mut retry = Retry::forever(&self.session);
        loop {
            match self.try_remove(path).await {
                Err(error) if error.kind() == ErrorKind::BadVersion => {}
                Err(error) if error.kind() != ErrorKind::NoNode => retry.after(error).await?,
                _ => return Ok(()),
            }
        }
    }

    /// A delete cannot name the node that it means, so it must wait for a look. A watch that has not fired is no
    /// substitute, as its event may be held up.
    async fn try_remove(&mut self, path: &str) -> Result<()> {
        self.confirm(path).await?;
        let Some(czxid) = self.czxid() else { return Ok(()) };
        // A plain sync is enough: a deposed leader may show our node for too long, but cannot apply the delete.
        let (synced, found) = (self.session.sync(path), self.session.exists(path));
        synced.await?;
        let delete = match found.await {
            Ok(stat) => {
                stat.filter(|stat| stat.czxid == czxid).map(|stat| Delete::new(path).version(stat.version))
            }
            // A node that may not be read is still listed among its session's.
            Err(error) if error.kind() == ErrorKind::NoAuth => {
                let owned = self.session.send(GetEphemerals::new(path)).await?;
                owned.iter().any(|owned| owned == path).then(|| Delete::new(path))
            }
            Err(error) => return Err(error),
        };
        let Some(delete) = delete else { return Ok(()) };
        self.session.send(delete).await
    }

    /// Finds out whether an unconfirmed create made the node: it is ours if it has our session and our data.
    async fn confirm(&mut self, path: &str) -> Result<()> {
        let State::Unconfirmed { data } = &self.state else { return Ok(()) };
        let (synced, found) = (self.session.quorum_sync(), self.session.get(path));
        synced.await?;
        match found.await {
            Ok((held, stat))
                if held == data && Some(stat.ephemeral_owner) == self.session.status().session_id =>
            {
                self.adopt(&stat);
            }
            Err(error) if error.kind() != ErrorKind::NoNode => return Err(error),
            _ => self.state = State::NoNode,
        }
        Ok(())
    }
}
