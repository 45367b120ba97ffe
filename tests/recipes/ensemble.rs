//! What only an ensemble can do to a holder.

use std::time::Duration;

use actix_zookeeper::{
    Client,
    recipes::{HoldState, Mutex},
};
use actix_zookeeper_testkit::Ensemble;

use crate::{
    common::{PATIENCE, config, connect, soon, until},
    rig::until_children,
};

#[tokio::test]
async fn a_hold_outlasts_the_leader_and_is_in_doubt_on_a_follower_that_is_cut_off() {
    // A follower then answers pings for longer than the test waits.
    let ensemble = Ensemble::builder(3).each(|server| server.config("syncLimit=5000")).start().unwrap();
    let zk = connect(&ensemble.connect_string()).await;
    let guard = Mutex::new(&zk, "/lock").lock(PATIENCE).await.unwrap();
    let rival = Mutex::new(&connect(&ensemble.connect_string()).await, "/lock");
    let waiter = tokio::spawn(async move { rival.lock(Duration::MAX).await.unwrap() });
    until_children(&zk, "/lock", 2).await;

    let (deposed, links) = (ensemble.leader().unwrap(), zk.counters().await.unwrap().reconnects);
    deposed.kill();
    until(async || zk.counters().await.unwrap().reconnects > links && guard.is_held()).await;
    assert!(!waiter.is_finished());
    let token = guard.token();
    guard.release().await.unwrap();
    assert!(soon(waiter).await.unwrap().token() > token);

    let leader = ensemble.leader().unwrap();
    let is_follower = |member: &&_| !std::ptr::eq(*member, leader) && !std::ptr::eq(*member, deposed);
    let mut config = config(&ensemble.members().iter().find(is_follower).unwrap().connect_string());
    config.session_timeout = Duration::from_secs(4);
    let guard = Mutex::new(&Client::connect(config).await.unwrap(), "/other").lock(PATIENCE).await.unwrap();
    leader.pause().unwrap();
    assert_eq!(soon(guard.interrupted()).await, HoldState::InDoubt);
}
