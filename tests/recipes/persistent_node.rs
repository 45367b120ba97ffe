use std::time::Duration;

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms, SessionState,
    messages::{Create, Delete, Multi, SetAcl},
    path,
    recipes::{Changes, NodeState, PersistentNode},
    watch::{EventKind, WatchEvent},
};
use actix_zookeeper_testkit::{Direction, Frame, Server, Verdict, opcode};
use futures_util::StreamExt;

use crate::{
    common::{PATIENCE, expire, neighbour, next, rig::Rig, sandbox, soon, until},
    support::{block_tasks, is_quorum_sync, line, until_children, until_item, until_watches},
};

async fn start(zk: &Client, path: &str, data: &str) -> PersistentNode {
    PersistentNode::builder(zk, path, data).start(PATIENCE).await.unwrap()
}

/// Waits for an incarnation that is younger than `czxid`.
async fn recreated(changes: &mut Changes<NodeState>, czxid: i64) -> i64 {
    loop {
        match next(changes).await {
            NodeState::Present { czxid: new, .. } if new > czxid => return new,
            _ => {}
        }
    }
}

#[tokio::test]
async fn it_returns_with_its_latest_data_after_deletion_and_expiry() {
    let zk = sandbox().await;
    let other = neighbour(&zk).await;
    let node = start(&zk, "/a/b", "one").await;
    let mut changes = node.changes();
    let first = recreated(&mut changes, 0).await;
    node.set_data("two").await.unwrap();
    assert_eq!(other.get("/a/b").await.unwrap().0, "two");

    other.delete("/a/b").await.unwrap();
    let second = recreated(&mut changes, first).await;
    expire(&zk, Server::shared()).await;
    let third = recreated(&mut changes, second).await;
    let (data, stat) = other.get("/a/b").await.unwrap();
    assert_eq!(
        (&data[..], stat.czxid, Some(stat.ephemeral_owner)),
        (&b"two"[..], third, zk.status().session_id)
    );

    node.close().await.unwrap();
    assert_eq!(other.exists("/a/b").await.unwrap(), None);
    assert_eq!(soon(changes.collect::<Vec<_>>()).await, [NodeState::Closed]);
}

#[tokio::test]
async fn an_outage_is_announced_and_data_set_in_it_arrives() {
    let rig = Rig::new().await;
    let node = start(&rig.zk, "/node", "one").await;
    let before = node.state();
    rig.unplug();
    until_item(&mut node.changes(), |state| *state == NodeState::Pending).await;
    let (written, ()) = tokio::join!(node.set_data("two"), async { rig.proxy.accept().unwrap() });
    written.unwrap();
    assert_eq!(rig.other.get("/node").await.unwrap().0, "two");
    assert_eq!(node.state(), before);
}

#[tokio::test]
async fn an_outage_in_the_middle_of_a_read_is_announced() {
    let rig = Rig::new().await;
    let node = start(&rig.zk, "/node", "one").await;
    until_watches(&rig.zk, 1).await;
    rig.proxy.refuse();
    rig.proxy.once(|frame| frame.opcode == Some(opcode::EXISTS), Verdict::CutBefore);
    rig.other.set("/node", "two").await.unwrap();
    until_item(&mut node.changes(), |state| *state == NodeState::Pending).await;
    assert_eq!(rig.zk.status().generation, 0);
}

#[tokio::test]
async fn a_sequential_node_keeps_its_first_name() {
    let zk = sandbox().await;
    let node = PersistentNode::builder(&zk, "/dir/n-", "").sequential().start(PATIENCE).await.unwrap();
    assert!(node.path().starts_with("/dir/_c_") && node.path().ends_with("-n-0000000000"), "{}", node.path());
    let first = recreated(&mut node.changes(), 0).await;
    expire(&zk, Server::shared()).await;
    recreated(&mut node.changes(), first).await;
    assert_eq!(line(&zk, "/dir").await, [path::name(node.path())]);
    drop(node);
    until_children(&zk, "/dir", 0).await;
}

