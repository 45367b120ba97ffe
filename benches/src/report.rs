//! A row's outcomes as a Markdown table.

use crate::contenders::{CONTENDERS, Role};
use crate::rows::{Bar, Row, Unit};
use crate::run::{Outcome, takes_part};
use crate::trials::{CPU, Sample, median};

pub fn table(row: &Row, outcomes: &[Outcome]) -> String {
    if outcomes.is_empty() {
        return String::new();
    }
    let (Unit::Rate(unit) | Unit::Cost(unit)) = row.unit;
    let first = outcomes.iter().find_map(|outcome| outcome.samples.as_ref().ok()?.first());
    let notes: Vec<_> = first.iter().flat_map(|sample| &sample.notes).map(|(name, _)| *name).collect();
    let header = [&["contender", unit, "range"], &notes[..], &["ratio", "bar", "met"]].concat();
    let mut lines = vec![header.into_iter().map(String::from).collect::<Vec<_>>()];
    let mut failures = String::new();
    for outcome in outcomes {
        let mut cells = vec![outcome.variant.label()];
        match &outcome.samples {
            Ok(samples) => {
                let figures = || samples.iter().map(|sample| sample.figure);
                let (least, most) = (figures().fold(f64::MAX, f64::min), figures().fold(f64::MIN, f64::max));
                cells.extend([number(figure(samples)), format!("{} to {}", number(least), number(most))]);
                cells.extend(notes.iter().map(|name| number(note(samples, name))));
                if let Some(bar) = row.bar_for(outcome.variant.contender.name) {
                    cells.extend(judge(row, bar, samples, outcomes));
                }
            }
            Err(error) => {
                failures += &format!("{} failed: {error:#}\n\n", cells[0]);
                cells.push("failed".into());
            }
        }
        cells.resize(lines[0].len(), String::new());
        lines.push(cells);
    }
    format!("### {}: {}\n\n{}\n{failures}", row.name, row.title, markdown(lines))
}

/// The ratio, the bar and the verdict.
fn judge(row: &Row, bar: Bar, samples: &[Sample], outcomes: &[Outcome]) -> [String; 3] {
    let rivals: Vec<_> = CONTENDERS
        .iter()
        .filter(|peer| matches!(peer.role, Role::Peer(_)) && takes_part(row, peer))
        .filter(|peer| !matches!(bar, Bar::TimesThese(_, names) if !names.contains(&peer.name)))
        .collect();
    let measured: Vec<_> = outcomes
        .iter()
        .filter(|outcome| rivals.iter().any(|rival| rival.name == outcome.variant.contender.name))
        .filter_map(|outcome| Some((outcome.variant.contender.name, outcome.samples.as_ref().ok()?)))
        .collect();
    let closest = measured
        .iter()
        .map(|(name, theirs)| (name, row.unit.ratio(figure(samples), figure(theirs))))
        .min_by(|a, b| a.1.total_cmp(&b.1));
    let reaches = |times| closest.map(|(_, ratio)| ratio >= times);
    let less_cpu = || measured.iter().all(|(_, theirs)| note(samples, CPU) < note(theirs, CPU));
    let (wanted, met) = match bar {
        Bar::Shown => (String::new(), None),
        Bar::Times(times) => (format!("{times}x"), reaches(times)),
        Bar::TimesThese(times, names) => (format!("{times}x {}", names.join(" and ")), reaches(times)),
        Bar::TimesWithLessCpu(times) => {
            (format!("{times}x, less CPU"), reaches(times).map(|it| it && less_cpu()))
        }
        Bar::Below(limit) => (format!("under {limit}"), Some(figure(samples) < limit)),
    };
    let verdict = match met {
        None => "",
        Some(false) => "NO",
        Some(true) if measured.len() < rivals.len() => "yes, of the peers measured",
        Some(true) => "yes",
    };
    [closest.map(|(name, ratio)| format!("{ratio:.2}x {name}")).unwrap_or_default(), wanted, verdict.into()]
}

pub fn figure(samples: &[Sample]) -> f64 {
    median(samples.iter().map(|sample| sample.figure))
}

pub fn note(samples: &[Sample], name: &str) -> f64 {
    median(samples.iter().flat_map(|sample| &sample.notes).filter(|note| note.0 == name).map(|note| note.1))
}

pub fn number(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        ..1000.0 => format!("{value:.0}"),
        _ => {
            let digits = format!("{value:.0}");
            let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
            groups.join(",")
        }
    }
}

/// Padded, so that it also reads well in a terminal.
pub fn markdown(mut lines: Vec<Vec<String>>) -> String {
    let width = |column: usize| lines.iter().map(|cells| cells[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..lines[0].len()).map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |cells: &Vec<String>| {
        let padded: Vec<_> =
            cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        format!("| {} |\n", padded.join(" | "))
    };
    lines.iter().map(line).collect()
}
