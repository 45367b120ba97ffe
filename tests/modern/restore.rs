//! Watches across a reconnect, and in bulk.

use std::collections::HashSet;

use actix_zookeeper::{
    Client, ErrorKind, Watch,
    messages::{CheckWatches, Create, Exists, GetChildren, GetData, Multi},
};
use actix_zookeeper_testkit::{Direction, Frame, Recording, Verdict, opcode};
use futures_util::future::try_join_all;

use crate::{
    common::until,
    support::{Rig, create_all, fails, seen},
};

fn restores(recording: &Recording) -> Vec<Frame> {
    let restores = |frame: &Frame| matches!(frame.opcode, Some(opcode::SET_WATCHES | opcode::SET_WATCHES2));
    recording.frames().into_iter().filter(restores).collect()
}

async fn await_creation(zk: &Client, paths: &[String]) -> Vec<Watch> {
    let mut watches = Vec::new();
    // In parts, so that no call waits for long on a loaded machine.
    for part in paths.chunks(10_000) {
        for reply in part.iter().map(|path| zk.send(Exists::new(path).watch())).collect::<Vec<_>>() {
            watches.push(reply.await.unwrap().1);
        }
    }
    watches
}

#[tokio::test]
async fn a_persistent_watch_shows_a_gap_in_order_and_goes_on() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    let mut watches = [zk.watch("/a").await.unwrap(), zk.watch_recursive("/").await.unwrap()];
    zk.create("/a", "").await.unwrap();
    rig.outage(async |other| _ = other.set("/a", "").await.unwrap()).await;
    zk.delete("/a").await.unwrap();
    assert_eq!(watches.each_mut().map(seen), [["Created /a", "Gap(Reconnected)", "Deleted /a"]; 2]);
}

#[tokio::test]
async fn what_is_replayed_for_one_shot_watches_does_not_mislead_a_persistent_one() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    create_all(zk, &["/p", "/p/c"]).await;
    let (_, mut data) = zk.send(GetData::new("/p/c").watch()).await.unwrap();
    let (_, mut children) = zk.send(GetChildren::new("/p/c").watch()).await.unwrap();
    let mut persistent = [zk.watch("/p").await.unwrap(), zk.watch_recursive("/p/c").await.unwrap()];
    rig.outage(async |other| other.delete("/p/c").await.unwrap()).await;
    assert_eq!([seen(&mut data), seen(&mut children)], [["Deleted /p/c"]; 2]);
    zk.create("/p/other", "").await.unwrap();
    let gap = "Gap(Reconnected)";
    assert_eq!(persistent.each_mut().map(seen), [vec![gap, "ChildrenChanged /p"], vec![gap]]);
}

#[tokio::test]
async fn a_cut_in_the_middle_of_a_restore_loses_nothing() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    create_all(zk, &["/a", "/b"]).await;
    let (_, mut a) = zk.send(GetData::new("/a").watch()).await.unwrap();
    let (_, mut b) = zk.send(GetChildren::new("/b").watch()).await.unwrap();
    let mut persistent = zk.watch_recursive("/").await.unwrap();
    let trap = rig.proxy.once(Frame::is_event, Verdict::CutAfter);
    rig.outage(async |other| {
        other.set("/a", "").await.unwrap();
        other.create("/b/c", "").await.unwrap();
    })
    .await;
    assert!(trap.has_sprung());
    zk.set("/b", "").await.unwrap();
    assert_eq!([seen(&mut a), seen(&mut b)], [["DataChanged /a"], ["ChildrenChanged /b"]]);
    assert_eq!(seen(&mut persistent), ["Gap(Reconnected)", "DataChanged /b"]);
}

#[tokio::test]
async fn many_watches_are_restored_in_several_frames_with_one_zxid() {
    let rig = Rig::new().await;
    let paths: Vec<_> = (0..20_000).map(|n| format!("/{n:099}")).collect();
    let mut watches = await_creation(&rig.zk, &paths).await;
    let recording = rig.proxy.record();
    rig.outage(async |other| create_all(other, &[&paths[0]]).await).await;

    let frames = restores(&recording);
    assert!(frames.len() > 10 && frames.iter().all(|frame| frame.bytes.len() <= 128 * 1024));
    assert_eq!(frames.iter().map(|frame| &frame.bytes[8..16]).collect::<HashSet<_>>().len(), 1);
    assert_eq!(seen(&mut watches[0]), [format!("Created {}", paths[0])]);
    for (path, watch) in paths.iter().zip(&mut watches).skip(1).step_by(200) {
        rig.zk.create(path, "").await.unwrap();
        assert_eq!(seen(watch), ["Gap(Reconnected)".into(), format!("Created {path}")]);
    }
}

