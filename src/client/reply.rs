use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::{sync::oneshot, task::coop::unconstrained};

use crate::{Error, ErrorKind, Result, connection::Fallback, session::UnseenRefusal};

/// The answer to a call that is already on its way. It needs no particular runtime.
#[must_use = "the call is made either way, but its error would go unseen"]
pub struct Reply<T> {
    answer: oneshot::Receiver<Result<T>>,
    when_closed: Option<Fallback<T>>,
    /// It was answered before the call returned, as a refusal by the handle always is.
    is_immediate: bool,
    refusal: Option<Box<UnseenRefusal>>,
}

impl<T> Reply<T> {
    pub(super) fn new(
        answer: oneshot::Receiver<Result<T>>,
        when_closed: Option<Fallback<T>>,
        refusal: Option<Box<UnseenRefusal>>,
    ) -> Self {
        Self { is_immediate: !answer.is_empty(), answer, when_closed, refusal }
    }
}

impl<T> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        // tokio makes a task yield after 128 ready channels, which would make `join_all` over many replies quadratic. A
        // loop on immediate answers does have to yield.
        let answer = match self.is_immediate {
            true => Pin::new(&mut self.answer).poll(cx),
            false => Pin::new(&mut unconstrained(&mut self.answer)).poll(cx),
        };
        let answer = ready!(answer).ok().or_else(|| self.when_closed.take()?());
        self.refusal = None;
        Poll::Ready(answer.unwrap_or_else(|| Err(Error::not_sent(ErrorKind::Closed))))
    }
}

impl<T> fmt::Debug for Reply<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reply").finish_non_exhaustive()
    }
}
