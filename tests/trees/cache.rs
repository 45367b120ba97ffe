use actix::{Actor, ActorContext, Context, Handler};
use actix_zookeeper::{
    Acl, DeliverTo, ErrorKind,
    messages::{Create, Delete, Multi, SetAcl},
    recipes::{Cache, CacheEvent, CacheState, CachedNode},
    tree,
};
use actix_zookeeper_testkit::{Verdict, opcode};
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
    assert_eq!(paths_of(cache.children_of("/t").unwrap()), paths("/t", &[3])[1..]);
    assert_eq!(cache.children_of("/t/n00002/n00009").unwrap().len(), 30);
    let node = std::thread::spawn(move || cache.get("/t/n00001")).join().unwrap().unwrap().unwrap();
    assert_eq!(
        (node.czxid, node.mzxid, node.ctime, node.mtime, node.version),
        (stat.czxid, stat.mzxid, stat.ctime, stat.mtime, 1)
    );
}

#[tokio::test]
async fn a_path_that_it_cannot_know_is_an_error() {
    let zk = sandbox().await;
    plant(&zk, &["/t", "/t/limit", "/t/limit/deeper", "/t-beside"]).await;
    zk.send(Create::new("/t/locked", "1").acl(only("ann"))).await.unwrap();
    let cache = Cache::children(&zk, "/t").await.unwrap();
    let kinds = |path: &str| {
        [cache.get(path).err(), cache.get_json::<u8>(path).err(), cache.children_of(path).err()]
            .map(|error| error.unwrap_or_else(|| panic!("{path:?}")).kind())
    };
    for path in ["limit", "/t/limit/", "/t//limit", "", "/t\0limit"] {
        assert!(kinds(path).iter().all(|kind| matches!(kind, ErrorKind::InvalidPath(_))), "{path:?}");
    }
    for path in ["/limit", "/t-beside", "/", "/t/limit/deeper"] {
        assert_eq!(kinds(path), [ErrorKind::BadArguments; 3], "{path:?}");
    }
    assert_eq!(cache.children_of("/t/limit").unwrap_err().kind(), ErrorKind::BadArguments);
    assert_eq!(cache.get_json::<u8>("/t/locked").unwrap_err().kind(), ErrorKind::NoAuth);
    assert_eq!(cache.get_json::<u8>("/t/missing"), Ok(None));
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
async fn sync_finds_the_changes_whose_events_the_server_withholds() {
    let ann = sandbox().await;
    log_in(&ann, "ann").await;
    // More nodes than one audit reads in turn, so that only their parents can show the changes.
    plant(&ann, &paths("/t", &[2, 1000])).await;
    plant(&ann, &["/t/z", "/t/z/deep", "/t/z/deep/gone", "/t/z/gone", "/t/z/gone/x", "/one"]).await;
    let (zk, proxy) = proxied(&ann).await;
    let (cache, one) = (Cache::tree(&zk, "/t").await.unwrap(), Cache::node(&zk, "/one").await.unwrap());
    // Only newer servers withhold these events.
    proxy.intercept(|frame| if frame.is_event() { Verdict::Drop } else { Verdict::Pass });
    for path in ["/t/n00001/n00999", "/t/z/deep/gone", "/t/z/gone", "/one"] {
        tree::set_acl(&ann, path, only("ann")).await.unwrap();
        tree::delete(&ann, path).await.unwrap();
    }
    ann.send(Create::new("/t/z/hidden", "").acl(only("ann"))).await.unwrap();
    cache.sync().await.unwrap();
    one.sync().await.unwrap();
    let mut expected = contents(&ann, "/t").await;
    expected.remove("/z/hidden");
    assert_eq!((cached(&cache), cache.unreadable(), one.len()), (expected, vec!["/t/z/hidden".into()], 0));

    // A leaf that turns unreadable shows in no parent's stat, and is found when its turn comes.
    ann.send(SetAcl::new("/t/n00001/n00500", only("ann"))).await.unwrap();
    for _ in 0..8 {
        cache.sync().await.unwrap();
    }
    assert_eq!(cache.get("/t/n00001/n00500").unwrap_err().kind(), ErrorKind::NoAuth);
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

#[test]
fn the_session_ends_with_the_actor_that_got_the_events() {
    actix::System::new().block_on(async {
        let other = sandbox().await;
        let (zk, (sender, mut received)) = (neighbour(&other).await, mpsc::unbounded_channel());
        zk.send(Create::new("/mine", "").ephemeral()).await.unwrap();
        let (events, actor) = (Cache::node(&zk, "/a").await.unwrap().events(), Forwarder(sender).start());
        events.deliver_to(actor.clone().recipient()).detach();
        drop(zk);
        soon(received.recv()).await.unwrap();
        actor.send(Stop).await.unwrap();
        until(async || other.exists("/mine").await.unwrap().is_none()).await;
    });
}

struct Stop;

impl actix::Message for Stop {
    type Result = ();
}

impl Handler<Stop> for Forwarder {
    type Result = ();

    fn handle(&mut self, _: Stop, context: &mut Context<Self>) {
        context.stop();
    }
}
