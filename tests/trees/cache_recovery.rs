//! The cache converges, and tells the differences.

use std::{collections::BTreeMap, time::Duration};

use actix_zookeeper::{
    Client, ErrorKind,
    messages::{Create, Delete, Multi, MultiOp, SetData},
    path,
    recipes::{Cache, CacheEvent, CacheEvents, CacheState, CachedNode},
    tree,
};
use actix_zookeeper_testkit::{Frame, MemoryServer, Proxy, Server, Verdict, opcode};
use futures_util::{FutureExt, StreamExt};

use crate::{
    common::{rig::Rig, *},
    support::*,
};

async fn story_until_current(events: &mut CacheEvents) -> Vec<String> {
    let mut story = Vec::new();
    while story.last().is_none_or(|line| line != "Current") {
        story.push(told(events).await);
    }
    story
}

#[tokio::test]
async fn it_tells_what_changed_while_it_was_away() {
    for expires in [false, true] {
        let other = sandbox().await;
        plant(&other, &["/t", "/t/changed", "/t/gone", "/t/gone/x", "/t/replaced", "/t/same", "/t/z"]).await;
        let (zk, proxy) = proxied(&other).await;
        let cache = Cache::tree(&zk, "/t").await.unwrap();
        let mut events = cache.events();
        proxy.refuse();
        if expires {
            expire(&zk, Server::shared()).await;
        }
        proxy.cut();
        assert_told(&mut events, &["Current", "Stale"]).await;

        other.set("/t/changed", "new").await.unwrap();
        for path in ["/t/gone", "/t/replaced", "/t/z"] {
            tree::delete(&other, path).await.unwrap();
        }
        plant(&other, &["/t/replaced", "/t/same/new"]).await;
        assert_eq!((cache.len(), cache.is_current()), (7, false));
        let read = [cache.get("/t/z").unwrap().unwrap(), cache.children_of("/t").unwrap().remove(0)];
        assert!(read.iter().chain(&cache.nodes()).all(|node| node.is_stale));
        assert_eq!(cache.current().unwrap_err().kind(), ErrorKind::Stale);
        proxy.accept().unwrap();
        assert_eq!(
            story_until_current(&mut events).await,
            [
                "changed /t/changed",
                "deleted /t/gone/x",
                "deleted /t/gone",
                "deleted /t/replaced",
                "created /t/replaced",
                "created /t/same/new",
                "deleted /t/z",
                "Current"
            ]
        );
        assert!(!cache.current().unwrap().get("/t").unwrap().unwrap().is_stale);
        assert_eq!(zk.status().generation, u64::from(expires));
        other.set("/t/same", "").await.unwrap();
        assert_told(&mut events, &["changed /t/same"]).await;
    }
}

#[tokio::test]
async fn loading_survives_a_cut_at_each_step() {
    let other = sandbox().await;
    // So many that there is a sixth reply even if all reads are merged and the last cache's watch is still set.
    plant(&other, &paths("/t", &[4, 100])).await;
    let (zk, proxy) = proxied(&other).await;
    let steps =
        [opcode::ADD_WATCH, opcode::MULTI, opcode::GET_DATA, opcode::GET_CHILDREN, opcode::MULTI_READ];
    for step in 1..=6 {
        let is_step = move |frame: &Frame| frame.reply_to.is_some_and(|opcode| steps.contains(&opcode));
        let trap = proxy.once(nth(step, is_step), Verdict::CutBefore);
        let cache = Cache::tree(&zk, "/t").await.unwrap();
        assert!(trap.has_sprung());
        other.set("/t/n00003/n00039", step.to_string()).await.unwrap();
        cache.sync().await.unwrap();
        assert_eq!(cached(&cache), contents(&other, "/t").await);
    }
}

#[tokio::test]
async fn a_pinned_cache_stops_with_its_session() {
    let zk = sandbox().await;
    let cache = Cache::tree(&zk.session(), "/").await.unwrap();
    let last = cache.events().collect::<Vec<_>>();
    expire(&zk, Server::shared()).await;
    let Some(CacheEvent::State(CacheState::Stopped(cause))) = soon(last).await.pop() else { panic!() };
    assert_eq!(cause.kind(), ErrorKind::SessionExpired);
}

#[tokio::test]
async fn loading_gives_up_without_a_server() {
    let proxy = Proxy::start(Server::shared().address()).unwrap();
    proxy.refuse();
    let mut config = config(&proxy.connect_string());
    config.request_timeout = Duration::from_millis(100);
    let zk = Client::builder(config).start().await.unwrap();
    assert!(matches!(soon(Cache::tree(&zk, "/t")).await, Err(error) if error.kind() == ErrorKind::TimedOut));
}

#[tokio::test]
async fn sync_and_loading_end_by_the_handles_deadline() {
    let Rig { zk, proxy, .. } = Rig::new().await;
    let hasty = zk.with_timeout(Duration::from_millis(500));
    let cache = loop {
        if let Ok(cache) = Cache::node(&hasty, "/t").await {
            break cache;
        }
    };
    proxy.stall_both();
    // The client's own request timeout is twice as long as this.
    let both = async { tokio::join!(cache.sync(), Cache::node(&hasty, "/t")) };
    let (synced, loaded) = tokio::time::timeout(PATIENCE / 2, both).await.unwrap();
    let errors = [synced.unwrap_err(), loaded.unwrap_err()];
    assert_eq!(errors.map(|error| error.operation()), ["sync cache", "load cache"]);
}

