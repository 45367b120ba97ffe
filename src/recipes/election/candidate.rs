use std::convert::Infallible;

use actix::Message;
use futures_util::{future::OptionFuture, stream};
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
};

use crate::{
    Client, Error, Result,
    recipes::{
        Changes, Guard, Hold, HoldState, Loss,
        changes::Publisher,
        error::closed,
        retry::{failure_backoff, is_permanent},
        task::with_handle_timeout,
        wait_queue::WaitQueue,
    },
};

/// Whether a [`Candidate`] leads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leadership {
    /// It leads. After a doubt the same hold may come again; a new term has a higher token.
    Leader(Hold),
    /// It waits its turn, or its leadership is in doubt.
    Follower,
    /// It could not take part, and tries again after a pause. It gives up only if the path is invalid or the handle can
    /// make no more calls, and then this is the last item of [`changes`](Candidate::changes).
    Failed(Error),
}

impl Leadership {
    fn term(&self) -> Option<&Hold> {
        if let Self::Leader(hold) = self { Some(hold) } else { None }
    }
}

impl Message for Leadership {
    type Result = ();
}

/// A participant in an [`Election`](super::Election) that stands again after every term. Dropping it withdraws in the
/// background.
#[derive(Debug)]
#[must_use = "dropping a candidate withdraws it"]
pub struct Candidate {
    zk: Client,
    path: String,
    /// `Leader` for the whole of a term. Readers ask its hold about doubts, so they do not depend on the task.
    terms: watch::Receiver<Leadership>,
    alive: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Candidate {
    pub(super) fn new(queue: WaitQueue) -> Self {
        let (zk, path) = (queue.zk.clone(), queue.path.clone());
        let (mut publisher, terms) = Publisher::new(Leadership::Follower, Leadership::Failed(closed()));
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
        Self { zk, path, terms, alive, task }
    }

    /// The present term, if we lead and that is not in doubt.
    pub fn term(&self) -> Option<Hold> {
        self.terms.borrow().term().filter(|hold| hold.is_held()).cloned()
    }

    /// Whether we lead, now and whenever that changes. It ends when the candidate does.
    pub fn changes(&self) -> Changes<Leadership> {
        Changes::of(stream::unfold((self.terms.clone(), None), async |(mut terms, last)| {
            let next = next_leadership(&mut terms, last).await?;
            Some((next.clone(), (terms, Some(next))))
        }))
    }

    /// Withdraws. A leader also waits until its node is gone, as in [`Guard::release`].
    pub async fn leave(self) -> Result<()> {
        let Self { zk, path, alive, task, .. } = self;
        drop(alive);
        with_handle_timeout(&zk, "leave election", &path, async move { task.await.unwrap_or(Ok(())) }).await
    }
}

/// Waits for a leadership that differs from `last`. Returns `None` if the candidate has ended without one.
async fn next_leadership(
    terms: &mut watch::Receiver<Leadership>,
    last: Option<Leadership>,
) -> Option<Leadership> {
    loop {
        let published = terms.borrow_and_update().clone();
        let term = published.term().cloned();
        let is_held = term.as_ref().is_some_and(Hold::is_held);
        let present = if term.is_some() && !is_held { Leadership::Follower } else { published };
        if last.as_ref() != Some(&present) {
            return Some(present);
        }
        let flips = term.as_ref().map(|hold| hold.until(move |state| (state == HoldState::Held) != is_held));
        tokio::select! {
            biased;
            Some(_) = OptionFuture::from(flips) => {}
            changed = terms.changed() => changed.ok()?,
        }
    }
}

/// Stands for one term after another. The guard lies in `term`, where it outlives this future.
async fn stand(
    queue: &WaitQueue,
    term: &mut Option<Guard>,
    terms: &Publisher<Leadership>,
) -> Result<Infallible> {
    let mut backoff = failure_backoff();
    loop {
        let served = serve_term(queue, term, terms).await;
        *term = None;
        match served {
            Ok(()) => backoff.reset(),
            Err(error) if is_permanent(&queue.zk, &error) => return Err(error),
            Err(error) => {
                tracing::warn!(%error, "a candidate will stand again after a pause");
                terms.publish(Leadership::Failed(error));
                tokio::time::sleep(backoff.next_pause()).await;
            }
        }
    }
}

async fn serve_term(
    queue: &WaitQueue,
    term: &mut Option<Guard>,
    terms: &Publisher<Leadership>,
) -> Result<()> {
    let guard = term.insert(queue.win(|| terms.publish(Leadership::Follower)).await?);
    terms.publish(Leadership::Leader(guard.hold()));
    let cause = guard.lost().await;
    terms.publish(Leadership::Follower);
    // The next term would end the same way, until someone changes the ACL.
    if cause == Loss::Unwatchable { Err(guard.lost_by("lead", cause)) } else { Ok(()) }
}
