//! Keeps the server's watches on one link in step with the watches that callers hold in the registry.
//!
//! Two habits of servers up to 3.8 make that more than bookkeeping:
//!
//! - A server holds one mode for each path, and the last one set wins. So a weaker watch is never set over a persistent
//!   or recursive one. The stronger one serves it, and stays for as long as it has to.
//! - A recursive watch silences the child watch on its path, and tells of a child only if the client may read that
//!   child. So a one-shot child watch is set over it where one is needed, again after each event. That goes before any
//!   call, so whoever reads after an event sees every change that the server's watch was not there for.

mod entry;

use std::{
    collections::{BTreeSet, VecDeque, hash_map},
    sync::Arc,
    time::Instant,
};

use foldhash::HashMap;

use self::entry::Entry;
use super::{
    features::{Features, Support},
    link::{EMPTY_RESTORE_SIZE, Internal, Link, Reply, WatchRequest, restore_size},
    link_end::LinkEnd,
    outbox::Outbox,
};
use crate::{
    ErrorKind, ServerVersion, Stat,
    messages::Role,
    path,
    watch::{EndReason, EventKind, WatchKind},
    watcher_registry::{Interest, Snapshot, Update},
    wire::{Reader, opcode},
};

const RESTORE_FRAME_BYTES: usize = 128 * 1024;
/// However many watches are dropped at once, a call waits behind no more removals than this.
const MOST_REMOVALS_IN_FLIGHT: usize = 256;

#[derive(Default)]
pub(super) struct Watches {
    paths: HashMap<Arc<str>, Entry>,
    /// The paths whose child watch must be set again, and those with watches to remove. Their entries say if that still holds.
    renewals: VecDeque<Arc<str>>,
    removals: VecDeque<Arc<str>>,
    removals_in_flight: usize,
    /// Answered calls, and the batch of updates that tells the registry of each.
    settling: VecDeque<(u64, Arc<str>)>,
    /// Whether any entry has had a use for the events that only change data.
    follows_data_events: bool,
    /// The server has shown that it is from 3.9 on. Earlier ones log an error when asked to remove a recursive watch.
    keeps_modes_apart: bool,
}

impl Watches {
    /// Changes the entry of `path`, and drops it if nothing is left to know.
    fn update<T>(&mut self, path: &Arc<str>, change: impl FnOnce(&mut Entry) -> T) -> T {
        let mut slot = match self.paths.entry(path.clone()) {
            hash_map::Entry::Occupied(slot) => slot,
            hash_map::Entry::Vacant(slot) => slot.insert_entry(Entry::default()),
        };
        let before = *slot.get();
        let result = change(slot.get_mut());
        let after = *slot.get();
        if after == Entry::default() {
            slot.remove();
        }
        if after.needs_child_watch && !before.needs_child_watch {
            self.renewals.push_back(path.clone());
        }
        if after.pending_removal.is_some() && before.pending_removal.is_none() {
            self.removals.push_back(path.clone());
        }
        self.follows_data_events |= after.serves_one_shots;
        result
    }

    /// What to send for a path depends on whether the call in flight changes its mode.
    pub fn is_undecided(&self, path: &str) -> bool {
        self.paths.get(path).is_some_and(|entry| entry.is_undecided)
    }

    /// Notes a call that sets or removes watches, and returns the watch that it should set on the server. That is `None`
    /// for a removal, and where a watch that the server has will serve this caller too.
    pub fn begin_call(&mut self, path: &Arc<str>, role: Role) -> Option<WatchKind> {
        self.update(path, |entry| {
            entry.calls += 1;
            // Sent later, the removal would hit this watch.
            entry.needs_review |= entry.pending_removal.take().is_some();
            let wanted = if let Role::Watch(wanted) = role { Some(wanted) } else { None };
            entry.is_undecided = wanted.is_none_or(WatchKind::is_persistent);
            match (wanted?, entry.mode) {
                (wanted, Some(mode)) if wanted.is_persistent() => Some(wanted.max(mode)),
                (wanted, None) | (wanted @ WatchKind::Children, Some(WatchKind::Recursive)) => Some(wanted),
                (_, Some(_)) => None,
            }
        })
    }