#[tokio::test]
async fn another_owners_node_is_neither_changed_nor_deleted() {
    let zk = sandbox().await;
    let first = start(&zk, "/node", "first").await;
    let owner = zk.status().session_id.unwrap();
    for rival in [zk.clone(), neighbour(&zk).await] {
        let occupied = Err(ErrorKind::Occupied { owner });
        let attempt = || PersistentNode::builder(&rival, "/node", "second").start(Duration::from_millis(50));
        until(async || attempt().await.map(drop).map_err(|error| error.kind()) == occupied).await;
    }
    assert_eq!(zk.get("/node").await.unwrap().0, "first");
    drop(first);
    let _second = start(&zk, "/node", "second").await;
    assert_eq!(zk.get("/node").await.unwrap().0, "second");
}

#[tokio::test]
async fn a_lost_reply_does_not_pass_off_an_older_node_of_the_session_as_ours() {
    let rig = Rig::new().await;
    rig.zk.send(Create::new("/node", "first").ephemeral()).await.unwrap();
    let reply = rig.proxy.once(|frame| frame.reply_to == Some(opcode::CREATE2), Verdict::CutBefore);
    let occupied = Err(ErrorKind::Occupied { owner: rig.zk.status().session_id.unwrap() });
    until(async || {
        let attempt = PersistentNode::builder(&rig.zk, "/node", "second").start(Duration::from_millis(200));
        let result = attempt.await.map(drop).map_err(|error| error.kind());
        assert!(result.is_err(), "it took the node over");
        reply.has_sprung() && result == occupied
    })
    .await;
    assert_eq!(rig.other.get("/node").await.unwrap().0, "first");
}

#[tokio::test]
async fn closing_spares_a_successor_that_it_has_not_heard_of() {
    let rig = Rig::new().await;
    let old = start(&rig.zk, "/node", "old").await;
    until_watches(&rig.zk, 1).await;
    rig.proxy.stall(Direction::ToClient);
    rig.other.send(Multi::new().and(Delete::new("/node")).and(Create::new("/node", "new"))).await.unwrap();
    let sent = rig.proxy.record();
    let (closed, ()) = tokio::join!(old.close(), async {
        until(async || sent.opcodes().iter().any(|&code| code != opcode::PING)).await;
        rig.proxy.resume(Direction::ToClient);
    });
    closed.unwrap();
    assert_eq!(rig.other.get("/node").await.unwrap().0, "new");
}

#[tokio::test]
async fn a_deletion_before_the_first_watch_is_noticed() {
    let rig = Rig::new().await;
    rig.zk.sync("/").await.unwrap();
    let reply = rig.proxy.once(|frame| frame.reply_to == Some(opcode::CREATE2), Verdict::Hold);
    let starting = tokio::spawn(PersistentNode::builder(&rig.zk, "/node", "").start(PATIENCE));
    until(async || reply.has_sprung()).await;
    let first = rig.other.exists("/node").await.unwrap().unwrap().czxid;
    rig.other.delete("/node").await.unwrap();
    until(async || {
        rig.proxy.release();
        starting.is_finished()
    })
    .await;
    let node = starting.await.unwrap().unwrap();
    recreated(&mut node.changes(), first).await;
}

#[tokio::test]
async fn replace_takes_the_path_once_and_the_old_owner_waits() {
    let zk = sandbox().await;
    let old = PersistentNode::builder(&zk, "/node", "old").replace().start(PATIENCE).await.unwrap();
    let successor = neighbour(&zk).await;
    let new = PersistentNode::builder(&successor, "/node", "new").replace().start(PATIENCE).await.unwrap();
    let occupied = NodeState::Occupied { owner: successor.status().session_id.unwrap() };
    until_item(&mut old.changes(), |state| *state == occupied).await;
    old.close().await.unwrap();
    assert_eq!(zk.get(new.path()).await.unwrap().0, "new");
}

