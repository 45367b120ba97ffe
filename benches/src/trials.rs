//! Single measurements. Each opens a session of its own and closes it, outside the time that it reports.

use std::time::{Duration, Instant};

use actix_zookeeper_testkit::{Mode, Proxy, Server};
use anyhow::{Context, Result, bail, ensure};

use crate::contenders::Variant;
use crate::nodes::{Nodes, SMALL};
use crate::process::{Process, Work};
use crate::stage::{Endpoint, Site, Stage};
use crate::stand_in::BURST;
use crate::worker::{Call, word};

const WATCHES_OUTSTANDING: usize = 256;

#[derive(Clone, Copy)]
pub struct Sample {
    /// In the row's unit.
    pub figure: f64,
    /// For each call, event or node.
    pub cpu_micros: Option<f64>,
    pub p99_millis: Option<f64>,
}

impl Sample {
    pub fn new(figure: f64) -> Self {
        Self { figure, cpu_micros: None, p99_millis: None }
    }

    /// The count a second.
    pub fn rate(Work { count, time, cpu }: Work) -> Result<Self> {
        ensure!(count > 0, "nothing was done");
        Ok(Self { cpu_micros: Some(micros_each(cpu, count)), ..Self::new(count as f64 / time.as_secs_f64()) })
    }
}

pub struct Trial<'a> {
    pub stage: &'a Stage,
    pub variant: Variant,
    /// Started by the first command.
    pub process: &'a mut Option<Process>,
    pub delay: Duration,
    pub time: Duration,
}

impl Trial<'_> {
    pub fn process(&mut self) -> Result<&mut Process> {
        let process = self.process.take().map_or_else(|| Process::start(self.variant, self.time), Ok)?;
        Ok(self.process.insert(process))
    }

    pub fn run(&mut self, command: &str) -> Result<Work> {
        self.process()?.run(command)
    }

    /// The endpoint's servers at this trial's delay.
    pub fn servers(&self, endpoint: &Endpoint) -> Result<String> {
        let delayed = |server: &str| Ok(self.stage.delayed(server.parse()?, self.delay)?.to_string());
        Ok(endpoint.servers.split(',').map(delayed).collect::<Result<Vec<_>>>()?.join(","))
    }

    /// Calls a second, in the open session.
    pub fn repeat(&mut self, call: Call, nodes: Nodes, callers: usize, time: Duration) -> Result<Sample> {
        let work = self.run(&repeat_command(call, nodes, callers, time))?;
        self.self_timed(work)
    }

    /// The rate of the last `repeat` or `recipe` by the contender's own clock, which leaves its preparations out.
    pub fn self_timed(&mut self, work: Work) -> Result<Sample> {
        let mut ask = |command| self.run(command).map(|answer| Duration::from_nanos(answer.count));
        let sample = Sample::rate(Work { time: ask("span")?, ..work })?;
        Ok(Sample { p99_millis: Some(millis(ask("p99")?)), ..sample })
    }

    /// Some clients connect in the background, so a session counts as open once a read has worked.
    pub fn open(&mut self, endpoint: &Endpoint) -> Result<Work> {
        let servers = self.servers(endpoint)?;
        let words: Vec<_> =
            ["connect", &servers].into_iter().chain(endpoint.options.iter().map(String::as_str)).collect();
        let (connect, call) = (self.run(&self.variant.connecting(&words))?, self.call(endpoint)?);
        Ok(Work { count: 1, time: connect.time + call.time, cpu: connect.cpu + call.cpu })
    }

    fn call(&mut self, endpoint: &Endpoint) -> Result<Work> {
        self.run(&format!("call\t{}\t{}", endpoint.probe.path(0), endpoint.probe.size))
    }

    fn watch(&mut self, nodes: Nodes) -> Result<Work> {
        let work = self.run(&format!("watch\t{}\t{WATCHES_OUTSTANDING}", nodes.words()))?;
        ensure!(work.count == nodes.count as u64, "{} watches were set", work.count);
        Ok(work)
    }

    pub fn close(&mut self) -> Result<()> {
        self.run("close").map(drop)
    }
}

/// A time of 0 stands for once on each node.
pub fn repeat_command(call: Call, nodes: Nodes, callers: usize, time: Duration) -> String {
    format!("repeat\t{}\t{}\t{callers}\t{}", word(call), nodes.words(), time.as_millis())
}

