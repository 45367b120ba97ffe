//! What a holder knows about its hold.

use std::{
    fmt,
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant, SystemTime},
};

use actix::Message;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::{Changes, pulse::Pulse};
use crate::{Client, SessionState, messages::Check};

/// Whether a lock, a lease or leadership can be relied on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    /// Nothing speaks against it.
    Held,
    /// The link is down or the leader has been silent for too long, so someone else may soon hold it. Stop working.
    /// It becomes `Held` again only if it turns out to have lasted throughout.
    InDoubt,
    /// It has ended. This is final.
    Lost(Loss),
}

impl Message for HoldState {
    type Result = ();
}

/// How a hold ended.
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
#[derive(Clone)]
pub struct Hold(Arc<Shared>);

struct Shared {
    zk: Client,
    path: String,
    token: i64,
    state: watch::Sender<HoldState>,
    /// Both clocks when the hold was last proven. Only the wall clock runs while the machine is suspended.
    proven: Mutex<(Instant, SystemTime)>,
    pulse: OnceLock<Weak<Pulse>>,
}

impl Hold {
    pub(super) fn new(zk: Client, path: String, token: i64) -> Self {
        let (state, proven) = (watch::Sender::new(HoldState::Held), (Instant::now(), SystemTime::now()));
        Self(Arc::new(Shared { zk, path, token, state, proven: Mutex::new(proven), pulse: OnceLock::new() }))
    }

    /// The fencing token: the zxid that created the holder's node. It is higher for each later holder, so a resource
    /// that refuses tokens below the highest it has seen is safe from a holder that has not yet heard of its loss.
    pub fn token(&self) -> i64 {
        self.0.token
    }

    /// The holder's own node.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// Makes a [`Multi`](crate::messages::Multi) fail unless the hold lasts when the server applies it.
    ///
    /// The path is relative to the root of the handle that the recipe was given, so send it with the same root.
    pub fn check(&self) -> Check {
        Check::new(self.path())
    }

    /// Where the hold stands. It reads the clock, so it is right even just after the process stood still.
    pub fn state(&self) -> HoldState {
        let known = *self.0.state.borrow();
        match known {
            HoldState::Lost(_) => known,
            _ if self.0.zk.status().is_final => HoldState::Lost(Loss::SessionEnded),
            _ if self.sure_for().is_none() => HoldState::InDoubt,
            _ => known,
        }
    }

    /// Whether the [`state`](Self::state) is [`Held`](HoldState::Held).
    pub fn is_held(&self) -> bool {
        self.state() == HoldState::Held
    }

    /// The state now and whenever it changes. The last item is [`Lost`](HoldState::Lost).
    pub fn changes(&self) -> Changes<HoldState> {
        self.announce(self.state());
        Changes::new(self.0.state.subscribe(), |state| matches!(state, HoldState::Lost(_)))
    }

    /// Resolves as soon as the hold is in doubt or lost: the moment to stop working under it.
    pub fn interrupted(&self) -> impl Future<Output = HoldState> + Send + use<> {
        self.first(|state| (state != HoldState::Held).then_some(state))
    }

    /// Resolves when the hold has ended for good. Someone else may have held it for a while by then.
    pub fn lost(&self) -> impl Future<Output = Loss> + Send + use<> {
        self.first(|state| if let HoldState::Lost(cause) = state { Some(cause) } else { None })
    }

    fn first<T>(&self, pick: fn(HoldState) -> Option<T>) -> impl Future<Output = T> + Send + use<T> {
        let hold = self.clone();
        async move {
            let mut states = hold.0.state.subscribe();
            loop {
                if let Some(found) = pick(hold.state()) {
                    return found;
                }
                // The sender lives as long as `hold`.
                let _ = states.changed().await;
            }
        }
    }

    /// How much longer the last word from the leader vouches for the session.
    ///
    /// When a write passes, the leader knows of the pulse before it, a quarter of the timeout earlier. A follower
    /// reports within half a tick, which is at most another quarter. That leaves half.
    pub(super) fn sure_for(&self) -> Option<Duration> {
        let status = self.0.zk.status();
        let timeout = status.timeout.filter(|_| status.state == SessionState::Connected)?;
        let (steady, wall) = *self.0.proven.lock();
        let suspended = wall.elapsed().unwrap_or_default().saturating_sub(steady.elapsed());
        let pulse = self.0.pulse.get().and_then(Weak::upgrade).and_then(|pulse| pulse.last_answered());
        let heard = pulse.unwrap_or(steady).max(steady).min(self.0.zk.last_confirmed()?);
        (timeout / 2).checked_sub(heard.elapsed() + suspended)
    }

    /// The hold stays sure only for as long as the result is kept.
    pub(super) fn take_pulse(&self) -> Arc<Pulse> {
        let pulse = Pulse::of(&self.0.zk);
        self.0.pulse.get_or_init(|| Arc::downgrade(&pulse));
        pulse
    }

    /// Starts both clocks afresh. Only a check that is sent after this may end a doubt.
    pub(super) fn begin_proof(&self) {
        *self.0.proven.lock() = (Instant::now(), SystemTime::now());
    }

    /// Passes on a worsening. Only [`confirm`](Self::confirm) ends a doubt, and nothing undoes a loss.
    pub(super) fn announce(&self, state: HoldState) {
        self.0.state.send_if_modified(|known| {
            let worse = matches!((*known, state), (HoldState::Held | HoldState::InDoubt, HoldState::Lost(_)))
                || (*known, state) == (HoldState::Held, HoldState::InDoubt);
            *known = if worse { state } else { *known };
            worse
        });
    }

    pub(super) fn confirm(&self) {
        self.0.state.send_if_modified(|known| {
            let doubted = *known == HoldState::InDoubt;
            *known = if doubted { HoldState::Held } else { *known };
            doubted
        });
    }
}

impl PartialEq for Hold {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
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
