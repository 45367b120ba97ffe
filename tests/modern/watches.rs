//! Persistent watches, their mix with one-shot ones, and removal from the server.

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, WatchEvent,
    messages::{CheckWatches, Create, Exists, GetChildren, GetData, RemoveWatches},
    watch::WatchKind,
};
use actix_zookeeper_testkit::{Direction, Server, Verdict, Version, opcode};
use futures_util::future::try_join_all;

use crate::{
    common::{neighbour, next, sandbox, until},
    support::{NOTHING, Rig, create_all, fails, seen},
};

async fn server_forgets(zk: &Client, path: &str) {
    until(async || !zk.send(CheckWatches::new(path)).await.unwrap()).await;
}

#[tokio::test]
async fn events_are_routed_by_their_type_and_the_kind_of_watch() {
    let zk = sandbox().await;
    zk.create("/a", "").await.unwrap();
    let all = async || {
        [
            zk.send(GetData::new("/a").watch()).await.unwrap().1,
            zk.send(GetChildren::new("/a").watch()).await.unwrap().1,
            zk.watch("/a").await.unwrap(),
            zk.watch_recursive("/a").await.unwrap(),
        ]
    };
    let (set, children) = ("DataChanged /a", "ChildrenChanged /a");
    let mut watches = all().await;
    zk.set("/a", "").await.unwrap();
    assert_eq!(watches.each_mut().map(seen), [vec![set], vec![], vec![set], vec![set]]);

    let mut watches = all().await;
    zk.create("/a/c", "").await.unwrap();
    zk.delete("/a/c").await.unwrap();
    let expected = [vec![], vec![children], vec![children; 2], vec!["Created /a/c", "Deleted /a/c"]];
    assert_eq!(watches.each_mut().map(seen), expected);

    let mut watches = all().await;
    zk.delete("/a").await.unwrap();
    assert_eq!(watches.each_mut().map(seen), [["Deleted /a"]; 4]);
}

#[tokio::test]
async fn an_event_has_its_zxid_where_the_server_sends_it() {
    let zk = sandbox().await;
    let mut watch = zk.watch("/").await.unwrap();
    let zxid = zk.set("/", "").await.unwrap().mzxid;
    let WatchEvent::Node(event) = next(&mut watch).await else { panic!("no change") };
    assert_eq!(event.zxid, (Server::shared().version() >= Version::new(3, 9, 0)).then_some(zxid));
}

#[tokio::test]
async fn the_servers_watch_goes_with_its_last_user_and_only_that_kind() {
    let Rig { zk, proxy, .. } = Rig::new().await;
    let recording = proxy.record();
    let data = async || zk.send(GetData::new("/").watch()).await.unwrap().1;
    let (first, second) = (data().await, data().await);
    let (_, mut children) = zk.send(GetChildren::new("/").watch()).await.unwrap();
    let removals = async |watches| {
        until(async || zk.counters().await.unwrap().watches == watches).await;
        zk.sync("/").await.unwrap();
        recording.opcodes().into_iter().filter(|sent| *sent == opcode::REMOVE_WATCHES).count()
    };
    drop(first);
    assert_eq!(removals(2).await, 0);
    drop(second);
    assert_eq!(removals(1).await, 1);
    zk.set("/", "").await.unwrap();
    assert_eq!(zk.counters().await.unwrap().events, 0);
    zk.create("/c", "").await.unwrap();
    assert_eq!(seen(&mut children), ["ChildrenChanged /"]);
}

#[tokio::test]
async fn a_watch_set_while_the_last_is_dropped_fires() {
    let zk = sandbox().await;
    let mut watch = zk.watch("/").await.unwrap();
    for round in 0..200 {
        let early = (round % 2 == 0).then(|| zk.watch("/"));
        drop(watch);
        let coming = early.unwrap_or_else(|| zk.watch("/"));
        watch = coming.await.unwrap();
        zk.set("/", "").await.unwrap();
        assert_eq!(seen(&mut watch), ["DataChanged /"]);
    }
}

#[tokio::test]
async fn a_persistent_watch_misses_nothing_when_a_recursive_one_beside_it_goes() {
    let zk = sandbox().await;
    let (recursive, mut persistent) = (zk.watch_recursive("/").await.unwrap(), zk.watch("/").await.unwrap());
    zk.create("/a", "").await.unwrap();
    drop(recursive);
    until(async || zk.counters().await.unwrap().watches == 1).await;
    zk.create("/b", "").await.unwrap();
    assert_eq!(seen(&mut persistent), ["ChildrenChanged /"; 2]);

    let before = zk.counters().await.unwrap().events;
    zk.set("/a", "").await.unwrap();
    assert_eq!(zk.counters().await.unwrap().events, before, "the server still has the recursive watch");
}

#[tokio::test]
async fn remove_watches_ends_one_kind_or_all() {
    let zk = sandbox().await;
    fails(zk.send(RemoveWatches::new("/")).await, ErrorKind::NoWatcher);
    let (mut persistent, mut recursive) =
        (zk.watch("/").await.unwrap(), zk.watch_recursive("/").await.unwrap());
    let (_, mut data) = zk.send(GetData::new("/").watch()).await.unwrap();
    zk.send(RemoveWatches::new("/").kind(WatchKind::Recursive)).await.unwrap();
    assert_eq!((seen(&mut recursive), seen(&mut persistent)), (vec!["Ended(Removed)".into()], vec![]));
    assert!(zk.send(CheckWatches::new("/")).await.unwrap());
    zk.send(RemoveWatches::new("/")).await.unwrap();
    assert_eq!([seen(&mut persistent), seen(&mut data)], [["Ended(Removed)"]; 2]);
    assert!(!zk.send(CheckWatches::new("/")).await.unwrap());
}

