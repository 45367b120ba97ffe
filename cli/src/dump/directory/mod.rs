//! The directory format: a file for each node without children, and a directory for each other node.

mod files;
mod listing;
mod names;
mod reader;
mod store;

pub use self::{reader::Reader, store::Directory};

/// In a node's directory, its data. Without this file the data is null.
const DATA: &str = ".zkdata";
/// In a directory that would be empty, which git does not keep.
const KEEP: &str = ".zkkeep";
/// In a directory whose own name is shortened, the node's name.
const NAME: &str = ".zkname";
