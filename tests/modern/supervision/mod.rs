//! Each actor panics under load, through what a user plugs in, and the session goes on.

mod saboteurs;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::Context,
};

use actix_zookeeper::{
    Client, Outcome, Watch,
    messages::{CheckWatches, Create, GetData},
};
use actix_zookeeper_testkit::{Direction, Proxy, Server};
use futures_util::{FutureExt, StreamExt, future::try_join_all};
use saboteurs::{Place, Saboteur, panicking_waker};
use tokio::task::JoinHandle;

use crate::{
    common::{config, new_root, next, soon, until},
    support::{describe, seen},
};

/// A client with an ephemeral node, a watch, and writers and readers that never rest.
struct Busy {
    zk: Client,
    proxy: Proxy,
    saboteur: Saboteur,
    session: Option<i64>,
    watch: Watch,
    stop: Arc<AtomicBool>,
    load: Vec<JoinHandle<()>>,
}

async fn connect_through(saboteur: &Saboteur) -> (Client, Proxy) {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    let builder = Client::builder(config(&(proxy.connect_string() + &new_root().await)));
    (builder.transport(saboteur.clone()).resolver(saboteur.clone()).connect().await.unwrap(), proxy)
}

/// Checks that every call ends well before its deadline, and that its outcome is told truly.
async fn work(zk: Client, path: String, stop: Arc<AtomicBool>) {
    let mut version = 0;
    while !stop.load(Ordering::SeqCst) {
        let (write, reads) = (zk.set(&path, ""), [zk.get(&path), zk.get(&path)]);
        let possible = match write.await {
            Ok(_) => version + 1..=version + 1,
            Err(error) => {
                assert!(error.is_transient(), "{error}");
                version..=version + i32::from(error.outcome() == Outcome::Unknown)
            }
        };
        let mut read = try_join_all(reads).await.map(|reads| reads[1].1);
        while let Err(error) = read {
            assert!(error.is_transient(), "{error}");
            read = zk.get(&path).await.map(|read| read.1);
        }
        version = read.unwrap().version;
        assert!(possible.contains(&version), "version {version}, where {possible:?} was possible");
    }
}

impl Busy {
    async fn new() -> Self {
        let (saboteur, stop) = (Saboteur::default(), Arc::new(AtomicBool::new(false)));
        let (zk, proxy) = connect_through(&saboteur).await;
        zk.send(Create::new("/ephemeral", "").ephemeral()).await.unwrap();
        let watch = zk.watch("/ephemeral").await.unwrap();
        let paths = try_join_all((0..8).map(|n| zk.create(format!("/load-{n}"), ""))).await.unwrap();
        let load = paths.into_iter().map(|path| tokio::spawn(work(zk.clone(), path, stop.clone()))).collect();
        until(async || zk.counters().await.unwrap().calls_sent > 100).await;
        Self { session: zk.status().session_id, zk, proxy, saboteur, watch, stop, load }
    }

    /// Returns the last item of the watch, after a change of its node.
    async fn survives(&mut self) -> String {
        let zk = &self.zk;
        until(async || zk.counters().await.unwrap().reconnects > 0).await;
        self.stop.store(true, Ordering::SeqCst);
        soon(try_join_all(self.load.drain(..))).await.unwrap();
        assert_eq!(Some(zk.set("/ephemeral", "").await.unwrap().ephemeral_owner), self.session);
        assert_eq!(zk.status().session_id, self.session);
        let mut events = seen(&mut self.watch);
        events.dedup();
        events.join(", ")
    }

    async fn restarts(&self) -> u64 {
        self.zk.counters().await.unwrap().restarts
    }
}

const GOES_ON: &str = "Gap(Reconnected), DataChanged /ephemeral";

