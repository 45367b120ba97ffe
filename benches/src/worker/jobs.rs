//! The work itself, written once for every Rust client.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::{try_join, try_join_all};

use super::{Client, Runtime, SESSION_TIMEOUT};
use crate::nodes::Nodes;

static WRITTEN: [u8; 1024] = [b'w'; 1024];

/// A flag that a timer raises: cheaper to look at for each call than the clock.
#[derive(Clone)]
struct Timer(Arc<AtomicBool>);

impl Timer {
    fn start(time: Duration) -> Self {
        let rung = Arc::new(AtomicBool::new(false));
        let timer = Self(rung.clone());
        tokio::spawn(async move {
            tokio::time::sleep(time).await;
            rung.store(true, Ordering::Relaxed);
        });
        timer
    }

    fn running(&self) -> bool {
        !self.0.load(Ordering::Relaxed)
    }
}

async fn run_tasks<T, F>(runtime: Runtime, count: usize, task: impl Fn(usize) -> F) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let tasks: Vec<_> = (0..count).map(|index| runtime.spawn(task(index))).collect();
    try_join_all(tasks).await?.into_iter().collect()
}

/// Reads one node, trying again until that works.
pub async fn call<C: Client>(client: &C, path: &str, size: usize) -> Result<u64> {
    let (paths, start) = ([path.to_owned()], Instant::now());
    loop {
        match client.get(&paths, size).await {
            Ok(()) => return Ok(1),
            Err(error) if start.elapsed() > SESSION_TIMEOUT => return Err(error),
            Err(_) => tokio::time::sleep(Duration::from_millis(1)).await,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Call {
    Get,
    Set,
}

/// Goes round the nodes until the time is up, and returns how many were read or written.
pub async fn repeat<C: Client>(
    call: Call,
    client: C,
    runtime: Runtime,
    nodes: Nodes<'_>,
    outstanding: usize,
    time: Duration,
) -> Result<u64> {
    let (size, batch, value) = match call {
        Call::Get => (nodes.size, C::BATCH.min(outstanding), &[][..]),
        Call::Set => (nodes.size, 1, WRITTEN.get(..nodes.size).context("the value to write is too large")?),
    };
    let (paths, timer) = (Arc::new(nodes.paths()), Timer::start(time));
    let counts = run_tasks(runtime, outstanding / batch, |task| {
        let (client, paths, timer) = (client.clone(), paths.clone(), timer.clone());
        async move {
            let (mut done, mut next) = (0, task * batch);
            while timer.running() {
                match call {
                    Call::Get => client.get(&paths[next..next + batch], size).await?,
                    Call::Set => ensure!(client.set(&paths[next], value).await? == size, "wrong length"),
                }
                done += batch as u64;
                next = (next + outstanding) % paths.len();
            }
            Ok(done)
        }
    });
    Ok(counts.await?.iter().sum())
}

/// Paths are made one at a time, so that the memory which stays in use is the client's.
pub async fn watch<C: Client>(
    client: C,
    runtime: Runtime,
    nodes: Nodes<'_>,
    outstanding: usize,
) -> Result<Vec<Vec<C::Watch>>> {
    let Nodes { parent, count, size } = nodes;
    run_tasks(runtime, outstanding, |task| {
        let (client, parent) = (client.clone(), parent.to_owned());
        async move {
            let nodes = Nodes { parent: &parent, count, size };
            let mut watches = Vec::with_capacity(count.div_ceil(outstanding));
            for index in (task..count).step_by(outstanding) {
                watches.push(client.get_and_watch(&nodes.path(index), size).await?);
            }
            Ok(watches)
        }
    })
    .await
}

/// Each write makes the stand-in server send `burst` events; the next is made once all have been consumed.
pub async fn events<C: Client>(
    client: C,
    runtime: Runtime,
    path: &str,
    burst: u64,
    time: Duration,
) -> Result<u64> {
    let mut events = client.watch_persistently(path).await?;
    let (path, timer) = (path.to_owned(), Timer::start(time));
    let consumer = async move {
        let mut done = 0;
        while timer.running() {
            let consume = async {
                for _ in 0..burst {
                    events.next().await.context("the watch ended")??;
                }
                Ok(())
            };
            try_join(client.set(&path, &[]), consume).await?;
            done += burst;
        }
        Ok(done)
    };
    runtime.spawn(consumer).await?
}
