use std::{
    pin::Pin,
    task::{Context, Poll},
};

use tokio::sync::oneshot;

use crate::Result;

/// The answer to a call that is already on its way. It needs no particular runtime.
#[derive(Debug)]
#[must_use = "the call is made either way, but its error would go unseen"]
pub struct Reply<T> {
    answer: oneshot::Receiver<Result<T>>,
    when_closed: fn() -> Result<T>,
}

impl<T> Reply<T> {
    pub(super) fn new(answer: oneshot::Receiver<Result<T>>, when_closed: fn() -> Result<T>) -> Self {
        Self { answer, when_closed }
    }
}

impl<T> Future for Reply<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.answer).poll(cx).map(|answer| answer.unwrap_or_else(|_| (self.when_closed)()))
    }
}
