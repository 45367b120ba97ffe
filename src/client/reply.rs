use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::sync::oneshot;

use crate::{Error, ErrorKind, Result, connection::Fallback};

/// The answer to a call that is already on its way. It needs no particular runtime.
#[must_use = "the call is made either way, but its error would go unseen"]
pub struct Reply<T> {
    answer: oneshot::Receiver<Result<T>>,
    when_closed: Option<Fallback<T>>,
}

impl<T> Reply<T> {
    pub(super) fn new(answer: oneshot::Receiver<Result<T>>, when_closed: Option<Fallback<T>>) -> Self {
        Self { answer, when_closed }
    }
}

impl<T> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        let answer = ready!(Pin::new(&mut self.answer).poll(cx)).ok().or_else(|| self.when_closed.take()?());
        Poll::Ready(answer.unwrap_or_else(|| Err(Error::not_sent(ErrorKind::Closed))))
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
