use actix_zookeeper::{
    Acl, Bytes, Client, ErrorKind, Perms,
    messages::Create,
    path,
    tree::{self, Entry, Walk},
};
use actix_zookeeper_testkit::{Server, opcode};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all};

use crate::{common::*, support::*};

async fn entries(walk: Walk) -> Vec<Entry> {
    soon(walk.try_collect()).await.unwrap()
}

async fn walked(walk: Walk) -> Vec<String> {
    entries(walk).await.into_iter().map(|entry| entry.path).collect()
}

async fn reads(zk: &Client) -> u64 {
    zk.counters().await.unwrap().reads_sent
}

#[tokio::test]
async fn every_shape_comes_in_order_and_many_leaves_are_not_listed() {
    let zk = sandbox().await;
    for (root, shape) in
        [("/wide", &[9000][..]), ("/deep", &[2; 10]), ("/chains", &[5, 1, 1, 1, 1, 1]), ("/one", &[])]
    {
        let expected = paths(root, shape);
        plant(&zk, &expected).await;
        assert_eq!(walked(tree::walk(&zk, root)).await, expected);

        let before = reads(&zk).await;
        let found = entries(tree::walk(&zk, root).with_data()).await;
        assert!(found.iter().map(|entry| &entry.path).eq(&expected));
        assert!(found.iter().all(|entry| entry.data.as_deref() == Some(entry.path.as_bytes())));
        let most = if root == "/wide" { expected.len() + 1 } else { 2 * expected.len() };
        assert!(reads(&zk).await - before <= most as u64);
    }
}

#[tokio::test]
async fn random_trees_come_sorted_by_segment() {
    let zk = sandbox().await;
    let cramped = tuned(&zk, |config| config.limits.calls_waiting = 8).await;
    let mut random = fastrand::Rng::with_seed(7);
    let mut all = vec!["/t".to_owned()];
    for index in 0..1500 {
        // `-` and `.` sort before `/`, so the order of whole paths is another.
        let name = format!("{}{index}", ["a", "a-", "a.", "é", "B"][random.usize(..5)]);
        all.push(path::join(&all[random.usize(all.len() / 2..all.len())], &name));
    }
    plant(&zk, &all).await;
    all.sort_by(|a, b| a.split('/').cmp(b.split('/')));
    assert_eq!(walked(tree::walk(&zk, "/t").with_data().with_acls()).await, all);
    assert_eq!(walked(tree::walk(&cramped, "/t")).await, all);
}

#[tokio::test]
async fn entries_carry_what_was_asked_for() {
    let zk = sandbox().await;
    plant(&zk, &["/a", "/a/b", "/a/b/c"]).await;
    zk.send(Create::null("/a/null").acl([Acl::world(Perms::READ)])).await.unwrap();

    let found = entries(tree::walk(&zk, "/a").with_data().with_acls().max_depth(1)).await;
    let shape: Vec<_> = found.iter().map(|entry| (entry.path.as_str(), entry.depth, entry.is_last)).collect();
    assert_eq!(shape, [("/a", 0, true), ("/a/b", 1, false), ("/a/null", 1, true)]);
    assert_eq!((&found[2].data, found[2].acl.as_deref()), (&None, Some(&[Acl::world(Perms::READ)][..])));
    assert_eq!(walked(tree::walk(&zk, "/a").max_depth(0)).await, ["/a"]);
    assert_eq!(walked(tree::walk(&zk, "/").max_depth(1)).await, ["/", "/a"]);
    for walk in [tree::walk(&zk, "/none"), tree::walk(&zk, "/none").max_depth(0)] {
        let items: Vec<_> = walk.map(|item| item.unwrap_err().kind()).collect().await;
        assert_eq!(items, [ErrorKind::NoNode]);
    }
}

