//! Cuts one direction of a link into ZooKeeper's frames.

/// No frame is this long. The first four bytes of a TLS record or of a four-letter word say more.
const LONGEST_FRAME: usize = 0x1400_0000;
const EVENT_XID: i32 = -1;

/// The way that bytes travel through a [`Proxy`](crate::Proxy).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Requests.
    ToServer,
    /// Replies and watch events.
    ToClient,
}

/// One message of the plaintext protocol, on its way through a [`Proxy`](crate::Proxy).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Which link carries it, counting from 0 in the order that they were accepted.
    pub link: usize,
    /// Where it is going.
    pub direction: Direction,
    /// Whether it is the first in its direction, which has neither xid nor opcode.
    pub is_handshake: bool,
    /// The number that pairs a reply with its request.
    pub xid: Option<i32>,
    /// For a request, its [opcode](crate::opcode).
    pub opcode: Option<i32>,
    /// For a reply, the opcode of its request.
    pub reply_to: Option<i32>,
    /// Everything after the length prefix.
    pub bytes: Vec<u8>,
}

/// What a [`Proxy`](crate::Proxy) is to do with a [`Frame`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Forward it.
    Pass,
    /// Lose it, and go on.
    Drop,
    /// Keep it, and all that follows it on this link in this direction, until
    /// [`Proxy::release`](crate::Proxy::release).
    Hold,
    /// Forward these bytes in its place. The proxy adds the length prefix.
    Replace(Vec<u8>),
    /// Deliver what came before it, then close the link.
    CutBefore,
    /// Deliver it, then close the link. No answer to it gets through.
    CutAfter,
}

impl Frame {
    pub(super) fn new(link: usize, direction: Direction, is_handshake: bool, bytes: Vec<u8>) -> Self {
        let header = |offset| int_at(&bytes, offset).filter(|_| !is_handshake);
        let (xid, opcode) = (header(0), header(4).filter(|_| direction == Direction::ToServer));
        Self { link, direction, is_handshake, xid, opcode, reply_to: None, bytes }
    }

    /// Whether it is a watch event.
    pub fn is_event(&self) -> bool {
        self.direction == Direction::ToClient && self.xid == Some(EVENT_XID)
    }

    /// Whether these bytes, such as a path, occur in it.
    pub fn contains(&self, needle: impl AsRef<[u8]>) -> bool {
        let needle = needle.as_ref();
        needle.is_empty() || self.bytes.windows(needle.len()).any(|window| window == needle)
    }
}

pub(super) enum Piece {
    Frame {
        is_first: bool,
        bytes: Vec<u8>,
    },
    /// Bytes of a stream that is not made of frames.
    Opaque(Vec<u8>),
}

#[derive(Default)]
pub(super) struct Framer {
    unfinished: Vec<u8>,
    has_begun: bool,
    is_opaque: bool,
}

impl Framer {
    /// Takes more of the stream, and returns the pieces that it completes.
    pub(super) fn push(&mut self, bytes: &[u8]) -> Vec<Piece> {
        self.unfinished.extend_from_slice(bytes);
        let (mut pieces, mut start) = (Vec::new(), 0);
        while let Some(length) = int_at(&self.unfinished, start).map(|length| length as u32 as usize) {
            self.is_opaque |= length >= LONGEST_FRAME;
            let body = self.unfinished[start + 4..].get(..length).filter(|_| !self.is_opaque);
            let Some(body) = body else { break };
            pieces.push(Piece::Frame { is_first: !self.has_begun, bytes: body.to_vec() });
            self.has_begun = true;
            start += 4 + length;
        }
        self.unfinished.drain(..start);
        if self.is_opaque {
            pieces.push(Piece::Opaque(std::mem::take(&mut self.unfinished)));
        }
        pieces
    }

    /// What is left when the stream ends in the middle of a frame.
    pub(super) fn finish(self) -> Vec<u8> {
        self.unfinished
    }
}

pub(crate) fn int_at(bytes: &[u8], offset: usize) -> Option<i32> {
    bytes.get(offset..)?.first_chunk().copied().map(i32::from_be_bytes)
}
