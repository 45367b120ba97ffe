//! A turn of each recipe with this project's client. `java/Recipes.java` does the same with Curator.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use actix_zookeeper::Client;
use actix_zookeeper::recipes::*;
use anyhow::{Context, Result, ensure};
use futures_util::StreamExt;
use futures_util::future::{try_join, try_join_all};

use super::{Contest, Recipe, queue, runners};
use crate::worker::SESSION_TIMEOUT as PATIENCE;

const LEASES: usize = 2;
const SERVICE: &str = "service";
const INSTANCES: usize = 10;
/// One pick is too quick to time.
const PICKS: usize = 1000;
const SETTINGS: &str = r#"{"limit":100,"retries":3,"timeout":30}"#;

type Settings = BTreeMap<String, u32>;

pub async fn contend(sessions: &[&Client], number: usize, contest: &Contest) -> Result<()> {
    let (zk, other, path) = (sessions[number], sessions[sessions.len() - 1], contest.path.as_str());
    match contest.recipe {
        Recipe::Mutex => {
            let mutex = Mutex::new(zk, path);
            for _ in contest.turns() {
                let _guard = mutex.lock(PATIENCE).await?;
                contest.take_turn(number)?;
            }
        }
        Recipe::ReadWriteLock => {
            let (lock, places) = (ReadWriteLock::new(zk, path), sessions.len());
            for _ in contest.turns() {
                match number {
                    0 => lock.write(PATIENCE).await.map(|_guard| contest.hold(places, places))??,
                    _ => lock.read(PATIENCE).await.map(|_guard| contest.hold(1, places))??,
                }
            }
        }
        Recipe::Semaphore => {
            let semaphore = Semaphore::new(zk, path, LEASES);
            for _ in contest.turns() {
                let _lease = semaphore.acquire(PATIENCE).await?;
                contest.hold(1, LEASES)?;
            }
        }
        Recipe::Election => {
            let election = Election::latch(zk, path);
            for _ in contest.turns() {
                let _term = election.campaign("candidate", PATIENCE).await?;
                contest.take_turn(number)?;
            }
        }
        Recipe::Run => runners::hand_over(sessions, contest).await?,
        Recipe::Partitions => runners::settle(sessions, contest).await?,
        Recipe::Counter => {
            let counter = AtomicLong::new(zk, path);
            for _ in contest.turns() {
                counter.add(1).await?;
            }
        }
        Recipe::Barrier => {
            let (keeper, waiter) = (Barrier::new(zk, path), Barrier::new(other, path));
            for _ in contest.turns() {
                keeper.set().await?;
                let is_up = AtomicBool::new(true);
                let wait = async {
                    waiter.wait(PATIENCE).await?;
                    ensure!(!is_up.load(SeqCst), "the barrier let a waiter through");
                    Ok(())
                };
                let remove = async {
                    // This round trip also lets the waiter set its watch.
                    zk.exists(path).await?.context("the barrier is not up")?;
                    is_up.store(false, SeqCst);
                    Ok(keeper.remove().await?)
                };
                try_join(wait, remove).await?;
            }
        }
        Recipe::DoubleBarrier => {
            for turn in contest.turns() {
                let barrier = |zk: &&Client| DoubleBarrier::new(zk, format!("{path}/{turn}"), sessions.len());
                let barriers: Vec<_> = sessions.iter().map(barrier).collect();
                let members = try_join_all(barriers.iter().map(|barrier| barrier.enter(PATIENCE))).await?;
                try_join_all(members.into_iter().map(|member| member.leave(PATIENCE))).await?;
            }
        }
        Recipe::PersistentNode => {
            for turn in contest.turns() {
                let node = PersistentNode::builder(zk, path, SERVICE).start(PATIENCE).await?;
                ensure!(turn > 0 || other.exists(path).await?.is_some(), "the node is missing");
                node.close().await?;
            }
        }
        Recipe::CacheUpdate => {
            zk.create(path, "").await?;
            let mut events = Cache::tree(other, path).await?.events();
            for turn in contest.turns() {
                let value = turn.to_string();
                zk.set(path, &value).await?;
                loop {
                    if let CacheEvent::Changed { new, .. } = events.next().await.context("the cache ended")? {
                        ensure!(new.data == value, "the cache has a wrong value");
                        break;
                    }
                }
            }
        }
        Recipe::DiscoveryRegister => {
            for turn in contest.turns() {
                let registration = register(zk, path).await?;
                let is_checked = turn > 0 || other.children(format!("{path}/{SERVICE}")).await?.len() == 1;
                ensure!(is_checked, "the instance is missing");
                registration.close().await?;
            }
        }
        Recipe::DiscoveryLookup => {
            let _registrations = try_join_all((0..INSTANCES).map(|_| register(other, path))).await?;
            let discovery = Discovery::new(zk, path);
            for _ in contest.turns() {
                ensure!(
                    discovery.service(SERVICE).await?.instances().len() == INSTANCES,
                    "instances are missing"
                );
            }
        }
        Recipe::DiscoveryPick => {
            let _registrations = try_join_all((0..INSTANCES).map(|_| register(other, path))).await?;
            let service = Discovery::new(zk, path).service(SERVICE).await?;
            for _ in contest.turns() {
                ensure!((0..PICKS).all(|_| black_box(service.pick()).is_some()), "no instance");
            }
        }
        Recipe::LiveGet => {
            zk.create(path, SETTINGS).await?;
            let live = Live::new(zk, path, Settings::new());
            live.loaded(PATIENCE).await?;
            for _ in contest.turns() {
                ensure!((0..PICKS).all(|_| black_box(live.get()).len() == 3), "a wrong value");
            }
        }
        Recipe::CacheGetJson => {
            zk.create(path, SETTINGS).await?;
            let cache = Cache::node(zk, path).await?;
            let is_right =
                |_| matches!(black_box(cache.get_json::<Settings>(path)), Ok(Some(it)) if it.len() == 3);
            for _ in contest.turns() {
                ensure!((0..PICKS).all(is_right), "a wrong value");
            }
        }
        Recipe::Queue => {
            let queue = Queue::new(zk, path);
            // As with Curator, the time starts after the first job.
            for _ in std::iter::once(0).chain(std::iter::once_with(|| contest.turns()).flatten()) {
                let job = queue.take(PATIENCE).await?;
                ensure!(job.data() == queue::JOB, "a wrong job");
                job.ack().await?;
            }
        }
    }
    Ok(())
}

async fn register(zk: &Client, path: &str) -> actix_zookeeper::Result<Registration> {
    Discovery::new(zk, path).register(ServiceInstance::new(SERVICE, "127.0.0.1", 80), PATIENCE).await
}
