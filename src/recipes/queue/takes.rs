//! The takes that wait on one handle, oldest first.

use std::collections::VecDeque;

use tokio::sync::{mpsc, oneshot};

use super::claim::Claim;
use crate::{Error, Result};

/// It is closed once its caller has given up.
pub(super) type Take = oneshot::Sender<Result<Claim>>;

pub(super) struct Takes {
    arrivals: mpsc::UnboundedReceiver<Take>,
    waiting: VecDeque<Take>,
}

impl Takes {
    pub fn new(arrivals: mpsc::UnboundedReceiver<Take>) -> Self {
        Self { arrivals, waiting: VecDeque::new() }
    }

    /// How many are waiting, up to `most`.
    pub fn count(&mut self, most: usize) -> usize {
        while let Ok(take) = self.arrivals.try_recv() {
            self.add(take);
        }
        while self.waiting.front().is_some_and(Take::is_closed) {
            self.waiting.pop_front();
        }
        self.waiting.iter().filter(|take| !take.is_closed()).take(most).count()
    }

    /// Waits until one is waiting. Returns false if the handle has been dropped instead.
    pub async fn any(&mut self) -> bool {
        while self.count(1) == 0 {
            let Some(take) = self.arrivals.recv().await else { return false };
            self.add(take);
        }
        true
    }

    /// Waits until all have given up.
    pub async fn none(&mut self) {
        while let Some(oldest) = self.waiting.front_mut() {
            tokio::select! {
                biased;
                Some(take) = self.arrivals.recv() => self.add(take),
                () = oldest.closed() => drop(self.waiting.pop_front()),
            }
        }
    }

    /// Returns the claim if all have given up.
    pub fn hand_over(&mut self, mut claim: Claim) -> Option<Claim> {
        while let Some(take) = self.waiting.pop_front().or_else(|| self.arrivals.try_recv().ok()) {
            claim = take.send(Ok(claim)).err()?.ok()?;
        }
        Some(claim)
    }

    pub fn fail(&mut self, error: &Error) {
        self.waiting.drain(..).for_each(|take| _ = take.send(Err(error.clone())));
    }

    /// Those that have given up are cleared out before the list grows, or they would pile up behind a patient one.
    fn add(&mut self, take: Take) {
        if self.waiting.len() == self.waiting.capacity() {
            self.waiting.retain(|take| !take.is_closed());
            self.waiting.reserve(self.waiting.len());
        }
        self.waiting.push_back(take);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_that_give_up_do_not_pile_up_behind_one_that_waits() {
        let (mut takes, (patient, _claim)) = (Takes::new(mpsc::unbounded_channel().1), oneshot::channel());
        takes.add(patient);
        (0..1000).for_each(|_| takes.add(oneshot::channel().0));
        assert!(takes.waiting.len() < 10);
        assert_eq!(takes.count(10), 1);
    }
}
