//! What the test binaries share.

// Each binary uses its own part.
#![allow(dead_code)]

pub mod java;
pub mod rig;

use std::{
    sync::{
        atomic::{AtomicUsize, Ordering},
        mpsc,
    },
    time::Duration,
};

use actix::{Handler, Message};
use actix_zookeeper::{
    Client, Config, Connection, SessionEvent, SessionState, Status, messages::SaveSession,
    watch::SessionEvents,
};
use actix_zookeeper_testkit::{Server, expire_session};
use futures_util::{Stream, StreamExt};

/// Only a hang takes this long, however loaded the machine is.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Default settings, but for timeouts that a loaded machine cannot trip.
pub fn config(servers: &str) -> Config {
    let mut config: Config = servers.parse().unwrap();
    config.session_timeout = Duration::from_secs(30);
    config.connect_timeout = Some(PATIENCE);
    config.request_timeout = PATIENCE;
    config
}

pub async fn connect(servers: &str) -> Client {
    Client::connect(config(servers)).await.unwrap()
}

/// A new, empty node on the shared server, for one test to use as its chroot.
pub async fn new_root() -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let zk = connect(&Server::shared().connect_string()).await;
    let root = zk.create(format!("/test-{}", NEXT.fetch_add(1, Ordering::Relaxed)), "").await.unwrap();
    zk.close().await.unwrap();
    root
}

/// A client of the shared server, below a root of its own.
pub async fn sandbox() -> Client {
    connect(&(Server::shared().connect_string() + &new_root().await)).await
}

/// Another session on the shared server, with the same root as `zk`.
pub async fn neighbour(zk: &Client) -> Client {
    connect(&(Server::shared().connect_string() + zk.root())).await
}

/// Fails the test if `future` hangs.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.expect("it hangs")
}

pub async fn next<S: Stream + Unpin>(stream: &mut S) -> S::Item {
    soon(stream.next()).await.expect("the stream has ended")
}

/// Waits until `condition` holds.
pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

/// Passes over events until `state` is announced.
pub async fn reach(events: &mut SessionEvents, state: SessionState) -> Status {
    loop {
        if let SessionEvent::State(status) = next(events).await
            && status.state == state
        {
            return status;
        }
    }
}

/// Has `server` end the session of `zk`.
pub async fn expire(zk: &Client, server: &Server) {
    let (session, address) = (zk.send(SaveSession).await.unwrap(), server.address());
    let expiry = move || expire_session(address, session.session_id(), session.expose_password());
    tokio::task::spawn_blocking(expiry).await.unwrap().unwrap();
}

/// Stops this runtime's clock until the result is dropped, while I/O goes on. A client on the caller's arbiter then
/// remembers which nodes are small, however slow the machine is.
pub fn stop_the_clock() -> impl Sized {
    struct Stopped(mpsc::Sender<()>);

    impl Drop for Stopped {
        fn drop(&mut self) {
            tokio::time::resume();
        }
    }

    // A paused clock jumps to the next timer unless a blocking task runs. So after this long, a hang times out.
    let (stopped, resumed) = mpsc::channel();
    tokio::task::spawn_blocking(move || resumed.recv_timeout(PATIENCE));
    tokio::time::pause();
    Stopped(stopped)
}

/// Stops the actors' own thread until the result is dropped. Calls pile up in the mailbox, and no ping is sent.
pub fn freeze(zk: &Client) -> impl Sized + use<> {
    let ((thaw, thawed), (entered, frozen)) = (mpsc::channel(), mpsc::channel());
    zk.addr().do_send(Freeze { entered, thawed });
    frozen.recv_timeout(PATIENCE).expect("the actors do not get to their mailbox");
    thaw
}

struct Freeze {
    entered: mpsc::Sender<()>,
    thawed: mpsc::Receiver<()>,
}

impl Message for Freeze {
    type Result = ();
}

impl Handler<Freeze> for Connection {
    type Result = ();

    fn handle(&mut self, freeze: Freeze, _: &mut Self::Context) {
        let _ = freeze.entered.send(()).map(|()| freeze.thawed.recv());
    }
}
