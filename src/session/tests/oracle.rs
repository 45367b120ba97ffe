//! Records what callers see, and checks it against what the model server did.

use std::time::{Duration, Instant};

use tokio::sync::oneshot::error::TryRecvError;

use super::{
    model::Change,
    world::{Answer, World},
};
use crate::{
    Bytes, ErrorKind, Outcome, Result, Stat, Watch, WatchEvent,
    messages::{AddWatch, GetData, Operation, SetData},
    watch::WatchKind,
};

/// How late the spacing of sweeps may make a timeout.
const SLACK: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ask {
    Get,
    Set,
    WatchOnce,
    WatchAlways,
}

enum Pending {
    Get(Answer<(Bytes, Stat)>),
    Set(Answer<Stat>),
    WatchOnce(Answer<((Bytes, Stat), Watch)>),
    WatchAlways(Answer<Watch>),
}

struct Record {
    ask: Ask,
    path: &'static str,
    /// Calls of one burst enter the mailbox together.
    burst: usize,
    deadline: Instant,
    pending: Option<Pending>,
    /// `Ok(None)` for a reply without a stat.
    result: Option<Result<Option<Stat>>>,
}

struct Held {
    watch: Watch,
    /// It has reported every change up to this one. `None` at the start of a standing watch and after a gap.
    through: Option<i64>,
    /// For when `through` is unknown: no change after this one may be missing.
    floor: i64,
    over: bool,
}

#[derive(Default)]
pub struct Oracle {
    records: Vec<Record>,
    held: Vec<Held>,
}

fn take<T, U>(answer: &mut Answer<T>, convert: impl FnOnce(T) -> U) -> Option<Result<U>> {
    match answer.try_recv() {
        Err(TryRecvError::Closed) => panic!("a call ended without an answer"),
        answer => answer.ok().map(|result| result.map(convert)),
    }
}

fn payload(index: usize) -> String {
    format!("write {index} {}", "x".repeat(index % 7 * 20))
}

impl Oracle {
    pub fn call(&mut self, world: &mut World, ask: Ask, path: &'static str, burst: usize, timeout: Duration) {
        let pending = Some(match ask {
            Ask::Get => Pending::Get(world.call(GetData::new(path).timeout(timeout))),
            Ask::Set => {
                Pending::Set(world.call(SetData::new(path, payload(self.records.len())).timeout(timeout)))
            }
            Ask::WatchOnce => Pending::WatchOnce(world.call(GetData::new(path).watch().timeout(timeout))),
            Ask::WatchAlways => Pending::WatchAlways(world.call(AddWatch::persistent(path).timeout(timeout))),
        });
        self.records.push(Record { ask, path, burst, deadline: world.now + timeout, pending, result: None });
    }

    pub fn drop_future(&mut self, pick: usize) {
        let count = self.records.len().max(1);
        if let Some(record) = self.records.get_mut(pick % count) {
            record.pending = None;
        }
    }

    pub fn drop_watch(&mut self, pick: usize) {
        if !self.held.is_empty() {
            self.held.swap_remove(pick % self.held.len());
        }
    }

    pub fn drop_watches(&mut self) {
        self.held.clear();
    }

    /// Takes the replies that have come.
    pub fn collect(&mut self, world: &World) {
        let changes = &world.server.changes;
        for index in 0..self.records.len() {
            let record = &mut self.records[index];
            let ended = match &mut record.pending {
                None => None,
                Some(Pending::Get(answer)) => take(answer, |reply| (Some(reply), None)),
                Some(Pending::Set(answer)) => {
                    take(answer, |stat| (Some((payload(index).into(), stat)), None))
                }
                Some(Pending::WatchOnce(answer)) => take(answer, |(reply, watch)| (Some(reply), Some(watch))),
                Some(Pending::WatchAlways(answer)) => take(answer, |watch| (None, Some(watch))),
            };
            let Some(ended) = ended else { continue };
            record.pending = None;
            let (reply, watch) = match ended {
                Ok(ended) => ended,
                Err(error) => {
                    record.result = Some(Err(error));
                    continue;
                }
            };
            record.result = Some(Ok(reply.as_ref().map(|(_, stat)| *stat)));
            let path = record.path;
            if let Some((ref data, Stat { mzxid: zxid, .. })) = reply {
                let truth = changes.iter().find(|change| change.zxid == zxid);
                let truth = truth.map_or((path, path.as_bytes()), |change| (&change.path, &change.data));
                assert_eq!((path, &data[..]), truth, "call {index} got another's reply");
                for held in self.held.iter_mut().filter(|held| held.watch.path() == path) {
                    held.expect_through(zxid, changes);
                }
            }
            let through = reply.map(|(_, stat)| stat.mzxid);
            self.held.extend(watch.map(|watch| Held {
                watch,
                through,
                floor: world.server.zxid(),
                over: false,
            }));
        }
    }

