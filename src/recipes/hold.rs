//! What a holder knows about its hold.

use std::{
    fmt,
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::Poll,
    time::{Duration, Instant},
};

use actix::Message;
use futures_timer::Delay;
use futures_util::{FutureExt, future::OptionFuture, stream};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Changes, confirmation::Confirmation, deadline::Deadline};
use crate::{
    Client,
    messages::Check,
    path,
    telemetry::{Level, Tally},
};

/// Whether a lock, a lease or leadership can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    /// The session is connected, and more than a quarter of its timeout is left before the
    /// [deadline](Hold::deadline).
    Held,
    /// The link is down or the deadline is near, so someone else may soon hold it. Stop working.
    /// It becomes `Held` again only if it turns out to have lasted throughout.
    InDoubt,
    /// It has ended. This is final.
    Lost(Loss),
}

impl HoldState {
    pub(super) fn is_lost(self) -> bool {
        matches!(self, Self::Lost(_))
    }

    /// Counts a hold as being in this state.
    fn count_in(self, tally: &Tally) {
        let level = if self == Self::Held { Level::HoldsHeld } else { Level::HoldsInDoubt };
        tally.set(level, usize::from(!self.is_lost()));
    }

    /// The label under which a change to this state counts as an interruption.
    fn interruption(self) -> Option<&'static str> {
        match self {
            Self::Held | Self::Lost(Loss::Released) => None,
            Self::InDoubt => Some("in_doubt"),
            Self::Lost(Loss::NodeDeleted) => Some("node_deleted"),
            Self::Lost(Loss::SessionEnded) => Some("session_ended"),
            Self::Lost(Loss::Unwatchable) => Some("unwatchable"),
        }
    }
}

impl Message for HoldState {
    type Result = ();
}

/// How a hold ended. It is the source of a [`HoldLost`](crate::ErrorKind::HoldLost) error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Loss {
    /// Its guard was released or dropped.
    #[error("it was released")]
    Released,
    /// The holder's node was deleted. When a session ends, the server may tell this first.
    #[error("its node was deleted")]
    NodeDeleted,
    /// The session expired, or the client was closed.
    #[error("its session has ended")]
    SessionEnded,
    /// The server does not let the holder read its own node, so a loss would go unseen.
    #[error("its node cannot be watched")]
    Unwatchable,
}

/// A view of a [`Guard`](super::Guard) for those who work under it. It neither prolongs the hold nor ends it.
///
/// Its methods, futures and streams read the clock whenever they are called or polled, and have a timer of their own.
/// So they are right at once after the process was stopped, and on time while the client's thread is blocked.
#[derive(Clone)]
pub struct Hold(Arc<Shared>);

struct Shared {
    zk: Client,
    path: String,
    token: i64,
    /// The state as last noticed. Anyone who notices a worse one stores it, and only the monitor ends a doubt.
    known: watch::Sender<HoldState>,
    /// How many doubts have begun.
    doubts: AtomicU64,
    /// When the node was last known to be there.
    confirmation: Confirmation,
    /// Dropped at the loss, so that a view which is kept for longer costs the ensemble no heartbeats.
    deadline: Mutex<Option<Deadline>>,
    tally: Tally,
}

impl Hold {
    /// The hold of the node at `path`. It starts in doubt if the session's deadline does not cover it yet.
    pub(super) fn new(zk: Client, path: String, token: i64) -> Self {
        let (deadline, status) = (Deadline::new(&zk), zk.status());
        let is_covered = deadline.allows_work_to_start(&status);
        let known = watch::Sender::new(if is_covered { HoldState::Held } else { HoldState::InDoubt });
        let (confirmation, tally) = (Confirmation::default(), zk.tally());
        confirmation.renew(&status);
        known.borrow().count_in(&tally);
        Self(Arc::new(Shared {
            zk,
            path,
            token,
            known,
            doubts: AtomicU64::new(0),
            confirmation,
            deadline: Mutex::new(Some(deadline)),
            tally,
        }))
    }

    /// The fencing token: the zxid that created the holder's node. It is higher for each later holder, so a resource
    /// that refuses tokens below the highest it has seen is safe from a holder that has not yet heard of its loss.
    pub fn token(&self) -> i64 {
        self.0.token
    }

    /// The holder's own node, below the root of the handle that the recipe was given.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// Makes a [`Multi`](crate::messages::Multi) fail as [`Fenced`](crate::ErrorKind::Fenced) unless the hold lasts when
    /// the server applies it.
    ///
    /// It names the same node whichever handle sends it, also one with another root or session.
    pub fn check(&self) -> Check {
        Check::absolute(path::join(self.0.zk.root(), self.path().trim_start_matches('/'))).fence()
    }

    /// The instant before which the ensemble cannot expire the holder's session, and so cannot pass the hold on.
    /// All work under the hold must have stopped by then.
    ///
    /// It moves on while the session's [heartbeat](crate::Heartbeat) is answered, and stays where it is in an outage.
    /// It is `None` when no time can be promised, as after a loss. It does not protect against someone who deletes the
    /// node or closes the session.
    pub fn deadline(&self) -> Option<Instant> {
        self.0.deadline.lock().as_ref()?.get(&self.0.zk.status())
    }

    /// Where the hold stands now.
    pub fn state(&self) -> HoldState {
        self.read().0
    }

    /// Whether the [`state`](Self::state) is [`Held`](HoldState::Held).
    pub fn is_held(&self) -> bool {
        self.state() == HoldState::Held
    }

