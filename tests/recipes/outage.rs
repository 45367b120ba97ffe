//! Waits that are given up while no server answers.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind,
    recipes::{DoubleBarrier, Election, Mutex, PersistentNode, ReadWriteLock, Semaphore},
};
use actix_zookeeper_testkit::Port;

use crate::common::config;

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
