//! The rows of `zkctl`, which measure whole processes. They are held against `zkCli.sh`.

pub mod everyday;
mod program;

use std::fs;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use self::program::{Finished, Programs, Tool};
use crate::Options;
use crate::nodes::{Nodes, check_value};
use crate::report::{markdown, number};
use crate::rows::SMALL;
use crate::stage::Stage;
use crate::trials::median;

const TREE: Nodes = Nodes { parent: "/tree", count: 100_000, size: 100 };
const HUGE: Nodes = Nodes { parent: "/huge", count: 1_000_000, size: 100 };
const MOST_MEGABYTES: f64 = 200.0;
/// zkCli takes about 20 s over a large subtree.
const SLOW_ROUNDS: u16 = 1;
/// The server's other warm-up opens few sessions, and a one-shot command is little else.
const WARMING_SESSIONS: usize = 300;
/// The nodes of a subtree lie in groups of this many.
const GROUP: usize = 1000;

pub struct ToolRow {
    pub name: &'static str,
    pub title: &'static str,
    pub only_when_named: bool,
    measure: fn(&Bench) -> Result<Vec<Vec<String>>>,
}

pub const TOOL_ROWS: &[ToolRow] = &[
    ToolRow {
        name: "zkctl-get",
        title: "One get, from the start of the process to its end",
        only_when_named: false,
        measure: get,
    },
    ToolRow { name: "zkctl-ls", title: "ls -R of 100,000 nodes", only_when_named: false, measure: list },
    ToolRow {
        name: "zkctl-deleteall",
        title: "deleteall of 100,000 nodes",
        only_when_named: false,
        measure: delete,
    },
    ToolRow {
        name: "zkctl-memory",
        title: "Export and import of 1,000,000 nodes",
        only_when_named: true,
        measure: memory,
    },
];

struct Bench<'a> {
    stage: &'a Stage,
    programs: Programs,
    directory: PathBuf,
    rounds: u16,
}

impl ToolRow {
    /// The row's Markdown table.
    pub fn run(&self, stage: &Stage, options: &Options) -> Result<String> {
        let server = &stage.plain_server()?.server;
        let (programs, directory) = (Programs::build(server)?, server.directory().to_owned());
        let lines = (self.measure)(&Bench { stage, programs, directory, rounds: options.rounds() })?;
        Ok(format!("### {}: {}\n\n{}\n", self.name, self.title, markdown(lines)))
    }
}

fn get(bench: &Bench) -> Result<Vec<Vec<String>>> {
    bench.stage.plain(SMALL)?;
    let path = SMALL.path(0);
    (0..WARMING_SESSIONS).try_for_each(|_| bench.zkctl(&["get", &path]).map(drop))?;
    race(bench.rounds, 30.0, |tool| {
        let finished = bench.programs.run(tool, &["get", &path])?;
        let value = finished.output.lines().find(|line| line.starts_with(&path));
        check_value(&path, SMALL.size, value.unwrap_or_default().as_bytes()).map(|()| finished)
    })
}

fn list(bench: &Bench) -> Result<Vec<Vec<String>>> {
    bench.plant(TREE)?;
    let table = race(SLOW_ROUNDS, 10.0, |tool| {
        let finished = bench.programs.run(tool, &["ls", "-R", TREE.parent])?;
        let listed = finished.output.lines().filter(|line| line.starts_with(TREE.parent)).count();
        ensure!(listed == TREE.count, "{} listed {listed} nodes", tool.name());
        Ok(finished)
    });
    bench.zkctl(&["deleteall", TREE.parent]).and(table)
}

fn delete(bench: &Bench) -> Result<Vec<Vec<String>>> {
    race(SLOW_ROUNDS, 10.0, |tool| {
        bench.plant(TREE)?;
        let finished = bench.programs.run(tool, &["deleteall", TREE.parent])?;
        let is_left = bench.zkctl(&["ls", "/"])?.output.lines().any(|name| name == &TREE.parent[1..]);
        ensure!(!is_left, "{} left nodes behind", tool.name());
        Ok(finished)
    })
}

