//! A temporary directory and the one process that works in it, both gone when the test process is.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use tempfile::TempDir;

use crate::error::IoContext;
use crate::wait::{lock, poll};
use crate::{Error, Result};

/// Each line of input replaces the id to kill. The input ends when the test process does, however it dies.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
pid=
while read -r line; do pid=$line; done
[ -z "$pid" ] || kill -s KILL "$pid"
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// The process reports its own id before it lets go of the pipe, so it never runs unwatched.
const LAUNCHER: &str = r#"echo $$ >&0 && exec "$@" </dev/null"#;

#[derive(Debug)]
pub(crate) struct Sandbox {
    process: Mutex<Option<Child>>,
    paused: AtomicBool,
    // Dropped in this order: the watchdog stays until the directory is gone.
    directory: TempDir,
    watchdog: Watchdog,
}

#[derive(Debug)]
struct Watchdog {
    shell: Child,
    pipe: PipeWriter,
}

impl Sandbox {
    pub(crate) fn new() -> Result<Self> {
        let directory = TempDir::with_prefix("zookeeper-testkit-").doing("make a temporary directory")?;
        let (input, pipe) = io::pipe().doing("make a pipe")?;
        let shell = shell(WATCHDOG)
            .arg(directory.path())
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .doing("run /bin/sh")?;
        Ok(Self {
            process: Mutex::new(None),
            paused: AtomicBool::new(false),
            directory,
            watchdog: Watchdog { shell, pipe },
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::write(&path, contents).doing(format_args!("write {}", path.display()))?;
        Ok(path)
    }

    /// Runs a command line in place of the current process, adding its output to the log.
    pub(crate) fn spawn(
        &self,
        command_line: &[impl AsRef<OsStr>],
        environment: &[(&str, &Path)],
    ) -> Result<()> {
        let mut process = lock(&self.process);
        self.end(&mut process);
        let log =
            File::options().create(true).append(true).open(self.path().join("log")).doing("open the log")?;
        let child = shell(LAUNCHER)
            .args(command_line)
            .envs(environment.iter().copied())
            .stdin(self.watchdog.pipe.try_clone().doing("share a pipe")?)
            .stdout(log.try_clone().doing("share the log")?)
            .stderr(log)
            .spawn()
            .doing("run /bin/sh")?;
        *process = Some(child);
        self.paused.store(false, Ordering::SeqCst);
        Ok(())
    }

    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path().join("log")).unwrap_or_default()).into_owned()
    }

    /// The id of the process, if it still runs.
    pub(crate) fn pid(&self) -> Option<u32> {
        let mut process = lock(&self.process);
        if !matches!(process.as_mut()?.try_wait(), Ok(None)) {
            self.end(&mut process);
        }
        process.as_ref().map(Child::id)
    }

    pub(crate) fn kill(&self) {
        self.end(&mut lock(&self.process));
    }

    pub(crate) fn terminate(&self) {
        if self.signal(Signal::TERM).and_then(|_| self.resume()).is_ok() {
            // One that will not go is killed below.
            let _ = poll("the process to exit", || Ok(self.pid().is_none().then_some(())));
        }
        self.kill();
    }

    /// Returns once every thread has stopped; the signal alone lets them run a little longer.
    pub(crate) fn pause(&self) -> Result<()> {
        let pid = self.signal(Signal::STOP)?;
        let stopped = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), stopped)).map(drop).doing("wait for the pause")
    }

    /// Whether the process exists and is not paused.
    pub(crate) fn is_running(&self) -> bool {
        self.pid().is_some() && !self.paused.load(Ordering::SeqCst)
    }

    pub(crate) fn resume(&self) -> Result<()> {
        self.signal(Signal::CONT).map(drop)
    }

    /// Waits until `check` gives a value, and fails with the log if the process exits or time runs out.
    pub(crate) fn wait_for<T>(&self, name: &str, mut check: impl FnMut() -> Option<T>) -> Result<T> {
        let failure = |problem| Error::Process { problem: format!("{name} {problem}"), log: self.log() };
        poll(name, || match self.pid() {
            Some(_) => Ok(check().map(Some)),
            None => Ok(Some(None)),
        })
        .map_err(|_| failure("did not become ready"))?
        .ok_or_else(|| failure("exited"))
    }

    fn signal(&self, signal: Signal) -> Result<Pid> {
        let process = lock(&self.process);
        let child = process.as_ref().ok_or_else(|| Error::Invalid("the server is not running".into()))?;
        let pid = Pid::from_child(child);
        kill_process(pid, signal).doing("signal the server")?;
        self.paused.store(signal == Signal::STOP, Ordering::SeqCst);
        Ok(pid)
    }

    fn end(&self, process: &mut Option<Child>) {
        if let Some(mut child) = process.take() {
            // These fail only for a process, or a watchdog, that is gone already.
            let _ = child.kill();
            let _ = child.wait();
            // The id may now be given to a stranger, so the watchdog must forget it.
            let _ = (&self.watchdog.pipe).write_all(b"\n");
        }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

/// In a process group of its own, which a signal to the test's whole group does not reach.
fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "zookeeper-testkit"]).process_group(0);
    command
}

/// Finds a program on `PATH`, or in `also`.
pub(crate) fn find_program(name: &str, also: Option<PathBuf>, remedy: &'static str) -> Result<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .chain(also)
        .map(|directory| directory.join(name))
        .find(|path| path.is_file())
        .ok_or_else(|| Error::NotInstalled { missing: format!("`{name}` is not on the PATH"), remedy })
}
