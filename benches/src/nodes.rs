//! The nodes that rows work on. A node's value begins with its path, so a reply can be checked alone.

use anyhow::{Result, ensure};

/// Names count from here, so that all have the same length.
const FIRST_NAME: usize = 100_000;
const PADDING: u8 = b'.';

pub const SMALL: Nodes = Nodes { parent: "/small", count: 4096, size: 100 };
pub const WRITTEN: Nodes = Nodes { parent: "/written", ..SMALL };
pub const MANY: Nodes = Nodes { parent: "/many", count: 100_000, size: 100 };
/// Each has [`crate::worker::CHILDREN`] children.
pub const FAMILIES: Nodes = Nodes { parent: "/families", count: 1024, size: 100 };
pub const MEGABYTE: Nodes = Nodes { parent: "/1mb", count: 32, size: 1_000_000 };

/// `count` children of `parent`, each holding `size` bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Nodes<'a> {
    pub parent: &'a str,
    pub count: usize,
    pub size: usize,
}

impl Nodes<'_> {
    pub fn path(&self, index: usize) -> String {
        format!("{}/{}", self.parent, FIRST_NAME + index)
    }

    pub fn paths(&self) -> Vec<String> {
        (0..self.count).map(|index| self.path(index)).collect()
    }

    /// The three words that name these nodes in a command.
    pub fn words(&self) -> String {
        format!("{}\t{}\t{}", self.parent, self.count, self.size)
    }
}

pub fn append_value(out: &mut Vec<u8>, path: &[u8], size: usize) {
    let end = out.len() + size;
    out.extend_from_slice(path);
    out.resize(end, PADDING);
}

pub fn value(path: &str, size: usize) -> Vec<u8> {
    let mut value = Vec::with_capacity(size);
    append_value(&mut value, path.as_bytes(), size);
    value
}

pub fn check_value(path: &str, size: usize, data: &[u8]) -> Result<()> {
    let right =
        data.len() == size && (size == 0 || data.starts_with(path.as_bytes()) && data.ends_with(&[PADDING]));
    ensure!(right, "wrong value for {path}");
    Ok(())
}
