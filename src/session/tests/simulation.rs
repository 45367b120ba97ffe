//! Seeded random schedules. `SIMULATION_SEEDS=FROM..TO` picks others than the usual ones.

use std::{ops::Range, panic::catch_unwind, time::Duration};

use fastrand::Rng;

use super::{
    model::PATHS,
    oracle::{Ask, Oracle},
    world::World,
};
use crate::{Config, config::OnExpiry};

const USUAL_SEEDS: Range<u64> = 0..2000;
const STEPS: usize = 400;
const SESSION_TIMEOUT: Duration = Duration::from_secs(6);

fn random_config(random: &mut Rng) -> Config {
    let mut config = Config { session_timeout: SESSION_TIMEOUT, connect_timeout: None, ..Config::default() };
    config.merge_reads = random.u8(..4) > 0;
    if random.u8(..10) == 0 {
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
        if random.u8(..5) == 0 {
            *limit = random.usize(tight);
        }
    }
    config
}

fn burst(world: &mut World, oracle: &mut Oracle, random: &mut Rng, number: usize) {
    for _ in 0..random.usize(1..8) {
        let ask = [Ask::Get, Ask::Get, Ask::Get, Ask::Set, Ask::Set, Ask::WatchOnce, Ask::WatchAlways]
            [random.usize(..7)];
        let path = if ask != Ask::Set && random.u8(..12) == 0 {
            "/missing"
        } else {
            PATHS[random.usize(..PATHS.len())]
        };
        let timeout = Duration::from_millis(if random.u8(..6) == 0 { random.u64(..300) } else { 20_000 });
        oracle.call(world, ask, path, number, timeout);
    }
}

fn run(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let (mut world, mut oracle) = (World::new(random_config(random)), Oracle::default());
    world.old_servers = random.u8(..5) == 0;
    let harshness = random.u32(0..8);
    for step in 0..STEPS {
        let bytes = if random.u8(..4) == 0 { random.usize(1..120) } else { usize::MAX };
        match random.u32(..100) {
            0..6 => burst(&mut world, &mut oracle, random, step),
            6..24 => _ = world.run_session(random.usize(1..12)),
            24..38 => _ = world.run_registry(),
            38..52 => _ = world.upload(bytes),
            52..66 => (0..random.usize(1..10)).for_each(|_| _ = world.server.serve(world.now)),
            66..80 => _ = world.download(bytes),
            80..86 => _ = world.accept(random.u16(1..4)),
            86..89 => world.server.set(PATHS[random.usize(..PATHS.len())], b"from another client"),
            89 => oracle.drop_future(random.usize(..)),
            90 | 91 => oracle.drop_watch(random.usize(..)),
            92 => world.settle(),
            _ if random.u32(..10) >= harshness => {}
            93..96 => _ = world.cut(),
            96 if random.u8(..4) == 0 => world.server.expire(|_, _| true),
            96 => world.session.move_on(None, world.now),
            97 if random.u8(..4) == 0 => world.session.recover("a panic".into(), world.now),
            // The network stalls while time passes.
            _ => {
                let time = Duration::from_millis(if random.u8(..4) == 0 {
                    random.u64(..10_000)
                } else {
                    random.u64(..200)
                });
                world.pass_with(time, |world| _ = world.run_actors());
                oracle.collect(&world);
                oracle.check_deadlines(world.now);
            }
        }
        world.drive();
        oracle.collect(&world);
    }

    world.old_servers = false;
    world.pass(SESSION_TIMEOUT);
    oracle.collect(&world);
    oracle.check_history(&world);

    oracle.drop_watches();
    world.settle();
    assert_eq!(world.registry.watch_count(), 0);
    if let Some(peer) = world.server.peer.as_ref().filter(|peer| !peer.old) {
        assert!(peer.one_shot.is_empty() && peer.persistent.is_empty(), "the server keeps a dropped watch");
    }
    let session = world.status.borrow().session_id;
    let stopped = world.status.borrow().is_final;
    let mut closed = world.close();
    world.settle();
    assert_eq!(closed.try_recv(), Ok(Ok(())));
    assert!(stopped || session.is_some_and(|id| !world.server.sessions.contains_key(&id)));
}

#[test]
fn random_schedules_keep_every_promise() {
    let seeds = std::env::var("SIMULATION_SEEDS").map_or(USUAL_SEEDS, |range| {
        let (from, to) = range.split_once("..").expect("SIMULATION_SEEDS is FROM..TO");
        from.parse().unwrap()..to.parse().unwrap()
    });
    for seed in seeds {
        assert!(catch_unwind(|| run(seed)).is_ok(), "repeat it with SIMULATION_SEEDS={seed}..{}", seed + 1);
    }
}
