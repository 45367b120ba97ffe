//! A process that stops the command's group in time, even if zkctl itself is stopped or killed.
//!
//! zkctl keeps telling it, through a pipe, when to stop the group. The command begins as a starter, which names its
//! group through the same pipe and then becomes the program. So the program never runs unknown to the watchdog.
//! Both are this executable under another name.

use std::{
    env,
    ffi::OsString,
    fs::File,
    io::{self, PipeWriter, Write},
    os::{
        fd::{AsRawFd, OwnedFd, RawFd},
        unix::process::CommandExt,
    },
    process::{self, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{SigSet, Signal::*, killpg},
    time::ClockId,
    unistd::{Pid, close, dup, getpgrp},
};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use super::status;
use crate::{
    failure::{Doing, Exit, Result},
    output,
};

const WATCHDOG: &str = "zkctl-watchdog";
const STARTER: &str = "zkctl-starter";
const POLL: Duration = Duration::from_millis(10);
/// The watchdog's exit status if it stopped the group because the time had come.
const TIME_WAS_UP: i32 = 10;

/// A clock that all processes share, and that goes on while the machine is suspended.
#[cfg(target_os = "linux")]
const CLOCK: ClockId = ClockId::CLOCK_BOOTTIME;
#[cfg(not(target_os = "linux"))]
const CLOCK: ClockId = ClockId::CLOCK_MONOTONIC;

/// One line in the pipe. The end of the pipe means that the group is to be stopped now.
#[derive(Serialize, Deserialize)]
enum Message {
    Group(i32),
    /// Send TERM at this reading of [`CLOCK`], and KILL `grace` later.
    StopAt {
        time: Duration,
        grace: Duration,
    },
    /// End, and leave the group alone.
    Dismiss,
}

/// How the watchdog ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// It was dismissed, or has stopped the group as it was told to.
    AsTold,
    /// It has stopped the group, because its time was not moved on.
    TimeWasUp,
    Died,
}

/// zkctl's end of the watchdog.
pub struct Watchdog {
    process: Child,
    pipe: Option<PipeWriter>,
}

impl Watchdog {
    pub fn start() -> Result<Self> {
        let start = || {
            let (theirs, pipe) = io::pipe()?;
            // In a group of its own, it does not share the signals that are sent to zkctl's job.
            let mut command = this_executable(WATCHDOG)?;
            let process = command.process_group(0).stdin(theirs).stdout(Stdio::null()).stderr(Stdio::null());
            io::Result::Ok(Self { process: process.spawn()?, pipe: Some(pipe) })
        };
        start().doing("cannot start the watchdog")
    }

    /// A command that runs `program` in this watchdog's care. The descriptor must stay open until it is spawned.
    pub fn command(&self, program: &[OsString], json: bool) -> Result<(Command, OwnedFd)> {
        let prepare = || {
            // Unlike the pipe itself, its duplicate is inherited.
            let pipe = dup(self.pipe.as_ref().ok_or(io::ErrorKind::BrokenPipe)?)?;
            let mut command = this_executable(STARTER)?;
            command.args([pipe.as_raw_fd().to_string(), json.to_string()]).args(program);
            io::Result::Ok((command, pipe))
        };
        prepare().doing("cannot prepare the command")
    }

    /// Has the group get TERM at `time` and KILL `grace` later, in place of any earlier times.
    pub fn stop_at(&self, time: Instant, grace: Duration) {
        // The shared clock is read first, so a pause between the two readings can only make the result earlier.
        let time = clock() + time.saturating_duration_since(Instant::now());
        self.send(&Message::StopAt { time, grace });
    }

    pub fn stop_now(&mut self) {
        self.pipe = None;
    }

    pub fn dismiss(&mut self) {
        self.send(&Message::Dismiss);
        self.pipe = None;
    }

