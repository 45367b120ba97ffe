//! How many writes go into one request.

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};

use crate::{
    Client, Result,
    messages::{Multi, MultiOp},
};

/// Requests that a job keeps in flight.
pub(super) const PIPELINE: usize = 4;

const MOST_OPERATIONS: usize = 1000;
const MOST_BYTES: usize = 256 * 1024;
/// More than the headers, lengths and flags of any operation.
const OVERHEAD: usize = 40;

/// Collects items until they fill a `multi`.
pub(super) struct Batcher<T> {
    items: Vec<T>,
    bytes: usize,
    most_bytes: usize,
    root_length: usize,
}

impl<T> Batcher<T> {
    pub fn new(zk: &Client) -> Self {
        let limits = &zk.config().limits;
        // The limit also holds between servers, for the transaction, which is larger than the request.
        let most_bytes = (limits.request_size.min(limits.reply_size) / 2)
            .min(limits.bytes_waiting / (2 * PIPELINE))
            .min(MOST_BYTES);
        Self { items: Vec::new(), bytes: 0, most_bytes, root_length: zk.root().len() }
    }

    /// Adds an item whose path, data and ACL take `bytes`. Returns the items before it, if it does not fit in.
    pub fn push(&mut self, item: T, bytes: usize) -> Option<Vec<T>> {
        let bytes = bytes + self.root_length + OVERHEAD;
        let is_full = self.items.len() == MOST_OPERATIONS || self.bytes + bytes > self.most_bytes;
        let full = if is_full { self.take() } else { None };
        self.items.push(item);
        self.bytes += bytes;
        full
    }

    pub fn take(&mut self) -> Option<Vec<T>> {
        self.bytes = 0;
        Some(std::mem::take(&mut self.items)).filter(|items| !items.is_empty())
    }
}

/// The answer to a batch that is on its way.
pub(super) type Sent = BoxFuture<'static, Result<()>>;

/// A lone write goes as itself: it may be too large for the wrapping.
pub(super) fn send(zk: &Client, operations: impl IntoIterator<Item = MultiOp>) -> Sent {
    let operations: Vec<_> = operations.into_iter().collect();
    match <[MultiOp; 1]>::try_from(operations) {
        Ok([MultiOp::Create(create)]) => zk.send(create).map_ok(drop).boxed(),
        Ok([MultiOp::SetData(set)]) => zk.send(set).map_ok(drop).boxed(),
        Ok([MultiOp::Delete(delete)]) => zk.send(delete).boxed(),
        Ok([other]) => zk.send(Multi::new().and(other)).map_ok(drop).boxed(),
        Err(none) if none.is_empty() => std::future::ready(Ok(())).boxed(),
        Err(many) => zk.send(Multi::from_iter(many)).map_ok(drop).boxed(),
    }
}

/// How many single calls a job may have waiting, so that it leaves room in the client's queue.
pub(super) fn window(zk: &Client) -> usize {
    (zk.config().limits.calls_waiting / 4).clamp(1, 1024)
}

/// Makes a call for each item, a window at a time, and returns the results in order.
pub(super) async fn each<T, F: Future>(
    zk: &Client,
    items: &[T],
    mut call: impl FnMut(&T) -> F,
) -> Vec<F::Output> {
    let mut results = Vec::with_capacity(items.len());
    for chunk in items.chunks(window(zk)) {
        let replies: Vec<_> = chunk.iter().map(&mut call).collect();
        for reply in replies {
            results.push(reply.await);
        }
    }
    results
}
