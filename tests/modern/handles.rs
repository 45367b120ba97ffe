//! Handles narrowed to a sub-path, a deadline, an ACL or a session.

use std::{collections::BTreeSet, time::Duration};

use actix_zookeeper::{
    Acl, ErrorKind, Outcome, Perms, SessionEvent, SessionState,
    messages::{Check, Create, Delete, GetAcl, GetConfig, GetData, Multi, Operation, SetData, Subscribe},
    recipes::Mutex,
    tree::{Parents, create_with_parents},
    watch::NodeEvent,
};
use actix_zookeeper_testkit::{Direction, Server};
use futures_util::future::{join, try_join_all};

use crate::{
    common::{PATIENCE, connect, expire, freeze, next, reach, sandbox},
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
    let addr = zk.with_timeout(short).addr().clone();
    fails(addr.send(GetData::new("/")).await.unwrap(), ErrorKind::RequestTimeout);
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
    fails(pinned.addr().send(Create::new("/a", "")).await.unwrap(), ErrorKind::SessionExpired);
    zk.session().create("/a", "").await.unwrap();
}

#[tokio::test]
async fn the_address_of_a_narrowed_handle_has_its_root_and_its_acl() {
    let zk = sandbox().await;
    create_all(&zk, &["/x", "/app", "/app/x"]).await;
    let read_only = [Acl::world(Perms::READ)];
    let app = zk.chroot("/app").unwrap().with_default_acl(read_only.clone());
    app.addr().send(Delete::new("/x")).await.unwrap().unwrap();
    assert!(zk.exists("/x").await.unwrap().is_some() && zk.exists("/app/x").await.unwrap().is_none());

    app.addr().clone().recipient().do_send(Create::new("/y", ""));
    assert_eq!(app.send(GetAcl::new("/y")).await.unwrap().0, read_only);
    assert_eq!(zk.children("/app").await.unwrap(), ["y"]);
}

#[tokio::test]
async fn a_narrowed_handle_keeps_its_order_with_its_address_and_a_close_waits_for_both() {
    let Rig { zk, other, proxy: _proxy } = Rig::new().await;
    let (narrowed, frozen) = (zk.session(), freeze(&zk));
    let mut writes = Vec::new();
    for version in (0..1000).step_by(2) {
        writes.push(narrowed.send(SetData::new("/", "").version(version)));
        narrowed.addr().do_send(SetData::new("/", "").version(version + 1));
    }
    let closed = zk.close();
    drop(frozen);
    try_join_all(writes).await.unwrap();
    closed.await.unwrap();
    assert_eq!(other.get("/").await.unwrap().1.version, 1000);
}

#[tokio::test]
async fn the_check_of_a_hold_names_its_node_under_any_root() {
    let zk = sandbox().await;
    zk.create("/app", "").await.unwrap();
    let guard = Mutex::new(&zk, "/lock").lock(PATIENCE).await.unwrap();
    let (app, hold) = (zk.chroot("/app").unwrap(), guard.hold());
    let write_if = |check: Check| app.send(Multi::new().and(check).and(SetData::new("/", "")));
    write_if(hold.check()).await.unwrap();
    guard.release().await.unwrap();
    create_with_parents(&app, Create::new(hold.path(), ""), Parents::Persistent).await.unwrap();
    fails(write_if(hold.check()).await, ErrorKind::Fenced);
}

#[tokio::test]
async fn an_error_names_a_chroot_that_is_missing() {
    let root = sandbox().await.root().to_owned() + "/shop";
    let connected = connect(&(Server::shared().connect_string() + &root)).await;
    let narrowed = connect(&Server::shared().connect_string()).await.chroot(&root).unwrap();
    for zk in [narrowed.batched(), narrowed, connected] {
        for result in [
            create_with_parents(&zk, Create::new("/a/b", ""), Parents::Persistent).await.map(drop),
            zk.create("/a", "").await.map(drop),
            zk.send(Create::new("/", "").sequential().with_stat()).await.map(drop),
            zk.send(Multi::new().and(Create::new("/a", ""))).await.map(drop),
            zk.send(Multi::new().and(SetData::new("/", ""))).await.map(drop),
            zk.children("/").await.map(drop),
            zk.set("/", "").await.map(drop),
        ] {
            let error = fails(result, ErrorKind::NoNode).to_string();
            assert!(error.contains(&format!("the chroot {root:?} is missing; create it")), "{error}");
        }
    }
}

#[tokio::test]
async fn only_a_batched_handle_shares_transactions_and_a_recipe_made_from_it_does_not() {
    let zk = sandbox().await;
    let batched = zk.batched();
    for (handle, shares) in [(&batched, true), (&batched.ordered(), false), (&zk, false)] {
        let frozen = freeze(&zk);
        let writes: Vec<_> = (0..50).map(|_| handle.set("/", "")).collect();
        drop(frozen);
        let zxids: BTreeSet<_> = try_join_all(writes).await.unwrap().iter().map(|stat| stat.mzxid).collect();
        assert_eq!(zxids.len() < 50, shares);
    }

    let paths: Vec<_> = (0..20).map(|n| format!("/lock-{n}")).collect();
    try_join_all(paths.iter().map(|path| zk.create(path, ""))).await.unwrap();
    let mutexes: Vec<_> = paths.iter().map(|path| Mutex::new(&batched, path)).collect();
    let frozen = freeze(&zk);
    let locks = try_join_all(mutexes.iter().map(|mutex| mutex.lock(PATIENCE)));
    let (guards, ()) = join(locks, async { drop(frozen) }).await;
    let tokens: BTreeSet<_> = guards.unwrap().iter().map(|guard| guard.token()).collect();
    assert_eq!(tokens.len(), paths.len());
}
