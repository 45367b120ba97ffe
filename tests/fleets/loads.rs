//! Fleets that read one layout from one server.

use actix_zookeeper::Client;
use futures_util::future::{join, join_all, try_join_all};

use crate::{
    layout::{LARGE, Layout, SMALL},
    readers::{Reader, Reader::*, values},
    site::Site,
};

/// Two clients for each user of the batcher.
const MIXED: &[Reader] = &[Walk, Walk, Cache, Cache, BatchedValues, BatchedValues];

/// One new client for each reader, all at once.
async fn assert_bounded(heap_mebibytes: u32, layout: Layout, readers: &[Reader]) {
    let site = Site::new(heap_mebibytes, &layout).await;
    site.assert_bounded(readers.len(), async |fleet| {
        join_all(readers.iter().zip(fleet).map(|(reader, zk)| reader.read(zk, &layout))).await;
    })
    .await;
}

#[tokio::test]
async fn one_export_of_small_nodes_followed_by_large_ones() {
    assert_bounded(320, Layout::small_then_large(), &[Export]).await;
}

#[tokio::test]
async fn eight_caches_of_small_nodes_followed_by_large_ones() {
    assert_bounded(512, Layout::small_then_large(), &[Cache; 8]).await;
}

#[tokio::test]
async fn fifty_new_clients_that_read_sixteen_large_nodes() {
    assert_bounded(512, Layout::flat(16, |_| true), &[Values; 50]).await;
}

#[tokio::test]
async fn a_run_of_large_nodes_in_the_middle() {
    assert_bounded(512, Layout::flat(1000, |index| (500..548).contains(&index)), MIXED).await;
}

#[tokio::test]
async fn scattered_large_nodes() {
    assert_bounded(512, Layout::flat(960, |index| index % 20 == 19), MIXED).await;
}

#[tokio::test]
async fn large_leaves_in_one_corner_of_a_deep_tree() {
    assert_bounded(512, Layout::deep(1365, |index| index >= 1365 - 48), MIXED).await;
}

#[tokio::test]
async fn large_child_lists_after_empty_ones() {
    let readers = [Walk, BatchedLists, BatchedLists, BatchedLists, BatchedLists, BatchedLists];
    assert_bounded(512, Layout::long_lists(224, 24), &readers).await;
}

#[tokio::test]
async fn nodes_that_grow_while_they_are_read() {
    let layout = Layout::flat(224, |_| false);
    let (site, growing) = (Site::new(512, &layout).await, &layout.0[201..]);
    let resize = async |nodes: &[(String, usize)], size| {
        try_join_all(nodes.iter().map(|(path, _)| site.writer.set(path, vec![0; size]))).await.unwrap();
    };
    // Every client sees the `first` nodes grow before the others do.
    let grow = async |fleet: &[Client], first, at_once| {
        let handles = [fleet[0].clone(), fleet[1].clone(), fleet[2].batched(), fleet[3].batched()];
        let read_all = || join_all(handles.iter().map(|zk| values(zk, &layout)));
        read_all().await;
        resize(&growing[..first], LARGE).await;
        read_all().await;
        for nodes in growing[first..].chunks(at_once) {
            join(resize(nodes, LARGE), read_all()).await;
        }
        assert!(read_all().await.iter().all(|sizes| sizes.ends_with(&[LARGE; 24])));
        resize(growing, SMALL).await;
    };
    for (first, at_once) in [(0, 3), (1, growing.len())] {
        site.assert_bounded(4, async |fleet| grow(fleet, first, at_once).await).await;
    }
    // If all grow between two reads that are less than a second apart, a client has no warning. One merged reply then
    // holds them all, which is past the bound. The server must still survive that.
    site.run(4, true, async |fleet| grow(fleet, 0, growing.len()).await).await;
}
