use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use actix_zookeeper::{
    Acl, ErrorKind, Perms,
    messages::{Create, GetData, SetAcl},
    tree,
};
use actix_zookeeper_testkit::{Server, Verdict, opcode};

use crate::{common::*, support::*};

#[tokio::test]
async fn it_keeps_data_and_acls_and_counts_ephemerals() {
    let zk = sandbox().await;
    let all = paths("/a", &[3, 400]);
    plant(&zk, &all).await;
    zk.send(Create::null("/a/null")).await.unwrap();
    zk.send(SetAcl::new("/a/n00001", [Acl::world(Perms::READ)])).await.unwrap();
    let expected = contents(&zk, "/a").await;
    zk.send(Create::new("/a/ephemeral", "").ephemeral()).await.unwrap();

    let (zk, proxy) = proxied(&zk).await;
    let trap = lose(&proxy, opcode::CREATE, 1, true);
    let done = tree::copy(&zk, "/a", &zk, "/ab").await.unwrap();
    assert!(trap.has_sprung());
    assert_eq!((done.nodes, done.ephemeral), (expected.len() as u64, 1));
    assert_eq!(done.bytes, expected.values().map(|data| data.len() as u64).sum::<u64>());
    assert_eq!(contents(&zk, "/ab").await, expected);
    assert_eq!(zk.send(GetData::new("/ab/null").nullable()).await.unwrap().0, None);
    assert_eq!(acl_of(&zk, "/ab/n00001").await, [Acl::world(Perms::READ)]);

    tree::copy(&zk, "/a", &zk, "/c").without_acls().await.unwrap();
    assert_eq!(acl_of(&zk, "/c/n00001").await, [Acl::open()]);
}

#[tokio::test]
async fn ends_that_overlap_are_refused_by_whatever_name() {
    let zk = sandbox().await;
    plant(&zk, &["/a", "/a/b"]).await;
    let (alias, _proxy) = proxied(&zk).await;
    let inner = alias.chroot("/a/b").unwrap();
    let whole = connect(&Server::shared().connect_string()).await;
    for copy in [
        tree::copy(&zk, "/a", &zk, "/a/new"),
        tree::copy(&zk, "/a", &inner, "/new"),
        tree::copy(&inner, "/", &zk, "/a"),
        tree::copy(&whole, "/", &alias, "/new"),
    ] {
        assert!(copy.overwrite(true).await.unwrap_err().to_string().contains("one lies inside the other"));
    }
    assert_eq!(contents(&zk, "/").await.len(), 3);
}

#[tokio::test]
async fn an_unreadable_node_stops_it() {
    let zk = sandbox().await;
    plant(&zk, &["/a"]).await;
    zk.send(Create::new("/a/locked", "").acl(only("ann"))).await.unwrap();
    let stop = tree::copy(&zk, "/a", &zk, "/b").await.unwrap_err();
    assert_eq!((stop.kind(), stop.done.nodes), (ErrorKind::NoAuth, 1));
    assert_eq!(tree::copy(&zk, "/none", &zk, "/c").await.unwrap_err().kind(), ErrorKind::NoNode);
}

#[tokio::test]
async fn whole_clusters_can_be_copied_and_emptied() {
    let server = Server::start().unwrap();
    let (zk, other) = (connect(&server.connect_string()).await, sandbox().await);
    plant(&zk, &paths("/a", &[2, 2])).await;
    let expected = contents(&zk, "/a").await;
    assert!(
        tree::copy(&zk, "/", &zk, "/backup")
            .await
            .unwrap_err()
            .to_string()
            .contains("one lies inside the other")
    );

    assert_eq!(tree::copy(&zk, "/", &other, "/backup").await.unwrap().nodes, 8);
    assert_eq!(other.children("/backup").await.unwrap(), ["a"]);
    assert_eq!(tree::delete(&zk, "/").await.unwrap().nodes, 7);
    assert_eq!(zk.children("/").await.unwrap(), ["zookeeper"]);
    tree::copy(&other, "/backup", &zk, "/").await.unwrap();
    assert_eq!(contents(&zk, "/a").await, expected);
}

#[tokio::test]
async fn only_a_source_that_is_too_large_to_hold_is_walked_twice() {
    let target = sandbox().await;
    plant(&target, &["/a", "/a/leaf"]).await;
    let (source, proxy) = proxied(&target).await;
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    proxy.intercept(move |frame| {
        if frame.opcode.is_some() {
            counter
                .fetch_add(frame.bytes.windows(7).filter(|it| *it == b"/a/leaf").count(), Ordering::SeqCst);
        }
        Verdict::Pass
    });
    tree::copy(&source, "/a", &target, "/b").without_acls().await.unwrap();
    // A walk reads a node's data, and may list it.
    assert!((1..=2).contains(&reads.load(Ordering::SeqCst)), "{reads:?}");

    for number in 0..18 {
        target.create(format!("/a/big{number}"), vec![number; 1_000_000]).await.unwrap();
    }
    assert_eq!(tree::copy(&source, "/a", &target, "/c").await.unwrap().nodes, 20);
    assert!(contents(&target, "/c").await == contents(&target, "/a").await);
}
