//! Every call ends by its deadline, and a late reply harms nobody.

use std::time::Duration;

use actix_zookeeper::{
    Client, ErrorKind, Outcome, SessionState,
    messages::{GetData, Operation, SetData},
};
use actix_zookeeper_testkit::{Direction, Port, opcode};

use crate::{
    common::{config, soon, until},
    support::{Proxied, disconnect, failure, proxied},
};

const SHORT: Duration = Duration::from_millis(50);

#[tokio::test]
async fn a_late_reply_is_discarded_and_later_calls_get_their_own() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    zk.create("/a", "a").await.unwrap();
    zk.create("/b", "b").await.unwrap();
    proxy.stall(Direction::ToClient);
    let hasty = zk.with_timeout(SHORT);
    let (write, read) = (hasty.set("/a", "late"), hasty.get("/a"));
    drop(zk.set("/b", "unawaited"));
    assert_eq!(failure(soon(write).await), (ErrorKind::RequestTimeout, Outcome::Unknown));
    assert_eq!(failure(soon(read).await).0, ErrorKind::RequestTimeout);
    let (b, a) = (zk.get("/b"), zk.get("/a"));
    // The two that have timed out keep their slots.
    until(async || zk.counters().await.unwrap().calls_in_flight == 5).await;

    proxy.resume(Direction::ToClient);
    assert_eq!((a.await.unwrap().0, b.await.unwrap().0), ("late".into(), "unawaited".into()));
    let counters = zk.counters().await.unwrap();
    assert_eq!((counters.calls_in_flight, counters.reconnects), (0, 0));
}

#[tokio::test]
async fn a_call_that_times_out_while_disconnected_says_why_and_is_never_sent() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    disconnect(&zk, &proxy).await;
    let (patient, sent) = (zk.get("/"), proxy.record());
    let error = soon(zk.send(SetData::new("/", "never").timeout(SHORT))).await.unwrap_err();
    assert_eq!((error.kind(), error.outcome()), (ErrorKind::RequestTimeout, Outcome::NotSent));
    assert!(error.detail().unwrap().contains(&proxy.connect_string()), "{error}");
    assert!(error.is_transient());
    proxy.accept().unwrap();
    patient.await.unwrap();
    zk.sync("/").await.unwrap();
    assert!(!sent.opcodes().contains(&opcode::SET_DATA));
}

#[tokio::test]
async fn the_calls_own_deadline_beats_the_handles_which_beats_the_setting() {
    let dead = Port::reserve().unwrap();
    let mut settings = config(&dead.address().to_string());
    settings.request_timeout = SHORT;
    let zk = Client::builder(settings).start().await.unwrap();
    let patient = zk.with_timeout(Duration::MAX);
    let _waiting = (patient.get("/"), zk.send(GetData::new("/").timeout(Duration::MAX)));
    for hasty in [zk.get("/"), patient.send(GetData::new("/").timeout(SHORT))] {
        assert_eq!(failure(soon(hasty).await), (ErrorKind::RequestTimeout, Outcome::NotSent));
    }
    let plain = soon(zk.addr().send(GetData::new("/"))).await.unwrap();
    assert_eq!(failure(plain), (ErrorKind::RequestTimeout, Outcome::NotSent));
    assert_eq!(zk.counters().await.unwrap().calls_waiting, 2);
    assert_eq!(zk.status().state, SessionState::Connecting);
}

#[tokio::test]
async fn a_read_that_has_timed_out_is_not_sent_again() {
    let Proxied { zk, proxy, .. } = proxied(|_| {}).await;
    proxy.stall(Direction::ToClient);
    soon(zk.with_timeout(SHORT).get("/")).await.unwrap_err();
    disconnect(&zk, &proxy).await;
    until(async || zk.counters().await.unwrap().calls_in_flight == 0).await;
    assert_eq!(zk.counters().await.unwrap().calls_waiting, 0);
}
