//! The watches that commands leave behind with `-w` and `addWatch`.

use std::{
    collections::{HashSet, VecDeque},
    pin::Pin,
    task::{Context, Poll},
};

use actix_zookeeper::{Watch, WatchEvent, watch::WatchKind};
use futures_util::{FutureExt, Stream, StreamExt, stream::SelectAll};

use crate::output::Event;

pub type Key = (String, WatchKind);

#[derive(Default)]
pub struct Watches {
    set: SelectAll<Keyed>,
    keys: HashSet<Key>,
    fired: VecDeque<Event>,
    /// After `printwatches off`.
    pub is_muted: bool,
}

impl Watches {
    /// Takes the watch out of a reply. It is kept unless one like it is set already, so that an event shows once.
    pub fn kept<T>(&mut self, (reply, watch): (T, Watch)) -> T {
        let key = key_of(&watch);
        if self.keys.contains(&key) {
            self.collect();
        }
        if self.keys.insert(key) {
            self.set.push(Keyed(watch));
        }
        reply
    }

    /// Drops the watches that `is_meant` picks, and says how many they were.
    pub fn remove(&mut self, is_meant: impl Fn(&Key) -> bool) -> usize {
        let before = self.keys.len();
        self.keys.retain(|key| !is_meant(key));
        self.set =
            std::mem::take(&mut self.set).into_iter().filter(|kept| !is_meant(&key_of(&kept.0))).collect();
        before - self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.fired.is_empty()
    }

    /// The next event that has come already.
    pub fn next_ready(&mut self) -> Option<Event> {
        self.collect();
        self.fired.pop_front()
    }

    /// The next event. With no watch set it never comes.
    pub async fn next(&mut self) -> Event {
        loop {
            if let Some(event) = self.fired.pop_front() {
                return event;
            }
            match self.set.next().await {
                Some(item) => self.take(item),
                None => std::future::pending().await,
            }
        }
    }

    fn collect(&mut self) {
        loop {
            let Some(Some(item)) = self.set.next().now_or_never() else { return };
            self.take(item);
        }
    }

    fn take(&mut self, (key, event): (Key, WatchEvent)) {
        let is_last = match event {
            WatchEvent::Node(_) => !matches!(key.1, WatchKind::Persistent | WatchKind::Recursive),
            WatchEvent::Gap(_) => false,
            WatchEvent::Ended(_) => true,
        };
        if is_last {
            self.keys.remove(&key);
        }
        if !self.is_muted {
            self.fired.push_back(Event::of_watch(&key.0, event));
        }
    }
}

fn key_of(watch: &Watch) -> Key {
    (watch.path().to_owned(), watch.kind())
}

struct Keyed(Watch);

impl Stream for Keyed {
    type Item = (Key, WatchEvent);

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx).map(|event| Some((key_of(&self.0), event?)))
    }
}
