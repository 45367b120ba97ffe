//! The rows that run by default. The long ones come first, so that the others share the time that is left.

use super::{EVERY_WAY, HANDLE_AND_ARBITER, JAVA, LEVEL, Row, Unit};
use crate::load::{Load, Pace};
use crate::nodes::{MANY, Nodes, SMALL, WRITTEN};
use crate::recipes::{self, queue};
use crate::stage::Site;
use crate::trees::{self, Shape};
use crate::trials;
use crate::worker::Call::*;

const REPEATED: Load = Load { pace: Pace::Again, ..Load::BASE };
const FIRST: Load = Load { nodes: MANY, pace: Pace::First, ..Load::BASE };
const BATCHED_WRITES: Load =
    Load { call: Set, nodes: WRITTEN, site: Site::Ensemble, is_batched: true, ..Load::BASE };

pub fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, measure) in [("walk", trees::walk as trees::Measure), ("cache", trees::load)] {
        for shape in Shape::ALL {
            let unit = Unit::Rate("nodes/s");
            let row = Row::new(format!("{name}-{}", shape.name()), unit, move |trial| measure(trial, shape));
            let row = Row { kind: "tree".into(), finalists: 1, is_long: shape.is_large(), ..row };
            rows.push(
                row.rehearsing(move |trial| measure(trial, shape.small())).times(&[8.0, 6.0, 5.0, 2.0]),
            );
        }
    }
    let at_once = |count| Load {
        nodes: Nodes { count, ..MANY },
        callers: count,
        pace: Pace::Once,
        is_batched: true,
        ..FIRST
    };
    rows.push(
        Row { finalists: 1, is_long: true, ..Row::load("batched-first-100k", at_once(MANY.count)) }
            .rehearsing(move |trial| at_once(10_000).measure(trial))
            .times(&[15.0, 12.0, 10.0, 5.0]),
    );
    for callers in [10_000, 256, 16, 1] {
        rows.push(Row::load(format!("first-{callers}"), Load { callers, ..FIRST }).level());
    }
    let one = Nodes { count: 1, ..SMALL };
    rows.extend([
        Row::load("first-1-busy", Load { callers: 1, busy_threads: 2, ..FIRST }).level(),
        Row::load("batched-create", Load { call: Create, ..BATCHED_WRITES }).times(&[5.0, 5.0, 5.0, 2.0]),
        Row::load("batched-set", BATCHED_WRITES).times(&[5.0, 5.0, 5.0, 2.0]),
        Row::load("batched-delete", Load { call: Delete, ..BATCHED_WRITES }).times(&[5.0, 5.0, 5.0, 2.0]),
        Row::load("batched-mix", Load { call: Mix50, nodes: SMALL, ..BATCHED_WRITES })
            .times(&[5.0, 5.0, 4.0, LEVEL]),
        Row::load("batched-refused", Load { call: SetSomeRefused, ..BATCHED_WRITES }).times(&[2.0; 4]),
    ]);
    for callers in [1, 4] {
        rows.extend([
            Row::load(format!("batched-get-{callers}"), Load { callers, is_batched: true, ..FIRST }).level(),
            Row::load(format!("batched-set-{callers}"), Load { callers, ..BATCHED_WRITES }).level(),
        ]);
    }
    rows.extend([
        Row { ours: EVERY_WAY, ..Row::load("repeat-4096", REPEATED) }.times(&[20.0, 15.0, 4.0, LEVEL]),
        Row::load("repeat-one", Load { nodes: one, ..REPEATED }).times(&[25.0, 15.0, 4.0, LEVEL]),
        Row::load("repeat-16-callers", Load { callers: 16, ..REPEATED }).times(&[2.5]),
        Row { ours: HANDLE_AND_ARBITER, ..Row::load("repeat-tls", Load { site: Site::Tls, ..REPEATED }) }
            .times(&[8.0]),
    ]);
    for (parent, size) in [("/60kb", 60_000), ("/100kb", 100_000)] {
        let load = Load { nodes: Nodes { parent, count: 256, size }, ..REPEATED };
        rows.push(Row::load(format!("repeat-{}", &parent[1..]), load).level());
    }
    rows.push(Row::new("live-get", Unit::Cost("of Cache::get_json's time"), recipes::live_get).below(0.1));
    for workers in [1, 4] {
        let row = Row::new(format!("queue-{workers}"), Unit::Rate("jobs/s"), move |trial| {
            queue::jobs(trial, workers)
        });
        rows.push(Row { kind: "queue".into(), peers: JAVA, ..row }.times(&[3.0; 4]));
    }
    let events = Row::new("stand-in-events", Unit::Rate("events/s"), trials::events);
    rows.extend([
        Row { ours: EVERY_WAY, ..Row::load("stand-in-get", Load { site: Site::StandIn, ..Load::BASE }) }
            .times(&[2.0]),
        Row { ours: HANDLE_AND_ARBITER, ..events }.times(&[2.0]),
        Row::new("tls-connect", Unit::Cost("ms"), |trial| {
            trials::connect(trial, &trial.stage.tls_and_sasl()?)
        })
        .level(),
    ]);
    rows
}
