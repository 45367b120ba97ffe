//! A contender's child process: commands go in as lines, and its CPU time and memory are read from outside.

use std::fs::read_to_string;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

use crate::contenders::Variant;

pub struct Process {
    variant: Variant,
    child: Child,
    answers: Receiver<(String, Instant)>,
    /// A command that takes longer has hung.
    patience: Duration,
}

/// What one command did and cost.
pub struct Work {
    pub count: u64,
    pub time: Duration,
    pub cpu: Duration,
}

/// A command that is under way.
pub struct Sent {
    name: String,
    start: Instant,
    cpu: Duration,
}

impl Process {
    pub fn start(variant: Variant, patience: Duration) -> Result<Self> {
        let child = variant.command()?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start {}", variant.label()))?;
        let output = BufReader::new(child.stdout.take().context("no standard output")?);
        let (sender, answers) = channel();
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send((line, Instant::now())))
        });
        Ok(Self { variant, child, answers, patience })
    }

    /// Another process of the same kind, whose allocator has no freed memory to reuse.
    pub fn fresh(&self) -> Result<Self> {
        Self::start(self.variant, self.patience)
    }

    pub fn contender(&self) -> &'static str {
        self.variant.contender.name
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn run(&mut self, command: &str) -> Result<Work> {
        let sent = self.send(command)?;
        let answer = self.answers.recv_timeout(self.patience);
        self.work(&sent, answer.with_context(|| format!("{}: no answer", sent.name))?)
    }

    pub fn send(&mut self, command: &str) -> Result<Sent> {
        let name = command.split('\t').next().unwrap_or_default().to_owned();
        let sent = Sent { name, cpu: self.cpu()?, start: Instant::now() };
        let input = self.child.stdin.as_mut().context("no standard input")?;
        input.write_all(format!("{command}\n").as_bytes())?;
        Ok(sent)
    }

    /// The command's work, if it has ended.
    pub fn poll(&self, sent: &Sent) -> Result<Option<Work>> {
        match self.answers.try_recv() {
            Ok(answer) => self.work(sent, answer).map(Some),
            Err(TryRecvError::Empty) if sent.start.elapsed() < self.patience => Ok(None),
            Err(_) => bail!("{}: no answer", sent.name),
        }
    }

    fn work(&self, Sent { name, start, cpu }: &Sent, (answer, end): (String, Instant)) -> Result<Work> {
        match answer.split_once('\t') {
            Some(("ok", count)) => {
                Ok(Work { time: end - *start, cpu: self.cpu()? - *cpu, count: count.parse()? })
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
