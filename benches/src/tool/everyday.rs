//! The everyday commands.

use anyhow::{Result, ensure};

use super::measured;
use crate::nodes::{MEGABYTE, Nodes, SMALL, value};
use crate::stage::Site;
use crate::trials::{Sample, Trial};

/// Made anew for each run.
const SCRATCH: Nodes = Nodes { parent: "/scratch", count: 1, size: 100 };
const LARGE: Nodes = Nodes { parent: "/one-large", count: 1, ..MEGABYTE };
const SCRIPT_NODES: usize = 250;

pub struct Everyday {
    pub name: &'static str,
    /// Without any, the tool reads [`script`].
    arguments: &'static [&'static str],
    is_right: fn(&Trial, &str) -> Result<bool>,
}

pub const COMMANDS: &[Everyday] = &[
    Everyday { name: "get", arguments: &["get", "/small/100000"], is_right: |_, out| shows(out, SMALL) },
    Everyday {
        name: "get-1mb",
        arguments: &["get", "/one-large/100000"],
        is_right: |_, out| shows(out, LARGE),
    },
    Everyday {
        name: "set",
        arguments: &["set", "/scratch/100000", "new"],
        is_right: |trial, _| holds(trial, "/scratch/100000", "new"),
    },
    Everyday {
        name: "create",
        arguments: &["create", "/scratch/new", "new"],
        is_right: |trial, _| holds(trial, "/scratch/new", "new"),
    },
    Everyday {
        name: "delete",
        arguments: &["delete", "/scratch/100000"],
        is_right: |trial, _| Ok(scratch_nodes(trial)? == 0),
    },
    Everyday {
        name: "ls",
        arguments: &["ls", "/small"],
        is_right: |_, out| Ok(SMALL.paths().iter().all(|path| out.contains(&path["/small/".len()..]))),
    },
    Everyday {
        name: "stat",
        arguments: &["stat", "/small"],
        is_right: |_, out| Ok(out.lines().any(|line| line.contains("hildren") && line.ends_with(" 4096"))),
    },
    Everyday {
        name: "get-acl",
        arguments: &["getAcl", "/small"],
        is_right: |_, out| Ok(out.contains("cdrwa")),
    },
    Everyday {
        name: "script",
        arguments: &[],
        is_right: |trial, out| {
            Ok(out.matches("second-value").count() == SCRIPT_NODES && scratch_nodes(trial)? == 1)
        },
    },
];

fn shows(output: &str, nodes: Nodes) -> Result<bool> {
    Ok(output.lines().any(|line| line.as_bytes() == value(&nodes.path(0), nodes.size)))
}

fn holds(trial: &Trial, path: &str, value: &str) -> Result<bool> {
    Ok(trial.stage.read(path)? == value.as_bytes())
}

fn scratch_nodes(trial: &Trial) -> Result<usize> {
    trial.stage.count_children(&trial.stage.holding(Site::Plain, SMALL)?, SCRATCH.parent)
}

fn script() -> String {
    let commands =
        |path| format!("create {path} first\nset {path} second-value\nget {path}\ndelete {path}\n");
    (0..SCRIPT_NODES).map(|index| commands(format!("/scratch/{index}"))).collect()
}

impl Everyday {
    pub fn measure(&self, trial: &mut Trial) -> Result<Sample> {
        trial.stage.renew(&trial.stage.holding(Site::Plain, LARGE)?, SCRATCH)?;
        let input = if self.arguments.is_empty() { script() } else { String::new() };
        let finished = measured(trial, self.arguments, &input)?;
        ensure!((self.is_right)(trial, &finished.output)?, "the result is wrong");
        Ok(Sample::new(finished.milliseconds))
    }
}
