//! The rows for recipes: several sessions of one process use the same recipe over and over.

pub mod ours;
pub mod queue;
mod runners;

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::nodes::SMALL;
use crate::stage::Site;
use crate::trials::{Sample, Trial};
use crate::worker::jobs::{Done, run_tasks};
use crate::worker::{Client, Runtime, Target, word};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Recipe {
    Mutex,
    ReadWriteLock,
    Semaphore,
    Election,
    Run,
    Partitions,
    Counter,
    Barrier,
    DoubleBarrier,
    PersistentNode,
    CacheUpdate,
    DiscoveryRegister,
    DiscoveryLookup,
    DiscoveryPick,
    LiveGet,
    CacheGetJson,
    Queue,
}

impl Recipe {
    /// Whether each session has a loop of its own. Otherwise one loop directs them all.
    fn is_contended(self) -> bool {
        self == Self::Queue
            || matches!(
                self,
                Self::Mutex | Self::ReadWriteLock | Self::Semaphore | Self::Election | Self::Counter
            )
    }
}

/// Turns a second among this many sessions.
pub fn turns(trial: &mut Trial, recipe: Recipe, sessions: usize) -> Result<Sample> {
    static TRIALS: AtomicUsize = AtomicUsize::new(0);
    let path = format!("/recipe-{}", TRIALS.fetch_add(1, SeqCst));
    let (count, sample) = turns_at(trial, recipe, sessions, &path)?;
    if recipe == Recipe::Counter {
        ensure!(trial.stage.read(&path)? == count.to_be_bytes(), "the counter is not at {count}");
    }
    Ok(sample)
}

/// The time of a `Live::get` over that of a `Cache::get_json`.
pub fn live_get(trial: &mut Trial) -> Result<Sample> {
    let (live, cache) = (turns(trial, Recipe::LiveGet, 1)?, turns(trial, Recipe::CacheGetJson, 1)?);
    Ok(Sample::new(cache.figure / live.figure))
}

/// Also returns how many turns there were.
fn turns_at(trial: &mut Trial, recipe: Recipe, sessions: usize, path: &str) -> Result<(u64, Sample)> {
    let endpoint = trial.stage.holding(Site::Plain, SMALL)?;
    trial.run(&trial.variant.connecting(&["sessions", &trial.servers(&endpoint)?, &sessions.to_string()]))?;
    trial.open(&endpoint)?;
    let work = trial.run(&format!("recipe\t{}\t{path}\t{}", word(recipe), trial.time.as_millis()))?;
    let (count, sample) = (work.count, trial.self_timed(work)?);
    trial.close()?;
    Ok((count, sample))
}

/// What the sessions share, to check, count and time their turns.
pub struct Contest {
    pub recipe: Recipe,
    pub path: String,
    time: Duration,
    sessions: usize,
    start: OnceLock<Instant>,
    /// When each turn began and ended.
    turns: Mutex<Vec<(Instant, Instant)>>,
    taken: AtomicUsize,
    last_holder: AtomicUsize,
    repeats: AtomicU64,
}

impl Contest {
    /// Yields until the time is up. A turn lasts from one item to the next.
    pub fn turns(&self) -> impl Iterator<Item = u64> {
        let (end, mut began) = (*self.start.get_or_init(Instant::now) + self.time, None);
        (0..).take_while(move |_| {
            let now = Instant::now();
            let ended = began.replace(now).map(|began| (began, now));
            self.turns.lock().expect("nothing panics under this lock").extend(ended);
            now < end
        })
    }

    /// The work under a lock that has `places`, of which the holder takes `share`.
    pub fn hold(&self, share: usize, places: usize) -> Result<()> {
        ensure!(self.taken.fetch_add(share, SeqCst) + share <= places, "too many holders at once");
        self.taken.fetch_sub(share, SeqCst);
        Ok(())
    }

    /// The work under an exclusive lock. Among several sessions it counts only if another had the turn before.
    pub fn take_turn(&self, session: usize) -> Result<()> {
        let is_repeat = self.last_holder.swap(session, SeqCst) == session && self.sessions > 1;
        self.repeats.fetch_add(is_repeat.into(), SeqCst);
        self.hold(1, 1)
    }
}

pub async fn open<C: Client>(target: &Target<'_>, count: usize) -> Result<Vec<C>> {
    futures_util::future::try_join_all((0..count).map(|_| C::connect(target))).await
}

pub async fn contend<C: Client>(
    sessions: &[C],
    runtime: Runtime,
    recipe: Recipe,
    path: &str,
    time: Duration,
) -> Result<Done> {
    let contest = Arc::new(Contest {
        recipe,
        path: path.to_owned(),
        time,
        sessions: sessions.len(),
        start: OnceLock::new(),
        turns: Mutex::default(),
        taken: AtomicUsize::new(0),
        last_holder: AtomicUsize::new(usize::MAX),
        repeats: AtomicU64::new(0),
    });
    run_tasks(runtime, if recipe.is_contended() { sessions.len() } else { 1 }, |number| {
        let (sessions, contest) = (sessions.to_vec(), contest.clone());
        async move { C::contend(&sessions, number, &contest).await }
    })
    .await?;
    let turns = contest.turns.lock().expect("nothing panics under this lock");
    let span = contest.start.get().zip(turns.last()).map(|(start, (_, end))| *end - *start);
    Ok(Done {
        count: turns.len() as u64 - contest.repeats.load(SeqCst),
        latencies: turns.iter().map(|(began, ended)| *ended - *began).collect(),
        span: span.unwrap_or_default(),
        kept: Vec::new(),
    })
}
