//! The rows that run when they are named: every operation, recipe and command, to find where this client is behind.

use std::time::Duration;

use super::{DELAYS, EVERY_PEER, HANDLE_AND_ARBITER, JAVA, LEVEL, MODERN, Row, Unit};
use crate::load::{Load, Pace};
use crate::nodes::{FAMILIES, MANY, MEGABYTE, Nodes, SMALL, WRITTEN};
use crate::recipes::{self, Recipe};
use crate::stage::Site;
use crate::trees::{self, Shape};
use crate::worker::Call::{self, *};
use crate::worker::{Runtime, word};
use crate::{fleet, shutdown, tool, trials};

const BASE: Load = Load::BASE;
const MILLISECONDS: Unit = Unit::Cost("ms");

const OPERATIONS: &[(Nodes, &[Call])] = &[
    (SMALL, &[Exists, GetAcl, Sync, Ephemerals, WhoAmI]),
    (FAMILIES, &[Children, ChildrenStat, MultiRead]),
    (WRITTEN, &[Set, SetAcl, Multi]),
    (SMALL, &[Create, CreateSequential, CreateEphemeral, CreateContainer, Delete]),
    (SMALL, &[GetWatch, ExistsWatch, ChildrenWatch, AddDropWatch, AddRemoveWatch]),
];

/// The nodes to read, the parent of those to write, and how many write at once.
const SIZES: &[(Nodes, &str, usize)] = &[
    (Nodes { parent: "/0b", count: 4096, size: 0 }, "/0b-written", 256),
    (Nodes { parent: "/1kb", count: 4096, size: 1000 }, "/1kb-written", 256),
    (Nodes { parent: "/10kb", count: 512, size: 10_000 }, "/10kb-written", 256),
    (Nodes { parent: "/100kb", count: 256, size: 100_000 }, "/100kb-written", 64),
    (MEGABYTE, "/1mb-written", 16),
];

/// A recipe, its sessions, its unit and its peers.
const RECIPES: &[(Recipe, usize, &str, &[&str])] = &[
    (Recipe::Mutex, 1, "locks/s", MODERN),
    (Recipe::Mutex, 2, "hand-overs/s", MODERN),
    (Recipe::Mutex, 8, "hand-overs/s", MODERN),
    (Recipe::ReadWriteLock, 4, "locks/s", JAVA),
    (Recipe::Semaphore, 4, "leases/s", JAVA),
    (Recipe::Election, 4, "hand-overs/s", JAVA),
    (Recipe::Counter, 1, "adds/s", JAVA),
    (Recipe::Counter, 4, "adds/s", JAVA),
    (Recipe::Barrier, 2, "turns/s", JAVA),
    (Recipe::DoubleBarrier, 4, "turns/s", JAVA),
    (Recipe::PersistentNode, 2, "turns/s", JAVA),
    (Recipe::CacheUpdate, 2, "updates/s", JAVA),
    (Recipe::DiscoveryRegister, 2, "turns/s", JAVA),
    (Recipe::DiscoveryLookup, 2, "lookups/s", JAVA),
    (Recipe::DiscoveryPick, 2, "1,000 picks/s", JAVA),
];

pub fn rows() -> impl Iterator<Item = Row> {
    [
        operations(),
        sweeps(),
        watches_and_failover(),
        recipes(),
        runners(),
        trees(),
        commands(),
        fleets(),
        service(),
    ]
    .into_iter()
    .flatten()
}

fn operations() -> Vec<Row> {
    let mut loads = Vec::new();
    for &(nodes, calls) in OPERATIONS {
        loads.extend(calls.iter().map(|&call| Load { call, nodes, ..BASE }));
    }
    // For each such call the server goes through all its nodes.
    loads.push(Load { call: CountDescendants, nodes: FAMILIES, callers: 16, ..BASE });
    // A standalone server's configuration is empty.
    loads.push(Load { call: GetConfig, site: Site::Ensemble, ..BASE });
    let pace = |load: Load| if load.call == Children { Pace::Again } else { Pace::Timed };
    let row =
        |load: Load| Row::load(format!("op-{}", word(load.call)), Load { pace: pace(load), ..load }).level();
    loads.into_iter().map(row).collect()
}