#[tokio::test]
async fn it_becomes_current_under_writes_that_outnumber_the_watchs_buffer() {
    const DEPTH: usize = 8;
    let Rig { zk, other, proxy } = Rig::with(|config| config.limits.watch_buffer = 100).await;
    // Each level takes round trips of its own, so a load is slow.
    let chain = paths("/t", &[1; DEPTH + 1]);
    plant(&other, &chain).await;
    plant(&other, &["/t/a", "/t/z"]).await;
    proxy.delay(Duration::from_millis(10));
    let (stop, too_deep) = (std::cell::Cell::new(false), &chain[DEPTH + 1]);
    let write = async {
        // Nodes before and after the chain come and go, some after the walk has read ahead to them.
        let passing = |round: usize| {
            (0..5).flat_map(move |index| ["a", "z"].map(|parent| format!("/t/{parent}/{round}-{index}")))
        };
        for round in (0..).take_while(|_| !stop.get()) {
            let mut writes: Vec<MultiOp> = passing(round).map(|path| Create::new(path, "").into()).collect();
            writes.extend(
                round.checked_sub(5).into_iter().flat_map(passing).map(|path| Delete::new(path).into()),
            );
            writes.extend(
                [&chain[1], too_deep]
                    .repeat(5)
                    .iter()
                    .map(|path| SetData::new(*path, round.to_string()).into()),
            );
            other.send(Multi::from_iter(writes)).await.unwrap();
            // So that no single burst is too much for the buffer: the events arrive, and the cache has its turn.
            zk.exists("/").await.unwrap();
            zk.spawn(async {}).await.unwrap();
        }
    };
    let load = async {
        let cache = Cache::with_depth(&zk, "/t", DEPTH).await.unwrap();
        assert!(cache.is_current());
        let mut events = cache.events();
        proxy.cut();
        while !matches!(told(&mut events).await.as_str(), "Stale" | "Gap") {}
        cache.sync().await.unwrap();
        assert!(cache.is_current());
        stop.set(true);
        cache
    };
    let (cache, ()) = soon(async { tokio::join!(load, write) }).await;
    cache.sync().await.unwrap();
    let mut expected = contents(&other, "/t").await;
    expected.remove(&too_deep[2..]);
    assert_eq!(cached(&cache), expected);
}

/// Applies an event, which must fit what came before it.
fn replay(model: &mut BTreeMap<String, CachedNode>, event: CacheEvent) {
    match event {
        CacheEvent::Created(node) => {
            assert!(node.path == "/t" || model.contains_key(path::parent(&node.path).unwrap()), "{node:?}");
            assert_eq!(model.insert(node.path.clone(), node), None);
        }
        CacheEvent::Changed { old, new } => {
            assert!(new.czxid == old.czxid && new.mzxid > old.mzxid);
            assert_eq!(model.insert(new.path.clone(), new), Some(old));
        }
        CacheEvent::Deleted(node) => {
            assert!(!model.keys().any(|path| path::parent(path) == Some(&node.path)), "{node:?}");
            assert_eq!(model.remove(&node.path), Some(node));
        }
        CacheEvent::State(CacheState::Current | CacheState::Stale) => {}
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn under_random_writes_and_cuts_its_events_add_up_to_the_servers_tree() {
    let writer = sandbox().await;
    let (zk, proxy) = proxied(&writer).await;
    proxy.delay(Duration::from_millis(1));
    let cache = Cache::tree(&zk, "/t").await.unwrap();
    let (nodes, mut events) = cache.nodes_and_events();
    let mut model: BTreeMap<_, _> = nodes.into_iter().map(|node| (node.path.clone(), node)).collect();
    let (all, mut random) = (paths("/t", &[2, 2, 2]), fastrand::Rng::with_seed(3));
    let write = |write: MultiOp| writer.send(Multi::new().and(write));
    for round in 0..12 {
        for _ in 0..10 {
            let mut writes = Vec::new();
            for _ in 0..20 {
                let (path, data) = (&all[random.usize(..all.len())], random.u32(..).to_string());
                let subtree = || all.iter().filter(|below| path::strip_root(below, path).is_some());
                match random.u8(..5) {
                    0 => writes.push(write(SetData::new(path, data).into())),
                    1 | 2 => writes.extend(subtree().rev().map(|path| write(Delete::new(path).into()))),
                    _ => writes.extend(subtree().map(|path| write(Create::new(path, &data).into()))),
                }
            }
            // Many are refused, as they are drawn blindly.
            futures_util::future::join_all(writes).await;
            if round % 3 == 0 && random.u8(..8) == 0 {
                proxy.cut();
            }
        }
        let _ = writer.create("/t", "").await;
        cache.sync().await.unwrap();
        assert_eq!(cached(&cache), contents(&writer, "/t").await, "round {round}");
        while let Some(Some(event)) = tokio::task::unconstrained(events.next()).now_or_never() {
            replay(&mut model, event);
        }
        assert!(model.values().eq(&cache.nodes()), "round {round}");
    }
    assert!(cache.revision() > 100 && proxy.accepted_connections() > 1);
}

#[tokio::test(start_paused = true)]
async fn an_audit_that_times_out_causes_no_reload() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    zk.create("/t", "").await.unwrap();
    let cache = Cache::tree(&zk.with_timeout(Duration::from_millis(100)), "/t").await.unwrap();
    let (mut events, machine) = (cache.events(), server.machine(&zk));
    server.with(|model| model.set_distance(machine, Duration::from_millis(200)));
    tokio::time::sleep(Duration::from_secs(130)).await;
    server.with(|model| model.set_distance(machine, Duration::ZERO));
    tokio::time::sleep(Duration::from_secs(1)).await;
    zk.set("/t", "new").await.unwrap();
    assert_told(&mut events, &["Current", "changed /t"]).await;
}
