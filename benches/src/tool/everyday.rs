//! The everyday commands, for the matrix.

use std::fs;

use anyhow::{Result, ensure};

use super::program::Programs;
use super::take_turns;
use crate::nodes::{Nodes, value};
use crate::rows::{MEGABYTE, SMALL};
use crate::stage::Stage;

/// Made anew for each run.
const SCRATCH: Nodes = Nodes { parent: "/scratch", count: 1, size: 100 };
const LARGE: Nodes = Nodes { parent: "/one-large", count: 1, ..MEGABYTE };
const SCRIPT_NODES: usize = 250;

pub struct Everyday {
    pub name: &'static str,
    /// Without any, the tool reads [`script`].
    arguments: &'static [&'static str],
    is_right: fn(&Stage, &str) -> Result<bool>,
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
        is_right: |stage, _| Ok(stage.read("/scratch/100000")? == b"new"),
    },
    Everyday {
        name: "create",
        arguments: &["create", "/scratch/new", "new"],
        is_right: |stage, _| Ok(stage.read("/scratch/new")? == b"new"),
    },
    Everyday {
        name: "delete",
        arguments: &["delete", "/scratch/100000"],
        is_right: |stage, _| Ok(stage.count_children("/scratch")? == 0),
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
        is_right: |stage, out| {
            Ok(out.matches("second-value").count() == SCRIPT_NODES && stage.count_children("/scratch")? == 1)
        },
    },
];

fn shows(output: &str, nodes: Nodes) -> Result<bool> {
    Ok(output.lines().any(|line| line.as_bytes() == value(&nodes.path(0), nodes.size)))
}

fn script() -> String {
    let commands =
        |path| format!("create {path} first\nset {path} second-value\nget {path}\ndelete {path}\n");
    (0..SCRIPT_NODES).map(|index| commands(format!("/scratch/{index}"))).collect()
}

impl Everyday {
    /// Each tool's name and its times in milliseconds.
    pub fn race(&self, stage: &Stage, rounds: u16) -> Result<[(&'static str, Vec<f64>); 2]> {
        stage.plain(LARGE)?;
        let server = &stage.plain_server()?.server;
        let mut programs = Programs::build(server)?;
        if self.arguments.is_empty() {
            programs.input = server.directory().join("script");
            fs::write(&programs.input, script())?;
        }
        take_turns(rounds, |tool| {
            stage.renew(SCRATCH)?;
            let finished = programs.run(tool, self.arguments)?;
            ensure!((self.is_right)(stage, &finished.output)?, "{} got {} wrong", tool.name(), self.name);
            Ok(finished)
        })
    }
}
