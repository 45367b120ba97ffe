use std::time::Duration;

use actix::Message;

use super::{Decoder, Encoder};
use crate::{Error, Result, ServerVersion, watch::WatchKind};

/// A message that becomes one request to the server. Only this crate implements it.
pub trait Operation: Sized + Send + 'static {
    /// What the server's answer is turned into.
    type Reply: Send + 'static;

    /// Gives this call a deadline of its own, in place of `request_timeout`.
    fn timeout(self, timeout: Duration) -> Timed<Self> {
        Timed { operation: self, timeout }
    }

    #[doc(hidden)]
    fn spec(&self) -> Spec;

    /// The path as the caller gave it.
    #[doc(hidden)]
    fn subject(&self) -> Option<&str>;

    /// Runs once to check and measure the request, and then for each time that it is sent.
    #[doc(hidden)]
    fn encode(&self, out: &mut Encoder<'_>);

    #[doc(hidden)]
    fn decode(&self, reply: &mut Decoder<'_>) -> Result<Self::Reply>;

    /// What an error code from the server means for this operation.
    #[doc(hidden)]
    fn refused(&self, error: Error, _reply: &mut Decoder<'_>) -> Result<Self::Reply> {
        Err(error)
    }

    #[doc(hidden)]
    fn own_timeout(&self) -> Option<Duration> {
        None
    }
}

/// How the Connection must treat an operation.
#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub(crate) name: &'static str,
    pub(crate) opcode: i32,
    pub(crate) role: Role,
    /// The opcode that a server may lack: its own, or that of a multi's newest part.
    pub(crate) feature: i32,
    pub(crate) since: ServerVersion,
    /// The path is not below the chroot.
    pub(crate) global: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Read,
    /// A read that a `multiRead` can carry.
    Mergeable,
    Watch(WatchKind),
    /// It removes every watch on its path from the server.
    Unwatch,
    /// It changes nothing, and needs a leader.
    Sync,
    /// Its reply overtakes others, so it travels alone.
    Auth,
    Write,
    /// A multi with no parts. It is never sent, since that has crashed servers.
    Empty,
}

impl Spec {
    pub(crate) const fn new(name: &'static str, opcode: i32, role: Role) -> Self {
        Self { name, opcode, role, feature: opcode, since: ServerVersion::V3_4, global: false }
    }

    /// The chroot that applies to it.
    #[inline]
    pub(crate) fn root(self, chroot: &str) -> &str {
        if self.global { "" } else { chroot }
    }

    pub(crate) const fn since(self, since: ServerVersion) -> Self {
        Self { since, ..self }
    }
}

/// An operation with a deadline of its own; see [`Operation::timeout`].
#[derive(Clone, Debug)]
pub struct Timed<O> {
    operation: O,
    timeout: Duration,
}

impl<O: Operation> Operation for Timed<O> {
    type Reply = O::Reply;

    fn spec(&self) -> Spec {
        self.operation.spec()
    }

    fn subject(&self) -> Option<&str> {
        self.operation.subject()
    }

    fn encode(&self, out: &mut Encoder<'_>) {
        self.operation.encode(out);
    }

    fn decode(&self, reply: &mut Decoder<'_>) -> Result<O::Reply> {
        self.operation.decode(reply)
    }

    fn refused(&self, error: Error, reply: &mut Decoder<'_>) -> Result<O::Reply> {
        self.operation.refused(error, reply)
    }

    fn own_timeout(&self) -> Option<Duration> {
        Some(self.timeout)
    }
}

impl<O: Operation> Message for Timed<O> {
    type Result = Result<O::Reply>;
}
