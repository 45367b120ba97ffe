//! Recipes work in tasks of the client, so the caller needs no runtime.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::error::closed;
use crate::{
    Client, Error, ErrorKind, Outcome, Result, SessionState,
    telemetry::{recipe_span, record_error},
};

/// Work that ends when its owner drops it.
#[derive(Debug)]
pub(super) struct Task<T = ()>(AbortOnDropHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(zk: &Client, work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(AbortOnDropHandle::new(zk.spawn(work)))
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map_err(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => closed(),
        })
    }
}

/// Runs a wait for other clients until it is done, `timeout` has passed, or this future is dropped.
///
/// `work` must undo its own steps when it is dropped, because a timeout reports that nothing was changed.
pub(super) async fn with_timeout<T: Send + 'static>(
    zk: &Client,
    operation: &'static str,
    path: &str,
    timeout: Duration,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let span = recipe_span(operation, Some(path));
    let work = async move { tokio::time::timeout(timeout, work).await };
    let result = match Task::spawn(zk, work.instrument(span.clone())).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(timed_out(zk)),
        Err(closed) => Err(closed),
    };
    record_error(&span, result.as_ref().err().map(Error::kind));
    result.map_err(|error| error.during(operation, Some(path)))
}

/// [`with_timeout`] for work that waits only for the server. It has the handle's timeout, and then an unknown outcome.
pub(super) async fn with_handle_timeout<T: Send + 'static>(
    zk: &Client,
    operation: &'static str,
    path: &str,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    with_timeout(zk, operation, path, zk.timeout(), work).await.map_err(|error| match error.kind() {
        ErrorKind::TimedOut => error.with_outcome(Outcome::Unknown),
        _ => error,
    })
}

/// If no server with a quorum is answering, the reason is the error's source.
pub(super) fn timed_out(zk: &Client) -> Error {
    let (status, error) = (zk.status(), Error::new(ErrorKind::TimedOut, Outcome::Refused));
    let outage = match status.state {
        SessionState::Connected => return error,
        SessionState::ReadOnly => Error::not_sent(ErrorKind::NotReadOnly),
        _ => status.cause.unwrap_or_else(|| Error::not_sent(ErrorKind::ConnectFailed)),
    };
    error.with_source(outage)
}
