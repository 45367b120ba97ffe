//! Runs the user's work in one term after another.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::{
    ErrorKind, Result,
    recipes::{Guard, Hold, HoldState, Loss, runner::Control, task::Task, wait_queue::WaitQueue},
};

/// The task that polls the work also owns the guard, so no path lets go before the work has been dropped.
pub(in crate::recipes) async fn serve_terms<W, F>(queue: WaitQueue, work: W, control: Control) -> Result<()>
where
    W: FnOnce(Hold) -> F + Clone,
    F: Future<Output = ()>,
{
    let (queue, control) = (&queue, &control);
    control.repeat(&queue.zk, &queue.path, move || serve_term(queue, work.clone(), control)).await
}

async fn serve_term<W, F>(queue: &WaitQueue, work: W, control: &Control) -> Result<()>
where
    W: FnOnce(Hold) -> F + Clone,
    F: Future<Output = ()>,
{
    let win = {
        let (queue, control) = (queue.clone(), control.clone());
        async move { queue.win(|| control.clear_error(&queue.path)).await }
    };
    let Some(won) = control.unless_stopped(Task::spawn(&queue.zk, win)).await else { return Ok(()) };
    let guard = won.flatten()?;
    control.clear_error(&queue.path);
    match control.unless_stopped(work_in_term(&guard, work)).await.flatten() {
        // The next term would end the same way, until someone changes the ACL.
        Some(cause @ Loss::Unwatchable) => Err(guard.lost_by("lead", cause)),
        // The work did not run after a loss, so that is no failure here.
        _ => guard.release().await.or_else(|error| match error.kind() {
            ErrorKind::HoldLost => Ok(()),
            _ => Err(error),
        }),
    }
}

/// Starts the work anew after each doubt. Returns the loss that ended the term, or `None` if the work ended first.
async fn work_in_term<W, F>(guard: &Guard, work: W) -> Option<Loss>
where
    W: FnOnce(Hold) -> F + Clone,
    F: Future<Output = ()>,
{
    loop {
        if let HoldState::Lost(cause) = guard.until(|state| state != HoldState::InDoubt).await {
            return Some(cause);
        }
        let (work, doubts) = (work.clone(), guard.doubts());
        let work = AssertUnwindSafe(guard.run(async move { work(guard.hold()).await })).catch_unwind();
        match work.await {
            Ok(Err(_)) => {}
            // An actor ends by itself when it notices a doubt first.
            Ok(Ok(())) if !guard.is_held() || guard.doubts() != doubts => {}
            Ok(Ok(())) => return None,
            Err(_) => {
                tracing::error!(path = guard.path(), "work under a hold has panicked");
                return None;
            }
        }
    }
}
