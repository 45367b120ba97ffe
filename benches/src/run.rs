//! Runs the rows: heats pick the contenders of a row, which are then measured in turn at each delay.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::Options;
use crate::contenders::{CONTENDERS, Contender, Program, Variant};
use crate::process::Process;
use crate::rows::{Bar, Measure, Row};
use crate::stage::Stage;
use crate::trials::{Sample, Trial, median};

const ROUNDS: u16 = 3;
const MOST_ROUNDS: u16 = 21;

/// One row at one delay.
pub struct Cell<'a> {
    pub row: &'a Row,
    pub delay: Duration,
    pub entries: Vec<Entry>,
}

/// One contender's part in a cell.
#[derive(Clone)]
pub struct Entry {
    pub variant: Variant,
    /// One for each round. A single failure discards them all.
    pub samples: Result<Vec<Sample>, String>,
}

impl Entry {
    pub fn median(&self, of: impl Fn(&Sample) -> Option<f64>) -> Option<f64> {
        median(self.samples.iter().flatten().filter_map(of))
    }

    pub fn figure(&self) -> Option<f64> {
        self.median(|sample| Some(sample.figure))
    }
}

impl Cell<'_> {
    pub fn best_peer(&self) -> Option<&Entry> {
        let peers = self.entries.iter().filter(|entry| entry.variant.contender.is_peer);
        let merits = peers.filter_map(|entry| Some((self.row.unit.ratio(entry.figure()?, 1.0), entry)));
        merits.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, entry)| entry)
    }

    pub fn ratio(&self, entry: &Entry) -> Option<f64> {
        Some(self.row.unit.ratio(entry.figure()?, self.best_peer()?.figure()?))
    }

    pub fn bar(&self, entry: &Entry) -> Option<Bar> {
        self.row.bar(entry.variant.name(), self.delay)
    }

    /// Whether some rounds meet a bar and others miss it.
    fn is_in_doubt(&self) -> bool {
        let Some(Entry { samples: Ok(theirs), .. }) = self.best_peer() else { return false };
        self.entries.iter().any(|entry| {
            let (Some(Bar::Times(times)), Ok(ours)) = (self.bar(entry), &entry.samples) else { return false };
            let ratios =
                ours.iter().zip(theirs.iter().cycle()).map(|(a, b)| self.row.unit.ratio(a.figure, b.figure));
            (1..ours.len()).contains(&ratios.filter(|ratio| *ratio >= times).count())
        })
    }
}

pub struct Run<'a> {
    options: &'a Options,
    /// By their variants' labels. They live for the whole run, so a JVM stays warm.
    processes: HashMap<String, Option<Process>>,
    /// The kinds of work that Java has been warmed up for.
    compiled: HashSet<String>,
    stage: Stage,
}

