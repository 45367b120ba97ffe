//! Recipes work on the client's arbiter: the caller needs no runtime, and a step costs no thread hop.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::task::JoinHandle;

use super::{RecipeError, RecipeResult};
use crate::{Client, SessionState};

/// Work that ends when its owner drops it.
#[derive(Debug)]
pub(super) struct Task<T = ()>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(zk: &Client, work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(zk.spawn(work))
    }
}

impl<T> Future for Task<T> {
    type Output = RecipeResult<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map_err(|error| match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => RecipeError::closed(),
        })
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Runs `work` until it is done, `timeout` has passed, or this future is dropped.
pub(super) async fn within<T: Send + 'static>(
    zk: &Client,
    path: &str,
    timeout: Duration,
    work: impl Future<Output = RecipeResult<T>> + Send + 'static,
) -> RecipeResult<T> {
    let finished = Task::spawn(zk, async move { tokio::time::timeout(timeout, work).await }).await?;
    match finished {
        Ok(result) => result,
        Err(_) => Err(timed_out(zk, path).await),
    }
}

/// [`within`], for work that waits for nothing but the server.
pub(super) async fn promptly<T: Send + 'static>(
    zk: &Client,
    path: &str,
    work: impl Future<Output = RecipeResult<T>> + Send + 'static,
) -> RecipeResult<T> {
    within(zk, path, zk.config().request_timeout, work).await
}

pub(super) async fn timed_out(zk: &Client, path: &str) -> RecipeError {
    let status = zk.status();
    let outage = match status.state {
        // The client itself refuses this, and says why. The timeout is for a link that goes just now.
        SessionState::ReadOnly => zk.with_timeout(Duration::from_secs(1)).sync(path).await.err(),
        _ => status.cause,
    };
    RecipeError::TimedOut { path: path.to_owned(), outage }
}
