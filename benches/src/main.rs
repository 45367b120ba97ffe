//! Measures actix-zookeeper beside other ZooKeeper clients. `docs/performance.md` gives the method.

mod clients;
mod contenders;
mod locks;
mod nodes;
mod process;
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

/// Runs the clients in turn against the same servers and prints a table of medians for each row.
#[derive(Parser)]
#[command(bin_name = "scripts/bench", disable_help_subcommand = true)]
struct Options {
    /// Run the rows whose names begin with one of these [default: all but the longest]
    filter: Vec<String>,
    /// Measurements of each contender in each row
    #[arg(long, value_name = "N", default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Length of one measurement
    #[arg(long, value_name = "S", default_value = "0.3", value_parser = seconds)]
    seconds: Duration,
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
    for filter in &options.filter {
        let mut names = rows::all().map(|row| row.name).chain(TOOL_ROWS.iter().map(|row| row.name));
        let row = names.find(|name| name.starts_with(filter));
        row.with_context(|| format!("no row's name begins with {filter:?}; see --list"))?;
    }
    let wanted = |name: &str, only_when_named: bool| match options.filter.as_slice() {
        [] => options.list || !only_when_named,
        filters => filters.iter().any(|it| name.starts_with(it)),
    };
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
    ensure!(failures == 0, "{failures} measurements failed");
    Ok(())
}
