//! The everyday calls. Each only builds its message.

use bytes::Bytes;

use super::{Client, Reply};
use crate::{
    Stat,
    messages::{
        AddWatch, Close, Counters, Create, Delete, Exists, GetChildren, GetCounters, GetData, IntoData,
        QuorumSync, SetData, Subscribe, SyncPath,
    },
    watch::{SessionEvents, Watch},
};

impl Client {
    /// Reads a node's data and stat; see [`GetData`].
    pub fn get(&self, path: impl AsRef<str>) -> Reply<(Bytes, Stat)> {
        self.send(GetData::new(path))
    }

    /// Reads a node's stat, if it exists; see [`Exists`].
    pub fn exists(&self, path: impl AsRef<str>) -> Reply<Option<Stat>> {
        self.send(Exists::new(path))
    }

    /// Lists the names of a node's children, in no particular order; see [`GetChildren`].
    pub fn children(&self, path: impl AsRef<str>) -> Reply<Vec<String>> {
        self.send(GetChildren::new(path))
    }

    /// Creates a persistent node; see [`Create`] for the other kinds.
    pub fn create(&self, path: impl Into<String>, data: impl IntoData) -> Reply<String> {
        self.send(Create::new(path, data))
    }

    /// Replaces a node's data, whatever its version; see [`SetData`].
    pub fn set(&self, path: impl Into<String>, data: impl IntoData) -> Reply<Stat> {
        self.send(SetData::new(path, data))
    }

    /// Deletes a node, whatever its version; see [`Delete`].
    pub fn delete(&self, path: impl Into<String>) -> Reply<()> {
        self.send(Delete::new(path))
    }

    /// Makes the connected server catch up with the leader; see [`SyncPath`].
    pub fn sync(&self, path: impl AsRef<str>) -> Reply<()> {
        self.send(SyncPath::new(path))
    }

    /// Makes later reads show every write that was complete before this call; see [`QuorumSync`].
    pub fn quorum_sync(&self) -> Reply<()> {
        self.send(QuorumSync)
    }

    /// Watches every event of one node; see [`AddWatch::persistent`].
    pub fn watch(&self, path: impl Into<String>) -> Reply<Watch> {
        self.send(AddWatch::persistent(path))
    }

    /// Watches a node and all below it; see [`AddWatch::recursive`].
    pub fn watch_recursive(&self, path: impl Into<String>) -> Reply<Watch> {
        self.send(AddWatch::recursive(path))
    }

    /// Subscribes to the session's state changes; see [`Subscribe`].
    pub fn events(&self) -> Reply<SessionEvents> {
        self.send(Subscribe::new())
    }

    /// Reads the client's counters; see [`GetCounters`].
    pub fn counters(&self) -> Reply<Counters> {
        self.send(GetCounters)
    }

    /// Ends the session, with its ephemeral nodes, and stops the client for all its handles; see [`Close`].
    ///
    /// After the handle's timeout it stops waiting, and the client goes on closing.
    pub fn close(&self) -> Reply<()> {
        self.send(Close)
    }
}
