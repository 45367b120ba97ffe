//! The examples, run as programs.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{LazyLock, mpsc},
    thread,
};

use actix_zookeeper_testkit::Server;
use serde_json::Value;

use crate::{
    common::{PATIENCE, new_root},
    pages::files,
};

/// `cargo test` builds the examples only when no target is named, so this makes sure that they are current.
static PROGRAMS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--examples", "--message-format=json-render-diagnostics"]);
    cargo.args(cfg!(all(feature = "gssapi", feature = "metrics")).then_some("--all-features"));
    cargo.args(cfg!(feature = "actix-web").then_some("--features=actix-web"));
    // Cargo sets these for a test, and AWS-LC's build script runs again when they change.
    for (name, _) in env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    messages.filter_map(|message| Some(message.unwrap()["executable"].as_str()?.into())).collect()
});

pub struct Example {
    process: Child,
    lines: mpsc::Receiver<String>,
}

impl Example {
    fn start(name: &str, arguments: &[&str]) -> Self {
        Self::start_with(name, arguments, &[])
    }

    pub fn start_with(name: &str, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let program = PROGRAMS.iter().find(|program| program.ends_with(name)).unwrap();
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env_remove("ZK__SERVERS")
            .envs(variables.iter().copied())
            .stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { process, lines }
    }

    /// `None` at the end of the output.
    pub fn line(&self) -> Option<String> {
        let line = self.lines.recv_timeout(2 * PATIENCE);
        assert_ne!(line, Err(mpsc::RecvTimeoutError::Timeout));
        line.ok()
    }

    /// The lines that have come and have not been read.
    #[cfg(feature = "actix-web")]
    pub fn printed(&self) -> Vec<String> {
        self.lines.try_iter().collect()
    }

    #[cfg(feature = "actix-web")]
    pub fn signal(&self, signal: nix::sys::signal::Signal) {
        nix::sys::signal::kill(nix::unistd::Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    /// The remaining lines of a program that succeeds.
    pub fn finish(mut self) -> Vec<String> {
        let lines: Vec<_> = std::iter::from_fn(|| self.line()).collect();
        assert!(self.process.wait().unwrap().success(), "{lines:#?}");
        lines
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

async fn own_servers() -> String {
    Server::shared().connect_string() + &new_root().await
}

#[test]
fn every_example_has_a_test() {
    let tests = [include_str!("examples.rs"), include_str!("job_service.rs")].concat();
    for (path, _) in [files("examples", "rs"), files("testkit/examples", "rs")].concat() {
        let is_run = |start| tests.contains(&format!("Example::{start}({:?}", path.file_stem().unwrap()));
        assert!(is_run("start") || is_run("start_with"), "{path:?} is never run");
    }
}

#[tokio::test]
async fn quickstart_sees_every_value_on_any_server() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("zookeeper.toml");
    fs::write(&file, format!("servers = {:?}", own_servers().await)).unwrap();
    for arguments in [&[][..], &[own_servers().await.as_str()], &[file.to_str().unwrap()]] {
        let mut lines = Example::start("quickstart", arguments).finish();
        // The server may or may not tell a closing session that its node is gone.
        lines.retain(|line| !line.starts_with("event    Deleted"));
        let batched: Vec<_> = lines.drain(lines.len() - 4..lines.len() - 1).collect();
        assert!(
            batched[0].starts_with("batched  5000 creates") && batched[1].starts_with("batched  5000 reads")
        );
        let mut counts = batched[2].split(' ').filter_map(|word| word.parse::<usize>().ok());
        assert!(counts.next().unwrap() < 5000 && counts.next().unwrap() < 5000, "{batched:?}");
        let (_, story) = lines.split_at(lines.len() - 7);
        assert_eq!(
            story,
            [
                "created  /quickstart-0000000000",
                "read     \"red\" at version 0",
                "event    DataChanged on /quickstart-0000000000",
                "read     \"green\" at version 1",
                "event    DataChanged on /quickstart-0000000000",
                "read     \"blue\" at version 2",
                "closed; the ephemeral node is gone",
            ]
        );
    }
}

#[test]
fn tls_with_sasl_proves_both_identities() {
    let mut lines = Example::start("tls_sasl", &[]).finish();
    lines.sort();
    assert_eq!(lines, ["sasl:app", "x509:CN=app"].map(|id| format!("the node was open only to {id}:cdrwa")));
}

#[test]
fn a_custom_transport_carries_a_session() {
    assert_eq!(Example::start("custom_transport", &[]).finish(), ["read b\"hello\" through a Unix socket"]);
}

#[test]
fn with_server_gives_a_command_a_server_and_passes_its_status_on() {
    let ask = r#"exec 3<>"/dev/tcp/${ZK__SERVERS/://}"; printf ruok >&3; cat <&3; exit 7"#;
    let mut example = Example::start("with_server", &["bash", "-c", ask]);
    assert_eq!(example.line().unwrap(), "imok");
    assert_eq!(example.process.wait().unwrap().code(), Some(7));
}
