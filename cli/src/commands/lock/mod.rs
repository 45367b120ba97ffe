//! Runs a program while holding a lock.

mod group;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    pin::pin,
    time::{Duration, Instant},
};

use actix_zookeeper::{
    Client, ErrorKind, SessionState,
    recipes::{Guard, HoldState, Loss, Mutex},
};
use futures_util::StreamExt;
use tokio::{
    process::Command,
    time::{sleep_until, timeout},
};

use self::group::Group;
use crate::{
    context::Context,
    failure::{Exit, Failure, Result, refusal},
    output,
};

const NO_QUORUM: &str = "a lock needs a server with a quorum";

/// Run a program while holding a lock, and stop it if the lock is lost
#[derive(clap::Args)]
#[command(
    after_help = "The lock is the one that Curator's InterProcessMutex takes. The program finds the fencing token in
ZK_FENCING_TOKEN, and its exit status becomes that of zkctl.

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
    path: String,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Lock {
    pub async fn run(self, cx: &mut Context) -> Result {
        let (path, zk) = (cx.target(&self.path)?, cx.interruptible_client().await?);
        let guard = cx.signals.interrupt(self.acquire(&zk, &path)).await?;
        let ended = self.run_under(cx, &zk, &guard).await;
        if ended.as_ref().is_err_and(|failure| failure.exit == Exit::Unreachable) {
            // Waiting for a server would only delay the news. The guard lets go in the background.
            return ended.map(drop);
        }
        let released = cx.signals.interrupt(async { Ok(guard.release().await) }).await;
        let status = ended?;
        match released? {
            Err(lost) if lost.kind() == ErrorKind::HoldLost => {
                return Err(Failure::from(lost).and(format!("the command had ended with status {status}")));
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
        if self.no_wait || self.wait == Some(Duration::ZERO) {
            if is_read_only() {
                return Err(no_quorum());
            }
            let taken = || Exit::Refused.because(format!("someone else holds the lock {path:?}"));
            return mutex.try_lock().await?.ok_or_else(taken);
        }
        let mut locking = pin!(mutex.lock(self.wait.unwrap_or(Duration::MAX)));
        let mut was_read_only = None;
        loop {
            match timeout(Duration::from_secs(1), &mut locking).await {
                Ok(Err(error)) if error.kind() == ErrorKind::TimedOut && is_read_only() => {
                    return Err(no_quorum().and("gave up waiting"));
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
    async fn run_under(&self, cx: &Context, zk: &Client, guard: &Guard) -> Result<i32> {
        let session = zk.status().timeout.unwrap_or(zk.config().session_timeout);
        let mut states = pin!(guard.changes());
        if !guard.is_held() {
            return Err(Exit::Unreachable.because("the lock fell into doubt before the command started"));
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).env("ZK_FENCING_TOKEN", guard.token().to_string());
        let mut group = Group::start(command.stdin(cx.input_for_programs()), &cx.signals)?;
        // While in doubt: since when the server has kept the session for certain. It keeps it for `session` from then.
        let mut vouched: Option<Instant> = None;
        let (failure, kill_at) = loop {
            let since = vouched.unwrap_or_else(Instant::now);
            tokio::select! {
                status = group.wait(&cx.signals) => return status,
                Some(state) = states.next() => match state {
                    HoldState::Held => vouched = None,
                    HoldState::InDoubt => vouched = vouched.or(zk.last_confirmed()).or(Some(since)),
                    HoldState::Lost(cause) => break (lost(guard, cause), Instant::now() + session / 5),
                },
                () = sleep_until((since + session * 2 / 3).into()), if vouched.is_some() => {
                    let doubt = "no server has confirmed the session for too long, so the lock may be lost";
                    break (Exit::Unreachable.because(doubt), since + session * 9 / 10);
                }
            }
        };
        // An expired session may have been over for a while, so it earns no grace beyond that of the doubt.
        group.stop(vouched.map_or(kill_at, |since| kill_at.min(since + session * 9 / 10))).await;
        Err(failure.and("the command was stopped"))
    }
}

fn lost(guard: &Guard, cause: Loss) -> Failure {
    let exit = if cause == Loss::SessionEnded { Exit::Unreachable } else { Exit::Refused };
    exit.because(format!("the hold on {:?} was lost: {cause}", guard.path()))
}
