//! Trees in files. An export is JSON Lines with a header, a line for each node, and an end marker that counts them.

pub mod directory;
mod exclusions;
mod reader;
mod saved;

use std::collections::BTreeMap;

use actix_zookeeper::{
    Acl, Error,
    tree::{Node, Sequence},
};
use futures_util::Stream;
use serde::{Deserialize, Serialize};

use self::reader::Reader;
pub use self::{
    exclusions::Exclusions,
    saved::{Reading, Saved},
};
use crate::{failure::Result, input::as_error, output::Data};

const FORMAT: &str = "zkctl-export";
const VERSION: u32 = 1;

/// Nodes from a file or a directory, with paths that start from its root.
pub type Nodes = Box<dyn Iterator<Item = Result<Node>> + Send>;

/// Nodes in the form that the library's jobs take.
pub fn stream(nodes: impl Iterator<Item = Result<Node>>) -> impl Stream<Item = Result<Node, Error>> {
    futures_util::stream::iter(nodes.map(|node| node.map_err(as_error)))
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Line<'a> {
    Header(Header),
    Node {
        /// As seen from the exported node, which is `/`.
        path: &'a str,
        #[serde(flatten)]
        data: Data<'a>,
        acl: &'a [Acl],
    },
    End {
        end: Totals,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Header {
    format: String,
    version: u32,
    /// Where the nodes came from. An import does not use it.
    #[serde(default)]
    root: String,
}

impl Header {
    pub fn new(root: &str) -> Self {
        Self { format: FORMAT.into(), version: VERSION, root: root.into() }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Totals {
    pub nodes: u64,
    /// Left out.
    #[serde(default)]
    pub ephemeral: u64,
    /// The counters of the nodes that have numbered children, by their paths.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sequences: BTreeMap<String, Sequence>,
}

/// Whether the server has put `x` in place of a password hash, as it does for those without ADMIN.
pub fn is_masked(acl: &[Acl]) -> bool {
    acl.iter().any(|entry| entry.scheme == "digest" && entry.id.ends_with(":x"))
}

pub const MASKED: &str =
    "a digest ACL whose hash reads `x` matches nobody; reading the real one takes the ADMIN permission";
