//! With `enableEagerACLCheck`, a member of an ensemble refuses a write at once, ahead of the replies to earlier calls.

use actix_zookeeper::{
    Acl, ErrorKind, Outcome, Perms,
    messages::{Create, SetAcl},
};
use actix_zookeeper_testkit::{Ensemble, Proxy, Recording};

use crate::{
    common::{connect, freeze, until},
    support::fails,
};

fn has_overtaking(recording: &Recording) -> bool {
    let replies = recording.frames().into_iter().filter(|frame| frame.reply_to.is_some());
    !replies.filter_map(|frame| frame.xid).filter(|xid| *xid > 0).is_sorted()
}

#[tokio::test]
async fn each_call_gets_its_own_reply_when_refusals_overtake() {
    let eager = Ensemble::builder(2).each(|server| server.property("zookeeper.enableEagerACLCheck", true));
    let ensemble = eager.start().unwrap();
    let proxy = Proxy::start(ensemble.followers().unwrap()[0].address()).unwrap();
    let client = connect(&proxy.connect_string()).await;
    client.send(Create::new("/locked", "").acl([Acl::world(Perms::READ)])).await.unwrap();

    for (zk, is_ordered) in [(client.clone(), true), (client.batched(), false)] {
        let recording = proxy.record();
        until(async || {
            let node = zk.send(Create::new("/open-", "").sequential()).await.unwrap();
            let frozen = freeze(&zk);
            let round = |_| {
                let allowed = (zk.set(&node, ""), zk.get(&node), zk.get("/locked"));
                let refused = (zk.set("/locked", ""), zk.create("/locked/child", ""));
                (allowed, refused, zk.send(SetAcl::new("/locked", [Acl::open()])))
            };
            let rounds: Vec<_> = (0..30).map(round).collect();
            drop(frozen);
            for (version, ((write, read, locked), (set, create), set_acl)) in (1..).zip(rounds) {
                let versions = [write.await.unwrap().version, read.await.unwrap().1.version];
                assert!(!is_ordered || versions == [version; 2], "{versions:?} in round {version}");
                assert_eq!(locked.await.unwrap().1.version, 0);
                for refused in [set.await.map(drop), create.await.map(drop), set_acl.await.map(drop)] {
                    assert_eq!(fails(refused, ErrorKind::NoAuth).outcome(), Outcome::Refused);
                }
            }
            assert_eq!(zk.get(&node).await.unwrap().1.version, 30);
            has_overtaking(&recording)
        })
        .await;
    }
    let counters = client.counters().await.unwrap();
    assert_eq!((counters.reconnects, counters.calls_in_flight, counters.bytes_waiting), (0, 0, 0));
}
