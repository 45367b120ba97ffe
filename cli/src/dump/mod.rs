//! The export format: JSON Lines with a header, a line for each node, and an end marker that counts them.

mod reader;

use std::collections::BTreeMap;

use actix_zookeeper::{Acl, Error, ErrorKind, Outcome, tree::Sequence};
use serde::{Deserialize, Serialize};

pub use self::reader::Reader;
use crate::output::Data;

const FORMAT: &str = "zkctl-export";
const VERSION: u32 = 1;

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

pub fn hidden_acl(path: &str) -> Error {
    Error::new(ErrorKind::NoAuth, Outcome::Refused)
        .because("the ACL cannot be read in full without the ADMIN permission")
        .during("get ACL", Some(path))
}

pub const MASKED: &str =
    "a digest ACL whose hash reads `x` matches nobody; reading the real one takes the ADMIN permission";