#[tokio::test]
async fn watches_set_again_while_many_are_being_removed_stay() {
    let Rig { zk, proxy, .. } = Rig::new().await;
    let paths: Vec<_> = (0..1000).map(|n| format!("/{n}")).collect();
    let watches = await_creation(&zk, &paths).await;
    proxy.stall(Direction::ToClient);
    drop(watches);
    until(async || zk.counters().await.unwrap().watches == 0).await;
    let (kept, dropped) = paths.split_at(700);
    let again = kept.iter().map(|path| zk.send(Exists::new(path).watch())).collect::<Vec<_>>();
    proxy.resume(Direction::ToClient);
    let again = try_join_all(again).await.unwrap();
    assert!(!zk.send(CheckWatches::new(&dropped[299])).await.unwrap());

    zk.send(Multi::from_iter(paths.iter().map(|path| Create::new(path, "")))).await.unwrap();
    assert!(again.into_iter().all(|(_, mut watch)| seen(&mut watch).len() == 1));
    assert_eq!(zk.counters().await.unwrap().events, kept.len() as u64);
}

#[tokio::test]
async fn watches_that_fired_failed_or_were_dropped_leave_nothing_behind() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    // The first removal travels alone.
    drop(zk.watch("/first").await.unwrap());
    let paths: Vec<_> = (0..100_000).map(|n| format!("/{n}")).collect();
    let mut watches = await_creation(zk, &paths).await;
    for n in 0..100 {
        fails(zk.send(GetData::new(format!("/missing-{n}")).watch()).await, ErrorKind::NoNode);
    }
    assert_eq!(zk.counters().await.unwrap().watches, paths.len());

    let create = |paths: &[String]| zk.send(Multi::from_iter(paths.iter().map(|path| Create::new(path, ""))));
    try_join_all(paths[..2000].chunks(500).map(create)).await.unwrap();
    assert!(watches[..2000].iter_mut().all(|watch| seen(watch).len() == 1));
    assert_eq!(zk.counters().await.unwrap().watches, paths.len() - 2000);

    let recording = rig.proxy.record();
    rig.proxy.stall(Direction::ToClient);
    drop(watches);
    until(async || zk.counters().await.unwrap().watches == 0).await;
    // A call does not wait behind all their removals.
    let sync = zk.sync("/");
    until(async || recording.opcodes().contains(&opcode::SYNC)).await;
    assert!(recording.opcodes().len() < 1000);
    rig.proxy.resume(Direction::ToClient);
    sync.await.unwrap();

    rig.outage(async |_| {}).await;
    assert_eq!(restores(&recording), []);
}

#[tokio::test]
async fn a_watch_is_refused_if_its_path_is_too_long_to_be_restored() {
    let rig = Rig::new().await;
    let zk = &rig.zk;
    // The server's limit, less the other fields of the request that restores a watch.
    let longest = (1 << 20) - 1 - 40;
    let path = |length: usize| format!("/{}", "x".repeat(length - zk.root().len() - 1));
    for too_long in [longest + 1, 1_048_555].map(path) {
        assert!(zk.exists(&too_long).await.unwrap().is_none());
        for result in [
            zk.send(Exists::new(&too_long).watch()).await.map(drop),
            zk.send(GetData::new(&too_long).watch()).await.map(drop),
            zk.send(GetChildren::new(&too_long).watch()).await.map(drop),
            zk.watch(&too_long).await.map(drop),
            zk.watch_recursive(&too_long).await.map(drop),
        ] {
            assert!(matches!(result.unwrap_err().kind(), ErrorKind::RequestTooLarge { .. }));
        }
    }

    let (_, one_shot) = zk.send(Exists::new(path(longest)).watch()).await.unwrap();
    let mut watches = [one_shot, zk.watch(path(longest)).await.unwrap(), zk.watch("/").await.unwrap()];
    rig.outage(async |_| {}).await;
    assert_eq!(watches.each_mut().map(seen), [["Gap(Reconnected)"]; 3]);
    assert_eq!(zk.counters().await.unwrap().reconnects, 1);
}
