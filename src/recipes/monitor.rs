//! Follows a holder's node and session, and keeps its [`Hold`] true.

use std::time::Duration;

use futures_util::StreamExt;

use super::{Hold, HoldState, Loss, retry::retry};
use crate::{
    Client, Error, ErrorKind, EventKind, Result, SessionEvent, SessionState, WatchEvent,
    messages::{GetData, Multi},
    watch::SessionEvents,
};

/// A hold that is shorter than this costs the server no watch. Its release still finds a deleted node, and
/// [`Hold::state`] looks at the session by itself.
pub(super) const BRIEF_HOLD: Duration = Duration::from_millis(2);

/// However the monitor ends, even with its arbiter, the holder hears of it.
struct Verdict(Hold, Loss);

impl Drop for Verdict {
    fn drop(&mut self) {
        self.0.announce(HoldState::Lost(self.1));
    }
}

pub(super) fn monitor(zk: Client, hold: Hold) -> impl Future<Output = ()> {
    let verdict = Verdict(hold, Loss::SessionEnded);
    async move {
        let mut verdict = verdict;
        tokio::time::sleep(BRIEF_HOLD).await;
        if let HoldState::Lost(_) = verdict.0.state() {
            return;
        }
        let _pulse = verdict.0.take_pulse();
        let ended = tokio::select! {
            ended = follow_node(&zk, &verdict.0) => ended,
            ended = follow_session(&zk, &verdict.0) => ended,
        };
        verdict.1 = ended.unwrap_or_else(|error| loss_for(&zk, &error));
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

async fn follow_node(zk: &Client, hold: &Hold) -> Result<Loss> {
    loop {
        let ((_, stat), mut watch) = retry(zk, || zk.send(GetData::new(hold.path()).watch())).await?;
        // A node of the same name that someone has put in its place.
        if Some(stat.ephemeral_owner) != zk.status().session_id {
            return Ok(if zk.status().is_final { Loss::SessionEnded } else { Loss::NodeDeleted });
        }
        if matches!(watch.next().await, Some(WatchEvent::Node(event)) if event.kind == EventKind::Deleted) {
            return Ok(Loss::NodeDeleted);
        }
    }
}

async fn follow_session(zk: &Client, hold: &Hold) -> Result<Loss> {
    let mut events = zk.events().await?;
    loop {
        tokio::select! {
            () = until_doubt(hold, &mut events) => hold.announce(HoldState::InDoubt),
            // The holder's own look at the clock may come first.
            _ = hold.interrupted() => hold.announce(HoldState::InDoubt),
        }
        if let HoldState::Lost(cause) = hold.state() {
            // After a release, the node's watch is left to fire.
            return if cause == Loss::Released { std::future::pending().await } else { Ok(cause) };
        }
        zk.connected().await?;
        hold.begin_proof();
        // A write, since only the leader knows whether the session lives.
        retry(zk, || zk.send(Multi::new().and(hold.check()))).await?;
        while events.next_ready().is_some() {}
        if hold.sure_for().is_some() {
            hold.confirm();
        }
    }
}

async fn until_doubt(hold: &Hold, events: &mut SessionEvents) {
    while let Some(left) = hold.sure_for() {
        match tokio::time::timeout(left, events.next()).await {
            Ok(Some(SessionEvent::State(status))) if status.state == SessionState::Connected => {}
            Ok(Some(SessionEvent::Authenticated)) | Err(_) => {}
            Ok(_) => return,
        }
    }
}
