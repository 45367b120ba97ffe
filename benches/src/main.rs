//! Measures actix-zookeeper beside other ZooKeeper clients. `docs/performance.md` gives the method.

mod clients;
mod contenders;
mod matrix;
mod nodes;
mod process;
mod recipes;
mod relay;
mod report;
mod rows;
mod run;
mod stage;
mod stand_in;
mod tool;
mod trees;
mod trials;
mod worker;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};

use crate::contenders::CONTENDERS;
use crate::run::Run;
use crate::tool::TOOL_ROWS;
use crate::worker::Runtime;

/// Selects every row of the matrix.
const MATRIX: &str = "matrix";

/// Runs the clients in turn against the same servers and prints a table of medians for each row.
#[derive(Parser)]
#[command(bin_name = "scripts/bench", disable_help_subcommand = true)]
struct Options {
    /// Rows, or the beginnings of their names, or `matrix` [default: all but the matrix and the longest]
    filter: Vec<String>,
    /// Measurements of each contender in each row [default: 9; in the matrix 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Length of one measurement [default: 0.3; in the matrix 0.12]
    #[arg(long, value_name = "S", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Run only these contenders
    #[arg(long, value_name = "CONTENDER,...", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(CONTENDERS.iter().map(|contender| contender.name)))]
    only: Vec<String>,
    /// Seconds of load that a real server gets before it is used
    #[arg(long, value_name = "S", default_value = "6", value_parser = seconds)]
    warm_up: Duration,
    /// Attach perf to the contenders during the measured rounds, as in --perf "record -o perf.data"
    #[arg(long, value_name = "ARGUMENTS")]
    perf: Option<String>,
    /// List the rows
    #[arg(long)]
    list: bool,
    #[command(subcommand)]
    child: Option<Child>,
}

impl Options {
    fn rounds(&self) -> u16 {
        self.rounds.unwrap_or(9)
    }

    fn time(&self) -> Duration {
        self.seconds.unwrap_or(Duration::from_millis(300))
    }

    fn includes(&self, contender: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|name| name == contender)
    }
}

#[derive(Subcommand)]
enum Child {
    #[command(hide = true)]
    Serve { contender: String, runtime: Runtime },
}

fn seconds(text: &str) -> Result<Duration> {
    let time = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(time >= Duration::from_millis(10), "the least is 0.01");
    Ok(time)
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(Child::Serve { contender, runtime }) = &options.child {
        return contenders::named(contender)?.serve(*runtime);
    }
    let mut cases = matrix::cases::all();
    let names = rows::all().map(|row| row.name).chain(TOOL_ROWS.iter().map(|row| row.name));
    let names: Vec<_> = names.map(String::from).chain(cases.iter().map(|case| case.name.clone())).collect();
    // A whole name selects that row alone, though others begin with it.
    let selects = |filter: &String, name: &str| match names.contains(filter) {
        true => name == filter,
        false => name.starts_with(filter),
    };
    for filter in options.filter.iter().filter(|filter| *filter != MATRIX) {
        let row = names.iter().find(|name| selects(filter, name));
        row.with_context(|| format!("no row's name begins with {filter:?}; see --list"))?;
    }
    let wanted = |name: &str, only_when_named: bool| match options.filter.as_slice() {
        [] => options.list || !only_when_named,
        filters => filters.iter().any(|filter| selects(filter, name)),
    };
    cases.retain(|case| options.filter.iter().any(|filter| filter == MATRIX) || wanted(&case.name, true));
    let (mut run, mut failures) = (Run::new(&options)?, 0);
    for row in rows::all().filter(|row| wanted(row.name, row.only_when_named)) {
        if options.list {
            println!("{:18}{}", row.name, row.title);
            continue;
        }
        let outcomes = run.row(row)?;
        failures += outcomes.iter().filter(|outcome| outcome.samples.is_err()).count();
        print!("{}", report::table(row, &outcomes));
    }
    for row in TOOL_ROWS.iter().filter(|row| wanted(row.name, row.only_when_named)) {
        if options.list {
            println!("{:18}{}", row.name, row.title);
        } else if options.only.is_empty() {
            print!("{}", row.run(&run.stage, &options).context(row.name)?);
        }
    }
    match options.list {
        true => cases.iter().for_each(|case| println!("{}", case.name)),
        false => failures += matrix::run(&mut run, &cases)?,
    }
    ensure!(failures == 0, "{failures} measurements failed");
    Ok(())
}
