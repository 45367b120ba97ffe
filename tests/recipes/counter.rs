use actix_zookeeper::{
    ErrorKind, Outcome,
    recipes::{AtomicLong, Observed, SharedCount},
};
use actix_zookeeper_testkit::{Server, Verdict, opcode};
use futures_util::future::join_all;

use crate::{
    common::{expire, neighbour, next, rig::Rig, sandbox},
    support::until_item,
};

#[tokio::test]
async fn no_concurrent_add_is_lost() {
    let zk = sandbox().await;
    let adder = async |_| {
        let counter = AtomicLong::new(&neighbour(&zk).await, "/a/count");
        join_all((0..10).map(|_| counter.add(1))).await
    };
    let mut sums: Vec<_> =
        join_all((0..4).map(adder)).await.into_iter().flatten().map(Result::unwrap).collect();
    sums.sort_by_key(|sum| sum.token);
    assert_eq!(sums.iter().map(|sum| sum.value).collect::<Vec<_>>(), (1..=40).collect::<Vec<_>>());
    assert_eq!(zk.get("/a/count").await.unwrap().0[..], 40_i64.to_be_bytes());
}

#[tokio::test]
async fn conditions_hold_and_sums_wrap() {
    let zk = sandbox().await;
    let count = SharedCount::new(&zk, "/count");
    assert_eq!(count.get().await.map(|counted| (counted.value, counted.token)), Ok((0, 0)));
    assert_eq!((count.initialize(5).await, count.initialize(6).await), (Ok(true), Ok(false)));
    assert_eq!((count.compare_and_set(6, 7).await, count.compare_and_set(5, 7).await), (Ok(false), Ok(true)));
    assert_eq!(count.get().await.unwrap().value, 7);
    count.set(i32::MAX).await.unwrap();
    assert_eq!(count.add(1).await.unwrap().value, i32::MIN);
}

#[tokio::test]
async fn other_data_is_neither_misread_nor_overwritten() {
    let zk = sandbox().await;
    AtomicLong::new(&zk, "/count").set(7).await.unwrap();
    let count = SharedCount::new(&zk, "/count");
    let refusal = count.get().await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::InvalidData);
    assert!(refusal.to_string().contains("holds 8 bytes, and this counter takes 4"), "{refusal}");
    assert_eq!(count.set(1).await, Err(refusal.clone()));
    let mut changes = count.changes();
    assert_eq!(next(&mut changes).await, Observed::Failed(refusal));
    zk.set("/count", 3_i32.to_be_bytes()).await.unwrap();
    assert!(matches!(next(&mut changes).await, Observed::Current(counted) if counted.value == 3));
}

#[tokio::test]
async fn an_add_whose_reply_is_lost_is_applied_once_and_says_so() {
    let rig = Rig::new().await;
    let counter = AtomicLong::new(&rig.zk, "/count");
    rig.proxy.once(|frame| frame.reply_to == Some(opcode::GET_DATA), Verdict::CutBefore);
    assert_eq!(counter.add(1).await.unwrap().value, 1);
    rig.proxy.once(|frame| frame.reply_to == Some(opcode::SET_DATA), Verdict::CutBefore);
    let Err(error) = counter.add(1).await else { panic!() };
    assert_eq!((error.outcome(), counter.get().await.unwrap().value), (Outcome::Unknown, 2));
}

#[tokio::test]
async fn version_minus_one_is_not_taken_for_any() {
    let rig = Rig::new().await;
    let counter = AtomicLong::new(&rig.zk, "/count");
    counter.set(1).await.unwrap();
    // The first read is made to show version -1 and the value 9, which are both out of date.
    let mut is_first = true;
    rig.proxy.intercept(move |frame| {
        if frame.reply_to != Some(opcode::GET_DATA) || !std::mem::take(&mut is_first) {
            return Verdict::Pass;
        }
        let mut bytes = frame.bytes.clone();
        let stat = bytes.len() - 68;
        bytes[stat - 1] = 9;
        bytes[stat + 32..stat + 36].fill(0xff);
        Verdict::Replace(bytes)
    });
    let recording = rig.proxy.record();
    assert_eq!(counter.add(1).await.unwrap().value, 2);
    assert!(recording.opcodes().contains(&opcode::MULTI));
}

#[tokio::test]
async fn the_stream_follows_it_through_outage_expiry_and_deletion() {
    let rig = Rig::new().await;
    let (theirs, mut changes) =
        (SharedCount::new(&rig.other, "/count"), SharedCount::new(&rig.zk, "/count").changes());
    assert!(matches!(next(&mut changes).await, Observed::Current(counted) if counted.value == 0));
    let written = theirs.set(1).await.unwrap();
    assert_eq!(next(&mut changes).await, Observed::Current(written));

    rig.unplug();
    assert_eq!(next(&mut changes).await, Observed::Disconnected);
    expire(&rig.zk, Server::shared()).await;
    let written = theirs.set(2).await.unwrap();
    rig.proxy.accept().unwrap();
    until_item(&mut changes, |seen| *seen == Observed::Current(written)).await;

    rig.other.delete("/count").await.unwrap();
    assert!(matches!(next(&mut changes).await, Observed::Current(counted) if counted.token == 0));
}
