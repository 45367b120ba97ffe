//! Single measurements. Each opens a session of its own and closes it, outside the time that it reports.

use std::time::{Duration, Instant};

use actix_zookeeper_testkit::{Mode, Proxy, Server};
use anyhow::{Context, Result, bail, ensure};

use crate::nodes::Nodes;
use crate::process::{Process, Work};
use crate::stage::{Endpoint, Stage};
use crate::stand_in::BURST;
use crate::worker::{Call, word};

pub const CPU: &str = "CPU µs each";
pub const P99: &str = "p99 ms";

const WATCHES_OUTSTANDING: usize = 256;

/// The row's figure, and further columns by name.
pub struct Sample {
    pub figure: f64,
    pub notes: Vec<(&'static str, f64)>,
}

pub struct Trial<'a> {
    pub stage: &'a Stage,
    pub process: &'a mut Process,
    pub time: Duration,
}

impl Trial<'_> {
    /// Calls a second, in a session of their own.
    pub fn rate(&mut self, call: Call, endpoint: &Endpoint, nodes: Nodes, callers: usize) -> Result<Sample> {
        self.open(endpoint)?;
        let sample = self.repeat(call, nodes, callers)?;
        self.close().map(|()| sample)
    }

    /// Calls a second, in the open session.
    pub fn repeat(&mut self, call: Call, nodes: Nodes, callers: usize) -> Result<Sample> {
        let mut sample = self.timed(&repeat_command(call, nodes, callers, self.time))?;
        sample.notes.push(self.p99()?);
        Ok(sample)
    }

    /// The latency of the last `repeat` or `recipe`.
    pub fn p99(&mut self) -> Result<(&'static str, f64)> {
        Ok((P99, millis(Duration::from_nanos(self.process.run("p99")?.count))))
    }

    fn timed(&mut self, command: &str) -> Result<Sample> {
        let work = self.process.run(command)?;
        ensure!(work.count > 0, "nothing was done");
        let figure = work.count as f64 / work.time.as_secs_f64();
        Ok(Sample { figure, notes: vec![cpu_each(work.cpu, work.count)] })
    }

    /// Some clients connect in the background, so a session counts as open once a read has worked.
    pub fn open(&mut self, endpoint: &Endpoint) -> Result<Work> {
        let words = [&["connect".into(), endpoint.servers.clone()], &endpoint.options[..]].concat();
        let (connect, call) = (self.process.run(&words.join("\t"))?, self.call(endpoint)?);
        Ok(Work { count: 1, time: connect.time + call.time, cpu: connect.cpu + call.cpu })
    }

    fn call(&mut self, endpoint: &Endpoint) -> Result<Work> {
        self.process.run(&format!("call\t{}\t{}", endpoint.probe.path(0), endpoint.probe.size))
    }

    fn watch(&mut self, nodes: Nodes) -> Result<Work> {
        let work = self.process.run(&format!("watch\t{}\t{WATCHES_OUTSTANDING}", nodes.words()))?;
        ensure!(work.count == nodes.count as u64, "{} watches were set", work.count);
        Ok(work)
    }

    pub fn close(&mut self) -> Result<()> {
        self.process.run("close").map(drop)
    }
}

/// A time of 0 stands for once on each node.
pub fn repeat_command(call: Call, nodes: Nodes, callers: usize, time: Duration) -> String {
    let millis = if call.is_once() { 0 } else { time.as_millis().max(1) };
    format!("repeat\t{}\t{}\t{callers}\t{millis}", word(call), nodes.words())
}

pub fn events(trial: &mut Trial) -> Result<Sample> {
    let endpoint = trial.stage.stand_in();
    trial.open(&endpoint)?;
    let sample =
        trial.timed(&format!("events\t{}\t{BURST}\t{}", endpoint.probe.path(0), trial.time.as_millis()))?;
    trial.close().map(|()| sample)
}

pub fn connect(trial: &mut Trial, endpoint: &Endpoint) -> Result<Sample> {
    let (start, mut opened) = (Instant::now(), Vec::new());
    while opened.is_empty() || start.elapsed() < trial.time {
        opened.push(trial.open(endpoint)?);
        trial.close()?;
    }
    Ok(median_time(&opened))
}

pub fn set_watches(trial: &mut Trial, nodes: Nodes<'static>) -> Result<Sample> {
    trial.open(&trial.stage.plain(nodes)?)?;
    let set = trial.watch(nodes)?;
    trial.close()?;
    Ok(median_time(&[set]))
}

/// Clients restore watches before anything else on a new link, so the first call that works ends the time.
pub fn restore_watches(trial: &mut Trial, nodes: Nodes<'static>, cuts: usize) -> Result<Sample> {
    let (direct, server) = (trial.stage.plain(nodes)?, &trial.stage.plain_server()?.server);
    let proxy = Proxy::start(server.address())?;
    let endpoint = Endpoint { servers: proxy.connect_string(), ..direct };
    trial.open(&endpoint)?;
    trial.watch(nodes)?;
    let (all, mut restores) = (format!("Total watches:{}", nodes.count), Vec::new());
    for _ in 0..cuts {
        let (start, cpu) = (Instant::now(), trial.process.cpu()?);
        proxy.cut();
        trial.call(&endpoint)?;
        restores.push(Work {
            count: nodes.count as u64,
            time: start.elapsed(),
            cpu: trial.process.cpu()? - cpu,
        });
        let watches = server.four_letter_word("wchs")?;
        ensure!(watches.lines().any(|line| line == all), "after the cut the server says {watches:?}");
    }
    trial.close()?;
    Ok(median_time(&restores))
}

pub fn watch_memory(trial: &mut Trial, nodes: Nodes) -> Result<Sample> {
    let mut trial = Trial { process: &mut trial.process.fresh()?, ..*trial };
    trial.open(&trial.stage.stand_in())?;
    let before = trial.process.memory()?;
    trial.watch(nodes)?;
    let each = (trial.process.memory()? - before) / nodes.count as f64;
    Ok(Sample { figure: each - nodes.path(0).len() as f64, notes: Vec::new() })
}

pub fn failover(trial: &mut Trial) -> Result<Sample> {
    let cluster = trial.stage.ensemble()?;
    let follower = open_on_follower(trial, cluster.ensemble.members(), &cluster.endpoint)?;
    let start = Instant::now();
    follower.kill();
    let time = trial.call(&cluster.endpoint).map(|_| start.elapsed());
    follower.restart()?;
    follower.wait_for_mode(Mode::Follower)?;
    let figure = millis(time?);
    trial.close()?;
    Ok(Sample { figure, notes: Vec::new() })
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

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => values[(count - 1) / 2].midpoint(values[count / 2]),
    }
}

fn median_time(works: &[Work]) -> Sample {
    let cpu = cpu_each(works.iter().map(|work| work.cpu).sum(), works.iter().map(|work| work.count).sum());
    Sample { figure: median(works.iter().map(|work| millis(work.time))), notes: vec![cpu] }
}

pub fn cpu_each(cpu: Duration, count: u64) -> (&'static str, f64) {
    (CPU, cpu.as_secs_f64() * 1e6 / count as f64)
}

fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}
