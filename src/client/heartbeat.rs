use std::time::Instant;

use tokio::sync::watch;

use super::Client;
use crate::connection::Control;

/// Keeps proving that a session is alive on the ensemble's leader; see [`Client::heartbeat`].
///
/// While any is kept, the client sends about four writes that change nothing in each session timeout. They pass the
/// calls that wait, and the application's own writes take their place.
#[derive(Debug)]
#[must_use = "dropping it stops the heartbeat"]
pub struct Heartbeat {
    zk: Client,
    proof: watch::Receiver<Option<(u64, Instant)>>,
}

impl Heartbeat {
    pub(super) fn new(zk: Client) -> Self {
        zk.post(Control::Heartbeat { is_wanted: true }.into());
        Self { proof: zk.shared.proof.clone(), zk }
    }

    /// The instant before which the ensemble cannot have expired the session, nor removed its ephemeral nodes.
    ///
    /// It is `None` until a write has passed the leader, and once the session has ended or is being closed. On a
    /// healthy link it stays about half a session timeout away, or more. It holds for servers that grant sessions of
    /// at least two ticks, as they do by default.
    pub fn deadline(&self) -> Option<Instant> {
        let (generation, deadline) = (*self.proof.borrow())?;
        (Some(generation) == self.zk.scope.generation).then_some(deadline)
    }

    /// Waits until the [`deadline`](Self::deadline) may have changed. It waits for ever once the client has stopped.
    pub async fn changed(&mut self) {
        if self.proof.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

impl Clone for Heartbeat {
    fn clone(&self) -> Self {
        Self::new(self.zk.clone())
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.zk.post(Control::Heartbeat { is_wanted: false }.into());
    }
}
