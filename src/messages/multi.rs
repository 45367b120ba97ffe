use super::{
    ANY_VERSION, Create, CreateWithStat, Decoder, Delete, Encoder, Operation, Role, SetData, Spec,
    actix_messages,
};
use crate::{
    Error, ErrorKind, Result, Stat,
    wire::{Malformed, MultiHeader, Reader, opcode},
};

/// Applies several writes in one transaction: all of them or none. The reply has a result for each.
///
/// On failure the error gives the [index](Error::multi_index), path and cause of the operation that failed.
#[derive(Clone, Debug, Default)]
pub struct Multi(Vec<MultiOp>);

impl Multi {
    /// A transaction with no operations yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends an operation. It sees the effects of those before it.
    pub fn and(mut self, operation: impl Into<MultiOp>) -> Self {
        self.0.push(operation.into());
        self
    }
}

impl<O: Into<MultiOp>> FromIterator<O> for Multi {
    fn from_iter<I: IntoIterator<Item = O>>(operations: I) -> Self {
        Self(operations.into_iter().map(Into::into).collect())
    }
}

/// Fails a [`Multi`] unless a node exists.
#[derive(Clone, Debug)]
pub struct Check {
    path: String,
    version: i32,
    is_absolute: bool,
    is_fence: bool,
}

impl Check {
    /// Requires that `path` exists.
    pub fn new(path: impl Into<String>) -> Self {
        Self { path: path.into(), version: ANY_VERSION, is_absolute: false, is_fence: false }
    }

    /// Requires that `path` exists, as the server names it: no chroot is put before it, whichever handle sends it.
    pub fn absolute(path: impl Into<String>) -> Self {
        Self { is_absolute: true, ..Self::new(path) }
    }

    /// Also requires this version of its data. The server reads -1 as "any".
    pub fn version(self, version: i32) -> Self {
        Self { version, ..self }
    }

    /// Takes the node for a holder's: if it is missing, the multi fails as [`Fenced`](ErrorKind::Fenced).
    pub fn fence(self) -> Self {
        Self { is_fence: true, ..self }
    }

    // Not an `Operation`, since servers never answer a check outside a multi.
    fn spec(&self) -> Spec {
        Spec::new("check", opcode::CHECK, Role::Write)
    }

    fn subject(&self) -> Option<&str> {
        Some(&self.path)
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        if self.is_absolute {
            out.absolute_path(&self.path)
        } else {
            out.path(&self.path)
        }
        out.int(self.version);
    }
}

/// Declares the enum of the operations that one kind of multi can carry.
macro_rules! parts {
    ($(#[$doc:meta])* $name:ident { $($part:ident),* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("A [`", stringify!($part), "`].")] $part($part),)*
        }

        $(impl From<$part> for $name {
            fn from(part: $part) -> Self {
                Self::$part(part)
            }
        })*

        impl $name {
            fn spec(&self) -> Spec {
                match self { $(Self::$part(part) => part.spec(),)* }
            }

            fn blame(&self, index: usize, error: Error) -> Error {
                let path = match self { $(Self::$part(part) => part.subject(),)* };
                error.during(self.spec().name, path).at_index(index)
            }

            fn encode_all(parts: &[Self], out: &mut Encoder<'_>) {
                for (index, each) in parts.iter().enumerate() {
                    MultiHeader::encode(Some(each.spec().opcode), out);
                    match each { $(Self::$part(part) => part.encode(out),)* }
                    if let Some(fault) = out.fault.take() {
                        out.fault = Some(each.blame(index, fault));
                        return;
                    }
                }
                MultiHeader::encode(None, out);
            }
        }
    };
}
pub(super) use parts;

parts! {
    /// One operation of a [`Multi`].
    MultiOp { Create, CreateWithStat, SetData, Delete, Check }
}