#[tokio::test]
async fn an_unreadable_node_is_an_error_in_its_place() {
    let zk = sandbox().await;
    plant(&zk, &["/t", "/t/a", "/t/z"]).await;
    zk.send(Create::new("/t/locked", "").acl(only("ann"))).await.unwrap();
    let half = only("ann").into_iter().chain([Acl::world(Perms::READ)]);
    zk.send(Create::new("/t/masked", "").acl(half)).await.unwrap();

    let items: Vec<_> = tree::walk(&zk, "/t").with_data().with_acls().collect().await;
    assert_eq!(items.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, true, false, false, true]);
    assert!(matches!(&items[2], Err(error) if error.path() == Some("/t/locked")));
    assert!(
        matches!(&items[3], Err(error) if error.path() == Some("/t/masked") && error.to_string().contains("ADMIN"))
    );
}

#[tokio::test]
async fn large_values_behind_small_ones_are_read_only_so_far_ahead() {
    const LARGE: usize = 1500;
    const SIZE: usize = 100_000;
    let server = Server::builder().heap_megabytes(1024).start().unwrap();
    let direct = connect(&server.connect_string()).await;
    let all = paths("/t", &[200 + LARGE]);
    plant(&direct, &all[..=200]).await;
    let value = Bytes::from(vec![0; SIZE]);
    for chunk in all[201..].chunks(100) {
        try_join_all(chunk.iter().map(|path| direct.create(path, value.clone()))).await.unwrap();
    }
    let zk = connect(&server.connect_string()).await;
    let mut walk = tree::walk(&zk, "/t").with_data();
    for _ in 0..210 {
        next(&mut walk).await.unwrap();
    }
    until(async || zk.counters().await.is_ok_and(|now| now.calls_waiting + now.calls_in_flight == 0)).await;

    // What the walk does not hold by now is gone before it is read.
    tree::delete(&direct, "/t").keep_root().await.unwrap();
    let held = entries(walk).await.len() * SIZE;
    assert!(held > 0 && held < 64 << 20, "{held}");
}

#[tokio::test]
async fn it_ends_with_an_error_once_the_client_is_closed() {
    let zk = sandbox().await;
    zk.close().await.unwrap();
    let items: Vec<_> = soon(tree::walk(&zk, "/").map(|item| item.unwrap_err().kind()).collect()).await;
    assert_eq!(items, [ErrorKind::Closed]);
}

#[tokio::test]
async fn it_goes_on_over_a_lost_link() {
    let zk = sandbox().await;
    let all = paths("/t", &[20, 50]);
    plant(&zk, &all).await;
    let (zk, proxy) = proxied(&zk).await;
    let trap = lose(&proxy, opcode::MULTI_READ, 2, true);
    assert_eq!(walked(tree::walk(&zk, "/t").with_data()).await, all);
    assert!(trap.has_sprung());
}

#[tokio::test]
async fn only_the_servers_own_subtree_is_special() {
    let chrooted = sandbox().await;
    plant(&chrooted, &["/zookeeper", "/zookeeper/mine"]).await;
    assert_eq!(walked(tree::walk(&chrooted, "/")).await, ["/", "/zookeeper", "/zookeeper/mine"]);
    assert_eq!(tree::delete(&chrooted, "/").await.unwrap().nodes, 2);

    let zk = connect(&Server::shared().connect_string()).await;
    let system = "/zookeeper".to_owned();
    assert!(!walked(tree::walk(&zk, "/").max_depth(1)).await.contains(&system));
    assert!(walked(tree::walk(&zk, "/").max_depth(1).with_system_nodes()).await.contains(&system));
    let inside = zk.chroot("/zookeeper").unwrap();
    for stop in [
        tree::delete(&zk, "/zookeeper/quota").await,
        tree::delete(&inside, "/").await,
        tree::set_acl(&inside, "/quota", [Acl::open()]).await,
        tree::write(&zk, nodes(&["/zookeeper/new".into()], None)).await,
        tree::copy(&chrooted, "/", &inside, "/new").await,
    ] {
        assert!(stop.unwrap_err().to_string().contains("the server's own /zookeeper"));
    }
}