    /// A call that sets or removes watches is answered. `changed_at` is the zxid of its reply if it has succeeded in that,
    /// and `is_in_doubt` says that the reply could not be read.
    pub fn end_call(
        &mut self,
        path: &Arc<str>,
        role: Role,
        changed_at: Option<i64>,
        is_in_doubt: bool,
        outbox: &mut Outbox,
    ) {
        self.update(path, |entry| {
            entry.needs_review |= is_in_doubt;
            entry.is_undecided &= matches!(role, Role::Watch(kind) if !kind.is_persistent());
            match (role, changed_at) {
                (_, None) => {}
                (Role::Watch(kind), Some(zxid)) if kind.is_persistent() => {
                    // Nobody may hold the other mode any longer.
                    entry.needs_review |= entry.add_mode(kind);
                    entry.note_silenced(zxid, entry.has_child_watch || entry.has_both_modes);
                }
                (Role::Watch(kind), Some(_)) => entry.has_child_watch |= kind == WatchKind::Children,
                // A child watch may have been set again over a recursive one, behind the removal.
                (_, Some(_)) => {
                    let needs_review = entry.needs_review || entry.mode == Some(WatchKind::Recursive);
                    *entry = Entry { calls: entry.calls, needs_review, ..Entry::default() };
                }
            }
        });
        match (role, changed_at) {
            (Role::Watch(_), Some(_)) => self.settling.push_back((outbox.latest_batch(), path.clone())),
            _ => self.settle_call(path, outbox),
        }
    }

    /// The registry has applied this batch of updates.
    pub fn handle_applied(&mut self, batch: u64, outbox: &mut Outbox) {
        while let Some((_, path)) = self.settling.pop_front_if(|(awaited, _)| *awaited <= batch) {
            self.settle_call(&path, outbox);
        }
    }

    fn settle_call(&mut self, path: &Arc<str>, outbox: &mut Outbox) {
        let needs_review = self.update(path, |entry| {
            entry.calls = entry.calls.saturating_sub(1);
            entry.calls == 0 && std::mem::take(&mut entry.needs_review)
        });
        if needs_review {
            outbox.push(Update::Review(path.clone()));
        }
    }

    /// The registry says what callers still hold on `path`.
    pub fn handle_interest(&mut self, path: &Arc<str>, left: Interest) {
        self.update(path, |entry| {
            // The report came too early to act on.
            if entry.calls > 0 {
                return entry.needs_review = true;
            }
            entry.has_child_watch &= left.has(WatchKind::Children);
            entry.has_both_modes &= left.has(WatchKind::Persistent) && left.has(WatchKind::Recursive);
            entry.pending_removal = Some(left);
        });
    }

    /// Passes an event on to the registry. Servers name its `zxid` from 3.9 on.
    #[inline]
    pub fn handle_event(&mut self, kind: EventKind, path: &str, zxid: Option<i64>, outbox: &mut Outbox) {
        outbox.notify(kind, path, zxid);
        if zxid.is_some() && !std::mem::replace(&mut self.keeps_modes_apart, true) {
            let replaced = self.paths.iter().filter(|(_, entry)| entry.may_have_old_recursive);
            let paths: BTreeSet<_> = replaced.map(|(path, _)| path.clone()).collect();
            paths.into_iter().for_each(|path| outbox.push(Update::Review(path)));
        }
        if self.paths.is_empty() || (kind == EventKind::DataChanged && !self.follows_data_events) {
            return;
        }
        self.update_on_event(path, outbox, |entry| {
            entry.has_child_watch &= matches!(kind, EventKind::Created | EventKind::DataChanged);
            entry.needs_child_watch |=
                entry.has_both_modes && matches!(kind, EventKind::Created | EventKind::ChildrenChanged);
            entry.unwatched_since.take_if(|_| kind != EventKind::DataChanged);
        });
        if let Some(parent) =
            path::parent(path).filter(|_| matches!(kind, EventKind::Created | EventKind::Deleted))
        {
            self.update_on_event(parent, outbox, |entry| entry.unwatched_since = None);
        }
    }

    fn update_on_event(&mut self, path: &str, outbox: &mut Outbox, change: impl FnOnce(&mut Entry)) {
        let Some(path) = self.paths.get_key_value(path).map(|(path, _)| path.clone()) else { return };
        if self.update(&path, |entry| (change(entry), entry.serves_one_shots).1) {
            outbox.push(Update::Review(path));
        }
    }

