//! Runs a row: warms each contender up, then measures them in turn, round after round.

use std::collections::hash_map::{Entry, HashMap};
use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::Options;
use crate::contenders::{CONTENDERS, Contender, Role, Variant};
use crate::process::Process;
use crate::rows::{Row, Unit};
use crate::stage::Stage;
use crate::trials::{Sample, Trial};

const PATIENCE: Duration = Duration::from_secs(60);

pub type Measure<'a> = &'a dyn Fn(&mut Trial) -> Result<Sample>;

/// One contender's part in one row.
pub struct Outcome {
    pub variant: Variant,
    /// A single failure discards them all.
    pub samples: Result<Vec<Sample>>,
}

pub struct Run<'a> {
    pub options: &'a Options,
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
        let (options, rehearse) = (self.options, row.rehearse.unwrap_or(row.measure));
        let mut outcomes: Vec<_> = CONTENDERS
            .iter()
            .filter(|contender| takes_part(row, contender) && options.includes(contender.name))
            .map(|it| self.warm_up(&it.variants(), row.unit, &rehearse, options.time(), it.warm_up()).0)
            .collect();
        self.rounds(&mut outcomes, &row.measure, options.time(), options.rounds().min(row.most_rounds))?;
        Ok(outcomes)
    }

    pub fn rounds(
        &mut self,
        outcomes: &mut [Outcome],
        measure: Measure,
        time: Duration,
        rounds: u16,
    ) -> Result<()> {
        let perf = self.attach_perf(outcomes)?;
        let count = outcomes.len();
        for round in 0..usize::from(rounds) {
            // Each round starts one further on, so that nobody is always first.
            for turn in 0..count {
                let outcome = &mut outcomes[(round + turn) % count];
                if let Ok(samples) = &mut outcome.samples {
                    match self.measure(measure, outcome.variant, time) {
                        Ok(sample) => samples.push(sample),
                        Err(error) => outcome.samples = Err(error),
                    }
                }
            }
        }
        if let Some(mut perf) = perf {
            perf.wait()?;
        }
        Ok(())
    }

    /// Runs every variant unmeasured, once and then for `longer`. Picks the one that did best, with its figure.
    pub fn warm_up(
        &mut self,
        variants: &[Variant],
        unit: Unit,
        rehearse: Measure,
        time: Duration,
        longer: Duration,
    ) -> (Outcome, f64) {
        let mut best: Option<(Variant, f64)> = None;
        for &variant in variants {
            let mut start = None;
            while start.is_none_or(|start: Instant| start.elapsed() < longer) {
                match self.measure(rehearse, variant, time) {
                    Err(error) => return (Outcome { variant, samples: Err(error) }, 0.0),
                    Ok(sample) if best.is_none_or(|(_, best)| unit.ratio(sample.figure, best) > 1.0) => {
                        best = Some((variant, sample.figure));
                    }
                    Ok(_) => {}
                }
                // The first turn is not counted, as it may have had to start a server.
                start.get_or_insert_with(Instant::now);
            }
        }
        let (variant, figure) = best.unwrap_or((variants[0], 0.0));
        (Outcome { variant, samples: Ok(Vec::new()) }, figure)
    }

    fn measure(&mut self, measure: Measure, variant: Variant, time: Duration) -> Result<Sample> {
        let process = match self.processes.entry(variant.label()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Process::start(variant, self.options.time() + PATIENCE)?),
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
