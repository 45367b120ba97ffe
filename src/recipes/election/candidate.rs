use std::convert::Infallible;

use actix::Message;
use futures_util::StreamExt;
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
};

use crate::{
    Client, Error, Result,
    recipes::{
        Changes, Guard, Hold, HoldState, Loss, changes::Publisher, error::closed, queue::Queue,
        task::with_handle_timeout,
    },
};

/// Whether a [`Candidate`] leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leadership {
    /// It leads. After a doubt the same hold may come again; a new term has a higher token.
    Leader(Hold),
    /// It waits its turn, or its leadership is in doubt.
    Follower,
    /// It cannot take part any longer. This is final.
    Failed(Error),
}

impl Message for Leadership {
    type Result = ();
}

/// A standing part in an [`Election`](super::Election). Dropping it withdraws in the background.
#[derive(Debug)]
#[must_use = "dropping a candidate withdraws it"]
pub struct Candidate {
    zk: Client,
    path: String,
    states: watch::Receiver<Leadership>,
    alive: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Candidate {
    pub(super) fn new(queue: Queue) -> Self {
        let (zk, path) = (queue.zk.clone(), queue.path.clone());
        let (mut publisher, states) = Publisher::new(Leadership::Follower, Leadership::Failed(closed()));
        let (alive, dropped) = oneshot::channel();
        let task = zk.spawn(async move {
            let mut term = None;
            let last = tokio::select! {
                biased;
                _ = dropped => Leadership::Follower,
                Err(error) = stand(&queue, &mut term, &publisher) => Leadership::Failed(error),
            };
            publisher.finish(last);
            match term {
                Some(guard) => guard.release().await,
                None => Ok(()),
            }
        });
        Self { zk, path, states, alive, task }
    }

    /// The present term, if we lead and that is not in doubt.
    pub fn term(&self) -> Option<Hold> {
        match &*self.states.borrow() {
            Leadership::Leader(hold) if hold.is_held() => Some(hold.clone()),
            _ => None,
        }
    }

    /// Whether we lead, now and whenever that changes. It ends when the candidate does.
    pub fn changes(&self) -> Changes<Leadership> {
        Changes::new(self.states.clone(), |state| matches!(state, Leadership::Failed(_)))
    }

    /// Withdraws. A leader also waits until its node is gone, as in [`Guard::release`].
    pub async fn leave(self) -> Result<()> {
        let Self { zk, path, alive, task, .. } = self;
        drop(alive);
        with_handle_timeout(&zk, "leave election", &path, async move { task.await.unwrap_or(Ok(())) }).await
    }
}

/// The guard lies in `term`, where it outlives this future.
async fn stand(
    queue: &Queue,
    term: &mut Option<Guard>,
    states: &Publisher<Leadership>,
) -> Result<Infallible> {
    loop {
        let guard = term.insert(queue.win().await?);
        let mut changes = guard.changes();
        while let Some(state) = changes.next().await {
            let held = state == HoldState::Held;
            states.publish(if held { Leadership::Leader(guard.hold()) } else { Leadership::Follower });
            // Another term would end the same way.
            if state == HoldState::Lost(Loss::Unwatchable) {
                return Err(guard.lost_by(Loss::Unwatchable));
            }
        }
        *term = None;
    }
}
