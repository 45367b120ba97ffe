//! The matrix: many short rows, each one line long, to find where this client is furthest behind.

pub mod cases;
mod load;
mod report;
mod surge;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;

use self::load::{Load, Site};
use self::report::{Entry, Line};
use self::surge::Surge;
use crate::contenders;
use crate::recipes::{self, Recipe};
use crate::rows::Unit;
use crate::run::{Measure, Outcome, Run};
use crate::tool::everyday::Everyday;
use crate::trials::Sample;
use crate::worker::{Runtime, word};

const ROUNDS: u16 = 3;
const TIME: Duration = Duration::from_millis(120);

pub struct Case {
    pub name: String,
    /// Always a rate.
    unit: &'static str,
    work: Work,
    ours: &'static [&'static str],
    peers: &'static [&'static str],
    /// Where the callers of Rust clients run, if not on the faster runtime for each.
    runtime: Option<Runtime>,
}

#[derive(Clone, Copy)]
enum Work {
    Load(Load),
    /// Among this many sessions.
    Recipe(Recipe, usize),
    Surge(Surge),
    Command(&'static Everyday),
}

/// How the contenders of a row are chosen and measured.
struct Plan<'a> {
    /// Rows with the same code share a compiler's warm-up.
    code: String,
    heat: Measure<'a>,
    /// How many peers go on from the heats.
    finalists: usize,
    measure: Measure<'a>,
    rounds: u16,
}

/// Prints each row as it ends and then the ranking, and returns how many measurements failed.
pub fn run(run: &mut Run, cases: &[Case]) -> Result<usize> {
    let (mut lines, mut compiled) = (Vec::new(), HashSet::new());
    for case in cases {
        let entries = case.measure(run, &mut compiled)?;
        if !entries.is_empty() {
            let line = Line { case, entries };
            print!("{}{}", if lines.is_empty() { report::header() } else { String::new() }, line.text());
            lines.push(line);
        }
    }
    print!("{}", report::summary(&lines));
    Ok(lines.iter().flat_map(|line| &line.entries).filter(|entry| entry.samples.is_err()).count())
}

impl Case {
    /// The contenders whose ratio ranks the row. Peers make a lone call on the caller's thread, as `arbiter` does.
    fn judges(&self, contender: &str) -> bool {
        match self.work {
            Work::Load(Load { callers: 1, .. }) | Work::Recipe(_, 1) => contender == "arbiter",
            _ => matches!(contender, "handle" | "address" | "zkctl"),
        }
    }

    fn measure(&self, run: &mut Run, compiled: &mut HashSet<String>) -> Result<Vec<Entry>> {
        let rounds = run.options.rounds.unwrap_or(ROUNDS);
        let code = |load: Load| format!("{} {}", word(load.call), load.site == Site::Tls);
        match self.work {
            Work::Load(load) => {
                let measure: Measure = &|trial| load.measure(trial);
                self.race(
                    run,
                    compiled,
                    Plan { code: code(load), heat: measure, finalists: 2, measure, rounds },
                )
            }
            Work::Recipe(recipe, sessions) => {
                let measure: Measure = &|trial| recipes::turns(trial, recipe, sessions);
                self.race(
                    run,
                    compiled,
                    Plan { code: word(recipe), heat: measure, finalists: 2, measure, rounds },
                )
            }
            Work::Surge(surge) => {
                let plan = Plan {
                    code: code(surge::REHEARSAL),
                    heat: &|trial| surge::REHEARSAL.measure(trial),
                    finalists: 1,
                    measure: &|trial| surge.measure(trial),
                    rounds: run.options.rounds.unwrap_or(1),
                };
                self.race(run, compiled, plan)
            }
            Work::Command(_) if !run.options.only.is_empty() => Ok(Vec::new()),
            Work::Command(command) => {
                let rates = |times: Vec<f64>| {
                    times.into_iter().map(|ms| Sample { figure: 1e3 / ms, notes: Vec::new() })
                };
                let entry = |(name, times)| Entry { name, samples: Ok(rates(times).collect()) };
                Ok(command.race(&run.stage, rounds)?.map(entry).into())
            }
        }
    }

    fn race(&self, run: &mut Run, compiled: &mut HashSet<String>, plan: Plan) -> Result<Vec<Entry>> {
        let time = run.options.seconds.unwrap_or(TIME);
        let is_new = compiled.insert(plan.code);
        let mut heats = |names: &[&str]| -> Result<Vec<(Outcome, f64)>> {
            let mut heats = Vec::new();
            for name in names.iter().filter(|name| run.options.includes(name)) {
                let contender = contenders::named(name)?;
                let mut variants = contender.variants();
                if variants.len() > 1 && self.runtime.is_some() {
                    variants.retain(|variant| variant.runtime == self.runtime);
                }
                let warm_up = if is_new { contender.warm_up() } else { Duration::ZERO };
                heats.push(run.warm_up(&variants, Unit::Rate(self.unit), plan.heat, time / 2, warm_up));
            }
            Ok(heats)
        };
        // Java is the first peer, so its warm-up also readies the server for the others' heats.
        let (mut peers, ours) = (heats(self.peers)?, heats(self.ours)?);
        peers.sort_by(|a, b| b.1.total_cmp(&a.1));
        let finalists = if run.options.only.is_empty() { plan.finalists } else { peers.len() };
        let peers = peers
            .into_iter()
            .enumerate()
            .filter(|(place, (it, _))| *place < finalists || it.samples.is_err());
        let mut outcomes: Vec<_> = ours.into_iter().chain(peers.map(|it| it.1)).map(|it| it.0).collect();
        run.rounds(&mut outcomes, plan.measure, time, plan.rounds)?;
        let entry = |Outcome { variant, samples }| Entry { name: variant.contender.name, samples };
        Ok(outcomes.into_iter().map(entry).collect())
    }
}
