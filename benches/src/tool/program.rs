//! Runs `zkctl` or `zkCli.sh` once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::process::peak_megabytes;
use crate::trials::Trial;

const ZKCLI: &str = "/usr/share/zookeeper/bin/zkCli.sh";
const SAMPLING: Duration = Duration::from_millis(20);

pub struct Finished {
    pub milliseconds: f64,
    /// The process's peak resident memory when it was last looked at.
    pub megabytes: f64,
    pub output: String,
}

/// Builds zkctl as `cargo install` would.
pub fn build_zkctl() -> Result<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .args(["build", "--quiet", "--release", "--package", "zkctl", "--target-dir", "target"])
        .current_dir(&root);
    ensure!(cargo.status()?.success(), "zkctl does not build");
    Ok(root.join("target/release/zkctl"))
}

pub fn run(trial: &Trial, tool: &str, servers: &str, arguments: &[&str], input: &str) -> Result<Finished> {
    run_program(
        if tool == "zkctl" { trial.stage.zkctl()? } else { Path::new(ZKCLI) },
        servers,
        arguments,
        input,
    )
}

pub fn run_program(program: &Path, servers: &str, arguments: &[&str], input: &str) -> Result<Finished> {
    let (mut command, tool) = (Command::new(program), program.display());
    let directory = tempfile::tempdir()?;
    let [input_file, output_file] = ["input", "output"].map(|name| directory.path().join(name));
    fs::write(&input_file, input)?;
    let output = File::create(&output_file)?;
    command.args(["-server", servers]).args(arguments);
    command.stdin(File::open(input_file)?).stderr(output.try_clone()?).stdout(output);

    let (start, has_ended) = (Instant::now(), AtomicBool::new(false));
    let mut child = command.spawn().with_context(|| format!("cannot start {tool}"))?;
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
    let output = fs::read_to_string(output_file)?;
    ensure!(status?.success(), "{tool} {arguments:?}: {}", output.lines().last().unwrap_or_default());
    Ok(Finished { milliseconds: time.as_secs_f64() * 1000.0, megabytes, output })
}
