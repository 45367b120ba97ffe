//! Shares a mirror between its readers, on any thread, and the task that changes it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use parking_lot::{RwLock, RwLockReadGuard};

use super::mirror::Mirror;
use crate::{
    Result,
    recipes::error::closed,
    telemetry::{Level, Tally},
};

#[derive(Clone)]
pub(super) struct Store {
    mirror: Arc<RwLock<Mirror>>,
    long_reads: Arc<AtomicUsize>,
    /// Held until a change is applied, even if its future was dropped, so that changes keep their order.
    turn: Arc<tokio::sync::Mutex<()>>,
    nodes: Arc<Tally>,
}

impl Store {
    pub fn new(mirror: Mirror, nodes: Tally) -> Self {
        Self {
            mirror: Arc::new(RwLock::new(mirror)),
            long_reads: Arc::default(),
            turn: Arc::default(),
            nodes: nodes.into(),
        }
    }

    /// For reads that may be long. They queue behind a change that waits, so they cannot keep it out.
    pub fn read_long<T>(&self, read: impl FnOnce(&Mirror) -> T) -> T {
        let mirror = self.mirror.read();
        self.long_reads.fetch_add(1, Ordering::SeqCst);
        let result = read(&mirror);
        self.long_reads.fetch_sub(1, Ordering::SeqCst);
        result
    }

    /// For short reads. They pass a change that is waiting for a long read, and queue behind any other.
    pub fn read(&self) -> RwLockReadGuard<'_, Mirror> {
        if self.long_reads.load(Ordering::SeqCst) > 0 {
            self.mirror.read_recursive()
        } else {
            self.mirror.read()
        }
    }

    /// Applies `change`. If readers are in the way, another thread waits for them, since other tasks share this one.
    pub async fn change<T: Send + 'static>(
        &self,
        change: impl FnOnce(&mut Mirror) -> T + Send + 'static,
    ) -> Result<T> {
        let nodes = self.nodes.clone();
        let change = move |mirror: &mut Mirror| {
            let result = change(mirror);
            nodes.set(Level::CachedNodes, mirror.len());
            result
        };
        let turn = self.turn.clone().lock_owned().await;
        if let Some(mut mirror) = self.mirror.try_write() {
            return Ok(change(&mut mirror));
        }
        let mirror = self.mirror.clone();
        let apply = move || {
            let _turn = turn;
            change(&mut mirror.write())
        };
        tokio::task::spawn_blocking(apply).await.map_err(|error| closed().with_source(error))
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::recipes::cache::{events::Subscribers, extent::Extent};

    #[tokio::test]
    async fn a_long_read_holds_up_neither_the_thread_nor_short_reads() {
        let tally = || Tally::new(&Default::default());
        let mirror = Mirror::new(Extent { path: "/".into(), depth: 0 }, Subscribers::new(1, tally()));
        let store = Store::new(mirror, tally());
        let mut change = std::pin::pin!(store.change(|mirror| mirror.len()));
        store.read_long(|_| {
            assert!(change.as_mut().now_or_never().is_none());
            // The lock counts as exclusive as soon as a writer waits for it.
            while !store.mirror.is_locked_exclusive() {
                std::thread::yield_now();
            }
            assert_eq!(store.read().len(), 0);
        });
        assert_eq!(change.await, Ok(0));
    }
}
