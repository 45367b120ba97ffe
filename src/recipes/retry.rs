//! Riding out lost links and lost sessions. Nothing here has a deadline of its own.

use std::time::Duration;

use futures_util::StreamExt;

use super::{RecipeError, RecipeResult};
use crate::{Client, Error, ErrorKind, Reply, Result, SessionState, watch::SessionEvents};

const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// Pauses that grow, and differ from those of other clients.
#[derive(Default)]
pub(super) struct Backoff(Duration);

impl Backoff {
    pub async fn pause(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_millis(1), LONGEST_PAUSE);
        tokio::time::sleep(self.0.mul_f32(fastrand::f32())).await;
    }

    /// Waits until it is worth trying again after `error`, or returns the reason why it never will be.
    pub async fn after(&mut self, zk: &Client, error: Error) -> Result<()> {
        if !may_pass(&error) {
            return Err(error);
        }
        self.pause().await;
        zk.connected().await.map(drop)
    }
}

pub(super) fn may_pass(error: &Error) -> bool {
    error.is_transient() || error.kind() == ErrorKind::NotReadOnly
}

/// Repeats a call that does no harm when it is applied twice, whatever others have done in between.
pub(super) async fn retry<T, F>(zk: &Client, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut backoff = Backoff::default();
    loop {
        match call().await {
            Ok(value) => return Ok(value),
            Err(error) => backoff.after(zk, error).await?,
        }
    }
}

/// [`retry`], with `None` for a node that is not there.
pub(super) async fn if_present<T, F>(zk: &Client, call: impl FnMut() -> F) -> Result<Option<T>>
where
    F: Future<Output = Result<T>>,
{
    match retry(zk, call).await {
        Err(error) if error.kind() == ErrorKind::NoNode => Ok(None),
        result => result.map(Some),
    }
}

/// The server removes an empty container, so a missing parent is one without children.
pub(super) async fn children(zk: &Client, path: &str) -> Result<Vec<String>> {
    Ok(if_present(zk, || zk.children(path)).await?.unwrap_or_default())
}

/// Makes a read that shows every write whose reply was lost, even to a server that lagged.
pub(super) async fn caught_up<T>(zk: &Client, path: &str, read: impl FnOnce() -> Reply<T>) -> Result<T> {
    let (synced, read) = (zk.sync(path), read());
    synced.await?;
    read.await
}

/// Waits for a server that has a quorum, and calls `if_none` first if there is none. A read-only server does not count,
/// as what it shows may be long past. The next of `events` then means that this may have changed.
pub(super) async fn until_quorum(zk: &Client, events: &mut SessionEvents, if_none: impl Fn()) -> Result<()> {
    loop {
        while events.next_ready().is_some() {}
        let status = zk.status();
        if status.state == SessionState::Connected {
            return Ok(());
        }
        if_none();
        if status.is_final {
            // For the reason.
            zk.connected().await?;
        }
        events.next().await;
    }
}

/// Whether `error` is the end of a session, and `zk` goes on in a new one.
pub(super) fn has_successor(zk: &Client, error: &RecipeError) -> bool {
    error.call_kind() == Some(ErrorKind::SessionExpired) && !zk.status().is_final
}

/// Whether `zk` can get over `error`, in this session or the next.
pub(super) fn is_setback(zk: &Client, error: &Error) -> bool {
    may_pass(error) || has_successor(zk, &error.clone().into())
}

/// [`retry`], for a call that means the same in any session, and so goes on after an expiry.
pub(super) async fn persist<T, F>(zk: &Client, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut backoff = Backoff::default();
    loop {
        match retry(zk, &mut call).await {
            Err(error) if is_setback(zk, &error) => backoff.pause().await,
            result => return result,
        }
    }
}

/// Gives `attempt` a handle that is pinned to one session, and starts it over in the next if that one expires.
pub(super) async fn across_sessions<T, F>(
    zk: &Client,
    mut attempt: impl FnMut(Client) -> F,
) -> RecipeResult<T>
where
    F: Future<Output = RecipeResult<T>>,
{
    let mut backoff = Backoff::default();
    loop {
        match attempt(zk.session()).await {
            Err(error) if has_successor(zk, &error) => backoff.pause().await,
            result => return result,
        }
    }
}
