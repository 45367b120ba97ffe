//! The calls of a schedule, and what came of each.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::oneshot::error::TryRecvError;

use super::history::Seen;
use crate::{
    Bytes, Error, ErrorKind, Result, Stat, Watch,
    messages::*,
    session::{Scope, tests::actors::Actors},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    Get,
    Exists,
    List,
    Create,
    Set,
    Delete,
    QuorumSync,
    WatchData,
    WatchExists,
    WatchChildren,
    WatchPersistent,
    WatchRecursive,
    RemoveWatches,
}

impl Ask {
    pub fn is_write(self) -> bool {
        matches!(self, Self::Create | Self::Set | Self::Delete)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub ask: Ask,
    pub path: &'static str,
    pub is_batched: bool,
    pub timeout: Duration,
    /// Calls of one burst enter the mailbox together.
    pub burst: usize,
}

/// A reply, with what it shows of the tree and the watch that it has set.
type Reply = (Option<Seen>, Option<Watch>);

#[derive(Debug)]
pub enum Ending {
    /// The server has answered. A refusal is a [`Seen`] too.
    Answered(Option<Seen>),
    Failed(Error),
}

pub struct Record {
    pub request: Request,
    /// What a create or a set writes. No two calls write the same.
    pub data: Arc<[u8]>,
    pub deadline: Instant,
    /// The call must take effect at this zxid or later.
    pub earliest: i64,
    /// [`Actors::links`] when it was made.
    pub link: u64,
    /// `None` while it is pending, or if its future was dropped.
    pub ending: Option<Ending>,
    pub pending: Option<Box<dyn FnMut() -> Option<Result<Reply>>>>,
}

impl Record {
    pub fn make(actors: &mut Actors, request: Request, number: usize, earliest: i64) -> Self {
        // The larger sizes are above those that the batcher takes for harmless and for small.
        let padding = match fastrand::u8(..60) {
            0 => 2000,
            1 => 20_000,
            _ => fastrand::usize(..140),
        };
        let data = [format!("write {number} ").into_bytes(), vec![b'x'; padding]].concat();
        let (deadline, link) = (actors.now + request.timeout, actors.links);
        let mut record =
            Self { request, data: data[..].into(), deadline, earliest, link, ending: None, pending: None };
        let (path, written) = (request.path, record.data.clone());
        match request.ask {
            Ask::Get => record.send(actors, GetData::new(path), |node| (data_of(node), None)),
            Ask::Exists => record.send(actors, Exists::new(path), |stat| (existence(stat), None)),
            Ask::List => record.send(actors, GetChildren::new(path), |names| (children(names), None)),
            Ask::Create => record.send(actors, Create::new(path, data), move |created| {
                assert_eq!(created, path, "call {number} got another's reply");
                (None, None)
            }),
            Ask::Set => record.send(actors, SetData::new(path, data), move |stat| {
                assert_eq!(stat.data_length as usize, written.len(), "call {number} got another's reply");
                (None, None)
            }),
            Ask::Delete => record.send(actors, Delete::new(path), |()| (None, None)),
            Ask::QuorumSync => record.send(actors, QuorumSync, |()| (None, None)),
            Ask::WatchData => {
                record.send(actors, GetData::new(path).watch(), |(node, watch)| (data_of(node), Some(watch)))
            }
            Ask::WatchExists => {
                record.send(actors, Exists::new(path).watch(), |(stat, watch)| (existence(stat), Some(watch)))
            }
            Ask::WatchChildren => record.send(actors, GetChildren::new(path).watch(), |(names, watch)| {
                (children(names), Some(watch))
            }),
            Ask::WatchPersistent => {
                record.send(actors, AddWatch::persistent(path), |watch| (None, Some(watch)))
            }
            Ask::WatchRecursive => {
                record.send(actors, AddWatch::recursive(path), |watch| (None, Some(watch)))
            }
            Ask::RemoveWatches => record.send(actors, RemoveWatches::new(path), |_| (None, None)),
        }
        record
    }

    fn send<O: Operation>(
        &mut self,
        actors: &mut Actors,
        call: O,
        read: impl Fn(O::Reply) -> Reply + 'static,
    ) {
        let Request { is_batched: batched, timeout, .. } = self.request;
        let mut answer =
            actors.call_in(Arc::new(Scope { batched, timeout, ..Scope::clone(&actors.scope) }), call);
        self.pending = Some(Box::new(move || match answer.try_recv() {
            Err(TryRecvError::Closed) => panic!("a call ended without an answer"),
            answer => answer.ok().map(|result| result.map(&read)),
        }));
    }

    /// Takes the call's result if it has come, and then returns the watch that it has set.
    pub fn poll(&mut self) -> Option<Option<Watch>> {
        let (ending, watch) = match self.pending.as_mut()?()? {
            Ok((seen, watch)) => (Ending::Answered(seen), watch),
            Err(error) => match error.kind() {
                kind @ (ErrorKind::NoNode | ErrorKind::NodeExists | ErrorKind::NotEmpty) => {
                    assert_eq!((error.path(), error.multi_index()), (Some(self.request.path), None));
                    (Ending::Answered(Some(Seen::Refusal(kind))), None)
                }
                _ => (Ending::Failed(error), None),
            },
        };
        (self.ending, self.pending) = (Some(ending), None);
        Some(watch)
    }
}

fn data_of((data, stat): (Bytes, Stat)) -> Option<Seen> {
    Some(Seen::Data { data: data[..].into(), mzxid: stat.mzxid })
}

fn existence(stat: Option<Stat>) -> Option<Seen> {
    Some(Seen::Exists { mzxid: stat.map(|stat| stat.mzxid) })
}

fn children(mut names: Vec<String>) -> Option<Seen> {
    names.sort_unstable();
    Some(Seen::Children(names))
}
