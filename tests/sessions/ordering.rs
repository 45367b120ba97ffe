//! Wire order is call order, a write goes out at most once, and pipelined writes get no holes.

use std::time::Duration;

use actix_zookeeper::{
    ErrorKind, Outcome,
    messages::{Check, Create, Multi, Operation, SetData},
};
use actix_zookeeper_testkit::{Direction, Frame, Verdict, opcode};
use futures_util::future::join_all;

use crate::{
    common::{freeze, sandbox, until},
    support::{Proxied, disconnect, failure, proxied},
};

const CUT_OFF: (ErrorKind, Outcome) = (ErrorKind::ConnectionLoss, Outcome::Unknown);
const HELD_BACK: (ErrorKind, Outcome) = (ErrorKind::EarlierWriteFailed, Outcome::NotSent);

fn answers(opcode: i32) -> impl Fn(&Frame) -> bool {
    move |frame| frame.reply_to == Some(opcode)
}

#[tokio::test]
async fn a_call_takes_its_place_when_it_is_made_not_when_it_is_awaited() {
    let Proxied { zk, proxy: _proxy, .. } = proxied(|config| config.limits.calls_in_flight = 2).await;
    let create = zk.create("/node", "");
    let calls: Vec<_> = (1..=200).map(|count| (count, zk.set("/node", ""), zk.get("/node"))).collect();
    for (count, write, read) in calls.into_iter().rev() {
        assert_eq!((read.await.unwrap().1.version, write.await.unwrap().version), (count, count));
    }
    create.await.unwrap();
}

#[tokio::test]
async fn calls_made_while_disconnected_wait_in_order() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    let session = zk.status().session_id;
    disconnect(&zk, &proxy).await;
    let create = zk.send(Create::new("/node", "first").ephemeral());
    let (before, write, after) = (zk.get("/node"), zk.set("/node", "second"), zk.get("/node"));
    assert_eq!(zk.counters().await.unwrap().calls_waiting, 4);
    proxy.accept().unwrap();
    assert_eq!((after.await.unwrap().0, before.await.unwrap().0), ("second".into(), "first".into()));
    assert_eq!(Some(write.await.unwrap().ephemeral_owner), session);
    create.await.unwrap();
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_has_an_unknown_outcome_and_is_not_sent_again() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    proxy.once(answers(opcode::CREATE), Verdict::CutBefore);
    let error = zk.send(Create::new("/job-", "").sequential()).await.unwrap_err();
    assert_eq!(
        error.to_string(),
        format!(
            r#"create "/job-": the connection was lost: {}: closed the connection (outcome unknown)"#,
            proxy.address()
        )
    );
    proxy.once(answers(opcode::SET_DATA), Verdict::CutBefore);
    assert_eq!(failure(zk.send(SetData::new("/", "").version(0)).await), CUT_OFF);
    proxy.once(answers(opcode::MULTI), Verdict::CutBefore);
    assert_eq!(failure(zk.send(Multi::new().and(SetData::new("/", ""))).await), CUT_OFF);
    let stat = zk.get("/").await.unwrap().1;
    assert_eq!((stat.num_children, stat.version), (1, 2));
}

#[tokio::test]
async fn a_read_that_is_cut_off_is_sent_again_unless_a_later_write_was_sent() {
    let Proxied { zk, proxy, witness } = proxied(|_| {}).await;
    let trap = proxy.once(answers(opcode::GET_DATA), Verdict::CutBefore);
    assert_eq!(zk.get("/").await.unwrap().1.version, 0);
    assert!(trap.has_sprung());

    let trap = proxy.once(answers(opcode::GET_DATA), Verdict::Hold);
    let (before, write, after) = (zk.get("/"), zk.set("/", "new"), zk.get("/"));
    until(async || trap.has_sprung() && witness.get("/").await.unwrap().0 == "new").await;
    proxy.cut();
    assert_eq!((failure(before.await), failure(write.await)), (CUT_OFF, CUT_OFF));
    assert_eq!(after.await.unwrap().0, "new");
}

#[tokio::test]
async fn writes_queued_behind_one_that_is_cut_off_are_held_back() {
    let Proxied { zk, proxy, .. } = proxied(|config| config.limits.calls_in_flight = 1).await;
    proxy.once(|frame| frame.opcode == Some(opcode::SET_DATA), Verdict::CutBefore);
    let frozen = freeze(&zk);
    let (settings, ready, read) = (zk.set("/", "settings"), zk.create("/ready", ""), zk.children("/"));
    drop(frozen);
    assert_eq!((failure(settings.await), failure(ready.await)), (CUT_OFF, HELD_BACK));
    assert!(read.await.unwrap().is_empty());
    zk.create("/ready", "").await.expect("a write made after the failure goes through");
}

#[tokio::test]
async fn writes_still_in_the_mailbox_are_held_back_too() {
    let Proxied { zk, proxy, witness } = proxied(|config| config.limits.calls_in_flight = 1).await;
    let trap = proxy.once(|frame| frame.opcode == Some(opcode::SET_DATA), Verdict::Drop);
    let settings = zk.set("/", "settings");
    until(async || trap.has_sprung()).await;
    let frozen = freeze(&zk);
    let tail: Vec<_> = (0..50_000).map(|_| zk.create("/ready", "")).collect();
    proxy.cut();
    drop(frozen);
    assert_eq!(failure(settings.await), CUT_OFF);
    zk.create("/retry", "").await.unwrap();
    for write in tail {
        assert_eq!(failure(write.await), HELD_BACK);
    }
    assert_eq!(witness.children("/").await.unwrap(), ["retry"]);
}