#[tokio::test]
async fn refused_data_costs_nothing_and_a_refused_create_is_tried_again() {
    let zk = sandbox().await;
    // Not a container, which the server could remove together with its ACL.
    zk.create("/dir", "").await.unwrap();
    let node = start(&zk, "/dir/node", "small").await;
    let error = node.set_data(vec![0; 2 << 20]).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::RequestTooLarge { .. }), "{error}");
    assert_eq!(zk.get("/dir/node").await.unwrap().0, "small");

    let no_create = Acl::world(Perms::READ | Perms::DELETE | Perms::ADMIN);
    zk.send(SetAcl::new("/dir", [no_create])).await.unwrap();
    zk.delete("/dir/node").await.unwrap();
    let refused = until_item(&mut node.changes(), |state| matches!(state, NodeState::Refused(_))).await;
    let error = node.set_data("dropped").await.unwrap_err();
    assert_eq!((error.kind(), refused), (ErrorKind::NoAuth, NodeState::Refused(error)));
    let newcomer = PersistentNode::builder(&zk, "/dir/other", "").start(PATIENCE).await;
    assert_eq!(newcomer.unwrap_err().kind(), ErrorKind::NoAuth);

    zk.send(SetAcl::new("/dir", [Acl::open()])).await.unwrap();
    recreated(&mut node.changes(), 0).await;
    assert_eq!(zk.get("/dir/node").await.unwrap().0, "small");
}

async fn replace(zk: &Client, data: &str) -> PersistentNode {
    PersistentNode::builder(zk, "/node", data).replace().start(PATIENCE).await.unwrap()
}

#[tokio::test]
async fn a_distant_successor_takes_over_in_one_transaction() {
    let rig = Rig::new().await;
    rig.proxy.delay(Duration::from_millis(5));
    for updates in [0, 1] {
        let old = start(&rig.other, "/node", "old").await;
        for _ in 0..updates {
            old.set_data("old").await.unwrap();
        }
        until_watches(&rig.other, 1).await;
        let before = rig.other.exists("/").await.unwrap().unwrap().cversion;
        let new = replace(&rig.zk, "new").await;
        let owner = rig.zk.status().session_id.unwrap();
        until_item(&mut old.changes(), |state| *state == NodeState::Occupied { owner }).await;
        assert_eq!(rig.other.exists("/").await.unwrap().unwrap().cversion, before + 2);
        assert!(matches!(new.state(), NodeState::Present { .. }));

        assert_eq!(old.set_data("kept").await.unwrap_err().kind(), ErrorKind::Occupied { owner });
        assert_eq!(rig.other.get("/node").await.unwrap().0, "new");
        new.close().await.unwrap();
        recreated(&mut old.changes(), 0).await;
        assert_eq!(rig.other.get("/node").await.unwrap().0, "kept");
        old.close().await.unwrap();
    }
}

#[tokio::test]
async fn an_owner_who_keeps_writing_cannot_hold_a_takeover_up() {
    let rig = Rig::new().await;
    rig.proxy.delay(Duration::from_millis(5));
    let old = start(&rig.other, "/node", "old").await;
    let write = async { while old.set_data("old").await.is_ok() {} };
    let ((), _new) = soon(async { tokio::join!(write, replace(&rig.zk, "new")) }).await;
    assert_eq!(rig.other.get("/node").await.unwrap().0, "new");
}

#[tokio::test]
async fn a_write_that_is_under_way_misses_the_successor() {
    for (code, updates) in
        [(opcode::SET_DATA, 0), (opcode::SET_DATA, 1), (opcode::DELETE, 0), (opcode::DELETE, 1)]
    {
        let rig = Rig::new().await;
        let old = start(&rig.zk, "/node", "old").await;
        for _ in 0..updates {
            old.set_data("old").await.unwrap();
        }
        let trap = rig.proxy.once(move |frame| frame.opcode == Some(code), Verdict::Hold);
        let writing = tokio::spawn(async move {
            if code == opcode::DELETE { old.close().await } else { old.set_data("late").await }
        });
        until(async || trap.has_sprung()).await;
        let new = replace(&rig.other, "new").await;
        let before = rig.other.get("/node").await.unwrap();
        until(async || {
            rig.proxy.release();
            writing.is_finished()
        })
        .await;
        assert_eq!(rig.other.get(new.path()).await.unwrap(), before);
        assert_eq!(writing.await.unwrap().is_ok(), code == opcode::DELETE);
    }
}

