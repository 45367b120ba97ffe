//! Checks what callers see against what the server did.

use std::time::Duration;

use actix_zookeeper_testkit::model::{Change, ChangeKind};

use super::{
    calls::{Ask, Ending, Record, Request},
    history::{History, PATHS},
    trace,
    watches::Watched,
};
use crate::{Error, ErrorKind, Outcome, session::tests::world::World, watch::EndReason};

/// How late the spacing of sweeps may make a timeout.
const SLACK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Oracle {
    /// Whether anything has been done to the link or the session, and whether a server lacks newer opcodes.
    pub has_faults: bool,
    pub has_old_server: bool,
    history: History,
    records: Vec<Record>,
    /// The numbers of the records that are pending.
    pending: Vec<usize>,
    watches: Vec<Watched>,
    /// Callers have seen the tree at this zxid or later.
    seen: i64,
}

impl Oracle {
    pub fn call(&mut self, world: &mut World, request: Request) {
        let model = &world.model;
        let copies = (0..model.members()).map(|member| model.tree_of(member).zxid());
        let at_least = if request.ask == Ask::QuorumSync { copies.max() } else { copies.min() };
        let (number, earliest) = (self.records.len(), at_least.unwrap().max(self.seen));
        trace(format_args!("call {number}: {request:?}"));
        self.records.push(Record::make(&mut world.actors, request, number, earliest));
        self.pending.push(number);
    }

    pub fn drop_future(&mut self) {
        if !self.pending.is_empty() {
            let number = self.pending.remove(fastrand::usize(..self.pending.len()));
            trace(format_args!("call {number} is dropped"));
            self.records[number].pending = None;
        }
    }

    pub fn drop_watch(&mut self) -> bool {
        let place = fastrand::choice(0..self.watches.len());
        place.map(|place| trace(format_args!("{} is dropped", self.watches.swap_remove(place)))).is_some()
    }

    /// Takes the replies and events that have come.
    pub fn collect(&mut self, world: &World) {
        let (changes, seen_before) = (world.model.history(), self.seen);
        self.history.update(changes);
        for number in std::mem::take(&mut self.pending) {
            let Some(watch) = self.records[number].poll() else {
                self.pending.push(number);
                continue;
            };
            let record = &self.records[number];
            let ending = format!("{:?}", record.ending);
            trace(format_args!("call {number}: {ending:.200}"));
            if let Some(Ending::Failed(error)) = &record.ending {
                assert!(self.explains(world, record, error), "call {number}, {:?}: {error}", record.request);
                continue;
            }
            let mut zxids = self.zxids_of(record, record.earliest, changes);
            let first = zxids
                .next()
                .unwrap_or_else(|| panic!("call {number} got what never was: {:?}", record.ending));
            if let Some(watch) = watch {
                let starts = Vec::from_iter([first].into_iter().chain(zxids));
                self.watches.push(Watched::new(watch, number, record.link, &starts, changes));
            } else {
                drop(zxids);
            }
            self.seen = self.seen.max(first);
        }
        self.read_watches(world, (self.seen > seen_before).then_some(self.seen));
    }

    /// `through` is a zxid that a reply has just shown.
    fn read_watches(&mut self, world: &World, through: Option<i64>) {
        for watched in self.watches.iter_mut().filter(|watched| through.is_some() || !watched.is_slow) {
            watched.read(world.model.history(), world.actors.links);
            through.into_iter().for_each(|zxid| watched.expect_through(zxid));
        }
        for ended in self.watches.extract_if(.., |watched| watched.end.is_some()) {
            let removes =
                |request: Request| request.ask == Ask::RemoveWatches && request.path == ended.path();
            let is_explained = match ended.end.flatten() {
                None => true,
                Some(EndReason::Removed) => self.records.iter().any(|record| removes(record.request)),
                Some(EndReason::Unsupported) => self.has_old_server,
                Some(EndReason::SessionExpired) => self.has_faults,
                Some(_) => world.actors.status.borrow().is_final,
            };
            assert!(is_explained, "{ended} ended as {:?}", ended.end);
        }
    }

    /// Whether the schedule gave cause for an error that is not the server's answer.
    fn explains(&self, world: &World, record: &Record, error: &Error) -> bool {
        let Request { ask, is_batched, .. } = record.request;
        match error.kind() {
            ErrorKind::QueueFull => true,
            ErrorKind::RequestTimeout => world.actors.now >= record.deadline,
            ErrorKind::EarlierWriteFailed => ask.is_write() && !is_batched,
            ErrorKind::ReplyTooLarge { .. } => matches!(ask, Ask::Get | Ask::WatchData),
            ErrorKind::NoWatcher => ask == Ask::RemoveWatches,
            ErrorKind::Unsupported { .. } => self.has_old_server,
            ErrorKind::ConnectionLoss | ErrorKind::SessionExpired => self.has_faults,
            ErrorKind::Closed => world.actors.status.borrow().is_final,
            _ => false,
        }
    }

