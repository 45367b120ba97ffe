/// An error that the server answers with. `as i32` gives its number on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Code {
    /// An earlier operation of the multi failed.
    #[error("an earlier operation of the multi failed")]
    RuntimeInconsistency = -2,
    /// There is no leader to take a direct write. It is never sent to a client.
    #[error("the ensemble has no running leader")]
    ConnectionLoss = -4,
    /// The request cannot be decoded.
    #[error("the request is malformed")]
    MarshallingError = -5,
    /// The server lacks the operation.
    #[error("the server lacks this operation")]
    Unimplemented = -6,
    /// A path, flag or time to live is invalid.
    #[error("a path, flag or time to live is invalid")]
    BadArguments = -8,
    /// The node, or the parent of a new one, does not exist.
    #[error("the node or its parent does not exist")]
    NoNode = -101,
    /// The ACL forbids the operation.
    #[error("the ACL forbids this")]
    NoAuth = -102,
    /// The node has another version.
    #[error("the node has another version")]
    BadVersion = -103,
    /// The parent is ephemeral.
    #[error("an ephemeral node cannot have children")]
    NoChildrenForEphemerals = -108,
    /// The node exists.
    #[error("the node exists")]
    NodeExists = -110,
    /// The node has children.
    #[error("the node has children")]
    NotEmpty = -111,
    /// The session has ended, or never existed.
    #[error("there is no such session")]
    SessionExpired = -112,
    /// The ACL is empty or has a malformed entry.
    #[error("the ACL is invalid")]
    InvalidAcl = -114,
    /// The credentials were refused.
    #[error("the credentials were refused")]
    AuthFailed = -115,
    /// The session has been resumed on another member.
    #[error("the session has moved to another member")]
    SessionMoved = -118,
    /// No such watch is set.
    #[error("no such watch is set")]
    NoWatcher = -121,
}

/// The body of a reply, or the error in its header.
pub(super) type Answer = Result<Vec<u8>, Code>;