#[tokio::test]
async fn writes_queued_behind_one_that_times_out_unsent_are_held_back() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    disconnect(&zk, &proxy).await;
    let frozen = freeze(&zk);
    let earlier = zk.create("/earlier", "");
    let settings = zk.send(SetData::new("/", "settings").timeout(Duration::ZERO));
    let tail: Vec<_> = (0..5000).map(|_| zk.create("/ready", "")).collect();
    let read = zk.children("/");
    drop(frozen);
    assert_eq!(failure(settings.await), (ErrorKind::RequestTimeout, Outcome::NotSent));
    assert!(join_all(tail).await.into_iter().all(|write| failure(write) == HELD_BACK));
    proxy.accept().unwrap();
    earlier.await.unwrap();
    assert_eq!(read.await.unwrap(), ["earlier"]);
}

#[tokio::test]
async fn writes_queued_behind_one_that_finds_no_room_are_held_back() {
    let Proxied { zk, proxy: _proxy, .. } = proxied(|config| config.limits.bytes_waiting = 500_000).await;
    let frozen = freeze(&zk);
    let (fits, settings) = (zk.set("/", vec![1; 300_000]), zk.set("/", vec![2; 300_000]));
    let tail: Vec<_> = (0..5000).map(|_| zk.create("/ready", "")).collect();
    drop(frozen);
    fits.await.unwrap();
    assert_eq!(failure(settings.await), (ErrorKind::QueueFull, Outcome::NotSent));
    assert!(join_all(tail).await.into_iter().all(|write| failure(write) == HELD_BACK));
    assert!(zk.children("/").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_write_that_the_server_refuses_holds_back_nothing() {
    let zk = sandbox().await;
    let multi = Multi::new().and(Create::new("/a", "")).and(Check::new("/absent")).and(Create::new("/b", ""));
    let (refused, empty, next) = (zk.send(multi), zk.send(Multi::new()), zk.create("/next", ""));
    let error = refused.await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::NoNode, Outcome::Refused));
    assert_eq!((error.multi_index(), error.path()), (Some(1), Some("/absent")));
    assert!(empty.await.unwrap().is_empty());
    next.await.unwrap();
    assert_eq!(zk.children("/").await.unwrap(), ["next"]);
}

#[tokio::test]
async fn a_write_that_the_handle_refuses_holds_back_those_that_its_task_has_pipelined_behind_it() {
    let zk = sandbox().await;
    for refused in [
        Multi::new().and(SetData::new("/", vec![0; 1 << 20])),
        Multi::new().and(SetData::new("settings", "")),
        Multi::new().and(Create::new("/settings", "").acl([])),
    ] {
        let settings = zk.send(refused);
        // However long the task takes between the two.
        assert!(zk.children("/").await.unwrap().is_empty());
        let ready = zk.session().create("/ready", "");
        tokio::spawn({
            let zk = zk.clone();
            async move { zk.set("/", "").await.expect("another task is not held back") }
        })
        .await
        .unwrap();
        zk.batched().set("/", "").await.expect("a batched write has no order");

        assert_eq!(failure(settings.await).1, Outcome::NotSent);
        zk.set("/", "").await.expect("a write made after the failure goes through");
        assert_eq!(failure(ready.await), HELD_BACK);
    }
    assert!(zk.children("/").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_refused_read_a_refused_batched_write_and_a_dropped_reply_hold_back_nothing() {
    let zk = sandbox().await;
    let _unseen = (zk.get("no-slash"), zk.batched().set("no-slash", ""));
    drop(zk.set("no-slash", ""));
    zk.create("/next", "").await.unwrap();
}

#[tokio::test]
async fn a_quorum_sync_that_is_cut_off_or_overdue_changes_the_fate_of_no_other_call() {
    let Proxied { zk, proxy, .. } = proxied(|config| config.limits.calls_in_flight = 2).await;
    proxy.stall(Direction::ToClient);
    let (read, sync, write) = (zk.get("/"), zk.quorum_sync(), zk.create("/a", ""));
    until(async || zk.counters().await.unwrap().calls_in_flight == 2).await;
    proxy.cut();
    proxy.resume(Direction::ToClient);
    assert_eq!((read.await.unwrap().1.num_children, sync.await), (0, Ok(())));
    write.await.unwrap();

    disconnect(&zk, &proxy).await;
    let frozen = freeze(&zk);
    let (sync, write) = (zk.with_timeout(Duration::ZERO).quorum_sync(), zk.create("/b", ""));
    drop(frozen);
    assert_eq!(failure(sync.await), (ErrorKind::RequestTimeout, Outcome::NotSent));
    proxy.accept().unwrap();
    write.await.unwrap();
}

#[tokio::test]
async fn a_heartbeat_passes_the_queue_and_changes_the_fate_of_no_call_when_it_is_cut_off() {
    let Proxied { zk, proxy, .. } = proxied(|config| config.limits.calls_in_flight = 1).await;
    let recording = proxy.record();
    proxy.stall(Direction::ToClient);
    let (read, write) = (zk.get("/"), zk.create("/a", ""));
    until(async || zk.counters().await.unwrap().calls_in_flight == 1).await;
    let heartbeat = zk.heartbeat();
    until(async || recording.opcodes().contains(&opcode::MULTI)).await;
    assert!(!recording.opcodes().contains(&opcode::CREATE) && heartbeat.deadline().is_none());
    proxy.cut();
    proxy.resume(Direction::ToClient);
    assert_eq!(read.await.unwrap().1.num_children, 0);
    write.await.unwrap();
    until(async || heartbeat.deadline().is_some()).await;
}
