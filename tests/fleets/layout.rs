//! Trees in which the small nodes say nothing about the large ones.

use actix_zookeeper::Client;
use futures_util::future::try_join_all;

pub const ROOT: &str = "/tree";
pub const SMALL: usize = 100;
pub const LARGE: usize = 1_000_000;

/// Each node's path and the size of its value, parents first.
pub struct Layout(pub Vec<(String, usize)>);

impl Layout {
    /// Children of the root, whose names sort by their index.
    pub fn flat(count: usize, is_large: impl Fn(usize) -> bool) -> Self {
        let child = |index| (format!("{ROOT}/{index:05}"), if is_large(index) { LARGE } else { SMALL });
        Self([(ROOT.to_owned(), SMALL)].into_iter().chain((0..count).map(child)).collect())
    }

    pub fn small_then_large() -> Self {
        Self::flat(264, |index| index >= 200)
    }

    /// Four children below each node, filled level by level.
    pub fn deep(count: usize, is_large: impl Fn(usize) -> bool) -> Self {
        let mut nodes = vec![(ROOT.to_owned(), SMALL)];
        for index in 1..count {
            let path = format!("{}/{}", nodes[(index - 1) / 4].0, (index - 1) % 4);
            nodes.push((path, if is_large(index) { LARGE } else { SMALL }));
        }
        Self(nodes)
    }

    /// Small children of the root, of which the last `lists` have a megabyte of children's names each.
    pub fn long_lists(count: usize, lists: usize) -> Self {
        let Self(mut nodes) = Self::flat(count, |_| false);
        for place in nodes.len() - lists..nodes.len() {
            let (parent, padding) = (nodes[place].0.clone(), "n".repeat(LARGE / 100));
            nodes.extend((0..100).map(|index| (format!("{parent}/{index}{padding}"), SMALL)));
        }
        Self(nodes)
    }

    pub fn children_of_root(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(path, _)| path.as_str()).filter(|path| path.rfind('/') == Some(ROOT.len()))
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|(_, size)| size).sum()
    }

    pub async fn create(&self, zk: &Client) {
        for nodes in self.0.chunks(16) {
            try_join_all(nodes.iter().map(|(path, size)| zk.create(path, vec![0; *size]))).await.unwrap();
        }
    }
}
