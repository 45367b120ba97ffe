//! A program in a process group of its own, so that a signal reaches all that it started.

use std::{fs::File, os::unix::process::ExitStatusExt};

use futures_util::StreamExt;
use nix::{
    sys::signal::{SigSet, Signal, Signal::*, killpg},
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};
use tokio::process::{Child, Command};

use crate::{
    failure::{Doing, Exit, Result},
    signals::{Caught, Signals, catch},
};

pub struct Group {
    leader: Child,
    id: Pid,
    caught: Caught,
    terminal: Option<File>,
    was_interrupted: bool,
}

impl Group {
    pub fn start(command: &mut Command, signals: &Signals) -> Result<Self> {
        // Suspended, zkctl would lose the lock while the program ran on.
        let mut caught = catch([SIGCHLD, SIGCONT, SIGTSTP, SIGQUIT, SIGUSR1, SIGUSR2])?;
        let leader = command.process_group(0).kill_on_drop(true).spawn().doing("cannot start the command")?;
        // Only now, so that under nohup the program still ignores it.
        caught.extend(catch((!signals.catches_hangup).then_some(SIGHUP))?);
        let id = leader.id().ok_or_else(|| Exit::Refused.because("the command has no process id"))?;
        Ok(Self {
            leader,
            id: Pid::from_raw(id.cast_signed()),
            caught,
            terminal: File::open("/dev/tty").ok(),
            was_interrupted: false,
        })
    }

    /// Passes signals on until the program ends, and returns its status as a shell would.
    pub async fn wait(&mut self, signals: &Signals) -> Result<i32> {
        loop {
            let signal = tokio::select! {
                biased;
                status = self.leader.wait() => {
                    let status = status.doing("cannot wait for the command")?;
                    self.was_interrupted |= status.signal().is_some();
                    return Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)));
                }
                signal = signals.next() => signal,
                Some(signal) = self.caught.next() => signal,
            };
            match signal {
                SIGTSTP => {}
                SIGCHLD | SIGCONT => self.lend_terminal(),
                signal => {
                    self.was_interrupted |= !matches!(signal, SIGUSR1 | SIGUSR2);
                    self.deliver(signal);
                }
            }
        }
    }

    /// Whether the program was told to end or died of a signal. What it leaves running is then no deliberate daemon.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted
    }

    pub async fn kill(&mut self) {
        let _ = killpg(self.id, SIGKILL);
        let _ = self.leader.wait().await;
    }

    fn deliver(&self, signal: Signal) {
        // It fails if the group is gone already. A stopped process acts on a signal only once it runs.
        let _ = killpg(self.id, signal).and(killpg(self.id, SIGCONT));
    }

    /// A group that touches the terminal is stopped until it owns it.
    fn lend_terminal(&self) {
        if self.move_terminal(getpgrp(), self.id) || self.move_terminal(self.id, self.id) {
            let _ = killpg(self.id, SIGCONT);
        }
    }

    fn move_terminal(&self, from: Pid, to: Pid) -> bool {
        let Some(terminal) = self.terminal.as_ref().filter(|terminal| tcgetpgrp(terminal) == Ok(from)) else {
            return false;
        };
        // Asking from the background would otherwise stop zkctl itself.
        let stop = SigSet::from(SIGTTOU);
        let moved = stop.thread_block().and_then(|()| tcsetpgrp(terminal, to));
        stop.thread_unblock().and(moved).is_ok()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.move_terminal(self.id, getpgrp());
    }
}