pub fn events(trial: &mut Trial) -> Result<Sample> {
    let endpoint = trial.stage.holding(Site::StandIn, SMALL)?;
    trial.open(&endpoint)?;
    let work =
        trial.run(&format!("events\t{}\t{BURST}\t{}", endpoint.probe.path(0), trial.time.as_millis()))?;
    trial.close().and(Sample::rate(work))
}

pub fn connect(trial: &mut Trial, endpoint: &Endpoint) -> Result<Sample> {
    let (start, mut opened) = (Instant::now(), Vec::new());
    while opened.is_empty() || start.elapsed() < trial.time {
        opened.push(trial.open(endpoint)?);
        trial.close()?;
    }
    median_time(&opened)
}

pub fn set_watches(trial: &mut Trial, nodes: Nodes<'static>) -> Result<Sample> {
    trial.open(&trial.stage.holding(Site::Plain, nodes)?)?;
    let set = trial.watch(nodes)?;
    trial.close()?;
    median_time(&[set])
}

/// Clients restore watches before anything else on a new link, so the first call that works ends the time.
pub fn restore_watches(trial: &mut Trial, nodes: Nodes<'static>, cuts: usize) -> Result<Sample> {
    let (direct, server) = (trial.stage.holding(Site::Plain, nodes)?, &trial.stage.plain_server()?.server);
    let proxy = Proxy::start(server.address())?;
    let endpoint = Endpoint { servers: proxy.connect_string(), ..direct };
    trial.open(&endpoint)?;
    trial.watch(nodes)?;
    let (all, mut restores) = (format!("Total watches:{}", nodes.count), Vec::new());
    for _ in 0..cuts {
        let (start, cpu) = (Instant::now(), trial.process()?.cpu()?);
        proxy.cut();
        trial.call(&endpoint)?;
        restores.push(Work {
            count: nodes.count as u64,
            time: start.elapsed(),
            cpu: trial.process()?.cpu()? - cpu,
        });
        let watches = server.four_letter_word("wchs")?;
        ensure!(watches.lines().any(|line| line == all), "after the cut the server says {watches:?}");
    }
    trial.close()?;
    median_time(&restores)
}

pub fn watch_memory(trial: &mut Trial, nodes: Nodes) -> Result<Sample> {
    // The allocator of a new process has no freed memory to use again.
    let mut trial = Trial { process: &mut None, ..*trial };
    trial.open(&trial.stage.holding(Site::StandIn, SMALL)?)?;
    let before = trial.process()?.memory()?;
    trial.watch(nodes)?;
    let each = (trial.process()?.memory()? - before) / nodes.count as f64;
    Ok(Sample::new(each - nodes.path(0).len() as f64))
}

pub fn failover(trial: &mut Trial) -> Result<Sample> {
    let cluster = trial.stage.expendable()?;
    let follower = open_on_follower(trial, cluster.ensemble.members(), &cluster.endpoint)?;
    let start = Instant::now();
    follower.kill();
    let time = trial.call(&cluster.endpoint).map(|_| start.elapsed());
    follower.restart()?;
    follower.wait_for_mode(Mode::Follower)?;
    let figure = millis(time?);
    trial.close()?;
    Ok(Sample::new(figure))
}

/// Clients pick a server at random, so this tries until the pick is a follower.
fn open_on_follower<'a>(trial: &mut Trial, servers: &'a [Server], endpoint: &Endpoint) -> Result<&'a Server> {
    for _ in 0..30 {
        trial.open(endpoint)?;
        let has_session =
            |server: &&Server| server.four_letter_word("cons").is_ok_and(|it| it.contains("lop=GETD"));
        let server = servers.iter().find(has_session).context("no server has the session")?;
        if server.mode() == Some(Mode::Follower) {
            return Ok(server);
        }
        trial.close()?;
    }
    bail!("the client never picks a follower")
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
}

fn median_time(works: &[Work]) -> Result<Sample> {
    let cpu = micros_each(works.iter().map(|work| work.cpu).sum(), works.iter().map(|work| work.count).sum());
    let figure = median(works.iter().map(|work| millis(work.time))).context("nothing was done")?;
    Ok(Sample { cpu_micros: Some(cpu), ..Sample::new(figure) })
}

fn micros_each(cpu: Duration, count: u64) -> f64 {
    cpu.as_secs_f64() * 1e6 / count as f64
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
