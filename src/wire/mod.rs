//! Jute primitives, frames and the records that every request shares. No I/O.

pub(crate) mod opcode;
mod reader;
mod records;
mod stat;
mod writer;

pub(crate) use reader::{Malformed, Reader};
pub(crate) use records::{ConnectRequest, ConnectResponse, MultiHeader, ReplyHeader};
pub use stat::Stat;
pub(crate) use writer::{Writer, frame, request};

/// An xid and an opcode.
pub(crate) const REQUEST_HEADER_SIZE: usize = 8;

/// The xids that do not count up.
pub(crate) mod xid {
    pub const NOTIFICATION: i32 = -1;
    pub const PING: i32 = -2;
    pub const AUTH: i32 = -4;
    pub const SET_WATCHES: i32 = -8;
}
