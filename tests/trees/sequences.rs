//! Sequential nodes in a copy are numbered on from the source's.

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms,
    messages::{Create, Delete, Multi, SetAcl},
    tree::{self, Numbering, Sequence, Source, Target},
};
use actix_zookeeper_testkit::Verdict;

use crate::{
    common::{rig::Rig, *},
    support::*,
};

async fn next_number(zk: &Client, parent: &str) -> u32 {
    let created = zk.send(Create::new(format!("{parent}/log-"), "").sequential()).await.unwrap();
    created[created.len() - 10..].parse().unwrap()
}

/// Makes a queue that has had `count` items, and still has those in `left`.
async fn queue(zk: &Client, path: &str, count: u32, left: std::ops::Range<u32>) {
    let puts = (0..count).map(|_| Create::new(format!("{path}/log-"), "").sequential());
    let takes = (0..count).filter(|n| !left.contains(n)).map(|n| Delete::new(format!("{path}/log-{n:010}")));
    zk.create(path, "").await.unwrap();
    zk.send(takes.fold(Multi::from_iter(puts), Multi::and)).await.unwrap();
}

#[tokio::test]
async fn a_copy_goes_on_where_its_source_would() {
    let Rig { zk, other, proxy } = Rig::new().await;
    plant(&other, &["/a", "/a/times", "/a/times/1700000000", "/a/times/id-0000900000"]).await;
    queue(&other, "/a/q", 1300, 7..10).await;
    let locked = [only("ann"), vec![Acl::world(Perms::READ | Perms::ADMIN)]].concat();
    queue(&other, "/a/locked", 20, 3..5).await;
    other.send(SetAcl::new("/a/locked", locked.clone())).await.unwrap();

    let trap = proxy.once(nth(2, is_write_of("/skip-")), Verdict::CutAfter);
    tree::copy(&zk, "/a", &zk, "/b").await.unwrap();
    assert!(trap.has_sprung());
    tree::copy(&zk, "/a", &zk, "/c").numbering(Numbering::Restart).await.unwrap();
    assert_eq!(contents(&other, "/b").await, contents(&other, "/a").await);
    assert_eq!(acl_of(&other, "/b/locked").await, locked);
    log_in(&other, "ann").await;
    for (parent, next) in [("/b/q", 1300), ("/b/locked", 20), ("/b/times", 2), ("/c/q", 3)] {
        assert_eq!(next_number(&other, parent).await, next, "{parent}");
    }

    // Overwriting advances a counter that is behind, and leaves one that is ahead.
    for (target, next) in [("/c/q", 1300), ("/b/q", 1301)] {
        tree::copy(&zk, "/a/q", &zk, target).overwrite(true).await.unwrap();
        assert_eq!(next_number(&other, target).await, next);
    }
}

#[tokio::test]
async fn a_node_without_persistent_children_keeps_its_counter() {
    let zk = sandbox().await;
    plant(&zk, &["/a"]).await;
    queue(&zk, "/a/empty", 7, 0..0).await;
    queue(&zk, "/a/lock", 4, 0..0).await;
    zk.send(Create::new("/a/lock/held-", "").sequential().ephemeral()).await.unwrap();
    let no_deletes = [Acl::world(Perms::READ | Perms::CREATE)];
    zk.send(SetAcl::new("/a/lock", no_deletes.clone())).await.unwrap();

    tree::copy(&zk, "/a", &zk, "/copied").await.unwrap();
    tree::sync(Source::subtree(&zk, "/a"), Target::subtree(&zk, "/synced")).await.unwrap();
    for root in ["/copied", "/synced"] {
        let (empty, lock) = (format!("{root}/empty"), format!("{root}/lock"));
        assert_eq!((next_number(&zk, &empty).await, next_number(&zk, &lock).await), (7, 5));
        assert_eq!(acl_of(&zk, &lock).await, no_deletes);
    }
}

