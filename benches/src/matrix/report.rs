//! The matrix as Markdown.

use anyhow::Result;

use super::surge::{HEAP, RESIDENT};
use super::{Case, Work};
use crate::report::{figure, markdown, note, number};
use crate::trials::{P99, Sample};

/// Fixed widths, since each line is printed as its row ends.
const COLUMNS: [(&str, usize); 7] = [
    ("row", 28),
    ("unit", 13),
    ("handle or zkctl", 17),
    ("address", 17),
    ("also", 26),
    ("best peer", 23),
    ("p99 ms: ours, peer", 18),
];

pub struct Entry {
    pub name: &'static str,
    pub samples: Result<Vec<Sample>>,
}

pub struct Line<'a> {
    pub case: &'a Case,
    pub entries: Vec<Entry>,
}

type Measured<'a> = (&'static str, &'a [Sample]);

pub fn header() -> String {
    padded(COLUMNS.map(|(name, _)| name.into())) + &padded(COLUMNS.map(|(_, width)| "-".repeat(width)))
}

fn padded(cells: [String; 7]) -> String {
    let cells: Vec<_> =
        cells.iter().zip(COLUMNS).map(|(cell, (_, width))| format!("{cell:width$}")).collect();
    format!("| {} |\n", cells.join(" | "))
}

fn shown(value: f64) -> String {
    if value.is_nan() { "-".into() } else { number(value) }
}

impl Line<'_> {
    fn measured(&self) -> impl Iterator<Item = Measured<'_>> {
        self.entries.iter().filter_map(|entry| Some((entry.name, entry.samples.as_deref().ok()?)))
    }

    fn best_peer(&self) -> Option<Measured<'_>> {
        let peers =
            self.measured().filter(|(name, _)| !self.case.ours.contains(name) && !self.case.judges(name));
        peers.max_by(|a, b| figure(a.1).total_cmp(&figure(b.1)))
    }

    /// The slowest of those that the row is judged on.
    fn judged(&self) -> Option<Measured<'_>> {
        let judged = self.measured().filter(|(name, _)| self.case.judges(name));
        judged.min_by(|a, b| figure(a.1).total_cmp(&figure(b.1)))
    }

    fn ratio(&self, samples: &[Sample]) -> Option<f64> {
        Some(figure(samples) / figure(self.best_peer()?.1)).filter(|ratio| !ratio.is_nan())
    }

    fn cell(&self, name: &str) -> Option<String> {
        let Ok(samples) = &self.entries.iter().find(|entry| entry.name == name)?.samples else {
            return Some("failed".into());
        };
        let ratio = self.ratio(samples).map(|ratio| format!(" ({}x)", number(ratio)));
        Some(number(figure(samples)) + &ratio.unwrap_or_default())
    }

    pub fn text(&self) -> String {
        let also =
            ["arbiter", "unmerged"].iter().find_map(|name| Some(format!("{name} {}", self.cell(name)?)));
        let p99 = |of: Option<Measured>| shown(of.map_or(f64::NAN, |(_, samples)| note(samples, P99)));
        let cells = [
            Some(self.case.name.clone()),
            Some(self.case.unit.into()),
            self.cell("handle").or(self.cell("zkctl")),
            self.cell("address"),
            also,
            self.best_peer().map(|(name, samples)| format!("{name} {}", number(figure(samples)))),
            Some(format!("{}, {}", p99(self.judged()), p99(self.best_peer()))),
        ];
        padded(cells.map(Option::unwrap_or_default))
    }
}

/// The server's memory in the surges, the rows by their worst ratio, and the failures.
pub fn summary(lines: &[Line]) -> String {
    let mut text = String::new();
    let mut table = |header: &[&str], rows: Vec<Vec<String>>| {
        if !rows.is_empty() {
            let header = header.iter().map(ToString::to_string).collect();
            text += &format!("\n{}", markdown([vec![header], rows].concat()));
        }
    };
    let surges = lines.iter().filter(|line| matches!(line.case.work, Work::Surge(_))).flat_map(|line| {
        line.measured().map(|(name, samples)| {
            let survives = if samples.iter().all(|sample| sample.figure > 0.0) { "yes" } else { "NO" };
            let figures = [note(samples, HEAP), note(samples, RESIDENT), figure(samples), note(samples, P99)];
            [&line.case.name, name, survives]
                .map(String::from)
                .into_iter()
                .chain(figures.map(shown))
                .collect()
        })
    });
    table(&["row", "contender", "server survives", HEAP, RESIDENT, "calls/s", P99], surges.collect());

    let rank = |line: &Line| {
        let ((ours, samples), (peer, _)) = line.judged().zip(line.best_peer())?;
        let ratio = line.ratio(samples)?;
        Some((ratio, vec![format!("{}x", number(ratio)), line.case.name.clone(), ours.into(), peer.into()]))
    };
    let mut ranked: Vec<_> = lines.iter().filter_map(rank).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    table(&["worst ratio", "row", "of", "against"], ranked.into_iter().map(|(_, cells)| cells).collect());

    for line in lines {
        for Entry { name, samples } in &line.entries {
            if let Err(error) = samples {
                text += &format!("\n{}: {name} failed: {error:#}\n", line.case.name);
            }
        }
    }
    text
}
