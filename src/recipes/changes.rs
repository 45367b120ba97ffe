use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use tokio::sync::watch;
use tokio_stream::wrappers::WatchStream;

use super::task::Task;

/// A stream of states: the present one first, and then each new one.
///
/// A consumer that falls behind skips to the newest state, and never misses the last. The items are actix messages,
/// so [`deliver_to`](crate::DeliverTo::deliver_to) and `add_stream` both take it.
#[must_use = "streams do nothing unless polled"]
pub struct Changes<T> {
    states: stream::Fuse<BoxStream<'static, T>>,
    _source: Option<Task>,
}

impl<T: Clone + Send + Sync + 'static> Changes<T> {
    pub(super) fn of(states: impl Stream<Item = T> + Send + 'static) -> Self {
        Self { states: states.boxed().fuse(), _source: None }
    }

    /// Ends after the first state that `is_last`, or when the sender is gone.
    pub(super) fn new(mut states: watch::Receiver<T>, is_last: fn(&T) -> bool) -> Self {
        states.mark_changed();
        Self::of(stream::unfold(Some(states), move |states| async move {
            let mut states = states?;
            states.changed().await.ok()?;
            let state = states.borrow_and_update().clone();
            let rest = (!is_last(&state)).then_some(states);
            Some((state, rest))
        }))
    }

    /// The states that `source` publishes, from its first on. It is stopped when the stream is dropped.
    pub(super) fn fed_by(source: Task, states: watch::Receiver<Option<T>>) -> Self {
        Self { _source: Some(source), ..Self::of(WatchStream::new(states).filter_map(std::future::ready)) }
    }
}

impl<T> Stream for Changes<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.states.poll_next_unpin(cx)
    }
}

impl<T> fmt::Debug for Changes<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").finish_non_exhaustive()
    }
}

/// The source of [`Changes`]. Its consumers get a last state even if its task is stopped with the client.
pub(super) struct Publisher<T: PartialEq> {
    states: watch::Sender<T>,
    last: Option<T>,
}

impl<T: PartialEq> Publisher<T> {
    pub fn new(first: T, if_cut_short: T) -> (Self, watch::Receiver<T>) {
        let (states, receiver) = watch::channel(first);
        (Self { states, last: Some(if_cut_short) }, receiver)
    }

    /// Wakes the consumers only if `state` differs from the present one.
    pub fn publish(&self, state: T) {
        self.states.send_if_modified(|present| {
            let differs = *present != state;
            *present = state;
            differs
        });
    }

    pub fn finish(&mut self, last: T) {
        self.last = None;
        self.publish(last);
    }
}

impl<T: PartialEq> Drop for Publisher<T> {
    fn drop(&mut self) {
        if let Some(last) = self.last.take() {
            self.publish(last);
        }
    }
}