    /// Sends the next renewal of a child watch or the next removal, which go before the call with `next_opcode`.
    ///
    /// Returns `None` if there is none, so that calls may go. `Some(false)` means that all must wait for a reply.
    #[inline]
    pub fn send_next(
        &mut self,
        link: &mut Link,
        features: &Features,
        next_opcode: Option<i32>,
        outbox: &mut Outbox,
        now: Instant,
    ) -> Option<bool> {
        if let Some(renewal) = self.take_renewal() {
            renewal.into_iter().for_each(|request| link.send_for_watches(request, now));
            return Some(true);
        }
        if !self.is_removal_due(next_opcode) {
            return None;
        }
        match features.support(link.endpoint(), opcode::REMOVE_WATCHES, ServerVersion::V3_5) {
            Support::Probe(_) | Support::Untried if !link.is_idle() => return Some(false),
            Support::Probe(opcode) => link.send(Internal::Probe(opcode), now),
            support => {
                let Some(request) = self.take_removal(support != Support::No, outbox) else {
                    return Some(true);
                };
                let opcode = request.opcode();
                link.send_for_watches(request, now);
                if support == Support::Untried {
                    link.mark_trial(opcode);
                }
            }
        }
        Some(true)
    }

    /// Handles the reply to one of its own requests. Fails if the watches could not be restored.
    pub fn handle_reply(
        &mut self,
        request: &WatchRequest,
        reply: &Reply<'_>,
        outbox: &mut Outbox,
    ) -> Result<(), LinkEnd> {
        let refusal = (reply.header.code != 0).then(|| ErrorKind::from_code(reply.header.code));
        match (request, refusal) {
            (WatchRequest::Remove { .. }, _) => self.removals_in_flight -= 1,
            (WatchRequest::CheckChildren(path), _) => {
                let stat = refusal
                    .is_none()
                    .then(|| Stat::decode(&mut Reader::new(reply.body.bytes())))
                    .transpose()?;
                self.handle_children_check(path, stat.map(|stat| stat.pzxid), outbox);
            }
            (_, None) => outbox.push(Update::Rearmed),
            (WatchRequest::WatchChildren(_), Some(_)) => {}
            // A watch that the server does not hold must not look alive.
            (_, Some(kind)) => {
                if request.opcode() != opcode::SET_WATCHES
                    && matches!(kind, ErrorKind::Unimplemented | ErrorKind::MarshallingError)
                {
                    outbox.push(Update::EndPersistent(EndReason::Unsupported));
                }
                return Err(LinkEnd::lost(format_args!("could not restore the watches: {kind}")));
            }
        }
        Ok(())
    }

    /// The requests that set the next child watch that is due. There may be none, if it is no longer needed.
    fn take_renewal(&mut self) -> Option<Vec<WatchRequest>> {
        let path = self.renewals.pop_front()?;
        Some(self.update(&path.clone(), |entry| {
            // Up to 3.8 it would overwrite a persistent watch that has taken over.
            if !std::mem::take(&mut entry.needs_child_watch) || entry.mode != Some(WatchKind::Recursive) {
                entry.unwatched_since = None;
                return Vec::new();
            }
            let check = entry.unwatched_since.map(|_| WatchRequest::CheckChildren(path.clone()));
            [WatchRequest::WatchChildren(path)].into_iter().chain(check).collect()
        }))
    }

    /// Makes up the event for a change that fell between the recursive watch and the child watch.
    fn handle_children_check(&mut self, path: &Arc<str>, pzxid: Option<i64>, outbox: &mut Outbox) {
        let since = self.update(path, |entry| entry.unwatched_since.take());
        if since.is_some() && pzxid > since {
            outbox.notify(EventKind::ChildrenChanged, path, None);
            self.update_on_event(path, outbox, |entry| entry.has_child_watch = false);
        }
    }

    /// Whether a removal goes before the next call. A call that asks what the server holds waits for them all.
    fn is_removal_due(&self, next_opcode: Option<i32>) -> bool {
        !self.removals.is_empty()
            && (self.removals_in_flight < MOST_REMOVALS_IN_FLIGHT
                || next_opcode == Some(opcode::CHECK_WATCHES))
    }

