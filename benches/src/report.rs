//! The results as Markdown, padded so that they also read well in a terminal.

use std::time::Duration;

use crate::rows::{Bar, Unit};
use crate::run::{Cell, Entry};

/// Fixed widths, since each line is printed as its cell ends.
const FIGURES: [(&str, usize); 9] = [
    ("Row", 20),
    ("Delay", 8),
    ("Contender", 33),
    ("Median", 19),
    ("Range", 22),
    ("Rounds", 6),
    ("CPU µs each", 11),
    ("p99 ms", 6),
    ("Ratio", 0),
];

pub fn figures_header() -> String {
    header(
        &FIGURES.map(|(name, _)| name.into()),
        &FIGURES.map(|(name, width)| width.max(name.chars().count())),
    )
}

/// A line for each contender of the cell.
pub fn figures(cell: &Cell) -> String {
    let (Unit::Rate(unit) | Unit::Cost(unit)) = cell.row.unit;
    let shown = |value: Option<f64>| value.map(number).unwrap_or_default();
    let entry_line = |entry: &Entry| {
        let figures = || entry.samples.iter().flatten().map(|sample| sample.figure);
        let cells = [
            cell.row.name.clone(),
            distance(cell.delay),
            entry.variant.label(),
            entry.figure().map_or("failed".into(), |figure| format!("{} {unit}", number(figure))),
            format!("{} to {}", shown(figures().reduce(f64::min)), shown(figures().reduce(f64::max))),
            figures().count().to_string(),
            shown(entry.median(|sample| sample.cpu_micros)),
            shown(entry.median(|sample| sample.p99_millis)),
            if entry.variant.contender.is_peer { String::new() } else { verdict(cell, entry) },
        ];
        line(&cells, &FIGURES.map(|(_, width)| width))
    };
    cell.entries.iter().map(entry_line).collect()
}

/// A line for each of our contenders in each row, and a column for each delay.
pub fn ratios(cells: &[Cell], delays: &[Duration]) -> String {
    let mut lines: Vec<Vec<String>> = vec![
        ["Row".into(), "Contender".into()].into_iter().chain(delays.iter().copied().map(distance)).collect(),
    ];
    for cells in cells.chunk_by(|a, b| a.row.name == b.row.name) {
        for (index, entry) in
            cells[0].entries.iter().enumerate().filter(|(_, it)| !it.variant.contender.is_peer)
        {
            let at = |delay: &Duration| {
                let cell = cells.iter().find(|cell| cell.delay == *delay);
                cell.map(|cell| verdict(cell, &cell.entries[index])).unwrap_or_default()
            };
            let names = [format!("`{}`", cells[0].row.name), format!("`{}`", entry.variant.name())];
            lines.push(names.into_iter().chain(delays.iter().map(at)).collect());
        }
    }
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    lines[1..].iter().fold(header(&lines[0], &widths), |table, cells| table + &line(cells, &widths))
}

pub fn failures(cell: &Cell) -> String {
    let failure = |entry: &Entry| {
        let (name, error) = (entry.variant.label(), entry.samples.as_ref().err()?);
        Some(format!("\n{}, {}, {name}: {error}", cell.row.name, distance(cell.delay)))
    };
    cell.entries.iter().filter_map(failure).collect()
}

/// The ratio to the best peer, or the figure where there is no peer, and whether that meets the bar.
fn verdict(cell: &Cell, entry: &Entry) -> String {
    let (Unit::Rate(unit) | Unit::Cost(unit)) = cell.row.unit;
    let Some(figure) = entry.figure() else { return "**failed**".into() };
    let ratio = cell.ratio(entry);
    let result =
        ratio.map_or_else(|| format!("{} {unit}", number(figure)), |ratio| format!("{}x", number(ratio)));
    let (bar, is_met) = match (cell.bar(entry), ratio) {
        (Some(Bar::Times(times)), Some(ratio)) => (format!("{times}x"), ratio >= times),
        (Some(Bar::Below(limit)), _) => (format!("under {limit}"), figure < limit),
        _ => return result,
    };
    format!("{result} ({bar} {})", if is_met { "met" } else { "**missed**" })
}

pub fn distance(delay: Duration) -> String {
    match delay.as_micros() {
        0 => "Loopback".into(),
        micros => format!("{} ms", micros as f64 / 1e3),
    }
}

fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        _ => {
            let digits = format!("{value:.0}");
            let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            groups.join(",")
        }
    }
}

fn header(names: &[String], widths: &[usize]) -> String {
    line(names, widths) + &line(&widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>(), widths)
}

fn line(cells: &[String], widths: &[usize]) -> String {
    let padded: Vec<_> = cells.iter().zip(widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
    format!("| {} |\n", padded.join(" | "))
}