impl<'a> Run<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let stage = Stage::new(options.warm_up, options.zkctl.clone())?;
        Ok(Self { options, processes: HashMap::new(), compiled: HashSet::new(), stage })
    }

    /// Calls `show` as each cell ends.
    pub fn measure<'r>(&mut self, rows: &'r [Row], show: impl Fn(&Cell)) -> Result<Vec<Cell<'r>>> {
        let (options, end, mut cells) = (self.options, Instant::now() + self.options.budget, Vec::new());
        let delays = |row: &'r Row| options.delays.iter().copied().filter(|delay| *delay <= row.farthest);
        let mut left = rows.iter().flat_map(delays).count() as u32;
        for row in rows {
            let mut chosen = None;
            for delay in delays(row) {
                // Taken before the heats, which thereby count against the row's first cell.
                let share_ends = Instant::now() + end.saturating_duration_since(Instant::now()) / left;
                let entries = chosen.get_or_insert_with(|| self.heats(row, delay)).clone();
                let mut cell = Cell { row, delay, entries };
                self.rounds(&mut cell, share_ends)?;
                show(&cell);
                cells.push(cell);
                left -= 1;
            }
        }
        Ok(cells)
    }

    fn takes_part(&self, row: &Row, contender: &Contender) -> bool {
        let is_listed = row.ours.contains(&contender.name) || row.peers.contains(&contender.name);
        if self.options.only.is_empty() {
            return is_listed;
        }
        let is_client = !contender.is_peer && !matches!(contender.program, Program::Tool);
        let may_join = is_client && row.ours.contains(&"handle");
        (is_listed || may_join) && self.options.only.iter().any(|name| name == contender.name)
    }

    /// Our contenders, the best peers and any that failed, each on its faster runtime.
    fn heats(&mut self, row: &Row, delay: Duration) -> Vec<Entry> {
        let contenders: Vec<_> = CONTENDERS.iter().filter(|it| self.takes_part(row, it)).collect();
        let (peers, ours): (Vec<_>, Vec<_>) = contenders.into_iter().partition(|it| it.is_peer);
        let mut peers: Vec<_> = peers.into_iter().map(|peer| self.heat(row, delay, peer)).collect();
        peers.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut entries: Vec<_> =
            ours.into_iter().map(|contender| self.heat(row, delay, contender).0).collect();
        for (place, (entry, _)) in peers.into_iter().enumerate() {
            if place < row.finalists || entry.samples.is_err() || !self.options.only.is_empty() {
                entries.push(entry);
            }
        }
        entries
    }

    /// Gives each variant an unmeasured turn. Returns the best, and a number that is higher for a better figure.
    fn heat(&mut self, row: &Row, delay: Duration, contender: &'static Contender) -> (Entry, f64) {
        let (variants, measure) =
            (contender.variants(row.runtime), row.rehearse.as_ref().unwrap_or(&row.measure));
        let mut best = (Entry { variant: variants[0], samples: Ok(Vec::new()) }, 0.0);
        if row.is_long && row.rehearse.is_none() {
            return best;
        }
        let is_cold = matches!(contender.program, Program::Java) && self.compiled.insert(row.kind.clone());
        let warm_up = if is_cold { self.options.warm_up / 4 } else { Duration::ZERO };
        for variant in variants {
            let mut start = None;
            while start.is_none_or(|start: Instant| start.elapsed() < warm_up) {
                let merit = match self.sample(measure, variant, delay) {
                    Ok(sample) => row.unit.ratio(sample.figure, 1.0),
                    Err(error) => return (Entry { variant, samples: Err(error) }, 0.0),
                };
                if merit > best.1 {
                    (best.0.variant, best.1) = (variant, merit);
                }
                // The first turn is not counted, as it may have had to start a server.
                start.get_or_insert_with(Instant::now);
            }
        }
        best
    }

    fn rounds(&mut self, cell: &mut Cell, share_ends: Instant) -> Result<()> {
        let perf = self.attach_perf(&cell.entries)?;
        let is_shortened = cell.row.is_long && self.options.rounds.is_none();
        let least =
            self.options.rounds.unwrap_or(if is_shortened && cell.row.peers.is_empty() { 1 } else { ROUNDS });
        let (count, mut last_round) = (cell.entries.len(), Duration::ZERO);
        for round in 0..self.options.rounds.unwrap_or(MOST_ROUNDS) {
            let start = Instant::now();
            if round >= least && (!cell.is_in_doubt() || start + last_round > share_ends) {
                break;
            }
            // Each round starts one further on, so that nobody is always first.
            for turn in 0..count {
                let entry = &mut cell.entries[(usize::from(round) + turn) % count];
                let sits_out = is_shortened && entry.variant.contender.is_peer && round != ROUNDS / 2;
                if let (Ok(samples), false) = (&mut entry.samples, sits_out) {
                    match self.sample(&cell.row.measure, entry.variant, cell.delay) {
                        Ok(sample) => samples.push(sample),
                        Err(error) => entry.samples = Err(error),
                    }
                }
            }
            last_round = start.elapsed();
        }
        if let Some(mut perf) = perf {
            perf.wait()?;
        }
        Ok(())
    }

    fn sample(&mut self, measure: &Measure, variant: Variant, delay: Duration) -> Result<Sample, String> {
        let process = self.processes.entry(variant.label()).or_default();
        let sample =
            measure(&mut Trial { stage: &self.stage, variant, process, delay, time: self.options.seconds });
        sample.map_err(|error| {
            // The process may still be working, which would disturb the others.
            *process = None;
            format!("{error:#}")
        })
    }

    /// Perf runs until `cat` ends, which it does when waiting for perf closes its input.
    fn attach_perf(&self, entries: &[Entry]) -> Result<Option<Child>> {
        let processes =
            entries.iter().filter_map(|entry| self.processes.get(&entry.variant.label())?.as_ref());
        let ids: Vec<_> = processes.map(|process| process.id().to_string()).collect();
        let Some(arguments) = self.options.perf.as_ref().filter(|_| !ids.is_empty()) else { return Ok(None) };
        let mut perf = Command::new("perf")
            .args(arguments.split_whitespace())
            .args(["-p", &ids.join(","), "--", "cat"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start perf")?;
        // The echo shows that perf has attached.
        if let (Some(input), Some(output)) = (&mut perf.stdin, &mut perf.stdout) {
            input
                .write_all(b"\n")
                .and_then(|()| output.read_exact(&mut [0]))
                .context("perf did not attach")?;
        }
        Ok(Some(perf))
    }
}
