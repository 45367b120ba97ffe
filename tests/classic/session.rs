use actix_zookeeper::{
    ErrorKind, Outcome, SessionState,
    messages::{Create, GetData},
};
use futures_util::{StreamExt, future::try_join_all};

use crate::{
    common::{neighbour, reach, sandbox, soon, until},
    support::{Rig, fails, seen},
};

#[tokio::test]
async fn close_finishes_the_calls_and_removes_ephemeral_nodes_before_it_returns() {
    let zk = sandbox().await;
    let (other, clone) = (neighbour(&zk).await, zk.clone());
    zk.send(Create::new("/ephemeral", "").ephemeral()).await.unwrap();
    let (_, mut watch) = zk.send(GetData::new("/").watch()).await.unwrap();
    let mut events = zk.events().await.unwrap();
    let last_write = zk.create("/last", "");

    zk.close().await.unwrap();
    assert_eq!(other.children("/").await.unwrap(), ["last"]);
    assert_eq!(last_write.await.unwrap(), "/last");
    assert_eq!(seen(&mut watch), ["Ended(Closed)"]);
    assert!(reach(&mut events, SessionState::Closed).await.is_final);
    assert_eq!((soon(watch.next()).await, soon(events.next()).await), (None, None));
    assert_eq!(fails(clone.get("/").await, ErrorKind::Closed).outcome(), Outcome::NotSent);
    clone.close().await.unwrap();
}

#[tokio::test]
async fn dropping_the_last_handle_ends_the_session() {
    let zk = sandbox().await;
    let other = neighbour(&zk).await;
    zk.send(Create::new("/ephemeral", "").ephemeral()).await.unwrap();
    let mut events = zk.events().await.unwrap();
    drop(zk);
    reach(&mut events, SessionState::Closed).await;
    assert_eq!(other.exists("/ephemeral").await.unwrap(), None);
}

#[tokio::test]
async fn a_reconnect_keeps_the_session() {
    let rig = Rig::new().await;
    rig.zk.send(Create::new("/ephemeral", "").ephemeral()).await.unwrap();
    let (before, mut events) = (rig.zk.status(), rig.zk.events().await.unwrap());
    rig.outage(async |_| {}).await;
    reach(&mut events, SessionState::Disconnected).await;
    assert_eq!(reach(&mut events, SessionState::Connected).await.session_id, before.session_id);
    assert_eq!(Some(rig.zk.get("/ephemeral").await.unwrap().1.ephemeral_owner), before.session_id);
}

#[tokio::test]
async fn wire_order_is_call_order() {
    let zk = sandbox().await;
    let (create, early, set, late) = (zk.create("/a", "1"), zk.get("/a"), zk.set("/a", "2"), zk.get("/a"));
    assert_eq!(late.await.unwrap().0, "2");
    assert_eq!(set.await.unwrap().version, 1);
    assert_eq!(early.await.unwrap().0, "1");
    create.await.unwrap();
    drop(zk.delete("/a"));
    until(async || zk.exists("/a").await.unwrap().is_none()).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_readers_each_get_their_own_answer() {
    let zk = sandbox().await;
    try_join_all((0..100).step_by(2).map(|n| zk.create(format!("/{n}"), n.to_string()))).await.unwrap();
    let readers = (0..64).map(|reader| {
        let zk = zk.clone();
        tokio::spawn(async move {
            for n in (0..30).map(|step| (reader * 7 + step) % 100) {
                let path = format!("/{n}");
                match n % 2 {
                    0 => assert_eq!(zk.get(&path).await.unwrap().0, n.to_string()),
                    _ => assert_eq!(fails(zk.get(&path).await, ErrorKind::NoNode).path(), Some(&*path)),
                }
            }
            assert_eq!(zk.children("/").await.unwrap().len(), 50);
        })
    });
    soon(try_join_all(readers)).await.unwrap();
}