    /// The actors must have nothing left to do.
    pub fn check_deadlines(&self, now: Instant) {
        for (index, record) in self.records.iter().enumerate() {
            assert!(record.pending.is_none() || now <= record.deadline + SLACK, "call {index} is overdue");
        }
    }

    /// The client must be at rest.
    pub fn check_history(&mut self, world: &World) {
        let changes = &world.server.changes;
        self.held.iter_mut().for_each(|held| held.expect_through(i64::MAX, changes));
        let (mut last_write, mut burst_with_hole) = (0, None);
        let mut last_turn = 0;
        let mut newest_seen = std::collections::HashMap::new();
        for (index, record) in self.records.iter().enumerate() {
            assert!(record.pending.is_none(), "call {index} never ended");
            match &record.result {
                Some(Ok(Some(Stat { czxid: turn, .. }))) => {
                    assert!(*turn >= last_turn, "call {index} was served before an earlier one");
                    last_turn = *turn;
                }
                Some(Err(error)) if error.kind() == ErrorKind::Closed => {
                    assert!(world.status.borrow().is_final, "call {index} was dropped by a running client");
                }
                _ => {}
            }
            let seen = newest_seen.entry(record.path).or_insert(0);
            match (record.ask, &record.result) {
                (Ask::Set, result) => {
                    let data = payload(index).into_bytes();
                    let applied: Vec<_> = changes.iter().filter(|change| change.data == data).collect();
                    assert!(applied.len() <= 1, "write {index} was applied twice");
                    let error = result.as_ref().and_then(|result| result.as_ref().err());
                    match applied.first() {
                        Some(change) => {
                            assert!(
                                error.is_none_or(|error| error.outcome() == Outcome::Unknown),
                                "write {index} was applied: {error:?}"
                            );
                            assert!(
                                change.zxid > last_write.max(*seen),
                                "write {index} overtook an earlier call"
                            );
                            assert_ne!(
                                burst_with_hole,
                                Some(record.burst),
                                "write {index} was applied behind a hole"
                            );
                            (last_write, *seen) = (change.zxid, change.zxid);
                        }
                        None => {
                            assert!(
                                !matches!(result, Some(Ok(_))),
                                "write {index} was acknowledged and is missing"
                            );
                            burst_with_hole = Some(record.burst);
                        }
                    }
                }
                (Ask::Get | Ask::WatchOnce, Some(Ok(Some(Stat { mzxid: zxid, .. })))) => {
                    assert!(zxid >= seen, "read {index} went back in time");
                    *seen = *zxid;
                }
                (_, Some(Err(error))) => {
                    assert!(error.kind() != ErrorKind::Protocol, "call {index}: {error}");
                    assert!(
                        error.kind() != ErrorKind::NoNode || record.path == "/missing",
                        "call {index} got another's error"
                    );
                }
                _ => {}
            }
        }
    }
}

impl Held {
    /// Every change up to `zxid` must be in the buffer, or behind a gap marker or an end.
    fn expect_through(&mut self, zxid: i64, changes: &[Change]) {
        let path = self.watch.path().to_owned();
        let next_after = |known: i64| {
            changes.iter().find(|change| change.path == path && change.zxid > known).map(|change| change.zxid)
        };
        while let Some(event) = self.watch.next_ready() {
            match event {
                WatchEvent::Node(event) if self.watch.kind() == WatchKind::Persistent => {
                    // A replay for a one-shot watch on the same path has no zxid.
                    let Some(zxid) = event.zxid else { continue };
                    let due = next_after(self.through.unwrap_or(self.floor));
                    assert!(
                        self.through.is_none() || due == Some(zxid),
                        "event {zxid} came in place of {due:?}"
                    );
                    assert!(due.is_none_or(|due| zxid <= due), "event {due:?} was lost in silence");
                    self.through = Some(zxid);
                }
                WatchEvent::Node(_) => {
                    assert!(self.through.and_then(next_after).is_some(), "a watch fired without a change");
                    self.over = true;
                }
                WatchEvent::Gap(_) => (self.through, self.floor) = (None, i64::MAX),
                WatchEvent::Ended(_) => self.over = true,
            }
        }
        let due = next_after(self.through.unwrap_or(self.floor));
        assert!(
            self.over || due.is_none_or(|due| due > zxid),
            "change {due:?} of {path} is visible before its event"
        );
    }
}
