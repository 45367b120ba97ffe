//! Steps that ride out lost links and lost sessions, by the policy of [`Retry`]. None has a deadline of its own.

use std::time::Duration;

use futures_util::StreamExt;

use crate::{
    Client, Error, ErrorKind, Reply, Result, SessionState,
    retry::{Backoff, Retry},
    watch::SessionEvents,
};

/// Repeats a call that does no harm when it is applied twice, whatever others have done in between.
pub(super) async fn retry<T, F>(zk: &Client, call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    repeat(zk, Retry::forever(zk), call).await
}

/// [`retry`], for a call that means the same in any session, and so goes on after an expiry.
pub(super) async fn retry_across_sessions<T, F>(zk: &Client, call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    repeat(zk, Retry::forever(zk).across_sessions(), call).await
}

async fn repeat<T, F>(zk: &Client, mut policy: Retry, mut call: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    loop {
        match call().await {
            Ok(value) => return Ok(value),
            Err(error) => policy.after(error).await?,
        }
        // A write that timed out in the queue would fail the application's writes behind it.
        zk.connected().await?;
    }
}

/// Gives `attempt` a handle that is pinned to one session, and starts it over in the next if that one expires.
pub(super) async fn across_sessions<T, F>(zk: &Client, mut attempt: impl FnMut(Client) -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut policy = Retry::forever(zk).across_sessions();
    loop {
        match attempt(zk.session()).await {
            Err(error) if error.kind() == ErrorKind::SessionExpired => policy.after(error).await?,
            result => return result,
        }
    }
}

/// A handle for steps that outlive the call which started them. With a short timeout they would be sent again and
/// again to a server that is slow already.
pub(super) fn patient(zk: &Client) -> Client {
    zk.with_timeout(zk.timeout().max(zk.config().request_timeout))
}

/// The pauses of a candidate or a stream between attempts that fail for a reason which someone has to put right.
pub(super) fn failure_backoff() -> Backoff {
    Backoff::new(Duration::from_millis(100), Duration::from_secs(5))
}

/// Whether no change on the servers, such as to an ACL, can make the failed step succeed on this handle.
pub(super) fn is_permanent(zk: &Client, error: &Error) -> bool {
    use ErrorKind::{BadArguments, Closed, InvalidPath, RequestTooLarge};
    zk.status().is_final
        || matches!(error.kind(), InvalidPath(_) | BadArguments | RequestTooLarge { .. } | Closed)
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

/// Makes a read that shows every earlier write, even on a server that lags or has been deposed. It takes one round trip.
pub(super) async fn read_latest<T>(zk: &Client, read: impl FnOnce() -> Reply<T>) -> Result<T> {
    let (synced, read) = (zk.quorum_sync(), read());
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
            // This fails with the reason why the session is over.
            zk.connected().await?;
        }
        events.next().await;
    }
}
