use std::{
    collections::VecDeque,
    task::{Context, Poll, Waker},
};

use parking_lot::Mutex;

use crate::supervision::in_drop;

/// A buffer with one producer, which never waits, and one consumer.
#[derive(Debug)]
pub(super) struct Feed<T>(Mutex<State<T>>);

#[derive(Debug)]
struct State<T> {
    items: VecDeque<T>,
    waker: Option<Waker>,
    ended: bool,
}

/// Wakes the consumer when it is dropped. Keeping it for a run of items spares the consumer a wake for each.
pub(crate) struct Wake(Option<Waker>);

impl Wake {
    #[inline]
    pub fn is_needed(&self) -> bool {
        self.0.is_some()
    }
}

impl Drop for Wake {
    fn drop(&mut self) {
        match self.0.take() {
            Some(waker) if std::thread::panicking() => in_drop(|| waker.wake()),
            Some(waker) => waker.wake(),
            None => {}
        }
    }
}

/// Items that a consumer with a backlog has taken under one lock. Boxed, since most consumers never need it.
#[derive(Debug)]
#[expect(clippy::box_collection)]
pub(super) struct Taken<T>(Option<Box<VecDeque<T>>>);

impl<T> Taken<T> {
    pub const NONE: Self = Self(None);

    fn pop(&mut self) -> Option<T> {
        self.0.as_mut()?.pop_front()
    }
}

const TAKEN_AT_ONCE: usize = 64;
/// An emptied buffer larger than this gives its memory back.
const KEPT_CAPACITY: usize = 4096;

impl<T: PartialEq> Feed<T> {
    pub fn new() -> Self {
        Self(Mutex::new(State { items: VecDeque::new(), waker: None, ended: false }))
    }

    /// Adds `items` while fewer than `limit` wait. `gap` stands for the rest, and for all that follow it unread.
    #[inline]
    pub fn push(&self, items: impl IntoIterator<Item = T>, limit: usize, gap: T) -> Wake {
        self.change(|state| {
            let mut items = items.into_iter();
            state.items.extend(items.by_ref().take(limit.saturating_sub(state.items.len())));
            if items.next().is_some() && state.items.back() != Some(&gap) {
                state.items.push_back(gap);
            }
        })
    }

    /// Ends the feed after `last`, for which there is always room.
    pub fn end(&self, last: T) -> Wake {
        self.change(|state| {
            state.items.reserve_exact(1);
            state.items.push_back(last);
            state.ended = true;
        })
    }

    #[inline]
    fn change(&self, change: impl FnOnce(&mut State<T>)) -> Wake {
        let mut state = self.0.lock();
        if !state.ended {
            change(&mut state);
        }
        Wake(state.waker.take())
    }

    /// The consumer leaves. Returns whether the feed was still going.
    pub fn abandon(&self) -> bool {
        let left = State { items: VecDeque::new(), waker: None, ended: true };
        let before = std::mem::replace(&mut *self.0.lock(), left);
        !before.ended
    }

    pub fn has_ended(&self) -> bool {
        self.0.lock().ended
    }

    pub fn try_next(&self, taken: &mut Taken<T>) -> Option<T> {
        taken.pop().or_else(|| self.0.lock().items.pop_front())
    }

    #[inline]
    pub fn poll_next(&self, taken: &mut Taken<T>, cx: &Context<'_>) -> Poll<Option<T>> {
        if let Some(item) = taken.pop() {
            return Poll::Ready(Some(item));
        }
        let mut state = self.0.lock();
        if state.items.len() > TAKEN_AT_ONCE {
            taken.0.get_or_insert_default().extend(state.items.drain(..TAKEN_AT_ONCE));
            return Poll::Ready(taken.pop());
        }
        match state.items.pop_front() {
            None if !state.ended => {
                state.items.shrink_to(KEPT_CAPACITY);
                state.waker = Some(cx.waker().clone());
                Poll::Pending
            }
            item => Poll::Ready(item),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_gap_stands_for_each_run_of_lost_items() {
        let (feed, taken) = (Feed::new(), &mut Taken(None));
        feed.push(1..=5, 2, 0);
        assert_eq!([feed.try_next(taken), feed.try_next(taken)], [Some(1), Some(2)]);
        (6..=9).for_each(|item| drop(feed.push([item], 2, 0)));
        feed.end(10);
        feed.push([11], 9, 0);
        assert_eq!(std::iter::from_fn(|| feed.try_next(taken)).collect::<Vec<_>>(), [0, 6, 0, 10]);
    }
}
