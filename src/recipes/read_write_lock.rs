use std::{ops::Deref, time::Duration};

use bytes::Bytes;

use super::{
    Guard, Hold, HoldState, Loss,
    owned_node::{OwnedNode, protected},
    retry::{read_latest, retry},
    task::with_handle_timeout,
    wait_queue::WaitQueue,
};
use crate::{
    Client, ErrorKind, IntoData, Result,
    messages::{Create, Delete, Multi},
    path,
    retry::Retry,
};

const READ: &str = "__READ__";
const WRITE: &str = "__WRIT__";

/// A fair lock for many readers or one writer, which shares its nodes with Curator's `InterProcessReadWriteLock`.
///
/// It is not re-entrant, and a reader cannot upgrade. Every wait behaves as [`Mutex::lock`](super::Mutex::lock) does.
#[derive(Clone, Debug)]
pub struct ReadWriteLock {
    readers: WaitQueue,
    writers: WaitQueue,
}

impl ReadWriteLock {
    /// The lock at `path`. Nothing is sent until it is taken.
    pub fn new(zk: &Client, path: impl Into<String>) -> Self {
        let path = path.into();
        Self {
            readers: WaitQueue::new(zk, path.clone(), READ, &[WRITE]),
            writers: WaitQueue::new(zk, path, WRITE, &[READ, WRITE]),
        }
    }

    /// Stores `data` in our nodes, to tell others who we are. It is empty by default.
    pub fn data(mut self, data: impl IntoData) -> Self {
        self.readers.data = data.into_data();
        self.writers.data = self.readers.data.clone();
        self
    }

    /// Waits until every writer that came before has gone. The token is to be compared with writers' tokens only.
    pub async fn read(&self, timeout: Duration) -> Result<Guard> {
        self.readers.acquire("lock for reading", timeout).await
    }

    /// Takes the read lock only if no writer holds or waits.
    pub async fn try_read(&self) -> Result<Option<Guard>> {
        self.readers.try_acquire().await
    }

    /// Waits until everyone who came before has gone.
    pub async fn write(&self, timeout: Duration) -> Result<WriteGuard> {
        Ok(self.writing(self.writers.acquire("lock for writing", timeout).await?))
    }

    /// Takes the write lock only if nobody holds or waits.
    pub async fn try_write(&self) -> Result<Option<WriteGuard>> {
        Ok(self.writers.try_acquire().await?.map(|guard| self.writing(guard)))
    }

    fn writing(&self, guard: Guard) -> WriteGuard {
        WriteGuard { guard, data: self.readers.data.clone() }
    }
}

/// The write side of a [`ReadWriteLock`]: a [`Guard`] that can be downgraded.
#[derive(Debug)]
#[must_use = "dropping a guard releases it"]
pub struct WriteGuard {
    guard: Guard,
    data: Bytes,
}

impl WriteGuard {
    /// See [`Guard::hold`].
    pub fn hold(&self) -> Hold {
        self.guard.hold()
    }

    /// See [`Guard::release`].
    pub async fn release(self) -> Result<()> {
        self.guard.release().await
    }

    /// Trades the write lock for a read lock with the same token, so that no writer gets in between.
    ///
    /// If it fails or is dropped, neither is held.
    pub async fn downgrade(self) -> Result<Guard> {
        let Self { guard: mut writer, data } = self;
        if let HoldState::Lost(cause) = writer.let_go() {
            return Err(writer.lost_by("downgrade", cause));
        }
        let (zk, written) = (writer.node.zk.clone(), writer.path().to_owned());
        let directory = path::parent(&written).unwrap_or("/");
        // The writer's own number keeps the reader ahead of the writers that wait.
        let number = written.rsplit(WRITE).next().unwrap_or_default();
        let reader = path::join(directory, &(protected(&zk, READ) + number));
        with_handle_timeout(&zk, "downgrade", directory, async move {
            let reader = OwnedNode::new(&writer.node.zk, reader);
            match swap(&writer.node, &reader, data).await {
                Ok(()) => writer.node.forget(),
                Err(error) if error.kind() == ErrorKind::NoNode => {
                    return Err(writer.lost_by("downgrade", Loss::NodeDeleted));
                }
                Err(_) if reader.zk.status().is_final => {
                    return Err(writer.lost_by("downgrade", Loss::SessionEnded));
                }
                Err(error) => return Err(error),
            }
            Guard::grant(reader, writer.token())
                .await?
                .ok_or_else(|| writer.lost_by("downgrade", Loss::NodeDeleted))
        })
        .await
    }
}

async fn swap(old: &OwnedNode, new: &OwnedNode, data: Bytes) -> Result<()> {
    let zk = &new.zk;
    let swap = Multi::new().and(Delete::new(&old.path)).and(Create::new(&new.path, data).ephemeral());
    let mut policy = Retry::forever(zk);
    while let Err(error) = zk.send(swap.clone()).await {
        policy.after(error).await?;
        if retry(zk, || read_latest(zk, || zk.exists(&new.path))).await?.is_some() {
            break;
        }
    }
    Ok(())
}

impl Deref for WriteGuard {
    type Target = Hold;

    fn deref(&self) -> &Hold {
        &self.guard
    }
}