    /// Runs `work` while the state is `Held`, which is checked before every poll of it.
    ///
    /// At the first doubt or loss, `work` is dropped and that state is the error.
    pub async fn run<W: IntoFuture>(&self, work: W) -> Result<W::Output, HoldState> {
        tokio::select! {
            biased;
            state = self.interrupted() => Err(state),
            output = work => Ok(output),
        }
    }

    /// The state now and whenever it changes. The last item is [`Lost`](HoldState::Lost).
    ///
    /// A consumer that falls behind is still told of a doubt that has passed, so it can restart what the doubt stopped.
    pub fn changes(&self) -> Changes<HoldState> {
        Changes::of(stream::unfold((self.clone(), None, 0), async |(hold, last, doubts_told)| {
            if last.is_some_and(HoldState::is_lost) {
                return None;
            }
            let (doubts_before, missed_doubt) =
                (hold.doubts(), || last == Some(HoldState::Held) && hold.doubts() != doubts_told);
            let state = match hold.until(|state| Some(state) != last || missed_doubt()).await {
                HoldState::Held if missed_doubt() => HoldState::InDoubt,
                state => state,
            };
            Some((state, (hold, Some(state), doubts_before)))
        }))
    }

    /// Resolves as soon as the hold is in doubt or lost: the moment to stop working under it.
    ///
    /// A doubt that begins after this call counts even if it has passed by the time that the future is polled.
    pub fn interrupted(&self) -> impl Future<Output = HoldState> + Send + use<> {
        let (hold, doubts) = (self.clone(), self.doubts());
        async move {
            match hold.until(|state| state != HoldState::Held || hold.doubts() != doubts).await {
                HoldState::Held => HoldState::InDoubt,
                state => state,
            }
        }
    }

    /// Resolves when the hold has ended for good. Someone else may have held it for a while by then.
    pub fn lost(&self) -> impl Future<Output = Loss> + Send + use<> {
        let hold = self.clone();
        async move {
            loop {
                if let HoldState::Lost(cause) = hold.until(HoldState::is_lost).await {
                    return cause;
                }
            }
        }
    }

    /// Waits for a state that is `wanted`.
    pub(super) async fn until(&self, wanted: impl Fn(HoldState) -> bool) -> HoldState {
        let mut known = self.subscribe();
        loop {
            let (state, sure_for) = self.read();
            if wanted(state) {
                return state;
            }
            let doubt = sure_for.filter(|_| wanted(HoldState::InDoubt)).map(|time| self.timer(time));
            // After a stop of the process, we can be polled before any timer has fired.
            let differs = poll_fn(|_| if self.state() == state { Poll::Pending } else { Poll::Ready(()) });
            tokio::select! {
                biased;
                () = differs => {}
                _ = known.changed() => {}
                Some(()) = OptionFuture::from(doubt) => {}
            }
        }
    }

    /// A timer with a thread of its own, as the caller may have no runtime and the client's may be blocked.
    fn timer(&self, time: Duration) -> impl Future<Output = ()> + use<> {
        match self.0.zk.is_simulated() {
            true => tokio::time::sleep(time).left_future(),
            false => Delay::new(time).right_future(),
        }
    }

    /// The state, and if that is `Held`, how long it stays so without another heartbeat.
    pub(super) fn read(&self) -> (HoldState, Option<Duration>) {
        let (known, status) = (*self.0.known.borrow(), self.0.zk.status());
        let sure_for = self.0.deadline.lock().as_ref().and_then(|deadline| deadline.sure_for(&status));
        match known {
            HoldState::Held | HoldState::InDoubt if status.is_final => self.lose(Loss::SessionEnded),
            HoldState::Held if sure_for.is_some() && !self.0.confirmation.is_outdated(&status) => {
                return (known, sure_for);
            }
            HoldState::Held => self.doubt(),
            _ => return (known, None),
        }
        self.read()
    }

    pub(super) fn subscribe(&self) -> watch::Receiver<HoldState> {
        self.0.known.subscribe()
    }

    /// How many doubts have begun.
    pub(super) fn doubts(&self) -> u64 {
        self.0.doubts.load(Ordering::SeqCst)
    }

    pub(super) fn confirmation(&self) -> &Confirmation {
        &self.0.confirmation
    }

    pub(super) fn doubt(&self) {
        self.change(|known| known == HoldState::Held, HoldState::InDoubt);
    }

    pub(super) fn end_doubt(&self) {
        self.change(|known| known == HoldState::InDoubt, HoldState::Held);
    }

    /// Ends the hold. The first cause stays.
    pub(super) fn lose(&self, cause: Loss) {
        self.change(|known| !known.is_lost(), HoldState::Lost(cause));
        self.0.deadline.lock().take();
    }

    fn change(&self, applies: impl FnOnce(HoldState) -> bool, state: HoldState) {
        self.0.known.send_if_modified(|known| {
            if !applies(*known) {
                return false;
            }
            self.0.doubts.fetch_add((state == HoldState::InDoubt).into(), Ordering::SeqCst);
            *known = state;
            state.count_in(&self.0.tally);
            state.interruption().inspect(|cause| self.0.tally.count_interruption(cause));
            true
        });
    }
}

/// Views are equal if they are of the same node.
impl PartialEq for Hold {
    fn eq(&self, other: &Self) -> bool {
        (self.token(), self.path()) == (other.token(), other.path())
    }
}

impl Eq for Hold {}

impl fmt::Debug for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hold")
            .field("path", &self.path())
            .field("token", &self.token())
            .field("state", &self.state())
            .finish()
    }
}
