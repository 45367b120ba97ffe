//! The trees that the rows work on.

use actix_zookeeper::Client;
use actix_zookeeper::tree::{self, Node};
use anyhow::Result;
use futures_util::stream;
use tokio::runtime::Builder;

use crate::nodes::{Nodes, value};

pub const VALUE_SIZE: usize = 100;
const SMALL: usize = 10_000;
const LARGE: usize = 100_000;

/// A tree that is filled level by level.
#[derive(Clone, Copy)]
pub struct Shape {
    pub count: usize,
    width: usize,
}

impl Shape {
    pub const ALL: [Self; 4] = [Self::wide(LARGE), Self::deep(LARGE), Self::wide(SMALL), Self::deep(SMALL)];

    pub const fn wide(count: usize) -> Self {
        Self { count, width: count }
    }

    pub const fn deep(count: usize) -> Self {
        Self { count, width: 4 }
    }

    pub fn is_large(self) -> bool {
        self.count > SMALL
    }

    /// The small tree of the same kind.
    pub fn small(self) -> Self {
        Self { count: SMALL, width: self.width.min(SMALL) }
    }

    pub fn name(self) -> String {
        format!("{}-{}k", if self.width == self.count { "wide" } else { "deep" }, self.count / 1000)
    }

    pub fn root(self) -> String {
        format!("/{}", self.name())
    }

    /// Creates the tree, unless it is there.
    pub fn plant(self, servers: &str) -> Result<()> {
        // Node `i` has the children from `i * width + 1` on.
        let mut stack = vec![(0, self.root())];
        let nodes = std::iter::from_fn(move || {
            let (index, path) = stack.pop()?;
            let children = Nodes { parent: &path, count: self.width, size: VALUE_SIZE };
            let first = index * self.width + 1;
            let numbers = first..self.count.min(first + self.width);
            stack.extend(numbers.rev().map(|child| (child, children.path(child - first))));
            Some(Ok(Node { data: Some(value(&path, VALUE_SIZE).into()), path, acl: None }))
        });
        with_client(servers, async |zk| {
            if zk.exists(self.root()).await?.is_none() {
                tree::write(zk, stream::iter(nodes)).await?;
            }
            Ok(())
        })
    }

    pub fn is_gone(self, servers: &str) -> Result<bool> {
        with_client(servers, async |zk| Ok(zk.exists(self.root()).await?.is_none()))
    }
}

fn with_client<T>(servers: &str, work: impl AsyncFnOnce(&Client) -> Result<T>) -> Result<T> {
    Builder::new_current_thread().build()?.block_on(async {
        let zk = Client::connect(servers.parse()?).await?;
        let result = work(&zk).await;
        zk.close().await?;
        result
    })
}
