//! Keeps a sync's target up to date, and verifies it whenever the source is quiet.

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Rules, Source, Summary,
    backlog::{Backlog, Batch},
    ends::{Origin, Part, read_subtree},
    pass::{Engine, is_conflict, root_of},
};
use crate::{
    Client, Error, ErrorKind, Outcome, Result, Stat,
    retry::Backoff,
    tree::{
        Pair,
        approval::is_unapproved,
        catch_up::{catch_up, last_zxid},
        compare::{compare, is_same_data},
        end::End,
        throttle::sleep,
    },
};

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Changes gather for this long, so that they share requests.
const GATHERING: Duration = Duration::from_millis(20);
/// How long the source must be quiet before a verification. It doubles whenever a change cuts one short.
const LEAST_QUIET: Duration = Duration::from_secs(1);
const MOST_QUIET: Duration = Duration::from_secs(16);
/// A change of an ACL causes no event, so a quiet source is verified again, for at most a tenth of the time.
const LEAST_REST: Duration = Duration::from_secs(60);
const REST_FACTOR: u32 = 10;
/// After this many conflicts in a row the whole tree is compared, and after twice as many the follower gives up.
const MOST_CONFLICTS: u32 = 5;

/// What a [followed](super::SyncTree::follow) sync reports.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FollowEvent {
    /// It comes once a second.
    Lag {
        /// How long ago the oldest change was heard of that the target lacks. It is zero if there is none.
        lag: Duration,
        /// The changes that were passed to the target since the last such event.
        written: u64,
        /// The nodes that a comparison of the whole tree has gone through since then.
        compared: u64,
    },
    /// The whole tree is about to be compared again, for this reason.
    Resyncing(&'static str),
    /// The whole tree was synced: at the start, after a gap, or by a verification that found differences.
    Synced(Summary),
    /// A step failed, and is tried again.
    Retrying(Error),
    /// A comparison of the whole tree found no difference, and neither end changed while it ran.
    Verified(Summary),
    /// As `Verified`, but the target has [`extra`](Summary::extra) nodes.
    Unequal(Summary),
    /// The source has changed since it was `Verified` or `Unequal`.
    Changed,
}

/// What the follower shares with the stream that reports its lag.
struct Shared {
    backlog: Backlog,
    written: u64,
    compared: u64,
}

pub(super) fn follow<'a>(source: Source<'a>, mut engine: Engine<'a>) -> BoxStream<'a, Result<FollowEvent>> {
    let from = match source.0 {
        Origin::Subtree(from) if !engine.rules.dry_run => from,
        _ => {
            let error = Error::not_sent(ErrorKind::BadArguments)
                .because("only a subtree can be followed, and not in a dry run");
            return stream::iter([Err(error.during("sync", None))]).boxed();
        }
    };
    engine.rules.follows = true;
    let mut backlog = Backlog::new(&from, &engine.rules);
    backlog.note_gap("it has not been compared yet");
    let (zk, shared) = (from.zk.clone(), Arc::new(Mutex::new(Shared { backlog, written: 0, compared: 0 })));
    let (mut observer, counts) = (engine.on_change, shared.clone());
    engine.on_change = Box::new(move |change| observer(change).map(|()| counts.lock().written += 1));
    let follower = Follower {
        from,
        engine,
        shared: shared.clone(),
        state: State::Starting,
        first_root: None,
        quiet: LEAST_QUIET,
        conflicts: 0,
        backoff: Backoff::default(),
    };
    let mut events = stream::try_unfold(follower, |mut follower| async move {
        follower.next_event().await.map(|event| Some((event, follower)))
    })
    .boxed();
    let mut tick = sleep(&zk, REPORT_EVERY);
    stream::poll_fn(move |cx| {
        // The watch's own buffer would overflow during a long comparison.
        let _ = shared.lock().backlog.poll_work(cx);
        let event = events.poll_next_unpin(cx);
        if event.is_ready() || tick.poll_unpin(cx).is_pending() {
            return event;
        }
        tick = sleep(&zk, REPORT_EVERY);
        let Shared { backlog, written, compared } = &mut *shared.lock();
        let (written, compared) = (std::mem::take(written), std::mem::take(compared));
        Poll::Ready(Some(Ok(FollowEvent::Lag { lag: backlog.lag(), written, compared })))
    })
    .boxed()
}

