use std::convert::Infallible;

use actix::Message;
use futures_util::{StreamExt, stream};
use tokio::{
    sync::{oneshot, watch},
    task::JoinHandle,
};

use crate::{
    Client, Error, ErrorKind, Result,
    recipes::{
        Changes, Guard, Hold, HoldState, Loss,
        changes::Publisher,
        error::closed,
        retry::{failure_backoff, is_permanent},
        task::{timed_out, with_handle_timeout},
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
        let mut view = View { terms: self.terms.clone(), term: None, last: None };
        view.terms.mark_changed();
        Changes::of(stream::unfold(view, async |mut view| Some((view.next().await?, view))))
    }

    /// Withdraws. A leader also waits until its node is gone, as in [`Guard::release`].
    pub async fn leave(self) -> Result<()> {
        let Self { zk, path, alive, task, .. } = self;
        drop(alive);
        let handle = zk.clone();
        with_handle_timeout(&zk, "leave election", &path, async move {
            match task.await.unwrap_or(Ok(())) {
                // The release has the same timeout. Whichever ends first, the error names the call that was made.
                Err(error) if error.kind() == ErrorKind::TimedOut => Err(timed_out(&handle)),
                released => released,
            }
        })
        .await
    }
}

/// Joins a candidate's terms with the states of the present term's hold.
struct View {
    terms: watch::Receiver<Leadership>,
    term: Option<(Hold, Changes<HoldState>)>,
    last: Option<Leadership>,
}

impl View {
    /// Waits for a leadership that differs from the last. Returns `None` if the candidate has ended without one.
    async fn next(&mut self) -> Option<Leadership> {
        loop {
            let in_term = async {
                let (hold, states) = self.term.as_mut()?;
                let is_held = states.next().await? == HoldState::Held;
                Some(if is_held { Leadership::Leader(hold.clone()) } else { Leadership::Follower })
            };
            let leadership = tokio::select! {
                biased;
                Ok(()) = self.terms.changed() => {
                    let published = self.terms.borrow_and_update().clone();
                    self.term = published.term().map(|hold| (hold.clone(), hold.changes()));
                    if self.term.is_some() {
                        continue;
                    }
                    published
                }
                Some(leadership) = in_term => leadership,
                else => return None,
            };
            if self.last.replace(leadership.clone()).as_ref() != Some(&leadership) {
                return Some(leadership);
            }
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
