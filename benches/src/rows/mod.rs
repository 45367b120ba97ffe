//! What is measured, by whom, and against which bars.

mod main_rows;
mod matrix;

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::load::Load;
use crate::stage::Site;
use crate::trials::{Sample, Trial};
use crate::worker::{Runtime, word};

/// The delays for which a row can have a bar.
const DELAYS: [Duration; 4] =
    [Duration::ZERO, Duration::from_micros(300), Duration::from_millis(2), Duration::from_millis(10)];

/// Two clients that both wait for the server differ by this much from run to run.
const LEVEL: f64 = 0.95;

/// The peers, from the one with the most features to the one with the fewest.
const EVERY_PEER: &[&str] = &["java", "zookeeper-client", "tokio-zookeeper", "c", "zookeeper-async"];
const NOT_ASYNC: &[&str] = EVERY_PEER.split_at(4).0;
const NOT_C: &[&str] = EVERY_PEER.split_at(3).0;
const MODERN: &[&str] = EVERY_PEER.split_at(2).0;
const JAVA: &[&str] = EVERY_PEER.split_at(1).0;

const HANDLE: &[&str] = &["handle"];
const HANDLE_AND_ARBITER: &[&str] = &["handle", "arbiter"];
const EVERY_WAY: &[&str] = &["handle", "address", "arbiter"];

pub type Measure = Box<dyn Fn(&mut Trial) -> Result<Sample>>;

pub struct Row {
    pub name: String,
    pub unit: Unit,
    pub measure: Measure,
    /// Picks the peers and runtimes, where `measure` would take too long for that.
    pub rehearse: Option<Measure>,
    /// Rows with the same kind of work share Java's warm-up.
    pub kind: String,
    pub ours: &'static [&'static str],
    pub peers: &'static [&'static str],
    /// How many peers go on from the heats.
    pub finalists: usize,
    /// Where the callers of Rust clients run, if not on the faster runtime for each.
    pub runtime: Option<Runtime>,
    /// Whether a turn takes seconds. By default the peers then have one turn, and so does a row without peers.
    pub is_long: bool,
    /// The greatest delay at which the row makes sense and every peer ends in time.
    pub farthest: Duration,
    /// For the first of [`DELAYS`], and as many more as there are bars.
    bars: Vec<Bar>,
    has_lone_caller: bool,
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
    /// At least this many times as good as the best peer.
    Times(f64),
    Below(f64),
}

impl Row {
    fn new(
        name: impl Into<String>,
        unit: Unit,
        measure: impl Fn(&mut Trial) -> Result<Sample> + 'static,
    ) -> Self {
        let name = name.into();
        Self {
            kind: name.clone(),
            name,
            unit,
            measure: Box::new(measure),
            rehearse: None,
            ours: HANDLE,
            peers: MODERN,
            finalists: 2,
            runtime: None,
            is_long: false,
            farthest: Duration::MAX,
            bars: Vec::new(),
            has_lone_caller: false,
        }
    }

    fn load(name: impl Into<String>, load: Load) -> Self {
        let (is_tls, has_lone_caller) = (load.site == Site::Tls, load.callers == 1);
        Self {
            kind: format!("{} {is_tls}", word(load.call)),
            // The address knows nothing of `batched()`.
            ours: match (load.is_batched, has_lone_caller) {
                (true, true) => HANDLE_AND_ARBITER,
                (true, false) => HANDLE,
                (false, true) => EVERY_WAY,
                (false, false) => &["handle", "address"],
            },
            peers: if is_tls { MODERN } else { load_peers(load) },
            has_lone_caller,
            ..Self::new(name, Unit::Rate("calls/s"), move |trial| load.measure(trial))
        }
    }

    fn times(self, bars: &[f64]) -> Self {
        Self { bars: bars.iter().copied().map(Bar::Times).collect(), ..self }
    }

    fn level(self) -> Self {
        self.times(&[LEVEL; DELAYS.len()])
    }

    /// A figure that needs no peer and does not depend on the network.
    fn below(self, limit: f64) -> Self {
        Self { bars: vec![Bar::Below(limit)], peers: &[], farthest: Duration::ZERO, ..self }
    }

    fn rehearsing(self, rehearse: impl Fn(&mut Trial) -> Result<Sample> + 'static) -> Self {
        Self { rehearse: Some(Box::new(rehearse)), ..self }
    }

    /// A lone caller on loopback is judged on `arbiter`, since the Rust peers also call on the caller's thread.
    pub fn bar(&self, contender: &str, delay: Duration) -> Option<Bar> {
        let is_excused = self.has_lone_caller && delay.is_zero() && contender != "arbiter";
        let bar = self.bars.get(DELAYS.iter().position(|known| *known == delay)?);
        bar.copied().filter(|_| self.ours.contains(&contender) && !is_excused)
    }
}

/// The peers whose workers have the call.
fn load_peers(load: Load) -> &'static [&'static str] {
    use crate::worker::Call::*;
    match load.call {
        Get | Set | Mix90 | Mix50 | GetWatch => EVERY_PEER,
        Exists => NOT_ASYNC,
        Children | GetAcl | SetAcl | Create | CreateSequential | CreateEphemeral | Delete | Multi
        | ExistsWatch | ChildrenWatch | SetSomeRefused | SetRefused => NOT_C,
        ChildrenStat | CreateContainer | MultiRead | Sync | AddDropWatch | AddRemoveWatch
        | CountDescendants | Ephemerals | GetConfig => MODERN,
        // Java has no asynchronous form of it.
        WhoAmI => &["zookeeper-client"],
    }
}

/// A whole name selects that row alone, though others begin with it.
pub fn select(filters: &[String]) -> Result<Vec<Row>> {
    let mut rows = main_rows::rows();
    if filters.is_empty() {
        return Ok(rows);
    }
    rows.extend(matrix::rows());
    let names: Vec<_> = rows.iter().map(|row| row.name.clone()).collect();
    let selects = |filter: &String, name: &str| match names.contains(filter) {
        true => name == filter,
        false => filter == "all" || name.starts_with(filter),
    };
    for filter in filters {
        let is_known = names.iter().any(|name| selects(filter, name));
        ensure!(is_known, "no row's name begins with {filter:?}; see --list all");
    }
    rows.retain(|row| filters.iter().any(|filter| selects(filter, &row.name)));
    Ok(rows)
}