    pub async fn ended(&mut self) -> Ending {
        match self.process.wait().await.map(|status| status.code()) {
            Ok(Some(0)) => Ending::AsTold,
            Ok(Some(TIME_WAS_UP)) => Ending::TimeWasUp,
            _ => Ending::Died,
        }
    }

    fn send(&self, message: &Message) {
        // It fails only if the watchdog has ended, which `ended` reports.
        let _ = self.pipe.as_ref().map(|pipe| write(pipe, message));
    }
}

fn this_executable(name: &str) -> io::Result<Command> {
    // This path outlasts an upgrade of the file, and gives the process a name that `killall zkctl` passes over.
    let path = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    let mut command = Command::new(path);
    command.arg0(name);
    Ok(command)
}

/// Uses a single write, so that the lines of two processes do not mix.
fn write(mut pipe: impl Write, message: &Message) -> io::Result<()> {
    pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn clock() -> Duration {
    CLOCK.now().expect("every Unix has this clock").into()
}

/// Does not return if this process was started as a watchdog or a starter.
pub fn run_if_helper() {
    let arguments: Vec<_> = env::args_os().collect();
    match &arguments[..] {
        [name] if name == WATCHDOG => process::exit(watch()),
        [name, pipe, json, program, arguments @ ..] if name == STARTER => {
            let failure = match name_group(pipe).doing("cannot reach the watchdog") {
                Err(failure) => Exit::Program(status::OWN_FAILURE).because(failure),
                Ok(()) => {
                    let error = process::Command::new(program).args(arguments).exec();
                    let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                    Exit::Program(status).because(error).at(format!("cannot run {program:?}"))
                }
            };
            output::report(json == "true", &failure);
            process::exit(failure.status())
        }
        _ => {}
    }
}

fn name_group(pipe: &OsString) -> io::Result<()> {
    let pipe: RawFd = pipe.to_string_lossy().parse().map_err(io::Error::other)?;
    write(File::options().write(true).open(format!("/dev/fd/{pipe}"))?, &Message::Group(getpgrp().as_raw()))?;
    Ok(close(pipe)?)
}

/// The watchdog's whole life. Returns its exit status.
fn watch() -> i32 {
    // A service manager sends its TERM to every process of the service.
    let _ = SigSet::all().thread_block();
    let (sender, messages) = mpsc::channel();
    thread::spawn(move || {
        let lines = io::stdin().lines().map_while(io::Result::ok);
        lines.map_while(|line| serde_json::from_str(&line).ok()).try_for_each(|message| sender.send(message))
    });
    let (mut group, mut stop_at, mut grace) = (None, Duration::ZERO, Duration::ZERO);
    let status = loop {
        // The waits are short because their own clock stands still while the machine is suspended.
        let left = stop_at.saturating_sub(clock());
        match messages.recv_timeout(left.clamp(Duration::from_millis(1), 10 * POLL)) {
            Ok(Message::Group(id)) => group = Some(Pid::from_raw(id)),
            Ok(Message::StopAt { time, grace: given }) => (stop_at, grace) = (time, given),
            Ok(Message::Dismiss) => return 0,
            Err(RecvTimeoutError::Disconnected) => break 0,
            Err(RecvTimeoutError::Timeout) if group.is_some() && clock() >= stop_at => break TIME_WAS_UP,
            Err(RecvTimeoutError::Timeout) => {}
        }
    };
    if let Some(group) = group {
        stop(group, stop_at.min(clock()) + grace);
    }
    status
}

/// Asks every process of `group` to end, and kills those that are left at `kill_at`.
fn stop(group: Pid, kill_at: Duration) {
    if clock() < kill_at {
        // A stopped process acts on a signal only once it runs.
        let _ = killpg(group, SIGTERM).and(killpg(group, SIGCONT));
    }
    while killpg(group, None).is_ok() {
        let Some(left) = kill_at.checked_sub(clock()) else {
            let _ = killpg(group, SIGKILL);
            return;
        };
        thread::sleep(left.min(POLL));
    }
}