fn memory(bench: &Bench) -> Result<Vec<Vec<String>>> {
    let import = bench.plant(HUGE)?;
    let copy = bench.directory.join("exported.jsonl");
    let export = bench.zkctl(&["export", HUGE.parent, "-f", &copy.to_string_lossy()])?;
    ensure!(fs::read(copy)? == fs::read(bench.planted())?, "the export differs from what was imported");
    bench.zkctl(&["deleteall", HUGE.parent])?;
    let line = |name: &str, Finished { milliseconds, megabytes, .. }| {
        let (bar, met) = (format!("under {MOST_MEGABYTES}"), verdict(megabytes < MOST_MEGABYTES));
        vec![name.into(), number(megabytes), number(milliseconds), bar, met]
    };
    Ok(vec![
        header(&["command", "peak MB", "ms", "bar", "met"]),
        line("import", import),
        line("export", export),
    ])
}

/// Each tool's name and its times in milliseconds, zkctl's first.
fn take_turns(
    rounds: u16,
    mut run: impl FnMut(Tool) -> Result<Finished>,
) -> Result<[(&'static str, Vec<f64>); 2]> {
    let tools = [Tool::Zkctl, Tool::ZkCli];
    // Unmeasured, to warm the server up for this work.
    run(Tool::Zkctl)?;
    let mut times = tools.map(|tool| (tool.name(), Vec::new()));
    for round in 0..usize::from(rounds) {
        for turn in [round % 2, (round + 1) % 2] {
            times[turn].1.push(run(tools[turn])?.milliseconds);
        }
    }
    Ok(times)
}

/// Runs both tools in turn, and holds zkctl to being `bar` times as fast.
fn race(rounds: u16, bar: f64, run: impl FnMut(Tool) -> Result<Finished>) -> Result<Vec<Vec<String>>> {
    let mut times = take_turns(rounds, run)?;
    let medians = times.each_ref().map(|(_, times)| median(times.iter().copied()));
    let ratio = medians[1] / medians[0];
    let judged = [[format!("{ratio:.2}x"), format!("{bar}x"), verdict(ratio >= bar)], Default::default()];
    let mut lines = vec![header(&["contender", "ms", "range", "ratio", "bar", "met"])];
    for (turn, (name, times)) in times.iter_mut().enumerate() {
        times.sort_by(f64::total_cmp);
        let range = format!("{} to {}", number(times[0]), number(times[times.len() - 1]));
        lines.push([[name.to_string(), number(medians[turn]), range], judged[turn].clone()].concat());
    }
    Ok(lines)
}

fn header(names: &[&str]) -> Vec<String> {
    names.iter().map(ToString::to_string).collect()
}

fn verdict(is_met: bool) -> String {
    if is_met { "yes" } else { "NO" }.into()
}

impl Bench<'_> {
    fn zkctl(&self, arguments: &[&str]) -> Result<Finished> {
        self.programs.run(Tool::Zkctl, arguments)
    }

    fn planted(&self) -> PathBuf {
        self.directory.join("planted.jsonl")
    }

    /// Imports a subtree of `count` nodes in all.
    fn plant(&self, Nodes { parent, count, size }: Nodes) -> Result<Finished> {
        let mut file = BufWriter::new(fs::File::create(self.planted())?);
        writeln!(file, r#"{{"format":"zkctl-export","version":1,"root":"{parent}"}}"#)?;
        let below = (0..count - 1).map(|index| match (index / GROUP, index % GROUP) {
            (group, 0) => format!("/{group:06}"),
            (group, member) => format!("/{group:06}/{member:06}"),
        });
        for path in ["/".to_owned()].into_iter().chain(below) {
            writeln!(file, r#"{{"path":"{path}","data":"{path:.<size$}","acl":["world:anyone:cdrwa"]}}"#)?;
        }
        writeln!(file, r#"{{"end":{{"nodes":{count},"ephemeral":0}}}}"#)?;
        file.flush()?;
        self.zkctl(&["import", parent, "-f", &self.planted().to_string_lossy()])
    }
}