#[tokio::test]
async fn a_freed_path_is_left_alone_for_a_takeover_in_two_steps() {
    let zk = sandbox().await;
    let (_node, other) = (start(&zk, "/node", "").await, neighbour(&zk).await);
    let mut watch = other.watch("/node").await.unwrap();
    let deleted = tokio::time::Instant::now();
    other.delete("/node").await.unwrap();
    until_item(
        &mut watch,
        |event| matches!(event, WatchEvent::Node(node) if node.kind == EventKind::Created),
    )
    .await;
    assert!(deleted.elapsed() >= Duration::from_millis(500));
}

#[tokio::test]
async fn a_takeover_survives_a_lost_request_a_lost_reply_and_an_acl_without_writes() {
    let request: fn(&Frame) -> bool = |frame| frame.opcode == Some(opcode::MULTI);
    for lost in [request, |frame| frame.reply_to == Some(opcode::MULTI)] {
        for perms in [Perms::all(), Perms::READ] {
            let rig = Rig::new().await;
            rig.other.send(Create::new("/node", "old").ephemeral()).await.unwrap();
            let (trap, sent) = (rig.proxy.once(lost, Verdict::CutBefore), rig.proxy.record());
            let new = replace(&rig.zk.with_default_acl([Acl::world(perms)]), "new").await;
            assert!(trap.has_sprung() && matches!(new.state(), NodeState::Present { .. }));
            assert!(sent.frames().iter().any(is_quorum_sync), "a deposed leader could hide the node");
            assert_eq!(rig.other.get("/node").await.unwrap().0, "new");
            new.close().await.unwrap();
            assert_eq!(rig.other.exists("/node").await.unwrap(), None);
        }
    }
}

#[tokio::test]
async fn a_lost_reply_does_not_make_two_owners_of_one_node() {
    let rig = Rig::new().await;
    let first = start(&rig.zk, "/node", "same").await;
    let before = rig.other.exists("/node").await.unwrap();
    let reply = rig.proxy.once(|frame| frame.reply_to == Some(opcode::CREATE2), Verdict::CutBefore);
    until(async || {
        let attempt = PersistentNode::builder(&rig.zk, "/node", "same").start(Duration::from_millis(200));
        matches!(attempt.await.unwrap_err().kind(), ErrorKind::Occupied { .. }) && reply.has_sprung()
    })
    .await;
    assert_eq!(rig.other.exists(first.path()).await.unwrap(), before);
}

#[tokio::test]
async fn the_first_request_of_a_client_can_be_the_create() {
    let rig = Rig::new().await;
    let sent = rig.proxy.record();
    let _node = start(&rig.zk, "/node", "").await;
    let names_node = |frame: &&Frame| frame.opcode.is_some() && frame.contains("/node");
    assert_eq!(sent.frames().iter().find(names_node).unwrap().opcode, Some(opcode::CREATE2));
}

#[tokio::test]
async fn a_node_that_may_not_be_read_is_deleted_on_close() {
    let zk = sandbox().await.with_default_acl([Acl::world(Perms::WRITE)]);
    start(&zk, "/node", "").await.close().await.unwrap();
    assert!(zk.children("/").await.unwrap().is_empty());
}

#[tokio::test]
async fn it_is_not_present_once_the_client_knows_of_an_outage() {
    let rig = Rig::new().await;
    let node = start(&rig.zk, "/node", "").await;
    let _blocked = block_tasks(&rig.zk).await;
    rig.unplug();
    until(async || rig.zk.status().state != SessionState::Connected).await;
    assert_eq!(node.state(), NodeState::Pending);
}
