use bytes::Bytes;

use super::{ANY_VERSION, Decoder, Encoder, IntoData, Operation, Role, Spec, actix_messages};
use crate::{Result, Stat, wire::opcode};

/// Replaces a node's data. The reply is its new stat.
#[derive(Clone, Debug)]
pub struct SetData {
    path: String,
    data: Option<Bytes>,
    version: i32,
}

impl SetData {
    /// Sets the data of `path`, whatever its version.
    pub fn new(path: impl Into<String>, data: impl IntoData) -> Self {
        Self { data: Some(data.into_data()), ..Self::null(path) }
    }

    /// Sets the data to null, which Java clients tell from empty.
    pub fn null(path: impl Into<String>) -> Self {
        Self { path: path.into(), data: None, version: ANY_VERSION }
    }

    /// Only if the version of the node's data is this one. The server reads -1 as "any".
    pub fn version(self, version: i32) -> Self {
        Self { version, ..self }
    }
}

impl Operation for SetData {
    type Reply = Stat;

    fn spec(&self) -> Spec {
        Spec::new("set", opcode::SET_DATA, Role::Write)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
        out.buffer(self.data.as_deref());
        out.int(self.version);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(reply.stat()?)
    }
}

/// Deletes a node that has no children.
#[derive(Clone, Debug)]
pub struct Delete {
    path: String,
    version: i32,
}

impl Delete {
    /// Deletes `path`, whatever its version.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), version: ANY_VERSION }
    }

    /// Only if the version of the node's data is this one. The server reads -1 as "any".
    pub fn version(self, version: i32) -> Self {
        Self { version, ..self }
    }
}

impl Operation for Delete {
    type Reply = ();

    fn spec(&self) -> Spec {
        Spec::new("delete", opcode::DELETE, Role::Write)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        out.path(&self.path);
        out.int(self.version);
    }

    fn decode(&self, _: &mut Decoder<'_>) -> Result<Self::Reply> {
        Ok(())
    }
}

actix_messages!(SetData, Delete);