    /// The request that removes what the next path no longer needs. A server that cannot remove keeps it until it fires.
    fn take_removal(&mut self, can_remove: bool, outbox: &mut Outbox) -> Option<WatchRequest> {
        let path = self.removals.pop_front()?;
        let keeps_modes_apart = self.keeps_modes_apart;
        let (request, needs_review) = self.update(&path, |entry| {
            let Some(left) = entry.pending_removal.take().filter(|_| can_remove) else {
                return (None, false);
            };
            let served_one_shots = entry.serves_one_shots;
            let request = entry.reduce_to(left, &path, keeps_modes_apart);
            // The one-shot watches may have fired since the registry's report.
            let may_be_outdated = entry.serves_one_shots && !served_one_shots;
            (request, may_be_outdated || (keeps_modes_apart && entry.may_have_old_recursive))
        });
        if needs_review {
            outbox.push(Update::Review(path));
        }
        self.removals_in_flight += usize::from(matches!(request, Some(WatchRequest::Remove { .. })));
        request
    }

    /// The requests that set every watch again, the persistent ones last. They all name the same zxid.
    pub fn restore(&mut self, snapshot: Snapshot, since_zxid: i64, request_size: usize) -> Vec<WatchRequest> {
        let mut requests = Vec::new();
        for (kind, paths) in WatchKind::ALL.into_iter().zip(snapshot) {
            let mut room = 0;
            for path in paths {
                if kind >= WatchKind::Children {
                    self.update(&path, |entry| entry.restore(kind, since_zxid));
                }
                let size = restore_size(&path) - EMPTY_RESTORE_SIZE;
                match requests.last_mut() {
                    Some(WatchRequest::Restore { paths, .. }) if size <= room => paths.push(path),
                    _ => {
                        room = RESTORE_FRAME_BYTES.min(request_size).saturating_sub(EMPTY_RESTORE_SIZE);
                        requests.push(WatchRequest::Restore { kind, since_zxid, paths: vec![path] });
                    }
                }
                room = room.saturating_sub(size);
            }
        }
        requests
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{watch::WatchKind::*, wire::opcode::watcher_type};

    fn interest(kinds: &[WatchKind]) -> Interest {
        Interest(WatchKind::ALL.map(|kind| kinds.contains(&kind)))
    }

    /// Makes a watch call on `path` that succeeds, and returns the watch that it set on the server.
    fn set(watches: &mut Watches, path: &Arc<str>, kind: WatchKind) -> Option<WatchKind> {
        let (sent, outbox) = (watches.begin_call(path, Role::Watch(kind)), &mut Outbox::default());
        watches.end_call(path, Role::Watch(kind), Some(1), false, outbox);
        watches.handle_applied(u64::MAX, outbox);
        sent
    }

    fn reduce(watches: &mut Watches, path: &Arc<str>, left: &[WatchKind]) -> Option<WatchRequest> {
        watches.handle_interest(path, interest(left));
        watches.take_removal(true, &mut Outbox::default())
    }

    #[test]
    fn a_stronger_watch_serves_weaker_ones_and_goes_with_the_last() {
        let (watches, path) = (&mut Watches::default(), &Arc::from("/a"));
        let sent =
            [Data, Persistent, Data, Recursive, Persistent, Children].map(|kind| set(watches, path, kind));
        assert_eq!(
            sent,
            [Some(Data), Some(Persistent), None, Some(Recursive), Some(Recursive), Some(Children)]
        );
        assert_eq!(reduce(watches, path, &[Data]), Some(WatchRequest::AddPersistent(path.clone())));
        let removal = WatchRequest::Remove { path: path.clone(), watcher_type: watcher_type::ANY };
        assert_eq!(reduce(watches, path, &[]), Some(removal));
        assert!(watches.paths.is_empty());
    }

    #[test]
    fn a_replaced_recursive_watch_is_removed_only_from_a_server_that_names_zxids() {
        let (watches, path) = (&mut Watches::default(), &Arc::from("/a"));
        set(watches, path, Recursive);
        reduce(watches, path, &[Persistent]).unwrap();
        for (zxid, watcher_type) in [(None, None), (Some(7), Some(watcher_type::RECURSIVE)), (Some(8), None)]
        {
            watches.handle_event(EventKind::DataChanged, "/a/b", zxid, &mut Outbox::default());
            let removal =
                watcher_type.map(|watcher_type| WatchRequest::Remove { path: path.clone(), watcher_type });
            assert_eq!(reduce(watches, path, &[Persistent]), removal);
        }
    }
}
