//! Seeded random schedules of one session. `SIMULATION_SEEDS=FIRST..END` picks others than the usual ones.

mod calls;
mod history;
mod oracle;
mod watches;

use std::{cell::Cell, fmt::Arguments, ops::Range, panic::catch_unwind, time::Duration};

use actix_zookeeper_testkit::{
    Version,
    model::{Machine, Settings},
};
use fastrand::choice;

use self::{
    calls::{Ask, Request},
    history::PATHS,
    oracle::Oracle,
};
use super::world::World;
use crate::{Config, config::OnExpiry};

const USUAL_SEEDS: Range<u64> = 0..2000;
const STEPS: usize = 200;
const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const OLD: Version = Version::new(3, 4, 13);

thread_local! {
    static IS_TRACED: Cell<bool> = const { Cell::new(false) };
}

fn trace(line: Arguments) {
    if IS_TRACED.get() {
        println!("{line}");
    }
}

fn one_in(count: u32) -> bool {
    fastrand::u32(..count) == 0
}

fn random_config() -> Config {
    let mut config = Config { session_timeout: SESSION_TIMEOUT, connect_timeout: None, ..Config::default() };
    config.merge_reads = !one_in(8);
    if one_in(10) {
        config.on_expiry = OnExpiry::Stop;
    }
    let limits = &mut config.limits;
    for (limit, tight) in [
        (&mut limits.calls_in_flight, 1..6),
        (&mut limits.calls_waiting, 1..10),
        (&mut limits.bytes_waiting, 100..600),
        (&mut limits.reply_size, 120..240),
        (&mut limits.watch_buffer, 1..3),
    ] {
        if one_in(8) {
            *limit = fastrand::usize(tight);
        }
    }
    config
}

/// Some of `all`, with repeats. A schedule with few kinds of calls on few paths reaches states that an even mixture misses.
fn some_of<T: Copy>(all: &[T], counts: Range<usize>) -> Vec<T> {
    (0..fastrand::usize(counts)).map(|_| *choice(all).unwrap()).collect()
}

struct Schedule {
    world: World,
    oracle: Oracle,
    asks: Vec<Ask>,
    paths: Vec<&'static str>,
    /// The release of the server at each port.
    releases: Vec<Version>,
    /// Of ten bursts so many are batched, and of ten chances for a fault so many are taken.
    batching: u32,
    harshness: u32,
}

impl Schedule {
    fn new() -> Self {
        use Ask::*;
        let plain = [Get, Get, Get, List, List, Exists, Create, Create, Set, Set, Delete, QuorumSync];
        let watching = [WatchData, WatchExists, WatchChildren, WatchPersistent, WatchRecursive];
        let mut asks = [some_of(&plain, 2..9), some_of(&watching, 0..7)].concat();
        asks.extend(one_in(8).then_some(RemoveWatches));
        let mut releases = [(); 3].map(|()| Version::new(3, 8, 0)).to_vec();
        let newer = fastrand::u32(..3);
        releases.iter_mut().filter(|_| fastrand::u32(..2) < newer).for_each(|it| *it = Version::new(3, 9, 3));
        let mut oracle = Oracle::default();
        if one_in(6) {
            (releases[1], oracle.has_old_server) = (OLD, true);
        }
        let (config, members) = (random_config(), if one_in(4) { 3 } else { 1 });
        trace(format_args!("{members} members, {releases:?}, {config:?}"));
        // No member gives up its leader, since the client would redial without a pause for as long as that lasts.
        let mut world = World::with(config, Settings::default().members(members).sync_limit(1000));
        world.actors.session.want_heartbeat(one_in(4));
        let (batching, harshness) = (choice([0, 0, 5, 10]).unwrap(), fastrand::u32(..8));
        Self { world, oracle, asks, paths: some_of(&PATHS, 2..8), releases, batching, harshness }
    }

    fn step(&mut self, number: usize) {
        let (world, bytes) = (&mut self.world, if one_in(4) { fastrand::usize(1..120) } else { usize::MAX });
        let (requests, changes) = (world.model.requests().len(), world.model.history().len());
        match fastrand::u32(..100) {
            0..8 => self.burst(number),
            8..26 => _ = world.actors.run_session(fastrand::usize(1..12)),
            26..40 => _ = world.actors.run_registry(),
            40..54 => _ = world.upload(bytes),
            54..68 => _ = world.download(bytes),
            68..74 => self.accept(),
            74..85 => self.write_as_another_client(number),
            85 => self.oracle.drop_future(),
            86..90 => _ = self.oracle.drop_watch(),
            90..93 => self.settle(),
            _ if fastrand::u32(..10) < self.harshness => self.strike(),
            _ => {}
        }
        let model = &self.world.model;
        model.requests()[requests..].iter().for_each(|request| trace(format_args!("    {request:?}")));
        for change in &model.history()[changes..] {
            trace(format_args!("    zxid {}: {:?} {}", change.zxid, change.kind, change.path));
        }
        self.world.actors.drive();
        self.oracle.collect(&self.world);
        self.check_heartbeat();
    }

