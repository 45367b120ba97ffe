//! What promises every earlier write must pass the quorum.

use std::time::Duration;

use actix_zookeeper::{recipes::Cache, tree};
use actix_zookeeper_testkit::Ensemble;

use crate::common::*;

/// Such a leader answers `sync`, though the others may have elected a new one and moved on.
#[tokio::test]
async fn a_leader_without_followers_cannot_vouch_for_its_nodes() {
    let ensemble = Ensemble::builder(3).each(|server| server.config("syncLimit=100")).start().unwrap();
    let zk = connect(&ensemble.leader().unwrap().connect_string()).await;
    let (hasty, target) = (zk.with_timeout(Duration::from_secs(1)), sandbox().await);
    zk.create("/t", "old").await.unwrap();
    let cache = loop {
        if let Ok(cache) = Cache::tree(&hasty, "/t").await {
            break cache;
        }
    };
    ensemble.followers().unwrap().iter().for_each(|follower| follower.pause().unwrap());

    let answered = tokio::join!(
        async { tree::catch_up(&hasty).await.is_ok() },
        async { cache.sync().await.is_ok() },
        async { Cache::tree(&hasty, "/t").await.is_ok() },
        async { tree::copy(&hasty, "/t", &target, "/t").await.is_ok() },
        async { tree::delete(&hasty, "/t").dry_run(true).await.is_ok() },
        async { tree::update(&hasty, "/t", |_| None::<&[u8]>).await.is_ok() },
    );
    assert_eq!(<[bool; 6]>::from(answered), [false; 6]);
}
