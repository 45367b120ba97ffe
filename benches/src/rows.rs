//! What is measured, and against which bar. A new row is one entry in [`ROWS`].

use anyhow::Result;

use self::Bar::*;
use crate::contenders::Feature;
use crate::nodes::Nodes;
use crate::recipes::{self, Recipe};
use crate::trials::{self, Sample, Trial};
use crate::worker::Call::{Get, Set};

pub const SMALL: Nodes = Nodes { parent: "/small", count: 4096, size: 100 };
pub const WRITTEN: Nodes = Nodes { parent: "/written", ..SMALL };
/// Each has [`crate::worker::CHILDREN`] children.
pub const FAMILIES: Nodes = Nodes { parent: "/families", count: 1024, size: 100 };
pub const MEGABYTE: Nodes = Nodes { parent: "/1mb", count: 32, size: 1_000_000 };
const LARGE: Nodes = Nodes { parent: "/large", count: 256, size: 100_000 };
pub const WATCHED: Nodes = Nodes { parent: "/watched", count: 100_000, size: 100 };

/// Two clients that both wait for the server differ by this much from run to run.
const LEVEL: f64 = 0.95;

pub fn all() -> impl Iterator<Item = &'static Row> {
    ROWS.iter().chain(crate::trees::ROWS.iter().copied().flatten())
}

const ROWS: &[Row] = &[
    Row {
        name: "read-256",
        title: "256 concurrent readers of 100-byte nodes",
        named: &[("batched-by-hand", Shown)],
        bar: Times(10.0),
        measure: |trial| trial.rate(Get, &trial.stage.plain(SMALL)?, SMALL, 256),
        ..ROW
    },
    Row {
        name: "read-16",
        title: "16 concurrent readers of 100-byte nodes",
        named: &[("batched-by-hand", Shown)],
        bar: Times(4.0),
        measure: |trial| trial.rate(Get, &trial.stage.plain(SMALL)?, SMALL, 16),
        ..ROW
    },
    Row {
        name: "read-single",
        title: "One call at a time",
        named: &[("arbiter", Times(LEVEL))],
        bar: TimesThese(1.0, &["java", "c"]),
        measure: |trial| trial.rate(Get, &trial.stage.plain(SMALL)?, SMALL, 1),
        ..ROW
    },
    Row {
        name: "read-large",
        title: "256 concurrent readers of 100 KB nodes",
        ours: &["handle", "unmerged"],
        measure: |trial| trial.rate(Get, &trial.stage.plain(LARGE)?, LARGE, 256),
        ..ROW
    },
    Row {
        name: "write-256",
        title: "256 concurrent writers of 100-byte nodes",
        bar: TimesWithLessCpu(LEVEL),
        measure: |trial| trial.rate(Set, &trial.stage.plain(WRITTEN)?, WRITTEN, 256),
        ..ROW
    },
    Row {
        name: "stand-in",
        title: "256 concurrent readers, a stand-in server that answers at once, merging off",
        named: &[("arbiter", Times(4.0))],
        bar: Times(2.0),
        measure: |trial| trial.rate(Get, &trial.stage.stand_in(), SMALL, 256),
        ..ROW
    },
    Row {
        name: "watch-events",
        title: "Events of one persistent watch, from the stand-in server",
        unit: Unit::Rate("events/s"),
        needs: &[Feature::PersistentWatches],
        ours: &["handle", "arbiter"],
        bar: Times(2.0),
        measure: trials::events,
        ..ROW
    },
    Row {
        name: "watch-set",
        title: "100,000 watches set",
        unit: Unit::Cost("ms"),
        ours: &["handle"],
        bar: Times(1.0),
        most_rounds: 2,
        measure: |trial| trials::set_watches(trial, WATCHED),
        rehearse: Some(|trial| trials::set_watches(trial, SMALL)),
        ..ROW
    },
    Row {
        name: "watch-restore",
        title: "100,000 watches restored: from a cut to the next successful call",
        unit: Unit::Cost("ms"),
        needs: &[Feature::WatchRestore],
        ours: &["handle"],
        bar: Times(1.0),
        most_rounds: 3,
        measure: |trial| trials::restore_watches(trial, WATCHED, 3),
        rehearse: Some(|trial| trials::restore_watches(trial, SMALL, 1)),
        ..ROW
    },
    Row {
        name: "watch-memory",
        title: "Memory for each of 100,000 watches, beyond its path",
        unit: Unit::Cost("bytes"),
        peers: false,
        ours: &["handle"],
        bar: Below(300.0),
        most_rounds: 3,
        measure: |trial| trials::watch_memory(trial, WATCHED),
        ..ROW
    },
    Row {
        name: "failover",
        title: "From a killed follower to the next successful call",
        unit: Unit::Cost("ms"),
        needs: &[Feature::Failover],
        ours: &["handle"],
        bar: TimesThese(5.0, &["java"]),
        measure: trials::failover,
        rehearse: Some(|trial| trials::connect(trial, &trial.stage.ensemble()?.endpoint)),
        ..ROW
    },
    Row {
        name: "lock-2",
        title: "Hand-overs of one lock among 2 sessions; java is Curator",
        unit: Unit::Rate("hand-overs/s"),
        needs: &[Feature::Locks],
        ours: &["handle", "arbiter"],
        bar: Times(1.0),
        measure: |trial| recipes::turns(trial, Recipe::Mutex, 2),
        ..ROW
    },
    Row {
        name: "lock-8",
        title: "Hand-overs of one lock among 8 sessions; java is Curator",
        unit: Unit::Rate("hand-overs/s"),
        needs: &[Feature::Locks],
        ours: &["handle", "arbiter"],
        bar: Times(1.0),
        measure: |trial| recipes::turns(trial, Recipe::Mutex, 8),
        ..ROW
    },
    Row {
        name: "tls-read",
        title: "256 concurrent readers of 100-byte nodes over TLS",
        needs: &[Feature::Security],
        ours: &["handle", "arbiter"],
        bar: Times(8.0),
        measure: |trial| trial.rate(Get, &trial.stage.tls(SMALL)?, SMALL, 256),
        ..ROW
    },
    Row {
        name: "tls-connect",
        title: "Connect over TLS, authenticate with DIGEST-MD5 and read one node",
        unit: Unit::Cost("ms"),
        needs: &[Feature::Security],
        ours: &["handle"],
        bar: Times(1.0),
        measure: |trial| trials::connect(trial, &trial.stage.tls_and_sasl()?),
        ..ROW
    },
];

