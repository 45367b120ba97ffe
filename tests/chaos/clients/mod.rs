//! The child process: it runs the clients, and reports all that they do.

mod holders;
mod jobs;
mod load;
mod member;
mod owners;

use std::{
    alloc::System,
    fs, io,
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{Arc, LazyLock},
    time::Duration,
};

use actix_zookeeper::{Config, config::TlsConfig};
use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use stats_alloc::StatsAlloc;
use tokio::{runtime::Builder, sync::RwLock, task::JoinSet};

pub use self::{holders::hold_for_long, owners::own_for_long};
use self::{load::Worker, member::Member};
use crate::{
    history::Record,
    protocol::{self, Instruction, MEMBERS, Plan, Report, Usage},
};

#[global_allocator]
static ALLOCATOR: StatsAlloc<System> = StatsAlloc::system();

static PARENT: LazyLock<Mutex<UnixStream>> =
    LazyLock::new(|| Mutex::new(io::stdin().as_fd().try_clone_to_owned().unwrap().into()));

/// Each step of the load holds this for reading, so holding it for writing is a pause.
static GATE: RwLock<()> = RwLock::const_new(());

pub fn member_name(index: usize) -> String {
    format!("{}{index}", if uses_tls(index) { "tls" } else { "plain" })
}

fn uses_tls(index: usize) -> bool {
    index % 2 == 1
}

fn report(report: &Report) {
    protocol::send(&PARENT.lock(), report);
}

fn record(record: Record) {
    report(&Report::Record(record));
}

/// Follows instructions until the parent is gone.
pub fn serve() {
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        record(Record::Alarm(panic.to_string()));
        print_panic(panic);
    }));
    // The holds' timer thread lasts as long as the process, so it is started before the threads are counted.
    drop(futures_timer::Delay::new(Duration::ZERO));
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let (mut members, mut workers, mut pause) = (Vec::new(), JoinSet::new(), None);
    let instructions = protocol::receive(PARENT.lock().try_clone().unwrap());
    for instruction in instructions {
        runtime.block_on(async {
            match instruction {
                Instruction::Open(plan) => members = open(plan, &mut workers).await,
                Instruction::Pause => {
                    pause = Some(GATE.write().await);
                    report(&Report::Paused);
                }
                Instruction::Resume => drop(pause.take()),
                Instruction::Show => {
                    report(&Report::Views(join_all(members.iter().map(|member| member.view())).await))
                }
                Instruction::Measure => report(&Report::Usage(usage())),
                Instruction::Close => {
                    workers.shutdown().await;
                    // The rest are only dropped.
                    join_all(members.drain(..).take(MEMBERS / 2).map(|member| member.zk.close())).await;
                }
            }
        });
    }
}

async fn open(plan: Plan, workers: &mut JoinSet<()>) -> Vec<Arc<Member>> {
    let mut rng = Rng::with_seed(plan.seed);
    let members =
        join_all((0..MEMBERS).map(|index| Member::join(member_name(index), config(&plan, index)))).await;
    for (index, member) in members.iter().enumerate() {
        let mut worker = || Worker::new(&member.name, &member.zk, rng.fork());
        workers.spawn(worker().repeat(800, Worker::append));
        workers.spawn(worker().repeat(800, Worker::use_register));
        workers.spawn(worker().repeat(2000, Worker::contend));
        workers.spawn(worker().repeat(3000, Worker::change_tree));
        workers.spawn(worker().repeat(500, async move |worker| worker.hold_for_long(index).await));
        workers.spawn(worker().repeat(3000, Worker::own_for_long));
        workers.spawn(member.clone().advertise(rng.fork()));
        workers.spawn(member.clone().follow_session());
        workers.spawn(member.clone().change_settings(rng.fork()));
        workers.spawn(jobs::produce(member.zk.clone(), rng.fork()));
        workers.spawn(jobs::work(member.zk.clone(), rng.fork()));
    }
    workers.spawn(load::visit([config(&plan, 0), config(&plan, 1)], rng));
    members
}

/// Timeouts are short and differ, so that one fault ends some calls and sessions and spares others.
fn config(plan: &Plan, index: usize) -> Config {
    let mut config: Config =
        if uses_tls(index) { &plan.tls_servers } else { &plan.plain_servers }.parse().unwrap();
    config.tls = uses_tls(index).then(|| {
        let mut tls = TlsConfig::default();
        tls.ca_file = Some(plan.ca_file.clone());
        tls.cert_file = Some(plan.cert_file.clone());
        tls.key_file = Some(plan.key_file.clone());
        tls
    });
    config.session_timeout = Duration::from_secs([4, 6, 10][index % 3]);
    config.request_timeout = Duration::from_secs(4);
    config.connect_timeout = None;
    config
}

fn usage() -> Usage {
    let [descriptors, threads] =
        ["fd", "task"].map(|kind| fs::read_dir(format!("/proc/self/{kind}")).unwrap().count());
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let memory = status.split_whitespace().skip_while(|word| *word != "RssAnon:").nth(1).unwrap();
    let heap = ALLOCATOR.stats();
    let heap_kib = heap.bytes_allocated.saturating_sub(heap.bytes_deallocated) / 1024;
    Usage { descriptors, threads, resident_kib: memory.parse().unwrap(), heap_kib }
}
