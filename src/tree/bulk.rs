//! Many calls at once: how many, and when to repeat them. The session decides which share a request.

use futures_util::{FutureExt, StreamExt, stream::FuturesUnordered};
use tokio::time::Instant;

use crate::{Client, Error, ErrorKind, Result, retry::Retry};

/// How many calls that cannot share a request a job makes at once. The application's calls wait behind them.
pub(super) const UNBATCHED: usize = 1024;

/// How many calls a job makes at once. It leaves room in the client's queue.
pub(crate) fn most_calls(zk: &Client) -> usize {
    (zk.config().limits.calls_waiting / 4).clamp(1, 16_384)
}

/// How many bytes a job's writes carry at once.
pub(super) fn most_bytes(zk: &Client) -> usize {
    (zk.config().limits.bytes_waiting / 4).clamp(1, 4 << 20)
}

/// [`Retry`] for work of any length: the handle's timeout counts from the latest progress.
pub(super) struct JobRetry {
    zk: Client,
    progressed: Instant,
    retry: Option<Retry>,
}

impl JobRetry {
    pub fn new(zk: &Client) -> Self {
        Self { zk: zk.clone(), progressed: Instant::now(), retry: None }
    }

    pub fn note_progress(&mut self) {
        (self.progressed, self.retry) = (Instant::now(), None);
    }

    /// Pauses if `error` is worth another attempt, and returns it if not.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        // On a slow link, the last calls of a burst can time out while the others are being answered.
        if error.kind() == ErrorKind::RequestTimeout && self.progressed.elapsed() > self.zk.timeout() / 2 {
            return Err(error);
        }
        self.retry().after(error).await
    }

    /// Pauses after another client's write made ours fail. Returns `error` if there is no time for another attempt.
    pub async fn after_conflict(&mut self, error: Error) -> Result<()> {
        if self.retry().pause().await { Ok(()) } else { Err(error) }
    }

    fn retry(&mut self) -> &mut Retry {
        self.retry.get_or_insert_with(|| Retry::new(&self.zk))
    }
}

/// The results of `calls` as they come, each with its label.
pub(super) fn answers<L, F: Future>(
    calls: impl IntoIterator<Item = (L, F)>,
) -> FuturesUnordered<impl Future<Output = (L, F::Output)>> {
    calls.into_iter().map(|(label, call)| call.map(|result| (label, result))).collect()
}

/// Reads for all `items` at once, and repeats what fails in a transient way.
///
/// `reduce` gets each result as it comes, so that large values do not pile up. Its results are in the items' order.
pub(super) async fn read_all<T, R, O, F: Future<Output = Result<R>>>(
    zk: &Client,
    items: &[T],
    read: impl Fn(&T) -> F,
    reduce: impl Fn(&T, Result<R>) -> Result<O>,
) -> Result<Vec<O>> {
    let mut results: Vec<Option<O>> = items.iter().map(|_| None).collect();
    let mut retry = JobRetry::new(zk);
    loop {
        let missing = (0..items.len()).filter(|&index| results[index].is_none()).take(most_calls(zk));
        let reads = missing.map(|index| (index, read(&items[index])));
        let mut reads = answers(zk.burst(|| reads.collect::<Vec<_>>()));
        if reads.is_empty() {
            return Ok(results.into_iter().flatten().collect());
        }
        let mut failure = None;
        while let Some((index, result)) = reads.next().await {
            match result {
                Err(error) if error.is_transient() => failure = Some(error),
                result => {
                    results[index] = Some(reduce(&items[index], result)?);
                    retry.note_progress();
                }
            }
        }
        if let Some(error) = failure {
            retry.after(error).await?;
        }
    }
}