fn sweeps() -> Vec<Row> {
    let (mut rows, again) = (Vec::new(), Load { pace: Pace::Again, ..BASE });
    for &(nodes, parent, callers) in SIZES {
        let (size, write) =
            (&nodes.parent[1..], Load { call: Set, nodes: Nodes { parent, ..nodes }, callers, ..BASE });
        // A main row reads these.
        if size != "100kb" {
            rows.push(Row::load(format!("size-get-{size}"), Load { nodes, ..again }));
        }
        rows.push(Row::load(format!("size-set-{size}"), write));
        if size == "100kb" {
            rows.push(Row::load("secure-get-100kb", Load { nodes, callers, site: Site::Tls, ..again }));
            rows.push(Row::load("secure-set-100kb", Load { site: Site::Tls, ..write }));
        }
    }
    for callers in [4, 16, 64, 256, 1000, 10_000] {
        for (name, runtime) in [("one-thread", Runtime::CurrentThread), ("threads", Runtime::MultiThread)] {
            let row = Row::load(format!("callers-get-{callers}-{name}"), Load { callers, ..again });
            rows.push(Row { runtime: Some(runtime), ..row });
        }
    }
    let sweeps: [(_, _, &[_]); 3] = [
        (
            "callers",
            Site::Plain,
            &[(Set, 1), (Set, 16), (Set, 10_000), (Mix90, 16), (Mix90, 256), (Mix50, 16), (Mix50, 256)],
        ),
        ("ensemble", Site::Ensemble, &[(Get, 256), (Set, 1), (Set, 256), (Mix90, 256)]),
        ("secure", Site::Tls, &[(Get, 1), (Set, 256)]),
    ];
    for (axis, site, points) in sweeps {
        for &(call, callers) in points {
            let base = if call == Set { Load { nodes: WRITTEN, ..BASE } } else { again };
            rows.push(Row::load(
                format!("{axis}-{}-{callers}", word(call)),
                Load { call, callers, site, ..base },
            ));
        }
    }
    rows.into_iter().map(Row::level).collect()
}

fn watches_and_failover() -> Vec<Row> {
    let set = Row::new("watch-set", MILLISECONDS, |trial| trials::set_watches(trial, MANY));
    let restore = Row::new("watch-restore", MILLISECONDS, |trial| trials::restore_watches(trial, MANY, 3));
    let failover = Row::new("failover", MILLISECONDS, trials::failover);
    vec![
        Row { peers: EVERY_PEER, is_long: true, ..set }
            .rehearsing(|trial| trials::set_watches(trial, SMALL))
            .level(),
        // Two of the crates restore no watches, and `zookeeper-client` loses its session with this many.
        Row { peers: &["java", "c"], is_long: true, ..restore }
            .rehearsing(|trial| trials::restore_watches(trial, SMALL, 1))
            .level(),
        Row::new("watch-memory", Unit::Cost("bytes"), |trial| trials::watch_memory(trial, MANY)).below(300.0),
        Row { peers: &["java", "zookeeper-client", "c"], finalists: 3, ..failover }
            .rehearsing(|trial| trials::connect(trial, &trial.stage.expendable()?.endpoint))
            .level(),
    ]
}

fn recipes() -> Vec<Row> {
    let row = |&(recipe, sessions, unit, peers): &(Recipe, usize, _, _)| {
        let name = format!("recipe-{}-{sessions}", word(recipe));
        let row = Row::new(name, Unit::Rate(unit), move |trial| recipes::turns(trial, recipe, sessions));
        Row { kind: word(recipe), ours: HANDLE_AND_ARBITER, peers, has_lone_caller: sessions == 1, ..row }
            .level()
    };
    RECIPES.iter().map(row).collect()
}

/// No peer has these.
fn runners() -> Vec<Row> {
    let run = Row::new("run-2", Unit::Rate("hand-overs/s"), |trial| recipes::turns(trial, Recipe::Run, 2));
    let settle = Row::new("partitions-50", MILLISECONDS, |trial| {
        Ok(trials::Sample::new(1e3 / recipes::turns(trial, Recipe::Partitions, 50)?.figure))
    });
    vec![Row { peers: &[], ..run }, Row { farthest: Duration::MAX, ..settle.below(2000.0) }]
}

