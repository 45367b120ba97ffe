//! Keeps the server's watches on one link in step with the registry's.
//!
//! Up to 3.8 a server holds one mode for each path, and the last one set wins. So a weaker watch is never set over a
//! standing one: the standing one serves it, and stays for as long as it has to.

use std::{
    collections::{BTreeMap, VecDeque, hash_map::Entry},
    sync::Arc,
    time::Instant,
};

use foldhash::HashMap;

use super::{Session, Stage, child_watches::ChildWatches, link::Purpose, loss::Break, outbox::Outbox};
use crate::{
    ErrorKind,
    watch::{EndReason, WatchKind},
    watcher_registry::{Interest, Snapshot, Update},
    wire::opcode::{self, watcher_type},
};

const RESTORE_FRAME_BYTES: usize = 128 * 1024;
/// The header, the zxid and five counts.
const RESTORE_FRAME_OVERHEAD: usize = 36;
/// However many watches are dropped at once, a call waits behind no more removals than this.
const MOST_REMOVALS_IN_FLIGHT: usize = 256;

#[derive(Default)]
pub(super) struct LinkWatches {
    /// The strongest standing mode that the server has for a path.
    standing: HashMap<Arc<str>, WatchKind>,
    /// Paths with watches that the registry does not know of yet.
    arming: HashMap<Arc<str>, Arming>,
    /// Answered watch calls, and the batch that tells the registry.
    settling: VecDeque<(u64, Arc<str>)>,
    /// Paths where the server may hold too much, and what is still wanted there.
    chores: BTreeMap<Arc<str>, Interest>,
    pub removals_in_flight: usize,
    pub children: ChildWatches,
}

#[derive(Default)]
struct Arming {
    calls: usize,
    standing_in_flight: bool,
    /// A report about the path came too early to act on.
    review: bool,
}

impl LinkWatches {
    /// What to send for a path depends on whether the call in flight changes its standing watch.
    pub fn is_undecided(&self, path: &str) -> bool {
        self.arming.get(path).is_some_and(|arming| arming.standing_in_flight)
    }

    pub fn is_recursive(&self, path: &str) -> bool {
        self.standing.get(path) == Some(&WatchKind::Recursive)
    }

    /// Notes a call that sets or removes watches, which may include the standing one.
    pub fn begin_change(&mut self, path: &Arc<str>, changes_standing: bool) {
        let arming = self.arming.entry(path.clone()).or_default();
        arming.calls += 1;
        // Done later, it would hit this watch.
        arming.review |= self.chores.remove(path).is_some();
        arming.standing_in_flight = changes_standing;
    }

    /// Notes a call that wants a watch, and returns the one that it should set on the server.
    pub fn arm(&mut self, path: &Arc<str>, wanted: WatchKind) -> Option<WatchKind> {
        self.begin_change(path, wanted.is_standing());
        match self.standing.get(path) {
            None => Some(wanted),
            Some(&standing) if wanted.is_standing() => Some(wanted.max(standing)),
            Some(WatchKind::Recursive) if wanted == WatchKind::Children => Some(wanted),
            Some(_) => None,
        }
    }

    pub fn answered(
        &mut self,
        path: Arc<str>,
        wanted: WatchKind,
        armed: bool,
        zxid: i64,
        outbox: &mut Outbox,
    ) {
        if wanted.is_standing() {
            self.arming.entry(path.clone()).and_modify(|arming| arming.standing_in_flight = false);
            if armed {
                if self.note_standing(path.clone(), wanted) {
                    // The persistent one may only be lingering.
                    self.arming.entry(path.clone()).and_modify(|arming| arming.review = true);
                }
                if self.is_recursive(&path) {
                    self.children.silenced(&path, zxid);
                }
            }
        } else if armed && wanted == WatchKind::Children {
            self.children.one_shot.insert(path.clone());
        }
        if armed {
            self.settling.push_back((outbox.latest_batch(), path));
        } else {
            self.disarm(path, outbox);
        }
    }

    /// A call to remove all of a path's watches is answered.
    pub fn answered_removal(&mut self, path: Arc<str>, removed: bool, outbox: &mut Outbox) {
        self.arming.entry(path.clone()).and_modify(|arming| arming.standing_in_flight = false);
        if removed {
            // A child watch may have been renewed over it, behind the removal.
            if self.standing.remove(&path) == Some(WatchKind::Recursive) {
                self.arming.entry(path.clone()).and_modify(|arming| arming.review = true);
            }
            self.children.vacated(&path, Interest::default());
        }
        self.disarm(path, outbox);
    }

    pub fn settle(&mut self, batch: u64, outbox: &mut Outbox) {
        while let Some((_, path)) = self.settling.pop_front_if(|(awaited, _)| *awaited <= batch) {
            self.disarm(path, outbox);
        }
    }

