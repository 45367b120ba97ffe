//! Handles narrowed to a sub-path, a deadline, an ACL or a session.

use std::time::Duration;

use actix_zookeeper::{
    Acl, ErrorKind, Outcome, Perms, SessionEvent, SessionState,
    messages::{Create, GetAcl, GetConfig, GetData, Multi, Operation, Subscribe},
    watch::NodeEvent,
};
use actix_zookeeper_testkit::{Direction, Server};

use crate::{
    common::{connect, expire, next, reach, sandbox},
    support::{Rig, create_all, fails, seen},
};

#[tokio::test]
async fn each_handle_names_one_node_in_its_own_way() {
    let zk = sandbox().await;
    create_all(&zk, &["/a", "/a/b", "/a/bc"]).await;
    let a = zk.chroot("/a").unwrap();
    let b = a.chroot("/b").unwrap().chroot("/").unwrap();
    assert_eq!(b.root(), format!("{}/a/b", zk.root()));
    let mut watches = [
        zk.watch_recursive("/a/b").await.unwrap(),
        a.watch_recursive("/b").await.unwrap(),
        b.watch_recursive("/").await.unwrap(),
    ];
    a.set("/bc", "").await.unwrap();
    b.set("/", "").await.unwrap();
    assert_eq!(b.create("/c", "mine").await.unwrap(), "/c");
    let expected = [
        ["DataChanged /a/b", "Created /a/b/c"],
        ["DataChanged /b", "Created /b/c"],
        ["DataChanged /", "Created /c"],
    ];
    assert_eq!(watches.each_mut().map(seen), expected);
    assert_eq!(b.addr().send(GetData::new("/c")).await.unwrap().unwrap().0, "mine");
}

#[tokio::test]
async fn the_config_keeps_its_name_under_any_chroot() {
    let server = Server::builder().property("zookeeper.skipACL", "yes").start().unwrap();
    let admin = connect(&server.connect_string()).await;
    for root in ["/zoo", "/zookeeper", &"/long".repeat(100)] {
        let zk = connect(&(server.connect_string() + root)).await;
        let mut events = zk.send(Subscribe::new().with_watch_events()).await.unwrap();
        let (_, mut watch) = zk.send(GetConfig.watch()).await.unwrap();
        admin.set("/zookeeper/config", "").await.unwrap();
        zk.sync("/").await.unwrap();
        assert_eq!(seen(&mut watch), ["DataChanged /zookeeper/config"]);
        reach(&mut events, SessionState::Connected).await;
        let event = next(&mut events).await;
        assert!(matches!(event, SessionEvent::Node(NodeEvent { path, .. }) if path == "/zookeeper/config"));
    }
}

#[tokio::test]
async fn a_default_acl_applies_unless_a_create_names_its_own() {
    let read_only = [Acl::world(Perms::READ)];
    let zk = sandbox().await;
    let strict = zk.with_default_acl(read_only.clone());
    strict.create("/plain", "").await.unwrap();
    strict.send(Multi::new().and(Create::new("/multi", ""))).await.unwrap();
    strict.send(Create::new("/own", "").acl([Acl::open()])).await.unwrap();
    zk.create("/wide", "").await.unwrap();
    let open = [Acl::open()];
    for (path, acl) in [("/plain", &read_only), ("/multi", &read_only), ("/own", &open), ("/wide", &open)] {
        assert_eq!(zk.send(GetAcl::new(path)).await.unwrap().0, acl);
    }
}

#[tokio::test]
async fn a_handle_or_a_call_has_a_deadline_of_its_own() {
    let Rig { zk, proxy, .. } = Rig::new().await;
    let short = Duration::from_millis(20);
    proxy.stall(Direction::ToClient);
    let patient = zk.get("/");
    fails(zk.with_timeout(short).get("/").await, ErrorKind::RequestTimeout);
    fails(zk.send(GetData::new("/").watch().timeout(short)).await, ErrorKind::RequestTimeout);
    let overriding = zk.with_timeout(short).send(GetData::new("/").timeout(Duration::MAX));
    fails(zk.with_timeout(short).get("/").await, ErrorKind::RequestTimeout);
    proxy.resume(Direction::ToClient);
    patient.await.unwrap();
    overriding.await.unwrap();
}

#[tokio::test]
async fn a_pinned_handle_ends_with_its_session() {
    let zk = sandbox().await;
    let pinned = zk.session().chroot("/").unwrap();
    let (mut events, mut pinned_events) = (zk.events().await.unwrap(), pinned.events().await.unwrap());
    let mut watch = pinned.watch("/").await.unwrap();
    expire(&zk, Server::shared()).await;
    reach(&mut events, SessionState::Expired).await;
    reach(&mut events, SessionState::Connected).await;

    assert!(reach(&mut pinned_events, SessionState::Expired).await.is_final);
    assert_eq!(seen(&mut watch).last().unwrap(), "Ended(SessionExpired)");
    assert_eq!(fails(pinned.create("/a", "").await, ErrorKind::SessionExpired).outcome(), Outcome::NotSent);
    fails(pinned.session().get("/").await, ErrorKind::SessionExpired);
    zk.session().create("/a", "").await.unwrap();
}
