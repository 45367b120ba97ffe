//! What a link makes of the bytes that it receives.

use super::sent::Sent;
use crate::{
    ErrorKind, EventKind,
    wire::{ConnectResponse, ReplyHeader},
};

/// Something that the server has sent.
pub(in crate::session) enum Incoming<'a> {
    Handshake(ConnectResponse<'a>),
    /// A read-only server without local sessions answers a handshake with an error.
    RefusedHandshake(ErrorKind),
    /// Servers name the zxid from 3.9 on.
    Notification {
        kind: EventKind,
        path: &'a str,
        zxid: Option<i64>,
    },
    Reply(Reply<'a>),
    /// The next result of the `multiRead` whose reply came last.
    Result {
        opcode: Option<i32>,
        code: i32,
        body: Body<'a>,
    },
}

pub(in crate::session) struct Reply<'a> {
    pub sent: Sent,
    pub header: ReplyHeader,
    /// It is empty where nobody needs it, and where its results follow one by one.
    pub body: Body<'a>,
    /// How many calls in flight it has overtaken.
    pub calls_ahead: usize,
}

#[derive(Clone, Copy)]
pub(in crate::session) enum Body<'a> {
    Whole(&'a [u8]),
    /// It was passed over, as the reply has this size.
    TooLarge(usize),
}

impl<'a> Body<'a> {
    pub fn bytes(self) -> &'a [u8] {
        if let Self::Whole(bytes) = self { bytes } else { &[] }
    }

    pub fn size(self) -> usize {
        match self {
            Self::Whole(bytes) => bytes.len(),
            Self::TooLarge(size) => size,
        }
    }
}
