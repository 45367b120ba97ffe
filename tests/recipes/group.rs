use std::time::Duration;

use actix_zookeeper::{
    ErrorKind,
    recipes::{Changes, Group, Members, NodeState, Observed},
};
use actix_zookeeper_testkit::Server;

use crate::{
    common::{PATIENCE, expire, neighbour, next, rig::Rig, sandbox, until},
    support::until_item,
};

pub fn members(list: &[(&'static str, &'static str)]) -> Members {
    list.iter().map(|&(id, payload)| (id.into(), payload.into())).collect()
}

pub async fn until_members(changes: &mut Changes<Observed<Members>>, list: &[(&'static str, &'static str)]) {
    until_item(changes, |seen| *seen == Observed::Current(members(list))).await;
}

#[tokio::test]
async fn members_come_change_return_after_expiry_and_go() {
    let rig = Rig::new().await;
    let (ours, theirs) =
        (Group::open(&rig.zk, "/group").await.unwrap(), Group::open(&rig.other, "/group").await.unwrap());
    let (mut our_view, mut their_view) = (ours.changes(), theirs.changes());
    assert_eq!(next(&mut their_view).await, Observed::Current(Members::new()));

    let _b = theirs.join("b", "2", PATIENCE).await.unwrap();
    let a = ours.join("a", "0", PATIENCE).await.unwrap();
    assert_eq!(ours.members(), members(&[("a", "0"), ("b", "2")]));
    a.set_data("1").await.unwrap();
    until_members(&mut their_view, &[("a", "1"), ("b", "2")]).await;

    rig.unplug();
    until_item(&mut our_view, |seen| *seen == Observed::Disconnected).await;
    expire(&rig.zk, Server::shared()).await;
    until_members(&mut their_view, &[("b", "2")]).await;
    rig.proxy.accept().unwrap();
    until_members(&mut our_view, &[("a", "1"), ("b", "2")]).await;
    until_members(&mut their_view, &[("a", "1"), ("b", "2")]).await;

    a.close().await.unwrap();
    until_members(&mut their_view, &[("b", "2")]).await;
}

#[tokio::test]
async fn an_id_that_is_taken_or_is_no_name_is_refused() {
    let group = Group::open(&sandbox().await, "/group").await.unwrap();
    let _first = group.join("a", "first", PATIENCE).await.unwrap();
    let again = || group.join("a", "second", Duration::from_millis(50));
    until(async || matches!(again().await, Err(error) if matches!(error.kind(), ErrorKind::Occupied { .. })))
        .await;
    for id in ["", "a/b", "..", "a\0"] {
        assert!(
            matches!(group.join(id, "", PATIENCE).await, Err(error) if matches!(error.kind(), ErrorKind::BadArguments | ErrorKind::InvalidPath(_))),
            "{id:?}"
        );
    }
    assert_eq!(group.members(), members(&[("a", "first")]));
}

#[tokio::test]
async fn a_member_that_is_cut_off_knows_that_its_list_is_stale() {
    let rig = Rig::new().await;
    let _b = Group::open(&rig.other, "/group").await.unwrap().join("b", "2", PATIENCE).await.unwrap();
    let group = Group::open(&rig.zk, "/group").await.unwrap();
    let _a = group.join("a", "1", PATIENCE).await.unwrap();
    assert!(group.members().is_current());
    let mut changes = group.changes();
    until_members(&mut changes, &[("a", "1"), ("b", "2")]).await;

    rig.unplug();
    until(async || !group.members().is_current()).await;
    assert_eq!(group.members(), members(&[("b", "2")]));
    // The list is stale at once. Its cache must hear of the outage too, or it counts as current on the next link.
    assert_eq!(next(&mut changes).await, Observed::Disconnected);
    rig.proxy.accept().unwrap();
    until(async || group.members().is_current()).await;
    assert_eq!(group.members(), members(&[("a", "1"), ("b", "2")]));
    rig.zk.close().await.unwrap();
    until(async || !group.members().is_current()).await;
    assert_eq!(group.members(), members(&[("b", "2")]));
}

#[tokio::test]
async fn a_restarted_member_replaces_its_namesake_without_waiting_for_its_session() {
    let rig = Rig::new().await;
    let old = Group::open(&rig.zk, "/group").await.unwrap().join("a", "old", PATIENCE).await.unwrap();
    rig.unplug();
    let restarted = neighbour(&rig.other).await;
    let group = Group::open(&restarted, "/group").await.unwrap();
    let _new = group.join_replacing("a", "new", PATIENCE).await.unwrap();
    assert_eq!(group.members(), members(&[("a", "new")]));

    // It was not dead after all. Neither it nor the end of its session disturbs the new member.
    rig.proxy.accept().unwrap();
    let occupied = NodeState::Occupied { owner: restarted.status().session_id.unwrap() };
    until_item(&mut old.changes(), |state| *state == occupied).await;
    let before = restarted.get("/group/a").await.unwrap();
    rig.zk.close().await.unwrap();
    assert_eq!(restarted.get("/group/a").await.unwrap(), before);
}
