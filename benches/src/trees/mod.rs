//! The rows for subtrees and the cache.

pub mod jobs;
mod shape;
mod trials;

use self::shape::Shape;
use crate::contenders::Feature;
use crate::rows::{Bar, ROW, Row, Unit};

/// The four rows of one kind of work. Contenders warm up on the smaller tree.
macro_rules! rows {
    ($name:literal, $title:literal, $trial:path, $row:expr) => {
        [
            row!($name, $title, $trial, $row, wide, "10k", 10_000),
            row!($name, $title, $trial, $row, deep, "10k", 10_000),
            row!($name, $title, $trial, $row, wide, "100k", 100_000),
            row!($name, $title, $trial, $row, deep, "100k", 100_000),
        ]
    };
}

macro_rules! row {
    ($name:literal, $title:literal, $trial:path, $row:expr, $shape:ident, $size:literal, $count:literal) => {
        Row {
            name: concat!($name, "-", stringify!($shape), "-", $size),
            title: $title,
            most_rounds: if $count > 10_000 { $row.most_rounds.div_ceil(2) } else { $row.most_rounds },
            measure: |trial| $trial(trial, Shape::$shape($count)),
            rehearse: match $row.rehearse {
                None => Some(|trial| $trial(trial, Shape::$shape(10_000))),
                own => own,
            },
            ..$row
        }
    };
}

const READ: Row = Row {
    unit: Unit::Rate("nodes/s"),
    needs: &[Feature::Walk],
    ours: &["handle"],
    bar: Bar::Times(5.0),
    most_rounds: 5,
    ..ROW
};
const DELETE: Row = Row { needs: &[Feature::TreeRecipes], bar: Bar::Times(10.0), ..READ };
const MEMORY: Row = Row {
    unit: Unit::Cost("bytes a node"),
    bar: Bar::Times(2.0),
    most_rounds: 1,
    rehearse: Some(|trial| trials::load(trial, Shape::deep(100))),
    ..DELETE
};
const LINEAR: Row = Row {
    unit: Unit::Cost("worst growth"),
    peers: false,
    bar: Bar::Below(2.0),
    most_rounds: 1,
    only_when_named: true,
    rehearse: Some(|trial| trials::delete(trial, Shape::deep(10_000))),
    ..READ
};

pub const ROWS: &[&[Row]] = &[
    &rows!("walk", "Walk with data; java is Curator's cache", trials::walk, READ),
    &rows!("cache", "Load a cache; java is Curator's, and zookeeper-client only walks", trials::load, READ),
    &rows!("delete", "Recursive delete; java is ZKUtil, in batches", trials::delete, DELETE),
    &rows!("memory", "Memory of a cache; java is Curator's", trials::memory, MEMORY),
    &[
        Row {
            name: "linear-wide",
            title: "Cost of a node in a wide tree of 1,000,000, over that in one of 100,000",
            measure: |trial| trials::growth(trial, Shape::wide),
            ..LINEAR
        },
        Row {
            name: "linear-deep",
            title: "Cost of a node in a deep tree of 1,000,000, over that in one of 100,000",
            measure: |trial| trials::growth(trial, Shape::deep),
            ..LINEAR
        },
    ],
];
