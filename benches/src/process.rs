//! A contender's child process: commands go in as lines, and its CPU time and memory are read from outside.

use std::fs::read_to_string;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::contenders::Variant;

/// A command that takes this much longer than it was told to has hung.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Process {
    child: Child,
    answers: Receiver<(String, Instant)>,
    patience: Duration,
}

/// What one command did and cost.
pub struct Work {
    pub count: u64,
    pub time: Duration,
    pub cpu: Duration,
}

impl Process {
    pub fn start(variant: Variant, longest_command: Duration) -> Result<Self> {
        let child = variant.command()?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start {}", variant.label()))?;
        let output = BufReader::new(child.stdout.take().context("no standard output")?);
        let (sender, answers) = channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send((line, Instant::now())))
        });
        Ok(Self { child, answers, patience: longest_command + PATIENCE })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn run(&mut self, command: &str) -> Result<Work> {
        let (name, cpu, start) =
            (command.split('\t').next().unwrap_or_default(), self.cpu()?, Instant::now());
        let input = self.child.stdin.as_mut().context("no standard input")?;
        input.write_all(format!("{command}\n").as_bytes())?;
        let (answer, end) =
            self.answers.recv_timeout(self.patience).with_context(|| format!("{name}: no answer"))?;
        match answer.split_once('\t') {
            Some(("ok", count)) => {
                Ok(Work { time: end - start, cpu: self.cpu()? - cpu, count: count.parse()? })
            }
            Some(("error", cause)) => bail!("{name}: {cause}"),
            _ => bail!("{name}: unexpected answer {answer:?}"),
        }
    }

    /// User and system time of all its threads.
    pub fn cpu(&self) -> Result<Duration> {
        Ok(clock_getcpuclockid(Pid::from_raw(self.id().try_into()?))?.now()?.into())
    }

    /// Resident bytes, without the program's own code.
    pub fn memory(&self) -> Result<f64> {
        let rollup = read_to_string(format!("/proc/{}/smaps_rollup", self.id()))?;
        let size = rollup.lines().find_map(|line| line.strip_prefix("Anonymous:")?.strip_suffix("kB"));
        Ok(size.context("no size in smaps_rollup")?.trim().parse::<f64>()? * 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _already_gone = self.child.kill();
        let _status = self.child.wait();
    }
}

/// The kernel's own high-water mark. That of `getrusage` would count the parent's memory at the time of the fork.
pub fn peak_megabytes(process: u32) -> Option<f64> {
    let status = read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<f64>().ok()? * 1024.0 / 1e6)
}
