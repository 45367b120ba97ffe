//! Runs a program while holding a lock.

mod group;
mod watchdog;

use std::{
    convert::Infallible,
    error::Error as _,
    ffi::OsString,
    io::{self, IsTerminal},
    pin::pin,
    time::Duration,
};

use actix_zookeeper::{
    Client, ErrorKind, SessionState,
    recipes::{Guard, Hold, Loss, Mutex},
};
use tokio::time::{sleep, timeout};

pub use self::watchdog::run_if_helper;
use self::{
    group::Group,
    watchdog::{Ending, Watchdog},
};
use crate::{
    context::{Context, Mode, OFFLINE_CLOSE_TIMEOUT},
    failure::{Exit, Failure, Result, refusal},
    output,
};

const NO_QUORUM: &str = "a lock needs a server with a quorum";

/// The command's status becomes zkctl's, so `lock` uses statuses of its own that commands seldom have.
mod status {
    /// `EX_TEMPFAIL` of sysexits.h.
    pub const BUSY: u8 = 75;
    /// As with timeout(1), the command was cut short.
    pub const LOCK_LOST: i32 = 124;
    /// As with timeout(1) and env(1), the command was never run.
    pub const OWN_FAILURE: i32 = 125;
}

/// Run a program while holding a lock, and stop it before the lock can pass to anyone else
#[derive(clap::Args)]
#[command(
    after_help = "The lock is the one that Curator's InterProcessMutex takes. The program finds the fencing token in
ZK_FENCING_TOKEN.

Exit status: the program's own, or 75 if the lock is busy, 124 if it was lost while the program ran,
125 if zkctl failed before that, and 126 or 127 if the program cannot be run or found.

Example:
  zkctl lock --wait 5m /locks/backup -- ./backup.sh --full"
)]
pub struct Lock {
    /// Give up after this long [default: wait without end]
    #[arg(short, long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    /// Give up at once if someone holds the lock
    #[arg(short, long, conflicts_with = "wait")]
    no_wait: bool,
    /// The exit status if someone else holds the lock for longer than that
    #[arg(short = 'E', long, value_name = "STATUS", default_value_t = status::BUSY)]
    conflict_exit_code: u8,
    path: String,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Lock {
    pub async fn run(self, cx: &mut Context) -> Result {
        let Err(failure) = self.lock_and_run(cx).await else { return Ok(()) };
        if failure.exit == Exit::Program(status::LOCK_LOST)
            && !failure.message.is_empty()
            && cx.mode == Mode::Single
        {
            // No server may be answering, and waiting for one would only delay the report.
            cx.close(Some(OFFLINE_CLOSE_TIMEOUT)).await;
        }
        match failure.exit {
            // Someone has asked for this status for a busy lock.
            Exit::Program(0) => Ok(()),
            Exit::Program(_) | Exit::Signal(_) => Err(failure),
            _ => Err(Failure { exit: Exit::Program(status::OWN_FAILURE), ..failure }),
        }
    }

    async fn lock_and_run(&self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.target(&self.path)?, cx.interruptible_client().await?);
        let guard = cx.signals.interrupt(self.acquire(&zk, &path)).await?;
        // After a failure the guard lets go in the background.
        let status = self.run_under(cx, &zk, &guard).await?;
        match cx.signals.interrupt(async { Ok(guard.release().await) }).await? {
            Err(lost) if lost.kind() == ErrorKind::HoldLost => {
                let lost = Exit::Program(status::LOCK_LOST).because(lost);
                return Err(lost.and(format!("the command had ended with status {status}")));
            }
            Err(error) => output::note(format_args!("the lock stays until the session ends: {error}")),
            Ok(()) => {}
        }
        if status == 0 { Ok(()) } else { Err(Exit::Program(status).quietly()) }
    }

