//! A server whose auth plug-in throws for one node. It then fails the whole request that names that node.

use actix::System;
use actix_zookeeper::{Client, ErrorKind, config::ArbiterChoice};
use actix_zookeeper_testkit::{Verdict, opcode};
use futures_util::future::try_join_all;

use crate::{
    common::stop_the_clock,
    support::{Rig, create_all, fails},
};

const NODES: [&str; 3] = ["/a", "/throws", "/b"];
const EXCEPTION: i32 = -5;

/// Runs `test` on a client that knows all [`NODES`] to be small, and whose calls wait side by side.
fn with_plug_in(test: impl AsyncFnOnce(&Client)) {
    System::new().block_on(async {
        let Rig { zk, proxy, .. } = Rig::with(|config| config.arbiter = ArbiterChoice::Caller).await;
        let _stopped = stop_the_clock();
        create_all(&zk, &NODES).await;
        try_join_all(NODES.map(|path| zk.get(path))).await.unwrap();
        let mut failing = Vec::new();
        proxy.intercept(move |frame| {
            if matches!(frame.opcode, Some(opcode::GET_DATA | opcode::MULTI_READ))
                && frame.contains("/throws")
            {
                failing.push(frame.xid);
            } else if frame.reply_to.is_some() && failing.contains(&frame.xid) {
                return Verdict::Replace([&frame.bytes[..12], &EXCEPTION.to_be_bytes()].concat());
            }
            Verdict::Pass
        });
        test(&zk).await;
        let counters = zk.counters().await.unwrap();
        assert!(counters.reads_merged > 0, "{counters:?}");
        assert_eq!((counters.reconnects, counters.calls_in_flight, counters.bytes_waiting), (0, 0, 0));
    });
}

async fn assert_only_one_fails(zk: &Client) {
    let [a, throws, b] = NODES.map(|path| zk.get(path));
    let (stat, sync) = (zk.exists("/a"), zk.quorum_sync());
    assert_eq!(fails(throws.await, ErrorKind::MarshallingError).path(), Some("/throws"));
    assert_eq!(Some(a.await.unwrap().1), stat.await.unwrap());
    b.await.unwrap();
    sync.await.unwrap();
}

#[test]
fn reads_that_shared_the_request_go_again_alone() {
    with_plug_in(assert_only_one_fails);
    with_plug_in(async |zk| assert_only_one_fails(&zk.batched()).await);
}

#[test]
fn first_reads_on_a_batched_handle_go_again_alone_beside_writes() {
    with_plug_in(async |zk| {
        let zk = zk.batched();
        let round = |n| (zk.get(format!("/missing-{n}")), zk.get(format!("/throws-{n}")), zk.set("/a", ""));
        for (missing, throws, write) in (0..500).map(round).collect::<Vec<_>>() {
            fails(missing.await, ErrorKind::NoNode);
            fails(throws.await, ErrorKind::MarshallingError);
            write.await.unwrap();
        }
        assert_eq!(zk.get("/a").await.unwrap().1.version, 500);
    });
}

#[test]
fn no_read_goes_again_behind_a_later_write_and_the_node_is_merged_no_more() {
    with_plug_in(async |zk| {
        let (a, _throws, write) = (zk.get("/a"), zk.get("/throws"), zk.set("/a", ""));
        let error = fails(a.await, ErrorKind::MarshallingError);
        assert!(error.to_string().contains("shared with other reads"), "{error}");
        write.await.unwrap();
        for version in 1..4 {
            let (a, throws, write) = (zk.get("/a"), zk.get("/throws"), zk.set("/a", ""));
            assert_eq!(a.await.unwrap().1.version, version);
            fails(throws.await, ErrorKind::MarshallingError);
            write.await.unwrap();
        }
    });
}
