//! The handle of work that runs whenever a hold is ours, and the loop that keeps it going.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Probe,
    retry::{failure_backoff, is_permanent},
    task::{Task, with_handle_timeout},
};
use crate::{Client, Error, ErrorKind, Result};

/// After an attempt that has lasted this long, the pauses start again from the shortest.
const STEADY: Duration = Duration::from_secs(5);

/// Work that runs whenever this process leads an [`Election`](super::Election) or owns one of the
/// [`Partitions`](super::Partitions).
///
/// Dropping it stops the work and then lets go, in the background.
#[derive(Debug)]
#[must_use = "dropping a runner stops its work"]
pub struct Runner {
    zk: Client,
    path: String,
    control: Control,
    stop: DropGuard,
    task: JoinHandle<Result<()>>,
}

impl Runner {
    pub(super) fn new(
        zk: &Client,
        path: &str,
        spawn: impl FnOnce(Control) -> JoinHandle<Result<()>>,
    ) -> Self {
        let control = Control::default();
        let (stop, task) = (control.stop.clone().drop_guard(), spawn(control.clone()));
        Self { zk: zk.clone(), path: path.to_owned(), control, stop, task }
    }

    /// Why the runner cannot take part at present, such as an ACL that refuses it. An outage is no such error.
    ///
    /// The runner logs the error and tries again after a pause. It gives up only if its arguments are invalid or the
    /// handle can make no more calls.
    pub fn error(&self) -> Option<Error> {
        self.control.errors.lock().values().next().cloned()
    }

    /// Stops the work, and lets go once the work has been dropped. The future waits for both.
    ///
    /// After the handle's timeout it stops waiting, and the rest goes on in the background. If the runner had given
    /// up, this returns the reason.
    pub fn close(self) -> impl Future<Output = Result<()>> + Send + use<> {
        let (zk, path, stopped) = (self.zk.clone(), self.path.clone(), self.stop());
        async move { with_handle_timeout(&zk, "stop work", &path, stopped).await }
    }

    /// [`close`](Self::close) without a timeout, so that the work is gone when the future ends.
    pub(super) fn stop(self) -> impl Future<Output = Result<()>> + Send + use<> {
        let Self { stop, task, .. } = self;
        drop(stop);
        // A task that was stopped with its runtime has dropped its work and its guards.
        async { task.await.unwrap_or(Ok(())) }
    }
}

impl From<&Runner> for Probe {
    fn from(runner: &Runner) -> Self {
        let Control { stop, errors } = runner.control.clone();
        Self::new(move || {
            let error = errors.lock().values().next().map(Error::to_string);
            error.or_else(|| stop.is_cancelled().then(|| "it was closed".into()))
        })
    }
}

/// A [`Runner`] as its tasks see it.
#[derive(Clone, Debug, Default)]
pub(super) struct Control {
    stop: CancellationToken,
    /// What keeps the runner from taking part, by the path at which it failed.
    errors: Arc<Mutex<BTreeMap<String, Error>>>,
}

impl Control {
    /// The control of a part that can be stopped alone, and also stops with the whole.
    pub fn child(&self) -> Self {
        Self { stop: self.stop.child_token(), errors: self.errors.clone() }
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    /// Runs `work`, which is not polled again once the runner has been told to stop.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            biased;
            () = self.stop.cancelled() => None,
            output = work => Some(output),
        }
    }

    pub fn clear_error(&self, path: &str) {
        self.errors.lock().remove(path);
    }

    /// Makes one attempt after another, with pauses, until it is stopped or an error is permanent.
    ///
    /// An attempt must end by itself when it is stopped, so that it can clean up in order.
    pub async fn repeat<F>(&self, zk: &Client, path: &str, mut attempt: impl FnMut() -> F) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let mut backoff = failure_backoff();
        loop {
            let started = Instant::now();
            match attempt().await {
                result if self.stop.is_cancelled() => return result,
                Ok(()) => {}
                Err(error) if is_permanent(zk, &error) => {
                    self.report(path, &error);
                    return Err(error);
                }
                Err(error) if error.kind() == ErrorKind::SessionExpired => {}
                Err(error) => self.report(path, &error),
            }
            if started.elapsed() >= STEADY {
                backoff.reset();
            }
            let pause = backoff.next_pause();
            // The user's runtime need not have timers.
            let pause = Task::spawn(zk, async move { tokio::time::sleep(pause).await });
            if self.unless_stopped(pause).await.is_none() {
                return Ok(());
            }
        }
    }

    fn report(&self, path: &str, error: &Error) {
        // The client itself logs the end of a session.
        if !matches!(error.kind(), ErrorKind::SessionExpired | ErrorKind::Closed) {
            tracing::warn!(%error, "a runner cannot take part");
        }
        self.errors.lock().insert(path.to_owned(), error.clone());
    }
}
