use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use actix_zookeeper::{
    ErrorKind, path,
    recipes::{Guard, Semaphore, SharedCount},
};
use actix_zookeeper_testkit::Server;
use futures_util::future::join_all;
use tokio::task::JoinHandle;

use crate::{
    common::{PATIENCE, expire, neighbour, sandbox, soon, until},
    support::{line, until_children, until_watches},
};

fn contend(semaphore: Semaphore) -> JoinHandle<Guard> {
    tokio::spawn(async move { semaphore.acquire(PATIENCE).await.unwrap() })
}

#[tokio::test]
async fn no_more_than_the_limit_hold_at_once() {
    let (zk, inside) = (sandbox().await, AtomicUsize::new(0));
    let contender = async |_| {
        let semaphore = Semaphore::new(&neighbour(&zk).await, "/pool", 2);
        for _ in 0..10 {
            let lease = semaphore.acquire(PATIENCE).await.unwrap();
            assert!(inside.fetch_add(1, Ordering::SeqCst) < 2);
            zk.exists("/").await.unwrap();
            inside.fetch_sub(1, Ordering::SeqCst);
            lease.release().await.unwrap();
        }
    };
    join_all((0..5).map(contender)).await;
}

#[tokio::test]
async fn a_release_wakes_only_the_first_waiter() {
    let zk = sandbox().await;
    let pool = |zk| Semaphore::new(zk, "/pool", 2);
    let (first, _second) = (contend(pool(&zk)).await.unwrap(), contend(pool(&zk)).await.unwrap());
    assert!(
        matches!(pool(&zk).acquire(Duration::from_millis(50)).await, Err(error) if error.kind() == ErrorKind::TimedOut)
    );
    until_children(&zk, "/pool/locks", 0).await;
    until_children(&zk, "/pool/leases", 2).await;

    let clients = join_all((0..3).map(|_| neighbour(&zk))).await;
    let mut waiters = Vec::new();
    for client in &clients {
        waiters.push(contend(pool(client)));
        until_watches(client, 1).await;
    }
    first.release().await.unwrap();
    let _third = waiters.remove(0).await.unwrap();
    until_children(&zk, "/pool/leases", 3).await;
    clients[2].sync("/").await.unwrap();
    assert_eq!(clients[2].counters().await.unwrap().events, 0);
    assert!(waiters.iter().all(|waiter| !waiter.is_finished()));
}

#[tokio::test]
async fn a_raised_limit_lets_a_waiter_in() {
    let zk = sandbox().await;
    let (limit, pool) =
        (SharedCount::new(&zk, "/limit"), Semaphore::with_shared_limit(&zk, "/pool", "/limit"));
    let mut leases = Vec::new();
    for held in 0..2 {
        let waiter = contend(pool.clone());
        until_watches(&zk, held + 2).await;
        assert!(!waiter.is_finished());
        limit.add(1).await.unwrap();
        leases.push(waiter.await.unwrap());
    }
}

#[tokio::test]
async fn a_waiter_starts_over_after_expiry_and_after_its_lease_is_deleted() {
    let zk = sandbox().await;
    let holder = contend(Semaphore::new(&zk, "/pool", 1)).await.unwrap();
    let unlucky = neighbour(&zk).await;
    let waiter = contend(Semaphore::new(&unlucky, "/pool", 1));
    let waits_as = async |number: &str| {
        until(async || line(&zk, "/pool/leases").await.get(1).is_some_and(|name| name.ends_with(number)))
            .await;
        path::join("/pool/leases", &line(&zk, "/pool/leases").await[1])
    };
    waits_as("01").await;
    expire(&unlucky, Server::shared()).await;
    zk.delete(waits_as("02").await).await.unwrap();
    let lease = waits_as("03").await;
    drop(holder);
    assert_eq!(waiter.await.unwrap().path(), lease);
}

#[tokio::test]
async fn a_limit_of_zero_is_refused() {
    let error = soon(Semaphore::new(&sandbox().await, "/pool", 0).acquire(Duration::MAX)).await.unwrap_err();
    assert!(error.to_string().contains("at least 1"), "{error}");
}
