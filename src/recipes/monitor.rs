//! Follows a holder's node and session, and keeps its [`Hold`] true.

use std::time::Duration;

use futures_util::StreamExt;

use super::{
    Hold, HoldState, Loss,
    deadline::Deadline,
    retry::{read_latest, retry, until_quorum},
};
use crate::{
    Client, Error, ErrorKind, EventKind, Result, SessionEvent, SessionState, Stat, WatchEvent,
    messages::GetData,
};

/// A hold that is shorter than this costs the server no watch. Its release still finds a deleted node, and
/// [`Hold::state`] looks at the session by itself.
pub(super) const BRIEF_HOLD: Duration = Duration::from_millis(2);

/// Ends the hold if the monitor's task is stopped with the client.
struct LoseOnDrop(Hold);

impl Drop for LoseOnDrop {
    fn drop(&mut self) {
        self.0.lose(Loss::SessionEnded);
    }
}

pub(super) fn monitor(zk: Client, hold: Hold) -> impl Future<Output = ()> {
    let watched = LoseOnDrop(hold);
    async move {
        let hold = &watched.0;
        if hold.is_held() {
            tokio::time::sleep(BRIEF_HOLD).await;
        }
        if hold.state().is_lost() {
            return;
        }
        // After a release the node's watch is left to fire, which saves the request that would remove it.
        let ended = tokio::select! {
            biased;
            ended = follow_node(&zk, hold) => ended,
            Some(ended) = async { follow_session(&zk, hold).await.transpose() } => ended,
        };
        hold.lose(ended.unwrap_or_else(|error| loss_for(&zk, &error)));
    }
}

fn loss_for(zk: &Client, error: &Error) -> Loss {
    match error.kind() {
        ErrorKind::NoNode => Loss::NodeDeleted,
        ErrorKind::SessionExpired | ErrorKind::Closed => Loss::SessionEnded,
        _ if zk.status().is_final => Loss::SessionEnded,
        _ => {
            tracing::warn!(%error, "giving up a hold whose node cannot be watched");
            Loss::Unwatchable
        }
    }
}

/// Someone may have put a node of the same name in the place of ours.
fn loss_unless_ours(zk: &Client, node: Stat) -> Option<Loss> {
    let status = zk.status();
    let cause = if status.is_final { Loss::SessionEnded } else { Loss::NodeDeleted };
    (Some(node.ephemeral_owner) != status.session_id).then_some(cause)
}

async fn follow_node(zk: &Client, hold: &Hold) -> Result<Loss> {
    loop {
        let ((_, stat), mut watch) = retry(zk, || zk.send(GetData::new(hold.path()).watch())).await?;
        if let Some(cause) = loss_unless_ours(zk, stat) {
            return Ok(cause);
        }
        if matches!(watch.next().await, Some(WatchEvent::Node(event)) if event.kind == EventKind::Deleted) {
            return Ok(Loss::NodeDeleted);
        }
    }
}

/// Starts and ends the hold's doubts. Returns `None` once the hold has ended for a reason found elsewhere.
async fn follow_session(zk: &Client, hold: &Hold) -> Result<Option<Loss>> {
    let (mut events, mut known, mut deadline) = (zk.events().await?, hold.subscribe(), Deadline::new(zk));
    let is_outage = |event| match event {
        SessionEvent::State(status) => status.state != SessionState::Connected,
        event => !matches!(event, SessionEvent::Authenticated),
    };
    let mut had_outage = false;
    loop {
        had_outage |= std::iter::from_fn(|| events.next_ready()).any(is_outage);
        // An outage that was over before the subscription is not among the events.
        if std::mem::take(&mut had_outage) || hold.confirmation().is_outdated(&zk.status()) {
            // The node may have been deleted meanwhile, and the event of that may still be on its way.
            hold.doubt();
            let confirm = async {
                until_quorum(zk, &mut events, || ()).await?;
                let status = zk.status();
                retry(zk, || read_latest(zk, || zk.get(hold.path()))).await.map(|(_, stat)| (status, stat))
            };
            let (status, stat) = tokio::select! {
                biased;
                _ = known.wait_for(|state| state.is_lost()) => return Ok(None),
                node = confirm => node?,
            };
            if let Some(cause) = loss_unless_ours(zk, stat) {
                return Ok(Some(cause));
            }
            hold.confirmation().renew(&status);
            continue;
        }
        if deadline.allows_work_to_start(&zk.status()) {
            hold.end_doubt();
        }
        let sure_for = match hold.read() {
            (HoldState::Lost(_), _) => return Ok(None),
            (_, sure_for) => sure_for.unwrap_or(Duration::MAX),
        };
        tokio::select! {
            biased;
            event = events.next() => had_outage = event.is_none_or(is_outage),
            _ = known.changed() => {}
            () = deadline.changed() => {}
            () = tokio::time::sleep(sure_for) => {}
        }
    }
}
