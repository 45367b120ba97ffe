//! Ways to look at a recipe's nodes, watches and streams.

use actix_zookeeper::{Client, ErrorKind};
use futures_util::Stream;

use crate::common::{next, until};

/// The children of `path` in the order of their numbers. A missing node has none.
pub async fn line(zk: &Client, path: &str) -> Vec<String> {
    let mut names = match zk.children(path).await {
        Err(error) if error.kind() == ErrorKind::NoNode => Vec::new(),
        names => names.unwrap(),
    };
    names.sort_by_key(|name| name[name.len().saturating_sub(10)..].to_owned());
    names
}

pub async fn until_children(zk: &Client, path: &str, count: usize) {
    until(async || line(zk, path).await.len() == count).await;
}

pub async fn until_watches(zk: &Client, count: usize) {
    until(async || zk.counters().await.unwrap().watches == count).await;
}

/// Passes over items until one is `wanted`.
pub async fn until_item<S: Stream + Unpin>(stream: &mut S, wanted: impl Fn(&S::Item) -> bool) -> S::Item {
    loop {
        let item = next(stream).await;
        if wanted(&item) {
            return item;
        }
    }
}
