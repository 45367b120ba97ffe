//! A client that lives for long must not grow. This binary counts its live heap, so it has a single test.
//!
//! Two clients use the recipes on the in-memory server, round after round. A seed decides the order of their tasks, and
//! the clock is made up, so the machine plays no part.

mod program;
#[allow(dead_code)]
#[path = "../simulation/scheduler.rs"]
mod scheduler;

use std::{alloc::System, collections::BTreeMap, time::Duration};

use actix_zookeeper::Client;
use actix_zookeeper_testkit::{
    MemoryServer,
    model::{Machine, Model, Settings},
};
use futures_util::future::join_all;
use stats_alloc::StatsAlloc;
use tokio::{task::LocalSet, time::sleep};
use tracing_subscriber::layer::{Identity, SubscriberExt};

use crate::{
    program::{Program, SCRATCH, up_to},
    scheduler::{Scheduler, Thread},
};

#[global_allocator]
static ALLOCATOR: StatsAlloc<System> = StatsAlloc::system();

const TIMEOUT: Duration = Duration::from_secs(4);
/// The heap swings from round to round, so each reading is the least of this many.
const ROUNDS_IN_A_READING: usize = 8;
const ROUNDS_BETWEEN_READINGS: usize = 24;
/// Less than one block for each client and round. The server, which notes each expired session, takes a fifth of it.
const SPARE: Heap = Heap { blocks: 56, bytes: 32 << 10 };

/// Each has rounds of its own, since a new link or session would free what piles up within one.
#[derive(Clone, Copy, Debug)]
enum Fault {
    ExpireSessions,
    CutLinks,
    None,
    /// It never ends.
    Outage,
}

#[derive(Clone, Copy, Debug)]
struct Heap {
    blocks: usize,
    bytes: usize,
}

#[tokio::test(start_paused = true)]
async fn the_heap_of_a_client_stops_growing() {
    fastrand::seed(0);
    // It stores every open span. Only under a layer does it free those that are closed.
    let _spans = tracing::subscriber::set_default(tracing_subscriber::registry().with(Identity::new()));
    let scheduler = Scheduler::default();
    let thread = scheduler.thread();
    let test = thread.clone().spawn(async move { LocalSet::new().run_until(compare_heaps(thread)).await });
    tokio::select! {
        biased;
        ended = test => ended.unwrap(),
        ended = tokio::spawn(scheduler.run(|| false)) => ended.unwrap(),
    }
}

async fn compare_heaps(thread: Thread) {
    let mut world = World::start(&thread).await;
    for fault in [Fault::ExpireSessions, Fault::CutLinks, Fault::None, Fault::Outage] {
        // Buffers first reach their usual sizes.
        world.play(fault, ROUNDS_IN_A_READING / 2).await;
        let early = world.play(fault, ROUNDS_IN_A_READING).await;
        world.play(fault, ROUNDS_BETWEEN_READINGS).await;
        let late = world.play(fault, ROUNDS_IN_A_READING).await;
        println!("{fault:?}: first {early:?}, then {late:?}");
        let is_level = late.blocks <= early.blocks + SPARE.blocks && late.bytes <= early.bytes + SPARE.bytes;
        assert!(is_level, "with the fault {fault:?}, the heap has grown from {early:?} to {late:?}");
    }
    let idle = Vec::from_iter(world.successes.iter().filter(|(_, count)| **count < ROUNDS_BETWEEN_READINGS));
    assert!(idle.is_empty(), "these steps have hardly ever succeeded: {idle:?}");
}

struct World {
    server: MemoryServer,
    clients: [(Machine, Client); 2],
    programs: Vec<Program>,
    round: u32,
    /// By the step's place in a round.
    successes: BTreeMap<usize, usize>,
}

impl World {
    async fn start(thread: &Thread) -> Self {
        let server = MemoryServer::start_with(Settings::default().reap_interval(TIMEOUT));
        let clients = [(); 2].map(|()| connect(&server, thread));
        let programs = join_all(clients.iter().zip(["a", "b"]).map(|((_, zk), id)| Program::start(zk, id)));
        Self { programs: programs.await, server, clients, round: 0, successes: BTreeMap::new() }
    }

    /// Returns the least heap that any of the rounds has left.
    async fn play(&mut self, fault: Fault, rounds: usize) -> Heap {
        let mut least = Heap { blocks: usize::MAX, bytes: usize::MAX };
        for _ in 0..rounds {
            self.play_round(fault).await;
            let stats = ALLOCATOR.stats();
            least.blocks = least.blocks.min(stats.allocations - stats.deallocations);
            least.bytes = least.bytes.min(stats.bytes_allocated - stats.bytes_deallocated);
        }
        least
    }

    /// Leaves the clients idle, and the server without the round's nodes.
    async fn play_round(&mut self, fault: Fault) {
        self.round += 1;
        let server = &self.server;
        let faults = self.clients.iter().map(async |(machine, zk)| {
            sleep(up_to(100)).await;
            match fault {
                Fault::ExpireSessions => server.expire(zk).unwrap(),
                Fault::CutLinks => server.with(|model| model.cut(*machine)),
                Fault::None => {}
                Fault::Outage => {
                    server.with(|model| model.isolate(*machine));
                    // The server would keep the links that the client has given up.
                    server.with(|model| model.cut(*machine));
                }
            }
        });
        let work = self.programs.iter().map(|program| program.work(self.round));
        let (outcomes, _) = tokio::join!(biased; join_all(work), join_all(faults));
        for (step, has_succeeded) in outcomes.into_iter().flat_map(|steps| steps.into_iter().enumerate()) {
            *self.successes.entry(step).or_default() += usize::from(has_succeeded);
        }
        sleep(TIMEOUT).await;
        server.with(delete_scratch);
        sleep(TIMEOUT / 4).await;
    }
}

fn connect(server: &MemoryServer, thread: &Thread) -> (Machine, Client) {
    let (machine, mut config, gate) = (server.new_machine(), server.config(), thread.clone());
    server.with(|model| model.set_distance(machine, Duration::from_millis(2)));
    (config.session_timeout, config.request_timeout, config.connect_timeout) = (TIMEOUT, TIMEOUT, None);
    // The streams that nobody reads are full after a few rounds.
    config.limits.watch_buffer = 16;
    let builder = server.builder(machine, config).unwrap();
    (machine, builder.start_simulated(move |cx| gate.poll_turn(cx)).unwrap())
}

fn delete_scratch(model: &mut Model) {
    let paths = model.tree().nodes().keys().filter(|path| path.starts_with(SCRATCH));
    Vec::from_iter(paths.rev().cloned()).iter().for_each(|path| model.delete(path).unwrap());
}
