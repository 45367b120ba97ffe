use actix::{Actor, Context, Handler};
use actix_zookeeper::{
    Acl, DeliverTo, ErrorKind,
    messages::{Create, Delete, Multi, SetAcl},
    recipes::{Cache, CacheEvent, CacheState, CachedNode},
    tree,
};
use actix_zookeeper_testkit::opcode;
use futures_util::StreamExt;
use tokio::sync::mpsc;

use crate::{common::*, support::*};

fn paths_of(nodes: Vec<CachedNode>) -> Vec<String> {
    nodes.into_iter().map(|node| node.path).collect()
}

#[tokio::test]
async fn it_is_loaded_when_it_is_returned_and_readable_from_any_thread() {
    let zk = sandbox().await;
    let all = paths("/t", &[3, 10, 30]);
    plant(&zk, &all).await;
    plant(&zk, &["/t-beside"]).await;
    let stat = zk.set("/t/n00001", vec![7; 100_000]).await.unwrap();
    let cache = Cache::tree(&zk, "/t").await.unwrap();
    assert_eq!((cache.len(), cache.state()), (all.len(), CacheState::Current));
    assert_eq!(paths_of(cache.nodes()), all);
    assert_eq!(cached(&cache), contents(&zk, "/t").await);
    assert_eq!(paths_of(cache.children_of("/t")), paths("/t", &[3])[1..]);
    assert_eq!(cache.children_of("/t/n00002/n00009").len(), 30);
    for path in ["/t-beside", "/t/", "", "t", "/t\0n00001", "/"] {
        assert_eq!(cache.get(path), None, "{path:?}");
    }
    let node = std::thread::spawn(move || cache.get("/t/n00001")).join().unwrap().unwrap();
    assert_eq!(
        (node.czxid, node.mzxid, node.ctime, node.mtime, node.version),
        (stat.czxid, stat.mzxid, stat.ctime, stat.mtime, 1)
    );
}

#[tokio::test]
async fn each_scope_tells_of_its_own_nodes() {
    let zk = sandbox().await;
    let caches =
        [Cache::node(&zk, "/t").await, Cache::children(&zk, "/t").await, Cache::tree(&zk, "/t").await];
    let caches = caches.map(Result::unwrap);
    let mut streams = caches.each_ref().map(Cache::events);
    let settle = async || {
        for cache in &caches {
            cache.sync().await.unwrap();
        }
    };
    plant(&zk, &["/t", "/t/a", "/t/a/b"]).await;
    settle().await;
    for path in ["/t/a/b", "/t/a", "/t"] {
        zk.set(path, "1").await.unwrap();
    }
    settle().await;
    assert_eq!(caches.each_ref().map(Cache::len), [1, 2, 3]);
    assert_eq!(caches[0].get_json::<u8>("/t").unwrap(), Some(1));
    tree::delete(&zk, "/t").await.unwrap();

    let story = [
        "Current",
        "created /t",
        "created /t/a",
        "created /t/a/b",
        "changed /t/a/b",
        "changed /t/a",
        "changed /t",
        "deleted /t/a/b",
        "deleted /t/a",
        "deleted /t",
    ];
    for (depth, events) in streams.iter_mut().enumerate() {
        let own: Vec<_> = story.into_iter().filter(|line| line.matches('/').count() <= depth + 1).collect();
        assert_told(events, &own).await;
    }
    assert!(caches.iter().all(Cache::is_empty));
}

#[tokio::test]
async fn a_replaced_node_is_deleted_and_created() {
    let zk = sandbox().await;
    plant(&zk, &["/a", "/a/b"]).await;
    let mut events = Cache::tree(&zk, "/").await.unwrap().events();
    let replace = Multi::new().and(Delete::new("/a/b")).and(Delete::new("/a")).and(Create::new("/a", "/a"));
    zk.send(replace).await.unwrap();
    assert_told(&mut events, &["Current", "deleted /a/b", "deleted /a", "created /a"]).await;
}

#[tokio::test]
async fn unreadable_nodes_are_named_and_come_in_once_they_change() {
    let (zk, ann) = {
        let zk = sandbox().await;
        (neighbour(&zk).await, zk)
    };
    log_in(&ann, "ann").await;
    plant(&ann, &["/t", "/t/locked", "/t/locked/inner", "/t/open"]).await;
    ann.send(SetAcl::new("/t/locked", only("ann"))).await.unwrap();
    assert_eq!(Cache::tree(&zk, "/t/locked").await.unwrap_err().kind(), ErrorKind::NoAuth);

    let cache = Cache::tree(&zk, "/t").await.unwrap();
    ann.set("/t/locked/inner", "").await.unwrap();
    cache.sync().await.unwrap();
    assert_eq!(
        (paths_of(cache.nodes()), cache.unreadable()),
        (vec!["/t".into(), "/t/open".into()], vec!["/t/locked".into()])
    );

    ann.send(SetAcl::new("/t/locked", [Acl::open()])).await.unwrap();
    ann.set("/t/locked", "").await.unwrap();
    cache.sync().await.unwrap();
    assert_eq!((cached(&cache), cache.unreadable()), (contents(&ann, "/t").await, vec![]));
}

#[tokio::test]
async fn a_slow_consumer_gets_a_gap_and_still_the_end() {
    let writer = sandbox().await;
    let zk = tuned(&writer, |config| config.limits.watch_buffer = 3).await;
    let cache = Cache::tree(&zk, "/t").await.unwrap();
    let mut events = cache.events();
    plant(&writer, &paths("/t", &[50])).await;
    cache.sync().await.unwrap();
    assert_eq!(cached(&cache), contents(&writer, "/t").await);

    zk.close().await.unwrap();
    until(async || matches!(cache.state(), CacheState::Stopped(_))).await;
    let all: Vec<_> = soon(events.by_ref().collect()).await;
    assert!(
        matches!(all[..], [_, _, _, CacheEvent::Gap, CacheEvent::State(CacheState::Stopped(_))]),
        "{all:?}"
    );
    assert_eq!((cache.len(), cache.sync().await.unwrap_err().kind()), (51, ErrorKind::Closed));
    assert_eq!(cache.events().count().await, 1);
}

#[tokio::test]
async fn dropping_it_removes_its_watch() {
    let (zk, proxy) = proxied(&sandbox().await).await;
    let recording = proxy.record();
    drop(Cache::tree(&zk, "/t").await.unwrap().events());
    until(async || recording.opcodes().contains(&opcode::REMOVE_WATCHES)).await;
}

struct Forwarder(mpsc::UnboundedSender<CacheEvent>);

impl Actor for Forwarder {
    type Context = Context<Self>;
}

impl Handler<CacheEvent> for Forwarder {
    type Result = ();

    fn handle(&mut self, event: CacheEvent, _: &mut Context<Self>) {
        self.0.send(event).unwrap();
    }
}

#[test]
fn events_reach_an_actor() {
    actix::System::new().block_on(async {
        let zk = sandbox().await;
        let (sender, mut received) = mpsc::unbounded_channel();
        let events = Cache::node(&zk, "/a").await.unwrap().events();
        let _delivery = events.deliver_to(Forwarder(sender).start().recipient());
        zk.create("/a", "x").await.unwrap();
        assert_eq!(soon(received.recv()).await, Some(CacheEvent::State(CacheState::Current)));
        assert!(matches!(soon(received.recv()).await, Some(CacheEvent::Created(node)) if node.data == "x"));
    });
}
