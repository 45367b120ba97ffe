//! Feeds a live value from a cache.

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::{LiveView, values::Values};
use crate::{
    Client, Error, ErrorKind, Result,
    recipes::{
        Cache, CacheState,
        error::{check_path, closed},
        retry::{failure_backoff, is_permanent, patient},
        snapshot::view_state,
    },
};

/// How many of the cache's events are answered with one update.
const EVENTS_AT_ONCE: usize = 1024;

/// Reads a cache. Returns the value if it has changed, and the errors.
type Parser<T> = Box<dyn FnMut(&Cache) -> (Option<Arc<T>>, Vec<Error>) + Send>;

pub(super) struct Source<T> {
    zk: Client,
    path: String,
    depth: usize,
    value: ArcSwap<T>,
    views: watch::Sender<LiveView<T>>,
    /// The cache once its nodes are in the value, or why it could not be loaded.
    cache: watch::Sender<Option<Result<Cache>>>,
    /// Held while a view is published, so that the value never goes back.
    parser: Mutex<Parser<T>>,
}

impl<T> Source<T> {
    pub fn client(&self) -> &Client {
        &self.zk
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn value(&self) -> Arc<T> {
        self.value.load_full()
    }

    pub fn views(&self) -> watch::Receiver<LiveView<T>> {
        self.views.subscribe()
    }

    pub fn state(&self) -> CacheState {
        let published = self.views.borrow().state.clone();
        match (published, &*self.cache.borrow()) {
            // The cache knows of a lost link before its event is handled.
            (CacheState::Current, Some(Ok(cache))) if !cache.is_current() => CacheState::Stale,
            (state, _) => state,
        }
    }

    /// Waits until the first load has succeeded or failed.
    pub async fn cache(&self) -> Result<Cache> {
        let mut cache = self.cache.subscribe();
        let cache = cache.wait_for(Option::is_some).await;
        cache.ok().and_then(|cache| cache.clone()).unwrap_or_else(|| Err(closed()))
    }

    pub async fn sync(&self) -> Result<()> {
        let cache = self.cache().await?;
        cache.sync().await?;
        self.update(&cache);
        Ok(())
    }

    fn update(&self, cache: &Cache) {
        let mut parse = self.parser.lock();
        // The state comes first, so that a value from before a reload is never called current.
        let state = view_state(cache);
        if let CacheState::Stopped(_) = state {
            // Its successor may have published something newer.
            return;
        }
        let (value, errors) = parse(cache);
        self.publish(value, errors, state);
    }

    fn fail(&self, error: Error, state: CacheState) {
        let _turn = self.parser.lock();
        self.publish(None, vec![error.clone()], state);
        self.cache.send_replace(Some(Err(error)));
    }

    fn publish(&self, value: Option<Arc<T>>, errors: Vec<Error>, state: CacheState) {
        self.views.send_if_modified(|view| {
            let differs = value.is_some() || view.errors != errors || view.state != state;
            if let Some(value) = value {
                self.value.store(value.clone());
                view.value = value;
            }
            (view.errors, view.state) = (errors, state);
            differs
        });
    }
}

impl<T: Send + Sync + 'static> Source<T> {
    /// `assemble` makes the value from the nodes at `depth` below `path`.
    pub fn new<V: DeserializeOwned + Send + Sync + 'static>(
        zk: Client,
        path: String,
        depth: usize,
        assemble: impl Fn(&Values<V>) -> Arc<T> + Send + 'static,
    ) -> Arc<Self> {
        let mut values = Values::new();
        let value = assemble(&values);
        let parser: Parser<T> = Box::new(move |cache| {
            let (has_changed, errors) = values.update(cache, depth);
            (has_changed.then(|| assemble(&values)), errors)
        });
        let views =
            watch::Sender::new(LiveView { value: value.clone(), errors: vec![], state: CacheState::Stale });
        let (value, cache, parser) = (ArcSwap::new(value), watch::Sender::new(None), Mutex::new(parser));
        Arc::new(Self { zk, path, depth, value, views, cache, parser })
    }

    /// Follows the server until no later attempt could succeed.
    pub fn follow(self: &Arc<Self>) -> impl Future<Output = ()> + use<T> {
        let mut stop = StopOnDrop { source: self.clone(), cause: closed() };
        async move {
            let (source, mut backoff) = (stop.source.clone(), failure_backoff());
            loop {
                let error = match source.load().await {
                    Ok(cache) => source.follow_cache(cache).await,
                    Err(error) => error,
                };
                if !source.zk.status().is_final && !source.views.borrow().errors.contains(&error) {
                    tracing::warn!(%error, "a live value is not following its node");
                }
                if is_permanent(&source.zk, &error) {
                    return stop.because(error);
                }
                source.fail(error, CacheState::Stale);
                tokio::time::sleep(backoff.next_pause()).await;
            }
        }
    }

    async fn load(&self) -> Result<Cache> {
        check_path("load live value", &self.path)?;
        loop {
            self.zk.connected().await?;
            match Cache::with_depth(&patient(&self.zk), &self.path, self.depth).await {
                Err(error) if error.kind() == ErrorKind::TimedOut => {}
                result => return result,
            }
        }
    }

    /// Returns why the cache has stopped.
    async fn follow_cache(&self, cache: Cache) -> Error {
        let mut events = cache.wake_ups().ready_chunks(EVENTS_AT_ONCE);
        self.update(&cache);
        self.cache.send_replace(Some(Ok(cache.clone())));
        while events.next().await.is_some() {
            self.update(&cache);
        }
        cache.current().err().unwrap_or_else(closed)
    }
}

/// Publishes a last state even if the follower's task is stopped with the client.
struct StopOnDrop<T> {
    source: Arc<Source<T>>,
    cause: Error,
}

impl<T> StopOnDrop<T> {
    fn because(&mut self, cause: Error) {
        self.cause = cause;
    }
}

impl<T> Drop for StopOnDrop<T> {
    fn drop(&mut self) {
        self.source.fail(self.cause.clone(), CacheState::Stopped(self.cause.clone()));
    }
}
