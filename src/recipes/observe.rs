//! Keeps reading something with one-shot watches, across links and sessions.

use std::convert::Infallible;

use actix::Message;
use bytes::Bytes;
use futures_util::{StreamExt, future::select_all};

use super::{
    Changes,
    changes::Publisher,
    error::closed,
    retry::{across_sessions, failure_backoff, if_present, is_permanent, retry, until_quorum},
    task::Task,
};
use crate::{
    Client, Error, ErrorKind, Reply, Result, Stat, Watch,
    messages::{Exists, GetChildren, GetData},
};

/// What is known about something that others can change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observed<T> {
    /// As the server has just told it.
    Current(T),
    /// The last value may be out of date: no server with a quorum is answering, or it has not been read again yet.
    Disconnected,
    /// It cannot be read for now, and the stream keeps trying. The stream ends only if the path is invalid, or the
    /// handle can make no more calls.
    Failed(Error),
}

impl<T: 'static> Message for Observed<T> {
    type Result = ();
}

/// A reading, and the watches that fire when it may have changed.
pub(super) type Reading<T> = Result<(Observed<T>, Vec<Watch>)>;

pub(super) fn observe<T, F>(
    zk: &Client,
    read: impl Fn(Client) -> F + Send + Sync + 'static,
) -> Changes<Observed<T>>
where
    T: Clone + PartialEq + Send + Sync + 'static,
    F: Future<Output = Reading<T>> + Send,
{
    let (mut publisher, states) = Publisher::new(None, Some(Observed::Failed(closed())));
    let client = zk.clone();
    let source = Task::spawn(zk, async move {
        let tell = |observed| publisher.publish(Some(observed));
        let Err(error) = across_sessions(&client, |zk| observe_session(zk, &read, &tell)).await;
        publisher.finish(Some(Observed::Failed(error)));
    });
    Changes::fed_by(source, states)
}

async fn observe_session<T, F: Future<Output = Reading<T>>>(
    zk: Client,
    read: &impl Fn(Client) -> F,
    tell: &impl Fn(Observed<T>),
) -> Result<Infallible> {
    let mut events = zk.events().await?;
    let mut backoff = failure_backoff();
    loop {
        until_quorum(&zk, &mut events, || tell(Observed::Disconnected)).await?;
        let follow = async {
            let (observed, mut watches) = read(zk.clone()).await?;
            tell(observed);
            any_event(&mut watches).await;
            Ok::<_, Error>(())
        };
        tokio::select! {
            biased;
            _ = events.next() => {}
            followed = follow => match followed {
                Ok(()) => backoff.reset(),
                Err(error) if is_permanent(&zk, &error) || error.kind() == ErrorKind::SessionExpired => {
                    return Err(error);
                }
                Err(error) => {
                    tell(Observed::Failed(error));
                    tokio::time::sleep(backoff.next_pause()).await;
                }
            },
        }
    }
}

/// Waits for the first event of any of `watches`, which must not be empty.
pub(super) async fn any_event(watches: &mut [Watch]) {
    select_all(watches.iter_mut().map(StreamExt::next)).await;
}

/// Reads a node, and watches for its change, deletion or creation.
pub(super) async fn data_watched(zk: &Client, path: &str) -> Result<(Option<(Bytes, Stat)>, Watch)> {
    watched(zk, path, || zk.send(GetData::new(path).watch())).await
}

/// Lists a node that may be missing, and watches for a change of the list.
pub(super) async fn children_watched(zk: &Client, path: &str) -> Result<(Vec<String>, Watch)> {
    let (names, watch) = watched(zk, path, || zk.send(GetChildren::new(path).watch())).await?;
    Ok((names.unwrap_or_default(), watch))
}

async fn watched<T>(
    zk: &Client,
    path: &str,
    read: impl Fn() -> Reply<(T, Watch)>,
) -> Result<(Option<T>, Watch)> {
    loop {
        if let Some((value, watch)) = if_present(zk, &read).await? {
            return Ok((Some(value), watch));
        }
        if let (None, watch) = retry(zk, || zk.send(Exists::new(path).watch())).await? {
            return Ok((None, watch));
        }
    }
}