#[tokio::test]
async fn the_host_provider_survives_a_resolver_that_panics() {
    let mut busy = Busy::new().await;
    busy.saboteur.arm(Place::Resolve, 3);
    busy.proxy.cut();
    assert_eq!(busy.survives().await, GOES_ON);
    assert!(busy.saboteur.is_spent());
    assert_eq!(busy.restarts().await, 3);
}

#[tokio::test]
async fn the_connection_survives_a_transport_that_panics() {
    for place in [Place::Connect, Place::Read, Place::Write, Place::Flush, Place::Drop] {
        let mut busy = Busy::new().await;
        busy.saboteur.arm(place, 3);
        let cuts = match place {
            Place::Connect => 1,
            Place::Drop => 3,
            _ => 0,
        };
        // Only open links are cut. Three hang-ups on a restore would mean that the server lacks persistent watches.
        for cut in 1..=cuts {
            busy.proxy.cut();
            until(async || busy.zk.counters().await.unwrap().reconnects >= cut).await;
        }
        until(async || busy.restarts().await == 3).await;
        assert!(busy.saboteur.is_spent());
        assert_eq!(busy.survives().await, GOES_ON, "{place:?}");
    }
}

#[tokio::test]
async fn the_connection_survives_replies_whose_wakers_panic() {
    let mut busy = Busy::new().await;
    busy.proxy.stall(Direction::ToClient);
    let mut replies = [(); 3].map(|()| busy.zk.get("/ephemeral"));
    for reply in &mut replies {
        assert!(reply.poll_unpin(&mut Context::from_waker(&panicking_waker())).is_pending());
    }
    busy.proxy.resume(Direction::ToClient);
    until(async || busy.restarts().await == 3).await;
    for reply in replies {
        assert!(soon(reply).await.err().is_none_or(|error| error.is_transient()));
    }
    assert_eq!(busy.survives().await, GOES_ON);
}

#[tokio::test]
async fn the_registry_survives_watches_whose_wakers_panic() {
    let mut busy = Busy::new().await;
    let zk = busy.zk.clone();
    let mut events = zk.events().await.unwrap();
    // Several, so that more panic while the first unwinds.
    let reads = try_join_all([(); 3].map(|()| zk.send(GetData::new("/").watch()))).await.unwrap();
    let mut watches: Vec<_> = reads.into_iter().map(|(_, watch)| watch).collect();
    for watch in &mut watches {
        assert!(watch.poll_next_unpin(&mut Context::from_waker(&panicking_waker())).is_pending());
    }
    zk.set("/", "").await.unwrap();

    assert_eq!(busy.survives().await, "Ended(Restarted)");
    let last: Vec<_> = watches.iter_mut().flat_map(seen).collect();
    assert_eq!(last, ["DataChanged /"; 3]);
    assert_eq!(busy.restarts().await, 1);
    let announced: Vec<_> = std::iter::from_fn(|| events.next_ready()).collect();
    assert!(format!("{announced:?}").contains("Gap(Restarted)"), "{announced:?}");
    assert!(!zk.send(CheckWatches::new("/ephemeral")).await.unwrap());

    let mut again = zk.watch("/ephemeral").await.unwrap();
    zk.delete("/ephemeral").await.unwrap();
    assert_eq!(describe(next(&mut again).await), "Deleted /ephemeral");
}

#[tokio::test]
async fn dropping_the_last_handle_and_address_ends_every_actor_thread_and_socket() {
    let saboteur = Saboteur::default();
    let (zk, proxy) = connect_through(&saboteur).await;
    let mut watch = zk.watch("/").await.unwrap();
    let lives_with_the_thread = zk.spawn(std::future::pending::<()>());
    let addr = zk.addr().clone();
    drop(zk);
    addr.send(GetData::new("/")).await.unwrap().unwrap();
    drop(addr);
    assert_eq!(describe(next(&mut watch).await), "Ended(Closed)");
    assert!(soon(lives_with_the_thread).await.unwrap_err().is_cancelled());
    until(async || saboteur.is_unused() && proxy.open_connections() == 0).await;
}
