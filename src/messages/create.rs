use std::time::Duration;

use bytes::Bytes;

use super::{Decoder, Encoder, IntoData, Operation, Role, Spec, actix_messages};
use crate::{Acl, Error, ErrorKind, Result, ServerVersion, Stat, path, wire::opcode};

const LONGEST_TTL_MS: i64 = (1 << 40) - 1;
/// The digits that the server appends to the path of a sequential node.
const SEQUENCE_DIGITS: usize = 10;

/// Creates a node, which is persistent unless said otherwise. The reply is its path.
#[derive(Clone, Debug)]
pub struct Create {
    path: String,
    data: Option<Bytes>,
    acl: Option<Vec<Acl>>,
    lifetime: Lifetime,
    sequential: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lifetime {
    Persistent,
    Ephemeral,
    Container,
    Ttl(Duration),
    Contradictory,
}

impl Create {
    /// Creates `path` with `data` and the `default_acl`.
    pub fn new(path: impl Into<String>, data: impl IntoData) -> Self {
        Self { data: Some(data.into_data()), ..Self::null(path) }
    }

    /// Creates `path` with null data, which Java clients tell from empty.
    pub fn null(path: impl Into<String>) -> Self {
        Self { path: path.into(), data: None, acl: None, lifetime: Lifetime::Persistent, sequential: false }
    }

    /// The node ends with the session.
    pub fn ephemeral(self) -> Self {
        self.lives(Lifetime::Ephemeral)
    }

    /// The server removes the node some time after its last child is gone. Needs ZooKeeper 3.5.
    pub fn container(self) -> Self {
        self.lives(Lifetime::Container)
    }

    /// The server removes the node once it is childless and unchanged for this long.
    /// Needs ZooKeeper 3.5 with `zookeeper.extendedTypesEnabled=true`.
    pub fn ttl(self, ttl: Duration) -> Self {
        self.lives(Lifetime::Ttl(ttl))
    }

    /// The server appends a ten-digit counter to the path, which may then end in `/`.
    pub fn sequential(self) -> Self {
        Self { sequential: true, ..self }
    }

    /// Uses this ACL and not the `default_acl`.
    pub fn acl(self, acl: impl IntoIterator<Item = Acl>) -> Self {
        Self { acl: Some(acl.into_iter().collect()), ..self }
    }

    /// Also returns the new node's stat. Needs ZooKeeper 3.5.
    pub fn with_stat(self) -> CreateWithStat {
        CreateWithStat(self)
    }

    /// The path to create; for a sequential node, the part before the counter.
    pub fn path(&self) -> &str {
        &self.path
    }

    fn lives(self, wanted: Lifetime) -> Self {
        let agrees = self.lifetime == Lifetime::Persistent || self.lifetime == wanted;
        Self { lifetime: if agrees { wanted } else { Lifetime::Contradictory }, ..self }
    }

    fn spec_with(&self, plain_opcode: i32) -> Spec {
        let opcode = match self.lifetime {
            Lifetime::Container => opcode::CREATE_CONTAINER,
            Lifetime::Ttl(_) => opcode::CREATE_TTL,
            _ => plain_opcode,
        };
        let spec = Spec::new("create", opcode, Role::Write);
        if opcode == opcode::CREATE { spec } else { spec.since(ServerVersion::V3_5) }
    }

    pub(super) fn explain(&self, error: Error, reply: &Decoder<'_>) -> Error {
        match error.kind() {
            ErrorKind::NoNode => {
                let parent = path::parent(&self.path).or(self.sequential.then_some("/"));
                reply.explain(error.because("its parent is missing"), parent)
            }
            ErrorKind::Unimplemented if matches!(self.lifetime, Lifetime::Ttl(_)) => error
                .because("TTL nodes need ZooKeeper 3.5.3 or later with zookeeper.extendedTypesEnabled=true"),
            _ => error,
        }
    }
}

impl Operation for Create {
    type Reply = String;

    fn spec(&self) -> Spec {
        self.spec_with(opcode::CREATE)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        if self.sequential {
            out.path_prefix(&self.path)
        } else {
            out.path(&self.path)
        }
        if self.lifetime == Lifetime::Ephemeral {
            out.note_ephemeral(self.path.len() + if self.sequential { SEQUENCE_DIGITS } else { 0 });
        }
        out.buffer(self.data.as_deref());
        out.acl(self.acl.as_deref());
        match (self.lifetime, self.sequential) {
            (Lifetime::Persistent, false) => out.int(0),
            (Lifetime::Ephemeral, false) => out.int(1),
            (Lifetime::Persistent, true) => out.int(2),
            (Lifetime::Ephemeral, true) => out.int(3),
            (Lifetime::Container, false) => out.int(4),
            (Lifetime::Ttl(ttl), sequential) => match i64::try_from(ttl.as_millis()) {
                Ok(ms @ 1..=LONGEST_TTL_MS) => {
                    out.int(if sequential { 6 } else { 5 });
                    out.long(ms);
                }
                _ => out.refuse(ErrorKind::BadArguments, "a TTL must be between 1 ms and 34 years"),
            },
            (Lifetime::Container, true) => {
                out.refuse(ErrorKind::BadArguments, "a container cannot be sequential")
            }
            (Lifetime::Contradictory, _) => {
                out.refuse(ErrorKind::BadArguments, "a node can be only one of ephemeral, container and TTL")
            }
        }
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(reply.path()?)
    }

    fn refused(&self, error: Error, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Err(self.explain(error, reply))
    }
}

/// Creates a node and returns its path and stat; see [`Create::with_stat`].
#[derive(Clone, Debug)]
pub struct CreateWithStat(pub(super) Create);

impl Operation for CreateWithStat {
    type Reply = (String, Stat);

    fn spec(&self) -> Spec {
        self.0.spec_with(opcode::CREATE2)
    }

    fn subject(&self) -> Option<&str> {
        self.0.subject()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.0.encode(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok((reply.path()?, reply.stat()?))
    }

    fn refused(&self, error: Error, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Err(self.0.explain(error, reply))
    }
}

actix_messages!(Create, CreateWithStat);
