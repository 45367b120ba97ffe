//! The lines of an export: a header, one for each node, and an end marker that counts them.

use std::collections::BTreeMap;

use actix_zookeeper::{Acl, tree::Sequence};
use serde::{Deserialize, Serialize};

use crate::output::Data;

pub const FORMAT: &str = "zkctl-export";
pub const VERSION: u32 = 1;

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
    pub format: String,
    pub version: u32,
    /// Where the nodes came from. It does not decide where they go.
    #[serde(default)]
    pub root: String,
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
    /// The counters of the nodes whose children are numbered or all gone, by their paths.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub sequences: BTreeMap<String, Sequence>,
}

/// Whether the server has put `x` in place of a password hash, as it does for those without ADMIN.
pub fn is_masked(acl: &[Acl]) -> bool {
    acl.iter().any(|entry| entry.scheme == "digest" && entry.id.ends_with(":x"))
}

pub const MASKED: &str =
    "a digest ACL whose hash reads `x` matches nobody; reading the real one takes the ADMIN permission";
