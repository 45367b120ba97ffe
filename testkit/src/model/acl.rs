//! ACLs, and the identities that they are checked against.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use sha1::{Digest, Sha1};

use super::{
    Code,
    jute::{Reader, Writer},
};

pub(super) const READ: i32 = 1;
pub(super) const WRITE: i32 = 2;
pub(super) const CREATE: i32 = 4;
pub(super) const DELETE: i32 = 8;
pub(super) const ADMIN: i32 = 16;
pub(super) const ALL: i32 = 31;

/// One entry of a node's ACL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AclEntry {
    /// Read 1, write 2, create 4, delete 8, admin 16.
    pub perms: i32,
    /// `world`, `digest` or `ip`.
    pub scheme: String,
    /// Whom the entry is for, in the scheme's own notation.
    pub id: String,
}

impl AclEntry {
    pub(super) fn anyone(perms: i32) -> Self {
        Self { perms, scheme: "world".into(), id: "anyone".into() }
    }

    pub(super) fn decode(input: &mut Reader<'_>) -> Result<Self, Code> {
        let (perms, scheme, id) = (input.int()?, input.nullable_string()?, input.nullable_string()?);
        Ok(Self { perms, scheme: scheme.unwrap_or_default(), id: id.unwrap_or_default() })
    }

    fn is_valid(&self) -> bool {
        match self.scheme.as_str() {
            "world" => self.id == "anyone",
            // Java's `split` drops empty parts at the end.
            "digest" => self.id.trim_end_matches(':').split(':').count() == 2,
            "ip" => subnet(&self.id).is_some(),
            _ => false,
        }
    }
}

/// The address and the mask of `address` or `address/bits`.
fn subnet(id: &str) -> Option<(u32, u32)> {
    let (address, bits) = id.split_once('/').unwrap_or((id, "32"));
    let host_bits = 32_u32.checked_sub(bits.parse().ok()?)?;
    Some((address.parse::<Ipv4Addr>().ok()?.into(), u32::MAX.checked_shl(host_bits).unwrap_or(0)))
}

fn user(digest: &str) -> &str {
    digest.split_once(':').map_or(digest, |(user, _)| user)
}

/// Who a request comes from.
#[derive(Clone)]
pub(super) enum Identity {
    /// The test itself, or the leader. It passes every check.
    Super,
    Client {
        address: IpAddr,
        digests: Arc<[String]>,
    },
}

impl Identity {
    pub fn at(address: IpAddr) -> Self {
        Self::Client { address, digests: Arc::default() }
    }

    pub fn authenticate(&mut self, scheme: &str, credential: &str) -> Result<(), Code> {
        match (scheme, self) {
            ("ip", _) => Ok(()),
            ("digest", Self::Client { digests, .. }) => {
                let digest = format!("{}:{}", user(credential), STANDARD.encode(Sha1::digest(credential)));
                if !digests.contains(&digest) {
                    *digests = digests.iter().cloned().chain([digest]).collect();
                }
                Ok(())
            }
            _ => Err(Code::AuthFailed),
        }
    }

    fn digests(&self) -> &[String] {
        match self {
            Self::Super => &[],
            Self::Client { digests, .. } => digests,
        }
    }

    fn matches(&self, entry: &AclEntry) -> bool {
        match (self, entry.scheme.as_str()) {
            (_, "world") => true,
            (_, "digest") => self.digests().contains(&entry.id),
            (Self::Client { address: IpAddr::V4(address), .. }, "ip") => {
                subnet(&entry.id).is_some_and(|(network, mask)| (network ^ u32::from(*address)) & mask == 0)
            }
            _ => false,
        }
    }

    /// Passes if `acl` grants any one of `perms`.
    pub fn check(&self, acl: &[AclEntry], perms: i32) -> Result<(), Code> {
        let granted = matches!(self, Self::Super)
            || acl.iter().any(|entry| entry.perms & perms != 0 && self.matches(entry));
        granted.then_some(()).ok_or(Code::NoAuth)
    }

    /// The ACL to store for the one that was sent: without duplicates, and with `auth` filled in.
    pub fn resolve(&self, sent: &[AclEntry]) -> Result<Arc<[AclEntry]>, Code> {
        let (mut stored, mut seen) = (Vec::new(), std::collections::BTreeSet::new());
        for entry in sent.iter().filter(|entry| seen.insert(*entry)) {
            if entry.scheme == "auth" && !self.digests().is_empty() {
                let own =
                    |id: &String| AclEntry { perms: entry.perms, scheme: "digest".into(), id: id.clone() };
                stored.extend(self.digests().iter().map(own));
            } else if entry.is_valid() {
                stored.push(entry.clone());
            } else {
                return Err(Code::InvalidAcl);
            }
        }
        if stored.is_empty() { Err(Code::InvalidAcl) } else { Ok(stored.into()) }
    }

    /// Writes `acl` as this identity may see it: only an admin is shown the password hashes.
    pub fn encode_acl(&self, acl: &[AclEntry], out: &mut Writer) {
        let admin = self.check(acl, ADMIN).is_ok();
        out.int(acl.len() as i32);
        for AclEntry { perms, scheme, id } in acl {
            out.int(*perms).string(scheme);
            if admin || scheme != "digest" {
                out.string(id)
            } else {
                out.string(&format!("{}:x", user(id)))
            };
        }
    }

    /// Writes the answer to `whoAmI`.
    pub fn encode(&self, out: &mut Writer) {
        let Self::Client { address, digests } = self else { return };
        out.int(1 + digests.len() as i32).string("ip").string(&address.to_string());
        for digest in digests.iter() {
            out.string("digest").string(user(digest));
        }
    }
}
