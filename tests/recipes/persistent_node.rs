use std::time::Duration;

use actix_zookeeper::{
    Acl, Client, ErrorKind, Perms,
    messages::{Create, Delete, Multi, SetAcl},
    path,
    recipes::{Changes, NodeState, PersistentNode},
};
use actix_zookeeper_testkit::{Direction, Server, Verdict, opcode};
use futures_util::StreamExt;

use crate::{
    common::{PATIENCE, expire, neighbour, next, rig::Rig, sandbox, soon, until},
    support::{line, until_children, until_item, until_watches},
};

async fn start(zk: &Client, path: &str, data: &str) -> PersistentNode {
    PersistentNode::builder(zk, path, data).start(PATIENCE).await.unwrap()
}

/// Waits for an incarnation that is younger than `czxid`.
async fn reborn(changes: &mut Changes<NodeState>, czxid: i64) -> i64 {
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
    let first = reborn(&mut changes, 0).await;
    node.set_data("two").await.unwrap();
    assert_eq!(other.get("/a/b").await.unwrap().0, "two");

    other.delete("/a/b").await.unwrap();
    let second = reborn(&mut changes, first).await;
    expire(&zk, Server::shared()).await;
    let third = reborn(&mut changes, second).await;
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
    let first = reborn(&mut node.changes(), 0).await;
    expire(&zk, Server::shared()).await;
    reborn(&mut node.changes(), first).await;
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
    reborn(&mut node.changes(), first).await;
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
async fn refused_data_costs_nothing_and_a_refused_create_is_final() {
    let zk = sandbox().await;
    // Not a container, which the server could remove together with its ACL.
    zk.create("/dir", "").await.unwrap();
    let node = start(&zk, "/dir/node", "small").await;
    let error = node.set_data(vec![0; 2 << 20]).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::RequestTooLarge { .. }), "{error}");
    assert_eq!(zk.get("/dir/node").await.unwrap().0, "small");

    let no_create = Acl::world(Perms::READ | Perms::DELETE);
    zk.send(SetAcl::new("/dir", [no_create])).await.unwrap();
    zk.delete("/dir/node").await.unwrap();
    let Some(NodeState::Failed(error)) = soon(node.changes().collect::<Vec<_>>()).await.pop() else {
        panic!()
    };
    assert_eq!(error.kind(), ErrorKind::NoAuth);
    assert_eq!(node.set_data("x").await, Err(error));
}
