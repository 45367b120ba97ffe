//! Keeps a server that lags from hiding earlier writes.

use crate::{Client, ErrorKind, Result, messages::SaveSession, retry::Retry};

/// Waits until reads show every write that was complete before this call, whoever made it.
///
/// The jobs and [`update`](super::update) begin with it. Unlike [`Client::quorum_sync`], it succeeds on a read-only
/// server, which has no leader to catch up with and is only used if stale reads were asked for.
pub async fn catch_up(zk: &Client) -> Result<()> {
    match Retry::new(zk).run(Client::quorum_sync).await {
        Err(error) if error.kind() == ErrorKind::NotReadOnly => Ok(()),
        result => result,
    }
}

/// The latest transaction that the session has seen. Every node that it has read was created by this or an earlier one.
pub(super) async fn last_zxid(zk: &Client) -> Result<i64> {
    Ok(Retry::new(zk).run(|zk| zk.send(SaveSession)).await?.last_zxid())
}

/// What tells the node that is at `path` now from any other: its `czxid` and `ctime`.
pub(super) async fn node_id(zk: &Client, path: &str) -> Result<Option<(i64, i64)>> {
    catch_up(zk).await?;
    Ok(Retry::new(zk).run(|zk| zk.exists(path)).await?.map(|stat| (stat.czxid, stat.ctime)))
}
