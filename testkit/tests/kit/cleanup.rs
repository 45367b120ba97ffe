//! Nothing outlives a test process.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use actix_zookeeper_testkit::{Authority, Server};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process};

use crate::raw::eventually;

const AS_CHILD: &str = "TESTKIT_CLEANUP_CHILD";

#[test]
fn dropping_a_server_removes_its_process_and_files() {
    let server = Server::start().unwrap();
    let (pid, directory) = (server.pid().unwrap(), server.directory().to_owned());
    server.pause().unwrap();
    assert!(is_alive(pid) && directory.exists());
    drop(server);
    assert!(!is_alive(pid) && !directory.exists());
}

#[test]
fn a_killed_process_leaves_nothing() {
    leaves_nothing("cleanup::a_killed_process_leaves_nothing", |child| {
        kill_process_group(Pid::from_child(child), Signal::KILL).unwrap();
    });
}

#[test]
fn a_process_that_exits_leaves_nothing_of_its_statics() {
    leaves_nothing("cleanup::a_process_that_exits_leaves_nothing_of_its_statics", |child| {
        drop(child.stdin.take())
    });
}

/// Runs `test` again in a child process, which holds a paused server in a static until `end` ends it.
fn leaves_nothing(test: &str, end: impl FnOnce(&mut Child)) {
    if env::var_os(AS_CHILD).is_some() {
        std::mem::forget(Authority::new().unwrap());
        Server::shared().pause().unwrap();
        println!("\nserver {}", Server::shared().pid().unwrap());
        io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let temporary = tempfile::tempdir().unwrap();
    let mut child = Command::new(env::current_exe().unwrap())
        .args(["--exact", test, "--nocapture"])
        .env(AS_CHILD, "1")
        .env("TMPDIR", temporary.path())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let pid = lines.find_map(|line| line.unwrap().strip_prefix("server ")?.parse().ok()).unwrap();
    assert!(is_alive(pid));
    assert_eq!(entries(temporary.path()), 2);

    end(&mut child);
    child.wait().unwrap();
    eventually(|| !is_alive(pid) && entries(temporary.path()) == 0);
}

fn entries(directory: &Path) -> usize {
    fs::read_dir(directory).unwrap().count()
}

/// In a container whose first process reaps nothing, a dead orphan stays listed as a zombie.
fn is_alive(pid: u32) -> bool {
    let is_zombie = fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "));
    !is_zombie && test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok()
}
