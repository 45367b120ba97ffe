//! Ways to put a client into trouble.

use std::{env, net::SocketAddr, process::Command, thread, time::Duration};

use actix_zookeeper::{
    Client, Config, ErrorKind, Outcome, Result, SessionEvent, SessionState, Status, messages::Create,
    watch::SessionEvents,
};
use actix_zookeeper_testkit::{Direction, Frame, Proxy, Server, Verdict};

use crate::common::{config, connect, new_root, next, until};

/// A client that reaches the shared server through a proxy, and one that sees the same root directly.
pub struct Proxied {
    pub zk: Client,
    pub proxy: Proxy,
    pub witness: Client,
}

pub async fn proxied(change: impl FnOnce(&mut Config)) -> Proxied {
    let (server, root) = (Server::shared(), new_root().await);
    let proxy = Proxy::start(server.address()).unwrap();
    let mut config = config(&(proxy.connect_string() + &root));
    change(&mut config);
    let zk = Client::connect(config).await.unwrap();
    Proxied { zk, proxy, witness: connect(&(server.connect_string() + &root)).await }
}

/// Takes the server away until [`Proxy::accept`].
pub async fn disconnect(zk: &Client, proxy: &Proxy) {
    proxy.refuse();
    proxy.cut();
    until(async || zk.status().state == SessionState::Disconnected).await;
}

pub fn server_of(zk: &Client) -> SocketAddr {
    zk.status().server.unwrap().address
}

pub fn is_handshake_reply(frame: &Frame) -> bool {
    frame.is_handshake && frame.direction == Direction::ToClient
}

/// Tells the client of another session timeout than the one that the server keeps to.
pub fn grant(handshake_reply: &Frame, timeout: Duration) -> Verdict {
    let mut bytes = handshake_reply.bytes.clone();
    bytes[4..8].copy_from_slice(&u32::try_from(timeout.as_millis()).unwrap().to_be_bytes());
    Verdict::Replace(bytes)
}

/// Moves the client to a link that grants a short timeout, and then lets no reply through on any link.
///
/// So the client's own clock soon ends a session that the server would keep for long, and no test has to set
/// itself up within a short timeout. [`restore`] ends it. A client that stops on expiry keeps that timeout as the
/// limit for its close, so a close that must succeed needs [`outlast_the_session`].
pub fn starve(proxy: &Proxy) {
    let mut granted = false;
    proxy.intercept(move |frame| match is_handshake_reply(frame) {
        true if std::mem::replace(&mut granted, true) => Verdict::CutBefore,
        true => grant(frame, Duration::from_millis(300)),
        false if frame.direction == Direction::ToClient => Verdict::Drop,
        false => Verdict::Pass,
    });
    proxy.cut();
}

pub fn restore(proxy: &Proxy) {
    proxy.stop_intercepting();
}

/// Takes the server away until [`Proxy::accept`], and moves this runtime's clock past the end of the session. The
/// server keeps that session. The client must be on the caller's arbiter.
pub async fn outlast_the_session(zk: &Client, proxy: &Proxy) {
    disconnect(zk, proxy).await;
    tokio::time::pause();
    tokio::time::advance(2 * zk.config().session_timeout).await;
    tokio::time::resume();
}

pub async fn create_ephemeral(zk: &Client, path: &str) {
    zk.send(Create::new(path, "").ephemeral()).await.unwrap();
}

/// The session that holds the node, if it exists.
pub async fn owner(zk: &Client, path: &str) -> Option<i64> {
    zk.exists(path).await.unwrap().map(|stat| stat.ephemeral_owner)
}

#[track_caller]
pub fn failure<T: std::fmt::Debug>(result: Result<T>) -> (ErrorKind, Outcome) {
    let error = result.unwrap_err();
    (error.kind(), error.outcome())
}

pub async fn next_status(events: &mut SessionEvents) -> Status {
    match next(events).await {
        SessionEvent::State(status) => status,
        other => panic!("{other:?} is no state"),
    }
}

/// Subscribes, and passes over the item that tells the present state.
pub async fn changes(zk: &Client) -> SessionEvents {
    let mut events = zk.events().await.unwrap();
    next_status(&mut events).await;
    events
}

const CHILD_INPUT: &str = "SESSIONS_TEST_INPUT";

/// What [`run_in_child`] was given, if this process is that child.
pub fn child_input() -> Option<String> {
    env::var(CHILD_INPUT).ok()
}

/// Runs the calling test again, alone in a process of its own.
pub fn run_in_child(input: &str) {
    let test = thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    child.args(["--exact", &test]).env(CHILD_INPUT, input);
    let output = child.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}{}", String::from_utf8_lossy(&output.stderr));
}
