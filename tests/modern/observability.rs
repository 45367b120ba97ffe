//! Counters and tracing events.

use actix::System;
use actix_zookeeper::{SessionState, config::ArbiterChoice, messages::AddAuth};
use actix_zookeeper_testkit::{Direction, Server};
use futures_util::future::try_join_all;

use crate::{
    common::{expire, reach},
    support::Rig,
};

#[test]
fn counters_follow_the_work() {
    System::new().block_on(async {
        let rig = Rig::with(|config| {
            config.arbiter = ArbiterChoice::Caller;
            config.limits.calls_in_flight = 4;
        })
        .await;
        let zk = &rig.zk;
        let _watch = zk.watch("/").await.unwrap();
        try_join_all([(); 3].map(|()| zk.get("/"))).await.unwrap();
        zk.get("/").await.unwrap();
        let now = zk.counters().await.unwrap();
        assert_eq!((now.calls_sent, now.reads_sent, now.reads_merged, now.merged_requests), (5, 4, 3, 1));
        assert_eq!((now.merge_rate(), now.watches), (0.75, 1));
        assert!(now.round_trip.is_some_and(|time| !time.is_zero()));

        rig.proxy.stall(Direction::ToClient);
        let writes = [(); 6].map(|()| zk.set("/", [0; 1000]));
        zk.counters().await.unwrap();
        let now = zk.counters().await.unwrap();
        assert_eq!((now.calls_in_flight, now.calls_waiting), (4, 2));
        assert!((2000..2200).contains(&now.bytes_waiting), "{now:?}");
        rig.proxy.resume(Direction::ToClient);
        try_join_all(writes).await.unwrap();

        rig.outage(async |_| {}).await;
        let now = zk.counters().await.unwrap();
        assert_eq!((now.calls_in_flight, now.calls_waiting, now.bytes_waiting), (0, 0, 0));
        assert_eq!((now.events, now.reconnects, now.expirations, now.restarts), (6, 1, 0, 0));
    });
}

#[tokio::test]
async fn the_log_tells_a_sessions_story_and_no_secret() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).with_writer(log.reopen().unwrap()).init();
    // Other tests may have reached a call site while the subscriber was being set.
    tracing::callsite::rebuild_interest_cache();

    let rig = Rig::new().await;
    let (zk, server) = (&rig.zk, format!("server={}", rig.proxy.address()));
    let session = format!("session={:#x}", zk.status().session_id.unwrap());
    let mut events = zk.events().await.unwrap();
    zk.send(AddAuth::digest("bob", "hunter2")).await.unwrap();
    rig.outage(async |_| {}).await;
    expire(zk, Server::shared()).await;
    reach(&mut events, SessionState::Expired).await;
    assert_eq!(zk.counters().await.unwrap().expirations, 1);

    let text = std::fs::read_to_string(log.path()).unwrap();
    let mut lines = text.lines();
    for parts in [
        ["INFO", "connected", &server, &session],
        ["WARN", "no link to the server", &server, "cause=closed the connection"],
        ["INFO", "connected", &server, &session],
        ["WARN", "the session has expired", "the server has ended it", &session],
    ] {
        assert!(lines.any(|line| parts.iter().all(|part| line.contains(part))), "no {parts:?} in\n{text}");
    }
    assert!(!text.contains("hunter2"));
}
