//! The ways in which a client reads a whole layout. Each checks that it got all of it.

use actix_zookeeper::{Client, recipes::Cache, tree};
use futures_util::{TryStreamExt, future::try_join_all};

use crate::layout::{Layout, ROOT};

#[derive(Clone, Copy)]
pub enum Reader {
    /// The walk that `zkctl export` makes.
    Export,
    Walk,
    Cache,
    /// Asks for every value at once, on an ordinary handle.
    Values,
    BatchedValues,
    /// Asks at once for the children of each child of the root.
    BatchedLists,
}

impl Reader {
    pub async fn read(self, zk: &Client, layout: &Layout) {
        let sizes = match self {
            Self::Export => walked(tree::walk(zk, ROOT).with_data().with_acls()).await,
            Self::Walk => walked(tree::walk(zk, ROOT).with_data()).await,
            Self::Cache => cached(&Cache::tree(zk, ROOT).await.unwrap()),
            Self::Values => values(zk, layout).await,
            Self::BatchedValues => values(&zk.batched(), layout).await,
            Self::BatchedLists => {
                let zk = zk.batched();
                let lists =
                    try_join_all(layout.children_of_root().map(|path| zk.children(path))).await.unwrap();
                return assert_eq!(1 + lists.len() + lists.iter().flatten().count(), layout.0.len());
            }
        };
        assert_eq!((sizes.len(), sizes.iter().sum()), (layout.0.len(), layout.bytes()));
    }
}

async fn walked(walk: tree::Walk) -> Vec<usize> {
    walk.map_ok(|entry| entry.data.unwrap().len()).try_collect().await.unwrap()
}

/// The size of each value in the cache.
pub fn cached(cache: &Cache) -> Vec<usize> {
    cache.nodes().iter().map(|node| node.data.len()).collect()
}

/// The size of each value, from reads that are all made at once.
pub async fn values(zk: &Client, layout: &Layout) -> Vec<usize> {
    let (replies, mut sizes) =
        (layout.0.iter().map(|(path, _)| zk.get(path)).collect::<Vec<_>>(), Vec::new());
    for reply in replies {
        sizes.push(reply.await.unwrap().0.len());
    }
    sizes
}