struct Follower<'a> {
    from: End,
    engine: Engine<'a>,
    shared: Arc<Mutex<Shared>>,
    state: State,
    /// The source's root as the first whole sync saw it.
    first_root: Option<Stat>,
    quiet: Duration,
    conflicts: u32,
    backoff: Backoff,
}

enum State {
    Starting,
    /// The whole tree is to be synced.
    Syncing,
    Following,
    /// The latest comparison found nothing to write. `target` has the changes of a subtree since then.
    Resting {
        target: Option<Box<Backlog>>,
        until: Instant,
        is_equal: bool,
    },
}

impl Follower<'_> {
    async fn next_event(&mut self) -> Result<FollowEvent> {
        loop {
            match self.step().await {
                Ok(Some(event)) => return Ok(event),
                Ok(None) => {}
                Err(Stop::Fatal(error)) => return Err(error),
                Err(Stop::Failed(error)) => {
                    if let Some(event) = self.recover(error).await? {
                        return Ok(event);
                    }
                }
            }
        }
    }

    async fn step(&mut self) -> Result<Option<FollowEvent>, Stop> {
        match self.state {
            State::Starting => {
                self.engine
                    .check(&Source(Origin::Subtree(self.from.clone())))
                    .await
                    .map_err(Stop::unless_passing)?;
                self.state = State::Syncing;
                Ok(None)
            }
            State::Syncing => self.resync().await.map(Some),
            State::Following => self.keep_up().await,
            State::Resting { .. } => self.rest().await,
        }
    }

    /// Pauses after a failure that another attempt may overcome, and fails after any other.
    async fn recover(&mut self, error: Error) -> Result<Option<FollowEvent>> {
        let mut clients = self.engine.target.subtree().into_iter().chain([&self.from]).map(|end| &end.zk);
        self.conflicts += u32::from(is_conflict(&error));
        if clients.any(|zk| zk.status().is_final)
            || !(is_passing(&error) || is_conflict(&error) && self.conflicts < 2 * MOST_CONFLICTS)
        {
            return Err(error);
        }
        if self.conflicts == MOST_CONFLICTS {
            self.shared.lock().backlog.note_gap("writes keep meeting nodes that are not as expected");
        }
        sleep(&self.from.zk, self.backoff.next_pause()).await;
        // A source that changes while it is read causes a conflict now and then.
        Ok((!is_conflict(&error) || self.conflicts >= MOST_CONFLICTS).then_some(FollowEvent::Retrying(error)))
    }

    async fn resync(&mut self) -> Result<FollowEvent, Stop> {
        // The watch comes first, so that no change can fall between it and the walk.
        loop {
            let has_watch = {
                let backlog = &mut self.shared.lock().backlog;
                backlog.take();
                backlog.has_watch()
            };
            if has_watch {
                break;
            }
            let watch = self.from.zk.watch_recursive(&self.from.path).await?;
            self.shared.lock().backlog.listen(watch);
        }
        let summary = self.sync_all(|| Ok(())).await?;
        self.note_written();
        self.state = State::Following;
        Ok(FollowEvent::Synced(summary))
    }

    async fn sync_all(&mut self, may_go_on: impl Fn() -> Result<()> + Send) -> Result<Summary, Stop> {
        let root = root_of(&self.from).await.map_err(Stop::unless_passing)?;
        // A queue may be emptied while it is followed. A root that was made anew, or has lost its history, was not.
        let is_emptied = self.first_root.is_some_and(|first| {
            (first.czxid, first.ctime) == (root.czxid, root.ctime) && first.pzxid <= root.pzxid
        });
        let allowed = self.engine.rules.allows_empty_source;
        self.engine.rules.allows_empty_source |= is_emptied;
        let shared = self.shared.clone();
        let may_go_on = move || may_go_on().map(|()| shared.lock().compared += 1);
        let result = self.engine.sync_all(Source(Origin::Subtree(self.from.clone())), may_go_on).await;
        self.engine.rules.allows_empty_source = allowed;
        let summary = result.map_err(|stop| match is_unapproved(&stop.cause) {
            true => Stop::Fatal(stop.into()),
            false => Stop::Failed(stop.cause),
        })?;
        self.engine.rules.approval = None;
        self.first_root.get_or_insert(root);
        Ok(summary)
    }

    /// Writes the next changes, or verifies the target if none come.
    async fn keep_up(&mut self) -> Result<Option<FollowEvent>, Stop> {
        tokio::select! {
            biased;
            () = work_in(&self.shared) => {}
            () = sleep(&self.from.zk, self.quiet) => return self.verify().await,
        }
        sleep(&self.from.zk, GATHERING).await;
        let known_up_to = last_zxid(&self.from.zk).await?;
        let mut batch = {
            let backlog = &mut self.shared.lock().backlog;
            backlog.has_work();
            if let Some(cause) = backlog.gap() {
                self.state = State::Syncing;
                return Ok(Some(FollowEvent::Resyncing(cause)));
            }
            backlog.take()
        };
        match self.write(&mut batch, known_up_to).await {
            Ok(()) => self.note_written(),
            Err(error) => {
                self.shared.lock().backlog.put_back(batch);
                return Err(error.into());
            }
        }
        Ok(None)
    }

    /// Reading an ACL takes a request, so it is spared where stats show that the ACLs are still those that were compared.
    async fn write(&mut self, batch: &mut Batch, known_up_to: i64) -> Result<()> {
        let (rules, others) = (self.engine.rules.clone(), &mut batch.others);
        let has_same_acl = |pair: &Pair| {
            let is_same = matches!(pair, Pair::Both(from, _) if from.stat.is_some_and(|stat| {
                rules.ignores_acls || stat.aversion == 0 && stat.czxid <= known_up_to
            }));
            others.extend((!is_same).then(|| pair.path().to_owned()));
            is_same
        };
        let without_acls = Rules { ignores_acls: true, ..rules.clone() };
        let set = self.engine.sync_some(&self.from, &batch.set, &without_acls, has_same_acl).await;
        set.map_err(|stop| stop.cause)?;
        batch.sort();
        let others = self.engine.sync_some(&self.from, &batch.others, &rules, |_| true).await;
        others.map(drop).map_err(|stop| stop.cause)
    }

    fn note_written(&mut self) {
        self.shared.lock().backlog.note_written();
        (self.conflicts, self.backoff) = (0, Backoff::default());
    }

    /// Syncs the whole tree, for as long as the source does not change.
    async fn verify(&mut self) -> Result<Option<FollowEvent>, Stop> {
        let (started, shared) = (Instant::now(), self.shared.clone());
        let mut target = None;
        if let Some(to) = self.engine.target.subtree().cloned() {
            let backlog = target.insert(Box::new(Backlog::new(&to, &self.engine.rules)));
            backlog.listen(to.zk.watch_recursive(&to.path).await?);
        }
        let is_quiet = move || match shared.lock().backlog.has_work() {
            true => Err(Error::not_sent(ErrorKind::Stale)),
            false => Ok(()),
        };
        let summary = match self.sync_all(&is_quiet).await {
            Err(Stop::Failed(error)) if error.kind() == ErrorKind::Stale => {
                self.quiet = (2 * self.quiet).min(MOST_QUIET);
                return Ok(None);
            }
            result => result?,
        };
        self.quiet = LEAST_QUIET;
        self.note_written();
        if summary.changes() > 0 {
            return Ok(Some(FollowEvent::Synced(summary)));
        }
        // These replies come after the events of every earlier write. A server without a quorum gives none.
        let clients: Vec<Client> =
            self.engine.target.subtree().into_iter().chain([&self.from]).map(|end| end.zk.clone()).collect();
        for zk in &clients {
            zk.quorum_sync().await?;
        }
        let has_target_changed = match &mut target {
            Some(target) => {
                target.has_work()
                    && (target.gap().is_some()
                        || self.first_difference(Part::Only(&target.take().into_paths())).await?.is_some())
            }
            None => false,
        };
        if has_target_changed || is_quiet().is_err() {
            return Ok(None);
        }
        let is_equal = summary.extra == 0;
        let until = Instant::now() + LEAST_REST.max(started.elapsed() * REST_FACTOR);
        self.state = State::Resting { target, until, is_equal };
        Ok(Some(if is_equal { FollowEvent::Verified(summary) } else { FollowEvent::Unequal(summary) }))
    }

    /// Waits for a change at either end.
    async fn rest(&mut self) -> Result<Option<FollowEvent>, Stop> {
        let State::Resting { target, until, .. } = &mut self.state else { return Ok(None) };
        let until = *until;
        tokio::select! {
            biased;
            () = poll_fn(|cx| target.as_mut().map_or(Poll::Pending, |target| target.poll_work(cx))) => {}
            () = work_in(&self.shared) => {}
            () = sleep(&self.from.zk, until.saturating_duration_since(Instant::now())) => {}
        }
        let State::Resting { mut target, is_equal, .. } =
            std::mem::replace(&mut self.state, State::Following)
        else {
            return Ok(None);
        };
        if let Some(changes) = &mut target
            && is_equal
            && changes.has_work()
        {
            let had_gap = changes.gap().is_some();
            let found = match had_gap {
                true => self.difference_after_gap().await,
                false => self.first_difference(Part::Only(&changes.take().into_paths())).await,
            };
            match found {
                Ok(Some(error)) => return Err(Stop::Fatal(error)),
                Ok(None) if had_gap => {}
                Ok(None) => {
                    self.state = State::Resting { target, until, is_equal };
                    return Ok(None);
                }
                Err(error) => {
                    changes.note_gap("its changes could not be read");
                    self.state = State::Resting { target, until, is_equal };
                    return Err(error.into());
                }
            }
        }
        Ok(self.shared.lock().backlog.has_work().then_some(FollowEvent::Changed))
    }

    /// Looks for an unheard change of a verified target. A difference is one only while the source has not changed.
    async fn difference_after_gap(&mut self) -> Result<Option<Error>> {
        let shared = self.shared.clone();
        let search = async {
            if let Some(to) = self.engine.target.subtree() {
                catch_up(&to.zk).await?;
            }
            let found = self.first_difference(Part::All).await?;
            self.from.zk.quorum_sync().await?;
            Ok(found.filter(|_| !shared.lock().backlog.has_work()))
        };
        tokio::select! {
            biased;
            () = work_in(&shared) => Ok(None),
            found = search => found,
        }
    }

    /// An error that names a persistent node in this `part` of the target that differs from the source's.
    async fn first_difference(&mut self, part: Part<'_>) -> Result<Option<Error>> {
        let rules = Rules { ignores_acls: true, ..self.engine.rules.clone() };
        let has_top = self.engine.target.subtree().is_some_and(|to| to.path == "/");
        let mut pairs =
            compare(read_subtree(&self.from, part, &rules), self.engine.target.read(part, &rules));
        let mut first = None;
        while first.is_none()
            && let Some(pair) = pairs.try_next().await?
        {
            let (from, to) = pair.sides();
            let is_same = match [from, to].map(|node| node.filter(|it| !it.is_ephemeral())) {
                [Some(from), Some(to)] => {
                    is_same_data(from.data.as_ref(), to.data.as_ref(), has_top && to.path == "/")
                }
                [from, to] => from.is_none() && to.is_none(),
            };
            first = (!is_same).then(|| pair.path().to_owned());
        }
        Ok(first.zip(self.engine.target.subtree()).map(|(path, to)| {
            Error::new(ErrorKind::BadVersion, Outcome::Refused)
                .because("someone else has changed the target since it was verified, and following on would undo that")
                .during("sync", Some(&to.below(&path)))
        }))
    }
}

/// Why a step ended early.
enum Stop {
    Failed(Error),
    /// It is not tried again, although its kind is that of a conflict.
    Fatal(Error),
}

impl Stop {
    fn unless_passing(error: Error) -> Self {
        if is_passing(&error) { Self::Failed(error) } else { Self::Fatal(error) }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Whether the cause is a connection or a session, which the client replaces.
fn is_passing(error: &Error) -> bool {
    error.is_transient() || matches!(error.kind(), ErrorKind::SessionExpired | ErrorKind::NotReadOnly)
}

async fn work_in(shared: &Mutex<Shared>) {
    poll_fn(|cx| shared.lock().backlog.poll_work(cx)).await
}
