//! An operation that came after 3.4 works, or says which version it needs.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind, Outcome, Result, ServerVersion, SessionEvent, SessionState,
    messages::{
        AddWatch, CheckWatches, CountDescendants, Create, GetConfig, GetData, GetEphemerals, Multi,
        MultiRead, RemoveWatches, WhoAmI,
    },
};
use actix_zookeeper_testkit::{Server, Version};
use futures_util::{
    FutureExt,
    future::{BoxFuture, try_join_all},
};

use crate::{
    common::{config, freeze, next, sandbox},
    support::{fails, seen},
};

type Attempt = fn(&Client) -> BoxFuture<'static, Result<()>>;

macro_rules! attempt {
    ($request:expr) => {
        |zk| zk.send($request).map(|result| result.map(drop)).boxed()
    };
}

fn newer_operations() -> [(ServerVersion, Attempt); 13] {
    use ServerVersion::*;
    [
        (V3_7, attempt!(WhoAmI)),
        (V3_6, attempt!(MultiRead::new().and(GetData::new("/")))),
        (V3_6, attempt!(AddWatch::persistent("/"))),
        (V3_6, attempt!(AddWatch::recursive("/"))),
        (V3_6, attempt!(GetEphemerals::new("/"))),
        (V3_6, attempt!(CountDescendants::new("/"))),
        (V3_5, attempt!(Create::new("/new", "").with_stat())),
        (V3_5, attempt!(Create::new("/new", "").container())),
        (V3_5, attempt!(Create::new("/new", "").ttl(Duration::from_secs(600)))),
        (V3_5, attempt!(Multi::new().and(Create::new("/new", "").container()))),
        (V3_5, attempt!(GetConfig)),
        (V3_5, attempt!(CheckWatches::new("/"))),
        (V3_5, attempt!(RemoveWatches::new("/removed"))),
    ]
}

fn server_has(version: ServerVersion) -> bool {
    let minor = version.to_string()["3.".len()..].parse().unwrap();
    Server::shared().version() >= Version::new(3, minor, 0)
}

#[tokio::test]
async fn each_works_or_is_unsupported_and_harms_nothing_around_it() {
    for (needs, attempt) in newer_operations() {
        // A client of its own, which has yet to find out.
        let zk = sandbox().await;
        let mut events = zk.events().await.unwrap();
        zk.create("/removed", "").await.unwrap();
        let _to_remove = zk.send(GetData::new("/removed").watch()).await.unwrap();
        zk.send(Create::new("/n", "").ephemeral()).await.unwrap();
        let (_, mut watch) = zk.send(GetData::new("/").watch()).await.unwrap();

        let writes = || (0..20).map(|_| zk.set("/n", "")).collect::<Vec<_>>();
        let (before, result, after) = (writes(), attempt(&zk), writes());
        if server_has(needs) {
            result.await.unwrap();
        } else {
            let error = fails(result.await, ErrorKind::Unsupported { needs });
            assert!(error.to_string().contains(&format!("ZooKeeper {needs}")), "{error}");
            assert_eq!(error.outcome(), Outcome::NotSent);
        }
        for (version, write) in (1..).zip(before.into_iter().chain(after)) {
            assert_eq!(write.await.unwrap().version, version);
        }
        zk.set("/", "").await.unwrap();
        assert_eq!(seen(&mut watch), ["DataChanged /"]);
        let first = next(&mut events).await;
        assert!(matches!(first, SessionEvent::State(status) if status.state == SessionState::Connected));
        assert_eq!(events.next_ready(), None);
    }
}

#[tokio::test]
async fn the_probe_of_a_first_link_is_no_session_event() {
    let zk = Client::builder(config(&Server::shared().connect_string())).start().await.unwrap();
    let mut events = zk.events().await.unwrap();
    zk.exists("/").await.unwrap();
    loop {
        match next(&mut events).await {
            SessionEvent::State(status) if status.state == SessionState::Connected => break,
            SessionEvent::State(status) => {
                assert_eq!((status.state, status.cause), (SessionState::Connecting, None))
            }
            other => panic!("{other:?}"),
        }
    }
    assert_eq!((events.next_ready(), zk.counters().await.unwrap().reconnects), (None, 0));
}

#[tokio::test]
async fn reads_are_merged_only_where_the_server_can() {
    let zk = sandbox().await;
    let frozen = freeze(&zk);
    let reads: Vec<_> = (0..3000).map(|_| zk.get("/")).collect();
    drop(frozen);
    try_join_all(reads).await.unwrap();
    assert_eq!(zk.counters().await.unwrap().reads_merged > 0, server_has(ServerVersion::V3_6));
}
