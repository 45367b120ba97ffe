//! A node on its way to the server, and the rights that the writer lends itself on it.

use std::sync::Arc;

use super::Node;
use crate::{
    Acl, Client, ErrorKind, Perms, Result,
    messages::{Create, SetData, WhoAmI},
    retry::Retry,
};

/// What the server may put in place of an `auth` entry.
const AUTH_ENTRY_BYTES: usize = 256;
/// The header, the lengths and the flags of a create, and of a set.
const CREATE_OVERHEAD: usize = 24;
const SET_OVERHEAD: usize = 20;

pub(super) struct Draft {
    pub node: Node,
    /// The ACL that a new node ends up with.
    pub acl: Arc<[Acl]>,
    /// The entry that lets the writer in, if `acl` might not.
    pub key: Option<Acl>,
    /// Whether the node is to be created with `key`.
    pub needs_key: bool,
    /// Whether `key` may be on the node now.
    pub holds_key: bool,
    /// Whether the data fits into a set, but not into a create.
    pub takes_two_steps: bool,
    pub existed: bool,
    pub bytes: usize,
}

impl Draft {
    pub fn acl_with_key(&self) -> Vec<Acl> {
        self.acl.iter().chain(&self.key).cloned().collect()
    }

    pub fn first_acl(&self) -> Vec<Acl> {
        if self.needs_key { self.acl_with_key() } else { self.acl.to_vec() }
    }

    /// The data that [`create`](Self::create) writes.
    pub fn first_data(&self) -> Option<&[u8]> {
        self.node.data.as_deref().filter(|_| !self.takes_two_steps)
    }

    pub fn create(&self) -> Create {
        let path = &self.node.path;
        self.first_data()
            .map_or_else(|| Create::null(path), |data| Create::new(path, data))
            .acl(self.first_acl())
    }

    pub fn set(&self) -> SetData {
        let path = &self.node.path;
        self.node.data.as_ref().map_or_else(|| SetData::null(path), |data| SetData::new(path, data))
    }
}

pub(super) struct Drafter {
    zk: Client,
    /// The ACL of the node before, which most nodes share.
    acl: Arc<[Acl]>,
    key: Option<Acl>,
}

impl Drafter {
    pub fn new(zk: &Client) -> Self {
        Self { zk: zk.clone(), acl: Arc::new([]), key: None }
    }

    pub async fn draft(&mut self, node: Node, has_children: bool) -> Result<Draft> {
        let wanted = node.acl.as_deref().unwrap_or(self.zk.default_acl());
        if *self.acl != *wanted {
            self.acl = wanted.into();
        }
        let acl = self.acl.clone();
        let surely_ours = acl.iter().filter(|entry| matches!(entry.scheme.as_str(), "world" | "auth"));
        let allowed = surely_ours.fold(Perms::empty(), |all, entry| all | entry.perms);
        // With no entries it must stay an error, not become a node with the key alone.
        let is_open = acl.is_empty() || allowed.contains(Perms::CREATE | Perms::WRITE);
        let key = if is_open { None } else { Some(self.key().await?) };

        let content = node.path.len() + node.data.as_ref().map_or(0, |data| data.len());
        let entry_bytes = |entry: &Acl| match entry.scheme.as_str() {
            "auth" => AUTH_ENTRY_BYTES,
            scheme => 12 + scheme.len() + entry.id.len(),
        };
        let bytes = content + acl.iter().chain(&key).map(entry_bytes).sum::<usize>();
        let room =
            self.zk.config().limits.request_size.saturating_sub(self.zk.root().trim_end_matches('/').len());
        let takes_two_steps = bytes + CREATE_OVERHEAD > room && content + SET_OVERHEAD <= room;
        let needs_key =
            key.is_some() && (takes_two_steps || has_children && !allowed.contains(Perms::CREATE));
        Ok(Draft { node, acl, key, needs_key, holds_key: false, takes_two_steps, existed: false, bytes })
    }

    async fn key(&mut self) -> Result<Acl> {
        if let Some(key) = &self.key {
            return Ok(key.clone());
        }
        let identities = match Retry::new(&self.zk).run(|zk| zk.send(WhoAmI)).await {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported { .. }) => Vec::new(),
            result => result?,
        };
        let perms = Perms::READ | Perms::WRITE | Perms::CREATE | Perms::ADMIN;
        let key = match identities.as_slice() {
            [only] if only.scheme == "ip" => Acl::ip(&only.user, perms),
            _ => Acl::auth(perms),
        };
        Ok(self.key.insert(key).clone())
    }
}
