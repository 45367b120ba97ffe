//! Wire order is call order, a write goes out at most once, and pipelined writes get no holes.

use std::time::Duration;

use actix_zookeeper::{
    ErrorKind, Outcome,
    messages::{Check, Create, Multi, Operation, SetData},
};
use actix_zookeeper_testkit::{Frame, Verdict, opcode};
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

    proxy.once(answers(opcode::GET_DATA), Verdict::Hold);
    let (before, write, after) = (zk.get("/"), zk.set("/", "new"), zk.get("/"));
    until(async || witness.get("/").await.unwrap().0 == "new").await;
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