fn trees() -> Vec<Row> {
    let mut rows = Vec::new();
    for shape in Shape::ALL {
        let row = |name, unit, measure: trees::Measure| Row {
            kind: String::from(name),
            peers: JAVA,
            is_long: true,
            ..Row::new(format!("{name}-{}", shape.name()), unit, move |trial| measure(trial, shape))
        };
        // Java lists the nodes one at a time.
        let farthest = DELAYS[if shape.is_large() { 1 } else { 2 }];
        rows.extend([
            Row { farthest, ..row("delete", Unit::Rate("nodes/s"), trees::delete) }
                .rehearsing(move |trial| trees::delete(trial, shape.small()))
                .times(&[10.0; 3]),
            Row { farthest: Duration::ZERO, ..row("memory", Unit::Cost("bytes a node"), trees::memory) }
                .rehearsing(move |trial| trees::load(trial, shape.small()))
                .times(&[1.0]),
        ]);
    }
    for (name, shape) in [("linear-wide", Shape::wide as fn(_) -> _), ("linear-deep", Shape::deep)] {
        let row = Row::new(name, Unit::Cost("worst growth"), move |trial| trees::growth(trial, shape));
        rows.push(
            Row { is_long: true, ..row }
                .rehearsing(move |trial| trees::delete(trial, shape(10_000)))
                .below(2.0),
        );
    }
    rows
}

fn commands() -> Vec<Row> {
    let tools = |row| Row { ours: &["zkctl"], peers: &["zkCli.sh"], ..row };
    let mut rows = Vec::new();
    for command in tool::COMMANDS {
        let row =
            tools(Row::new(format!("zkctl-{}", command.name), MILLISECONDS, |trial| command.measure(trial)));
        rows.push(match command.name {
            "get" => row.rehearsing(tool::warm_up).times(&[30.0, LEVEL, LEVEL, LEVEL]),
            _ => row.level(),
        });
    }
    let subtrees = [
        Row::new("zkctl-ls-100k", MILLISECONDS, tool::list),
        Row::new("zkctl-deleteall-100k", MILLISECONDS, tool::delete),
    ];
    // zkCli.sh lists the nodes one at a time.
    let long = |row| Row { is_long: true, farthest: DELAYS[1], ..tools(row) }.rehearsing(tool::warm_up);
    rows.extend(subtrees.map(|row| long(row).times(&[10.0; 2])));
    rows.push(long(Row::new("zkctl-memory", Unit::Cost("peak MB"), tool::memory)).below(200.0));
    let syncs = [
        Row::new("zkctl-sync-tree-first", MILLISECONDS, tool::sync::first),
        Row::new("zkctl-sync-tree-unchanged", MILLISECONDS, tool::sync::unchanged),
    ];
    rows.extend(syncs.map(|row| Row { peers: &[], ..long(row) }));
    rows.extend([
        long(Row::new("zkctl-follow", Unit::Cost("ms of lag"), tool::sync::follow_lag)).below(1000.0),
        long(Row::new("zkctl-follow-memory", Unit::Cost("peak MB"), tool::sync::follow_memory)).below(300.0),
    ]);
    rows
}

/// A server that runs out of memory fails the measurement.
fn fleets() -> Vec<Row> {
    let (unit, ours) = (Unit::Cost("server's MiB"), &["handle", "unmerged"]);
    let rows = [
        Row { ours: &["zkctl"], ..Row::new("fleet-export", unit, fleet::export) },
        Row { ours, ..Row::new("fleet-caches", unit, fleet::caches) },
        Row { ours, ..Row::new("fleet-surge", unit, fleet::surge) },
    ];
    rows.map(|row| Row { peers: &[], runtime: Some(Runtime::CurrentThread), is_long: true, ..row }).into()
}

fn service() -> Vec<Row> {
    let spans = Row::load("spans", Load { site: Site::StandIn, ..BASE });
    let shutdown = |name, is_cut_off| Row {
        runtime: Some(Runtime::CurrentThread),
        peers: &[],
        ..Row::new(name, MILLISECONDS, move |trial| shutdown::measure(trial, is_cut_off))
    };
    vec![
        Row { ours: &["handle", "spans-off", "spans-on"], peers: &[], farthest: Duration::ZERO, ..spans },
        shutdown("shutdown", false),
        Row { is_long: true, ..shutdown("shutdown-cut-off", true) }
            .below(shutdown::LIMIT.as_secs_f64() * 1050.0),
    ]
}
