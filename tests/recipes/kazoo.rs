//! kazoo's `Lock` on the same path.

use actix_zookeeper::{Client, recipes::Mutex, tree::Parents};
use actix_zookeeper_testkit::Server;

use crate::{
    common::{PATIENCE, java::Peer, sandbox},
    support::until_children,
};

fn kazoo(zk: &Client, flavour: &str) -> Peer {
    let servers = Server::shared().connect_string() + zk.root();
    Peer::python(include_str!("kazoo.py"), &[&servers, "/lock", flavour])
}

async fn each_waits_for_the_other(zk: &Client, mutex: Mutex, mut kazoo: Peer) {
    let mutex = mutex.parents(Parents::Persistent);
    let guard = mutex.lock(PATIENCE).await.unwrap();
    assert_eq!(kazoo.ask("try").await, "False");
    kazoo.tell("lock");
    until_children(zk, "/lock", 2).await;
    guard.release().await.unwrap();
    assert_eq!(kazoo.hear().await, "True");

    assert!(mutex.try_lock().await.unwrap().is_none());
    let (guard, ()) = tokio::join!(mutex.lock(PATIENCE), async {
        until_children(zk, "/lock", 2).await;
        assert_eq!(kazoo.ask("release").await, "True");
    });
    assert!(guard.unwrap().is_held());
}

#[tokio::test]
async fn stock_kazoo_shares_a_mutex_with_its_marker() {
    let zk = sandbox().await;
    each_waits_for_the_other(&zk, Mutex::new(&zk, "/lock").marker("__lock__"), kazoo(&zk, "stock")).await;
}

#[tokio::test]
async fn kazoo_with_curators_marker_shares_the_default_mutex() {
    let zk = sandbox().await;
    each_waits_for_the_other(&zk, Mutex::new(&zk, "/lock"), kazoo(&zk, "curator")).await;
}

#[tokio::test]
async fn the_default_mutex_waits_for_stock_kazoo() {
    let zk = sandbox().await;
    let mut kazoo = kazoo(&zk, "stock");
    assert_eq!(kazoo.ask("lock").await, "True");
    assert!(Mutex::new(&zk, "/lock").try_lock().await.unwrap().is_none());
}
