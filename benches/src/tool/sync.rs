//! `zkctl sync-tree`, between two subtrees of one server.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use actix_zookeeper::Client;
use anyhow::{Result, anyhow, ensure};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt, TryFutureExt};
use tokio::runtime::Builder;
use tokio::time::{interval, sleep};

use super::program::run_program;
use super::{GROUP, HUGE, TREE, export_of, measured, prepare};
use crate::nodes::{Nodes, SMALL};
use crate::stage::Site;
use crate::trials::{Sample, Trial};

const COPY: &str = "/copy";
const WRITES_A_SECOND: usize = 5000;
const WRITING_STEP: Duration = Duration::from_millis(2);
/// For this long the lag is measured, once the follower has caught up.
const MEASURING: Duration = Duration::from_secs(20);
/// These probes wait for the first sync, and for the writes that came during it.
const CATCHING_UP_PROBES: usize = 4;
const POLLING: Duration = Duration::from_millis(5);

pub fn first(trial: &mut Trial) -> Result<Sample> {
    with_source(trial, TREE, || timed_sync(trial, "100000 created"))
}

pub fn unchanged(trial: &mut Trial) -> Result<Sample> {
    with_source(trial, TREE, || {
        prepare(trial, &["import", COPY], &export_of(TREE)?)?;
        timed_sync(trial, "100000 unchanged")
    })
}

pub fn follow_lag(trial: &mut Trial) -> Result<Sample> {
    with_source(trial, TREE, || Ok(Sample::new(follow(trial, TREE)?.0.as_secs_f64() * 1000.0)))
}

pub fn follow_memory(trial: &mut Trial) -> Result<Sample> {
    with_source(trial, HUGE, || Ok(Sample::new(follow(trial, HUGE)?.1)))
}

/// Runs `measure` while the source exists, and checks that it leaves a copy.
fn with_source(trial: &Trial, source: Nodes, measure: impl FnOnce() -> Result<Sample>) -> Result<Sample> {
    prepare(trial, &["import", source.parent], &export_of(source)?)?;
    let sample = measure()?;
    prepare(trial, &["diff", "--no-acls", source.parent, COPY], "")?;
    [source.parent, COPY].iter().try_for_each(|path| prepare(trial, &["deleteall", path], "").map(drop))?;
    Ok(sample)
}

fn timed_sync(trial: &Trial, expected: &str) -> Result<Sample> {
    let finished = measured(trial, &["sync-tree", TREE.parent, COPY], "")?;
    ensure!(finished.output.contains(expected), "the counts are wrong: {}", finished.output);
    Ok(Sample::new(finished.milliseconds))
}

/// Follows a source that is written from before the first sync. Returns the worst lag and the tool's peak memory.
fn follow(trial: &Trial, source: Nodes) -> Result<(Duration, f64)> {
    let (servers, zkctl) = (trial.stage.holding(Site::Plain, SMALL)?.servers, trial.stage.zkctl()?);
    let arguments = ["sync-tree", source.parent, COPY, "--prune", "--follow", "--until-equal"];
    thread::scope(|scope| {
        // It ends by itself once the writes stop.
        let follower = scope.spawn(|| run_program(zkctl, &servers, &arguments, ""));
        let lag = Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (writer, prober) =
                (Client::connect(servers.parse()?).await?, Client::connect(servers.parse()?).await?);
            let is_done = Cell::new(false);
            let probes = worst_lag(&prober, source, || follower.is_finished()).inspect(|_| is_done.set(true));
            let (lag, ()) = tokio::try_join!(probes, write(&writer, source, &is_done))?;
            anyhow::Ok(lag)
        });
        let finished = follower.join().map_err(|_| anyhow!("the follower's thread has panicked"))??;
        Ok((lag?, finished.megabytes))
    })
}

/// Creates one node after another, and waits until each is in the copy.
async fn worst_lag(zk: &Client, source: Nodes<'_>, has_ended: impl Fn() -> bool) -> Result<Duration> {
    let mut probes = 0;
    let mut probe = async || {
        probes += 1;
        let start = Instant::now();
        zk.create(format!("{}/probe-{probes}", source.parent), "").await?;
        while zk.exists(format!("{COPY}/probe-{probes}")).await?.is_none() {
            ensure!(!has_ended(), "the follower has ended");
            sleep(POLLING).await;
        }
        Ok(start.elapsed())
    };
    for _ in 0..CATCHING_UP_PROBES {
        probe().await?;
    }
    let (start, mut worst) = (Instant::now(), Duration::ZERO);
    while start.elapsed() < MEASURING {
        worst = worst.max(probe().await?);
    }
    Ok(worst)
}

/// Writes at a fixed rate, each write in a request of its own. Of ten, eight set nodes all over the tree, one creates a
/// node, and one deletes the node that was created a second before.
async fn write(zk: &Client, source: Nodes<'_>, is_done: &Cell<bool>) -> Result<()> {
    let (start, mut steps) = (Instant::now(), interval(WRITING_STEP));
    let (mut sent, mut replies) = (0, FuturesUnordered::new());
    let groups = source.count / GROUP - 1;
    let new_node = |turn: usize| format!("{}/{:06}/new-{turn}", source.parent, turn / 10 % groups);
    while !is_done.get() {
        steps.tick().await;
        let due = (start.elapsed().as_secs_f64() * WRITES_A_SECOND as f64) as usize;
        for turn in sent..due {
            let value = format!("{turn:.<size$}", size = source.size);
            let old_node =
                format!("{}/{:06}/{:06}", source.parent, turn % groups, 1 + turn / groups % (GROUP - 1));
            replies.push(match turn % 10 {
                0 => zk.create(new_node(turn), value).map_ok(drop).boxed(),
                1 if turn > WRITES_A_SECOND => zk.delete(new_node(turn - 1 - WRITES_A_SECOND)).boxed(),
                _ => zk.set(old_node, value).map_ok(drop).boxed(),
            });
        }
        sent = due;
        while let Some(Some(reply)) = replies.next().now_or_never() {
            reply?;
        }
    }
    ensure!(replies.len() < WRITES_A_SECOND, "the server has not kept up with the writes");
    while let Some(reply) = replies.next().await {
        reply?;
    }
    Ok(())
}
