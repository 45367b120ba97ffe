//! A session may own no more ephemeral nodes than the ensemble can remove when it ends.

use actix_zookeeper::{
    Client, ErrorKind, Outcome, Result,
    messages::{Create, Detach, Multi},
};
use actix_zookeeper_testkit::{Ensemble, Server, opcode};
use futures_util::future::{join_all, try_join_all};

use crate::{
    common::{config, connect, until},
    support::{Proxied, proxied},
};

fn ephemeral(number: usize) -> Create {
    Create::new(format!("/{number:0200}"), "").ephemeral()
}

fn is_refused<T>(result: &Result<T>) -> bool {
    result.as_ref().is_err_and(|error| {
        matches!((error.kind(), error.outcome()), (ErrorKind::TooManyEphemerals { .. }, Outcome::NotSent))
    })
}

/// A client that may own ten nodes of [`ephemeral`].
async fn with_room_for_ten() -> Proxied {
    proxied(|config| {
        config.limits.ephemeral_bytes = 10 * (4 + config.servers.chroot.as_ref().unwrap().len() + 201)
    })
    .await
}

#[tokio::test]
async fn the_ensemble_survives_the_end_of_the_largest_session() {
    let ensemble = Ensemble::start(3).unwrap();
    let (zk, witness) =
        (connect(&ensemble.connect_string()).await, connect(&ensemble.connect_string()).await);
    let batched = zk.batched();
    let results = join_all((0..15_000).map(|number| batched.send(ephemeral(number)))).await;
    let created = results.iter().take_while(|result| result.is_ok()).count();
    assert_eq!(created, zk.config().limits.ephemeral_bytes / 205);
    assert!(results[created..].iter().all(is_refused));

    zk.close().await.unwrap();
    witness.quorum_sync().await.unwrap();
    assert_eq!(witness.children("/").await.unwrap(), ["zookeeper"]);
    assert_eq!(witness.counters().await.unwrap().reconnects, 0);
    // A member reads the session's end from its log when it starts.
    let leader = ensemble.leader().unwrap();
    leader.kill();
    leader.restart().unwrap();
    assert!(connect(&leader.connect_string()).await.exists("/zookeeper").await.unwrap().is_some());
}

#[tokio::test]
async fn every_way_to_create_one_counts_and_other_calls_go_on() {
    let Proxied { zk, proxy: _proxy, .. } = with_room_for_ten().await;
    let sequential = Create::new(format!("/{:0190}", 0), "").ephemeral().sequential();
    zk.send((0..7).map(ephemeral).collect::<Multi>()).await.unwrap();
    zk.send(sequential.clone()).await.unwrap();
    zk.send(ephemeral(8).with_stat()).await.unwrap();
    assert!(is_refused(&zk.send(Multi::new().and(ephemeral(9)).and(ephemeral(10))).await));
    zk.batched().send(ephemeral(9)).await.unwrap();

    let (refused, persistent) = (zk.send(sequential), zk.create("/persistent", ""));
    assert!(is_refused(&refused.await) && persistent.await.is_ok());
    assert!(is_refused(&zk.batched().send(ephemeral(10)).await));
}

#[tokio::test]
async fn deleted_nodes_make_room_whoever_deletes_them() {
    let Proxied { zk, witness, proxy } = with_room_for_ten().await;
    let recording = proxy.record();
    for deleter in [&zk, &witness] {
        for number in 0..50 {
            deleter.delete(zk.send(ephemeral(number)).await.unwrap()).await.unwrap();
        }
    }
    let counts = recording.opcodes().into_iter().filter(|&sent| sent == opcode::GET_EPHEMERALS);
    assert_eq!(counts.count(), 9);

    let paths = try_join_all((0..10).map(|number| zk.send(ephemeral(number)))).await.unwrap();
    assert!(is_refused(&zk.send(ephemeral(10)).await));
    zk.delete(&paths[0]).await.unwrap();
    zk.send(ephemeral(10)).await.unwrap();
    witness.delete(&paths[1]).await.unwrap();
    until(async || zk.send(ephemeral(11)).await.is_ok()).await;
}

#[tokio::test]
async fn a_resumed_session_brings_its_nodes_along() {
    let mut config = config(&Server::shared().connect_string());
    config.limits.ephemeral_bytes = 205;
    let first = Client::connect(config.clone()).await.unwrap();
    first.send(ephemeral(0)).await.unwrap();
    let saved = first.send(Detach).await.unwrap();
    let second = Client::builder(config).resume(saved).connect().await.unwrap();
    assert!(is_refused(&second.send(ephemeral(1)).await));
    second.close().await.unwrap();
}
