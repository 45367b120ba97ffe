//! Live values, on a real server where their nodes matter and in memory for outages.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use actix_zookeeper::{
    Acl, ErrorKind, Outcome,
    messages::SetAcl,
    recipes::{CacheState, Live, LiveMap},
};
use actix_zookeeper_testkit::{MemoryServer, opcode};
use futures_util::{StreamExt, future::try_join_all};
use serde::{Deserialize, Deserializer};

use crate::{
    common::{PATIENCE, neighbour, next, rig::Rig, sandbox, soon, until},
    support::{until_item, until_watches},
};

fn numbers(map: &LiveMap<u32>) -> Vec<(String, u32)> {
    map.get().iter().map(|(name, value)| (name.clone(), **value)).collect()
}

#[tokio::test]
async fn a_value_follows_its_node_and_keeps_the_last_good_one() {
    let zk = sandbox().await;
    let live = Live::<u32>::new(&neighbour(&zk).await, "/limit", 100);
    let mut changes = live.changes();
    assert_eq!(*live.loaded(PATIENCE).await.unwrap(), 100);

    zk.create("/limit", "\u{feff} 7\r\n").await.unwrap();
    until_item(&mut changes, |view| *view.value == 7).await;
    for bad in ["seven", "", "-1"] {
        zk.set("/limit", bad).await.unwrap();
        live.sync().await.unwrap();
        let error = live.loaded(PATIENCE).await.unwrap_err();
        assert_eq!((error.kind(), error.path()), (ErrorKind::InvalidData, Some("/limit")));
        assert_eq!((*live.get(), live.errors()), (7, vec![error]));
        assert_eq!(next(&mut changes).await.errors, live.errors());
    }
    zk.set("/limit", "8").await.unwrap();
    assert!(until_item(&mut changes, |view| *view.value == 8).await.errors.is_empty());
    zk.delete("/limit").await.unwrap();
    until_item(&mut changes, |view| *view.value == 100).await;
}

#[tokio::test]
async fn own_writes_show_at_once() {
    let zk = sandbox().await;
    let (live, map) = (Live::<u32>::new(&zk, "/a/b/limit", 0), LiveMap::<u32>::new(&zk, "/c/d"));
    for value in 1..10 {
        live.set(&value).await.unwrap();
        assert_eq!(*live.get(), value);
        map.set("x", &value).await.unwrap();
        assert_eq!(numbers(&map), [("x".into(), value)]);
    }
    assert_eq!(zk.get("/a/b/limit").await.unwrap().0, "9");
    for _ in 0..2 {
        map.remove("x").await.unwrap();
        assert_eq!(numbers(&map), []);
    }
}

#[tokio::test]
async fn a_map_parses_only_what_changed_and_isolates_bad_children() {
    static PARSED: AtomicUsize = AtomicUsize::new(0);
    struct Counted(u32);
    impl<'de> Deserialize<'de> for Counted {
        fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
            PARSED.fetch_add(1, Ordering::SeqCst);
            u32::deserialize(input).map(Self)
        }
    }

    let zk = sandbox().await;
    for (path, data) in [("/m", "no JSON"), ("/m/a", "1"), ("/m/b", "2"), ("/m/c", "?"), ("/m/a/deep", "?")] {
        zk.create(path, data).await.unwrap();
    }
    let map = LiveMap::<Counted>::new(&zk, "/m");
    let look = async || {
        map.sync().await.unwrap();
        let values: Vec<_> = map.get().values().map(|value| value.0).collect();
        let bad: Vec<_> = map.errors().iter().map(|error| error.path().unwrap().to_owned()).collect();
        (values, bad.join(" "), PARSED.load(Ordering::SeqCst))
    };
    assert_eq!(look().await, (vec![1, 2], "/m/c".into(), 3));
    zk.set("/m/b", "?").await.unwrap();
    assert_eq!(look().await, (vec![1, 2], "/m/b /m/c".into(), 4));
    zk.set("/m/c", "3").await.unwrap();
    zk.delete("/m/b").await.unwrap();
    assert_eq!(look().await, (vec![1, 3], "".into(), 5));
}

