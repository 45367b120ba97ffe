//! What only an ensemble can do: change its leader, lag, and serve without a quorum.

use std::time::Duration;

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, SessionState,
    messages::{Create, GetAcl},
    recipes::{Cache, CacheState, Discovery, HoldState, Mutex, NodeState, PersistentNode},
    tree,
};
use actix_zookeeper_testkit::{Ensemble, Mode, Server};

use crate::{
    common::{PATIENCE, config, connect, soon, until},
    support::{until_children, until_item},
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

/// Starting an ensemble is dear, so one test goes through its whole story.
#[tokio::test]
async fn a_member_that_lags_or_has_no_quorum_misleads_nobody() {
    let ensemble =
        Ensemble::builder(3).read_only_mode().each(|server| server.config("syncLimit=5000")).start().unwrap();
    let leader = ensemble.leader().unwrap();
    let followers: Vec<_> =
        ensemble.members().iter().filter(|member| !std::ptr::eq(*member, leader)).collect();
    jobs_see_every_earlier_write(leader, followers[0]).await;
    nothing_is_current_without_a_quorum(followers[0], [leader, followers[1]]).await;
}

/// Starts `job` after `write` is complete, on a `follower` that has not heard of it yet.
async fn lagging<T>(
    follower: &Server,
    writer: &Client,
    write: impl IntoFuture,
    job: impl IntoFuture<Output = T>,
) -> T {
    follower.pause().unwrap();
    for reply in (0..300).map(|_| writer.set("/", "")).collect::<Vec<_>>() {
        reply.await.unwrap();
    }
    write.await;
    let mut job = Box::pin(job.into_future());
    // So that its first request is there when the follower wakes.
    assert!(tokio::time::timeout(Duration::from_millis(50), &mut job).await.is_err());
    follower.resume().unwrap();
    soon(job).await
}

async fn jobs_see_every_earlier_write(leader: &Server, follower: &Server) {
    let (writer, zk) = (connect(&leader.connect_string()).await, connect(&follower.connect_string()).await);
    let create = async |path: &str| writer.create(path, "").await.unwrap();
    create("/t").await;
    let copied = lagging(follower, &writer, create("/t/a"), tree::copy(&zk, "/t", &zk, "/copy")).await;
    assert_eq!(copied.unwrap().nodes, 2);

    let acl = [Acl::world(Perms::all() - Perms::WRITE)];
    lagging(follower, &writer, create("/copy/b"), tree::set_acl(&zk, "/copy", acl.clone())).await.unwrap();
    assert_eq!(zk.send(GetAcl::new("/copy/b")).await.unwrap().0, acl);

    let empty = tree::Node { path: "/t".into(), data: Some("".into()), acl: None };
    let overwrite = tree::write(&zk, futures_util::stream::iter([Ok(empty)])).overwrite(true);
    lagging(follower, &writer, async { writer.set("/t", "changed").await.unwrap() }, overwrite)
        .await
        .unwrap();
    // A follower can answer a write before the leader has applied it.
    writer.quorum_sync().await.unwrap();
    assert_eq!(writer.get("/t").await.unwrap().0, "");

    let emptied = lagging(follower, &writer, create("/t/b"), tree::delete(&zk, "/t").keep_root()).await;
    assert_eq!(emptied.unwrap().nodes, 2);

    let if_present = tree::update(&zk, "/t/c", |data| data.map(|_| "seen"));
    assert_eq!(lagging(follower, &writer, create("/t/c"), if_present).await.unwrap(), Some("seen"));

    let names = lagging(follower, &writer, create("/t/d"), Discovery::new(&zk, "/t").names()).await;
    assert_eq!(names.unwrap(), ["c", "d"]);
}

async fn nothing_is_current_without_a_quorum(lone: &Server, others: [&Server; 2]) {
    let owner = connect(&lone.connect_string()).await;
    owner.create("/dir", "").await.unwrap();
    owner.send(Create::new("/dir/taken", "").ephemeral()).await.unwrap();
    others.iter().for_each(|member| member.kill());
    lone.wait_for_mode(Mode::ReadOnly).unwrap();
    let mut config = config(&lone.connect_string());
    config.allow_read_only = true;
    let zk = Client::connect(config).await.unwrap();
    assert_eq!(zk.status().state, SessionState::ReadOnly);

    let cache = Cache::tree(&zk, "/dir").await.unwrap();
    assert_eq!((cache.len(), cache.state()), (2, CacheState::Stale));
    assert_eq!(Discovery::new(&zk, "/dir").names().await.unwrap(), ["taken"]);
    assert_eq!(tree::delete(&zk, "/dir").dry_run(true).await.unwrap().nodes, 2);
    // For all this server knows, the node's owner is long gone.
    let briefly = Duration::from_millis(300);
    let refused = PersistentNode::builder(&zk, "/dir/taken", "").start(briefly).await.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::TimedOut, "{refused}");
    let refused = Mutex::new(&zk, "/lock").lock(briefly).await.unwrap_err();
    assert!(refused.to_string().contains("the server is read-only"), "{refused}");
    assert_eq!(cache.state(), CacheState::Stale);

    let (mutex, node) = (Mutex::new(&zk, "/lock"), PersistentNode::builder(&zk, "/dir/free", ""));
    let (guard, node, ()) =
        tokio::join!(mutex.lock(PATIENCE), node.start(PATIENCE), async { others[0].restart().unwrap() });
    let (guard, node) = (guard.unwrap(), node.unwrap());
    until_item(&mut node.changes(), |state| matches!(state, NodeState::Present { .. })).await;
    until(async || guard.is_held() && cache.is_current() && cache.get("/dir/free").unwrap().is_some()).await;
}
