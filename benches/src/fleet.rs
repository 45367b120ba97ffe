//! Loads that merging could make deadly, on a server with a modest heap and the collector of production.
//! `tests/fleets` has the smaller fleets, and the bound on the live heap.

use std::thread;
use std::time::Duration;

use actix_zookeeper_testkit::{Proxy, Server};
use anyhow::{Context, Result, ensure};

use crate::nodes::{MEGABYTE, Nodes, SMALL};
use crate::process::Process;
use crate::stage::Endpoint;
use crate::tool;
use crate::trials::{Sample, Trial, repeat_command};
use crate::worker::Call;

/// The first 200 are small.
const TREE: Nodes = Nodes { parent: "/tree", count: 264, ..MEGABYTE };
const GIGABIT: u64 = 125_000_000;

/// One `zkctl export`.
pub fn export(trial: &mut Trial) -> Result<Sample> {
    on_new_server(320, |server| {
        let servers = trial.servers(&plant(trial, server)?)?;
        let exported = tool::run(trial, "zkctl", &servers, &["export", TREE.parent], "")?.output;
        ensure!(exported.lines().count() > TREE.count, "the export lacks nodes");
        Ok(())
    })
}

/// 32 caches that load at once.
pub fn caches(trial: &mut Trial) -> Result<Sample> {
    on_new_server(512, |server| {
        plant(trial, server)?;
        in_fleet(trial, server, 32, &[format!("tree\tload\t{}", TREE.parent)])
    })
}

/// Four clients whose 256 callers all turn from 100-byte values to 1 MB ones.
pub fn surge(trial: &mut Trial) -> Result<Sample> {
    on_new_server(512, |server| {
        let endpoint = Endpoint::new(server.address());
        [SMALL, MEGABYTE].into_iter().try_for_each(|nodes| trial.stage.renew(&endpoint, nodes))?;
        let read = |nodes| repeat_command(Call::Get, nodes, 256, Duration::from_secs(1));
        in_fleet(trial, server, 4, &[read(SMALL), read(MEGABYTE)])
    })
}

fn plant(trial: &Trial, server: &Server) -> Result<Endpoint> {
    let endpoint = Endpoint::new(server.address());
    trial.stage.renew(&endpoint, Nodes { count: 200, size: SMALL.size, ..TREE })?;
    trial.stage.extend(&endpoint, TREE, 200).map(|()| endpoint)
}

/// Has new processes run the commands side by side, behind one link of a gigabit a second.
fn in_fleet(trial: &Trial, server: &Server, clients: usize, commands: &[String]) -> Result<()> {
    let proxy = Proxy::start(server.address())?;
    proxy.limit_bandwidth(GIGABIT);
    let connect = trial.variant.connecting(&["connect", &trial.servers(&Endpoint::new(proxy.address()))?]);
    let mut processes =
        (0..clients).map(|_| Process::start(trial.variant, trial.time)).collect::<Result<Vec<_>>>()?;
    [&connect].into_iter().chain(commands).try_for_each(|command| {
        thread::scope(|scope| {
            let runs: Vec<_> =
                processes.iter_mut().map(|process| scope.spawn(|| process.run(command))).collect();
            runs.into_iter().try_for_each(|run| run.join().ok().context("a thread panicked")?.map(drop))
        })
    })
}

/// The figure is the most heap that a collection left in use, from lines with `300M->120M(512M)`.
fn on_new_server(mebibytes: u32, load: impl FnOnce(&Server) -> Result<()>) -> Result<Sample> {
    let server = Server::builder().full_jit().heap_megabytes(mebibytes);
    let server = server.jvm_option("-XX:+ExitOnOutOfMemoryError").jvm_option("-Xlog:gc").start()?;
    let (result, log) = (load(&server), server.log());
    ensure!(!log.contains("OutOfMemoryError"), "the server ran out of memory");
    let left = |line: &str| line.split_once("M->")?.1.split_once("M(")?.0.parse().ok();
    result.map(|()| Sample::new(log.lines().filter_map(left).fold(0.0, f64::max)))
}
