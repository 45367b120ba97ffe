//! One schedule: workloads under faults, then without them, and then a check that nothing is left behind.

use std::{
    cell::RefCell,
    panic::{self, AssertUnwindSafe},
    rc::Rc,
    sync::Once,
};

use futures_util::future::join_all;
use tokio::{
    runtime,
    task::JoinHandle,
    time::{Instant, timeout_at},
};

use crate::{
    faults,
    process::Process,
    scheduler::Scheduler,
    workloads::{self, Workload},
    world::{PATIENCE, World, expect_equal},
};

pub struct Outcome {
    pub failure: Option<String>,
    pub trace: Vec<String>,
}

thread_local! {
    /// The panics of the schedule that this thread runs. tokio and the client's supervisors would hide them.
    static PANICS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

fn collect_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let print = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            PANICS.with_borrow_mut(|panics| match panics {
                Some(panics) => panics.push(panic.to_string().replace('\n', " ")),
                None => print(panic),
            });
        }));
    });
    PANICS.set(Some(Vec::new()));
}

fn has_panicked() -> bool {
    PANICS.with_borrow(|panics| panics.as_ref().is_some_and(|panics| !panics.is_empty()))
}

/// Runs the schedule of `seed` until its end or its first panic, in whichever task.
pub fn run(seed: u64, is_traced: bool) -> Outcome {
    collect_panics();
    fastrand::seed(seed);
    let runtime = runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let schedule = async {
        let world = Rc::new(World::new(Scheduler::default(), is_traced));
        let director = world.scheduler.thread().spawn(direct(world.clone()));
        let _ =
            tokio::spawn(world.scheduler.clone().run(move || director.is_finished() || has_panicked())).await;
        world.note(format_args!("the end"));
        world.trace.as_ref().map(|trace| trace.take().lines)
    };
    let trace = panic::catch_unwind(AssertUnwindSafe(|| runtime.block_on(schedule)));
    drop(runtime);
    let failure = PANICS.take().into_iter().flatten().next();
    Outcome { failure, trace: trace.ok().flatten().unwrap_or_default() }
}

async fn direct(world: Rc<World>) {
    let fleet = Fleet::start(world.clone());
    faults::strike(&fleet).await;
    world.calm_down();

    let (processes, deadline) = (fleet.processes.take(), Instant::now() + world.timeout * PATIENCE);
    let mut clients = Vec::new();
    for Running { process, tasks } in processes {
        for (task, (name, _)) in tasks.into_iter().zip(&fleet.workloads) {
            let ended = timeout_at(deadline, task).await;
            assert!(ended.is_ok(), "long after the last fault, {name} is stuck in process {}", process.index);
        }
        clients.push(process.zk.clone());
    }
    fleet.workloads.iter().for_each(|(_, workload)| world.model(|model| workload.check_history(model)));

    // The clients live on, so no expiry can clean up for them.
    world.until(|| nothing_is_left(&world)).await;
    join_all(clients.iter().map(|zk| zk.close())).await;
    let sessions = || world.model(|model| Vec::from_iter(model.tree().sessions().keys().copied()));
    world.until(|| expect_equal("the open sessions", sessions(), Vec::new())).await;
}

fn nothing_is_left(world: &World) -> Result<(), String> {
    world.model(|model| {
        let ephemeral = model.tree().nodes().iter().filter(|(_, node)| node.owner().is_some());
        expect_equal("the ephemeral nodes", Vec::from_iter(ephemeral.map(|(path, _)| path)), Vec::new())?;
        let watches = model.connections().into_iter().flat_map(|connection| connection.watches);
        expect_equal("the watches on the servers", Vec::from_iter(watches), Vec::new())
    })
}

/// The live processes, each of which runs every workload of the schedule.
pub struct Fleet {
    pub world: Rc<World>,
    workloads: Vec<(&'static str, Rc<dyn Workload>)>,
    processes: RefCell<Vec<Running>>,
}

struct Running {
    process: Rc<Process>,
    tasks: Vec<JoinHandle<()>>,
}

impl Fleet {
    fn start(world: Rc<World>) -> Self {
        let fleet = Self { workloads: workloads::choose(&world), world, processes: RefCell::default() };
        // The workloads have made their first nodes, and no fault may undo that.
        fleet.world.spread_members();
        fleet.processes.replace((0..fleet.world.processes).map(|index| fleet.launch(index)).collect());
        fleet
    }

    fn launch(&self, index: usize) -> Running {
        let process = Rc::new(Process::start(self.world.clone(), index));
        let tasks = self.workloads.iter().map(|(_, workload)| {
            let (workload, own) = (workload.clone(), process.clone());
            process.application.spawn(async move { workload.run(&own).await })
        });
        Running { tasks: tasks.collect(), process }
    }

    pub fn process(&self, index: usize) -> Rc<Process> {
        self.processes.borrow()[index].process.clone()
    }

    /// Kills a process, which runs no clean-up, and starts another in its place.
    pub fn replace(&self, index: usize) {
        let dead = std::mem::replace(&mut self.processes.borrow_mut()[index], self.launch(index)).process;
        dead.threads().into_iter().for_each(|thread| thread.stop());
        self.world.model(|model| model.cut(dead.machine));
    }
}
