//! An election makes a whole fleet reload at once.

use actix_zookeeper::recipes::Cache;
use actix_zookeeper_testkit::{Ensemble, Proxy};
use futures_util::future::try_join_all;

use crate::{
    common::connect,
    heap,
    layout::{Layout, ROOT, SMALL},
    readers::cached,
    site::{fleet, gigabit_link, surviving},
};

#[tokio::test]
async fn an_ensemble_with_24_caches_recovers_from_a_restart_of_its_leader() {
    let ensemble = Ensemble::builder(3).each(|server| heap::limited(server, 512)).start().unwrap();
    let (members, layout) = (ensemble.members(), Layout::small_then_large());
    let links: Vec<_> = members.iter().map(gigabit_link).collect();
    let servers = links.iter().map(Proxy::connect_string).collect::<Vec<_>>().join(",");
    let (fleet, caches) = surviving(members, async {
        layout.create(&connect(&ensemble.connect_string()).await).await;
        let fleet = fleet(&servers, 24, true).await;
        let caches = try_join_all(fleet.iter().map(|zk| Cache::tree(zk, ROOT))).await.unwrap();
        (fleet, caches)
    })
    .await;

    ensemble.leader().unwrap().restart().unwrap();
    ensemble.wait_for_quorum().unwrap();

    surviving(members, async {
        let changed = [1; SMALL];
        while fleet[0].set(ROOT, changed).await.is_err() {}
        for cache in &caches {
            cache.sync().await.unwrap();
            assert_eq!(cache.get(ROOT).unwrap().unwrap().data, changed[..]);
            assert_eq!(cached(cache).iter().sum::<usize>(), layout.bytes());
        }
    })
    .await;
    assert_eq!(ensemble.followers().unwrap().len(), 2);
}