#[tokio::test]
async fn an_empty_node_that_forbids_skips_does_not_fail_a_copy() {
    let zk = sandbox().await;
    plant(&zk, &["/a", "/b"]).await;
    queue(&zk, "/b/closed", 1, 0..0).await;
    for (path, count) in [("/a/before", 2), ("/a/closed", 3), ("/a/later", 4)] {
        queue(&zk, path, count, 0..0).await;
    }
    for path in ["/a/closed", "/b/closed"] {
        zk.send(SetAcl::new(path, [Acl::world(Perms::READ)])).await.unwrap();
    }

    let copy = || tree::copy(&zk, "/a", &zk, "/b").overwrite(true);
    assert_eq!(copy().await.unwrap().counters_left_out, 1);
    assert_eq!((next_number(&zk, "/b/before").await, next_number(&zk, "/b/later").await), (2, 4));
    assert_eq!(copy().numbering(Numbering::Continue).await.unwrap_err().kind(), ErrorKind::NoAuth);
    let sync = tree::sync(Source::subtree(&zk, "/a"), Target::subtree(&zk, "/b"));
    assert_eq!(sync.await.unwrap_err().kind(), ErrorKind::NoAuth);
}

#[tokio::test]
async fn the_counters_of_many_nodes_share_a_transaction() {
    let Rig { zk, other, proxy } = Rig::new().await;
    let leaves: Vec<_> = (0..100).map(|number| format!("/t/{number:03}")).collect();
    let sequences = leaves.iter().map(|path| (path.clone(), Sequence { next: 2, children: 0 })).collect();
    let all = [vec!["/t".to_owned()], leaves].concat();

    let second = proxy.once(nth(2, is_write_of("/skip-")), Verdict::CutAfter);
    tree::write(&zk, nodes(&all, None)).sequences(sequences).await.unwrap();
    assert!(!second.has_sprung());
    assert_eq!((next_number(&other, "/t/000").await, next_number(&other, "/t/099").await), (2, 2));
}

#[tokio::test]
async fn a_write_goes_on_above_the_highest_name() {
    let zk = sandbox().await;
    let all = ["/t", "/t/far", "/t/far/0900000000", "/t/q", "/t/q/b-0000000009", "/t/q/c-0000000007"];
    tree::write(&zk, nodes(&all.map(String::from), None)).await.unwrap();
    assert_eq!((next_number(&zk, "/t/q").await, next_number(&zk, "/t/far").await), (10, 1));
}

#[tokio::test]
async fn a_counter_that_would_take_too_long_is_refused_before_any_write() {
    let zk = sandbox().await;
    let all = ["/t", "/t/q", "/t/q/log-0049999999"].map(String::from);
    for dry_run in [true, false] {
        let sequences = [("/t/q".into(), Sequence { next: 50_000_000, children: 1 })].into();
        let stop =
            tree::write(&zk, nodes(&all, None)).sequences(sequences).dry_run(dry_run).await.unwrap_err();
        assert_eq!((stop.kind(), stop.cause.path()), (ErrorKind::TooManySkips, Some("/t/q")));
    }
    assert_eq!(zk.exists("/t").await.unwrap(), None);
}

#[tokio::test]
async fn a_busy_lock_does_not_stop_a_write_or_cost_the_other_nodes_their_counters() {
    let zk = sandbox().await;
    let all = ["/t", "/t/a-lock", "/t/empty", "/t/q", "/t/q/log-0000000004"].map(String::from);
    let counters = [("/t/a-lock", 999_996, 0), ("/t/empty", 7, 0), ("/t/q", 5, 1)];
    let sequences = counters.map(|(path, next, children)| (path.to_owned(), Sequence { next, children }));
    for dry_run in [true, false] {
        let write = tree::write(&zk, nodes(&all, None)).sequences(sequences.clone().into());
        assert_eq!(write.dry_run(dry_run).await.unwrap().counters_left_out, 1);
    }
    for (parent, next) in [("/t/a-lock", 0), ("/t/empty", 7), ("/t/q", 5)] {
        assert_eq!(next_number(&zk, parent).await, next, "{parent}");
    }
}
