//! Nothing stays behind. Each test runs alone in a child process, where descriptors and threads can be counted.

use std::{
    fs, io,
    net::SocketAddr,
    process::{self, Command},
    sync::{Arc, Weak},
    time::Duration,
};

use actix::System;
use actix_zookeeper::{
    Client, Outcome, Resolver, SessionState, SystemResolver,
    config::{ArbiterChoice, OnExpiry},
    messages::Detach,
    transports::async_trait,
};
use actix_zookeeper_testkit::{Proxy, Server, Verdict};
use futures_util::future::join_all;
use tokio::runtime::Builder;

use crate::{
    common::{config, connect, until},
    support::{child_input, disconnect, failure, run_in_child, starve},
};

fn descriptors_and_threads() -> [usize; 2] {
    ["/proc/self/fd", "/proc/self/task"].map(|directory| fs::read_dir(directory).unwrap().count())
}

/// The Connection and the HostProvider each hold the resolver, so it lives as long as either does.
struct Tracer {
    _alive: Arc<()>,
    hangs: bool,
}

#[async_trait]
impl Resolver for Tracer {
    async fn resolve(&self, host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
        match self.hangs {
            true => std::future::pending().await,
            false => SystemResolver.resolve(host, port).await,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Situation {
    Resolving,
    Refused,
    InHandshake,
    Connected,
    Disconnected,
    Silent,
    Expired,
    BetweenSessions,
    Detached,
}

async fn client_in(situation: Situation, arbiter: ArbiterChoice, proxy: &Proxy) -> (Client, Weak<()>) {
    use Situation::*;
    let mut settings = config(&proxy.connect_string());
    settings.arbiter = arbiter;
    settings.follow_reconfig = true;
    // Nothing may end only because its own time runs out.
    (settings.session_timeout, settings.connect_timeout) = (Duration::from_secs(3600), None);
    // It bounds the wait for a server to confirm the close.
    settings.request_timeout = Duration::from_millis(50);
    match situation {
        Refused => proxy.refuse(),
        InHandshake => proxy.stall_both(),
        Expired => settings.on_expiry = OnExpiry::Stop,
        _ => {}
    }
    let alive = Arc::new(());
    let actors = Arc::downgrade(&alive);
    let tracer = Tracer { _alive: alive, hangs: situation == Resolving };
    let zk = Client::builder(settings).resolver(tracer).start().await.unwrap();
    match situation {
        Resolving => drop(zk.get("/").await.unwrap_err()),
        Refused => until(async || zk.status().cause.is_some()).await,
        InHandshake => until(async || proxy.accepted_connections() > 0).await,
        _ => drop(zk.connected().await.unwrap()),
    }
    match situation {
        Disconnected => disconnect(&zk, proxy).await,
        Silent => proxy.stall_both(),
        Expired | BetweenSessions => {
            let session = zk.session();
            starve(proxy);
            until(async || session.status().state == SessionState::Expired).await;
        }
        Detached => drop(zk.send(Detach).await.unwrap()),
        _ => {}
    }
    (zk, actors)
}

fn nothing_outlives_a_client(arbiter: ArbiterChoice) {
    use Situation::*;
    let Some(server) = child_input() else { return run_in_child(&Server::shared().connect_string()) };
    // The pool of blocking threads is the caller's, and by default keeps an idle one for 10 s.
    let runtime =
        || Builder::new_current_thread().enable_all().thread_keep_alive(Duration::ZERO).build().unwrap();
    System::with_tokio_rt(runtime).block_on(async {
        let before = descriptors_and_threads();
        let situations = [
            Resolving,
            Refused,
            InHandshake,
            Connected,
            Disconnected,
            Silent,
            Expired,
            BetweenSessions,
            Detached,
        ];
        let endings = situations.into_iter().flat_map(|situation| [(situation, true), (situation, false)]);
        let proxies = join_all(endings.map(async |(situation, closes)| {
            let proxy = Proxy::start(server.parse().unwrap()).unwrap();
            let (zk, actors) = client_in(situation, arbiter, &proxy).await;
            if closes {
                let _ = zk.close().await;
            }
            // A client with a thread of its own lets go of everything while its handles live on.
            let _survivor = (closes && arbiter == ArbiterChoice::Own).then_some(zk);
            println!("waiting for the actors: {situation:?}, closes: {closes}");
            until(async || actors.strong_count() == 0).await;
            println!("gone: {situation:?}, closes: {closes}");
            proxy
        }));
        drop(proxies.await);
        until(async || descriptors_and_threads() == before).await;
    });
}

#[test]
fn nothing_outlives_a_client_on_its_own_thread() {
    nothing_outlives_a_client(ArbiterChoice::Own);
}

#[test]
fn nothing_outlives_a_client_on_the_callers_arbiter() {
    nothing_outlives_a_client(ArbiterChoice::Caller);
}

#[tokio::test]
async fn five_hundred_cuts_leave_no_descriptor_or_thread() {
    let Some(servers) = child_input() else {
        let proxy = Proxy::start(Server::shared().address()).unwrap();
        proxy.intercept(|frame| if frame.contains("/cut") { Verdict::CutBefore } else { Verdict::Pass });
        run_in_child(&proxy.connect_string());
        return assert!(proxy.accepted_connections() > 500);
    };
    let zk = connect(&servers).await;
    let (session, before) = (zk.status().session_id, descriptors_and_threads());
    for _ in 0..500 {
        assert_eq!(failure(zk.delete("/cut").await).1, Outcome::Unknown);
    }
    assert!(zk.exists("/").await.unwrap().is_some());
    assert_eq!((zk.status().session_id, descriptors_and_threads()), (session, before));
    let counters = zk.counters().await.unwrap();
    assert_eq!((counters.reconnects, counters.calls_in_flight, counters.calls_waiting), (500, 0, 0));
}

#[tokio::test]
async fn a_client_that_finds_no_descriptors_says_so() {
    let Some(servers) = child_input() else { return run_in_child(&Server::shared().connect_string()) };
    let lowered = Command::new("prlimit").args(["--nofile=64", "--pid", &process::id().to_string()]).status();
    assert!(lowered.unwrap().success());
    let mut files: Vec<_> = std::iter::from_fn(|| fs::File::open("/dev/null").ok()).collect();
    // One more is free in each round, so that each step of starting fails in its turn.
    let zk = loop {
        let mut settings = config(&servers);
        settings.connect_timeout = None;
        let error = match Client::builder(settings).start().await {
            Err(error) => error,
            Ok(zk) => {
                until(async || zk.status().state.is_connected() || zk.status().cause.is_some()).await;
                let Some(cause) = zk.status().cause else { break zk };
                cause
            }
        };
        assert!(error.to_string().contains("Too many open files"), "{error}");
        files.pop().expect("it fails with every descriptor free");
    };
    files.extend(std::iter::from_fn(|| fs::File::open("/dev/null").ok()));
    assert!(zk.spawn(zk.exists("/")).await.unwrap().unwrap().is_some());
}
