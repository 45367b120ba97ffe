//! The rows of `zkctl` and `zkCli.sh`, which measure whole processes.

mod everyday;
mod program;
pub mod sync;

use std::fmt::Write;

use anyhow::{Result, ensure};

pub use self::everyday::COMMANDS;
use self::program::Finished;
pub use self::program::{build_zkctl, run};
use crate::nodes::{Nodes, SMALL};
use crate::stage::Site;
use crate::trials::{Sample, Trial};

const TREE: Nodes = Nodes { parent: "/tree", count: 100_000, size: 100 };
const HUGE: Nodes = Nodes { parent: "/huge", count: 1_000_000, size: 100 };
/// The server's other warm-up opens few sessions, and a one-shot command is little else.
const WARMING_SESSIONS: usize = 150;
/// The nodes of a subtree lie in groups of this many.
const GROUP: usize = 1000;

pub fn warm_up(trial: &mut Trial) -> Result<Sample> {
    (0..WARMING_SESSIONS).try_for_each(|_| prepare(trial, &["get", &SMALL.path(0)], "").map(drop))?;
    COMMANDS[0].measure(trial)
}

pub fn list(trial: &mut Trial) -> Result<Sample> {
    prepare(trial, &["import", TREE.parent], &export_of(TREE)?)?;
    let finished = measured(trial, &["ls", "-R", TREE.parent], "")?;
    prepare(trial, &["deleteall", TREE.parent], "")?;
    let listed = finished.output.lines().filter(|line| line.starts_with(TREE.parent)).count();
    ensure!(listed == TREE.count, "{listed} nodes were listed");
    Ok(Sample::new(finished.milliseconds))
}

pub fn delete(trial: &mut Trial) -> Result<Sample> {
    prepare(trial, &["import", TREE.parent], &export_of(TREE)?)?;
    let finished = measured(trial, &["deleteall", TREE.parent], "")?;
    let is_left = prepare(trial, &["ls", "/"], "")?.output.lines().any(|name| name == &TREE.parent[1..]);
    ensure!(!is_left, "nodes were left behind");
    Ok(Sample::new(finished.milliseconds))
}

/// The higher peak of an import and an export.
pub fn memory(trial: &mut Trial) -> Result<Sample> {
    let nodes = export_of(HUGE)?;
    let import = measured(trial, &["import", HUGE.parent], &nodes)?;
    let export = measured(trial, &["export", HUGE.parent], "")?;
    prepare(trial, &["deleteall", HUGE.parent], "")?;
    let values = |export: &str| export.matches(r#""data":"/"#).count();
    ensure!(values(&export.output) == values(&nodes), "the export differs from what was imported");
    Ok(Sample::new(import.megabytes.max(export.megabytes)))
}

/// Runs the trial's tool at the trial's delay.
fn measured(trial: &Trial, arguments: &[&str], input: &str) -> Result<Finished> {
    let servers = trial.servers(&trial.stage.holding(Site::Plain, SMALL)?)?;
    run(trial, trial.variant.name(), &servers, arguments, input)
}

/// Runs `zkctl` without a delay.
fn prepare(trial: &Trial, arguments: &[&str], input: &str) -> Result<Finished> {
    run(trial, "zkctl", &trial.stage.holding(Site::Plain, SMALL)?.servers, arguments, input)
}

/// A subtree of `count` nodes in all.
fn export_of(Nodes { parent, count, size }: Nodes) -> Result<String> {
    let mut text = String::new();
    writeln!(text, r#"{{"format":"zkctl-export","version":1,"root":"{parent}"}}"#)?;
    let below = (0..count - 1).map(|index| match (index / GROUP, index % GROUP) {
        (group, 0) => format!("/{group:06}"),
        (group, member) => format!("/{group:06}/{member:06}"),
    });
    for path in ["/".to_owned()].into_iter().chain(below) {
        writeln!(text, r#"{{"path":"{path}","data":"{path:.<size$}","acl":["world:anyone:cdrwa"]}}"#)?;
    }
    writeln!(text, r#"{{"end":{{"nodes":{count},"ephemeral":0}}}}"#)?;
    Ok(text)
}