    /// The zxids from `earliest` on at which an answered call can have been served.
    fn zxids_of<'a>(
        &'a self,
        record: &'a Record,
        earliest: i64,
        changes: &'a [Change],
    ) -> Box<dyn Iterator<Item = i64> + 'a> {
        let (Request { ask, path, .. }, states) = (record.request, self.history.since(earliest).iter());
        match &record.ending {
            Some(Ending::Answered(Some(seen))) => Box::new(
                states
                    .filter(move |state| state.shows(path, seen, ask == Ask::Create))
                    .map(|state| state.zxid),
            ),
            _ if ask.is_write() => Box::new(effects_of(record, changes).filter(move |zxid| *zxid > earliest)),
            _ => Box::new(states.map(|state| state.zxid)),
        }
    }

    /// The actors must have nothing left to do.
    pub fn check_deadlines(&self, world: &World) {
        for number in &self.pending {
            assert!(world.actors.now <= self.records[*number].deadline + SLACK, "call {number} is overdue");
        }
    }

    /// The client must be at rest, and its server up to date.
    pub fn check_history(&mut self, world: &World) {
        assert_eq!(self.pending, [0; 0], "these calls never ended");
        self.read_watches(world, Some(i64::MAX));
        let changes = world.model.history();
        self.check_effects(changes);
        self.check_order(changes);
    }

    /// A write is applied at most once, and only if its result allows for that.
    fn check_effects(&self, changes: &[Change]) {
        let range_of = |record: &Record| match &record.ending {
            Some(Ending::Answered(None)) => (1, 1),
            Some(Ending::Answered(Some(_))) => (0, 0),
            Some(Ending::Failed(error)) => (0, usize::from(error.outcome() == Outcome::Unknown)),
            None => (0, 1),
        };
        for (number, record) in
            self.records.iter().enumerate().filter(|(_, record)| record.request.ask.is_write())
        {
            // Deletes of one path cannot be told apart, so they are counted together.
            let Request { ask, path, .. } = record.request;
            let alike =
                self.records.iter().filter(|other| other.request.ask == ask && other.request.path == path);
            let (fewest, most) = match ask {
                Ask::Delete => {
                    alike.map(range_of).fold((0, 0), |sum, range| (sum.0 + range.0, sum.1 + range.1))
                }
                _ => range_of(record),
            };
            let count = effects_of(record, changes).count();
            assert!(
                (fewest..=most).contains(&count),
                "call {number} was applied {count} times: {:?}",
                record.ending
            );
        }
    }

    /// The calls of the ordinary handle take effect in their order, and no write does behind a hole in its burst.
    fn check_order(&self, changes: &[Change]) {
        let (mut reached, mut burst_with_hole) = (0, None);
        for (number, record) in
            self.records.iter().enumerate().filter(|(_, record)| !record.request.is_batched)
        {
            let Request { ask, path, burst, .. } = record.request;
            let is_applied = match ask {
                Ask::Create | Ask::Set => effects_of(record, changes).next().is_some(),
                _ => ask == Ask::Delete && matches!(record.ending, Some(Ending::Answered(None))),
            };
            if is_applied || matches!(record.ending, Some(Ending::Answered(_))) {
                let zxid = self.zxids_of(record, record.earliest.max(reached), changes).next();
                reached = zxid.unwrap_or_else(|| panic!("call {number} took effect before an earlier one"));
            }
            assert!(!is_applied || burst_with_hole != Some(burst), "call {number} was applied behind a hole");
            let is_unsent =
                matches!(&record.ending, Some(Ending::Failed(error)) if error.outcome() == Outcome::NotSent);
            if ask.is_write() && !is_applied && (is_unsent || (ask, path) == (Ask::Set, PATHS[0])) {
                burst_with_hole = Some(burst);
            }
        }
    }
}

/// The zxids of the changes that a write can have made.
fn effects_of<'a>(record: &'a Record, changes: &'a [Change]) -> impl Iterator<Item = i64> + 'a {
    let is_effect = |change: &&Change| match (record.request.ask, change.kind) {
        (Ask::Create, ChangeKind::Created) | (Ask::Set, ChangeKind::DataSet) => {
            *change.node.bytes() == *record.data
        }
        (Ask::Delete, ChangeKind::Deleted) => change.session != 0 && change.path == record.request.path,
        _ => false,
    };
    changes.iter().filter(is_effect).map(|change| change.zxid)
}
