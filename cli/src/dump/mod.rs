//! Trees in files: exports, which are JSON Lines, and directories.

pub mod directory;
mod exclusions;
mod format;
mod reader;
mod saved;

use actix_zookeeper::{Error, tree::Node};
use futures_util::Stream;

use self::reader::Reader;
pub use self::{
    exclusions::Exclusions,
    format::{Header, Line, Totals},
    saved::{Reading, Saved},
};
use crate::{failure::Result, input::as_error};

/// Nodes from a file or a directory, with paths that start from its root.
pub type Nodes = Box<dyn Iterator<Item = Result<Node>> + Send>;

/// Nodes in the form that the library's jobs take.
pub fn stream(nodes: impl Iterator<Item = Result<Node>>) -> impl Stream<Item = Result<Node, Error>> {
    futures_util::stream::iter(nodes.map(|node| node.map_err(as_error)))
}
