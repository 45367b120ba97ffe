//! One-shot watches.

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, Watch,
    messages::{Create, Exists, GetChildren, GetData, Multi, SetAcl, SetData},
    watch::WatchKind,
};
use actix_zookeeper_testkit::{Frame, Server, Verdict};
use futures_util::StreamExt;

use crate::{
    common::{expire, next, sandbox, soon},
    support::{NOTHING, Rig, create_all, describe, fails, seen},
};

async fn data(zk: &Client, path: &str) -> Watch {
    zk.send(GetData::new(path).watch()).await.unwrap().1
}

async fn exists(zk: &Client, path: &str) -> Watch {
    zk.send(Exists::new(path).watch()).await.unwrap().1
}

async fn children(zk: &Client, path: &str) -> Watch {
    zk.send(GetChildren::new(path).with_stat().watch()).await.unwrap().1
}

#[tokio::test]
async fn each_kind_hears_its_own_events_once() {
    let zk = sandbox().await;
    let mut creation = exists(&zk, "/a").await;
    zk.create("/a", "").await.unwrap();
    assert_eq!((creation.kind(), seen(&mut creation)), (WatchKind::Creation, vec!["Created /a".into()]));
    assert_eq!(soon(creation.next()).await, None);

    let all = async || [data(&zk, "/a").await, exists(&zk, "/a").await, children(&zk, "/a").await];
    let mut watches = all().await;
    zk.send(SetAcl::new("/a", [Acl::open()])).await.unwrap();
    zk.set("/a", "1").await.unwrap();
    zk.set("/a", "2").await.unwrap();
    assert_eq!(watches.each_mut().map(seen), [vec!["DataChanged /a"], vec!["DataChanged /a"], vec![]]);

    let mut watches = all().await;
    zk.create("/a/c", "").await.unwrap();
    zk.delete("/a/c").await.unwrap();
    assert_eq!(watches.each_mut().map(seen), [vec![], vec![], vec!["ChildrenChanged /a"]]);

    let mut watches = all().await;
    zk.delete("/a").await.unwrap();
    assert_eq!(watches.each_mut().map(seen), [["Deleted /a"]; 3]);
    assert_eq!(zk.counters().await.unwrap().watches, 0);
}

#[tokio::test]
async fn a_failed_read_sets_no_watch() {
    let zk = sandbox().await;
    zk.send(Create::new("/secret", "").acl([Acl::world(Perms::WRITE)])).await.unwrap();
    for (path, kind) in [("/missing", ErrorKind::NoNode), ("/secret", ErrorKind::NoAuth)] {
        fails(zk.send(GetData::new(path).watch()).await, kind);
        fails(zk.send(GetChildren::new(path).watch()).await, kind);
    }
    assert_eq!(zk.counters().await.unwrap().watches, 0);
}

#[tokio::test]
async fn dropping_one_watch_leaves_the_others() {
    let zk = sandbox().await;
    create_all(&zk, &["/a", "/b"]).await;
    let (twin, mut kept) = (data(&zk, "/a").await, data(&zk, "/a").await);
    drop((twin, children(&zk, "/a").await, data(&zk, "/b").await));
    let mut renewed = data(&zk, "/b").await;
    zk.send(Multi::from_iter(["/a", "/b"].map(|path| SetData::new(path, "")))).await.unwrap();
    assert_eq!([seen(&mut kept), seen(&mut renewed)], [["DataChanged /a"], ["DataChanged /b"]]);
}

#[tokio::test]
async fn after_a_reconnect_changed_nodes_fire_and_the_rest_stay_set() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    create_all(zk, &["/set", "/gone", "/parent", "/still"]).await;
    let mut changed = [
        data(zk, "/set").await,
        exists(zk, "/set").await,
        data(zk, "/gone").await,
        children(zk, "/gone").await,
        children(zk, "/parent").await,
        exists(zk, "/new").await,
    ];
    let mut unchanged = [data(zk, "/still").await, exists(zk, "/still").await, children(zk, "/still").await];
    let mut absent = exists(zk, "/absent").await;

    rig.outage(async |other| {
        other.set("/set", "").await.unwrap();
        other.delete("/gone").await.unwrap();
        create_all(other, &["/parent/c", "/new"]).await;
    })
    .await;
    let expected = [
        ["DataChanged /set"],
        ["DataChanged /set"],
        ["Deleted /gone"],
        ["Deleted /gone"],
        ["ChildrenChanged /parent"],
        ["Created /new"],
    ];
    assert_eq!(changed.each_mut().map(seen), expected);
    assert_eq!(unchanged.each_mut().map(seen), [NOTHING; 3]);

    zk.delete("/still").await.unwrap();
    zk.create("/absent", "").await.unwrap();
    assert_eq!(unchanged.each_mut().map(seen), [["Deleted /still"]; 3]);
    // It may have come and gone meanwhile.
    assert_eq!(seen(&mut absent), ["Gap(Reconnected)", "Created /absent"]);
}

#[tokio::test]
async fn a_cut_between_the_events_of_one_multi_loses_neither() {
    let Rig { zk, other, proxy } = Rig::new().await;
    create_all(&zk, &["/a", "/b"]).await;
    let (mut a, mut b) = (data(&zk, "/a").await, data(&zk, "/b").await);
    let trap = proxy.once(Frame::is_event, Verdict::CutAfter);
    other.send(Multi::from_iter(["/a", "/b"].map(|path| SetData::new(path, "")))).await.unwrap();
    assert_eq!(describe(next(&mut a).await), "DataChanged /a");
    assert_eq!(describe(next(&mut b).await), "DataChanged /b");
    assert!(trap.has_sprung());
    assert_eq!(zk.counters().await.unwrap().events, 2);
}

#[tokio::test]
async fn a_watch_ends_with_its_session() {
    let zk = sandbox().await;
    let mut watch = data(&zk, "/").await;
    expire(&zk, Server::shared()).await;
    assert_eq!(describe(next(&mut watch).await), "Ended(SessionExpired)");
    assert_eq!(soon(watch.next()).await, None);
}
