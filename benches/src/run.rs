//! Runs a row: warms each contender up, then measures them in turn, round after round.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::Options;
use crate::contenders::{CONTENDERS, Contender, Role, Variant};
use crate::process::Process;
use crate::rows::{Measure, Row};
use crate::stage::Stage;
use crate::trials::{Sample, Trial};

const PATIENCE: Duration = Duration::from_secs(60);

/// One contender's part in one row.
pub struct Outcome {
    pub variant: Variant,
    /// A single failure discards them all.
    pub samples: Result<Vec<Sample>>,
}

pub struct Run<'a> {
    options: &'a Options,
    processes: HashMap<String, Process>,
    pub stage: Stage,
}

pub fn takes_part(row: &Row, contender: &Contender) -> bool {
    match contender.role {
        Role::Peer(features) => row.peers && row.needs.iter().all(|need| features.contains(need)),
        Role::Named => row.bar_for(contender.name).is_some(),
    }
}

impl<'a> Run<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        Ok(Self { options, processes: HashMap::new(), stage: Stage::new(options.warm_up)? })
    }

    pub fn row(&mut self, row: &Row) -> Result<Vec<Outcome>> {
        let only = &self.options.only;
        let mut outcomes: Vec<_> = CONTENDERS
            .iter()
            .filter(|contender| takes_part(row, contender))
            .filter(|contender| only.is_empty() || only.iter().any(|name| name == contender.name))
            .map(|contender| self.warm_up(row, contender))
            .collect();
        let perf = self.attach_perf(&outcomes)?;
        let count = outcomes.len();
        for round in 0..usize::from(self.options.rounds.min(row.most_rounds)) {
            // Each round starts one further on, so that nobody is always first.
            for turn in 0..count {
                let outcome = &mut outcomes[(round + turn) % count];
                if let Ok(samples) = &mut outcome.samples {
                    match self.measure(row.measure, outcome.variant) {
                        Ok(sample) => samples.push(sample),
                        Err(error) => outcome.samples = Err(error),
                    }
                }
            }
        }
        if let Some(mut perf) = perf {
            perf.wait()?;
        }
        Ok(outcomes)
    }

    /// Runs every variant unmeasured, and picks the one that did best.
    fn warm_up(&mut self, row: &Row, contender: &'static Contender) -> Outcome {
        let rehearse = row.rehearse.unwrap_or(row.measure);
        let variants = contender.variants();
        let mut best: Option<(Variant, f64)> = None;
        for &variant in &variants {
            let mut start = None;
            while start.is_none_or(|start: Instant| start.elapsed() < contender.warm_up()) {
                match self.measure(rehearse, variant) {
                    Err(error) => return Outcome { variant, samples: Err(error) },
                    Ok(sample) if best.is_none_or(|(_, best)| row.unit.ratio(sample.figure, best) > 1.0) => {
                        best = Some((variant, sample.figure));
                    }
                    Ok(_) => {}
                }
                // The first turn is not counted, as it may have had to start a server.
                start.get_or_insert_with(Instant::now);
            }
        }
        Outcome { variant: best.map_or(variants[0], |(variant, _)| variant), samples: Ok(Vec::new()) }
    }

    fn measure(&mut self, measure: Measure, variant: Variant) -> Result<Sample> {
        let time = self.options.seconds;
        let process = match self.processes.entry(variant.label()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Process::start(variant, time + PATIENCE)?),
        };
        // After a failure the process may still be working, which would disturb the others.
        measure(&mut Trial { stage: &self.stage, process, time }).inspect_err(|_| {
            self.processes.remove(&variant.label());
        })
    }

    /// Perf runs until `cat` ends, which it does when waiting for perf closes its input.
    fn attach_perf(&self, outcomes: &[Outcome]) -> Result<Option<Child>> {
        let processes = outcomes.iter().filter_map(|outcome| self.processes.get(&outcome.variant.label()));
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
