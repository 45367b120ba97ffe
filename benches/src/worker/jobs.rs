//! The work itself, written once for every Rust client.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::{try_join, try_join_all};
use tokio::task::unconstrained;

use super::{Call, Client, Kept, Runtime, SESSION_TIMEOUT};
use crate::nodes::{Nodes, WRITTEN};

static ZEROS: [u8; 1_000_000] = [0; 1_000_000];

/// With more callers than this, only one call in [`SAMPLING`] is timed, so that the clock costs next to nothing.
const ALL_TIMED: usize = 16;
const SAMPLING: usize = 7;

/// What a job did.
#[derive(Default)]
pub struct Done {
    pub count: u64,
    pub latencies: Vec<Duration>,
    /// From the start of the first call or turn to the end of the last.
    pub span: Duration,
    pub kept: Kept,
}

impl Done {
    pub fn p99(&mut self) -> Result<Duration> {
        self.latencies.sort_unstable();
        self.latencies.get(self.latencies.len() * 99 / 100).copied().context("no call was timed")
    }
}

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

pub async fn run_tasks<T, F>(runtime: Runtime, count: usize, task: impl Fn(usize) -> F) -> Result<Vec<T>>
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

/// Goes round the nodes until the time is up, or once if the time is zero. Every caller makes a call.
pub async fn repeat<C: Client>(
    call: Call,
    client: C,
    runtime: Runtime,
    nodes: Nodes<'_>,
    outstanding: usize,
    time: Duration,
) -> Result<Done> {
    let (size, batch) = (nodes.size, if call == Call::Get { C::BATCH.min(outstanding) } else { 1 });
    let value = ZEROS.get(..size).context("the value is too large")?;
    let paths = Arc::new(nodes.paths());
    // A mix writes other nodes than it reads, whose values it could then not check.
    let written = if call.is_mix() { Arc::new(WRITTEN.paths()) } else { paths.clone() };
    let (timer, is_once, start) = (Timer::start(time), time.is_zero(), Instant::now());
    if call == Call::Get && is_once && outstanding == nodes.count {
        // Reads that are made at once come from one task. Under tokio's budget it would poll all the ready ones
        // for each 128 that it may complete.
        let count = nodes.count as u64;
        let reads =
            async move { try_join_all(paths.chunks(batch).map(|paths| client.get(paths, size))).await };
        runtime.spawn(unconstrained(reads)).await??;
        return Ok(Done { count, latencies: vec![start.elapsed()], span: start.elapsed(), kept: Vec::new() });
    }
    let tasks = run_tasks(runtime, outstanding / batch, |task| {
        let (client, paths, written, timer) = (client.clone(), paths.clone(), written.clone(), timer.clone());
        async move {
            let (mut done, mut next) = (Done::default(), task * batch % paths.len());
            let mut seed = (task as u32).wrapping_mul(2_654_435_761);
            for turn in task.. {
                let start = (outstanding <= ALL_TIMED || turn.is_multiple_of(SAMPLING)).then(Instant::now);
                match call.draw(&mut seed) {
                    Call::Get => client.get(&paths[next..next + batch], size).await?,
                    Call::Set => ensure!(client.set(&written[next], value).await? == size, "wrong length"),
                    Call::GetWatch => {
                        done.kept.push(Box::new(client.get_and_watch(&paths[next], size).await?))
                    }
                    call => {
                        let found = client.operate(call, &paths[next], value, &mut done.kept).await?;
                        ensure!(found == call.expected(size), "wrong reply for {}: {found}", paths[next]);
                    }
                }
                done.latencies.extend(start.map(|start| start.elapsed()));
                done.count += batch as u64;
                next += outstanding;
                let goes_on = if is_once { next < paths.len() } else { timer.running() };
                if !goes_on {
                    break;
                }
                next %= paths.len();
            }
            Ok(done)
        }
    });
    let parts = tasks.await?;
    let mut all = Done { span: start.elapsed(), ..Done::default() };
    for done in parts {
        all.count += done.count;
        all.latencies.extend(done.latencies);
        all.kept.extend(done.kept);
    }
    Ok(all)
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