    async fn acquire(&self, zk: &Client, path: &str) -> Result<Guard> {
        let host = nix::unistd::gethostname().unwrap_or_default();
        let mutex =
            Mutex::new(zk, path).data(format!("zkctl on {}, process {}", host.display(), std::process::id()));
        let is_read_only = || zk.status().state == SessionState::ReadOnly;
        let no_quorum = || refusal(path, ErrorKind::NotReadOnly).and(NO_QUORUM);
        let busy = || {
            Exit::Program(self.conflict_exit_code.into())
                .because(format!("someone else holds the lock {path:?}"))
        };
        if self.no_wait || self.wait == Some(Duration::ZERO) {
            if is_read_only() {
                return Err(no_quorum());
            }
            return mutex.try_lock().await?.ok_or_else(busy);
        }
        let mut locking = pin!(mutex.lock(self.wait.unwrap_or(Duration::MAX)));
        let mut was_read_only = None;
        loop {
            match timeout(Duration::from_secs(1), &mut locking).await {
                Ok(Err(error)) if error.kind() == ErrorKind::TimedOut && is_read_only() => {
                    return Err(no_quorum().and("gave up waiting"));
                }
                // A timeout in an outage has that as its source.
                Ok(Err(error)) if error.kind() == ErrorKind::TimedOut && error.source().is_none() => {
                    return Err(busy().and("gave up waiting"));
                }
                Ok(locked) => return Ok(locked?),
                Err(_) if was_read_only.replace(is_read_only()) == Some(is_read_only()) => {}
                Err(_) if is_read_only() => output::note(no_quorum().and("waiting for one")),
                // Waiting for another holder is routine, and nothing for a log.
                Err(_) if io::stderr().is_terminal() => {
                    output::note(format_args!("waiting for the lock {path:?}"))
                }
                Err(_) => {}
            }
        }
    }

    /// Returns the program's exit status, unless it had to be stopped.
    async fn run_under(&self, cx: &Context, zk: &Client, hold: &Hold) -> Result<i32> {
        let mut watchdog = Watchdog::start()?;
        let session_timeout = zk.status().timeout.unwrap_or(zk.config().session_timeout);
        // TERM comes when the hold's last quarter begins, and KILL a twentieth before its deadline. A lost link alone
        // stops nothing, since the lock cannot pass before the deadline.
        let renew = |watchdog: &Watchdog| {
            let time = hold.deadline()?.checked_sub(session_timeout / 4)?;
            watchdog.stop_at(time, session_timeout / 5);
            Some(())
        };
        if renew(&watchdog).is_none() || !hold.is_held() {
            return Err(Exit::Unreachable.because("the lock fell into doubt before the command started"));
        }
        let mut group = {
            let (mut command, _pipe) = watchdog.command(&self.command, cx.out.json)?;
            command.env("ZK_FENCING_TOKEN", hold.token().to_string()).stdin(cx.input_for_programs());
            Group::start(&mut command, &cx.signals)?
        };

        let mut lost = pin!(hold.lost());
        let mut result = loop {
            tokio::select! {
                biased;
                cause = &mut lost => break Err(Stop::Lost(cause)),
                status = group.wait(&cx.signals) => break status.map_err(Stop::Failed),
                _ = watchdog.ended() => break Err(Stop::Unconfirmed),
                () = sleep(session_timeout / 50) => if renew(&watchdog).is_none() {
                    break Err(Stop::Unconfirmed);
                },
            }
        };
        if result.is_ok() && !group.was_interrupted() {
            watchdog.dismiss();
        }
        watchdog.stop_now();
        let ending = tokio::select! {
            biased;
            ending = watchdog.ended() => ending,
            never = collect(&mut group, cx) => match never {},
        };
        match (ending, &result) {
            (Ending::Died, Ok(_)) | (Ending::AsTold, _) | (_, Err(Stop::Lost(_))) => {}
            (Ending::Died, _) => result = Err(Stop::WatchdogDied),
            (Ending::TimeWasUp, _) => result = Err(Stop::Unconfirmed),
        }
        if result.is_err() {
            group.kill().await;
        }
        result.map_err(|stop| stop.failure(hold))
    }
}

/// Collects the program once it has ended, since it counts as a member of its group until then. Signals are taken
/// throughout, because one that lay unseen would end the session, and so pass the lock on.
async fn collect(group: &mut Group, cx: &Context) -> Infallible {
    let _ = group.wait(&cx.signals).await;
    loop {
        cx.signals.next().await;
    }
}

/// Why the program was stopped.
enum Stop {
    Lost(Loss),
    Unconfirmed,
    WatchdogDied,
    Failed(Failure),
}

impl Stop {
    fn failure(self, hold: &Hold) -> Failure {
        let cause = match self {
            Self::Lost(cause) => format!("the hold on {:?} was lost: {cause}", hold.path()),
            Self::Unconfirmed => "the session was not confirmed in time, so the lock may be lost".into(),
            Self::WatchdogDied => "the watchdog has died".into(),
            Self::Failed(failure) => failure.message,
        };
        Exit::Program(status::LOCK_LOST).because(cause).and("the command was stopped")
    }
}
