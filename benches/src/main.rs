//! Measures actix-zookeeper beside other ZooKeeper clients. `README.md` gives the method.

mod clients;
mod contenders;
mod fleet;
mod load;
mod nodes;
mod process;
mod recipes;
mod relay;
mod report;
mod rows;
mod run;
mod shutdown;
mod stage;
mod stand_in;
mod tool;
mod trees;
mod trials;
mod worker;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Parser, Subcommand};

use crate::contenders::CONTENDERS;
use crate::run::Run;
use crate::worker::Runtime;

/// Runs the clients in turn against the same servers. Each figure goes to standard error as it is taken, and a
/// table of ratios and bars to standard output at the end.
#[derive(Parser)]
#[command(bin_name = "scripts/bench", disable_help_subcommand = true)]
struct Options {
    /// Rows, or the beginnings of their names, or `all` [default: the main rows]
    rows: Vec<String>,
    /// Milliseconds that are added to each round trip
    #[arg(long, value_name = "MS,...", value_delimiter = ',', default_value = "0,0.3,2,10", value_parser = milliseconds)]
    delays: Vec<Duration>,
    /// Run only these contenders. Those that are no peers may be named for any row
    #[arg(long, value_name = "CONTENDER,...", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(CONTENDERS.iter().map(|contender| contender.name)))]
    only: Vec<String>,
    /// Measurements of each contender in each cell [default: 3, and more while they disagree about the bar]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
    /// Length of one measurement, unless it is a whole job
    #[arg(long, value_name = "S", default_value = "0.1", value_parser = seconds)]
    seconds: Duration,
    /// Add rounds only while the run can still end within this time
    #[arg(long, value_name = "S", default_value = "660", value_parser = seconds)]
    budget: Duration,
    /// Seconds of load that a real server gets before it is used. Java gets a quarter of it for each kind of work
    #[arg(long, value_name = "S", default_value = "6", value_parser = seconds)]
    warm_up: Duration,
    /// Attach perf to the contenders during the measured rounds, as in --perf "record -o perf.data"
    #[arg(long, value_name = "ARGUMENTS")]
    perf: Option<String>,
    /// Measure this zkctl [default: a new release build]
    #[arg(long, value_name = "FILE")]
    zkctl: Option<PathBuf>,
    /// List the rows and run nothing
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

fn milliseconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse::<f64>()? / 1e3)?)
}

fn main() -> Result<()> {
    let (options, start) = (Options::parse(), Instant::now());
    if let Some(Child::Serve { contender, runtime }) = &options.child {
        return contenders::named(contender)?.serve(*runtime);
    }
    let rows = rows::select(&options.rows)?;
    if options.list {
        rows.iter().for_each(|row| println!("{}", row.name));
        return Ok(());
    }
    for &delay in options.delays.iter().filter(|delay| !delay.is_zero()) {
        eprintln!("The relay for {} adds {:.2?}.", report::distance(delay), relay::measure(delay)?);
    }
    eprint!("\n{}", report::figures_header());
    let cells = Run::new(&options)?.measure(&rows, |cell| eprint!("{}", report::figures(cell)))?;
    eprintln!("\nThe run took {} s.\n", start.elapsed().as_secs());
    print!("{}", report::ratios(&cells, &options.delays));
    let failures: String = cells.iter().map(report::failures).collect();
    ensure!(failures.is_empty(), "measurements failed:{failures}");
    Ok(())
}
