//! The examples, run as programs.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{LazyLock, mpsc},
    thread,
};

use actix_zookeeper_testkit::{Proxy, Server, Verdict, opcode};
use serde_json::Value;

use crate::{
    common::{PATIENCE, connect, new_root, until},
    pages::files,
};

/// `cargo test` builds the examples only when no target is named, so this makes sure that they are current.
static PROGRAMS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--workspace", "--examples", "--message-format=json-render-diagnostics"]);
    cargo.args(cfg!(all(feature = "gssapi", feature = "metrics")).then_some("--all-features"));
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

struct Example {
    process: Child,
    lines: mpsc::Receiver<String>,
}

impl Example {
    fn start(name: &str, arguments: &[&str]) -> Self {
        let program = PROGRAMS.iter().find(|program| program.ends_with(name)).unwrap();
        let mut command = Command::new(program);
        command.args(arguments).env_remove("ZK__SERVERS").stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        Self { process, lines }
    }

    /// `None` at the end of the output.
    fn line(&self) -> Option<String> {
        let line = self.lines.recv_timeout(2 * PATIENCE);
        assert_ne!(line, Err(mpsc::RecvTimeoutError::Timeout));
        line.ok()
    }

    /// The remaining lines of a program that succeeds.
    fn finish(mut self) -> Vec<String> {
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
    for (path, _) in [files("examples", "rs"), files("testkit/examples", "rs")].concat() {
        let call = format!("Example::start({:?}", path.file_stem().unwrap());
        assert!(include_str!("examples.rs").contains(&call), "{path:?} is never run");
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

#[tokio::test]
async fn workers_take_over_from_each_other() {
    let lines = Example::start("leader_worker", &[&own_servers().await]).finish();
    let terms = lines.iter().filter_map(|line| line.split_once(" leads, with token "));
    let mut terms: Vec<(&str, i64)> = terms.map(|(name, token)| (name, token.parse().unwrap())).collect();
    // A term that was in doubt is announced again.
    terms.dedup();
    assert!(terms.len() >= 3 && terms.is_sorted_by_key(|term| term.1), "{lines:#?}");
    for (name, _) in &terms[..3] {
        assert!(lines.contains(&format!("{name} wrote a result")), "{lines:#?}");
    }
    assert!(lines.contains(&format!("operator deletes the node of {}", terms[0].0.trim())), "{lines:#?}");
    assert!(lines.contains(&format!("operator ends the session of {}", terms[1].0.trim())), "{lines:#?}");
}

#[tokio::test]
async fn the_web_service_follows_its_settings_and_registers_itself() {
    let (root, proxy) = (new_root().await, Proxy::start(Server::shared().address()).unwrap());
    let servers = Server::shared().connect_string() + &root;
    let service = Example::start("web_service", &[&(proxy.connect_string() + &root), "127.0.0.1:0"]);
    let address = service.line().unwrap().strip_prefix("serving at http://").unwrap().to_owned();
    let get = |path: &str| {
        let (mut stream, mut response) = (TcpStream::connect(&address).unwrap(), String::new());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        assert!(response.starts_with("HTTP/1.0 200"), "{response}");
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    };
    assert_eq!([get("/"), get("/health")], ["Hello, world!\n", ""]);

    let zk = connect(&servers).await;
    zk.set("/greeter/settings", r#"{"greeting": "Moin"}"#).await.unwrap();
    until(async || get("/") == "Moin, world!\n").await;
    until(async || get("/peers") == format!(r#"["http://{address}"]"#)).await;

    let instance = format!("/services/greeter/{}", zk.children("/services/greeter").await.unwrap()[0]);
    let deregistration = proxy.once(|frame| frame.opcode == Some(opcode::DELETE), Verdict::Hold);
    Command::new("sh").args(["-c", &format!("kill -TERM {}", service.process.id())]).status().unwrap();
    until(async || deregistration.has_sprung()).await;
    assert_eq!(get("/"), "Moin, world!\n", "it serves for as long as it is registered");
    until(async || {
        proxy.release();
        zk.exists(&instance).await.unwrap().is_none()
    })
    .await;
    service.finish();
}

#[test]
fn with_server_gives_a_command_a_server_and_passes_its_status_on() {
    let ask = r#"exec 3<>"/dev/tcp/${ZK__SERVERS/://}"; echo ruok >&3; cat <&3; exit 7"#;
    let mut example = Example::start("with_server", &["bash", "-c", ask]);
    assert_eq!(example.line().unwrap(), "imok");
    assert_eq!(example.process.wait().unwrap().code(), Some(7));
}