    fn burst(&mut self, burst: usize) {
        let (is_batched, is_mixed) = (fastrand::u32(..10) < self.batching, self.batching == 5 && one_in(3));
        for _ in 0..fastrand::usize(1..if one_in(8) { 30 } else { 6 }) {
            let (ask, path) = (*choice(&self.asks).unwrap(), *choice(&self.paths).unwrap());
            let ask = if (ask, path) == (Ask::Delete, PATHS[0]) { Ask::Set } else { ask };
            let timeout = Duration::from_millis(if one_in(8) { fastrand::u64(1..300) } else { 20_000 });
            let is_batched = is_batched ^ (is_mixed && one_in(2));
            self.oracle.call(&mut self.world, Request { ask, path, is_batched, timeout, burst });
        }
    }

    fn write_as_another_client(&mut self, number: usize) {
        let (model, data) = (&mut self.world.model, format!("step {number}"));
        let path = *choice(if one_in(2) { &self.paths[..] } else { &PATHS }).unwrap();
        let _ = match model.tree().node(path) {
            None => model.create(path, data),
            Some(_) if path != PATHS[0] && one_in(2) => model.delete(path),
            Some(_) => model.set(path, data),
        };
    }

    fn accept(&mut self) {
        if self.world.actors.is_dialing() {
            self.accept_at(fastrand::u16(..3));
        }
    }

    fn accept_at(&mut self, port: u16) {
        let (member, release) = (self.world.member_at(port), self.releases[usize::from(port)]);
        self.world.model.set_release(member, release);
        if self.world.accept(port) {
            trace(format_args!("connects to member {member}, as {release}"));
        }
    }

    /// Lets all happen that can without time passing or a new link.
    fn settle(&mut self) {
        self.accept();
        self.world.reachable = false;
        self.world.settle();
    }

    fn strike(&mut self) {
        let (world, fault) = (&mut self.world, fastrand::u32(..16));
        let (now, leader) = (world.actors.now, Machine::Member(world.model.members() - 1));
        trace(format_args!("fault {fault}"));
        self.oracle.has_faults = true;
        match fault {
            0..5 => world.cut(),
            5 => {
                let sessions = Vec::from_iter(world.model.tree().sessions().keys().copied());
                sessions.into_iter().for_each(|session| _ = world.model.expire_session(session));
            }
            6 | 7 => world.actors.session.move_on(None, now),
            8 => world.actors.session.recover("a panic".into(), now),
            9 => world.model.stall(leader, Machine::Member(0)),
            10 => world.model.heal(),
            // The client's link stalls while time passes.
            _ => {
                let time = Duration::from_millis(fastrand::u64(..if one_in(3) { 10_000 } else { 300 }));
                trace(format_args!("{time:?} pass"));
                world.pass_with(time, |world| _ = world.actors.run());
                self.oracle.collect(world);
                self.oracle.check_deadlines(world);
            }
        }
    }

    /// The leader must not be able to expire the session before the deadline that the session has proven.
    fn check_heartbeat(&self) {
        let World { actors, model, .. } = &self.world;
        if let Some((_, deadline)) = actors.session.proof()
            && let Some(expiry) =
                actors.session.save().ok().and_then(|saved| model.session_expiry(saved.session_id()))
        {
            let (promised, left) = (deadline.saturating_duration_since(actors.now), expiry - model.now());
            assert!(promised <= left, "the session is promised for {promised:?}, and can expire in {left:?}");
        }
    }

    fn finish(mut self) {
        trace(format_args!("the faults have stopped"));
        let world = &mut self.world;
        world.model.heal();
        world.model.set_release(world.member_at(2), self.releases[2]);
        world.reachable = true;
        // A close sends the calls that were made before it.
        let early_close = one_in(6).then(|| world.actors.close());
        world.pass(SESSION_TIMEOUT / 3);
        self.oracle.collect(world);
        self.oracle.check_history(world);

        while self.oracle.drop_watch() {}
        world.settle();
        assert_eq!(world.actors.registry.watch_count(), 0);
        let status = world.actors.status.borrow().clone();
        // A 3.4 server cannot remove a watch.
        if status.server.is_some_and(|server| self.releases[usize::from(server.address.port())] != OLD) {
            let kept = Vec::from_iter(world.model.connections().into_iter().flat_map(|open| open.watches));
            assert_eq!(kept, [], "the server keeps these dropped watches");
        }
        let mut closed = early_close.unwrap_or_else(|| world.actors.close());
        world.settle();
        let closed = closed.try_recv().expect("the close has not ended");
        assert!(closed.is_ok() || status.is_final, "{closed:?}");
        let is_open = status.session_id.is_some_and(|id| world.model.tree().sessions().contains_key(&id));
        assert!(closed.is_err() || !is_open, "the session outlives its close");
    }
}

fn run(seed: u64) {
    fastrand::seed(seed);
    let mut schedule = Schedule::new();
    (0..STEPS).for_each(|number| schedule.step(number));
    schedule.finish();
}

#[test]
fn random_schedules_keep_every_promise() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(USUAL_SEEDS, |range| {
        let (first, end) = range.split_once("..").expect("SIMULATION_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let has_failed =
        |seed: &u64| catch_unwind(|| run(*seed)).inspect_err(|_| println!("in seed {seed}")).is_err();
    let failures = Vec::from_iter(seeds.filter(has_failed).take(10));
    if let Some(&seed) = failures.first() {
        IS_TRACED.set(true);
        has_failed(&seed);
        panic!("the seeds {failures:?} fail; replay the first with SIMULATION_SEEDS={seed}..{}", seed + 1);
    }
}
