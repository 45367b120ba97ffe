//! Waits that are given up while no server answers.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind,
    messages::{Close, Create},
    recipes::{DoubleBarrier, Election, Mutex, PersistentNode, ReadWriteLock, Semaphore},
};
use actix_zookeeper_testkit::{MemoryServer, Port};

use crate::common::config;

#[tokio::test(start_paused = true)]
async fn a_close_keeps_to_the_timeout_of_its_handle_and_goes_on() {
    let (server, timeout) = (MemoryServer::start(), Duration::from_millis(500));
    let (zk, other) = (server.client().await.unwrap(), server.client().await.unwrap());
    zk.send(Create::new("/ours", "").ephemeral()).await.unwrap();
    server.isolate(&zk);
    let started = tokio::time::Instant::now();
    let error = zk.with_timeout(timeout).close().await.unwrap_err();
    assert_eq!((error.kind(), error.operation()), (ErrorKind::RequestTimeout, "close"));
    assert!(started.elapsed() < 2 * timeout);

    server.heal();
    zk.close().await.unwrap();
    assert_eq!(other.exists("/ours").await.unwrap(), None);
    other.with_timeout(timeout).addr().send(Close).await.unwrap().unwrap();
}

#[tokio::test]
async fn attempts_in_an_outage_leave_nothing_to_clean_up() {
    let nowhere = Port::reserve().unwrap();
    let zk = Client::builder(config(&nowhere.address().to_string())).start().await.unwrap();
    let timeout = Duration::from_millis(20);
    for error in [
        Mutex::new(&zk, "/mutex").lock(timeout).await.err(),
        ReadWriteLock::new(&zk, "/shared").read(timeout).await.err(),
        Semaphore::new(&zk, "/semaphore", 1).acquire(timeout).await.err(),
        Election::latch(&zk, "/election").campaign("me", timeout).await.err(),
        DoubleBarrier::new(&zk, "/barrier", 2).enter(timeout).await.err(),
        PersistentNode::builder(&zk, "/node-", "").sequential().start(timeout).await.err(),
    ] {
        assert_eq!(error.unwrap().kind(), ErrorKind::TimedOut);
    }
    assert_eq!(zk.counters().await.unwrap().calls_waiting, 0);
}
