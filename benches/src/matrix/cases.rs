//! The rows of the matrix. Each departs from [`BASE`] along one axis.

use super::load::{Load, Site};
use super::surge::Surge;
use super::{Case, Work};
use crate::nodes::Nodes;
use crate::recipes::Recipe;
use crate::rows::{FAMILIES, MEGABYTE, SMALL, WATCHED, WRITTEN};
use crate::tool::everyday::COMMANDS;
use crate::worker::Call::{self, *};
use crate::worker::{Runtime, word};

const BASE: Load = Load { call: Get, nodes: SMALL, callers: 256, site: Site::Plain };

/// The peers that are the fastest in some row outside the matrix. Each further list is one shorter.
const ALL: &[&str] = &["java", "zookeeper-client", "tokio-zookeeper", "c"];
const NOT_C: &[&str] = ALL.split_at(3).0;
const MODERN: &[&str] = ALL.split_at(2).0;
const JAVA: &[&str] = ALL.split_at(1).0;

const OPERATIONS: &[(Call, Nodes, &[&str])] = &[
    (Get, SMALL, ALL),
    (Exists, SMALL, ALL),
    (Children, FAMILIES, NOT_C),
    (ChildrenStat, FAMILIES, MODERN),
    (GetAcl, SMALL, NOT_C),
    (SetAcl, WRITTEN, NOT_C),
    (Set, WRITTEN, ALL),
    (Create, SMALL, NOT_C),
    (CreateSequential, SMALL, NOT_C),
    (CreateEphemeral, SMALL, NOT_C),
    (CreateContainer, SMALL, MODERN),
    (Delete, SMALL, NOT_C),
    (Multi, WRITTEN, NOT_C),
    (MultiRead, FAMILIES, MODERN),
    (Sync, SMALL, MODERN),
    (GetWatch, SMALL, ALL),
    (ExistsWatch, SMALL, NOT_C),
    (ChildrenWatch, SMALL, NOT_C),
    (AddDropWatch, SMALL, MODERN),
    (AddRemoveWatch, SMALL, MODERN),
    (Ephemerals, SMALL, MODERN),
    // Java has no asynchronous form of it.
    (WhoAmI, SMALL, &["zookeeper-client"]),
];

/// A name, the nodes to read, the parent of those to write, and how many write at once.
const SIZES: &[(&str, Nodes, &str, usize)] = &[
    ("0b", Nodes { parent: "/0b", count: 4096, size: 0 }, "/0b-written", 256),
    ("1kb", Nodes { parent: "/1kb", count: 4096, size: 1000 }, "/1kb-written", 256),
    ("10kb", Nodes { parent: "/10kb", count: 512, size: 10_000 }, "/10kb-written", 256),
    ("100kb", Nodes { parent: "/100kb", count: 256, size: 100_000 }, "/100kb-written", 64),
    ("1mb", MEGABYTE, "/1mb-written", 16),
];

/// A recipe, its sessions, its unit and its peers.
const RECIPES: &[(Recipe, usize, &str, &[&str])] = &[
    (Recipe::Mutex, 1, "locks/s", MODERN),
    (Recipe::Mutex, 4, "hand-overs/s", MODERN),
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

pub fn all() -> Vec<Case> {
    let mut cases = Vec::new();
    for &(call, nodes, peers) in OPERATIONS {
        cases.push(Case { peers, ..case(format!("op-{}", word(call)), Load { call, nodes, ..BASE }) });
    }
    // For each such call the server goes through all its nodes.
    let count = Load { call: CountDescendants, nodes: FAMILIES, callers: 16, ..BASE };
    cases.push(Case { peers: MODERN, ..case("op-count-descendants".into(), count) });
    // A standalone server's configuration is empty.
    let config = Load { call: GetConfig, site: Site::Ensemble, ..BASE };
    cases.push(Case { peers: MODERN, ..case("op-get-config".into(), config) });
    for &(name, nodes, parent, callers) in SIZES {
        let site = if nodes.size < 100_000 { Site::Plain } else { Site::Roomy };
        let read = case(format!("size-get-{name}"), Load { nodes, site, ..BASE });
        cases.push(Case { ours: &["handle", "address", "unmerged"], ..read });
        let write = Load { call: Set, nodes: Nodes { parent, ..nodes }, callers, site };
        cases.push(case(format!("size-set-{name}"), write));
    }
    for nodes in
        [Nodes { parent: "/one", count: 1, ..SMALL }, Nodes { parent: "/few", count: 64, ..SMALL }, WATCHED]
    {
        cases.push(case(format!("nodes-get-{}", nodes.count), Load { nodes, ..BASE }));
    }
    cases.push(case("callers-get-1".into(), small(Get, 1)));
    for callers in [4, 16, 64, 256, 1000, 10_000] {
        for (name, runtime) in [("one-thread", Runtime::CurrentThread), ("threads", Runtime::MultiThread)] {
            let case = case(format!("callers-get-{callers}-{name}"), small(Get, callers));
            cases.push(Case { runtime: Some(runtime), ..case });
        }
    }
    let sweeps: [(_, _, &[_]); 5] = [
        ("callers", Site::Plain, &[(Set, 1), (Set, 16), (Set, 10_000)]),
        ("mix", Site::Plain, &[(Mix90, 16), (Mix90, 256), (Mix50, 16), (Mix50, 256)]),
        ("delay", Site::Delayed, &[(Get, 1), (Get, 16), (Get, 256), (Set, 256)]),
        ("ensemble", Site::Ensemble, &[(Get, 256), (Set, 1), (Set, 256), (Mix90, 256)]),
        ("secure", Site::Tls, &[(Get, 1), (Get, 256), (Set, 256)]),
    ];
    for (axis, site, points) in sweeps {
        for &(call, callers) in points {
            let name = format!("{axis}-{}-{callers}", word(call)).replace("mix-mix", "mix-");
            cases.push(case(name, Load { site, ..small(call, callers) }));
        }
    }
    let (_, nodes, parent, callers) = SIZES[3];
    let large = Load { call: Get, nodes, callers, site: Site::Tls };
    cases.push(case("secure-get-100kb".into(), large));
    cases
        .push(case("secure-set-100kb".into(), Load { call: Set, nodes: Nodes { parent, ..nodes }, ..large }));
    for &(recipe, sessions, unit, peers) in RECIPES {
        let (name, work) = (format!("recipe-{}-{sessions}", word(recipe)), Work::Recipe(recipe, sessions));
        cases.push(Case { name, unit, work, ours: &["handle", "arbiter"], peers, runtime: None });
    }
    for command in COMMANDS {
        let (name, work) = (format!("cli-{}", command.name), Work::Command(command));
        cases.push(Case { name, unit: "runs/s", work, ours: &[], peers: &[], runtime: None });
    }
    for (clients, callers) in [(1, 256), (4, 256), (1, 10_000)] {
        let (work, ours) = (Work::Surge(Surge { clients, callers }), &["handle", "unmerged"]);
        cases.push(Case { work, ours, ..case(format!("surge-{clients}x{callers}"), BASE) });
    }
    cases
}

fn small(call: Call, callers: usize) -> Load {
    Load { call, callers, nodes: if call == Set { WRITTEN } else { SMALL }, ..BASE }
}

fn case(name: String, load: Load) -> Case {
    Case {
        name,
        unit: "calls/s",
        work: Work::Load(load),
        ours: if load.callers == 1 { &["handle", "address", "arbiter"] } else { &["handle", "address"] },
        peers: if load.site == Site::Tls { MODERN } else { ALL },
        runtime: None,
    }
}