    fn disarm(&mut self, path: Arc<str>, outbox: &mut Outbox) {
        let Entry::Occupied(mut entry) = self.arming.entry(path) else { return };
        entry.get_mut().calls -= 1;
        if entry.get().calls == 0
            && let (path, Arming { review: true, .. }) = entry.remove_entry()
        {
            outbox.push(Update::Review(path));
        }
    }

    pub fn vacated(&mut self, path: Arc<str>, left: Interest) {
        match self.arming.get_mut(&path) {
            Some(arming) => arming.review = true,
            None => {
                self.children.vacated(&path, left);
                self.chores.insert(path, left);
            }
        }
    }

    /// Whether a chore goes before the next call. One that asks what the server holds waits for them all.
    pub fn is_chore_due(&self, next_opcode: Option<i32>) -> bool {
        !self.chores.is_empty()
            && (self.removals_in_flight < MOST_REMOVALS_IN_FLIGHT
                || next_opcode == Some(opcode::CHECK_WATCHES))
    }

    /// Returns whether the path has come to have both standing kinds.
    fn note_standing(&mut self, path: Arc<str>, kind: WatchKind) -> bool {
        let standing = self.standing.entry(path.clone()).or_insert(kind);
        let mixed = *standing != kind;
        *standing = kind.max(*standing);
        mixed && self.children.shadowed.insert(path)
    }
}

impl Session {
    /// Removes from the server what one path no longer needs. A server that cannot keeps it until it fires.
    pub(super) fn do_watch_chore(&mut self, can_remove: bool, now: Instant) {
        let watches = &mut self.link.watches;
        let Some((path, left)) = watches.chores.pop_first().filter(|_| can_remove) else { return };
        let unwanted = match watches.standing.get_mut(&path) {
            _ if left.is_empty() => {
                watches.standing.remove(&path);
                watcher_type::ANY
            }
            // A persistent watch takes over first, so that those left miss nothing. Up to 3.8 that is all it takes.
            Some(standing @ WatchKind::Recursive) if !left.has(WatchKind::Recursive) => {
                *standing = WatchKind::Persistent;
                self.send(opcode::ADD_WATCH, Purpose::SetWatches { standing: true }, now, |out| {
                    out.str(&path);
                    out.int(0);
                });
                watcher_type::RECURSIVE
            }
            Some(_) => return,
            None if !left.has(WatchKind::Children) => watcher_type::CHILDREN,
            None if !left.has(WatchKind::Data) && !left.has(WatchKind::Creation) => watcher_type::DATA,
            None => return,
        };
        self.link.watches.removals_in_flight += 1;
        self.send(opcode::REMOVE_WATCHES, Purpose::RemoveWatches, now, |out| {
            out.str(&path);
            out.int(unwanted);
        });
    }

    /// Sets every watch again, the standing ones last, in frames that all name the same zxid.
    pub(super) fn restore(&mut self, watches: Snapshot, now: Instant) {
        self.link.stage = Stage::Restoring;
        let budget = RESTORE_FRAME_BYTES.min(self.config.limits.request_size);
        for (kind, paths) in WatchKind::ALL.into_iter().zip(watches) {
            let mut rest = &paths[..];
            while !rest.is_empty() {
                let mut size = RESTORE_FRAME_OVERHEAD;
                let fits = |path: &&Arc<str>| {
                    size += 4 + path.len();
                    size <= budget
                };
                let frame;
                (frame, rest) = rest.split_at(rest.iter().take_while(fits).count().max(1));
                self.send_restore(kind, frame, now);
            }
            let watches = &mut self.link.watches;
            if kind == WatchKind::Children {
                watches.children.one_shot.extend(paths);
            } else if kind.is_standing() {
                for path in paths {
                    watches.note_standing(path.clone(), kind);
                    if kind == WatchKind::Recursive {
                        watches.children.restored(&path, self.last_zxid);
                    }
                }
            }
        }
        self.advance(now);
    }

    fn send_restore(&mut self, kind: WatchKind, paths: &[Arc<str>], now: Instant) {
        let (standing, zxid) = (kind.is_standing(), self.last_zxid);
        let opcode = if standing { opcode::SET_WATCHES2 } else { opcode::SET_WATCHES };
        self.send(opcode, Purpose::SetWatches { standing }, now, |out| {
            out.long(zxid);
            for list in WatchKind::ALL.into_iter().filter(|list| standing || !list.is_standing()) {
                let paths = if list == kind { paths } else { &[] };
                out.length(paths.len());
                paths.iter().for_each(|path| out.str(path));
            }
        });
    }

    /// A watch that the server does not hold must not look alive.
    pub(super) fn watches_refused(&mut self, kind: ErrorKind, standing: bool) -> Break {
        if standing && matches!(kind, ErrorKind::Unimplemented | ErrorKind::MarshallingError) {
            self.outbox.push(Update::EndStanding(EndReason::Unsupported));
        }
        Break::Lost(format!("could not restore the watches: {kind}"))
    }
}
