use std::{
    future::pending,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use actix_zookeeper::{
    Client,
    recipes::{Cache, Discovery, Election, Group, Health, LiveMap, Mutex, ServiceInstance, Shutdown},
};
use actix_zookeeper_testkit::{Proxy, Server};

use crate::common::{PATIENCE, connect, new_root, sandbox, until};

fn failing(health: &Health) -> Vec<String> {
    health.report().problems().map(|(name, _)| name.to_owned()).collect()
}

#[tokio::test]
async fn an_outage_shows_in_every_check_that_it_touches() {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    let zk = connect(&(proxy.connect_string() + &new_root().await)).await;
    let discovery = Discovery::new(&zk, "/services");
    let registration = discovery.register(ServiceInstance::new("a", "host", 1), PATIENCE).await.unwrap();
    let lock = Mutex::new(&zk, "/lock").lock(PATIENCE).await.unwrap();
    let runner = Election::latch(&zk, "/election").run("me", |_| pending());
    let health = Health::new(&zk)
        .with("lock", &lock)
        .with("cache", &Cache::node(&zk, "/node").await.unwrap())
        .with("service", &discovery.service("a").await.unwrap())
        .with("group", &Group::open(&zk, "/group").await.unwrap())
        .with("map", &LiveMap::<u32>::new(&zk, "/map"))
        .with("registration", &registration)
        .with("runner", &runner);
    until(async || health.report().to_string() == "ready").await;

    proxy.refuse();
    proxy.cut();
    until(async || !zk.status().state.is_connected()).await;
    assert_eq!(failing(&health), ["session", "lock", "cache", "service", "group", "map", "registration"]);
    assert!(health.report().to_string().starts_with("session: disconnected: "), "{}", health.report());
    proxy.accept().unwrap();
    until(async || health.report().is_ready()).await;

    // A health value keeps none of these alive.
    drop((lock, registration, runner));
    until(async || failing(&health) == ["lock", "registration", "runner"]).await;
    until(async || zk.children("/lock").await.unwrap_or_default().is_empty()).await;
}

#[tokio::test]
async fn the_applications_checks_and_a_runners_error_count() {
    let (zk, is_full) = (sandbox().await, Arc::new(AtomicBool::new(false)));
    let disk = is_full.clone();
    let health = Health::new(&zk)
        .with_check("disk", move || if disk.load(Ordering::SeqCst) { Err("it is full") } else { Ok(()) });
    assert!(health.report().is_ready());
    is_full.store(true, Ordering::SeqCst);
    assert_eq!(health.report().to_string(), "disk: it is full");

    let runner = Election::latch(&zk, "no slash").run("me", |_| pending());
    let health = Health::new(&zk).with("runner", &runner);
    until(async || failing(&health) == ["runner"]).await;
}

#[tokio::test]
async fn a_client_is_not_ready_before_its_session_or_once_its_shutdown_has_begun() {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    proxy.refuse();
    let zk = Client::builder(crate::common::config(&proxy.connect_string())).start().await.unwrap();
    let health = Health::new(&zk);
    assert_eq!(failing(&health), ["session"]);
    proxy.accept().unwrap();
    until(async || health.report().is_ready()).await;

    let during = health.clone();
    let shutdown = Shutdown::new(&zk).with_work(async move || assert_eq!(failing(&during), ["shutdown"]));
    assert!(health.report().is_ready());
    shutdown.run(PATIENCE).await.unwrap();
    assert_eq!(failing(&health), ["session", "shutdown"]);
}
