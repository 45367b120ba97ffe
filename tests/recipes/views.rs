//! What is derived from a cache, when the server refuses to show its nodes or the cache gets no turn.

use std::time::Duration;

use actix_zookeeper::{
    Acl, Client, Perms, SessionState,
    messages::SetAcl,
    recipes::{Cache, CacheState, Discovery, Group, Health, Live, LiveMap, Members, Observed},
};
use actix_zookeeper_testkit::{MemoryServer, Server, Verdict, opcode};

use crate::{
    common::{PATIENCE, expire, rig::Rig, until},
    support::{block_tasks, until_item},
};

/// Hides `path`, and waits until every cache has had an audit.
async fn hide(zk: &Client, path: &str) {
    zk.send(SetAcl::new(path, [Acl::world(Perms::ALL - Perms::READ)])).await.unwrap();
    tokio::time::sleep(Duration::from_secs(61)).await;
}

async fn delete(zk: &Client, path: &str) {
    zk.delete(path).await.unwrap();
    tokio::time::sleep(Duration::from_secs(61)).await;
}

#[tokio::test(start_paused = true)]
async fn no_view_of_an_unreadable_node_is_current() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    zk.create("/a", "1").await.unwrap();
    let (live, map) = (Live::<u32>::new(&zk, "/a", 0), LiveMap::<u32>::new(&zk, "/a"));
    let group = Group::open(&zk, "/a").await.unwrap();
    tokio::try_join!(live.loaded(PATIENCE), map.loaded(PATIENCE)).unwrap();
    let health = Health::new(&zk).with("live", &live).with("map", &map).with("group", &group);

    hide(&zk, "/a").await;
    let report = health.report();
    assert_eq!(Vec::from_iter(report.problems().map(|(name, _)| name)), ["live", "map", "group"]);
    assert_eq!((*live.get(), live.state()), (1, CacheState::Stale));
    zk.send(SetAcl::new("/a", [Acl::open()])).await.unwrap();
    tokio::time::sleep(Duration::from_secs(61)).await;
    assert!(health.report().is_ready());
}

#[tokio::test(start_paused = true)]
async fn every_view_learns_that_an_unreadable_node_was_deleted() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    for path in ["/m", "/m/a"] {
        zk.create(path, "1").await.unwrap();
    }
    let (live, map) = (Live::<u32>::new(&zk, "/m/a", 0), LiveMap::<u32>::new(&zk, "/m"));
    tokio::try_join!(live.loaded(PATIENCE), map.loaded(PATIENCE)).unwrap();
    let mut members = Group::open(&zk, "/m/a").await.unwrap().changes();
    let mut instances = Discovery::new(&zk, "/m").service("a").await.unwrap().changes();

    hide(&zk, "/m/a").await;
    until_item(&mut members, |seen| matches!(seen, Observed::Failed(_))).await;
    until_item(&mut instances, |view| view.state == CacheState::Stale).await;
    delete(&zk, "/m/a").await;
    assert_eq!((*live.get(), live.errors()), (0, vec![]));
    assert_eq!((map.get().len(), map.errors()), (0, vec![]));
    until_item(&mut members, |seen| *seen == Observed::Current(Members::new())).await;
    until_item(&mut instances, |view| view.state == CacheState::Current).await;
}

#[tokio::test]
async fn a_cache_goes_on_after_the_server_has_failed_a_read() {
    /// What a server answers when an auth plug-in throws.
    const EXCEPTION: i32 = -5;
    let rig = Rig::new().await;
    rig.other.create("/group", "").await.unwrap();
    let group = Group::open(&rig.zk, "/group").await.unwrap();
    rig.proxy.intercept(|frame| match frame.reply_to {
        Some(opcode::GET_DATA | opcode::MULTI_READ) => {
            Verdict::Replace([&frame.bytes[..12], &EXCEPTION.to_be_bytes()].concat())
        }
        _ => Verdict::Pass,
    });
    rig.other.create("/group/a", "").await.unwrap();
    until(async || !group.members().is_current()).await;
    assert_eq!(*group.members().state(), CacheState::Stale);
    rig.proxy.stop_intercepting();
    until(async || group.members().is_current() && group.members().contains_key("a")).await;
}

#[tokio::test]
async fn no_view_is_current_after_an_outage_that_its_task_has_not_seen() {
    for is_expiry in [false, true] {
        let Rig { zk, other, proxy } = Rig::new().await;
        other.create("/limit", "1").await.unwrap();
        let (cache, live) = (Cache::node(&zk, "/limit").await.unwrap(), Live::<u32>::new(&zk, "/limit", 0));
        live.loaded(PATIENCE).await.unwrap();
        let service = Discovery::new(&zk, "/services").service("orders").await.unwrap();
        let group = Group::open(&zk, "/group").await.unwrap();
        let member = group.join("me", "", PATIENCE).await.unwrap();
        let health = Health::new(&zk).with("cache", &cache).with("live", &live).with("service", &service);
        let health = health.with("group", &group).with("member", &member);
        until(async || health.report().is_ready()).await;

        let (blocked, before) = (block_tasks(&zk).await, zk.status());
        other.set("/limit", "2").await.unwrap();
        if is_expiry {
            expire(&zk, Server::shared()).await
        } else {
            proxy.cut()
        }
        until(async || {
            let status = zk.status();
            status.state == SessionState::Connected
                && status != before
                && status.generation == u64::from(is_expiry)
        })
        .await;
        let report = health.report();
        let problems = Vec::from_iter(report.problems().map(|(name, _)| name));
        assert_eq!(problems, ["cache", "live", "service", "group", "member"]);
        assert!(cache.get("/limit").unwrap().unwrap().is_stale);
        assert_eq!(group.members(), Members::new());

        drop(blocked);
        until(async || health.report().is_ready() && group.members().contains_key("me")).await;
        assert_eq!(cache.get_json("/limit").unwrap(), Some(2));
    }
}
