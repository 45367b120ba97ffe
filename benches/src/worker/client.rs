//! What the jobs need from a Rust client.

use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::stream::BoxStream;

use super::{Call, Kept};
use crate::recipes::Contest;

pub const SESSION_TIMEOUT: Duration = Duration::from_secs(30);

/// The arguments of `connect`.
pub struct Target<'a> {
    pub servers: &'a str,
    pub options: &'a [&'a str],
}

impl Target<'_> {
    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.iter().find_map(|option| option.strip_prefix(key)?.strip_prefix('='))
    }
}

/// One item for each event of a persistent watch; anything but a change of its node's data is an error.
pub type Events = BoxStream<'static, Result<()>>;

/// Each method makes the client's ordinary call and checks the reply.
pub trait Client: Clone + Send + Sync + 'static {
    /// Reads that one call to [`Client::get`] may be given.
    const BATCH: usize = 1;

    /// What a caller has to keep for a one-shot watch to stay set.
    type Watch: Send + 'static;

    async fn connect(target: &Target<'_>) -> Result<Self>;

    /// Reads the nodes, of which there are between one and [`Client::BATCH`].
    fn get(&self, paths: &[String], size: usize) -> impl Future<Output = Result<()>> + Send;

    /// Returns the data length that the server reports.
    fn set(&self, path: &str, value: &'static [u8]) -> impl Future<Output = Result<usize>> + Send;

    fn get_and_watch(&self, path: &str, size: usize) -> impl Future<Output = Result<Self::Watch>> + Send;

    /// Makes any call but a plain read or write, and returns the number that [`Call::expected`] checks: a length
    /// or a count from the reply, or else 1 if it is right. `value` is as long as the node's.
    fn operate(
        &self,
        call: Call,
        _path: &str,
        _value: &'static [u8],
        _kept: &mut Kept,
    ) -> impl Future<Output = Result<usize>> + Send {
        async move { bail!("this client has no {call:?}") }
    }

    /// Runs the command `tree`.
    async fn tree(&self, _kept: &mut crate::trees::jobs::Kept, _job: &str, _root: &str) -> Result<u64> {
        bail!("this client has no part in the tree rows")
    }

    async fn watch_persistently(&self, _path: &str) -> Result<Events> {
        bail!("this client has no persistent watches")
    }

    /// Takes the turns of the session with this number, for as long as the contest goes on.
    fn contend(
        _sessions: &[Self],
        _number: usize,
        _contest: &Contest,
    ) -> impl Future<Output = Result<()>> + Send {
        async { bail!("this client has no recipes") }
    }

    async fn close(self) -> Result<()>;
}
