//! Reads the values for `watch --data`.
//!
//! An event carries no data, so the node is read after it. A later change has an event of its own, unless it falls
//! into a gap. So after a gap, every node whose value was shown is read again.

use std::collections::{BTreeMap, BTreeSet};

use actix_zookeeper::{
    Bytes, Client, Error, ErrorKind, EventKind, Stat, WatchEvent, messages::GetData, tree,
};
use futures_util::future::join_all;

use crate::{
    failure::Result,
    output::{Event, Output},
};

/// How many nodes are read side by side. Each may hold a megabyte.
pub const READS_AT_ONCE: usize = 32;

type Read = Result<(Option<Bytes>, Stat), Error>;

pub struct Values {
    zk: Client,
    watched: String,
    /// The nodes that were last shown to exist, with the `mzxid` of the value if one was shown.
    shown: BTreeMap<String, Option<i64>>,
    /// The nodes whose last line may be out of date, and for which no event may come.
    due: BTreeSet<String>,
}

impl Values {
    pub fn new(zk: &Client, watched: &str) -> Self {
        Self { zk: zk.clone(), watched: watched.into(), shown: BTreeMap::new(), due: [watched.into()].into() }
    }

    /// Prints the events, those of new data with the value that their node has now.
    pub async fn show(&mut self, out: &mut Output, changes: Vec<WatchEvent>) -> Result {
        let is_connected = self.zk.status().state.is_connected();
        let reads = join_all(changes.iter().map(async |change| match change {
            WatchEvent::Node(node) if is_connected && has_new_data(node.kind) => {
                Some(self.read(&node.path).await)
            }
            _ => None,
        }));
        let events: Vec<_> =
            changes.iter().map(|change| Event::of_watch(&self.watched, change.clone())).collect();
        let reads = reads.await;
        for ((change, mut event), read) in changes.into_iter().zip(events).zip(reads) {
            match change {
                WatchEvent::Node(node) if has_new_data(node.kind) => {
                    self.shown.insert(node.path.clone(), None);
                    match read {
                        Some(Ok((data, stat))) => {
                            self.shown.insert(node.path, Some(stat.mzxid));
                            event = event.with_value(data, stat);
                        }
                        Some(Err(error)) if !is_passing(&error) => event = event.because(error.kind()),
                        _ => _ = self.due.insert(node.path),
                    }
                }
                WatchEvent::Node(node) if node.kind == EventKind::Deleted => {
                    _ = self.shown.remove(&node.path)
                }
                WatchEvent::Gap(_) => self.note_gap(),
                _ => {}
            }
            out.event(&event)?;
        }
        Ok(())
    }

    pub fn note_gap(&mut self) {
        self.due.extend(self.shown.keys().chain([&self.watched]).cloned());
    }

    /// Prints what has become of the nodes that are due, for as long as a server is connected.
    pub async fn refresh(&mut self, out: &mut Output) -> Result {
        let mut has_caught_up = false;
        while !self.due.is_empty() && self.zk.status().state.is_connected() {
            // A new server may be behind the one that the last values came from.
            if !has_caught_up {
                match tree::catch_up(&self.zk).await {
                    Err(error) if is_passing(&error) => continue,
                    result => has_caught_up = result.map(|()| true)?,
                }
            }
            let paths: Vec<_> = std::iter::from_fn(|| self.due.pop_first()).take(READS_AT_ONCE).collect();
            let reads = join_all(paths.iter().map(|path| self.read(path))).await;
            for (path, read) in paths.into_iter().zip(reads) {
                match read {
                    Ok((data, stat)) => {
                        if self.shown.insert(path.clone(), Some(stat.mzxid)) != Some(Some(stat.mzxid)) {
                            out.event(&Event::of_node("value", &path).with_value(data, stat))?;
                        }
                    }
                    Err(error) if is_passing(&error) => _ = self.due.insert(path),
                    Err(error) if error.kind() == ErrorKind::NoNode => {
                        if self.shown.remove(&path).is_some() {
                            out.event(&Event::of_node("deleted", &path))?;
                        }
                    }
                    Err(error) => {
                        out.event(&Event::of_node("value", &path).because(error.kind()))?;
                        self.shown.insert(path, None);
                    }
                }
            }
        }
        Ok(())
    }

    async fn read(&self, path: &str) -> Read {
        self.zk.send(GetData::new(path).nullable()).await
    }
}

fn has_new_data(kind: EventKind) -> bool {
    matches!(kind, EventKind::Created | EventKind::DataChanged)
}

/// Whether the call may succeed on the next link or in the next session.
pub fn is_passing(error: &Error) -> bool {
    error.is_transient() || error.kind() == ErrorKind::SessionExpired
}
