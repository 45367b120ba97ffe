//! Single measurements on a tree.

use anyhow::{Result, ensure};

use super::shape::Shape;
use crate::nodes::SMALL;
use crate::process::Work;
use crate::stage::Site;
use crate::trials::{Sample, Trial};

pub type Measure = fn(&mut Trial, Shape) -> Result<Sample>;

/// Enough that a megabyte more or less in the allocator hardly shows.
const NODES_WEIGHED: u64 = 50_000;

/// Plants the tree, and gives `work` a session.
fn on_tree<T>(trial: &mut Trial, shape: Shape, work: impl FnOnce(&mut Trial) -> Result<T>) -> Result<T> {
    let endpoint = trial.stage.holding(Site::Plain, SMALL)?;
    shape.plant(&endpoint.servers)?;
    trial.open(&endpoint)?;
    trial.run(&format!("tree\topen\t{}", trial.servers(&endpoint)?))?;
    let result = work(trial)?;
    trial.run("tree\tclose\t-")?;
    trial.close()?;
    Ok(result)
}

fn run(trial: &mut Trial, job: &str, shape: Shape) -> Result<Work> {
    trial.run(&format!("tree\t{job}\t{}", shape.root()))
}

/// Runs `job`, and then has what it read checked and counted.
fn read(trial: &mut Trial, job: &str, shape: Shape) -> Result<Work> {
    let work = run(trial, job, shape)?;
    let count = run(trial, "check", shape)?.count;
    // Curator 5.4 drops the reads beyond 65,535 outstanding. It is measured on the nodes that it does load.
    let is_excused = trial.variant.name() == "java" && count >= u64::from(u16::MAX);
    ensure!(count == shape.count as u64 || is_excused, "{count} nodes were read");
    Ok(Work { count, ..work })
}

pub fn walk(trial: &mut Trial, shape: Shape) -> Result<Sample> {
    on_tree(trial, shape, |trial| read(trial, "walk", shape).and_then(Sample::rate))
}

pub fn load(trial: &mut Trial, shape: Shape) -> Result<Sample> {
    on_tree(trial, shape, |trial| read(trial, "load", shape).and_then(Sample::rate))
}

pub fn delete(trial: &mut Trial, shape: Shape) -> Result<Sample> {
    let work = on_tree(trial, shape, |trial| run(trial, "delete", shape))?;
    ensure!(shape.is_gone(&trial.stage.holding(Site::Plain, SMALL)?.servers)?, "the tree is still there");
    Sample::rate(Work { count: shape.count as u64, ..work })
}

/// The first cache does not count, since it also pays for classes and buffers that are used again.
pub fn memory(trial: &mut Trial, shape: Shape) -> Result<Sample> {
    let in_use = |trial: &mut Trial| match run(trial, "heap", shape)?.count {
        0 => trial.process()?.memory(),
        heap => Ok(heap as f64),
    };
    on_tree(&mut Trial { process: &mut None, ..*trial }, shape, |trial| {
        read(trial, "load", shape)?;
        let (before, mut nodes) = (in_use(trial)?, 0);
        while nodes < NODES_WEIGHED {
            nodes += read(trial, "load", shape)?.count;
        }
        Ok(Sample::new((in_use(trial)? - before) / nodes as f64))
    })
}

/// How many times more a node costs in a tree that is ten times larger, in the job where that is worst.
pub fn growth(trial: &mut Trial, shape: fn(usize) -> Shape) -> Result<Sample> {
    let mut costs = |shape| -> Result<_> {
        let [walk, load] = [walk(trial, shape)?, load(trial, shape)?].map(|rate| rate.figure.recip());
        Ok([walk, load, memory(trial, shape)?.figure, delete(trial, shape)?.figure.recip()])
    };
    // The first turn warms the server up.
    costs(shape(100_000))?;
    let (small, large) = (costs(shape(100_000))?, costs(shape(1_000_000))?);
    Ok(Sample::new(large.iter().zip(small).map(|(large, small)| large / small).fold(0.0, f64::max)))
}
