use super::{ANY_VERSION, Decoder, Encoder, Operation, Role, Spec, actix_messages, path_operation};
use crate::{Acl, Result, Stat, wire::opcode};

path_operation! {
    /// Reads a node's ACL and stat. Without the ADMIN permission, digest hashes read as `x`.
    GetAcl
}

impl Operation for GetAcl {
    type Reply = (Vec<Acl>, Stat);

    fn spec(&self) -> Spec {
        Spec::new("get ACL", opcode::GET_ACL, Role::Read)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok((reply.acl()?, reply.stat()?))
    }
}

/// Replaces a node's ACL. The reply is its new stat.
#[derive(Clone, Debug)]
pub struct SetAcl {
    path: String,
    acl: Vec<Acl>,
    version: i32,
}

impl SetAcl {
    /// Sets the ACL of `path`, whatever its version.
    pub fn new(path: impl Into<String>, acl: impl IntoIterator<Item = Acl>) -> Self {
        Self { path: path.into(), acl: acl.into_iter().collect(), version: ANY_VERSION }
    }

    /// Only if the version of the node's ACL ([`Stat::aversion`]) is this one. The server reads -1 as "any".
    pub fn version(self, version: i32) -> Self {
        Self { version, ..self }
    }
}

impl Operation for SetAcl {
    type Reply = Stat;

    fn spec(&self) -> Spec {
        Spec::new("set ACL", opcode::SET_ACL, Role::Write)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
        out.acl(Some(&self.acl));
        out.int(self.version);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(reply.stat()?)
    }
}

actix_messages!(SetAcl);
