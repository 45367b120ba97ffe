//! Runs `zkctl` or `zkCli.sh` once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use actix_zookeeper_testkit::Server;
use anyhow::{Context, Result, ensure};

use crate::process::peak_megabytes;

const ZKCLI: &str = "/usr/share/zookeeper/bin/zkCli.sh";
const SAMPLING: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Tool {
    Zkctl,
    ZkCli,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Zkctl => "zkctl",
            Self::ZkCli => "zkCli.sh",
        }
    }
}

pub struct Finished {
    pub milliseconds: f64,
    /// The process's peak resident memory when it was last looked at.
    pub megabytes: f64,
    pub output: String,
}

pub struct Programs {
    zkctl: PathBuf,
    servers: String,
    pub input: PathBuf,
    output: PathBuf,
}

impl Programs {
    /// Builds zkctl as `cargo install` would. Only these rows need it.
    pub fn build(server: &Server) -> Result<Self> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo
            .args(["build", "--quiet", "--release", "--package", "zkctl", "--target-dir", "target"])
            .current_dir(&root);
        ensure!(cargo.status()?.success(), "zkctl does not build");
        let (zkctl, output) = (root.join("target/release/zkctl"), server.directory().join("output"));
        Ok(Self { zkctl, servers: server.connect_string(), input: "/dev/null".into(), output })
    }

    pub fn run(&self, tool: Tool, arguments: &[&str]) -> Result<Finished> {
        let mut command = Command::new(match tool {
            Tool::Zkctl => self.zkctl.as_path(),
            Tool::ZkCli => Path::new(ZKCLI),
        });
        let output = File::create(&self.output)?;
        command.args(["-server", &self.servers]).args(arguments);
        command.stdin(File::open(&self.input)?).stderr(output.try_clone()?).stdout(output);

        let (start, has_ended) = (Instant::now(), AtomicBool::new(false));
        let mut child = command.spawn().with_context(|| format!("cannot start {}", tool.name()))?;
        let (id, mut megabytes) = (child.id(), 0.0);
        let (status, time) = thread::scope(|scope| {
            scope.spawn(|| {
                while !has_ended.load(Ordering::Relaxed) {
                    megabytes = peak_megabytes(id).unwrap_or(megabytes);
                    thread::sleep(SAMPLING);
                }
            });
            let ended = (child.wait(), start.elapsed());
            has_ended.store(true, Ordering::Relaxed);
            ended
        });
        let output = fs::read_to_string(&self.output)?;
        ensure!(
            status?.success(),
            "{} {arguments:?}: {}",
            tool.name(),
            output.lines().last().unwrap_or_default()
        );
        Ok(Finished { milliseconds: time.as_secs_f64() * 1000.0, megabytes, output })
    }
}