impl MultiOp {
    fn explain(&self, error: Error, reply: &Decoder<'_>) -> Error {
        match self {
            Self::Create(create) | Self::CreateWithStat(CreateWithStat(create)) => {
                create.explain(error, reply)
            }
            Self::Check(check) if check.is_fence && error.kind() == ErrorKind::NoNode => {
                Error::new(ErrorKind::Fenced, error.outcome())
            }
            Self::SetData(set) => reply.explain(error, set.subject()),
            Self::Delete(delete) => reply.explain(error, delete.subject()),
            Self::Check(check) => reply.explain(error, check.subject().filter(|_| !check.is_absolute)),
        }
    }
}

/// What one operation of a [`Multi`] did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MultiResult {
    /// A node was created.
    Created {
        /// Its path.
        path: String,
        /// Its stat, if the server sent it. Before 3.7.2 and 3.8.2, servers leave it out even when asked.
        stat: Option<Stat>,
    },
    /// A node's data was set, and this is its new stat.
    Set(Stat),
    /// A node was deleted.
    Deleted,
    /// A check passed.
    Checked,
}

impl Operation for Multi {
    type Reply = Vec<MultiResult>;

    fn spec(&self) -> Spec {
        let spec =
            Spec::new("multi", opcode::MULTI, if self.0.is_empty() { Role::Empty } else { Role::Write });
        let newest = self.0.iter().map(MultiOp::spec).max_by_key(|part| part.since);
        newest.map_or(spec, |Spec { since, feature, .. }| Spec { since, feature, ..spec })
    }

    fn subject(&self) -> Option<&str> {
        None
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        MultiOp::encode_all(&self.0, out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        let mut results = Vec::with_capacity(self.0.len());
        for (index, operation) in self.0.iter().enumerate() {
            let header = MultiHeader::decode(reply)?;
            match header.failure(reply)? {
                None => {}
                // Rolled back, because of a later one.
                Some(0) => continue,
                Some(code) => {
                    return Err(operation.blame(index, operation.explain(Error::from_code(code), reply)));
                }
            }
            results.push(match header.opcode {
                opcode::CREATE => MultiResult::Created { path: reply.path()?, stat: None },
                opcode::CREATE2 => MultiResult::Created { path: reply.path()?, stat: Some(reply.stat()?) },
                opcode::SET_DATA => MultiResult::Set(reply.stat()?),
                opcode::DELETE => MultiResult::Deleted,
                opcode::CHECK => MultiResult::Checked,
                _ => return Err(Malformed("a result of a multi has an unknown type").into()),
            });
        }
        if results.len() < self.0.len() {
            return Err(Malformed("a multi was rolled back without a cause").into());
        }
        Ok(results)
    }
}

actix_messages!(Multi);

/// Cuts the reply to a transaction of plain creates, sets and deletes, which have these opcodes, into the body that
/// each would have had alone. The inner error is the index of the write that failed it.
pub(crate) fn split_write_results(
    reply: &[u8],
    opcodes: impl Iterator<Item = i32>,
) -> Result<Result<Vec<&[u8]>, usize>, Malformed> {
    let (reply, mut bodies, mut applied) = (&mut Reader::new(reply), Vec::new(), 0);
    for (index, opcode) in opcodes.enumerate() {
        let header = MultiHeader::decode(reply)?;
        let (body, failure) = (reply.rest(), header.failure(reply)?);
        applied += usize::from(failure.is_none());
        match (failure, header.opcode, opcode) {
            (Some(0), ..) => {}
            // Writes go again after a failure, so it must be beyond doubt that none was applied.
            (Some(_), ..) if applied == 0 => return Ok(Err(index)),
            (None, opcode::CREATE, opcode::CREATE) => _ = reply.str()?,
            (None, opcode::CREATE2, opcode::CREATE) => _ = (reply.str()?, Stat::decode(reply)?),
            (None, opcode::SET_DATA, opcode::SET_DATA) => _ = Stat::decode(reply)?,
            (None, opcode::DELETE, opcode::DELETE) => {}
            _ => return Err(Malformed("a result of a multi has the wrong type")),
        }
        bodies.push(&body[..body.len() - reply.rest().len()]);
    }
    if applied < bodies.len() {
        Err(Malformed("a multi was rolled back without a cause"))
    } else {
        Ok(Ok(bodies))
    }
}