#[tokio::test]
async fn a_watch_set_right_behind_a_removal_hears_its_event() {
    let zk = sandbox().await;
    let _persistent = zk.watch("/").await.unwrap();
    let (removed, read) = (zk.send(RemoveWatches::new("/")), zk.send(GetData::new("/").watch()));
    removed.await.unwrap();
    let (_, mut data) = read.await.unwrap();
    zk.set("/", "").await.unwrap();
    assert!(matches!(data.next_ready(), Some(WatchEvent::Node(_))));
}

#[tokio::test]
async fn a_child_watch_renewed_behind_a_removal_leaves_the_server() {
    let Rig { zk, other, proxy } = &Rig::with(|_| {}).await;
    let _watches = (zk.watch("/").await.unwrap(), zk.watch_recursive("/").await.unwrap());
    zk.sync("/").await.unwrap();
    proxy.stall(Direction::ToClient);
    other.create("/child", "").await.unwrap();
    let removed = zk.send(RemoveWatches::new("/"));
    until(async || zk.counters().await.unwrap().calls_in_flight == 1).await;
    proxy.split(1);
    proxy.resume_both();
    removed.await.unwrap();
    until(async || !zk.send(CheckWatches::new("/")).await.unwrap()).await;
}

#[tokio::test]
async fn a_watch_that_nobody_received_leaves_the_server() {
    let Rig { zk, other, .. } = &Rig::with(|config| config.limits.reply_size = 1024).await;
    other.create("/large", [0; 2000]).await.unwrap();
    let too_large = ErrorKind::ReplyTooLarge { size: 2088, limit: 1024 };
    fails(zk.send(GetData::new("/large").watch()).await, too_large);
    server_forgets(zk, "/large").await;

    drop(zk.watch_recursive("/abandoned"));
    server_forgets(zk, "/abandoned").await;
    zk.addr().do_send(Exists::new("/unanswered").watch());
    server_forgets(zk, "/unanswered").await;
    assert_eq!(zk.counters().await.unwrap().watches, 0);
}

#[tokio::test]
async fn the_server_keeps_quiet_about_unreadable_nodes() {
    let zk = sandbox().await;
    let mut watch = zk.watch_recursive("/").await.unwrap();
    zk.send(Create::new("/secret", "").acl([Acl::world(Perms::WRITE)])).await.unwrap();
    zk.set("/secret", "").await.unwrap();
    assert_eq!(seen(&mut watch), NOTHING);
}

async fn create_unreadable(zk: &Client) {
    zk.send(Create::new("/secret-", "").sequential().acl([Acl::world(Perms::WRITE)])).await.unwrap();
}

#[tokio::test]
async fn a_recursive_watch_hides_no_unreadable_child_from_a_persistent_one() {
    for recursive_first in [false, true] {
        let rig = Rig::new().await;
        let zk = &rig.zk;
        let early = recursive_first.then(|| zk.watch_recursive("/"));
        let mut persistent = zk.watch("/").await.unwrap();
        let _recursive = early.unwrap_or_else(|| zk.watch_recursive("/")).await.unwrap();
        for _link in 0..2 {
            create_unreadable(zk).await;
            zk.send(Create::new("/open-", "").sequential()).await.unwrap();
            create_unreadable(zk).await;
            assert_eq!(seen(&mut persistent), ["ChildrenChanged /"; 3]);
            rig.outage(async |_| {}).await;
            assert_eq!(seen(&mut persistent), ["Gap(Reconnected)"]);
        }
    }
}

#[tokio::test]
async fn a_recursive_watch_hides_no_unreadable_child_from_a_one_shot_one() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    let children = async || zk.send(GetChildren::new("/").watch()).await.unwrap().1;
    let (mut watch, _recursive) = (children().await, zk.watch_recursive("/").await.unwrap());
    create_unreadable(zk).await;
    assert_eq!(seen(&mut watch), ["ChildrenChanged /"]);

    let mut watch = children().await;
    rig.outage(async |_| {}).await;
    assert_eq!(seen(&mut watch), NOTHING);
    create_unreadable(zk).await;
    assert_eq!(seen(&mut watch), ["ChildrenChanged /"]);

    // The child comes while the server's watch is silenced.
    let mut watch = children().await;
    rig.proxy.once(|frame| frame.opcode == Some(opcode::GET_CHILDREN), Verdict::Hold);
    let recording = rig.proxy.record();
    let _second = zk.watch_recursive("/").await.unwrap();
    until(async || recording.opcodes().contains(&opcode::EXISTS)).await;
    create_unreadable(&rig.other).await;
    rig.proxy.release();
    zk.sync("/").await.unwrap();
    assert_eq!(seen(&mut watch), ["ChildrenChanged /"]);
}

#[tokio::test]
async fn an_event_is_there_before_any_reply_that_shows_its_change() {
    const CHANGES: i32 = 1000;
    let zk = sandbox().await;
    let writer = neighbour(&zk).await;
    create_all(&zk, &["/n"]).await;
    let mut watch = zk.watch("/n").await.unwrap();
    let writes = try_join_all((0..CHANGES).map(|_| writer.set("/n", "")).collect::<Vec<_>>());
    let (mut events, mut version) = (0, 0);
    while version < CHANGES {
        // Several at once, so that merged replies are held back too.
        for read in [(); 4].map(|()| zk.get("/n")) {
            version = read.await.unwrap().1.version;
            events += seen(&mut watch).len();
            assert!(events >= version as usize, "version {version} after {events} events");
        }
    }
    writes.await.unwrap();
    assert_eq!(events, CHANGES as usize);
}
