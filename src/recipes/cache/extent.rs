//! Which nodes a cache mirrors.

use crate::path;

/// A node and some levels below it.
#[derive(Clone)]
pub(super) struct Extent {
    pub path: String,
    pub depth: usize,
}

impl Extent {
    /// How many of the levels below `path` are mirrored. `None` if it is not mirrored itself.
    pub fn levels_below(&self, path: &str) -> Option<usize> {
        let below = path::strip_root(path, &self.path)?;
        self.depth.checked_sub(if below == "/" { 0 } else { below.matches('/').count() })
    }

    pub fn includes_children_of(&self, path: &str) -> bool {
        self.levels_below(path).is_some_and(|levels| levels > 0)
    }
}
