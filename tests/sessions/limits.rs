//! How the `[limits]` act on a session when they are changed. `tests/limits` tries their defaults.

use actix_zookeeper::{
    Client, ErrorKind, Outcome,
    messages::{Create, Multi},
};
use actix_zookeeper_testkit::{Direction, Server};

use crate::{
    common::{config, sandbox},
    support::{Proxied, disconnect, proxied},
};

async fn assert_link_is_unharmed(zk: &Client) {
    assert!(zk.exists("/").await.unwrap().is_some());
    assert_eq!(zk.counters().await.unwrap().reconnects, 0);
}

#[tokio::test]
async fn a_hundred_thousand_calls_at_once_simply_work() {
    let zk = sandbox().await;
    let rounds: Vec<_> = (1..=1000)
        .map(|version| (version, zk.set("/", ""), (0..99).map(|_| zk.get("/")).collect::<Vec<_>>()))
        .collect();
    for (version, write, reads) in rounds {
        assert_eq!(write.await.unwrap().version, version);
        for read in reads {
            assert_eq!(read.await.unwrap().1.version, version);
        }
    }
    let counters = zk.counters().await.unwrap();
    assert_eq!((counters.calls_sent, counters.calls_waiting, counters.bytes_waiting), (100_000, 0, 0));
}

#[tokio::test]
async fn calls_past_those_in_flight_wait_and_past_those_waiting_are_refused() {
    let Proxied { zk, proxy, .. } = proxied(|config| {
        config.limits.calls_in_flight = 3;
        config.limits.calls_waiting = 5;
    })
    .await;
    proxy.stall(Direction::ToClient);
    let mut admitted = Vec::new();
    for count in 1..=8 {
        admitted.push(zk.set("/", ""));
        let counters = zk.counters().await.unwrap();
        assert_eq!(counters.calls_in_flight + counters.calls_waiting, count);
    }
    let counters = zk.counters().await.unwrap();
    assert_eq!((counters.calls_in_flight, counters.calls_waiting), (3, 5));
    for error in [zk.get("/").await.unwrap_err(), zk.set("/", "").await.unwrap_err()] {
        assert_eq!((error.kind(), error.outcome()), (ErrorKind::QueueFull, Outcome::NotSent));
        assert_eq!(error.detail(), Some("limits.calls_waiting is 5"));
    }
    proxy.resume(Direction::ToClient);
    for (version, write) in (1..).zip(admitted) {
        assert_eq!(write.await.unwrap().version, version);
    }
    assert_eq!(zk.set("/", "").await.unwrap().version, 9);
}

#[tokio::test]
async fn bytes_past_those_waiting_are_refused() {
    let Proxied { zk, proxy, .. } = proxied(|config| config.limits.bytes_waiting = 2500).await;
    disconnect(&zk, &proxy).await;
    let admitted = [zk.set("/", [1; 1000]), zk.set("/", [2; 1000])];
    let error = zk.set("/", [3; 1000]).await.unwrap_err();
    assert_eq!((error.kind(), error.detail()), (ErrorKind::QueueFull, Some("limits.bytes_waiting is 2500")));
    let small = zk.get("/");
    proxy.accept().unwrap();
    for write in admitted {
        write.await.unwrap();
    }
    assert_eq!(small.await.unwrap().0, [2; 1000][..]);
}

#[tokio::test]
async fn the_request_limit_follows_a_server_that_takes_more() {
    let server = Server::builder().property("jute.maxbuffer", 4 << 20).start().unwrap();
    let mut settings = config(&server.connect_string());
    settings.limits.request_size = 4 << 20;
    let zk = Client::connect(settings).await.unwrap();
    zk.create("/large", vec![7; 3 << 20]).await.unwrap();
    assert_eq!(zk.get("/large").await.unwrap().0, vec![7; 3 << 20]);
}

#[tokio::test]
async fn a_reply_past_the_limit_fails_its_call_alone_and_is_not_asked_for_again() {
    let Proxied { zk, proxy: _proxy, witness } = proxied(|config| config.limits.reply_size = 100_000).await;
    let children = (0..300).fold(Multi::new(), |multi, n| multi.and(Create::new(format!("/{n:01000}"), "")));
    witness.send(children).await.unwrap();
    let alone = zk.children("/").await;
    let (before, among_others, after) = (zk.get("/"), zk.children("/"), zk.get("/"));
    for listing in [alone, among_others.await] {
        let error = listing.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ReplyTooLarge { size: 16 + 4 + 300 * 1004, limit: 100_000 });
        assert!(error.to_string().contains("limits.reply_size") && !error.is_transient());
    }
    assert_eq!(before.await.unwrap(), after.await.unwrap());
    assert_eq!(zk.counters().await.unwrap().calls_sent, 4);
    assert_link_is_unharmed(&zk).await;
}
