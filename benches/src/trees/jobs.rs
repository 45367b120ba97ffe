//! The command `tree`, for the Rust clients that have it.

use std::collections::VecDeque;

use actix_zookeeper::recipes::Cache;
use actix_zookeeper::{Client, path, tree};
use anyhow::{Result, bail};
use futures_util::future::Either;
use futures_util::{FutureExt, TryStreamExt};

use super::shape::VALUE_SIZE;
use crate::nodes::{Nodes, check_value};

/// The server's own limit on the requests that it holds.
const PEER_OUTSTANDING: usize = 1000;

/// What a worker keeps between `tree` commands.
#[derive(Default)]
pub struct Kept {
    /// How many nodes the last walk has checked.
    walked: u64,
    caches: Vec<Cache>,
}

impl Kept {
    fn finish(&mut self, job: &str) -> Result<u64> {
        match (job, self.caches.last()) {
            ("check", Some(cache)) => check_cache(cache, cache.path()),
            ("check", None) => Ok(self.walked),
            ("close", _) => {
                *self = Self::default();
                Ok(0)
            }
            ("open" | "heap", _) => Ok(0),
            _ => bail!("this client cannot {job} a tree"),
        }
    }
}

/// A node at a time, so that the check leaves no freed memory for the next cache to use.
fn check_cache(cache: &Cache, root: &str) -> Result<u64> {
    let Some(node) = cache.get(root)? else { return Ok(0) };
    check_value(root, VALUE_SIZE, &node.data)?;
    let (children, mut count) = (Nodes { parent: root, count: 0, size: VALUE_SIZE }, 1);
    for index in 0.. {
        match check_cache(cache, &children.path(index))? {
            0 => break,
            below => count += below,
        }
    }
    Ok(count)
}

pub async fn ours(zk: &Client, kept: &mut Kept, job: &str, root: &str) -> Result<u64> {
    match job {
        "walk" => {
            let mut walk = tree::walk(zk, root).with_data();
            while let Some(entry) = walk.try_next().await? {
                check_value(&entry.path, VALUE_SIZE, &entry.data.unwrap_or_default())?;
                kept.walked += 1;
            }
        }
        "load" => kept.caches.push(Cache::tree(zk, root).await?),
        "delete" => drop(tree::delete(zk, root).await?),
        _ => return kept.finish(job),
    }
    Ok(0)
}

/// Breadth first with its ordinary calls, in no set order, and listing only the nodes that have children.
pub async fn zookeeper_client(
    zk: &zookeeper_client::Client,
    kept: &mut Kept,
    job: &str,
    root: &str,
) -> Result<u64> {
    if !matches!(job, "walk" | "load") {
        return kept.finish(job);
    }
    let (mut unread, mut sent) = (VecDeque::from([root.to_owned()]), VecDeque::new());
    loop {
        while sent.len() < PEER_OUTSTANDING
            && let Some(path) = unread.pop_front()
        {
            sent.push_back((zk.get_data(&path).map(Either::Left).left_future(), path));
        }
        let Some((reply, path)) = sent.pop_front() else { return Ok(0) };
        match reply.await {
            Either::Left(read) => {
                let (data, stat) = read?;
                check_value(&path, VALUE_SIZE, &data)?;
                kept.walked += 1;
                if stat.num_children > 0 {
                    sent.push_back((zk.list_children(&path).map(Either::Right).right_future(), path));
                }
            }
            Either::Right(names) => unread.extend(names?.iter().map(|name| path::join(&path, name))),
        }
    }
}
