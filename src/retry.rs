//! The one policy for trying again, which tree jobs and recipes use and your own code can too.

use std::time::Duration;

use tokio::time::Instant;

pub use crate::backoff::Backoff;
use crate::{Client, Error, ErrorKind, Result};

/// Repeats a step after [transient](Error::is_transient) errors, with growing pauses. It needs no runtime.
///
/// Use it only for steps that do no harm when they are applied twice, whatever others have done in between.
///
/// ```no_run
/// # async fn example(zk: actix_zookeeper::Client) -> actix_zookeeper::Result<()> {
/// use actix_zookeeper::retry::Retry;
///
/// let (data, _) = Retry::new(&zk).run(|zk| zk.get("/settings")).await?;
/// # Ok(()) }
/// ```
#[derive(Debug)]
pub struct Retry {
    zk: Client,
    backoff: Backoff,
    /// `None` for [`Retry::forever`].
    deadline: Option<Instant>,
    across_sessions: bool,
}

impl Retry {
    /// Tries until the handle's [timeout](Client::timeout) has passed, counted from now.
    pub fn new(zk: &Client) -> Self {
        Self { deadline: Instant::now().checked_add(zk.timeout()), ..Self::forever(zk) }
    }

    /// Tries for as long as the session lives, and also waits for a read-only server to be replaced.
    pub fn forever(zk: &Client) -> Self {
        Self { zk: zk.clone(), backoff: Backoff::default(), deadline: None, across_sessions: false }
    }

    /// Also goes on after an expiry, unless the handle is pinned to its session or the client has stopped.
    pub fn across_sessions(self) -> Self {
        Self { across_sessions: true, ..self }
    }

    /// Whether `error` is of a kind that is worth another attempt.
    pub fn allows(&self, error: &Error) -> bool {
        match error.kind() {
            ErrorKind::SessionExpired => self.across_sessions && !self.zk.status().is_final,
            ErrorKind::NotReadOnly => self.deadline.is_none(),
            _ => error.is_transient(),
        }
    }

    /// Pauses if `error` is worth another attempt, and returns it if not.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        if self.allows(&error) && self.pause().await { Ok(()) } else { Err(error) }
    }

    /// Pauses before another attempt. Returns false, at once, if there is no time for one.
    pub async fn pause(&mut self) -> bool {
        let pause = self.backoff.next_pause();
        if self.time_left().is_some_and(|left| left <= pause) {
            return false;
        }
        // If the client has stopped, the next attempt says so.
        let _ = self.zk.spawn(async move { tokio::time::sleep(pause).await }).await;
        true
    }

    /// A handle whose calls end by the deadline.
    pub fn handle(&self) -> Client {
        self.time_left().map_or_else(|| self.zk.clone(), |left| self.zk.with_timeout(left))
    }

    /// Runs `step` until it succeeds or an error is not worth another attempt. It should call the handle that it gets.
    pub async fn run<T, F>(mut self, mut step: impl FnMut(&Client) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut result = step(&self.zk).await;
        while let Err(error) = result {
            self.after(error).await?;
            result = step(&self.handle()).await;
        }
        result
    }

    fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }
}