/// What a row has unless it says otherwise.
pub const ROW: Row = Row {
    name: "",
    title: "",
    unit: Unit::Rate("calls/s"),
    peers: true,
    needs: &[],
    ours: &["handle", "address", "arbiter"],
    bar: Shown,
    named: &[],
    most_rounds: u16::MAX,
    only_when_named: false,
    measure: |_| anyhow::bail!("the row has no measurement"),
    rehearse: None,
};

pub type Measure = fn(&mut Trial) -> Result<Sample>;

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub unit: Unit,
    /// Whether the peers run: those that have every feature in `needs`.
    pub peers: bool,
    pub needs: &'static [Feature],
    /// The contenders that are held to `bar`.
    pub ours: &'static [&'static str],
    pub bar: Bar,
    /// Contenders with a bar of their own.
    pub named: &'static [(&'static str, Bar)],
    pub most_rounds: u16,
    pub only_when_named: bool,
    pub measure: Measure,
    /// Warms a contender up and picks its runtime, where `measure` would take too long for that.
    pub rehearse: Option<Measure>,
}

impl Row {
    pub fn bar_for(&self, contender: &str) -> Option<Bar> {
        let own = self.named.iter().find(|(name, _)| *name == contender).map(|(_, bar)| *bar);
        own.or(self.ours.contains(&contender).then_some(self.bar))
    }
}

#[derive(Clone, Copy)]
pub enum Unit {
    /// More is better.
    Rate(&'static str),
    /// Less is better.
    Cost(&'static str),
}

impl Unit {
    /// How many times better `figure` is than `other`.
    pub fn ratio(self, figure: f64, other: f64) -> f64 {
        match self {
            Self::Rate(_) => figure / other,
            Self::Cost(_) => other / figure,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Bar {
    /// The ratio is shown and not judged.
    Shown,
    /// At least this many times as good as the best peer.
    Times(f64),
    /// The same, against the best of these peers.
    TimesThese(f64, &'static [&'static str]),
    /// The same, with less CPU for each call than every peer.
    TimesWithLessCpu(f64),
    Below(f64),
}
