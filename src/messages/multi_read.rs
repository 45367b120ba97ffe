use bytes::Bytes;

use super::{Decoder, Encoder, GetChildren, GetData, Operation, Role, Spec, actix_messages, multi::parts};
use crate::{
    Error, Result, ServerVersion, Stat,
    wire::{Malformed, MultiHeader, opcode},
};

/// Reads several nodes at one point in time. Each read succeeds or fails alone. Needs ZooKeeper 3.6.
///
/// The server builds the reply whole, so read only small nodes this way. To read many, use
/// [`Client::batched`](crate::Client::batched). Here `limits.reply_size` applies to all the results together.
#[derive(Clone, Debug, Default)]
pub struct MultiRead(Vec<ReadOp>);

impl MultiRead {
    /// No reads yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a read.
    pub fn and(mut self, read: impl Into<ReadOp>) -> Self {
        self.0.push(read.into());
        self
    }
}

impl<R: Into<ReadOp>> FromIterator<R> for MultiRead {
    fn from_iter<I: IntoIterator<Item = R>>(reads: I) -> Self {
        Self(reads.into_iter().map(Into::into).collect())
    }
}

parts! {
    /// One read of a [`MultiRead`].
    ReadOp { GetData, GetChildren }
}

/// What one read of a [`MultiRead`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadResult {
    /// A node's data and stat.
    Data(Bytes, Stat),
    /// The names of a node's children.
    Children(Vec<String>),
}

impl Operation for MultiRead {
    type Reply = Vec<Result<ReadResult>>;

    fn spec(&self) -> Spec {
        let role = if self.0.is_empty() { Role::Empty } else { Role::Read };
        Spec::new("multi-read", opcode::MULTI_READ, role).since(ServerVersion::V3_6)
    }

    fn subject(&self) -> Option<&str> {
        None
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        ReadOp::encode_all(&self.0, out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        let result = |(index, read): (usize, &ReadOp)| {
            let header = MultiHeader::decode(reply)?;
            if let Some(code) = header.failure(reply)? {
                return Ok(Err(read.blame(index, Error::from_code(code))));
            }
            Ok(match (header.opcode, read) {
                (opcode::GET_DATA, ReadOp::GetData(get)) => {
                    let (data, stat) = get.decode(reply)?;
                    Ok(ReadResult::Data(data, stat))
                }
                (opcode::GET_CHILDREN, ReadOp::GetChildren(list)) => {
                    Ok(ReadResult::Children(list.decode(reply)?))
                }
                _ => return Err(Malformed("a result of a multi-read has the wrong type").into()),
            })
        };
        self.0.iter().enumerate().map(result).collect()
    }
}

actix_messages!(MultiRead);