#[tokio::test]
async fn it_starts_while_the_server_is_down() {
    let rig = Rig::new().await;
    rig.other.create("/limit", "7").await.unwrap();
    rig.unplug();
    let live = Live::<u32>::new(&rig.zk, "/limit", 100);
    assert_eq!(live.loaded(Duration::from_millis(20)).await.unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!((*live.get(), live.state()), (100, CacheState::Stale));
    rig.proxy.accept().unwrap();
    assert_eq!(*live.loaded(PATIENCE).await.unwrap(), 7);
}

#[tokio::test(start_paused = true)]
async fn it_outlasts_long_outages_and_expiries() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    server.with(|model| model.create("/limit", "0")).unwrap();
    server.isolate(&zk);
    let live = Live::<u32>::new(&zk, "/limit", 100);
    for (before, value) in [(100, 1), (1, 2)] {
        server.isolate(&zk);
        server.with(|model| model.set("/limit", value.to_string())).unwrap();
        tokio::time::sleep(Duration::from_secs(300)).await;
        assert_eq!((*live.get(), live.state(), live.errors()), (before, CacheState::Stale, vec![]));
        server.heal();
        until(async || *live.get() == value && live.state() == CacheState::Current).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_be_read_is_reported_and_keeps_its_value() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    let allow = async |path, acl| zk.send(SetAcl::new(path, Acl::parse_list(acl).unwrap())).await.unwrap();
    zk.create("/m", "").await.unwrap();
    zk.create("/m/a", "1").await.unwrap();
    allow("/m/a", "world:anyone:wa").await;
    let live = Live::<u32>::new(&zk, "/m/a", 0);
    assert_eq!(live.loaded(PATIENCE).await.unwrap_err().kind(), ErrorKind::NoAuth);
    allow("/m/a", "world:anyone:rwa").await;
    until(async || *live.get() == 1 && live.errors().is_empty()).await;

    let map = LiveMap::<u32>::new(&zk, "/m");
    map.loaded(PATIENCE).await.unwrap();
    allow("/m/a", "world:anyone:wa").await;
    server.cut(&zk);
    until(async || !map.errors().is_empty() && !live.errors().is_empty()).await;
    assert_eq!((numbers(&map), *live.get()), (vec![("a".into(), 1)], 1));
    assert_eq!(map.errors()[0].kind(), ErrorKind::NoAuth);
}

#[tokio::test(start_paused = true)]
async fn writes_ride_out_lost_replies_and_each_other() {
    let server = MemoryServer::start();
    let zk = server.client().await.unwrap();
    let live = Live::<u32>::new(&zk, "/limit", 0);
    live.set(&1).await.unwrap();
    server.lose_next_reply(&zk, |code| code == opcode::SET_DATA);
    live.set(&2).await.unwrap();
    assert_eq!(*live.get(), 2);
    let values = Vec::from_iter(10..30);
    try_join_all(values.iter().map(|value| live.set(value))).await.unwrap();
    assert_eq!(zk.get("/limit").await.unwrap().0, live.get().to_string());
}

#[tokio::test(start_paused = true)]
async fn bad_input_is_refused() {
    let zk = MemoryServer::start().client().await.unwrap();
    let error = Live::<f64>::new(&zk, "/ratio", 0.0).set(&f64::NAN).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::InvalidData, Outcome::NotSent));
    for name in ["", "a/b"] {
        let error = LiveMap::<u32>::new(&zk, "/m").set(name, &1).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadArguments);
    }
    let live = Live::<u32>::new(&zk, "limit", 1);
    assert!(matches!(live.loaded(PATIENCE).await.unwrap_err().kind(), ErrorKind::InvalidPath(_)));
    assert!(matches!(live.state(), CacheState::Stopped(_)));
    assert_eq!(zk.children("/").await.unwrap(), ["zookeeper"]);
}

#[tokio::test]
async fn it_stops_with_its_last_user_or_its_client() {
    let zk = sandbox().await;
    let mut changes = Live::<u32>::new(&zk, "/limit", 0).changes();
    zk.create("/limit", "1").await.unwrap();
    until_item(&mut changes, |view| *view.value == 1).await;
    drop(changes);
    until_watches(&zk, 0).await;

    let live = Live::<u32>::new(&zk, "/limit", 0);
    live.loaded(PATIENCE).await.unwrap();
    zk.close().await.unwrap();
    let last = soon(live.changes().collect::<Vec<_>>()).await.pop().unwrap();
    assert!(matches!(last.state, CacheState::Stopped(_)));
    assert_eq!(*live.get(), 1);
}
